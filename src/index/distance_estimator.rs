//! Converts cosine scores to the code distances and centroid distances that a search uses as bounds.
//!
//! The conversion uses the *chord*: the Euclidean distance, from 0 to 2, between two vectors after they are
//! centered on the partition's mean and normalized.

use super::kernel::ProjectedVector;
use super::projection::compute_squared_norm;
use super::sign_code::{CODE_BYTES, DistanceTable};
use crate::base::Score;

/// For a match at a given chord, the centroid of its list is almost always at most
/// `chord * CENTROID_MARGIN * max_centroid_distance` farther from the query than the nearest centroid.
const CENTROID_MARGIN: f32 = 0.22;

/// The minimum chord for the centroid margin. The guards may reject the best match, so a search needs others.
const MIN_MARGIN_CHORD: f32 = 0.35;

/// Estimates distances from one query.
pub struct DistanceEstimator<'a> {
    pub table: &'a DistanceTable,
    /// The squared distance from the query to the partition's mean.
    squared_norm: f32,
}

impl<'a> DistanceEstimator<'a> {
    /// `table` is the distance table of `query`.
    pub fn new(table: &'a DistanceTable, query: &ProjectedVector) -> Self {
        Self { table, squared_norm: compute_squared_norm(query).max(1e-6) }
    }

    /// Returns the chord from the query to a vector with `score`.
    pub fn estimate_chord(&self, score: Score) -> f32 {
        (2.0 * (1.0 - score.0).max(0.0) / self.squared_norm).sqrt().min(2.0)
    }

    /// Returns how much farther than the nearest centroid the centroid of a match with `score` can be.
    pub fn estimate_centroid_margin(&self, score: Score) -> u16 {
        let chord = self.estimate_chord(score).max(MIN_MARGIN_CHORD);
        (chord * CENTROID_MARGIN * self.table.max_centroid_distance) as u16
    }

    /// Returns the mean code distance of a vector at `chord`, plus `std_devs` standard deviations.
    pub fn estimate_code_distance(&self, chord: f32, std_devs: f32) -> u16 {
        // About `chord / π` of the bits differ, and each has a weight of at least 1.
        let differing_bits = (CODE_BYTES * 8) as f32 * chord / std::f32::consts::PI;
        let expected = self.table.max_code_distance * chord * chord / 4.0 + 0.5 * differing_bits;
        (expected * (1.0 + std_devs * 1.15 / differing_bits.max(1.0).sqrt()) + std_devs) as u16
    }
}
