//! The inverted-file (IVF) index of a large space, and its maintenance.
//!
//! Maintenance moves one vector at a time. Inserts do enough of it to preserve recall, and the timer does the
//! rest.

use super::inverted_list::InvertedList;
use super::partition::{MAX_LIST_LEN, MAX_UNCLUSTERED_LEN, MIN_LIST_LEN, Partition};
use super::projection::MeanVector;
use super::rebalancer::Rebalancer;
use super::rows::{ListPosition, RowId, RowStore};
use crate::base::estimate_allocation_bytes;

/// The number of vectors that are sampled to estimate the mean.
const MEAN_SAMPLE_SIZE: usize = 128;

/// A partition is replaced when the squared distance from its mean vector to the sample mean exceeds this
/// fraction of the sample's variance.
const MAX_DRIFT: f32 = 0.12;

/// The maximum number of vectors that one insert moves.
const MOVES_PER_INSERT: usize = 2;
/// The approximate time that one maintenance step spends moving vectors.
const STEP_NANOSECONDS: usize = 120_000;

/// A space that is searched by sign codes.
#[derive(Debug)]
pub struct IvfIndex {
    current: Partition,
    /// The replaced partition, while its rows migrate to `current`. Searches read both.
    previous: Option<Box<Partition>>,
    len: usize,
    /// The number of inserts and removals since the last drift check.
    change_count: usize,
    rebalancer: Rebalancer,
    /// Alternates graph steps with rebalancing, and selects the next list to migrate from.
    step_count: usize,
}

impl IvfIndex {
    pub fn new(current: Partition, previous: Option<Partition>) -> Self {
        let previous = previous.map(Box::new);
        let mut ivf = Self {
            current,
            previous,
            len: 0,
            change_count: 0,
            rebalancer: Rebalancer::default(),
            step_count: 0,
        };
        ivf.len = ivf.iter_lists().map(InvertedList::len).sum();
        if ivf.current.is_clustered && ivf.iter_lists().any(|list| list.len() < MIN_LIST_LEN) {
            ivf.rebalancer.record_underfull_list();
        }
        ivf
    }

