//! Records invalidations, so that an answer started before one is not stored after it.
//!
//! An invalidation is a set of conjunctions of keys. Each conjunction is a path in a trie, whose nodes are rows of a
//! hash table with the time of their last use. When the table is trimmed, its oldest rows are merged into a fixed
//! array of timestamps. A collision there leaves an answer unproven, but a stale answer is never accepted.

use serde::{Deserialize, Serialize};

use super::fence_key::{FenceKey, InvalidationRecord};
use crate::base::{ChunkedVec, LinearHashIndex, MinTree, Ranked, estimate_buffer_bytes};
use crate::cache::error::{Result, ValidationError, ensure_at_most};
use crate::cache::time::LogicalTimestamp;

const CELL_COUNT: usize = 2048;
/// An upper bound on the bytes of one row, with its share of the hash index and the tree.
const ROW_BYTES: usize = 26;
/// The table is never trimmed below this, at which it is about as large as the array that would replace it.
const MIN_TRIMMED_ROW_COUNT: usize = 512;
/// Keeps a header within one frame, with a margin for the rows that await trimming.
const MAX_ROW_COUNT: usize = 1 << 20;
/// A check visits at most this many inner nodes. Only an answer with many scope pairs can have more.
const MAX_VISITED_NODES: usize = 256;

/// What the fence and the history know about an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freshness {
    Current,
    /// It cannot be proved current, although nothing is known to cover it.
    Unknown,
    Stale,
}

/// One node of the trie.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct FenceRow {
    node: NodeHash,
    /// The last invalidation that passed through the node.
    timestamp: LogicalTimestamp,
}

impl Ranked<1> for FenceRow {
    fn key(&self, _: usize) -> u64 {
        self.timestamp.0.min(u64::MAX - 1)
    }
}

/// The hash of a path of keys. It is saved, so the formula must not change. Its low bits are the cell of the last key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct NodeHash(u64);

impl NodeHash {
    const ROOT: Self = Self(0);

    /// `is_leaf` distinguishes a complete conjunction from the prefix of a longer one.
    fn get_child(self, key: FenceKey, is_leaf: bool) -> Self {
        let parent =
            (self.0 ^ u64::from(is_leaf) << 32 ^ 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        let hash = (parent ^ key.0).wrapping_mul(0xd6e8_feb8_6659_fd93);
        Self(hash - hash % CELL_COUNT as u64 + get_cell_index(key) as u64)
    }
}

fn get_cell_index(key: FenceKey) -> usize {
    (key.0 >> 32) as usize % CELL_COUNT
}

/// The saved fields of a [`Fence`].
#[derive(Serialize, Deserialize)]
pub struct SavedFence {
    last_clear: LogicalTimestamp,
    last_invalidation: LogicalTimestamp,
    rows: Vec<FenceRow>,
    cells: Vec<LogicalTimestamp>,
}

/// The invalidations of one cache.
#[derive(Debug, Default)]
pub struct Fence {
    /// The timestamp of the last INVALIDATE ALL.
    last_clear: LogicalTimestamp,
    last_invalidation: LogicalTimestamp,
    rows: ChunkedVec<FenceRow>,
    by_node: LinearHashIndex,
    by_timestamp: MinTree<1>,
    /// The timestamp of the last trimmed row in each cell. Empty until the first trim.
    cells: Vec<LogicalTimestamp>,
}

impl Fence {
    /// Returns a fence that covers every answer started before `timestamp`.
    pub(super) fn from_clear(timestamp: LogicalTimestamp) -> Self {
        Self { last_clear: timestamp, last_invalidation: timestamp, ..Self::default() }
    }

    pub fn from_saved(SavedFence { last_clear, last_invalidation, rows, cells }: SavedFence) -> Self {
        let mut fence = Self { last_clear, last_invalidation, cells, ..Self::default() };
        rows.into_iter().for_each(|row| fence.update_row(row));
        fence
    }

    pub fn to_saved(&self) -> SavedFence {
        let Self { last_clear, last_invalidation, .. } = *self;
        SavedFence {
            last_clear,
            last_invalidation,
            rows: self.rows.iter().copied().collect(),
            cells: self.cells.clone(),
        }
    }

    pub fn get_last_invalidation(&self) -> LogicalTimestamp {
        self.last_invalidation
    }

