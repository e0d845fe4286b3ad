//! The methods that add, update and remove the entries of a store.

use roaring::RoaringBitmap;
use smallvec::SmallVec;

use super::Store;
use super::entry::{Entry, EntryFlags, pack_labels_and_question};
use super::keys::EntryKeys;
use super::labels::{LabelId, LabelKind};
use super::record::EntryRecord;
use crate::base::codec::ensure;
use crate::base::{Ranked, Slot};
use crate::cache::error::{Result, ValidationError};
use crate::cache::heat::LogHeat;
use crate::index::{Vector, VectorIndex, prefetch};
use crate::text::Digest;

impl Store {
    /// Checks that a decoded `record` is within the limits, and that no live entry has its id.
    pub fn validate_new_record(&self, record: &EntryRecord) -> Result<()> {
        record.validate()?;
        match self.find_by_id(record.id) {
            Some(_) => Err(ValidationError::DuplicateId { id: record.id.0 }.into()),
            None => Ok(()),
        }
    }

    /// Adds an entry without a vector in a new slot.
    pub fn push_entry(&mut self, record: &EntryRecord, keys: EntryKeys, log_heat: LogHeat) -> Slot {
        let slot = Slot::from_index(self.entries.len());
        let entry = self.build_entry(record, keys.digest, log_heat, &[]);
        self.entries.push(entry);
        self.question_hashes.push(keys.question_hash);
        self.orders.on_push(&self.entries);
        self.link_slot(slot);
        self.update_totals(slot, 1);
        slot
    }

    /// Replaces the entry in `slot` with one of the same digest, which keeps its vector, group and aliases.
    pub fn replace_entry(&mut self, slot: Slot, record: &EntryRecord, log_heat: LogHeat) {
        let mut group_ids: SmallVec<LabelId, 8> = self.get_entry(slot).iter_label_ids().collect();
        group_ids.retain(|id| self.labels.get(*id).kind.is_group());
        let mut entry = self.build_entry(record, self.get_entry(slot).digest, log_heat, &group_ids);
        entry.alias_count = self.get_entry(slot).alias_count;
        self.update_totals(slot, -1);
        self.unlink_slot(slot);
        let replaced = std::mem::replace(&mut self.entries[slot.index()], entry);
        self.orders.on_change(&self.entries, slot.index(), replaced.keys());
        self.link_slot(slot);
        self.update_totals(slot, 1);
        replaced.iter_label_ids().for_each(|id| self.labels.release_if_unused(id));
    }

    /// Replaces the labels of the entry in `slot`, other than its scope.
    pub(super) fn set_labels(&mut self, slot: Slot, ids: &[LabelId]) {
        self.update_totals(slot, -1);
        let previous_ids = self.entries[slot.index()].replace_label_ids(ids);
        previous_ids.iter().for_each(|&id| self.labels.remove_posting(id, slot));
        ids.iter().for_each(|&id| self.labels.add_posting(id, slot));
        self.update_totals(slot, 1);
        previous_ids.iter().for_each(|&id| self.labels.release_if_unused(id));
    }

    /// Also removes the aliases of the entry, because their scores were computed with the previous vector.
    pub fn set_vector(&mut self, slot: Slot, vector: Option<&Vector>) {
        self.remove_aliases_of(slot);
        let space = &mut self.labels.get_mut(self.entries[slot.index()].scope_id).space;
        let is_space_empty = self.index.as_mut().is_some_and(|index| index.remove(slot));
        if is_space_empty {
            *space = None;
        }
        if let Some(vector) = vector {
            let index = self.index.get_or_insert_with(|| VectorIndex::new(vector.dimension()));
            *space = Some(index.insert(*space, slot, vector));
        }
    }

