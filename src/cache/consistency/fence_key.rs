//! Describes an invalidation by the hashes of what it selected.

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use crate::base::Slot;
use crate::cache::store::{Selector, Store};
use crate::cache::time::{EntryId, LogicalTimestamp};
use crate::text::{Digest, Question};

/// The hash of one attribute by which an invalidation can select an answer. It is saved, so the hash functions and
/// their literals must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FenceKey(pub(super) u64);

impl FenceKey {
    pub fn from_tag(tag: &[u8]) -> Self {
        Self::from_digest(Digest::from_parts(&[b"tag", b"", tag]))
    }

    pub fn from_group(name: &[u8]) -> Self {
        Self::from_digest(Digest::from_parts(&[b"group", b"", name]))
    }

    pub fn from_scope_pair(encoded_pair: &[u8]) -> Self {
        Self::from_digest(Digest::from_parts(&[b"pair", b"", encoded_pair]))
    }

    pub fn from_question(question: &Question) -> Self {
        Self::from_digest(Digest::from_parts(&[question.get_folded().as_bytes()]))
    }

    pub fn from_digest(digest: Digest) -> Self {
        Self(u128::from_le_bytes(digest.0) as u64)
    }

    pub fn from_id(id: EntryId) -> Self {
        Self(id.0.wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }
}

/// One invalidation. It covers an answer that has a key in `any_of`, unless that is empty, and every key in `all_of`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InvalidationRecord {
    pub(super) timestamp: LogicalTimestamp,
    pub(super) any_of: Vec<FenceKey>,
    /// In the order of question, scope pairs and tag, which is that of the keys of an answer.
    pub(super) all_of: Vec<FenceKey>,
}

impl InvalidationRecord {
    /// Describes the invalidation of `selector`, which selected `selected_slots` in `store`.
    pub fn new(
        timestamp: LogicalTimestamp,
        selector: &Selector,
        selected_slots: &RoaringBitmap,
        store: &Store,
    ) -> Self {
        if selector.ids.is_empty() {
            let question_key =
                selector.question.map(|question| FenceKey::from_question(&Question::new(question)));
            let scope_keys = selector.scope.iter_encoded_pairs().map(FenceKey::from_scope_pair);
            let mut all_of: Vec<_> = question_key.into_iter().chain(scope_keys).collect();
            let tag_keys = selector.tags.iter().map(|tag| FenceKey::from_tag(tag));
            let group_keys = selector.groups.iter().map(|name| FenceKey::from_group(name));
            if selector.groups.is_empty() {
                return Self { timestamp, any_of: tag_keys.collect(), all_of };
            }
            // A record has one disjunction. Omitting that of several tags only makes it cover more answers.
            all_of.extend(tag_keys.filter(|_| selector.tags.len() == 1));
            return Self { timestamp, any_of: group_keys.collect(), all_of };
        }
        // An absent id may be in an archive, where its tags and scope are unknown, so it is always recorded.
        let has_unselected_ids = selected_slots.len() < selector.ids.len() as u64;
        let absent_ids =
            selector.ids.iter().copied().filter(|&id| has_unselected_ids && store.find_by_id(id).is_none());
        let selected_keys = store
            .iter_entries(selected_slots)
            .flat_map(|entry| [FenceKey::from_id(entry.id), FenceKey::from_digest(entry.digest)]);
        Self {
            timestamp,
            any_of: absent_ids.map(FenceKey::from_id).chain(selected_keys).collect(),
            all_of: Vec::new(),
        }
    }

    /// Covers the archived copies of the `selected_slots` that a verdict moved to another group. Such a copy may
    /// predate the move, and is then restored without the name that was invalidated.
    pub fn from_assigned_members(
        timestamp: LogicalTimestamp,
        selected_slots: &RoaringBitmap,
        store: &Store,
    ) -> Self {
        let slots =
            selected_slots.iter().map(Slot).filter(|&slot| store.get_group_names(slot).assigned.is_some());
        Self {
            timestamp,
            any_of: slots.map(|slot| FenceKey::from_id(store.get_entry(slot).id)).collect(),
            all_of: Vec::new(),
        }
    }
}
