//! The limits that follow from `max-memory`, `max-entries` and `shed-floor`.
//!
//! *Auxiliary memory* is that of aliases and the audit log. Reads allocate it but cannot evict entries, because an
//! eviction is a replicated write.

use crate::base::estimate_allocation_bytes;
use crate::cache::config::Settings;
use crate::cache::error::{CacheError, Result};
use crate::cache::query::PreparedQuery;
use crate::cache::store::{GroupNames, StoreTotals};
use crate::index::Vector;

/// Writes leave 1/64 of `max-memory` free, so that reads can allocate auxiliary memory.
const HEADROOM_DIVISOR: usize = 64;
/// Auxiliary memory may take 1/16 of `max-memory`.
const AUXILIARY_DIVISOR: usize = 16;
/// Without `max-memory`, the auxiliary limit is a fraction of this size or of the store, whichever is larger.
const NOMINAL_MAX_MEMORY: usize = 256 << 20;
/// The fence may take 1/16 of `max-memory`.
const FENCE_DIVISOR: usize = 16;
/// A larger entry may exceed the budget until background maintenance has evicted for it.
pub const LARGE_ENTRY_BYTES: usize = 64 << 10;
const MAX_JUDGE_BYTES: usize = 2 << 20;
/// An upper bound on the bookkeeping bytes of one entry, label or vector.
const OVERHEAD_BYTES: usize = 192;

/// The size of a cache at one time.
#[derive(Clone, Copy, Debug, Default)]
pub struct CacheUsage {
    pub total_bytes: usize,
    /// The part of `total_bytes` that no eviction frees.
    pub fixed_bytes: usize,
    /// The part of `total_bytes` in the store, including `alias_bytes`.
    pub store_bytes: usize,
    pub alias_bytes: usize,
    pub audit_bytes: usize,
    /// The number of entries, including deleted ones that have not been reclaimed.
    pub slot_count: usize,
    pub totals: StoreTotals,
}

impl CacheUsage {
    fn get_auxiliary_bytes(&self) -> usize {
        self.alias_bytes + self.audit_bytes
    }
}

/// The size to which a cache must be reduced after a write.
#[derive(Debug, PartialEq, Eq)]
pub struct EvictionTarget {
    pub max_slots: usize,
    /// Must be reached regardless of the time that it takes.
    pub hard_limit_bytes: usize,
    /// Should be reached if the time slice allows.
    pub soft_limit_bytes: usize,
}

/// The size limits of one cache.
#[derive(Clone, Copy)]
pub struct Budget {
    max_memory: Option<usize>,
    /// `usize::MAX` if there is no limit.
    max_entries: usize,
    shed_floor: usize,
}

impl Budget {
    #[inline]
    pub fn from_settings(settings: &Settings) -> Self {
        Self {
            max_memory: settings.max_memory,
            max_entries: settings.max_entries.unwrap_or(usize::MAX),
            shed_floor: settings.shed_floor,
        }
    }

    pub fn check_answer_size(self, answer_bytes: usize) -> Result<()> {
        match self.max_memory {
            Some(max_memory) if answer_bytes > max_memory => {
                Err(CacheError::AnswerOverBudget { answer_bytes, max_memory })
            }
            _ => Ok(()),
        }
    }

    /// Whether an entry of `entry_bytes` is large and the cache is still over its budget, so that storing it would
    /// either hold the main thread or add to the excess.
    pub fn is_backlogged(self, usage: &CacheUsage, entry_bytes: usize) -> bool {
        entry_bytes > LARGE_ENTRY_BYTES / 2
            && self.needs_eviction(usage, false)
            && usage.total_bytes > self.get_memory_limit(false)
    }

    /// Returns the bytes in which the fence keeps invalidations exactly.
    pub fn get_fence_limit(self) -> usize {
        self.max_memory.unwrap_or(NOMINAL_MAX_MEMORY) / FENCE_DIVISOR
    }

