//! Frees memory, after a write or during background maintenance.

use crate::cache::Cache;
use crate::cache::context::OperationContext;
use crate::cache::eviction::{CacheUsage, EvictionPolicy, EvictionVictim, LARGE_ENTRY_BYTES};
use crate::cache::format::Effect;
use crate::cache::time::EntryId;

impl Cache {
    /// Evicts until the cache meets its target after a write. `new_entry` is the id and the size of the entry that it
    /// stored. Eviction for a large one continues in the background, since it can take thousands of victims.
    pub(super) fn enforce_budget(
        &mut self,
        usage_before: &CacheUsage,
        new_entry: Option<(EntryId, usize)>,
        context: &mut OperationContext,
    ) {
        let (exempt_id, entry_bytes) = new_entry.unzip();
        let target = self.get_budget().get_eviction_target(usage_before, context.is_under_memory_pressure);
        let deferrable_bytes = entry_bytes.filter(|&bytes| bytes > LARGE_ENTRY_BYTES).unwrap_or(0);
        loop {
            let used_bytes = self.memory_usage();
            let is_over_target = self.store.slot_count() > target.max_slots
                || used_bytes > target.hard_limit_bytes.saturating_add(deferrable_bytes)
                || used_bytes > target.soft_limit_bytes && !context.is_past_deadline();
            if !is_over_target || !self.evict_next(exempt_id, context) {
                return;
            }
        }
    }

    /// Frees a deleted entry, an excess of the fence, the policy's victim or auxiliary memory, in that priority.
    /// Returns false if there is none.
    pub(super) fn evict_next(&mut self, exempt_id: Option<EntryId>, context: &mut OperationContext) -> bool {
        if self.reclaim_deleted(1) {
            return true;
        }
        if self.count_excess_fence_rows() > 0 {
            self.trim_fence(context);
            return true;
        }
        match EvictionPolicy::select_victim(&self.store, exempt_id, context.now) {
            Some(EvictionVictim::Expired(id)) => self.commit_effect(Effect::Expire(vec![id]), context),
            Some(EvictionVictim::Coldest(id)) => self.commit_effect(Effect::Evict(vec![id]), context),
            None => return self.evict_auxiliary(),
        }
        true
    }

    /// Frees up to `max_count` deleted entries, those of retired stores first. Returns false if there were none.
    pub(super) fn reclaim_deleted(&mut self, max_count: usize) -> bool {
        for reclaimed_count in 0..max_count {
            if !self.retired_stores.reclaim_entry() {
                let Some(slot) = self.store.find_last_deleted() else { return reclaimed_count > 0 };
                self.eviction.record_removal(self.store.reclaim_slot(slot));
            }
        }
        true
    }

    /// Removes one alias or audit sample, from whichever uses more memory. Returns false if there is neither.
    pub(super) fn evict_auxiliary(&mut self) -> bool {
        let aliases = self.store.get_aliases();
        if aliases.is_empty() || self.audit_log.memory_usage() > aliases.memory_usage() {
            return self.audit_log.remove_oldest_sample();
        }
        self.store.remove_alias_at(aliases.len() - 1);
        true
    }
}
