//! Inverted lists whose codes are relative to the same mean vector.

use super::assignment::AssignmentQuality;
use super::centroids::CentroidTable;
use super::graph::NeighborGraph;
use super::inverted_list::InvertedList;
use super::kernel::ProjectedVector;
use super::projection::MeanVector;
use super::rows::{ListPosition, RowId, RowStore};
use super::sign_code::{Centroid, DistanceTable, SignCode, encode_signs};
use super::split::split_in_two;
use crate::base::ChunkedVec;

/// An insert into a list of this length splits it.
pub const MAX_LIST_LEN: usize = 256;

/// An unclustered partition of this length is replaced by a clustered one.
pub const MAX_UNCLUSTERED_LEN: usize = 2000;

/// The rows of a shorter list are reassigned to other lists.
pub const MIN_LIST_LEN: usize = 40;

/// Either one list with no centroid (*unclustered*), or lists with one centroid each (*clustered*).
#[derive(Debug)]
pub struct Partition {
    /// Distinguishes this partition from the other partition of its space in a [`ListPosition`].
    pub parity: bool,
    pub mean_vector: MeanVector,
    /// If false, there is at most one list and there are no centroids.
    pub is_clustered: bool,
    pub centroids: CentroidTable,
    pub graph: NeighborGraph,
    /// No list is empty.
    lists: ChunkedVec<InvertedList>,
    /// The sum of the lists' `memory_usage`.
    list_bytes: usize,
}

impl Partition {
    pub fn new(parity: bool, mean_vector: MeanVector, is_clustered: bool) -> Self {
        Self {
            parity,
            mean_vector,
            is_clustered,
            centroids: CentroidTable::default(),
            graph: NeighborGraph::default(),
            lists: ChunkedVec::new(),
            list_bytes: 0,
        }
    }

    pub fn get_lists(&self) -> &ChunkedVec<InvertedList> {
        &self.lists
    }

    /// Adds `row` to the list with the nearest centroid. Returns whether that split the list.
    pub fn insert_row(&mut self, rows: &mut RowStore, row: RowId) -> bool {
        let projection = self.mean_vector.project_vector(rows.get_values(row));
        if self.lists.is_empty() {
            let centroid = self.is_clustered.then(|| encode_signs(&projection));
            self.add_list(rows, centroid, [(row, encode_signs(&projection))].into_iter());
            return false;
        }
        if !self.is_clustered {
            self.push_row(rows, 0, row, &encode_signs(&projection));
            return false;
        }
        let table = DistanceTable::new(&projection);
        let nearest =
            self.centroids.find_nearest(&table, |_| true).expect("the partition has at least one list");
        let list_index = nearest.list_index();
        let is_full = self.lists[list_index].len() >= MAX_LIST_LEN;
        if is_full {
            self.split_list(rows, list_index, row);
        } else {
            rows.set_quality(row, AssignmentQuality::from_distance(&table, nearest.distance()));
            self.push_row(rows, list_index, row, &encode_signs(&projection));
        }
        is_full
    }

    /// Moves the row at `offset` in the list `list_index` to the nearest list that is not full. Its own list
    /// is eligible unless it is shorter than [`MIN_LIST_LEN`]. Returns whether the row moved.
    pub fn reassign_vector(&mut self, rows: &mut RowStore, list_index: usize, offset: usize) -> bool {
        let row = self.lists[list_index].get_row(offset);
        let projection = self.mean_vector.project_vector(rows.get_values(row));
        let table = DistanceTable::new(&projection);
        let is_underfull = self.lists[list_index].len() < MIN_LIST_LEN;
        let is_eligible = |other_index: usize| {
            if other_index == list_index {
                !is_underfull
            } else {
                self.lists[other_index].len() < MAX_LIST_LEN
            }
        };
        let Some(nearest) = self.centroids.find_nearest(&table, is_eligible) else { return false };
        rows.set_quality(row, AssignmentQuality::from_distance(&table, nearest.distance()));
        if nearest.list_index() != list_index {
            self.push_row(rows, nearest.list_index(), row, &encode_signs(&projection));
            self.remove_row(rows, list_index, offset);
        }
        nearest.list_index() != list_index
    }

