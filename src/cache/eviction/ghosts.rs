//! The digests of recently removed entries (ghosts). An entry whose question returns skips probation.
//!
//! Each shard has two Bloom filters, and discards the older one when the newer one is full. Shards are small and
//! their filters are allocated on demand, so no single operation allocates or clears much memory.

use fastbloom::BloomFilter;

use crate::base::{estimate_allocation_bytes, estimate_buffer_bytes};
use crate::text::Digest;

const MIN_CAPACITY: usize = 64;
const MAX_SHARD_CAPACITY: usize = 512;
/// Gives about one false positive in 100,000. Each false positive protects an entry that has had no hit.
const BITS_PER_DIGEST: usize = 32;
const HASH_COUNT: u32 = 8;

#[derive(Default)]
struct GhostShard {
    newer_filter: Option<BloomFilter>,
    older_filter: Option<BloomFilter>,
    /// The number of digests in `newer_filter`.
    digest_count: usize,
}

/// An approximate set of digests. It has no shards, and ignores insertions, until the first call to `resize`.
#[derive(Default)]
pub struct GhostFilter {
    shards: Vec<GhostShard>,
    shard_capacity: usize,
    filter_count: usize,
}

impl GhostFilter {
    /// Starts again with capacity for `entry_count` digests, unless the capacity is within a factor of 2 of that.
    pub fn resize(&mut self, entry_count: usize) {
        let target_capacity = entry_count.max(MIN_CAPACITY);
        if !(target_capacity / 2..=target_capacity * 2).contains(&self.capacity()) {
            let shard_count = target_capacity.div_ceil(MAX_SHARD_CAPACITY);
            *self = Self {
                shards: (0..shard_count).map(|_| GhostShard::default()).collect(),
                shard_capacity: target_capacity.div_ceil(shard_count).next_multiple_of(2),
                filter_count: 0,
            };
        }
    }

    /// Frees the filters if their capacity is over 8 times `entry_count`.
    pub fn release_if_oversized(&mut self, entry_count: usize) {
        if self.capacity() > entry_count.max(MIN_CAPACITY) * 8 {
            *self = Self::default();
        }
    }

    pub fn insert(&mut self, digest: Digest) {
        let Some((shard_index, hash)) = self.locate_digest(digest) else { return };
        let shard = &mut self.shards[shard_index];
        if shard.digest_count == self.shard_capacity {
            self.filter_count -= usize::from(shard.older_filter.is_some());
            *shard = GhostShard { older_filter: shard.newer_filter.take(), ..GhostShard::default() };
        }
        let filter = shard.newer_filter.get_or_insert_with(|| {
            self.filter_count += 1;
            BloomFilter::with_num_bits(self.shard_capacity * BITS_PER_DIGEST).hashes(HASH_COUNT)
        });
        filter.insert_hash(hash);
        shard.digest_count += 1;
    }

    pub fn contains(&self, digest: Digest) -> bool {
        self.locate_digest(digest).is_some_and(|(shard_index, hash)| {
            let GhostShard { newer_filter, older_filter, .. } = &self.shards[shard_index];
            newer_filter.iter().chain(older_filter).any(|filter| filter.contains_hash(hash))
        })
    }

    pub fn memory_usage(&self) -> usize {
        estimate_buffer_bytes(&self.shards)
            + self.filter_count * estimate_allocation_bytes(self.shard_capacity * BITS_PER_DIGEST / 8)
    }

    fn capacity(&self) -> usize {
        self.shards.len() * self.shard_capacity
    }

    /// Returns the shard index, from the high half of `digest`, and the filter hash, from the low half.
    fn locate_digest(&self, digest: Digest) -> Option<(usize, u64)> {
        let bits = u128::from_le_bytes(digest.0);
        Some((((bits >> 64) as usize).checked_rem(self.shards.len())?, bits as u64))
    }
}
