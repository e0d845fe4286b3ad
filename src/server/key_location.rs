//! The address of a cache in the keyspace.

use smallvec::SmallVec;

use super::ffi::{RedisContext, RedisStr};

/// A database index and a key name.
///
/// The timer and the waiters keep this instead of a pointer and reopen the key, because RENAME, MOVE, SWAPDB,
/// FLUSHALL and lazy free can move or free the value at any time.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeyLocation {
    pub database: i32,
    pub key_name: SmallVec<u8, 32>,
}

impl KeyLocation {
    pub fn new(database: i32, key_name: &[u8]) -> Self {
        Self { database, key_name: SmallVec::from(key_name) }
    }

    /// Locates `key_name` in the database that `context` has selected.
    pub fn from_context(context: RedisContext, key_name: RedisStr) -> Self {
        Self::new(context.get_database(), key_name.as_bytes())
    }
}