    pub(super) fn add_record(
        &mut self,
        InvalidationRecord { timestamp, any_of, all_of }: &InvalidationRecord,
    ) {
        let (prefix, leaves) = match all_of.split_last() {
            Some((last_key, prefix)) if any_of.is_empty() => (prefix, std::slice::from_ref(last_key)),
            None if any_of.is_empty() => return,
            _ => (&all_of[..], &any_of[..]),
        };
        let (mut node, timestamp) = (NodeHash::ROOT, *timestamp);
        for &key in prefix {
            node = node.get_child(key, false);
            self.update_row(FenceRow { node, timestamp });
        }
        leaves
            .iter()
            .for_each(|&key| self.update_row(FenceRow { node: node.get_child(key, true), timestamp }));
        self.last_invalidation = self.last_invalidation.max(timestamp);
    }

    fn update_row(&mut self, row: FenceRow) {
        if let Some(index) = self.find_row(row.node) {
            let old_keys = self.rows[index].keys();
            self.rows[index].timestamp = self.rows[index].timestamp.max(row.timestamp);
            self.by_timestamp.on_change(&self.rows, index, old_keys);
        } else {
            self.rows.push(row);
            self.by_timestamp.on_push(&self.rows);
            self.by_node.link_row(self.rows.len() - 1, |index| self.rows[index].node);
        }
    }

    fn find_row(&self, node: NodeHash) -> Option<usize> {
        self.by_node.find_candidates(node).find(|&index| self.rows[index].node == node)
    }

    /// Returns the number of rows that do not fit in `max_bytes`.
    pub fn count_excess_rows(&self, max_bytes: usize) -> usize {
        self.rows
            .len()
            .saturating_sub((max_bytes / ROW_BYTES).clamp(MIN_TRIMMED_ROW_COUNT / 4, MAX_ROW_COUNT))
    }

    /// Returns the timestamp of the oldest row, unless the table is too small to be worth trimming.
    pub fn get_oldest_timestamp(&self) -> Option<LogicalTimestamp> {
        (self.rows.len() > MIN_TRIMMED_ROW_COUNT)
            .then(|| LogicalTimestamp(self.by_timestamp.get_min_keys(&self.rows)[0]))
    }

    /// Merges the `row_count` oldest rows into the cells.
    pub fn trim_rows(&mut self, row_count: usize) {
        for _ in 0..row_count {
            let Some(index) = self.by_timestamp.find_min_index(&self.rows, 0) else { return };
            let FenceRow { node, timestamp } = self.remove_row(index);
            // Every answer that a path covers has the key of each of its nodes, so the cell of that key covers it too.
            self.cells.resize(CELL_COUNT, LogicalTimestamp::ZERO);
            let cell = &mut self.cells[node.0 as usize % CELL_COUNT];
            *cell = timestamp.max(*cell);
        }
    }

    fn remove_row(&mut self, index: usize) -> FenceRow {
        let last_index = self.rows.len() - 1;
        self.by_node.unlink_row(last_index, self.rows[last_index].node);
        let mut removed = self.rows.pop().expect("index is less than the row count");
        self.by_timestamp.on_pop(&self.rows, removed.keys());
        if index != last_index {
            self.by_node.unlink_row(index, self.rows[index].node);
            std::mem::swap(&mut removed, &mut self.rows[index]);
            self.by_timestamp.on_change(&self.rows, index, removed.keys());
            self.by_node.link_row(index, |index| self.rows[index].node);
        }
        self.by_node.pop_row();
        removed
    }

    /// Checks an answer against the invalidations after `start`. `collect_keys` returns the keys of the answer in the
    /// order of [`InvalidationRecord::all_of`], and is called only if there has been an invalidation after `start`.
    pub(super) fn check_answer(
        &self,
        start: LogicalTimestamp,
        collect_keys: impl FnOnce() -> Vec<FenceKey>,
    ) -> Freshness {
        if start >= self.last_invalidation {
            return Freshness::Current;
        }
        if start < self.last_clear {
            return Freshness::Stale;
        }
        let keys = collect_keys();
        let is_used_since =
            |node| self.find_row(node).is_some_and(|index| self.rows[index].timestamp > start);
        let mut pending_nodes = vec![(NodeHash::ROOT, &keys[..])];
        for _ in 0..MAX_VISITED_NODES {
            let Some((node, mut remaining_keys)) = pending_nodes.pop() else { break };
            while let Some(&key) = remaining_keys.split_off_first() {
                if is_used_since(node.get_child(key, true)) {
                    return Freshness::Stale;
                }
                if is_used_since(node.get_child(key, false)) {
                    pending_nodes.push((node.get_child(key, false), remaining_keys));
                }
            }
        }
        let is_cell_later =
            |&key: &FenceKey| self.cells.get(get_cell_index(key)).is_some_and(|&cell| cell > start);
        if pending_nodes.is_empty() && !keys.iter().any(is_cell_later) {
            Freshness::Current
        } else {
            Freshness::Unknown
        }
    }

