//! Projects vectors to a fixed dimension, relative to the mean of their space.

use super::kernel::{self, COORDINATE_STD_DEV, MEAN_SCALE, PROJECTED_DIMENSION, ProjectedVector};

/// The squared norm of the projection of a unit vector.
const UNIT_SQUARED_NORM: f32 =
    COORDINATE_STD_DEV as f32 * COORDINATE_STD_DEV as f32 * PROJECTED_DIMENSION as f32;

/// The projected mean of a space, in units of [`MEAN_SCALE`].
///
/// It is subtracted from each projection, because some embedders produce vectors with nearly the same direction,
/// whose sign codes would otherwise be nearly equal.
#[derive(Clone, Debug)]
pub struct MeanVector(pub [i8; PROJECTED_DIMENSION]);

impl MeanVector {
    pub const ZERO: Self = Self([0; PROJECTED_DIMENSION]);

    /// Computes the mean of int8 `vectors`.
    pub fn from_vectors<'a>(vectors: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut accumulator = MeanAccumulator::new();
        vectors.for_each(|values| accumulator.add_vector(&Self::ZERO.project_vector(values)));
        let quantize = |mean: i16| (mean + MEAN_SCALE / 2).div_euclid(MEAN_SCALE).clamp(-127, 127) as i8;
        Self(accumulator.compute_mean().map(quantize))
    }

    /// Projects the int8 vector `values`, and subtracts this mean.
    pub fn project_vector(&self, values: &[u8]) -> ProjectedVector {
        let mut projection = [0; PROJECTED_DIMENSION];
        kernel::get_active().project_vector(values, &self.0, &mut projection);
        projection
    }

    /// Returns the squared distance to `other`, on the scale where a unit vector has norm 1.
    pub fn compute_squared_distance(&self, other: &Self) -> f32 {
        compute_squared_norm(&std::array::from_fn(|axis| {
            (i16::from(self.0[axis]) - i16::from(other.0[axis])) * MEAN_SCALE
        }))
    }
}

/// Returns the squared norm of `projection`, on the scale where a unit vector has norm 1.
pub fn compute_squared_norm(projection: &ProjectedVector) -> f32 {
    kernel::get_active().compute_inner_product(projection, projection) as f32 / UNIT_SQUARED_NORM
}

/// Sums projected vectors to compute their mean.
pub struct MeanAccumulator {
    totals: [i32; PROJECTED_DIMENSION],
    vector_count: u32,
}

impl MeanAccumulator {
    pub fn new() -> Self {
        Self { totals: [0; PROJECTED_DIMENSION], vector_count: 0 }
    }

    pub fn add_vector(&mut self, projection: &ProjectedVector) {
        self.totals.iter_mut().zip(projection).for_each(|(total, &value)| *total += i32::from(value));
        self.vector_count += 1;
    }

    pub fn compute_mean(&self) -> ProjectedVector {
        let scale = 1.0 / self.vector_count.max(1) as f32;
        self.totals.map(|total| (total as f32 * scale) as i16)
    }
}
