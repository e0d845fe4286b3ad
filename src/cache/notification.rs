//! What the server must publish to clients after an operation.

use super::time::EntryId;

/// A message that would list more ids than this becomes [`InvalidationMessage::All`].
const MAX_MESSAGE_IDS: usize = 1000;

/// The entries that clients must drop from their local caches.
#[derive(Debug, Default, PartialEq, Eq)]
pub enum InvalidationMessage {
    #[default]
    None,
    Ids(Vec<EntryId>),
    All,
}

impl InvalidationMessage {
    pub(super) fn add_id(&mut self, id: EntryId) {
        self.add_ids([id].into_iter());
    }

    pub(super) fn add_ids(&mut self, new_ids: impl Iterator<Item = EntryId>) {
        if *self == Self::None {
            *self = Self::Ids(Vec::new());
        }
        if let Self::Ids(ids) = self {
            ids.extend(new_ids.take(MAX_MESSAGE_IDS + 1));
            if ids.len() > MAX_MESSAGE_IDS {
                *self = Self::All;
            }
        }
    }
}

/// A kind of change that clients can observe. The server sends a keyspace event for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Put,
    Expire,
    Evict,
    Invalidate,
    Configure,
    Pin,
    Unpin,
    Feedback,
}
