//! The answer group of each entry.
//!
//! PUT *declares* a group, and verdicts may *assign* the entry to another. Lookups use the assigned group if there is
//! one. An invalidation selects an entry by either name.

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;
use smallvec::SmallVec;

use super::Store;
use super::labels::{LabelId, LabelKind};
use crate::base::{Score, Slot};
use crate::cache::error::{Result, ensure_in_range};
use crate::cache::limits;

const MIN_MEASURED_GROUP_SIZE: usize = 8;
const COHESION_SAMPLE_COUNT: usize = 16;
/// The fraction of the way from the score of random entries to 1 that the members of a cohesive group reach.
const MIN_COHESION: f32 = 0.12;

/// Identifies one group in one scope. It is valid while the group has a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupId(LabelId);

impl GroupId {
    pub fn to_u32(self) -> u32 {
        self.0.0
    }
}

/// The group names of one entry. The field order is part of the saved format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GroupNames<'a> {
    #[serde(borrow)]
    pub declared: Option<&'a Bytes>,
    #[serde(borrow)]
    pub assigned: Option<&'a Bytes>,
}

impl<'a> GroupNames<'a> {
    /// Returns the name of the group that lookups use.
    pub fn get_effective(self) -> Option<&'a [u8]> {
        self.assigned.or(self.declared).map(|name| &**name)
    }

    pub fn iter(self) -> impl Iterator<Item = &'a [u8]> {
        [self.declared, self.assigned].into_iter().flatten().map(|name| &**name)
    }

    pub fn validate(self) -> Result<()> {
        let max_length = limits::MAX_NAME_BYTES as f64;
        self.iter().try_for_each(|name| ensure_in_range("group length", name.len() as f64, 1.0, max_length))
    }
}

impl Store {
    /// Returns the number of groups, counting a name once for each scope that has it.
    pub fn group_count(&self) -> usize {
        self.labels.group_count()
    }

    #[inline]
    pub fn get_group_id(&self, slot: Slot) -> Option<GroupId> {
        let last_id = self.get_entry(slot).get_last_label_id()?;
        (self.labels.get(last_id).kind == LabelKind::Group).then_some(GroupId(last_id))
    }

    pub fn get_group_names(&self, slot: Slot) -> GroupNames<'_> {
        if self.get_group_id(slot).is_none() {
            return GroupNames::default();
        }
        let find_name = |kind| {
            let mut labels = self.get_entry(slot).iter_label_ids().map(|id| self.labels.get(id));
            labels.find(|label| label.kind == kind).map(|label| Bytes::new(&label.name))
        };
        GroupNames {
            declared: find_name(LabelKind::DeclaredGroup),
            assigned: find_name(LabelKind::AssignedGroup),
        }
    }

    /// Returns the number of members, including deleted ones.
    pub fn get_group_size(&self, group: GroupId) -> usize {
        self.labels.get(group.0).postings.len()
    }

    /// Returns the member at `index`, which must be less than the size of the group.
    pub fn get_group_member(&self, group: GroupId, index: usize) -> Slot {
        self.labels.get(group.0).postings.get_slot(index)
    }

    /// Whether the members of `group` are clearly more similar to each other than random entries are, whose mean
    /// score is `mean_score`. It samples a few pairs, and is true for a group that is too small to tell.
    pub fn is_group_cohesive(&self, group: GroupId, mean_score: Score) -> bool {
        let group_size = self.get_group_size(group);
        let Some(index) = self.get_index().filter(|_| group_size >= MIN_MEASURED_GROUP_SIZE) else {
            return true;
        };
        let sample_count = group_size.min(COHESION_SAMPLE_COUNT);
        let members: SmallVec<Slot, COHESION_SAMPLE_COUNT> = (0..sample_count)
            .map(|rank| self.get_group_member(group, rank * group_size / sample_count))
            .collect();
        let scores =
            members.array_windows().filter_map(|&[a, b]| index.compute_cosine(a, &index.get_vector(b)?));
        let min_score = mean_score.0 + MIN_COHESION * (1.0 - mean_score.0);
        scores.map(|score| score.0 - min_score).sum::<f32>() >= 0.0
    }

    /// Replaces the group names of the entry in `slot`, and removes its aliases.
    pub fn set_group_names(&mut self, slot: Slot, names: GroupNames) {
        let names =
            GroupNames { assigned: names.assigned.filter(|_| names.assigned != names.declared), ..names };
        let scope_id = self.get_entry(slot).scope_id;
        let qualified_name = names.get_effective().map(|name| [&scope_id.0.to_le_bytes(), name].concat());
        // The `Group` label comes last, so that `get_group_id` reads one label.
        let group_labels = [
            (LabelKind::DeclaredGroup, names.declared.map(|name| &**name)),
            (LabelKind::AssignedGroup, names.assigned.map(|name| &**name)),
            (LabelKind::Group, qualified_name.as_deref()),
        ];
        let mut label_ids: SmallVec<LabelId, 8> = self.get_entry(slot).iter_label_ids().skip(1).collect();
        label_ids.retain(|id| !self.labels.get(*id).kind.is_group());
        for (kind, name) in group_labels {
            label_ids.extend(name.map(|name| self.labels.intern(kind, name)));
        }
        self.remove_aliases_of(slot);
        self.set_labels(slot, &label_ids);
    }

    /// Returns the slots whose declared or assigned group is `name`.
    pub(super) fn select_group_slots(&self, name: &[u8]) -> RoaringBitmap {
        self.labels.find_slots(LabelKind::DeclaredGroup, name)
            | self.labels.find_slots(LabelKind::AssignedGroup, name)
    }
}
