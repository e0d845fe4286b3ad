//! Newtypes for numbers that cross layers.

use serde::{Deserialize, Serialize};

/// An entry's index in its cache's columns. Slots are dense: a removal moves the last entry into the freed
/// slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Slot(pub u32);

impl Slot {
    /// Converts a column index, which must fit in a `u32`.
    pub fn from_index(index: usize) -> Self {
        Self(index as u32)
    }

    /// Returns the column index.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A cosine similarity, from -1 to 1. Vectors with the same direction score 1.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Score(pub f32);
