//! The vector index: finds the slots whose vectors are nearest to a query. `docs/index.md` explains the
//! design.
//!
//! An [`VectorIndex`] stores all int8 vectors in one `RowStore`, and groups them in one `SearchSpace` for each
//! scope. A small space is a flat list of rows. A large space is an `IvfIndex`, whose `Partition` has
//! centroids and an `InvertedList` of sign codes for each centroid. `VectorSearch` runs a query.

mod assignment;
mod centroids;
mod distance_estimator;
mod graph;
mod graph_builder;
mod invariants;
mod inverted_list;
mod ivf;
mod kernel;
mod paged_map;
mod partition;
mod projection;
mod rebalancer;
mod rows;
mod search;
mod sign_code;
mod snapshot;
mod space;
mod split;
#[cfg(test)]
mod tests;
mod top_k;
mod vector;

use std::collections::BTreeSet;
use std::num::NonZeroU32;

pub use kernel::{get_kernel_name, prefetch};
use paged_map::PagedMap;
use rows::{RowId, RowStore};
pub use search::SearchResults;
use search::VectorSearch;
use space::SearchSpace;
pub use vector::{MAX_DIMENSION, Vector, VectorError};

use crate::base::{Relocator, Score, Slot};

/// Identifies a search space. Each scope has its own space, and a search reads exactly one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SpaceId(NonZeroU32);