    pub fn memory_usage(&self) -> usize {
        self.rows.memory_usage()
            + self.by_node.memory_usage()
            + self.by_timestamp.memory_usage()
            + estimate_buffer_bytes(&self.cells)
    }
}

impl SavedFence {
    pub fn validate(&self) -> Result<()> {
        ensure_at_most("fence row count", self.rows.len(), 2 * MAX_ROW_COUNT)?;
        match self.cells.len() {
            0 | CELL_COUNT => Ok(()),
            cell_count => Err(ValidationError::FenceCellCount { cell_count, expected: CELL_COUNT }.into()),
        }
    }
}

/// The layout of the fence in formats 1 and 2, which kept a list of recent records.
#[derive(Serialize, Deserialize)]
pub struct FenceFormat2 {
    last_clear: LogicalTimestamp,
    last_invalidation: LogicalTimestamp,
    records: Vec<InvalidationRecord>,
    record_bytes: usize,
    cells: Vec<LogicalTimestamp>,
}

impl From<FenceFormat2> for SavedFence {
    fn from(FenceFormat2 { last_clear, last_invalidation, records, cells, .. }: FenceFormat2) -> Self {
        let mut fence = Fence { last_clear, last_invalidation, cells, ..Fence::default() };
        records.iter().for_each(|record| fence.add_record(record));
        fence.to_saved()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_key(number: u64) -> FenceKey {
        FenceKey::from_tag(&number.to_le_bytes())
    }

    /// Compares the fence with a list of all records, on conjunctions of a few keys and with random trimming.
    #[test]
    fn fence_agrees_with_record_list_and_never_accepts_covered_answer() {
        let mut rng = fastrand::Rng::with_seed(1);
        for trims_rows in [false, true] {
            let (mut fence, mut records) = (Fence::default(), Vec::new());
            for timestamp in (1..400).map(LogicalTimestamp) {
                let mut choose_keys = |range: std::ops::Range<u64>, count: usize| -> Vec<FenceKey> {
                    let mut numbers = rng.choose_multiple(range, count);
                    numbers.sort_unstable();
                    numbers.into_iter().map(create_key).collect()
                };
                let count = timestamp.0 as usize;
                let (all_of, any_of) = (choose_keys(0..30, count % 3 + 1), choose_keys(30..90, count % 4));
                let answer_keys = [choose_keys(0..30, 4), choose_keys(30..90, 3)].concat();
                fence.add_record(records.push_mut(InvalidationRecord { timestamp, any_of, all_of }));
                fence.trim_rows(if trims_rows { rng.usize(..6) } else { 0 });
                fence = Fence::from_saved(fence.to_saved());

                let start = LogicalTimestamp(timestamp.0.saturating_sub(rng.u64(..100)));
                let is_answer_key = |key| answer_keys.contains(key);
                let is_covered = records.iter().filter(|record| record.timestamp > start).any(|record| {
                    (record.any_of.is_empty() || record.any_of.iter().any(is_answer_key))
                        && record.all_of.iter().all(is_answer_key)
                });
                match fence.check_answer(start, || answer_keys.clone()) {
                    Freshness::Unknown => assert!(trims_rows),
                    freshness => assert_eq!(freshness == Freshness::Stale, is_covered),
                }
            }
        }
    }

    #[test]
    fn rows_that_fit_use_at_most_their_limit() {
        let mut fence = Fence::default();
        let record = InvalidationRecord {
            timestamp: LogicalTimestamp(1),
            any_of: (0..50_000).map(create_key).collect(),
            all_of: Vec::new(),
        };
        fence.add_record(&record);
        fence.trim_rows(fence.count_excess_rows(1 << 20));
        assert!((900_000..(1 << 20) + (48 << 10)).contains(&fence.memory_usage()));
    }
}
