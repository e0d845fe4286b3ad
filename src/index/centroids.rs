//! The centroids of a partition's lists, and the search for those nearest to a vector.
//!
//! The search is a linear scan. At 2 ns for each centroid, it is faster than a graph traversal even with a
//! million vectors.

use super::kernel::{self, LANES};
use super::sign_code::{CENTROID_BYTES, Centroid, CodeBlock, DistanceTable};
use crate::base::estimate_buffer_bytes;

/// The distance of the unused lanes in the last block.
const PADDING_DISTANCE: u16 = i16::MAX as u16;

/// A list index and the distance to its centroid. Sorts by distance, then by descending index, so that the
/// newer list wins a tie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListDistance(u64);

impl ListDistance {
    pub fn new(distance: u16, list_index: usize) -> Self {
        Self(u64::from(distance) << 32 | u64::from(!(list_index as u32)))
    }

    pub fn distance(self) -> u16 {
        (self.0 >> 32) as u16
    }

    pub fn list_index(self) -> usize {
        !(self.0 as u32) as usize
    }
}

/// The centroids by list index, in blocks for SIMD scans.
#[derive(Debug, Default)]
pub struct CentroidTable {
    blocks: Vec<CodeBlock<CENTROID_BYTES>>,
    len: usize,
}

impl CentroidTable {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get(&self, list_index: usize) -> Centroid {
        self.blocks[list_index / LANES].get(list_index % LANES)
    }

    pub fn set(&mut self, list_index: usize, centroid: &Centroid) {
        self.blocks[list_index / LANES].set(list_index % LANES, centroid);
    }

    pub fn push(&mut self, centroid: &Centroid) {
        if self.len.is_multiple_of(LANES) {
            if self.blocks.len() == self.blocks.capacity() {
                self.blocks.reserve_exact(1 + self.blocks.len() / 8);
            }
            self.blocks.push(CodeBlock::EMPTY);
        }
        self.len += 1;
        self.set(self.len - 1, centroid);
    }

    pub fn swap_remove(&mut self, list_index: usize) {
        self.set(list_index, &self.get(self.len - 1));
        self.len -= 1;
        self.blocks.truncate(self.len.div_ceil(LANES));
        if self.blocks.len() < self.blocks.capacity() * 3 / 4 {
            self.blocks.shrink_to_fit();
        }
    }

    /// Returns the nearest list for whose index `is_eligible` is true.
    pub fn find_nearest(
        &self,
        table: &DistanceTable,
        is_eligible: impl Fn(usize) -> bool,
    ) -> Option<ListDistance> {
        let (mut best, mut distances) = (None, [0; LANES]);
        for (block, first_index) in self.blocks.iter().zip((0..).step_by(LANES)) {
            let max_distance = best.map_or(u16::MAX, ListDistance::distance);
            for lane in kernel::iter_lanes(table.scan_block(block, max_distance, &mut distances)) {
                let candidate = ListDistance::new(distances[lane], first_index + lane);
                if candidate.list_index() < self.len
                    && best.is_none_or(|best| candidate < best)
                    && is_eligible(candidate.list_index())
                {
                    best = Some(candidate);
                }
            }
        }
        best
    }

    /// Returns up to `max_count` lists, nearest first, that are at most `margin` farther than the nearest.
    pub fn find_within_margin(
        &self,
        table: &DistanceTable,
        margin: u16,
        max_count: usize,
    ) -> Vec<ListDistance> {
        let distances = self.compute_distances(table);
        // The minimum distance in each lane, separately for even and odd blocks.
        let mut lane_minimums = [[PADDING_DISTANCE as i16; LANES]; 2];
        for (block_index, distances) in distances.iter().enumerate() {
            for (minimum, &distance) in lane_minimums[block_index % 2].iter_mut().zip(distances) {
                *minimum = (distance as i16).min(*minimum);
            }
        }
        let lane_minimums = lane_minimums.as_flattened_mut();
        let min_distance =
            lane_minimums.iter().fold(i16::MAX, |min_distance, &distance| min_distance.min(distance)) as u16;
        let mut max_distance = min_distance.saturating_add(margin).min(PADDING_DISTANCE - 1);
        // At least `max_count` centroids are within the `max_count`th smallest lane minimum, so that bound
        // leaves few extra lists to sort.
        if lane_minimums.iter().filter(|&&distance| distance <= max_distance as i16).count() > max_count {
            max_distance = *lane_minimums.select_nth_unstable(max_count - 1).1 as u16;
        }
        let mut nearest_lists = Vec::with_capacity(2 * max_count);
        for (distances, first_index) in distances.iter().zip((0..).step_by(LANES)) {
            for lane in kernel::iter_lanes(kernel::get_active().mask_within(distances, max_distance)) {
                nearest_lists.push(ListDistance::new(distances[lane], first_index + lane));
            }
        }
        nearest_lists.sort_unstable();
        nearest_lists.truncate(max_count);
        nearest_lists
    }

    /// Returns the distance of every list, unsorted.
    pub fn measure_all_lists(&self, table: &DistanceTable) -> Vec<ListDistance> {
        let distances = self.compute_distances(table).into_flattened();
        distances
            .into_iter()
            .zip(0..self.len)
            .map(|(distance, list_index)| ListDistance::new(distance, list_index))
            .collect()
    }

    fn compute_distances(&self, table: &DistanceTable) -> Vec<[u16; LANES]> {
        let mut distances = vec![[0; LANES]; self.blocks.len()];
        for (block, output) in self.blocks.iter().zip(&mut distances) {
            table.scan_block(block, 0, output);
        }
        distances.as_flattened_mut()[self.len..].fill(PADDING_DISTANCE);
        distances
    }

    pub fn memory_usage(&self) -> usize {
        estimate_buffer_bytes(&self.blocks)
    }
}
