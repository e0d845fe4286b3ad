//! An array that resizes in small steps. Doubling a large `Vec` would block the server and cause a memory
//! spike.

use std::ops::{Index, IndexMut, Range};

use super::{ChunkList, Relocator};

const CHUNK_BYTES: usize = 16 * 1024;

/// A `Vec`-like array that is stored in chunks of 16 KB, so no operation copies more than one chunk.
#[derive(Debug)]
pub struct ChunkedVec<T> {
    chunks: ChunkList<T>,
    len: usize,
}

impl<T> ChunkedVec<T> {
    const ITEMS_PER_CHUNK: usize = CHUNK_BYTES / size_of::<T>();

    /// Creates an empty array without allocating.
    pub const fn new() -> Self {
        Self { chunks: ChunkList::new(), len: 0 }
    }

    /// Returns the number of items.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Returns the item at `index`, or `None` if `index` is out of bounds.
    pub fn get(&self, index: usize) -> Option<&T> {
        self.chunks.get(index / Self::ITEMS_PER_CHUNK)?.get(index % Self::ITEMS_PER_CHUNK)
    }

    /// Returns the last item, if any.
    pub fn last(&self) -> Option<&T> {
        self.chunks.last()?.last()
    }

    /// Appends `item`.
    pub fn push(&mut self, item: T) {
        self.chunks.reserve_last(self.len / Self::ITEMS_PER_CHUNK, 1, Self::compute_capacity).push(item);
        self.len += 1;
    }

    /// Removes and returns the last item, if any.
    pub fn pop(&mut self) -> Option<T> {
        let item = self.chunks.last_mut()?.pop();
        self.len -= 1;
        self.chunks.shrink_last(|len, capacity| (len < capacity / 2).then(|| Self::compute_capacity(len)));
        item
    }

    /// Removes and returns the item at `index`, and moves the last item to `index`.
    pub fn swap_remove(&mut self, index: usize) -> T {
        assert!(index < self.len, "index is {index}, but len is {}", self.len);
        let last = self.pop().expect("len is at least 1");
        if index == self.len { last } else { std::mem::replace(&mut self[index], last) }
    }

    /// Iterates over the items in index order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.chunks.iter().flatten()
    }

    /// Iterates over the items as contiguous slices, for loops that should vectorize.
    pub fn iter_chunks(&self) -> impl Iterator<Item = &[T]> {
        self.chunks.iter().map(Vec::as_slice)
    }

    /// Returns the items in `range` as two contiguous slices. `range` must not be longer than one chunk.
    #[inline]
    pub fn get_range(&self, range: Range<usize>) -> [&[T]; 2] {
        let get_chunk = |chunk_index: usize| self.chunks.get(chunk_index).map_or(&[][..], Vec::as_slice);
        let (chunk_index, start) = (range.start / Self::ITEMS_PER_CHUNK, range.start % Self::ITEMS_PER_CHUNK);
        let first = get_chunk(chunk_index).get(start..).unwrap_or_default();
        let first_len = first.len().min(range.len());
        [&first[..first_len], &get_chunk(chunk_index + 1)[..range.len() - first_len]]
    }

    /// Relocates the allocations that are smaller than a chunk.
    pub fn relocate(&mut self, relocator: &mut impl Relocator) {
        self.chunks.relocate(relocator);
    }

    /// Returns the heap bytes, excluding allocations that the items own.
    pub fn memory_usage(&self) -> usize {
        self.chunks.memory_usage()
    }

    /// Returns the capacity for a last chunk of `len` items. It grows by 25%, so that a cache with a small
    /// memory budget has little unused capacity.
    fn compute_capacity(len: usize) -> usize {
        (len + len / 4 + 2).min(Self::ITEMS_PER_CHUNK)
    }
}

impl<T> Default for ChunkedVec<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Index<usize> for ChunkedVec<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        &self.chunks[index / Self::ITEMS_PER_CHUNK][index % Self::ITEMS_PER_CHUNK]
    }
}

impl<T> IndexMut<usize> for ChunkedVec<T> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.chunks[index / Self::ITEMS_PER_CHUNK][index % Self::ITEMS_PER_CHUNK]
    }
}

#[cfg(test)]
mod tests {
    use super::ChunkedVec;

    #[test]
    fn chunked_vec_matches_vec_and_frees_all_memory() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut actual, mut expected) = (ChunkedVec::new(), Vec::new());
        for item in 0..10_000_u64 {
            actual.push(item);
            expected.push(item);
        }
        assert!((80_000..90_000).contains(&actual.memory_usage()));
        while !expected.is_empty() {
            let index = rng.usize(..expected.len());
            assert_eq!(actual.swap_remove(index), expected.swap_remove(index));
            assert_eq!(actual.last(), expected.last());
        }
        assert_eq!(actual.memory_usage(), 0);
    }
}
