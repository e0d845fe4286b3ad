//! Splits the vectors of a full list into two clusters by 2-means.

use super::kernel::{self, ProjectedVector};
use super::projection::{MeanAccumulator, compute_squared_norm};

const ITERATION_COUNT: usize = 4;

/// One of the two results of a split.
pub struct Cluster {
    /// Indices into the slice that was split.
    pub member_indices: Vec<usize>,
    pub mean: ProjectedVector,
}

/// Each cluster gets at least a quarter of `projections`, even if they are all equal.
pub fn split_in_two(projections: &[ProjectedVector]) -> [Cluster; 2] {
    let compute_inner_product =
        |a: &ProjectedVector, b: &ProjectedVector| kernel::get_active().compute_inner_product(a, b);
    let find_farthest = |seed: &ProjectedVector| {
        *projections
            .iter()
            .min_by_key(|projection| compute_inner_product(projection, seed))
            .expect("projections is not empty")
    };
    let mut means = [projections[0], find_farthest(&projections[0])];
    let mut signed_distances: Vec<(i32, usize)> = Vec::new();
    let mut split_index = 0;
    for iteration in 0..ITERATION_COUNT {
        let scales = means.each_ref().map(|mean| 0.25 / compute_squared_norm(mean).sqrt().max(0.01));
        let boundary_normal: ProjectedVector = std::array::from_fn(|axis| {
            (f32::from(means[1][axis]) * scales[1] - f32::from(means[0][axis]) * scales[0]) as i16
        });
        signed_distances = projections
            .iter()
            .map(|projection| compute_inner_product(projection, &boundary_normal))
            .zip(0..)
            .collect();
        let negative_count = signed_distances.iter().filter(|(distance, _)| *distance < 0).count();
        // The two initial means do not locate the boundary, so the first iteration splits at the median.
        split_index = if iteration == 0 {
            projections.len() / 2
        } else {
            negative_count.clamp(projections.len() / 4, projections.len() * 3 / 4)
        };
        signed_distances.select_nth_unstable(split_index);
        means = [&signed_distances[..split_index], &signed_distances[split_index..]].map(|half| {
            let mut accumulator = MeanAccumulator::new();
            half.iter().for_each(|&(_, member_index)| accumulator.add_vector(&projections[member_index]));
            accumulator.compute_mean()
        });
    }
    let build_cluster = |signed_distances: &[(i32, usize)], mean| Cluster {
        member_indices: signed_distances.iter().map(|&(_, member_index)| member_index).collect(),
        mean,
    };
    [
        build_cluster(&signed_distances[..split_index], means[0]),
        build_cluster(&signed_distances[split_index..], means[1]),
    ]
}
