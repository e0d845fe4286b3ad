//! Checks that the indexes and totals of a store agree with its entries, by visiting every entry.

use super::labels::LabelKind;
use super::{EntryFlags, Store, StoreTotals};
use crate::base::Slot;
use crate::base::codec::{CorruptionError, ensure};

impl Store {
    pub fn check_invariants(&self) -> Result<(), CorruptionError> {
        ensure!(self.orders.is_valid(&self.entries), "order tree does not match the entries");
        ensure!(
            self.question_hashes.len() == self.entries.len(),
            "question_hashes and entries differ in length"
        );
        ensure!(
            self.deleted_slots.max().is_none_or(|slot_index| (slot_index as usize) < self.entries.len()),
            "deleted_slots has an index beyond slot_count"
        );
        let mut totals = StoreTotals::default();
        let (mut posting_count, mut alias_count) = (0, 0);
        for (slot_index, entry) in self.entries.iter().enumerate() {
            let slot = Slot::from_index(slot_index);
            ensure!(
                self.find_by_digest(entry.digest) == Some(slot),
                "by_digest does not map an entry to its slot"
            );
            ensure!(
                self.is_deleted(slot) || self.find_by_id(entry.id) == Some(slot),
                "by_id does not map an entry to its slot"
            );
            ensure!(
                self.aliases.iter_entry_rows(entry.digest).count() == usize::from(entry.alias_count),
                "alias_count of an entry does not match the alias table"
            );
            for label in entry.iter_label_ids().map(|id| self.labels.get(id)) {
                ensure!(
                    label.kind == LabelKind::CompositeScope || label.postings.to_bitmap().contains(slot.0),
                    "posting list lacks the slot of an entry with its label"
                );
                posting_count += 1;
            }
            let space = self.index.as_ref().and_then(|index| index.get_space(slot));
            ensure!(
                space.is_none() || space == self.labels.get(entry.scope_id).space,
                "vector is in the index space of another scope"
            );
            alias_count += usize::from(entry.alias_count);
            totals.grouped_count += usize::from(self.get_group_id(slot).is_some());
            totals.heap_bytes += entry.heap_bytes();
            totals.hit_count += u64::from(entry.hit_count);
            if entry.has_flag(EntryFlags::PINNED) {
                totals.pinned_count += 1;
                totals.pinned_heap_bytes += entry.heap_bytes();
            }
        }
        totals.scope_count = self.labels.iter().filter(|label| label.entry_count > 0).count();
        ensure!(
            self.labels.iter().filter(|label| label.kind == LabelKind::Group).count() == self.group_count(),
            "group_count does not match the labels"
        );
        ensure!(totals == self.totals, "totals do not match the entries");
        ensure!(alias_count == self.aliases.len(), "alias table has an alias without an entry");
        ensure!(
            self.labels.iter().all(|label| !label.postings.is_empty()),
            "label has an empty posting list"
        );
        ensure!(
            self.labels.iter().map(|label| label.postings.len()).sum::<usize>() == posting_count,
            "posting list has the slot of an entry without its label"
        );
        self.index.as_ref().map_or(Ok(()), |index| index.check_invariants())
    }
}