    /// Fails if an entry of `entry_bytes` would not fit even after evicting every unpinned entry.
    /// `replaced_pin_bytes` is the heap size of the pinned entry that it replaces, if any.
    pub fn check_entry_size(
        self,
        usage: &CacheUsage,
        entry_bytes: usize,
        replaced_pin_bytes: Option<usize>,
    ) -> Result<()> {
        let (mut pinned_count, mut pinned_bytes) =
            (usage.totals.pinned_count, usage.totals.pinned_heap_bytes);
        if let Some(replaced_bytes) = replaced_pin_bytes {
            if self
                .max_memory
                .is_none_or(|max_memory| usage.total_bytes + entry_bytes <= max_memory + replaced_bytes)
            {
                return Ok(());
            }
            pinned_count -= 1;
            pinned_bytes -= replaced_bytes;
        }
        if pinned_count >= self.max_entries {
            return Err(CacheError::PinsAtMaxEntries { max_entries: self.max_entries });
        }
        let Some(max_memory) = self.max_memory else { return Ok(()) };
        if pinned_count > 0 {
            // Each pinned entry also keeps its average share of the columns, hash tables and index.
            let structure_bytes = usage.store_bytes - usage.totals.heap_bytes - usage.alias_bytes;
            pinned_bytes += structure_bytes.div_ceil(usage.slot_count) * pinned_count;
        }
        // Columns grow by whole chunks, which must fit too.
        let growth_bytes = (max_memory / 16).min(32 << 10);
        let available_bytes = self.get_write_limit().saturating_sub(usage.fixed_bytes + growth_bytes);
        if entry_bytes > available_bytes {
            Err(CacheError::EntryOverBudget { entry_bytes, max_memory })
        } else if entry_bytes + pinned_bytes > available_bytes {
            Err(CacheError::PinsAtMaxMemory { max_memory })
        } else {
            Ok(())
        }
    }

    /// Returns the target after a write. An excess over the budget that was already in `usage_before` is left to
    /// background maintenance, so the write frees only what it added.
    pub fn get_eviction_target(
        self,
        usage_before: &CacheUsage,
        is_under_memory_pressure: bool,
    ) -> EvictionTarget {
        let hard_limit_bytes = self.get_memory_limit(is_under_memory_pressure).max(usage_before.total_bytes);
        let was_over_budget = usage_before.total_bytes > self.get_memory_limit(false);
        EvictionTarget {
            max_slots: self.max_entries.max(usage_before.slot_count),
            hard_limit_bytes,
            soft_limit_bytes: if was_over_budget {
                hard_limit_bytes
            } else {
                hard_limit_bytes.min(self.get_write_limit())
            },
        }
    }

    /// Whether the cache exceeds a limit and has an unpinned entry.
    pub fn needs_eviction(self, usage: &CacheUsage, is_under_memory_pressure: bool) -> bool {
        usage.slot_count > usage.totals.pinned_count
            && (usage.slot_count > self.max_entries
                || usage.total_bytes > self.get_memory_limit(is_under_memory_pressure))
    }

    /// Whether a read may add an alias or an audit sample, even if that makes a column grow.
    pub fn has_auxiliary_capacity(self, usage: &CacheUsage) -> bool {
        let growth_bytes = (usage.get_auxiliary_bytes() / 4 + 256).min(24 << 10);
        usage.get_auxiliary_bytes() + growth_bytes <= self.get_auxiliary_limit(usage)
            && self.max_memory.is_none_or(|max_memory| usage.total_bytes + growth_bytes <= max_memory)
    }

    /// Whether auxiliary memory is well over its limit, as it is after `max-memory` is lowered.
    pub fn has_auxiliary_excess(self, usage: &CacheUsage) -> bool {
        let limit = self.get_auxiliary_limit(usage);
        usage.get_auxiliary_bytes() > limit + limit / 4 + 1024
    }

    /// Returns the bytes in which the verifier may keep verdicts and labels: a quarter of what pinned entries leave.
    pub fn get_feedback_limit(self, usage: &CacheUsage) -> usize {
        let pinned_bytes = usage.store_bytes / usage.slot_count.max(1) * usage.totals.pinned_count;
        self.max_memory.map_or(usize::MAX, |max_memory| max_memory.saturating_sub(pinned_bytes) / 4)
    }

    /// Returns the bytes that the judge's queue and evidence may use.
    pub fn get_judge_limit(self, usage: &CacheUsage) -> usize {
        (self.get_feedback_limit(usage) / 4).min(MAX_JUDGE_BYTES)
    }

    /// Returns the bytes that the audit log may use: a quarter of the auxiliary limit.
    pub fn get_audit_limit(self, usage: &CacheUsage) -> usize {
        self.get_auxiliary_limit(usage) / 4
    }

    fn get_auxiliary_limit(self, usage: &CacheUsage) -> usize {
        self.max_memory.unwrap_or_else(|| usage.store_bytes.max(NOMINAL_MAX_MEMORY)) / AUXILIARY_DIVISOR
    }

    /// Returns `max-memory` less the headroom for reads.
    fn get_write_limit(self) -> usize {
        self.max_memory.map_or(usize::MAX, |max_memory| max_memory - max_memory / HEADROOM_DIVISOR)
    }

