//! The in-memory form of an entry: 88 bytes and two allocations.

use bitflags::bitflags;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use strum::{EnumCount, VariantArray};

use super::labels::LabelId;
use crate::base::{Ranked, UNRANKED, estimate_allocation_bytes};
use crate::cache::heat::LogHeat;
use crate::cache::time::{EntryId, Timestamp};
use crate::text::Digest;

bitflags! {
    /// The boolean attributes of an entry. The bit values are part of the saved format.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
    pub struct EntryFlags: u8 {
        /// The entry neither expires nor is evicted.
        const PINNED = 1;
        /// The client set the deadline, so FETCH requests no refresh.
        const FIXED_DEADLINE = 1 << 1;
        /// `live-ttl` or `empty-ttl` limits the TTL, so the PIN command skips the entry.
        const CAPPED_TTL = 1 << 2;
        /// The PUT had the `SHARED` option.
        const SHARED = 1 << 3;
        /// The entry has had a hit, or its question was stored again soon after a removal.
        const PROTECTED = 1 << 4;
        /// The scope has a `USER` pair.
        const PRIVATE = 1 << 5;
        /// The entry has had a hit since its heat was last replicated.
        const UNSYNCED = 1 << 6;
        /// The entry is deleted, and has been removed from every `EntryOrder`.
        const UNORDERED = 1 << 7;

        /// The flags that effects and snapshots carry. Each node derives the others.
        const SAVED = 0b1_1111;
    }
}

/// The orders in which a store can list its entries.
#[derive(Clone, Copy, Debug, EnumCount, VariantArray)]
pub enum EntryOrder {
    /// Unpinned entries, earliest deadline first.
    Deadline,
    /// Unpinned entries, coldest first.
    Heat,
    /// Unpinned entries that are not protected, coldest first.
    ProbationaryHeat,
    /// Entries that are not private, highest hit count first.
    HitCount,
    /// Entries with the `UNSYNCED` flag, in no particular order.
    Unsynced,
}

pub const ORDER_COUNT: usize = EntryOrder::COUNT;

/// One stored question and answer.
#[derive(Debug)]
pub struct Entry {
    pub digest: Digest,
    pub id: EntryId,
    pub deadline: Timestamp,
    pub log_heat: LogHeat,
    pub answer: Box<[u8]>,
    /// `label_count` ids of tags, scope pairs and groups, at 4 bytes each, followed by the question.
    pub(super) labels_and_question: Box<[u8]>,
    pub hit_count: u32,
    /// The number of tokens that one hit saves.
    pub cost: u32,
    pub(super) scope_id: LabelId,
    pub flags: EntryFlags,
    pub(super) label_count: u8,
    pub(super) alias_count: u8,
    /// After a refresh was offered, the next offer is `2^(n - 1)` seconds into the refresh period. It is node-local.
    pub refresh_backoff_exponent: u8,
}

const _: () = assert!(size_of::<Entry>() == 88);

impl Entry {
    pub fn get_question(&self) -> &str {
        simdutf8::basic::from_utf8(&self.labels_and_question[self.get_question_offset()..])
            .expect("the question was copied from a str")
    }

    pub fn has_flag(&self, flag: EntryFlags) -> bool {
        self.flags.contains(flag)
    }

    /// Returns the size of the two allocations.
    pub fn heap_bytes(&self) -> usize {
        estimate_allocation_bytes(self.labels_and_question.len())
            + estimate_allocation_bytes(self.answer.len())
    }

    /// Iterates over every label whose posting list has this entry, starting with `scope_id`.
    pub(super) fn iter_label_ids(&self) -> impl Iterator<Item = LabelId> {
        let (ids, _) = self.labels_and_question[..self.get_question_offset()].as_chunks();
        [self.scope_id].into_iter().chain(ids.iter().map(|&id| LabelId(u32::from_le_bytes(id))))
    }

    #[inline]
    pub(super) fn get_last_label_id(&self) -> Option<LabelId> {
        let id_bytes = self.labels_and_question[..self.get_question_offset()].last_chunk()?;
        Some(LabelId(u32::from_le_bytes(*id_bytes)))
    }

    /// Replaces the labels other than `scope_id`, and returns their previous ids.
    pub(super) fn replace_label_ids(&mut self, ids: &[LabelId]) -> SmallVec<LabelId, 8> {
        let previous_ids = self.iter_label_ids().skip(1).collect();
        let question = &self.labels_and_question[self.get_question_offset()..];
        self.labels_and_question = pack_labels_and_question(ids, question);
        self.label_count = ids.len() as u8;
        previous_ids
    }

    fn get_question_offset(&self) -> usize {
        size_of::<LabelId>() * usize::from(self.label_count)
    }
}

/// Returns the value of `Entry::labels_and_question`.
pub(super) fn pack_labels_and_question(ids: &[LabelId], question: &[u8]) -> Box<[u8]> {
    let mut bytes = Vec::with_capacity(size_of_val(ids) + question.len());
    bytes.extend(ids.iter().flat_map(|id| id.0.to_le_bytes()));
    bytes.extend_from_slice(question);
    bytes.into()
}

impl Ranked<ORDER_COUNT> for Entry {
    #[inline]
    fn key(&self, order_index: usize) -> u64 {
        let (excluding_flags, key) = match EntryOrder::VARIANTS[order_index] {
            EntryOrder::Deadline => (EntryFlags::PINNED, self.deadline.0),
            EntryOrder::Heat => (EntryFlags::PINNED, self.log_heat.to_sort_key()),
            EntryOrder::ProbationaryHeat => {
                (EntryFlags::PINNED | EntryFlags::PROTECTED, self.log_heat.to_sort_key())
            }
            EntryOrder::HitCount => (EntryFlags::PRIVATE, u64::from(!self.hit_count)),
            EntryOrder::Unsynced => {
                (EntryFlags::empty(), if self.has_flag(EntryFlags::UNSYNCED) { 0 } else { UNRANKED })
            }
        };
        if self.flags.intersects(excluding_flags | EntryFlags::UNORDERED) { UNRANKED } else { key }
    }
}
