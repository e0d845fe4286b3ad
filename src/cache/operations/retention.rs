//! TOUCH, PIN, UNPIN and EVICTCOLD: the commands that change how long entries are kept.

use crate::cache::Cache;
use crate::cache::context::OperationContext;
use crate::cache::format::Effect;
use crate::cache::heat::Heat;
use crate::cache::stats::Counter;
use crate::cache::store::{Entry, EntryFlags, EntryOrder, Store};
use crate::cache::time::{EntryId, Timestamp};

/// EVICTCOLD checks the time slice after each batch of this many entries.
const EVICTION_BATCH_SIZE: usize = 1000;

impl Cache {
    /// Adds to each entry the hits that a client served from its own copy. Returns the number of entries found.
    pub fn touch(
        &mut self,
        hit_counts: impl Iterator<Item = (EntryId, u32)>,
        context: &mut OperationContext,
    ) -> usize {
        let mut found_count = 0;
        for (id, hit_count) in hit_counts {
            let Some(slot) = self.store.find_servable_by_id(id, context.now) else { continue };
            if hit_count > 0 {
                self.record_hits(slot, hit_count, Counter::Touched, context);
            }
            found_count += 1;
        }
        found_count
    }

    /// Pins the entries with `ids`, except those with a capped TTL. Returns the number of newly pinned entries.
    pub fn pin(&mut self, ids: &[EntryId], context: &mut OperationContext) -> usize {
        let can_pin = |entry: &Entry| !entry.flags.intersects(EntryFlags::PINNED | EntryFlags::CAPPED_TTL);
        self.commit_batch(filter_ids(&self.store, ids, context.now, can_pin), Effect::Pin, context)
    }

    /// Unpins the entries with `ids`, and gives them the cache's `ttl` from now. Returns the number unpinned.
    pub fn unpin(&mut self, ids: &[EntryId], context: &mut OperationContext) -> usize {
        let pinned_ids =
            filter_ids(&self.store, ids, context.now, |entry| entry.has_flag(EntryFlags::PINNED));
        let settings = self.config.get_settings();
        let add_deadline =
            |id| (id, settings.compute_jittered_deadline(settings.ttl, context.now, &mut context.shared.rng));
        let deadlines = pinned_ids.into_iter().map(add_deadline).collect();
        self.commit_batch(deadlines, Effect::Unpin, context)
    }

    /// Evicts up to `max_count` unpinned entries colder than `heat_limit` (default: `cold-below`), and returns their
    /// count. It chooses among `ids` if there are any, and otherwise evicts the coldest first.
    pub fn evict_cold(
        &mut self,
        heat_limit: Option<Heat>,
        max_count: usize,
        ids: &[EntryId],
        context: &mut OperationContext,
    ) -> usize {
        let heat_limit = heat_limit.unwrap_or(self.config.get_settings().cold_below);
        let key_bound = self.eviction.compute_key_bound(heat_limit, context.now);
        let is_cold =
            |entry: &Entry| !entry.has_flag(EntryFlags::PINNED) && entry.log_heat.to_sort_key() < key_bound;
        let (mut evicted_count, mut id_batches) = (0, ids.chunks(EVICTION_BATCH_SIZE));
        loop {
            let mut cold_ids = match id_batches.next() {
                Some(batch) => filter_ids(&self.store, batch, context.now, is_cold),
                None => {
                    let slots = self.store.iter_ascending(EntryOrder::Heat, key_bound);
                    slots
                        .take(EVICTION_BATCH_SIZE.min(max_count - evicted_count))
                        .map(|slot| self.get_id(slot))
                        .collect()
                }
            };
            cold_ids.truncate(max_count - evicted_count);
            let batch_size = self.commit_batch(cold_ids, Effect::Evict, context);
            evicted_count += batch_size;
            let is_complete =
                if ids.is_empty() { batch_size < EVICTION_BATCH_SIZE } else { id_batches.len() == 0 };
            if is_complete || evicted_count >= EVICTION_BATCH_SIZE && context.is_past_deadline() {
                return evicted_count;
            }
        }
    }

    /// Commits one effect for `items` unless there are none, and returns their count.
    fn commit_batch<T>(
        &mut self,
        items: Vec<T>,
        build_effect: fn(Vec<T>) -> Effect<'static>,
        context: &mut OperationContext,
    ) -> usize {
        let item_count = items.len();
        if item_count > 0 {
            self.commit_effect(build_effect(items), context);
        }
        item_count
    }
}

/// Returns the distinct `ids` of servable entries that satisfy `predicate`, in ascending order.
fn filter_ids(
    store: &Store,
    ids: &[EntryId],
    now: Timestamp,
    predicate: impl Fn(&Entry) -> bool,
) -> Vec<EntryId> {
    let is_selected = |&id: &EntryId| {
        store.find_servable_by_id(id, now).is_some_and(|slot| predicate(store.get_entry(slot)))
    };
    let mut selected_ids: Vec<EntryId> = ids.iter().copied().filter(is_selected).collect();
    selected_ids.sort_unstable();
    selected_ids.dedup();
    selected_ids
}