    /// Installs an index from a snapshot. Fails unless its spaces correspond one to one to scopes.
    pub fn attach_index(&mut self, index: VectorIndex) -> Result<()> {
        let mut assigned_spaces = foldhash::HashSet::default();
        for (slot_index, entry) in self.entries.iter().enumerate() {
            let Some(space) = index.get_space(Slot::from_index(slot_index)) else { continue };
            match self.labels.get_mut(entry.scope_id).space.replace(space) {
                Some(previous_space) => {
                    ensure!(previous_space == space, "one scope has vectors in two index spaces");
                }
                None => {
                    ensure!(assigned_spaces.insert(space), "one index space has vectors of two scopes");
                }
            }
        }
        self.index = Some(index);
        Ok(())
    }

    /// Lets `update` change the deadline, heat, hit count or flags of an entry, and updates the orders and totals.
    #[inline]
    pub fn update_entry(&mut self, slot: Slot, update: impl FnOnce(&mut Entry)) {
        let entry = &mut self.entries[slot.index()];
        let (old_keys, old_hit_count, was_pinned) =
            (entry.keys(), entry.hit_count, entry.has_flag(EntryFlags::PINNED));
        update(entry);
        self.totals.hit_count = self.totals.hit_count + u64::from(entry.hit_count) - u64::from(old_hit_count);
        let pinned_delta = isize::from(entry.has_flag(EntryFlags::PINNED)) - isize::from(was_pinned);
        if pinned_delta != 0 {
            add_signed(&mut self.totals.pinned_count, pinned_delta, 1);
            add_signed(&mut self.totals.pinned_heap_bytes, pinned_delta, entry.heap_bytes());
        }
        self.orders.on_change(&self.entries, slot.index(), old_keys);
    }

    /// Marks one entry deleted, and removes it from the orders.
    pub fn mark_deleted(&mut self, slot: Slot) {
        self.deleted_slots.insert(slot.0);
        self.update_entry(slot, |entry| {
            entry.flags = (entry.flags - EntryFlags::PINNED) | EntryFlags::UNORDERED
        });
    }

    /// Marks any number of entries deleted without visiting them, so they stay in the orders until reclaimed.
    pub fn mark_all_deleted(&mut self, slots: &RoaringBitmap) {
        self.deleted_slots |= slots;
    }

    /// Marks deleted an entry whose digest another entry also has, and gives it a digest that no question produces.
    pub fn mark_superseded(&mut self, slot: Slot) {
        self.unlink_slot(slot);
        let entry = &mut self.entries[slot.index()];
        entry.digest = Digest::from_parts(&[b"superseded", b"", &entry.id.0.to_le_bytes()]);
        self.link_slot(slot);
        self.mark_deleted(slot);
    }

    /// Frees the entry in `slot`, moves the last entry into `slot`, and returns the digest of the freed entry.
    pub fn reclaim_slot(&mut self, slot: Slot) -> Digest {
        let last_slot = Slot::from_index(self.entries.len() - 1);
        // Prefetch the hash table cells, so that they load while the vector index is updated.
        for index in [slot.index(), last_slot.index()] {
            let Entry { digest, id, .. } = &self.entries[index];
            let cells = [self.by_digest.get_links(index, digest), self.by_id.get_links(index, id)];
            cells.into_iter().flatten().for_each(prefetch);
            prefetch(&self.question_hashes[index]);
        }
        self.set_vector(slot, None);
        self.deleted_slots.remove(slot.0);
        self.update_totals(slot, -1);
        self.unlink_slot(slot);
        if slot != last_slot {
            self.unlink_slot(last_slot);
        }
        let mut removed = self.entries.pop().expect("slot is less than slot_count");
        self.orders.on_pop(&self.entries, removed.keys());
        self.question_hashes.swap_remove(slot.index());
        if slot != last_slot {
            std::mem::swap(&mut removed, &mut self.entries[slot.index()]);
            self.orders.on_change(&self.entries, slot.index(), removed.keys());
            self.link_slot(slot);
            if let Some(index) = &mut self.index {
                index.move_slot(last_slot, slot);
            }
            if self.deleted_slots.remove(last_slot.0) {
                self.deleted_slots.insert(slot.0);
            }
        }
        self.by_digest.pop_row();
        self.by_id.pop_row();
        removed.iter_label_ids().for_each(|id| self.labels.release_if_unused(id));
        removed.digest
    }

