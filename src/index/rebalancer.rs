//! Iterates over a partition and reassigns vectors to nearer centroids.
//!
//! A split creates a centroid that may be the nearest for vectors of any list. That is most likely for
//! vectors far from their own centroid, so each lower `AssignmentQuality` is visited twice as often.

use super::partition::{MIN_LIST_LEN, Partition};
use super::rows::RowStore;

/// The number of vectors that are visited for each split.
const VISITS_PER_SPLIT: usize = 384;

/// The pending rebalancing work of a partition, and a cursor over its rows.
#[derive(Debug, Default)]
pub struct Rebalancer {
    /// The number of vectors that remain to be visited.
    pending_visits: usize,
    /// Whether a list may be shorter than `MIN_LIST_LEN`.
    may_have_underfull_list: bool,
    /// The number of completed passes over all lists.
    pass_count: usize,
    list_index: usize,
    /// The cursor's offset in the list `list_index`. It moves from the end of the list to the start.
    offset: usize,
}

impl Rebalancer {
    /// Schedules the visits for one split, up to a total of `space_len`.
    pub fn record_split(&mut self, space_len: usize) {
        self.pending_visits = (self.pending_visits + VISITS_PER_SPLIT).min(space_len);
    }

    pub fn record_underfull_list(&mut self) {
        self.may_have_underfull_list = true;
    }

    pub fn needs_maintenance(&self) -> bool {
        self.may_have_underfull_list || self.pending_visits > 0
    }

    /// Reassigns at most one vector.
    pub fn run_step(&mut self, partition: &mut Partition, rows: &mut RowStore) {
        if self.may_have_underfull_list {
            self.may_have_underfull_list = self.drain_underfull_list(partition, rows);
        } else if self.pending_visits > 0 {
            self.pending_visits -= 1;
            self.advance_cursor(partition, rows);
            partition.reassign_vector(rows, self.list_index, self.offset);
        }
    }

    /// Moves one row out of an underfull list. Returns false if there is none, or if all other lists are
    /// full.
    fn drain_underfull_list(&mut self, partition: &mut Partition, rows: &mut RowStore) -> bool {
        let lists = partition.get_lists();
        let Some(list_index) = (self.list_index..lists.len())
            .chain(0..lists.len())
            .find(|&list_index| lists[list_index].len() < MIN_LIST_LEN)
        else {
            return false;
        };
        (self.list_index, self.offset) = (list_index, 0);
        partition.reassign_vector(rows, list_index, lists[list_index].len() - 1)
    }

    /// Moves the cursor to the next row whose quality is due in this pass.
    fn advance_cursor(&mut self, partition: &Partition, rows: &RowStore) {
        let lists = partition.get_lists();
        self.offset = self.offset.min(lists.get(self.list_index).map_or(0, |list| list.len()));
        loop {
            if self.offset == 0 {
                self.list_index += 1;
                if self.list_index >= lists.len() {
                    (self.list_index, self.pass_count) = (0, self.pass_count + 1);
                }
                self.offset = lists[self.list_index].len();
            }
            self.offset -= 1;
            // Adding `list_index` distributes the visits to high qualities evenly over the passes.
            let max_quality = (self.pass_count + self.list_index).trailing_zeros();
            if u32::from(rows.get_quality(lists[self.list_index].get_row(self.offset)).0) <= max_quality {
                return;
            }
        }
    }
}
