//! The self-contained form of an entry, as effects, snapshots and replies use it.

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use super::entry::EntryFlags;
use crate::cache::error::{Result, ValidationError, ensure_at_most};
use crate::cache::heat::Heat;
use crate::cache::limits;
use crate::cache::scope::Scope;
use crate::cache::time::{EntryId, Timestamp};

/// An entry without its vector or node-local state. The field order is part of the saved format.
#[derive(Debug, Serialize, Deserialize)]
pub struct EntryRecord<'a> {
    pub id: EntryId,
    pub question: &'a str,
    #[serde(with = "serde_bytes")]
    pub answer: &'a [u8],
    pub scope: Scope,
    #[serde(borrow)]
    pub tags: Vec<&'a Bytes>,
    pub deadline: Timestamp,
    pub flags: EntryFlags,
    /// The number of tokens that one hit saves.
    pub cost: u32,
    pub hit_count: u32,
    /// The heat at the `heat_time` of the enclosing effect or snapshot, or at the time of the request.
    pub heat: Heat,
}

impl EntryRecord<'_> {
    pub(super) fn validate(&self) -> Result<()> {
        let id = self.id.0;
        ensure_at_most("question length", self.question.len(), limits::MAX_QUESTION_BYTES)?;
        ensure_at_most("answer length", self.answer.len(), limits::MAX_ANSWER_BYTES)?;
        ensure_at_most("tag count", self.tags.len(), limits::MAX_TAGS)?;
        for (index, tag) in self.tags.iter().enumerate() {
            ensure_at_most("tag length", tag.len(), limits::MAX_NAME_BYTES)?;
            if self.tags[..index].contains(tag) {
                return Err(ValidationError::DuplicateTag { id }.into());
            }
        }
        if self.flags.contains(EntryFlags::PINNED) && self.deadline != Timestamp::NEVER {
            return Err(ValidationError::PinnedWithDeadline { id, deadline: self.deadline.0 }.into());
        }
        self.heat.validate()
    }
}
