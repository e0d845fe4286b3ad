//! Contiguous storage for the int8 vectors of all spaces, with each vector's metadata.

use super::assignment::AssignmentQuality;
use super::{SpaceId, kernel};
use crate::base::{ChunkList, ChunkedVec, Slot, estimate_allocation_bytes};

/// A vector's index in the [`RowStore`]. A removal moves the last row to the freed index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowId(pub u32);

impl RowId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The location of a row in its space: a partition parity (1 bit), an offset in the list (11 bits) and a list
/// index (20 bits).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ListPosition(u32);

impl ListPosition {
    pub const MAX_OFFSETS: usize = 1 << 11;
    pub const MAX_LISTS: usize = 1 << 20;

    pub fn new(parity: bool, list_index: usize, offset: usize) -> Self {
        debug_assert!(list_index < Self::MAX_LISTS && offset < Self::MAX_OFFSETS);
        Self(((list_index * Self::MAX_OFFSETS + offset) * 2 + usize::from(parity)) as u32)
    }

    pub fn parity(self) -> bool {
        self.0 % 2 == 1
    }

    pub fn list_index(self) -> usize {
        self.0 as usize / 2 / Self::MAX_OFFSETS
    }

    pub fn offset(self) -> usize {
        self.0 as usize / 2 % Self::MAX_OFFSETS
    }
}

/// The slot that owns a row, and the row's location in its space.
#[derive(Clone, Copy, Debug)]
pub struct RowMetadata {
    pub slot: Slot,
    pub space: SpaceId,
    pub position: ListPosition,
}

/// The vectors and their metadata, by [`RowId`].
#[derive(Debug)]
pub struct RowStore {
    dimension: usize,
    rows_per_chunk: u32,
    /// The vectors' values.
    chunks: ChunkList<u8>,
    metadata: ChunkedVec<RowMetadata>,
    /// Separate from `metadata`, because the rebalancer reads many qualities and moves few rows.
    qualities: ChunkedVec<AssignmentQuality>,
}

impl RowStore {
    pub fn new(dimension: usize) -> Self {
        // The chunk size is the allocator size class that leaves the smallest fraction unused.
        let size_classes = [32, 40, 48, 56, 64].map(|kilobytes: usize| kilobytes * 1024);
        let chunk_bytes = size_classes
            .into_iter()
            .min_by_key(|bytes| bytes % dimension * 1024 / bytes)
            .expect("size_classes is not empty");
        Self {
            dimension,
            rows_per_chunk: (chunk_bytes / dimension) as u32,
            chunks: ChunkList::new(),
            metadata: ChunkedVec::new(),
            qualities: ChunkedVec::new(),
        }
    }

    pub fn dimension(&self) -> usize {
        self.dimension
    }

    pub fn len(&self) -> usize {
        self.metadata.len()
    }

    /// Returns the chunk index of `row`, and its byte range in that chunk.
    fn locate_row(&self, row: RowId) -> (usize, std::ops::Range<usize>) {
        let start = (row.0 % self.rows_per_chunk) as usize * self.dimension;
        ((row.0 / self.rows_per_chunk) as usize, start..start + self.dimension)
    }

    pub fn get_values(&self, row: RowId) -> &[u8] {
        let (chunk_index, byte_range) = self.locate_row(row);
        &self.chunks[chunk_index][byte_range]
    }

    pub fn prefetch_row(&self, row: RowId) {
        kernel::prefetch(self.get_values(row));
        kernel::prefetch(&self.metadata[row.index()]);
    }

    /// Iterates over `rows` with their values, prefetching a few rows ahead.
    pub fn iter_prefetched<'a>(&'a self, rows: &'a [RowId]) -> impl Iterator<Item = (RowId, &'a [u8])> {
        const PREFETCH_DISTANCE: usize = 4;
        rows.iter().take(PREFETCH_DISTANCE).for_each(|&row| self.prefetch_row(row));
        rows.iter().enumerate().map(move |(index, &row)| {
            if let Some(&upcoming_row) = rows.get(index + PREFETCH_DISTANCE) {
                self.prefetch_row(upcoming_row);
            }
            (row, self.get_values(row))
        })
    }

    pub fn get_metadata(&self, row: RowId) -> RowMetadata {
        self.metadata[row.index()]
    }

    pub fn get_metadata_mut(&mut self, row: RowId) -> &mut RowMetadata {
        &mut self.metadata[row.index()]
    }

    pub fn get_quality(&self, row: RowId) -> AssignmentQuality {
        self.qualities[row.index()]
    }

    pub fn set_quality(&mut self, row: RowId, quality: AssignmentQuality) {
        self.qualities[row.index()] = quality;
    }

    pub fn push(&mut self, slot: Slot, space: SpaceId, values: &[u8]) -> RowId {
        assert_eq!(values.len(), self.dimension, "vector dimension differs from index dimension");
        let row = RowId(self.len() as u32);
        let (chunk_index, byte_range) = self.locate_row(row);
        let capacity = self.compute_capacity(byte_range.end);
        self.chunks.reserve_last(chunk_index, values.len(), |_| capacity).extend_from_slice(values);
        self.metadata.push(RowMetadata { slot, space, position: ListPosition::default() });
        self.qualities.push(AssignmentQuality::default());
        row
    }

    /// Removes `row`, and returns the metadata of the row that moved to its index, if any.
    pub fn swap_remove(&mut self, row: RowId) -> Option<RowMetadata> {
        let (last_chunk_index, last_range) = self.locate_row(RowId(self.len() as u32 - 1));
        let (chunk_index, removed_range) = self.locate_row(row);
        match self.chunks.get_disjoint_mut([chunk_index, last_chunk_index]) {
            Ok([chunk, tail]) => chunk[removed_range].copy_from_slice(&tail[last_range.clone()]),
            Err(_) => self.chunks[chunk_index].copy_within(last_range.clone(), removed_range.start),
        }
        self.metadata.swap_remove(row.index());
        self.qualities.swap_remove(row.index());
        let target_capacity = self.compute_capacity(last_range.start);
        self.chunks[last_chunk_index].truncate(last_range.start);
        self.chunks.shrink_last(|_, capacity| {
            (capacity > target_capacity + target_capacity / 8).then_some(target_capacity)
        });
        self.metadata.get(row.index()).copied()
    }

    /// Returns the capacity for a last chunk that contains `bytes`. The spare capacity is 1/32 of all rows,
    /// so that a cache with a small memory budget has little unused capacity.
    fn compute_capacity(&self, bytes: usize) -> usize {
        estimate_allocation_bytes(bytes + self.len() / 32 * self.dimension)
            .min(self.rows_per_chunk as usize * self.dimension)
    }

    pub fn memory_usage(&self) -> usize {
        self.chunks.memory_usage() + self.metadata.memory_usage() + self.qualities.memory_usage()
    }
}
