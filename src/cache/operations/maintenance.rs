//! Background maintenance, which the server's timer runs in time slices.

use std::time::Duration;

use super::apply::MAX_IMMEDIATE_REMOVALS;
use crate::cache::Cache;
use crate::cache::context::OperationContext;
use crate::cache::format::Effect;
use crate::cache::time::Timestamp;

const RECLAIM_BATCH_SIZE: usize = 16;
/// Replaces `idle-ttl` while the server is under memory pressure.
const PRESSURE_IDLE_TTL: Duration = Duration::from_secs(1);

impl Cache {
    /// Runs maintenance steps until none is left or the time slice ends. `may_write` is true on a primary that can
    /// replicate, and enables the steps that commit effects.
    pub fn run_maintenance(&mut self, may_write: bool, context: &mut OperationContext) {
        loop {
            let made_progress = self.reclaim_memory()
                || may_write && self.run_primary_task(context)
                || self.store.run_maintenance_step();
            if !made_progress || context.is_past_deadline() {
                break;
            }
        }
        self.eviction.release_oversized_ghosts(self.store.slot_count());
    }

    /// Returns the earliest time at which [`Cache::run_maintenance`] has work to do.
    pub fn get_next_maintenance_time(&self, may_write: bool, now: Timestamp) -> Timestamp {
        let (budget, usage) = (self.get_budget(), self.measure_usage());
        let has_local_work = !self.retired_stores.is_empty()
            || self.store.find_last_deleted().is_some()
            || budget.has_auxiliary_excess(&usage)
            || self.store.needs_maintenance();
        let needs_space =
            || budget.needs_eviction(&usage, false) || self.find_exceeded_feedback_limit().is_some();
        if has_local_work || may_write && needs_space() {
            now
        } else if may_write {
            let sync_time = self.eviction.get_next_sync_time(&self.store);
            self.store
                .get_next_expiry()
                .min(sync_time)
                .min(self.get_next_trim_time(now))
                .min(self.get_deletion_time(false))
        } else {
            Timestamp::NEVER
        }
    }

    /// Postpones the deletion of an empty cache.
    pub fn record_use(&mut self, now: Timestamp) {
        self.last_use_time = now;
    }

    /// Returns when the key may be deleted, because the cache then holds nothing that a client could miss: no entry,
    /// setting or feedback, and no history that an archive depends on.
    pub fn get_deletion_time(&self, is_under_memory_pressure: bool) -> Timestamp {
        if self.store.slot_count() > 0 || self.config.has_overrides() || self.validator.measure_feedback() > 0
        {
            return Timestamp::NEVER;
        }
        let idle_deadline = self.config.get_settings().idle_ttl.map(|ttl| {
            self.last_use_time + if is_under_memory_pressure { ttl.min(PRESSURE_IDLE_TTL) } else { ttl }
        });
        idle_deadline.unwrap_or(Timestamp::NEVER).max(self.consistency.get_archive_deadline())
    }

    /// Whether maintenance would evict entries if the server were under memory pressure.
    pub fn can_release_memory(&self) -> bool {
        self.get_budget().needs_eviction(&self.measure_usage(), true)
    }

    /// Frees deleted entries, or else excess auxiliary memory. Returns false if there is neither.
    fn reclaim_memory(&mut self) -> bool {
        self.reclaim_deleted(RECLAIM_BATCH_SIZE)
            || self.get_budget().has_auxiliary_excess(&self.measure_usage()) && self.evict_auxiliary()
    }

    /// Runs one step of expiry, trimming, eviction or heat replication, in that priority. Returns false if none is due.
    fn run_primary_task(&mut self, context: &mut OperationContext) -> bool {
        let now = context.now;
        if self.store.get_next_expiry() <= now {
            let ids = self.store.iter_expired_ids(now).take(MAX_IMMEDIATE_REMOVALS).collect();
            self.commit_effect(Effect::Expire(ids), context);
            true
        } else if self.get_next_trim_time(now) <= now {
            self.trim_fence(context);
            true
        } else if self.trim_feedback(context) {
            true
        } else if self.get_budget().needs_eviction(&self.measure_usage(), context.is_under_memory_pressure) {
            self.evict_next(None, context)
        } else if self.eviction.get_next_sync_time(&self.store) <= now {
            let entries = self.eviction.collect_sync_batch(&self.store, now);
            self.commit_effect(Effect::SyncHeat { heat_time: now, entries }, context);
            true
        } else {
            false
        }
    }
}
