//! The weights of the verifier's model. They are integers, and are derived from the samples.
//!
//! A pair by itself and a pair in a neighborhood have separate dense weights, and share the hashed ones.

use std::collections::VecDeque;

use super::features::{
    FEATURE_SCALE, FeatureSummary, GroupMeasures, MEASURE_COUNT, NEIGHBORHOOD_MEASURE_COUNT,
};
use super::sample::TrainingSample;
use crate::base::estimate_allocation_bytes;

/// The inverse of the L2 regularization strength.
pub const INVERSE_L2: f32 = 0.35;
/// The fixed-point scale of dual coefficients: this integer represents 1.
pub const COEFFICIENT_SCALE: f32 = 2048.0;
pub const WEIGHTS_PER_SAMPLE: usize = 256;
pub const MAX_WEIGHT_COUNT: usize = 1 << 16;
/// The length of each group of hashed features. A neighborhood says more than the words do, so they weigh less in it.
const PAIR_HASHED_NORM: f32 = 1.7;
const NEIGHBORHOOD_HASHED_NORM: f32 = 0.7;
const DENSE_COUNT: usize = 2 * MEASURE_COUNT + NEIGHBORHOOD_MEASURE_COUNT;

/// The features of a sample or of a lookup.
#[derive(Clone, Copy)]
pub struct FeatureView<'a> {
    pub summary: &'a FeatureSummary,
    pub hashes: &'a [u16],
    pub group_measures: Option<&'a GroupMeasures>,
}

impl<'a> FeatureView<'a> {
    pub fn from_sample(sample: &'a TrainingSample) -> Self {
        Self { summary: &sample.summary, hashes: &sample.hashes, group_measures: sample.get_group_measures() }
    }

    /// Yields the index and the value of each dense feature.
    pub fn iter_dense(self) -> impl Iterator<Item = (usize, i32)> {
        let first_index = if self.group_measures.is_some() { MEASURE_COUNT } else { 0 };
        let group_measures = self.group_measures.into_iter().flat_map(|group| group.measures);
        (first_index..).zip(self.summary.measures.into_iter().chain(group_measures).map(i32::from))
    }

    /// Yields each group of hashed features with the value of its features.
    pub fn iter_hashed(self) -> impl Iterator<Item = (&'a [u16], i32)> {
        let norm = if self.group_measures.is_some() { NEIGHBORHOOD_HASHED_NORM } else { PAIR_HASHED_NORM };
        self.summary.iter_groups(self.hashes, norm)
    }
}

#[derive(Clone, Default)]
pub struct ModelWeights {
    /// The dense weights followed by the hashed ones, or empty if there is no sample.
    values: Box<[i32]>,
}

impl ModelWeights {
    pub fn compute_hashed_count(sample_count: usize) -> usize {
        (sample_count * WEIGHTS_PER_SAMPLE).next_power_of_two().min(MAX_WEIGHT_COUNT)
    }

    pub fn from_samples(samples: &VecDeque<TrainingSample>) -> Self {
        let weight_count = DENSE_COUNT + Self::compute_hashed_count(samples.len());
        let mut weights = Self { values: vec![0; if samples.is_empty() { 0 } else { weight_count }].into() };
        samples
            .iter()
            .for_each(|sample| weights.add(FeatureView::from_sample(sample), sample.dual_coefficient.into()));
        weights
    }

    pub fn hashed_count(&self) -> usize {
        self.values.len().saturating_sub(DENSE_COUNT)
    }

    /// Adds `features` times `dual_coefficient`. Sums wrap, so that corrupt coefficients cannot cause a panic.
    pub fn add(&mut self, features: FeatureView, dual_coefficient: i32) {
        let (dense, hashed) = self.values.split_at_mut(DENSE_COUNT);
        let add_to = |weight: &mut i32, value: i32| *weight = weight.wrapping_add(dual_coefficient * value);
        features.iter_dense().for_each(|(index, value)| add_to(&mut dense[index], value));
        for (group, value) in features.iter_hashed() {
            group.iter().for_each(|&hash| add_to(&mut hashed[usize::from(hash) & (hashed.len() - 1)], value));
        }
    }

    pub fn compute_logit(&self, features: FeatureView) -> f32 {
        let Some((dense, hashed)) = self.values.split_at_checked(DENSE_COUNT) else { return 0.0 };
        let get_weight = |&hash: &u16| i64::from(hashed[usize::from(hash) & (hashed.len() - 1)]);
        let dense_terms =
            features.iter_dense().map(|(index, value)| i64::from(dense[index]) * i64::from(value));
        let hashed_terms = features
            .iter_hashed()
            .map(|(group, value)| group.iter().map(get_weight).sum::<i64>() * i64::from(value));
        (dense_terms.sum::<i64>() + hashed_terms.sum::<i64>()) as f32
            * (INVERSE_L2 / (COEFFICIENT_SCALE * FEATURE_SCALE * FEATURE_SCALE))
    }

    pub fn memory_usage(&self) -> usize {
        estimate_allocation_bytes(size_of_val(&*self.values))
    }
}