impl SpaceId {
    fn from_index(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// An approximate nearest-neighbor index by cosine similarity, with at most one vector for each slot.
#[derive(Debug)]
pub struct VectorIndex {
    rows: RowStore,
    /// Stores the row number plus 1, so that `Option` needs no tag and a slot uses at most 4 bytes.
    row_by_slot: PagedMap<NonZeroU32, 256>,
    spaces: PagedMap<SearchSpace, 16>,
    /// The sum of the spaces' `memory_usage`.
    space_bytes: usize,
    /// The spaces that need maintenance.
    maintenance_queue: BTreeSet<SpaceId>,
}

impl VectorIndex {
    /// Creates an empty index for vectors of `dimension`, which is from 1 to [`MAX_DIMENSION`].
    pub fn new(dimension: usize) -> Self {
        Self {
            rows: RowStore::new(dimension),
            row_by_slot: PagedMap::new(),
            spaces: PagedMap::new(),
            space_bytes: 0,
            maintenance_queue: BTreeSet::new(),
        }
    }

    /// Returns the dimension that every inserted vector and query must have.
    pub fn dimension(&self) -> usize {
        self.rows.dimension()
    }

    /// Returns the number of vectors in all spaces.
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// Returns whether the index has no vectors.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Inserts `vector` for `slot`, which must have no vector, and returns its space. If `space` is `None`,
    /// creates a space.
    pub fn insert(&mut self, space: Option<SpaceId>, slot: Slot, vector: &Vector) -> SpaceId {
        assert!(self.get_row(slot).is_none(), "{slot:?} already has a vector");
        assert!(
            space.is_none_or(|id| self.spaces.get(id.index()).is_some()),
            "space {space:?} does not exist"
        );
        let id = space.unwrap_or_else(|| self.find_free_space_id());
        let row = self.push_row(slot, id, vector.get_values());
        if space.is_none() {
            self.add_space(id, SearchSpace::Flat(Vec::new()));
        }
        self.update_space(id, |space, rows| space.insert_row(rows, row));
        id
    }

    /// Removes the vector of `slot`, if any. Returns true if its space became empty, which frees the space's
    /// id.
    pub fn remove(&mut self, slot: Slot) -> bool {
        let Some(row) = self.get_row(slot) else { return false };
        // `swap_remove` copies the last row to this address after the list update.
        self.rows.prefetch_row(row);
        let metadata = self.rows.get_metadata(row);
        let is_space_empty = self.update_space(metadata.space, |space, rows| {
            space.remove_row(rows, metadata.position);
            space.len() == 0
        });
        if is_space_empty {
            self.space_bytes -=
                self.spaces.remove(metadata.space.index()).map_or(0, |space| space.memory_usage());
        }
        self.row_by_slot.remove(slot.index());
        if let Some(moved) = self.rows.swap_remove(row) {
            self.map_slot(moved.slot, row);
            self.spaces
                .get_mut(moved.space.index())
                .expect("the space of a row exists")
                .set_row(moved.position, row);
        }
        is_space_empty
    }

    /// Moves the vector of `from`, if any, to the slot `to`, which must have no vector.
    pub fn move_slot(&mut self, from: Slot, to: Slot) {
        let Some(row) = self.get_row(from).filter(|_| from != to) else { return };
        assert!(self.get_row(to).is_none(), "{to:?} already has a vector");
        self.map_slot(to, row);
        self.row_by_slot.remove(from.index());
        self.rows.get_metadata_mut(row).slot = to;
    }

    /// Returns the space that contains the vector of `slot`, if it has one.
    pub fn get_space(&self, slot: Slot) -> Option<SpaceId> {
        self.get_row(slot).map(|row| self.rows.get_metadata(row).space)
    }

    /// Returns a copy of the vector of `slot`, if it has one.
    pub fn get_vector(&self, slot: Slot) -> Option<Vector> {
        self.get_row(slot).map(|row| Vector::from_values(self.rows.get_values(row).into()))
    }

    /// Returns the cosine between `vector` and the vector of `slot`, if it has one.
    pub fn compute_cosine(&self, slot: Slot, vector: &Vector) -> Option<Score> {
        self.get_row(slot).map(|row| vector.compute_score(self.rows.get_values(row)))
    }

    /// Returns up to `limit` slots in `space` that score at least `min_score` and for which `is_eligible` is
    /// true, in descending order of score.
    pub fn search(
        &self,
        space: SpaceId,
        query: &Vector,
        min_score: Score,
        limit: usize,
        is_eligible: impl Fn(Slot) -> bool,
    ) -> SearchResults {
        match self.spaces.get(space.index()) {
            Some(space) if limit > 0 => {
                VectorSearch::new(&self.rows, query, min_score, limit, is_eligible).search_space(space)
            }
            _ => SearchResults::new(),
        }
    }

    /// Returns whether [`Index::run_maintenance_step`] has work to do.
    pub fn needs_maintenance(&self) -> bool {
        !self.maintenance_queue.is_empty()
    }

    /// Runs about 0.1 ms of maintenance on one space.
    pub fn run_maintenance_step(&mut self) {
        let Some(&id) = self.maintenance_queue.first() else { return };
        self.update_space(id, |space, rows| {
            if let SearchSpace::Ivf(ivf) = space {
                ivf.run_maintenance_step(rows);
            }
        });
    }

    /// Relocates the small allocations of one batch of spaces. Returns false if `batch_index` is beyond the last.
    pub fn relocate_spaces(&mut self, batch_index: usize, relocator: &mut impl Relocator) -> bool {
        const PAGES_PER_BATCH: usize = 4;
        let start = batch_index.saturating_mul(PAGES_PER_BATCH);
        self.spaces.relocate_pages(
            start..start.saturating_add(PAGES_PER_BATCH),
            relocator,
            SearchSpace::relocate,
        )
    }

    /// Returns the heap bytes.
    pub fn memory_usage(&self) -> usize {
        self.rows.memory_usage()
            + self.row_by_slot.memory_usage()
            + self.spaces.memory_usage()
            + self.space_bytes
    }

    fn get_row(&self, slot: Slot) -> Option<RowId> {
        self.row_by_slot.get(slot.index()).map(|row_plus_one| RowId(row_plus_one.get() - 1))
    }

    fn map_slot(&mut self, slot: Slot, row: RowId) {
        self.row_by_slot.insert(slot.index(), NonZeroU32::MIN.saturating_add(row.0));
    }

    fn push_row(&mut self, slot: Slot, space: SpaceId, values: &[u8]) -> RowId {
        let row = self.rows.push(slot, space, values);
        self.map_slot(slot, row);
        row
    }

    fn find_free_space_id(&mut self) -> SpaceId {
        SpaceId::from_index(self.spaces.find_free_key())
    }

    fn add_space(&mut self, id: SpaceId, space: SearchSpace) {
        self.space_bytes += space.memory_usage();
        if space.needs_maintenance() {
            self.maintenance_queue.insert(id);
        }
        self.spaces.insert(id.index(), space);
    }

    /// Calls `update` on the space `id`, then updates `space_bytes` and `maintenance_queue`.
    fn update_space<T>(
        &mut self,
        id: SpaceId,
        update: impl FnOnce(&mut SearchSpace, &mut RowStore) -> T,
    ) -> T {
        let space = self.spaces.get_mut(id.index()).expect("the space exists");
        let (old_bytes, was_queued) = (space.memory_usage(), space.needs_maintenance());
        let result = update(space, &mut self.rows);
        self.space_bytes = self.space_bytes - old_bytes + space.memory_usage();
        match (was_queued, space.needs_maintenance()) {
            (false, true) => self.maintenance_queue.insert(id),
            (true, false) => self.maintenance_queue.remove(&id),
            _ => false,
        };
        result
    }
}
