//! When a cache must evict ([`Budget`]), and which entry it evicts ([`EvictionPolicy`]).
//!
//! A new entry is *probationary*. It becomes *protected* on its first hit, or at once if its question was removed
//! recently. Probationary entries are evicted first, so questions that are asked once do not displace popular ones.

mod budget;
mod ghosts;

use std::time::Duration;

pub use self::budget::{Budget, CacheUsage, LARGE_ENTRY_BYTES, estimate_entry_bytes};
use self::ghosts::GhostFilter;
use super::heat::{Heat, HeatDecay, LogHeat};
use super::store::{Entry, EntryFlags, EntryOrder, Store};
use super::time::{EntryId, Timestamp};
use crate::text::Digest;

/// The minimum interval between rounds of replicating heat and hit counts.
pub const HEAT_SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// The interval after a round is at least this long per entry sent, which bounds the CPU time of replicating heat.
const HEAT_SYNC_DELAY_PER_ENTRY: Duration = Duration::from_micros(100);
const HEAT_SYNC_BATCH_SIZE: usize = 64;

/// The entry to remove next.
#[derive(Debug, PartialEq, Eq)]
pub enum EvictionVictim {
    Expired(EntryId),
    Coldest(EntryId),
}

/// The node-local state that ranks the entries of one cache for eviction.
pub struct EvictionPolicy {
    decay: HeatDecay,
    ghosts: GhostFilter,
    /// When the next round of heat replication may start.
    next_sync_time: Timestamp,
    /// The number of entries sent in the current round.
    synced_count: usize,
}

impl EvictionPolicy {
    /// `decay_rate` is the decrease in the logarithm of heat per microsecond.
    pub fn new(decay_rate: f64, now: Timestamp) -> Self {
        Self {
            decay: HeatDecay::new(decay_rate, now),
            ghosts: GhostFilter::default(),
            next_sync_time: Timestamp::default(),
            synced_count: 0,
        }
    }

    /// Selects an expired entry, or else the coldest probationary entry, or else the coldest unpinned entry.
    /// The entry `exempt_id` is selected only if it has expired.
    pub fn select_victim(
        store: &Store,
        exempt_id: Option<EntryId>,
        now: Timestamp,
    ) -> Option<EvictionVictim> {
        let get_id = |slot| store.get_entry(slot).id;
        if store.get_next_expiry() <= now {
            return store.find_first(EntryOrder::Deadline).map(get_id).map(EvictionVictim::Expired);
        }
        let find_coldest = |order| match store.find_first(order).map(get_id)? {
            id if Some(id) == exempt_id => store.iter_ascending(order, u64::MAX).nth(1).map(get_id),
            id => Some(id),
        };
        find_coldest(EntryOrder::ProbationaryHeat)
            .or_else(|| find_coldest(EntryOrder::Heat))
            .map(EvictionVictim::Coldest)
    }

    pub fn set_decay_rate(&mut self, decay_rate: f64, now: Timestamp) {
        self.decay.set_rate(decay_rate, now);
    }

    pub fn get_heat(&self, entry: &Entry, now: Timestamp) -> Heat {
        self.decay.compute_heat(entry.log_heat, now)
    }

    /// Returns the value to store in an entry that had `heat` at `heat_time`.
    pub fn compute_log_heat(&self, heat: Heat, heat_time: Timestamp) -> LogHeat {
        self.decay.compute_log_heat(heat, heat_time)
    }

    /// Returns the exclusive upper bound on the sort keys of entries that are colder than `heat` at `now`.
    pub fn compute_key_bound(&self, heat: Heat, now: Timestamp) -> u64 {
        if heat.0 > 0.0 { self.compute_log_heat(heat, now).to_sort_key() } else { 0 }
    }

    /// Raises the heat and hit count of `entry`, protects it, and marks it for the next heat sync.
    #[inline]
    pub fn record_hits(&self, entry: &mut Entry, hit_count: u32, now: Timestamp) {
        entry.log_heat = self.compute_log_heat(self.get_heat(entry, now).add_hits(hit_count), now);
        entry.hit_count = entry.hit_count.saturating_add(hit_count);
        entry.flags |= EntryFlags::PROTECTED | EntryFlags::UNSYNCED;
    }

