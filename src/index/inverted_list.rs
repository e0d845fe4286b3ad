//! The rows that are assigned to one centroid, with their sign codes.

use super::kernel::{self, LANES};
use super::rows::RowId;
use super::sign_code::{CODE_BYTES, CodeBlock, DistanceTable, SignCode};
use super::top_k::{RowDistance, TopK};
use crate::base::estimate_buffer_bytes;

/// [`LANES`] rows and their codes. It is exactly 1 KB, so that 1 to 8 blocks fill an allocator size class.
#[derive(Debug)]
struct ListBlock {
    codes: CodeBlock<CODE_BYTES>,
    rows: [RowId; LANES],
}

/// A list of rows and their codes, in blocks for SIMD scans.
#[derive(Debug, Default)]
pub struct InvertedList {
    blocks: Vec<ListBlock>,
    len: usize,
}

impl InvertedList {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { blocks: Vec::with_capacity(capacity.div_ceil(LANES)), len: 0 }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get_row(&self, offset: usize) -> RowId {
        self.blocks[offset / LANES].rows[offset % LANES]
    }

    pub fn set_row(&mut self, offset: usize, row: RowId) {
        self.blocks[offset / LANES].rows[offset % LANES] = row;
    }

    pub fn iter_rows(&self) -> impl Iterator<Item = RowId> {
        self.blocks.iter().flat_map(|block| block.rows).take(self.len)
    }

    pub fn get_code(&self, offset: usize) -> SignCode {
        self.blocks[offset / LANES].codes.get(offset % LANES)
    }

    fn set_member(&mut self, offset: usize, row: RowId, code: &SignCode) {
        self.blocks[offset / LANES].codes.set(offset % LANES, code);
        self.set_row(offset, row);
    }

    pub fn push(&mut self, row: RowId, code: &SignCode) {
        if self.len.is_multiple_of(LANES) {
            self.blocks.reserve_exact(1);
            self.blocks.push(ListBlock { codes: CodeBlock::EMPTY, rows: [RowId(0); LANES] });
        }
        self.set_member(self.len, row, code);
        self.len += 1;
    }

    /// Removes the row at `offset`, and returns the row that moved to `offset`, if any.
    pub fn swap_remove(&mut self, offset: usize) -> Option<RowId> {
        self.len -= 1;
        // A code has bytes in every cache line of its block.
        [offset, self.len]
            .into_iter()
            .for_each(|touched_offset| kernel::prefetch(&self.blocks[touched_offset / LANES]));
        let moved_row = (offset < self.len).then(|| self.get_row(self.len));
        if let Some(row) = moved_row {
            self.set_member(offset, row, &self.get_code(self.len));
        }
        if self.len.is_multiple_of(LANES) {
            self.blocks.pop();
            self.blocks.shrink_to_fit();
        }
        moved_row
    }

    /// Adds the rows within `top_k.max_distance()` to `top_k`, and prefetches the first block of `next_list`.
    pub fn scan_codes(&self, table: &DistanceTable, next_list: Option<&Self>, top_k: &mut TopK) {
        let mut distances = [0; LANES];
        let mut blocks_to_prefetch =
            self.blocks.iter().skip(1).chain(next_list.and_then(|next_list| next_list.blocks.first()));
        for (block, remaining_count) in self.blocks.iter().zip((1..=self.len).rev().step_by(LANES)) {
            if let Some(block) = blocks_to_prefetch.next() {
                kernel::prefetch(block);
            }
            let occupied_mask = u32::MAX >> LANES.saturating_sub(remaining_count);
            let within_mask = table.scan_block(&block.codes, top_k.max_distance(), &mut distances);
            for lane in kernel::iter_lanes(within_mask & occupied_mask) {
                top_k.push_candidate(RowDistance::new(distances[lane], block.rows[lane]));
            }
            top_k.prune();
        }
    }

    pub fn memory_usage(&self) -> usize {
        estimate_buffer_bytes(&self.blocks)
    }
}
