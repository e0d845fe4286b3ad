//! The allocation logic of arrays that are stored in fixed-size chunks.

use std::ops::{Deref, DerefMut};

use super::{Relocator, estimate_buffer_bytes};

/// The chunks of an array. Every chunk except the last is full, and none is empty.
///
/// The owner chooses the chunk size and the spare capacity of the last chunk. It changes a chunk's length only
/// after [`ChunkList::reserve_last`] or before [`ChunkList::shrink_last`].
#[derive(Debug)]
pub struct ChunkList<T> {
    chunks: Vec<Vec<T>>,
    /// Cached, because every write to a cache reads the memory usage several times.
    allocated_bytes: usize,
}

impl<T> ChunkList<T> {
    /// Creates an empty list without allocating.
    pub const fn new() -> Self {
        Self { chunks: Vec::new(), allocated_bytes: 0 }
    }

    /// Returns the chunk at `chunk_index` with capacity for `additional` more items. It is the last chunk, or the
    /// next one, which is then created. If the chunk must grow, `compute_capacity(len)` gives its new capacity.
    #[inline]
    pub fn reserve_last(
        &mut self,
        chunk_index: usize,
        additional: usize,
        compute_capacity: impl FnOnce(usize) -> usize,
    ) -> &mut Vec<T> {
        if chunk_index == self.chunks.len() {
            self.chunks.push(Vec::new());
        }
        let chunk = &mut self.chunks[chunk_index];
        if chunk.capacity() - chunk.len() < additional {
            chunk.reserve_exact(compute_capacity(chunk.len()) - chunk.len());
            self.update_allocated_bytes();
        }
        &mut self.chunks[chunk_index]
    }

    /// Frees the last chunk if it is empty. Otherwise shrinks it to the capacity that
    /// `compute_capacity(len, capacity)` returns, if any.
    #[inline]
    pub fn shrink_last(&mut self, compute_capacity: impl FnOnce(usize, usize) -> Option<usize>) {
        let Some(chunk) = self.chunks.last_mut() else { return };
        if chunk.is_empty() {
            self.chunks.pop();
            if self.chunks.len() <= self.chunks.capacity() / 4 {
                self.chunks.shrink_to_fit();
            }
            self.update_allocated_bytes();
        } else if let Some(capacity) = compute_capacity(chunk.len(), chunk.capacity()) {
            chunk.shrink_to(capacity);
            self.update_allocated_bytes();
        }
    }

    /// Relocates the list and its last chunk.
    pub fn relocate(&mut self, relocator: &mut impl Relocator) {
        relocator.relocate_vec(&mut self.chunks);
        self.chunks.last_mut().into_iter().for_each(|chunk| relocator.relocate_vec(chunk));
    }

    /// Returns the heap bytes, excluding allocations that the items own.
    pub fn memory_usage(&self) -> usize {
        self.allocated_bytes
    }

    fn update_allocated_bytes(&mut self) {
        self.allocated_bytes = self.chunks.split_last().map_or(0, |(last_chunk, full_chunks)| {
            let full_chunk_bytes = full_chunks.len() * full_chunks.last().map_or(0, estimate_buffer_bytes);
            estimate_buffer_bytes(&self.chunks) + full_chunk_bytes + estimate_buffer_bytes(last_chunk)
        });
    }
}

impl<T> Default for ChunkList<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Deref for ChunkList<T> {
    type Target = [Vec<T>];

    #[inline]
    fn deref(&self) -> &[Vec<T>] {
        &self.chunks
    }
}

impl<T> DerefMut for ChunkList<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [Vec<T>] {
        &mut self.chunks
    }
}
