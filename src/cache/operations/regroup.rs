//! Joins and separates answer groups, as verdicts on their members direct.

use serde_bytes::Bytes;

use crate::base::Slot;
use crate::cache::Cache;
use crate::cache::context::OperationContext;
use crate::cache::format::Effect;
use crate::cache::judge::GroupSide;
use crate::cache::store::GroupNames;
use crate::text::Digest;

/// Starts the name of a group that a verdict created.
const AUTOMATIC_PREFIX: &str = "auto:";
/// One verdict moves at most this many entries. The next verdict between the same groups moves more.
const MAX_MOVED_ENTRIES: usize = 256;

impl Cache {
    /// Applies a verdict on two entries of one scope to their groups.
    pub(super) fn regroup_entries(
        &mut self,
        asked: Slot,
        stored: Slot,
        is_same: bool,
        context: &mut OperationContext,
    ) {
        let groups = [asked, stored].map(|slot| self.store.get_group_id(slot));
        if asked == stored || groups[0].is_some() && groups[0] == groups[1] {
            if !is_same && asked != stored {
                self.assign_own_group(asked, context);
            }
            return;
        }
        let sides = [asked, stored].map(|slot| self.describe_group(slot));
        let should_join = if sides.iter().any(|side| side.group_size == 1) {
            is_same
        } else {
            let max_bytes = self.get_budget().get_judge_limit(&self.measure_usage()) / 2;
            self.judge.get_or_insert_default().evidence.record_verdict(sides, is_same, max_bytes)
        };
        if should_join {
            // A name that the application chose is kept, so that invalidating it reaches the joined entries.
            let get_priority = |slot, other_side: GroupSide, side: GroupSide| {
                let keeps_name = self.has_declared_name(slot) && other_side.group_size <= MAX_MOVED_ENTRIES;
                (keeps_name, side.group_size, self.store.get_group_id(slot).is_some())
            };
            if get_priority(asked, sides[1], sides[0]) > get_priority(stored, sides[0], sides[1]) {
                self.move_group(stored, asked, context);
            } else {
                self.move_group(asked, stored, context);
            }
        }
    }

    /// Moves the entry in `slot` to a new group that has no other member.
    pub(super) fn assign_own_group(&mut self, slot: Slot, context: &mut OperationContext) {
        // Random, since the entry may be leaving a group that was created for it.
        let name = format!("{AUTOMATIC_PREFIX}{}", context.shared.rng.u64(..1 << 53));
        self.assign_group(slot, name.as_bytes(), context);
    }

    /// Whether the entry in `slot` is in a group that a PUT named.
    pub(super) fn has_declared_name(&self, slot: Slot) -> bool {
        let name = self.store.get_group_names(slot).get_effective();
        name.is_some_and(|name| !name.starts_with(AUTOMATIC_PREFIX.as_bytes()))
    }

    /// Describes the group of the entry in `slot`. An entry without a group is a group by itself.
    pub(super) fn describe_group(&self, slot: Slot) -> GroupSide {
        let name = self.store.get_group_names(slot).get_effective().unwrap_or_default();
        let digest = Digest::from_parts(&[self.store.get_scope(slot).as_bytes(), name]);
        GroupSide {
            entry_id: self.get_id(slot),
            group_hash: u128::from_le_bytes(digest.0) as u64,
            group_size: self.store.get_group_id(slot).map_or(1, |group| self.store.get_group_size(group)),
        }
    }

    /// Moves the group of the entry in `source` into that of the entry in `target`.
    fn move_group(&mut self, source: Slot, target: Slot, context: &mut OperationContext) {
        if self.store.get_group_id(target).is_none() {
            self.assign_own_group(target, context);
        }
        let name = self.store.get_group_names(target).get_effective().unwrap_or_default().to_vec();
        let members: Vec<Slot> = match self.store.get_group_id(source) {
            Some(group) => (0..self.store.get_group_size(group).min(MAX_MOVED_ENTRIES))
                .map(|index| self.store.get_group_member(group, index))
                .collect(),
            None => vec![source],
        };
        members.into_iter().for_each(|slot| self.assign_group(slot, &name, context));
    }

    fn assign_group(&mut self, slot: Slot, name: &[u8], context: &mut OperationContext) {
        let declared = self.store.get_group_names(slot).declared.map(|name| name.to_vec());
        let names =
            GroupNames { declared: declared.as_deref().map(Bytes::new), assigned: Some(Bytes::new(name)) };
        self.commit_effect(Effect::SetGroup(self.get_id(slot), names), context);
    }
}
