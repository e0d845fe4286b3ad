//! Sends an operation's changes to replicas, the AOF, WATCH, Pub/Sub subscribers and keyspace notifications.

use std::ffi::CStr;
use std::fmt::Write;

use smallvec::SmallVec;

use super::ffi::{RedisContext, RedisStr, ServerLock, publish_message};
use crate::cache::{ChangeKind, InvalidationMessage, OperationContext};

/// Followed by the key name.
const INVALIDATION_CHANNEL_PREFIX: &[u8] = b"__semcache__:";

/// The changes of one operation, kept until the module state is no longer borrowed.
pub struct PendingChanges {
    journal: Option<Vec<u8>>,
    kinds: SmallVec<ChangeKind, 4>,
    invalidation: InvalidationMessage,
}

impl PendingChanges {
    /// Returns `None` if `operation` changed nothing.
    #[inline]
    pub fn from_operation(mut operation: OperationContext) -> Option<Self> {
        let journal = operation.take_journal();
        let has_changes = journal.is_some()
            || !operation.change_kinds.is_empty()
            || operation.invalidation != InvalidationMessage::None;
        has_changes.then_some(Self {
            journal,
            kinds: operation.change_kinds,
            invalidation: operation.invalidation,
        })
    }

    /// Sends the changes. `is_new_key` tells whether the operation created the key.
    pub fn propagate(self, context: RedisContext, key_name: RedisStr, is_new_key: bool) {
        if let Some(journal) = &self.journal {
            context.replicate_journal(key_name, journal);
        }
        if is_new_key || !self.kinds.is_empty() {
            context.signal_modified_key(key_name);
        }
        publish_invalidation(context.get_lock(), key_name.as_bytes(), &self.invalidation);
        for &kind in &self.kinds {
            context.notify_keyspace_event(get_event_name(kind), key_name);
        }
    }
}

/// Tells subscribers which entries of the cache at `key_name` to drop from their local caches.
pub fn publish_invalidation(lock: ServerLock, key_name: &[u8], invalidation: &InvalidationMessage) {
    let message = match invalidation {
        InvalidationMessage::None => return,
        InvalidationMessage::All => "all".to_owned(),
        InvalidationMessage::Ids(ids) => ids.iter().fold("ids".to_owned(), |mut message, id| {
            _ = write!(message, " {}", id.0);
            message
        }),
    };
    publish_message(lock, &[INVALIDATION_CHANNEL_PREFIX, key_name].concat(), message.as_bytes());
}

/// Returns the name of the keyspace event for `kind`.
fn get_event_name(kind: ChangeKind) -> &'static CStr {
    match kind {
        ChangeKind::Put => c"semcache.put",
        ChangeKind::Expire => c"semcache.expired",
        ChangeKind::Evict => c"semcache.evicted",
        ChangeKind::Invalidate => c"semcache.invalidate",
        ChangeKind::Configure => c"semcache.config",
        ChangeKind::Pin => c"semcache.pin",
        ChangeKind::Unpin => c"semcache.unpin",
        ChangeKind::Feedback => c"semcache.feedback",
    }
}
