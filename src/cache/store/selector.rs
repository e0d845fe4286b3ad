//! Selects entries by tag, group, id, question and scope, with bitmap operations instead of a visit to each entry.

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use super::Store;
use super::keys::find_question_hash;
use super::labels::LabelKind;
use crate::base::Slot;
use crate::cache::scope::Scope;
use crate::cache::time::EntryId;
use crate::text::Question;

/// How much text may be normalized to rule out collisions of the question hash. Beyond it, a colliding entry (one in
/// four billion) is selected along with the true matches.
const MAX_VERIFIED_BYTES: usize = 128 << 10;

/// The conditions of an invalidation. An entry must meet all of them, and an empty field is no condition.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selector<'a> {
    /// The entry has any of these tags.
    #[serde(borrow)]
    pub tags: Vec<&'a Bytes>,
    /// The entry has any of these ids.
    pub ids: Vec<EntryId>,
    /// The entry has this question, after folding.
    pub question: Option<&'a str>,
    /// The scope of the entry has all of these pairs.
    pub scope: Scope,
    /// The entry is in any of these groups. `Effect::InvalidateGroups` saves them.
    #[serde(skip)]
    pub groups: Vec<&'a Bytes>,
}

impl Selector<'_> {
    /// Whether there is no condition.
    pub fn is_empty(&self) -> bool {
        self.tags.is_empty()
            && self.groups.is_empty()
            && self.ids.is_empty()
            && self.question.is_none()
            && self.scope.is_empty()
    }
}

impl Store {
    /// Returns the live slots that match `selector`. An empty selector matches none.
    pub fn select_slots(&self, selector: &Selector) -> RoaringBitmap {
        let question = selector.question.map(Question::new);
        let id_slots = selector.ids.iter().filter_map(|&id| self.find_by_id(id)).map(|slot| slot.0);
        let conditions = [
            (!selector.ids.is_empty()).then(|| id_slots.collect()),
            selector.tags.iter().map(|tag| self.labels.find_slots(LabelKind::Tag, tag)).reduce(|a, b| a | b),
            selector.groups.iter().map(|name| self.select_group_slots(name)).reduce(|a, b| a | b),
            question.as_ref().map(|question| find_question_hash(&self.question_hashes, question)),
        ];
        let scope_conditions = selector
            .scope
            .iter_encoded_pairs()
            .map(|pair| self.labels.find_slots(LabelKind::ScopePair, pair));
        let mut slots =
            conditions.into_iter().flatten().chain(scope_conditions).reduce(|a, b| a & b).unwrap_or_default();
        slots -= &self.deleted_slots;
        if let Some(question) = question
            && slots.len() as usize * (128 + question.get_raw().len()) <= MAX_VERIFIED_BYTES
        {
            let folded = question.get_folded();
            slots.retain(|index| {
                Question::new(self.get_entry(Slot(index)).get_question()).get_folded() == folded
            });
        }
        slots
    }
}
