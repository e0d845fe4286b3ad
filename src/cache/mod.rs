//! One cache, independent of Redis.
//!
//! [`Cache`] combines parts that each own their state: `store`, `config`, `consistency` and `eviction`. The commands
//! that use them are in `operations`, and the types that are saved or replicated are in `format`.
//!
//! A write command makes its decisions on the primary and commits them as effects. One function applies effects on
//! the primary, on replicas and from the AOF. A read changes only node-local state: heat, counters, aliases, the
//! audit log and the judge's queue.

mod config;
mod consistency;
mod context;
mod embedding;
mod error;
mod eviction;
mod format;
mod heat;
mod judge;
pub mod limits;
mod match_rules;
mod notification;
mod operations;
mod outcome;
mod query;
mod scope;
mod stats;
mod store;
mod time;

pub use self::config::{DefaultSettings, SETTINGS, Setting};
pub use self::consistency::{Freshness, LeaseId, LeaseOptions, LeaseTable, Ticket, TicketArgument, WaiterId};
pub use self::context::{OperationContext, SharedState};
pub use self::embedding::{Embedding, RawVector};
pub use self::error::{CacheError, ExpectedValue, Result, ValidationError, quote_bytes};
pub use self::eviction::HEAT_SYNC_INTERVAL;
pub use self::format::FORMAT;
pub use self::heat::Heat;
pub use self::judge::PairToken;
pub use self::notification::{ChangeKind, InvalidationMessage};
pub use self::operations::{
    CacheSummary, DeclineReason, Expiry, Explanation, FetchOutcome, OfferedPair, PutRequest, ScanRequest,
};
pub use self::outcome::{Hit, Layer, Outcome};
pub use self::query::{Fallback, Query};
pub use self::scope::{Scope, ScopePair};
pub use self::stats::{Counter, Stats};
pub use self::store::{EntryFlags, EntryRecord, GroupNames, Selector};
pub use self::time::{EntryId, Timestamp};

use self::config::Config;
use self::consistency::Consistency;
use self::embedding::VectorSchema;
use self::eviction::{Budget, CacheUsage, EvictionPolicy};
use self::judge::JudgeState;
use self::match_rules::MatchRules;
use self::store::{RetiredStores, Store};
use crate::base::codec::CorruptionError;
use crate::base::{Relocator, estimate_allocation_bytes};
use crate::matching::{AuditLog, MatchValidator};

/// The value of one Redis key: questions with their answers, and the state that decides which to serve and keep.
pub struct Cache {
    store: Store,
    schema: VectorSchema,
    config: Config,
    consistency: Consistency,
    validator: MatchValidator,
    stats: Stats,

    // These fields are node-local and are not saved.
    eviction: EvictionPolicy,
    retired_stores: RetiredStores,
    audit_log: AuditLog,
    judge: Option<Box<JudgeState>>,
    /// The time of the last miss or write. An empty cache is deleted some time after it.
    last_use_time: Timestamp,
}

impl Cache {
    /// Returns the cache of a missing key. It behaves as an empty cache, and [`Cache::exists`] is false until its
    /// first write. `identity` becomes the id of its first epoch.
    pub fn new(identity: u64, defaults: &DefaultSettings, now: Timestamp) -> Self {
        let config = Config::new(defaults);
        Self {
            store: Store::default(),
            schema: VectorSchema::default(),
            consistency: Consistency::new(identity),
            validator: MatchValidator::default(),
            stats: Stats::default(),
            eviction: EvictionPolicy::new(config.get_settings().get_decay_rate(), now),
            retired_stores: RetiredStores::default(),
            audit_log: AuditLog::default(),
            judge: None,
            last_use_time: now,
            config,
        }
    }

    /// Whether the cache has had a write, and must therefore be stored under its key.
    pub fn exists(&self) -> bool {
        self.consistency.has_epoch()
    }

    /// Returns the estimated bytes in use. It reads counters and visits no entry.
    pub fn memory_usage(&self) -> usize {
        self.measure_usage().total_bytes
    }

    /// Returns the approximate number of allocations that dropping the cache frees.
    pub fn estimate_free_effort(&self) -> usize {
        self.store.slot_count() + self.retired_stores.slot_count() + self.memory_usage() / (16 << 10) + 1
    }

    /// Passes the batch `step` of the cache's allocations to `relocator`. Returns false if that is beyond the last.
    pub fn defragment_batch(&mut self, step: usize, relocator: &mut impl Relocator) -> bool {
        self.store.defragment_batch(step, relocator)
    }

    /// Checks every invariant. It visits every entry, so it is for tests and debug builds.
    pub fn check_invariants(&self) -> std::result::Result<(), CorruptionError> {
        self.retired_stores.check_invariants()?;
        self.store.check_invariants()?;
        self.validator.validate()
    }

    #[inline]
    fn get_match_rules(&self) -> MatchRules<'_> {
        MatchRules::new(&self.config, &self.validator)
    }

    #[inline]
    fn get_budget(&self) -> Budget {
        Budget::from_settings(self.config.get_settings())
    }

    #[inline]
    fn measure_usage(&self) -> CacheUsage {
        let fixed_bytes = estimate_allocation_bytes(size_of::<Self>())
            + self.config.memory_usage()
            + self.validator.memory_usage()
            + self.consistency.memory_usage()
            + self.judge.as_ref().map_or(0, |judge| judge.memory_usage());
        let (store_bytes, audit_bytes) = (self.store.memory_usage(), self.audit_log.memory_usage());
        let other_bytes = self.eviction.memory_usage() + self.retired_stores.memory_usage();
        CacheUsage {
            total_bytes: fixed_bytes + store_bytes + audit_bytes + other_bytes,
            fixed_bytes,
            store_bytes,
            alias_bytes: self.store.get_aliases().memory_usage(),
            audit_bytes,
            slot_count: self.store.slot_count(),
            totals: self.store.get_totals(),
        }
    }

    /// Adds `amount` to `counter` in the statistics of both this cache and the server.
    #[inline]
    fn add_to_counter(&mut self, counter: Counter, amount: i64, context: &mut OperationContext) {
        self.stats.add(counter, amount);
        context.shared.totals.add(counter, amount);
    }
}
