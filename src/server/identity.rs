//! The identity of a cache that does not exist yet.

use std::hash::{BuildHasher, Hash, RandomState};

use super::key_location::KeyLocation;

const COUNTER_COUNT: usize = 1 << 14;

/// Computes the identity that a cache would have if it were created now.
///
/// The identity changes each time the key is removed. A ticket issued for a missing key is therefore
/// valid for the next cache at that key, and for no later one.
pub struct IdentityGenerator {
    hasher: RandomState,
    /// Indexed by the hash of a location or a database. A collision can only make a valid ticket look stale.
    removal_counts: Vec<u32>,
    /// How many times the keys of all databases were removed at once.
    global_removal_count: u64,
}

impl IdentityGenerator {
    pub fn new() -> Self {
        Self { hasher: RandomState::new(), removal_counts: vec![0; COUNTER_COUNT], global_removal_count: 0 }
    }

    pub fn compute_identity(&self, location: &KeyLocation) -> u64 {
        let indexes = [self.compute_index(location), self.compute_index(location.database)];
        let removal_counts = indexes.map(|index| self.removal_counts[index]);
        self.hasher.hash_one((location, removal_counts, self.global_removal_count))
    }

    pub fn record_key_removal(&mut self, location: &KeyLocation) {
        self.increment_count(self.compute_index(location));
    }

    /// Changes every identity in `database`, or in all databases if it is `None`.
    pub fn record_database_reset(&mut self, database: Option<i32>) {
        match database {
            Some(database) => self.increment_count(self.compute_index(database)),
            None => self.global_removal_count += 1,
        }
    }

    fn increment_count(&mut self, index: usize) {
        self.removal_counts[index] = self.removal_counts[index].wrapping_add(1);
    }

    fn compute_index(&self, key: impl Hash) -> usize {
        self.hasher.hash_one(key) as usize % COUNTER_COUNT
    }
}