    /// Returns `max-memory`, or `shed-floor` if that is lower and the server is under memory pressure.
    fn get_memory_limit(self, is_under_memory_pressure: bool) -> usize {
        let max_memory = self.max_memory.unwrap_or(usize::MAX);
        if is_under_memory_pressure { max_memory.min(self.shed_floor) } else { max_memory }
    }
}

/// Returns an upper bound on the bytes that a new entry adds to a cache.
pub fn estimate_entry_bytes(
    query: &PreparedQuery,
    answer: &[u8],
    tags: &[&[u8]],
    group: GroupNames,
    vector: Option<&Vector>,
) -> usize {
    let text_bytes =
        estimate_allocation_bytes(answer.len()) + estimate_allocation_bytes(query.question.get_raw().len());
    let group_labels = group.iter().chain(group.get_effective());
    let labels = tags.iter().copied().chain(query.scope.iter_encoded_pairs()).chain(group_labels);
    let label_bytes: usize = labels.map(|name| OVERHEAD_BYTES + 2 * name.len()).sum();
    let vector_bytes = vector.map_or(0, |vector| OVERHEAD_BYTES + vector.dimension());
    OVERHEAD_BYTES + text_bytes + label_bytes + vector_bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The write limit is 63,000 bytes, of which 4,000 are reserved for column growth.
    const BUDGET: Budget = Budget { max_memory: Some(64_000), max_entries: 10, shed_floor: 8_000 };

    fn create_usage(total_bytes: usize, slot_count: usize) -> CacheUsage {
        CacheUsage { total_bytes, store_bytes: total_bytes, slot_count, ..CacheUsage::default() }
    }

    fn create_pinned_usage(heap_bytes: usize, pinned_count: usize) -> CacheUsage {
        let totals =
            StoreTotals { heap_bytes, pinned_heap_bytes: heap_bytes, pinned_count, ..StoreTotals::default() };
        CacheUsage { totals, ..create_usage(heap_bytes, pinned_count) }
    }

    #[test]
    fn check_entry_size_ignores_evictable_entries() {
        let usage = create_usage(64_000, 10);
        assert_eq!(BUDGET.check_entry_size(&usage, 59_000, None), Ok(()));
        let expected = CacheError::EntryOverBudget { entry_bytes: 59_001, max_memory: 64_000 };
        assert_eq!(BUDGET.check_entry_size(&usage, 59_001, None), Err(expected));
    }

    #[test]
    fn check_entry_size_fails_when_pins_fill_budget() {
        let result = BUDGET.check_entry_size(&create_pinned_usage(58_000, 2), 2_000, None);
        assert_eq!(result, Err(CacheError::PinsAtMaxMemory { max_memory: 64_000 }));
        let result = BUDGET.check_entry_size(&create_pinned_usage(1_000, 10), 100, None);
        assert_eq!(result, Err(CacheError::PinsAtMaxEntries { max_entries: 10 }));
    }

    #[test]
    fn check_entry_size_allows_replacing_pin_in_full_cache() {
        assert_eq!(BUDGET.check_entry_size(&create_pinned_usage(64_000, 10), 6_400, Some(6_400)), Ok(()));
    }

    #[test]
    fn eviction_target_leaves_headroom() {
        let expected = EvictionTarget { max_slots: 10, hard_limit_bytes: 64_000, soft_limit_bytes: 63_000 };
        assert_eq!(BUDGET.get_eviction_target(&create_usage(60_000, 5), false), expected);
    }

    #[test]
    fn eviction_target_leaves_existing_excess_to_maintenance() {
        let expected = EvictionTarget { max_slots: 20, hard_limit_bytes: 90_000, soft_limit_bytes: 90_000 };
        assert_eq!(BUDGET.get_eviction_target(&create_usage(90_000, 20), false), expected);
    }

    #[test]
    fn needs_eviction_uses_shed_floor_under_memory_pressure() {
        assert!(!BUDGET.needs_eviction(&create_usage(9_000, 5), false));
        assert!(BUDGET.needs_eviction(&create_usage(9_000, 5), true));
        assert!(!BUDGET.needs_eviction(&create_usage(8_000, 5), true));
    }

    #[test]
    fn needs_eviction_is_false_when_all_entries_are_pinned() {
        assert!(!BUDGET.needs_eviction(&create_pinned_usage(90_000, 20), false));
    }

    #[test]
    fn auxiliary_memory_stops_growing_before_it_counts_as_excess() {
        let classify_usage = |alias_bytes| {
            let usage = CacheUsage { alias_bytes, ..create_usage(10_000, 5) };
            (BUDGET.has_auxiliary_capacity(&usage), BUDGET.has_auxiliary_excess(&usage))
        };
        assert_eq!([1_000, 4_000, 7_000].map(classify_usage), [(true, false), (false, false), (false, true)]);
    }
}
