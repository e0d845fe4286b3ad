//! Wall-clock time, and the logical time that orders the writes of a cache.

use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Microseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// A time later than any other, for a deadline that is never reached.
    pub const NEVER: Self = Self(u64::MAX);

    /// Returns the milliseconds since the Unix epoch.
    pub fn as_millis(self) -> u64 {
        self.0 / 1000
    }

    /// Returns the time elapsed since `earlier`, or zero if `earlier` is later than `self`.
    pub fn duration_since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_micros() as u64))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(duration.as_micros() as u64))
    }
}

/// The position of a write in the history of its cache: the wall-clock time of the write in microseconds, plus
/// any offset from a clock that was set back, or the previous value plus one if that is greater.
///
/// Following the clock keeps values unique even when a cache is deleted and created again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LogicalTimestamp(pub u64);

impl LogicalTimestamp {
    /// The value before the first write.
    pub const ZERO: Self = Self(0);

    /// Returns the timestamp of a write at `now` that follows this one.
    pub fn get_successor(self, now: Timestamp) -> Self {
        Self(now.0.max(self.0.saturating_add(1)))
    }
}

/// The id of an entry, which is the logical timestamp of the write that stored it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct EntryId(pub u64);

impl EntryId {
    pub(super) fn as_logical_timestamp(self) -> LogicalTimestamp {
        LogicalTimestamp(self.0)
    }
}
