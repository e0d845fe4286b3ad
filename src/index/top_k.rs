//! Selects the nearest codes of a scan without sorting all of them.

use super::rows::RowId;

/// A row and the distance to its code. Sorts by distance, then by row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RowDistance(u64);

impl RowDistance {
    pub fn new(distance: u16, row: RowId) -> Self {
        Self(u64::from(distance) << 32 | u64::from(row.0))
    }

    pub fn distance(self) -> u16 {
        (self.0 >> 32) as u16
    }

    pub fn row(self) -> RowId {
        RowId(self.0 as u32)
    }
}

/// Collects the `capacity` nearest candidates.
pub struct TopK {
    candidates: Vec<RowDistance>,
    capacity: usize,
    /// The last candidate of the previous scan. Candidates up to this one are ignored.
    resume_after: Option<RowDistance>,
    max_distance: u16,
}

impl TopK {
    pub fn new(capacity: usize, max_distance: u16, resume_after: Option<RowDistance>) -> Self {
        Self { candidates: Vec::with_capacity(4 * capacity), capacity, resume_after, max_distance }
    }

    /// Returns the distance beyond which no candidate can be selected.
    pub fn max_distance(&self) -> u16 {
        self.max_distance
    }

    pub fn push_candidate(&mut self, candidate: RowDistance) {
        if Some(candidate) > self.resume_after {
            self.candidates.push(candidate);
        }
    }

    /// Keeps only the nearest `capacity` candidates and lowers `max_distance`, once there are twice that
    /// many.
    pub fn prune(&mut self) {
        if self.candidates.len() >= 2 * self.capacity {
            self.max_distance = self.candidates.select_nth_unstable(self.capacity - 1).1.distance();
            self.candidates.truncate(self.capacity);
        }
    }

    /// Returns the selected candidates, nearest first.
    pub fn into_sorted(mut self) -> Vec<RowDistance> {
        self.candidates.sort_unstable();
        self.candidates.truncate(self.capacity);
        self.candidates
    }
}
