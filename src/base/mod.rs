//! Types that every layer shares: containers that resize incrementally, serialization, and memory estimates.

mod chunk_list;
mod chunked_vec;
pub mod codec;
mod corruption;
mod linear_hash_index;
mod min_tree;
mod relocator;
mod units;

pub use chunk_list::ChunkList;
pub use chunked_vec::ChunkedVec;
pub use linear_hash_index::LinearHashIndex;
pub use min_tree::{MinTree, Ranked, UNRANKED};
pub use relocator::Relocator;
pub use units::{Score, Slot};

/// Returns the size that the server's allocator reserves for a request of `bytes`. jemalloc has four size
/// classes for each power of two.
pub const fn estimate_allocation_bytes(bytes: usize) -> usize {
    match bytes {
        0 => 0,
        1..=8 => 8,
        9..=128 => bytes.next_multiple_of(16),
        _ => bytes.next_multiple_of(1 << ((bytes - 1).ilog2() - 2)),
    }
}

/// Returns the size of the buffer of `items`, excluding allocations that the items own.
pub const fn estimate_buffer_bytes<T>(items: &Vec<T>) -> usize {
    estimate_allocation_bytes(items.capacity() * size_of::<T>())
}

#[cfg(test)]
mod tests {
    use super::estimate_allocation_bytes;

    #[test]
    fn allocation_estimate_rounds_up_to_size_class() {
        let sizes = [0, 1, 17, 128, 129, 384, 500, 513, 1536, 16385].map(estimate_allocation_bytes);
        assert_eq!(sizes, [0, 8, 32, 128, 160, 384, 512, 640, 1536, 20480]);
    }
}
