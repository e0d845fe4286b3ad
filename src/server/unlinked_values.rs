//! Finds the caches that RENAME or MOVE has put under a key that the scheduler does not know.
//!
//! Any command on such a cache registers its new location. An idle one is found by an incremental scan of the
//! keyspace. Keyspace events would report it at once, but on Valkey 9.1 a module that subscribes to them
//! leaves any client that runs MOVE in the wrong database.

use super::cache_value::has_unlinked_values;
use super::ffi::{KeyScanCursor, RedisContext};
use super::key_location::KeyLocation;

/// The position of the scan, which covers each database in order and then starts again.
#[derive(Default)]
pub struct UnlinkedValueSearch {
    database: i32,
    cursor: Option<KeyScanCursor>,
}

impl UnlinkedValueSearch {
    /// Scans while some value is unlinked and `has_time_left` is true. Returns the locations that may
    /// hold a cache.
    pub fn scan_keys(&mut self, context: RedisContext, has_time_left: impl Fn() -> bool) -> Vec<KeyLocation> {
        let (mut locations, mut key_names) = (Vec::new(), Vec::new());
        while has_unlinked_values() && has_time_left() {
            if !context.select_database(self.database) {
                self.database = 0;
                break;
            }
            let cursor = self.cursor.get_or_insert_with(KeyScanCursor::new);
            let has_more_keys = cursor.scan_batch(context, &mut key_names);
            locations.extend(key_names.drain(..).map(|key_name| KeyLocation::new(self.database, &key_name)));
            if !has_more_keys {
                *self = Self { database: self.database + 1, cursor: None };
            }
        }
        locations
    }
}
