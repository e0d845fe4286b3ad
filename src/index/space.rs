//! The vectors of one scope.

use super::ivf::IvfIndex;
use super::rows::{ListPosition, RowId, RowStore};
use crate::base::{Relocator, estimate_allocation_bytes, estimate_buffer_bytes};

/// The maximum length of a flat space. Searches are exact up to this length.
pub const MAX_FLAT_LEN: usize = 320;

/// The rows that one search can return, in the representation that suits their number.
#[derive(Debug)]
pub enum SearchSpace {
    /// A list of rows, all of which a search scores.
    Flat(Vec<RowId>),
    /// An approximate index of sign codes.
    Ivf(Box<IvfIndex>),
}

impl SearchSpace {
    pub fn len(&self) -> usize {
        match self {
            Self::Flat(members) => members.len(),
            Self::Ivf(ivf) => ivf.len(),
        }
    }

    pub fn insert_row(&mut self, rows: &mut RowStore, row: RowId) {
        match self {
            Self::Flat(members) if members.len() < MAX_FLAT_LEN => {
                rows.get_metadata_mut(row).position = ListPosition::new(false, 0, members.len());
                if members.len() == members.capacity() {
                    members.reserve_exact(4 + members.len() / 2);
                }
                members.push(row);
            }
            Self::Flat(members) => {
                members.push(row);
                *self = Self::Ivf(Box::new(IvfIndex::from_rows(rows, members)));
            }
            Self::Ivf(ivf) => ivf.insert_row(rows, row),
        }
    }

    pub fn remove_row(&mut self, rows: &mut RowStore, position: ListPosition) {
        match self {
            Self::Flat(members) => {
                members.swap_remove(position.offset());
                if let Some(&moved_row) = members.get(position.offset()) {
                    rows.get_metadata_mut(moved_row).position = position;
                }
                if members.len() < members.capacity() / 3 {
                    members.shrink_to_fit();
                }
            }
            Self::Ivf(ivf) => {
                ivf.remove_row(rows, position);
                // The threshold is below `MAX_FLAT_LEN`, so that churn does not cause repeated conversions.
                if ivf.len() <= MAX_FLAT_LEN * 3 / 4 {
                    let members = ivf.collect_rows();
                    *self = Self::Flat(Vec::with_capacity(members.len()));
                    members.into_iter().for_each(|row| self.insert_row(rows, row));
                }
            }
        }
    }

    /// Updates the list entry at `position` after its vector moved to `row`.
    pub fn set_row(&mut self, position: ListPosition, row: RowId) {
        match self {
            Self::Flat(members) => members[position.offset()] = row,
            Self::Ivf(ivf) => ivf.get_partition_mut(position).set_row(position, row),
        }
    }

    /// Relocates a flat list. The lists of an `IvfIndex` are reallocated as they shrink.
    pub fn relocate(&mut self, relocator: &mut impl Relocator) {
        if let Self::Flat(members) = self {
            relocator.relocate_vec(members);
        }
    }

    pub fn needs_maintenance(&self) -> bool {
        matches!(self, Self::Ivf(ivf) if ivf.needs_maintenance())
    }

    pub fn memory_usage(&self) -> usize {
        match self {
            Self::Flat(members) => estimate_buffer_bytes(members),
            Self::Ivf(ivf) => estimate_allocation_bytes(size_of::<IvfIndex>()) + ivf.memory_usage(),
        }
    }
}
