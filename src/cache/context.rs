//! The inputs and outputs of one operation: a command, or one time slice of background work.

use std::time::Duration;

use fastrand::Rng;
use smallvec::SmallVec;

use super::config::DefaultSettings;
use super::consistency::MissTable;
use super::format::Journal;
use super::notification::{ChangeKind, InvalidationMessage};
use super::stats::Stats;
use super::time::Timestamp;

/// How long an operation may continue with work that can be deferred.
const TIME_SLICE: Duration = Duration::from_micros(500);

/// The state that all caches on one server share.
pub struct SharedState {
    pub defaults: DefaultSettings,
    /// The counters of the server, to which every cache adds.
    pub totals: Stats,
    pub rng: Rng,
    pub(super) misses: MissTable,
}

impl SharedState {
    /// Returns the state of a server that has just started, with the built-in default settings.
    pub fn new(rng: Rng) -> Self {
        Self { defaults: DefaultSettings::default(), totals: Stats::default(), rng, misses: MissTable::new() }
    }
}

/// Gives one operation the time and the shared state, and collects what the server must replicate and publish.
pub struct OperationContext<'a> {
    pub shared: &'a mut SharedState,
    /// The time at which the operation started.
    pub now: Timestamp,
    /// Whether the server has reached its own `maxmemory`.
    pub is_under_memory_pressure: bool,
    /// The entries that clients must drop as a result of the operation.
    pub invalidation: InvalidationMessage,
    /// The distinct kinds of change that the operation made.
    pub change_kinds: SmallVec<ChangeKind, 4>,
    pub(super) journal: Journal,
    clock: fn() -> Timestamp,
}

impl<'a> OperationContext<'a> {
    /// Starts an operation at the current time of `clock`.
    pub fn new(shared: &'a mut SharedState, clock: fn() -> Timestamp) -> Self {
        Self {
            shared,
            now: clock(),
            is_under_memory_pressure: false,
            invalidation: InvalidationMessage::None,
            change_kinds: SmallVec::new(),
            journal: Journal::default(),
            clock,
        }
    }

    /// Whether the time slice has elapsed, or the clock has been set back.
    pub fn is_past_deadline(&self) -> bool {
        !(self.now..self.now + TIME_SLICE).contains(&(self.clock)())
    }

    /// Whether the operation has committed an effect.
    pub fn has_journal(&self) -> bool {
        !self.journal.is_empty()
    }

    /// Removes the committed effects, and returns them as a frame for `Cache::replay_journal`.
    pub fn take_journal(&mut self) -> Option<Vec<u8>> {
        self.has_journal().then(|| self.journal.take_frame())
    }
}
