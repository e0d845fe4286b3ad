//! Verifies the index's invariants, for tests to call after any change.

use super::inverted_list::InvertedList;
use super::partition::{MAX_LIST_LEN, Partition};
use super::rows::{ListPosition, RowId, RowMetadata};
use super::space::{MAX_FLAT_LEN, SearchSpace};
use super::{SpaceId, Vector, VectorIndex};
use crate::base::codec::{CorruptionError, ensure};

impl VectorIndex {
    /// Traverses the whole index, and returns the first violated invariant.
    pub fn check_invariants(&self) -> Result<(), CorruptionError> {
        let (mut listed_count, mut space_bytes) = (0, 0);
        for (space_index, space) in self.spaces.iter() {
            let id = SpaceId::from_index(space_index);
            let row_count = match space {
                SearchSpace::Flat(members) => {
                    let len = members.len();
                    ensure!(
                        len <= MAX_FLAT_LEN,
                        "flat {id:?} has {len} rows, expected at most {MAX_FLAT_LEN}"
                    );
                    self.check_list(id, false, 0, members.iter().copied())?
                }
                SearchSpace::Ivf(ivf) => ivf
                    .iter_partitions()
                    .map(|partition| self.check_partition(id, partition))
                    .sum::<Result<_, _>>()?,
            };
            ensure!(row_count > 0, "{id:?} is empty");
            ensure!(row_count == space.len(), "{id:?} lists {row_count} rows, expected {}", space.len());
            ensure!(
                !space.needs_maintenance() || self.maintenance_queue.contains(&id),
                "{id:?} needs maintenance but is not in maintenance_queue"
            );
            listed_count += row_count;
            space_bytes += space.memory_usage();
        }
        let (row_count, slot_count) = (self.len(), self.row_by_slot.iter().count());
        ensure!(listed_count == row_count, "spaces list {listed_count} rows, expected {row_count}");
        ensure!(slot_count == row_count, "row_by_slot has {slot_count} slots, expected {row_count}");
        ensure!(
            self.space_bytes == space_bytes,
            "space_bytes is {}, expected {space_bytes}",
            self.space_bytes
        );
        Ok(())
    }

    /// Returns the number of rows in `partition`.
    fn check_partition(&self, id: SpaceId, partition: &Partition) -> Result<usize, CorruptionError> {
        let (lists, Partition { centroids, graph, .. }) = (partition.get_lists(), partition);
        let (centroid_count, max_len) =
            if partition.is_clustered { (lists.len(), MAX_LIST_LEN) } else { (0, ListPosition::MAX_OFFSETS) };
        ensure!(
            partition.is_clustered || lists.len() <= 1,
            "unclustered partition of {id:?} has {} lists, expected at most 1",
            lists.len()
        );
        for (name, count) in [("centroids", centroids.len()), ("graph nodes", graph.len())] {
            ensure!(count == centroid_count, "{id:?} has {count} {name}, expected {centroid_count}");
        }
        for neighbor in (0..centroid_count).flat_map(|list_index| graph.iter_neighbors(list_index)) {
            ensure!(
                neighbor < centroid_count,
                "{id:?} links to list {neighbor}, but has {centroid_count} lists"
            );
        }
        let expected_bytes = centroids.memory_usage()
            + graph.memory_usage()
            + lists.memory_usage()
            + lists.iter().map(InvertedList::memory_usage).sum::<usize>();
        let bytes = partition.memory_usage();
        ensure!(
            bytes == expected_bytes,
            "partition of {id:?} reports {bytes} bytes, expected {expected_bytes}"
        );
        let row_counts = lists.iter().enumerate().map(|(list_index, list)| {
            let len = list.len();
            ensure!(
                (1..=max_len).contains(&len),
                "list {list_index} has {len} rows, expected 1 to {max_len}"
            );
            self.check_list(id, partition.parity, list_index, list.iter_rows())
        });
        row_counts.sum()
    }

    /// Returns the number of `members`.
    fn check_list(
        &self,
        id: SpaceId,
        parity: bool,
        list_index: usize,
        members: impl Iterator<Item = RowId>,
    ) -> Result<usize, CorruptionError> {
        let row_counts = members.enumerate().map(|(offset, row)| {
            ensure!(row.index() < self.len(), "{id:?} lists {row:?}, but the row count is {}", self.len());
            let RowMetadata { slot, space, position } = self.rows.get_metadata(row);
            let expected_position = ListPosition::new(parity, list_index, offset);
            ensure!(
                space == id && position == expected_position,
                "{row:?} has {space:?} and {position:?}, expected {id:?} and {expected_position:?}"
            );
            let mapped_row = self.get_row(slot);
            ensure!(mapped_row == Some(row), "{slot:?} maps to {mapped_row:?}, expected {row:?}");
            ensure!(Vector::is_quantized(self.rows.get_values(row)), "vector in {row:?} is not quantized");
            Ok(1)
        });
        row_counts.sum()
    }
}