    /// Builds the index from the `members` of a flat space.
    pub fn from_rows(rows: &mut RowStore, members: &[RowId]) -> Self {
        let sample: Vec<RowId> = members.iter().copied().step_by(members.len() / MEAN_SAMPLE_SIZE).collect();
        let mut partition = Partition::new(false, compute_sample_mean(rows, &sample), false);
        members.iter().for_each(|&row| _ = partition.insert_row(rows, row));
        Self::new(partition, None)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Iterates over the current partition, then the previous one, if any.
    pub fn iter_partitions(&self) -> impl Iterator<Item = &Partition> {
        [&self.current].into_iter().chain(self.previous.as_deref())
    }

    pub fn get_partition_mut(&mut self, position: ListPosition) -> &mut Partition {
        self.previous
            .as_deref_mut()
            .filter(|previous| previous.parity == position.parity())
            .unwrap_or(&mut self.current)
    }

    fn iter_lists(&self) -> impl Iterator<Item = &InvertedList> {
        self.iter_partitions().flat_map(|partition| partition.get_lists().iter())
    }

    pub fn collect_rows(&self) -> Vec<RowId> {
        self.iter_lists().flat_map(InvertedList::iter_rows).collect()
    }

    pub fn insert_row(&mut self, rows: &mut RowStore, row: RowId) {
        // An unclustered list from a snapshot may already be at its maximum length.
        if self.needs_clustering() && self.previous.is_none() {
            self.check_drift(rows);
        }
        self.len += 1;
        self.change_count += 1;
        // A split is the slowest operation, so an insert that splits does no rebalancing.
        if !self.insert_into_current(rows, row) {
            self.rebalance_lists(rows, MOVES_PER_INSERT);
        }
    }

    pub fn remove_row(&mut self, rows: &mut RowStore, position: ListPosition) {
        self.len -= 1;
        self.change_count += 1;
        if self.current.is_clustered
            && self.get_partition_mut(position).get_lists()[position.list_index()].len() <= MIN_LIST_LEN
        {
            self.rebalancer.record_underfull_list();
        }
        self.get_partition_mut(position).remove_row(rows, position.list_index(), position.offset());
        self.previous.take_if(|previous| previous.get_lists().is_empty());
    }

    pub fn needs_maintenance(&self) -> bool {
        self.needs_rebalancing() || self.current.graph.needs_maintenance()
    }

    fn needs_rebalancing(&self) -> bool {
        self.previous.is_some() || self.is_drift_check_due() || self.rebalancer.needs_maintenance()
    }

    /// Runs one step of rebalancing or of the graph rebuild.
    pub fn run_maintenance_step(&mut self, rows: &mut RowStore) {
        self.step_count += 1;
        // Rebalancing has priority, but the graph gets every eighth step so that it is not starved.
        if self.current.graph.needs_maintenance()
            && (self.step_count.is_multiple_of(8) || !self.needs_rebalancing())
        {
            self.current.graph.run_maintenance_step(&self.current.centroids);
        } else {
            // Moving a vector takes one pass over its values and one over the centroids.
            let move_nanoseconds = 1500 + rows.dimension() + 2 * self.current.centroids.len();
            self.rebalance_lists(rows, STEP_NANOSECONDS.div_ceil(move_nanoseconds));
        }
    }

    /// Migrates rows, checks for drift or runs the rebalancer, in that order of priority. Moves at most
    /// `max_moves` vectors.
    fn rebalance_lists(&mut self, rows: &mut RowStore, max_moves: usize) {
        if self.previous.is_some() {
            self.migrate_rows(rows, max_moves);
        } else if self.is_drift_check_due() {
            self.check_drift(rows);
        } else {
            (0..max_moves).for_each(|_| self.rebalancer.run_step(&mut self.current, rows));
        }
    }

    /// Returns whether the insert split a list.
    fn insert_into_current(&mut self, rows: &mut RowStore, row: RowId) -> bool {
        let has_split = self.current.insert_row(rows, row);
        if has_split {
            self.rebalancer.record_split(self.len);
        }
        has_split
    }

    fn migrate_rows(&mut self, rows: &mut RowStore, max_moves: usize) {
        for _ in 0..max_moves {
            let Some(previous) = &mut self.previous else { return };
            // Round-robin over the lists, so that the new centroids come from a representative sample.
            self.step_count += 1;
            let list_index = self.step_count % previous.get_lists().len();
            let offset = previous.get_lists()[list_index].len() - 1;
            let row = previous.get_lists()[list_index].get_row(offset);
            previous.remove_row(rows, list_index, offset);
            self.previous.take_if(|previous| previous.get_lists().is_empty());
            if self.insert_into_current(rows, row) {
                return;
            }
        }
    }

    fn is_drift_check_due(&self) -> bool {
        self.change_count >= (self.len / 4).max(2 * MAX_LIST_LEN) || self.needs_clustering()
    }

    fn needs_clustering(&self) -> bool {
        !self.current.is_clustered && self.len >= MAX_UNCLUSTERED_LEN
    }

    /// Starts a new partition if the mean has drifted, or if `len` requires adding or removing centroids.
    fn check_drift(&mut self, rows: &RowStore) {
        self.change_count = 0;
        let (stride, mut preceding_count, mut sample) =
            (self.len.div_ceil(MEAN_SAMPLE_SIZE), 0_usize, Vec::new());
        for list in self.iter_lists() {
            let first_offset = preceding_count.next_multiple_of(stride) - preceding_count;
            sample.extend((first_offset..list.len()).step_by(stride).map(|offset| list.get_row(offset)));
            preceding_count += list.len();
        }
        let mean = compute_sample_mean(rows, &sample);
        let variance = (1.0 - mean.compute_squared_distance(&MeanVector::ZERO)).max(0.01);
        // At up to half of its maximum length, an unclustered list cannot overflow before the migration ends.
        let is_clustered = self.len > MAX_UNCLUSTERED_LEN / 2;
        let has_shrunk = self.current.is_clustered && !is_clustered;
        if mean.compute_squared_distance(&self.current.mean_vector) > MAX_DRIFT * variance
            || self.needs_clustering()
            || has_shrunk
        {
            let new_partition = Partition::new(!self.current.parity, mean, is_clustered);
            self.previous = Some(Box::new(std::mem::replace(&mut self.current, new_partition)));
            self.rebalancer = Rebalancer::default();
        }
    }

    pub fn memory_usage(&self) -> usize {
        let previous_bytes = self
            .previous
            .as_ref()
            .map(|previous| estimate_allocation_bytes(size_of::<Partition>()) + previous.memory_usage());
        self.current.memory_usage() + previous_bytes.unwrap_or(0)
    }
}

fn compute_sample_mean(rows: &RowStore, sample: &[RowId]) -> MeanVector {
    MeanVector::from_vectors(rows.iter_prefetched(sample).map(|(_, values)| values))
}