    /// Applies replicated values to `entry`. A replica serves hits too, so the higher of each value is kept.
    pub fn merge_synced_heat(&self, entry: &mut Entry, heat: Heat, hit_count: u32, heat_time: Timestamp) {
        let log_heat = self.compute_log_heat(heat, heat_time);
        if log_heat > entry.log_heat {
            entry.log_heat = log_heat;
        }
        entry.hit_count = entry.hit_count.max(hit_count);
        entry.flags = (entry.flags - EntryFlags::UNSYNCED) | EntryFlags::PROTECTED;
    }

    /// Returns when the next heat sync is due, or `NEVER` if no entry has unsynced hits.
    pub fn get_next_sync_time(&self, store: &Store) -> Timestamp {
        store.get_min_key(EntryOrder::Unsynced).map_or(Timestamp::NEVER, |_| self.next_sync_time)
    }

    /// Returns the id, heat and hit count of the next unsynced entries. The last batch of a round schedules the next.
    pub fn collect_sync_batch(&mut self, store: &Store, now: Timestamp) -> Vec<(EntryId, Heat, u32)> {
        let slots = store.iter_ascending(EntryOrder::Unsynced, u64::MAX).take(HEAT_SYNC_BATCH_SIZE);
        let entries = slots.map(|slot| store.get_entry(slot));
        let batch: Vec<_> =
            entries.map(|entry| (entry.id, self.get_heat(entry, now), entry.hit_count)).collect();
        self.synced_count += batch.len();
        // Hits can arrive as fast as they are sent, so a round also ends once it could have covered every entry.
        if batch.len() < HEAT_SYNC_BATCH_SIZE || self.synced_count > store.slot_count() {
            self.next_sync_time =
                now + HEAT_SYNC_INTERVAL.max(HEAT_SYNC_DELAY_PER_ENTRY * self.synced_count as u32);
            self.synced_count = 0;
        }
        batch
    }

    /// Sizes the ghost filter for a cache that evicts at `slot_count` entries. Until then no removal is recorded.
    pub fn record_eviction(&mut self, slot_count: usize) {
        self.ghosts.resize(slot_count);
    }

    pub fn record_removal(&mut self, digest: Digest) {
        self.ghosts.insert(digest);
    }

    pub fn was_recently_removed(&self, digest: Digest) -> bool {
        self.ghosts.contains(digest)
    }

    /// Frees the ghost filter if the cache is now much smaller than when it last evicted.
    pub fn release_oversized_ghosts(&mut self, slot_count: usize) {
        self.ghosts.release_if_oversized(slot_count);
    }

