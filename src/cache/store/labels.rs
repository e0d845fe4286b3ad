//! A *label* is a tag, a group, a scope or a scope pair. Each is interned once, with the list of slots that have it.
//!
//! A scope with one pair has the same encoding as that pair, so the two share a label.

use std::ops::Range;

use roaring::RoaringBitmap;

use super::posting_list::PostingList;
use crate::base::{ChunkedVec, LinearHashIndex, Relocator, Slot, estimate_allocation_bytes};
use crate::cache::scope::Scope;
use crate::index::SpaceId;

/// Identifies a label for as long as it is in use. Its row in the [`LabelTable`] can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LabelId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LabelKind {
    Tag,
    ScopePair,
    /// A scope with no pair or with several.
    CompositeScope,
    /// A group name that PUT gave, in any scope.
    DeclaredGroup,
    /// A group name that a verdict gave, in any scope.
    AssignedGroup,
    /// One group in one scope. Its name is the id of the scope followed by the effective group name.
    Group,
}

impl LabelKind {
    pub fn is_group(self) -> bool {
        matches!(self, Self::DeclaredGroup | Self::AssignedGroup | Self::Group)
    }

    pub fn from_scope(scope: &Scope) -> Self {
        if scope.iter_encoded_pairs().count() == 1 { Self::ScopePair } else { Self::CompositeScope }
    }
}

#[derive(Debug)]
pub struct Label {
    id: LabelId,
    pub kind: LabelKind,
    pub name: Box<[u8]>,
    pub postings: PostingList,
    /// The number of entries whose whole scope is this label.
    pub entry_count: u32,
    /// The index space that holds the vectors of those entries.
    pub space: Option<SpaceId>,
}

/// The interned labels of one store. Rows are dense, so its memory follows the number of labels in use.
#[derive(Debug, Default)]
pub struct LabelTable {
    rows: ChunkedVec<Label>,
    by_name: LinearHashIndex,
    by_id: LinearHashIndex,
    last_id: u32,
    heap_bytes: usize,
    /// The number of labels of the kind `Group`.
    group_count: usize,
}

impl LabelTable {
    pub fn find(&self, kind: LabelKind, name: &[u8]) -> Option<LabelId> {
        let mut labels = self.by_name.find_candidates((kind, name)).map(|index| &self.rows[index]);
        labels.find(|label| label.kind == kind && *label.name == *name).map(|label| label.id)
    }

    /// Returns the slots that have the label, which may be absent.
    pub fn find_slots(&self, kind: LabelKind, name: &[u8]) -> RoaringBitmap {
        self.find(kind, name).map(|id| self.get(id).postings.to_bitmap()).unwrap_or_default()
    }

    pub fn group_count(&self) -> usize {
        self.group_count
    }

    /// Returns the id of the label, after adding it if it is absent.
    pub fn intern(&mut self, kind: LabelKind, name: &[u8]) -> LabelId {
        if let Some(id) = self.find(kind, name) {
            return id;
        }
        let postings = if kind == LabelKind::CompositeScope {
            PostingList::CountOnly(0)
        } else {
            PostingList::Array(Default::default())
        };
        let id = loop {
            self.last_id = self.last_id.wrapping_add(1);
            if self.find_row(LabelId(self.last_id)).is_none() {
                break LabelId(self.last_id);
            }
        };
        self.rows.push(Label { id, kind, name: name.into(), postings, entry_count: 0, space: None });
        self.link_row(self.rows.len() - 1);
        self.heap_bytes += estimate_allocation_bytes(name.len());
        self.group_count += usize::from(kind == LabelKind::Group);
        id
    }

    #[inline]
    pub fn get(&self, id: LabelId) -> &Label {
        &self.rows[self.get_row(id)]
    }

    pub fn get_mut(&mut self, id: LabelId) -> &mut Label {
        let index = self.get_row(id);
        &mut self.rows[index]
    }

    pub fn add_posting(&mut self, id: LabelId, slot: Slot) {
        self.update_postings(id, |postings| postings.insert(slot));
    }

    pub fn remove_posting(&mut self, id: LabelId, slot: Slot) {
        self.update_postings(id, |postings| postings.remove(slot));
    }

    pub fn release_if_unused(&mut self, id: LabelId) {
        let (index, last_index) = (self.get_row(id), self.rows.len() - 1);
        if !self.rows[index].postings.is_empty() {
            return;
        }
        self.unlink_row(index);
        if index != last_index {
            self.unlink_row(last_index);
        }
        let label = self.rows.swap_remove(index);
        if index != last_index {
            self.link_row(index);
        }
        self.by_name.pop_row();
        self.by_id.pop_row();
        self.heap_bytes -= estimate_allocation_bytes(label.name.len()) + label.postings.memory_usage();
        self.group_count -= usize::from(label.kind == LabelKind::Group);
    }

    pub fn iter(&self) -> impl Iterator<Item = &Label> {
        self.rows.iter()
    }

    /// Relocates the names in the rows `indexes`. Returns false if there is no such row.
    pub fn relocate_names(&mut self, indexes: Range<usize>, relocator: &mut impl Relocator) -> bool {
        let indexes = indexes.start..indexes.end.min(self.rows.len());
        indexes.clone().for_each(|index| relocator.relocate_slice(&mut self.rows[index].name));
        !indexes.is_empty()
    }

    pub fn memory_usage(&self) -> usize {
        self.rows.memory_usage() + self.by_name.memory_usage() + self.by_id.memory_usage() + self.heap_bytes
    }

    #[inline]
    fn find_row(&self, id: LabelId) -> Option<usize> {
        self.by_id.find_candidates(id).find(|&index| self.rows[index].id == id)
    }

    #[inline]
    fn get_row(&self, id: LabelId) -> usize {
        self.find_row(id).expect("a label is released only after its last entry")
    }

    fn link_row(&mut self, index: usize) {
        self.by_name.link_row(index, |index| (self.rows[index].kind, &*self.rows[index].name));
        self.by_id.link_row(index, |index| self.rows[index].id);
    }

    fn unlink_row(&mut self, index: usize) {
        let Label { id, kind, name, .. } = &self.rows[index];
        self.by_name.unlink_row(index, (*kind, &**name));
        self.by_id.unlink_row(index, id);
    }

    fn update_postings(&mut self, id: LabelId, update: impl FnOnce(&mut PostingList)) {
        let index = self.get_row(id);
        let postings = &mut self.rows[index].postings;
        self.heap_bytes -= postings.memory_usage();
        update(postings);
        self.heap_bytes += postings.memory_usage();
    }
}
