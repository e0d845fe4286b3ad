//! The entries of one cache and their indexes. This module holds no policy.
//!
//! An entry is *live* until it is marked deleted, and *servable* while it is live and has not expired. A deleted
//! entry keeps its slot until it is *reclaimed*.
//!
//! Slots are dense: reclaiming one moves the last entry into it. Memory therefore shrinks with the entry count, and
//! entries move only to lower slots, so a SCAN from the highest slot down misses none.

mod aliases;
mod defragment;
mod entry;
mod groups;
mod invariants;
mod keys;
mod labels;
mod posting_list;
mod record;
mod retired;
mod selector;
mod write;

use roaring::RoaringBitmap;
use serde_bytes::Bytes;

pub use self::aliases::Alias;
use self::aliases::AliasTable;
use self::entry::ORDER_COUNT;
pub use self::entry::{Entry, EntryFlags, EntryOrder};
pub use self::groups::GroupNames;
pub use self::keys::{EntryKeys, compute_digest, compute_folded_digest};
use self::labels::{LabelKind, LabelTable};
use self::posting_list::estimate_bitmap_bytes;
pub use self::record::EntryRecord;
pub use self::retired::RetiredStores;
pub use self::selector::Selector;
use super::heat::Heat;
use super::scope::Scope;
use super::time::{EntryId, Timestamp};
use crate::base::{ChunkedVec, LinearHashIndex, MinTree, Score, Slot, UNRANKED};
use crate::index::{SearchResults, Vector, VectorIndex, prefetch};
use crate::text::Digest;

/// The entries of one cache, indexed by digest, id, label, alias, vector and each [`EntryOrder`].
#[derive(Default)]
pub struct Store {
    entries: ChunkedVec<Entry>,
    /// The question hash of each entry, in a column of its own so that a scan is fast.
    question_hashes: ChunkedVec<u32>,
    by_digest: LinearHashIndex,
    by_id: LinearHashIndex,
    orders: MinTree<ORDER_COUNT>,
    labels: LabelTable,
    aliases: AliasTable,
    index: Option<VectorIndex>,
    deleted_slots: RoaringBitmap,
    totals: StoreTotals,
}

/// Sums over all slots, including deleted ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StoreTotals {
    pub heap_bytes: usize,
    pub hit_count: u64,
    pub pinned_count: usize,
    pub pinned_heap_bytes: usize,
    pub scope_count: usize,
    /// The number of entries that have a group.
    pub grouped_count: usize,
}

impl Store {
    /// Returns the number of entries, including deleted ones.
    pub fn slot_count(&self) -> usize {
        self.entries.len()
    }

    pub fn live_count(&self) -> usize {
        self.entries.len() - self.deleted_slots.len() as usize
    }

    pub fn get_totals(&self) -> StoreTotals {
        self.totals
    }

    pub fn get_index(&self) -> Option<&VectorIndex> {
        self.index.as_ref()
    }

    #[inline]
    pub fn get_entry(&self, slot: Slot) -> &Entry {
        &self.entries[slot.index()]
    }

    #[inline]
    pub fn is_deleted(&self, slot: Slot) -> bool {
        self.deleted_slots.contains(slot.0)
    }

    #[inline]
    pub fn is_servable(&self, slot: Slot, now: Timestamp) -> bool {
        !self.is_deleted(slot) && self.get_entry(slot).deadline > now
    }

    /// Returns an entry that is likely to be updated next, after prefetching the memory that the update touches.
    #[inline]
    fn prefetch_entry(&self, index: usize) -> &Entry {
        self.orders.get_parent_node(index).into_iter().for_each(prefetch);
        prefetch(&self.entries[index]);
        &self.entries[index]
    }

    /// Also finds a deleted or expired entry.
    #[inline]
    pub fn find_by_digest(&self, digest: Digest) -> Option<Slot> {
        let mut candidates = self.by_digest.find_candidates(digest);
        candidates.find(|&index| self.prefetch_entry(index).digest == digest).map(Slot::from_index)
    }

    /// Also finds an expired entry, but not a deleted one.
    pub fn find_by_id(&self, id: EntryId) -> Option<Slot> {
        let index = self.by_id.find_candidates(id).find(|&index| self.prefetch_entry(index).id == id);
        index.map(Slot::from_index).filter(|&slot| !self.is_deleted(slot))
    }

    #[inline]
    pub fn find_servable_by_digest(&self, digest: Digest, now: Timestamp) -> Option<Slot> {
        self.find_by_digest(digest).filter(|&slot| self.is_servable(slot, now))
    }

    pub fn find_servable_by_id(&self, id: EntryId, now: Timestamp) -> Option<Slot> {
        self.find_by_id(id).filter(|&slot| self.get_entry(slot).deadline > now)
    }

    pub fn find_last_deleted(&self) -> Option<Slot> {
        self.deleted_slots.max().map(Slot)
    }

    pub fn iter_live_slots(&self) -> impl Iterator<Item = Slot> {
        (0..self.slot_count()).map(Slot::from_index).filter(|&slot| !self.is_deleted(slot))
    }

    pub fn iter_entries(&self, slots: &RoaringBitmap) -> impl Iterator<Item = &Entry> {
        slots.iter().map(|index| self.get_entry(Slot(index)))
    }

    pub fn get_scope(&self, slot: Slot) -> Scope {
        Scope::from_valid_bytes(self.get_encoded_scope(slot))
    }

    pub fn get_encoded_scope(&self, slot: Slot) -> &[u8] {
        &self.labels.get(self.get_entry(slot).scope_id).name
    }