    pub fn memory_usage(&self) -> usize {
        self.ghosts.memory_usage()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Slot;
    use crate::cache::scope::Scope;
    use crate::cache::store::{EntryKeys, EntryRecord};
    use crate::text::Question;

    const NOW: Timestamp = Timestamp(1 << 50);
    const HALF_LIFE: Duration = Duration::from_hours(1);
    const PROBATIONARY: EntryFlags = EntryFlags::empty();

    /// Returns a policy, and a store with one entry for each heat and flags. The id of an entry equals its slot.
    fn create_fixture(entries: &[(f64, EntryFlags)]) -> (EvictionPolicy, Store) {
        let policy = EvictionPolicy::new(2_f64.ln() / HALF_LIFE.as_micros() as f64, NOW);
        let mut store = Store::default();
        for (id, &(heat, flags)) in (0..).zip(entries) {
            let question = format!("topic {id}");
            let record = EntryRecord {
                id: EntryId(id),
                question: &question,
                answer: b"answer",
                scope: Scope::default(),
                tags: Vec::new(),
                deadline: Timestamp::NEVER,
                flags,
                cost: 0,
                hit_count: 0,
                heat: Heat(heat),
            };
            let keys = EntryKeys::from_question(&Question::new(&question), &record.scope);
            store.push_entry(&record, keys, policy.compute_log_heat(record.heat, NOW));
        }
        (policy, store)
    }

    fn assert_heat(policy: &EvictionPolicy, store: &Store, time: Timestamp, expected: f64) {
        let heat = policy.get_heat(store.get_entry(Slot(0)), time).0;
        assert!((heat - expected).abs() < 1e-6, "heat is {heat}, expected {expected}");
    }

    #[test]
    fn select_victim_prefers_probationary_to_colder_protected_entry() {
        let (_, store) =
            create_fixture(&[(10.0, EntryFlags::PROTECTED), (60.0, PROBATIONARY), (50.0, PROBATIONARY)]);
        assert_eq!(
            EvictionPolicy::select_victim(&store, None, NOW),
            Some(EvictionVictim::Coldest(EntryId(2)))
        );
    }

    #[test]
    fn select_victim_prefers_expired_entry() {
        let (_, mut store) = create_fixture(&[(10.0, PROBATIONARY), (90.0, EntryFlags::PROTECTED)]);
        store.update_entry(Slot(1), |entry| entry.deadline = NOW);
        assert_eq!(
            EvictionPolicy::select_victim(&store, None, NOW),
            Some(EvictionVictim::Expired(EntryId(1)))
        );
    }

    #[test]
    fn select_victim_skips_pinned_and_exempt_entries() {
        let (_, store) = create_fixture(&[(10.0, EntryFlags::PINNED), (50.0, PROBATIONARY)]);
        assert_eq!(EvictionPolicy::select_victim(&store, Some(EntryId(1)), NOW), None);
    }

    #[test]
    fn record_hits_raises_heat_up_to_max() {
        let (policy, mut store) = create_fixture(&[(50.0, PROBATIONARY)]);
        store.update_entry(Slot(0), |entry| policy.record_hits(entry, 2, NOW));
        assert_heat(&policy, &store, NOW, 60.0);
        store.update_entry(Slot(0), |entry| policy.record_hits(entry, 20, NOW));
        assert_heat(&policy, &store, NOW, 100.0);
    }

    #[test]
    fn set_decay_rate_affects_only_later_decay() {
        let (mut policy, store) = create_fixture(&[(80.0, PROBATIONARY)]);
        assert_heat(&policy, &store, NOW + HALF_LIFE, 40.0);
        policy.set_decay_rate(0.0, NOW + HALF_LIFE);
        assert_heat(&policy, &store, NOW + HALF_LIFE * 5, 40.0);
    }

    #[test]
    fn merge_synced_heat_keeps_higher_values() {
        let (policy, mut store) = create_fixture(&[(70.0, PROBATIONARY)]);
        store.update_entry(Slot(0), |entry| policy.merge_synced_heat(entry, Heat(55.0), 3, NOW));
        assert_heat(&policy, &store, NOW, 70.0);
        assert_eq!(store.get_entry(Slot(0)).hit_count, 3);
    }

    #[test]
    fn collect_sync_batch_returns_hit_entries_and_schedules_next_round() {
        let (mut policy, mut store) = create_fixture(&[(50.0, PROBATIONARY); 2]);
        assert_eq!(policy.get_next_sync_time(&store), Timestamp::NEVER);
        store.update_entry(Slot(1), |entry| policy.record_hits(entry, 1, NOW));
        assert!(policy.get_next_sync_time(&store) <= NOW);

        std::assert_matches!(policy.collect_sync_batch(&store, NOW).as_slice(), [(EntryId(1), _, 1)]);
        assert_eq!(policy.get_next_sync_time(&store), NOW + HEAT_SYNC_INTERVAL);
    }

    #[test]
    fn removals_are_recorded_only_after_first_eviction() {
        let ((mut policy, _), digest) = (create_fixture(&[]), Digest::from_parts(&[b"question"]));
        policy.record_removal(digest);
        assert!(!policy.was_recently_removed(digest));
        policy.record_eviction(100);
        policy.record_removal(digest);
        assert!(policy.was_recently_removed(digest));
    }
}