    fn split_list(&mut self, rows: &mut RowStore, list_index: usize, new_row: RowId) {
        let members: Vec<RowId> = self.lists[list_index].iter_rows().chain([new_row]).collect();
        let projections: Vec<ProjectedVector> = rows
            .iter_prefetched(&members)
            .map(|(_, values)| self.mean_vector.project_vector(values))
            .collect();
        let clusters = split_in_two(&projections);
        for cluster in &clusters {
            for &index in &cluster.member_indices {
                let quality = AssignmentQuality::from_cluster_mean(&projections[index], &cluster.mean);
                rows.set_quality(members[index], quality);
            }
        }
        let [first_cluster, second_cluster] = clusters;
        let encode_member = |&index: &usize| (members[index], encode_signs(&projections[index]));
        self.centroids.set(list_index, &encode_signs(&first_cluster.mean));
        self.replace_list(rows, list_index, first_cluster.member_indices.iter().map(encode_member));
        self.add_list(
            rows,
            Some(encode_signs(&second_cluster.mean)),
            second_cluster.member_indices.iter().map(encode_member),
        );
    }

    /// Adds a list. `members` must not be empty, and `centroid` is `Some` if the partition is clustered.
    pub fn add_list(
        &mut self,
        rows: &mut RowStore,
        centroid: Option<Centroid>,
        members: impl ExactSizeIterator<Item = (RowId, SignCode)>,
    ) {
        if let Some(centroid) = centroid {
            self.centroids.push(&centroid);
            self.graph.push_node();
        }
        self.lists.push(InvertedList::default());
        self.replace_list(rows, self.lists.len() - 1, members);
    }

    fn replace_list(
        &mut self,
        rows: &mut RowStore,
        list_index: usize,
        members: impl ExactSizeIterator<Item = (RowId, SignCode)>,
    ) {
        self.update_list(list_index, |list| *list = InvertedList::with_capacity(members.len()));
        members.for_each(|(row, code)| self.push_row(rows, list_index, row, &code));
    }

    fn push_row(&mut self, rows: &mut RowStore, list_index: usize, row: RowId, code: &SignCode) {
        rows.get_metadata_mut(row).position =
            ListPosition::new(self.parity, list_index, self.lists[list_index].len());
        self.update_list(list_index, |list| list.push(row, code));
    }

    /// Removes the row at `offset` in the list `list_index`, and the list if it becomes empty.
    pub fn remove_row(&mut self, rows: &mut RowStore, list_index: usize, offset: usize) {
        if let Some(moved_row) = self.update_list(list_index, |list| list.swap_remove(offset)) {
            rows.get_metadata_mut(moved_row).position = ListPosition::new(self.parity, list_index, offset);
        }
        if self.lists[list_index].len() == 0 {
            self.lists.swap_remove(list_index);
            if self.is_clustered {
                self.centroids.swap_remove(list_index);
                self.graph.swap_remove(list_index);
            }
            for (offset, row) in
                self.lists.get(list_index).into_iter().flat_map(InvertedList::iter_rows).enumerate()
            {
                rows.get_metadata_mut(row).position = ListPosition::new(self.parity, list_index, offset);
            }
        }
    }

    pub fn set_row(&mut self, position: ListPosition, row: RowId) {
        self.lists[position.list_index()].set_row(position.offset(), row);
    }

    /// Calls `update` on the list `list_index`, then updates `list_bytes`.
    fn update_list<T>(&mut self, list_index: usize, update: impl FnOnce(&mut InvertedList) -> T) -> T {
        let list = &mut self.lists[list_index];
        self.list_bytes -= list.memory_usage();
        let result = update(list);
        self.list_bytes += list.memory_usage();
        result
    }

    pub fn memory_usage(&self) -> usize {
        self.centroids.memory_usage()
            + self.graph.memory_usage()
            + self.lists.memory_usage()
            + self.list_bytes
    }
}