    pub fn iter_tags(&self, slot: Slot) -> impl Iterator<Item = &[u8]> {
        let labels = self.get_entry(slot).iter_label_ids().skip(1).map(|id| self.labels.get(id));
        labels.filter(|label| label.kind == LabelKind::Tag).map(|label| &*label.name)
    }

    pub fn get_keys(&self, slot: Slot) -> EntryKeys {
        EntryKeys { digest: self.get_entry(slot).digest, question_hash: self.question_hashes[slot.index()] }
    }

    pub fn get_vector(&self, slot: Slot) -> Option<Vector> {
        self.index.as_ref()?.get_vector(slot)
    }

    /// Returns the record of the entry in `slot`, whose current heat is `heat`.
    pub fn build_record(&self, slot: Slot, heat: Heat) -> EntryRecord<'_> {
        let entry = self.get_entry(slot);
        EntryRecord {
            id: entry.id,
            question: entry.get_question(),
            answer: &entry.answer,
            scope: self.get_scope(slot),
            tags: self.iter_tags(slot).map(Bytes::new).collect(),
            deadline: entry.deadline,
            flags: entry.flags & EntryFlags::SAVED,
            cost: entry.cost,
            hit_count: entry.hit_count,
            heat,
        }
    }

    /// Returns a predicate for entries that have `tag` and every pair of `scope`. It looks the labels up only once.
    pub fn build_label_filter(&self, tag: Option<&[u8]>, scope: &Scope) -> impl Fn(&Entry) -> bool + use<> {
        let tag_id = tag.map(|tag| self.labels.find(LabelKind::Tag, tag));
        let pair_ids = scope.iter_encoded_pairs().map(|pair| self.labels.find(LabelKind::ScopePair, pair));
        let required_ids: Option<Vec<_>> = tag_id.into_iter().chain(pair_ids).collect();
        move |entry| {
            let is_present = |&required_id| entry.iter_label_ids().any(|id| id == required_id);
            required_ids.as_ref().is_some_and(|ids| ids.iter().all(is_present))
        }
    }

    /// Returns the approximate cost of sending an entry, in bytes. Each label has a fixed cost besides its name.
    pub fn estimate_reply_bytes(&self, slot: Slot) -> usize {
        let entry = self.get_entry(slot);
        entry.heap_bytes()
            + entry.iter_label_ids().map(|id| 256 + self.labels.get(id).name.len()).sum::<usize>()
    }

    /// Returns up to `limit` servable entries in `scope` that score at least `min_score` against `vector` and
    /// satisfy `filter`, best first.
    pub fn search_nearest(
        &self,
        scope: &Scope,
        vector: &Vector,
        min_score: Score,
        limit: usize,
        now: Timestamp,
        filter: impl Fn(&Entry) -> bool,
    ) -> SearchResults {
        let scope_id = self.labels.find(LabelKind::from_scope(scope), scope.as_bytes());
        let space = scope_id.and_then(|id| self.labels.get(id).space);
        let search_space = |(index, space): (&VectorIndex, _)| {
            index.search(space, vector, min_score, limit, |slot| {
                self.is_servable(slot, now) && filter(self.get_entry(slot))
            })
        };
        self.index.as_ref().zip(space).map(search_space).unwrap_or_default()
    }

    /// Returns the first slot in `order`, which may be deleted.
    pub fn find_first(&self, order: EntryOrder) -> Option<Slot> {
        self.orders.find_min_index(&self.entries, order as usize).map(Slot::from_index)
    }

    /// Returns the sort key of the first slot in `order`.
    pub fn get_min_key(&self, order: EntryOrder) -> Option<u64> {
        Some(self.orders.get_min_keys(&self.entries)[order as usize]).filter(|&key| key != UNRANKED)
    }

    /// Iterates in `order` over the live slots whose sort key is less than `key_bound`.
    pub fn iter_ascending(&self, order: EntryOrder, key_bound: u64) -> impl Iterator<Item = Slot> {
        let is_deleted = |index| self.is_deleted(Slot::from_index(index));
        self.orders.iter_ascending(&self.entries, order as usize, key_bound, is_deleted).map(Slot::from_index)
    }

    /// Returns the earliest deadline, which may be that of a deleted entry.
    pub fn get_next_expiry(&self) -> Timestamp {
        self.get_min_key(EntryOrder::Deadline).map_or(Timestamp::NEVER, Timestamp)
    }

    pub fn iter_expired_ids(&self, now: Timestamp) -> impl Iterator<Item = EntryId> {
        self.iter_ascending(EntryOrder::Deadline, now.0 + 1).map(|slot| self.get_entry(slot).id)
    }

    pub fn needs_maintenance(&self) -> bool {
        self.index.as_ref().is_some_and(VectorIndex::needs_maintenance)
    }

    /// Runs one bounded step of maintenance on the vector index. Returns false if none was needed.
    pub fn run_maintenance_step(&mut self) -> bool {
        self.index
            .as_mut()
            .filter(|index| index.needs_maintenance())
            .map(VectorIndex::run_maintenance_step)
            .is_some()
    }

    pub fn memory_usage(&self) -> usize {
        let column_bytes =
            self.entries.memory_usage() + self.question_hashes.memory_usage() + self.orders.memory_usage();
        let table_bytes = self.by_digest.memory_usage()
            + self.by_id.memory_usage()
            + self.labels.memory_usage()
            + self.aliases.memory_usage();
        let index_bytes = self.index.as_ref().map_or(0, VectorIndex::memory_usage);
        column_bytes
            + table_bytes
            + index_bytes
            + self.totals.heap_bytes
            + estimate_bitmap_bytes(&self.deleted_slots)
    }
}
