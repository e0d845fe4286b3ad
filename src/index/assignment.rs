//! Rates how close a vector is to the centroid of its list, so that rebalancing can prioritize distant vectors.

use super::kernel::ProjectedVector;
use super::sign_code::DistanceTable;

/// How close a vector is to its centroid, from 0 (distant or unknown) to `MAX`.
#[derive(Clone, Copy, Debug, Default)]
pub struct AssignmentQuality(pub u8);

impl AssignmentQuality {
    const MAX: u8 = 4;

    /// `agreement` is 1 if the centroid has all of the vector's signs, and 0 if the two are uncorrelated.
    fn from_agreement(agreement: f32) -> Self {
        Self((((agreement - 0.22) / 0.06) as u8).min(Self::MAX))
    }

    /// Rates the vector of `table` against a centroid at `distance`.
    pub fn from_distance(table: &DistanceTable, distance: u16) -> Self {
        Self::from_agreement(1.0 - 2.0 * f32::from(distance) / table.max_centroid_distance)
    }

    /// Rates `projection` against the centroid that consists of the signs of `cluster_mean`.
    pub fn from_cluster_mean(projection: &ProjectedVector, cluster_mean: &ProjectedVector) -> Self {
        let (mut signed_sum, mut absolute_sum) = (0, 0);
        for (&value, &mean) in projection.iter().zip(cluster_mean) {
            signed_sum += i32::from(if mean < 0 { -value } else { value });
            absolute_sum += i32::from(value.abs());
        }
        Self::from_agreement(signed_sum as f32 / absolute_sum as f32)
    }
}
