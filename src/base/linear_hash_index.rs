//! A hash index over the rows of a column. The column stores the keys.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::RandomState;

use super::{ChunkedVec, Relocator};

/// Terminates a chain.
const END_OF_CHAIN: u32 = u32::MAX;

/// Maps keys to row indices by linear hashing with chaining.
///
/// Each insert splits at most one bucket, so there is never a full rehash. It uses about 8 bytes for each
/// row.
#[derive(Debug, Default)]
pub struct LinearHashIndex {
    /// The first row of each bucket's chain.
    bucket_heads: ChunkedVec<u32>,
    /// For each row, the next row in its chain.
    next_rows: ChunkedVec<u32>,
    linked_count: usize,
    /// Randomly seeded, so that clients cannot choose keys that collide.
    hasher: RandomState,
}

impl LinearHashIndex {
    /// Returns the rows in the bucket of `key`. The caller compares their keys.
    #[inline]
    pub fn find_candidates<K: Hash>(&self, key: K) -> impl Iterator<Item = usize> + use<'_, K> {
        let mut cursor =
            if self.linked_count == 0 { END_OF_CHAIN } else { self.bucket_heads[self.compute_bucket(key)] };
        // The next link is read before the caller reads the row, so that the two cache misses overlap.
        std::iter::from_fn(move || {
            let row = (cursor != END_OF_CHAIN).then_some(cursor as usize)?;
            cursor = self.next_rows[row];
            Some(row)
        })
    }

    /// Returns the two links that `unlink_row(row, key)` reads first, for prefetching.
    #[inline]
    pub fn get_links(&self, row: usize, key: impl Hash) -> [&u32; 2] {
        [&self.bucket_heads[self.compute_bucket(key)], &self.next_rows[row]]
    }

    /// Adds `row` under the key `get_key(row)`. `row` is either an unlinked row or the next new row.
    /// `get_key` is also called for the rows of a bucket that is split.
    pub fn link_row<K: Hash>(&mut self, row: usize, get_key: impl Fn(usize) -> K) {
        if row == self.next_rows.len() {
            self.next_rows.push(END_OF_CHAIN);
        }
        self.linked_count += 1;
        if self.linked_count > self.bucket_heads.len() {
            self.split_bucket(&get_key);
        }
        self.prepend_row(row, get_key(row));
    }

    /// Removes `row`, which must be linked under `key`, from its chain.
    pub fn unlink_row(&mut self, row: usize, key: impl Hash) {
        let successor = self.next_rows[row];
        *self.find_link_to(self.compute_bucket(key), row as u32) = successor;
        self.linked_count -= 1;
        while self.bucket_heads.len() > self.linked_count + self.linked_count / 8 + 2 {
            self.merge_last_bucket();
        }
    }

    /// Removes the last row, which must be unlinked.
    pub fn pop_row(&mut self) {
        self.next_rows.pop();
        if self.next_rows.is_empty() {
            self.bucket_heads = ChunkedVec::new();
        }
    }

    /// Relocates the allocations that are smaller than a chunk.
    pub fn relocate(&mut self, relocator: &mut impl Relocator) {
        self.bucket_heads.relocate(relocator);
        self.next_rows.relocate(relocator);
    }

    /// Returns the heap bytes.
    pub fn memory_usage(&self) -> usize {
        self.bucket_heads.memory_usage() + self.next_rows.memory_usage()
    }

    #[inline]
    fn compute_bucket(&self, key: impl Hash) -> usize {
        let mask = self.bucket_heads.len().next_power_of_two() - 1;
        let bucket = self.hasher.hash_one(key) as usize & mask;
        if bucket < self.bucket_heads.len() { bucket } else { bucket & (mask >> 1) }
    }

    fn prepend_row(&mut self, row: usize, key: impl Hash) {
        let bucket = self.compute_bucket(key);
        self.next_rows[row] = std::mem::replace(&mut self.bucket_heads[bucket], row as u32);
    }

    fn find_link_to(&mut self, bucket: usize, target_row: u32) -> &mut u32 {
        let mut cursor = self.bucket_heads[bucket];
        if cursor == target_row {
            return &mut self.bucket_heads[bucket];
        }
        while self.next_rows[cursor as usize] != target_row {
            cursor = self.next_rows[cursor as usize];
        }
        &mut self.next_rows[cursor as usize]
    }

    fn split_bucket<K: Hash>(&mut self, get_key: impl Fn(usize) -> K) {
        let new_bucket = self.bucket_heads.len();
        self.bucket_heads.push(END_OF_CHAIN);
        if new_bucket == 0 {
            return;
        }
        let mut cursor =
            std::mem::replace(&mut self.bucket_heads[compute_parent_bucket(new_bucket)], END_OF_CHAIN);
        while cursor != END_OF_CHAIN {
            let row = cursor as usize;
            cursor = self.next_rows[row];
            self.prepend_row(row, get_key(row));
        }
    }

    fn merge_last_bucket(&mut self) {
        let chain = self.bucket_heads.pop().expect("there are at least 3 buckets");
        *self.find_link_to(compute_parent_bucket(self.bucket_heads.len()), END_OF_CHAIN) = chain;
    }
}

/// Returns the bucket that `bucket` was split from.
fn compute_parent_bucket(bucket: usize) -> usize {
    bucket - (1 << bucket.ilog2())
}

#[cfg(test)]
mod tests {
    use super::LinearHashIndex;

    #[test]
    fn find_candidates_returns_linked_rows_after_growth_and_shrinkage() {
        let mut rng = fastrand::Rng::with_seed(2);
        let keys: Vec<u64> = (0..5000).map(|_| rng.u64(..)).collect();
        let mut index = LinearHashIndex::default();
        (0..keys.len()).for_each(|row| index.link_row(row, |row| keys[row]));
        (0..keys.len()).filter(|row| row % 10 != 0).for_each(|row| index.unlink_row(row, keys[row]));
        for (row, key) in keys.iter().enumerate() {
            assert_eq!(index.find_candidates(key).any(|candidate| candidate == row), row % 10 == 0);
            assert!(index.find_candidates(key).count() < 16);
        }
    }
}