    /// Converts `record` to an entry, and interns its labels.
    fn build_entry(
        &mut self,
        record: &EntryRecord,
        digest: Digest,
        log_heat: LogHeat,
        group_ids: &[LabelId],
    ) -> Entry {
        let scope_kind = LabelKind::from_scope(&record.scope);
        // The label of a scope with one pair is also the label of that pair, so it is not listed twice.
        let pairs = record.scope.iter_encoded_pairs().filter(|_| scope_kind == LabelKind::CompositeScope);
        let tags = record.tags.iter().map(|tag| (LabelKind::Tag, &***tag));
        let labels = tags.chain(pairs.map(|pair| (LabelKind::ScopePair, pair)));
        let mut label_ids: SmallVec<LabelId, 8> =
            labels.map(|(kind, name)| self.labels.intern(kind, name)).collect();
        label_ids.extend(group_ids.iter().copied());
        let mut flags = record.flags & EntryFlags::SAVED;
        flags.set(EntryFlags::PRIVATE, record.scope.is_private());
        Entry {
            digest,
            id: record.id,
            deadline: record.deadline,
            log_heat,
            answer: record.answer.into(),
            labels_and_question: pack_labels_and_question(&label_ids, record.question.as_bytes()),
            hit_count: record.hit_count,
            cost: record.cost,
            scope_id: self.labels.intern(scope_kind, record.scope.as_bytes()),
            flags,
            label_count: label_ids.len() as u8,
            alias_count: 0,
            refresh_backoff_exponent: 0,
        }
    }

    /// Adds `slot` to the hash indexes and to the posting lists of its labels.
    fn link_slot(&mut self, slot: Slot) {
        self.by_digest.link_row(slot.index(), |index| self.entries[index].digest);
        self.by_id.link_row(slot.index(), |index| self.entries[index].id);
        self.entries[slot.index()].iter_label_ids().for_each(|id| self.labels.add_posting(id, slot));
    }

    fn unlink_slot(&mut self, slot: Slot) {
        let entry = &self.entries[slot.index()];
        self.by_digest.unlink_row(slot.index(), entry.digest);
        self.by_id.unlink_row(slot.index(), entry.id);
        entry.iter_label_ids().for_each(|id| self.labels.remove_posting(id, slot));
    }

    /// Adds the entry in `slot` to the totals if `sign` is 1, and subtracts it if `sign` is -1.
    fn update_totals(&mut self, slot: Slot, sign: isize) {
        let (entry, totals) = (&self.entries[slot.index()], &mut self.totals);
        add_signed(&mut totals.heap_bytes, sign, entry.heap_bytes());
        totals.hit_count = totals.hit_count.wrapping_add_signed(sign as i64 * i64::from(entry.hit_count));
        if entry.has_flag(EntryFlags::PINNED) {
            add_signed(&mut totals.pinned_count, sign, 1);
            add_signed(&mut totals.pinned_heap_bytes, sign, entry.heap_bytes());
        }
        let is_grouped = entry.get_last_label_id().is_some_and(|id| self.labels.get(id).kind.is_group());
        add_signed(&mut totals.grouped_count, sign, is_grouped.into());
        let entry_count = &mut self.labels.get_mut(entry.scope_id).entry_count;
        let was_empty = *entry_count == 0;
        *entry_count = entry_count.wrapping_add_signed(sign as i32);
        if was_empty || *entry_count == 0 {
            add_signed(&mut totals.scope_count, sign, 1);
        }
    }
}

fn add_signed(total: &mut usize, sign: isize, amount: usize) {
    *total = total.wrapping_add_signed(sign * amount as isize);
}
