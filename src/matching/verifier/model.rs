//! Logistic regression over the latest labels, trained by dual coordinate ascent.
//!
//! The weights are the sum of each sample's features times its dual coefficient. A training step updates one
//! coefficient, so there is no learning rate, and an expired sample is removed exactly. The weights are
//! integers, so every node computes the same ones, and they need not be saved.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::candidate::CandidateOutcome;
use super::features::{FEATURE_SCALE, MAX_HASH_COUNT, PairFeatures};
use super::logit::{Logit, sigmoid};
use super::sample::{SampleLabel, TrainingSample};
use super::weights::{
    COEFFICIENT_SCALE, FeatureView, INVERSE_L2, MAX_WEIGHT_COUNT, ModelWeights, WEIGHTS_PER_SAMPLE,
};
use crate::base::codec::{CorruptionError, ensure};
use crate::base::estimate_allocation_bytes;
use crate::text::combine_hashes;

pub const MAX_SAMPLE_COUNT: usize = 5120;
/// The number of earlier samples that are retrained with each new one.
const REPLAY_COUNT: u32 = 48;
/// The number of newer samples after which a sample has half its weight.
const HALF_LIFE: f32 = 8192.0;
/// The number of latest samples in which concept drift is measured.
const DRIFT_WINDOW: usize = 64;
/// Above this drift score, the samples outside the window are dropped. Stationary public data sets reached 11.
const MAX_DRIFT_SCORE: f32 = 14.0;

/// The training samples, and the weights that are derived from them.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "SavedModel")]
pub struct VerifierModel {
    /// Newest first.
    samples: VecDeque<TrainingSample>,
    /// The number of samples ever added. It seeds the choice of samples to replay.
    total_sample_count: u64,
    #[serde(skip)]
    weights: ModelWeights,
    #[serde(skip)]
    hash_bytes: usize,
}

/// The saved fields of [`VerifierModel`].
#[derive(Deserialize)]
struct SavedModel {
    samples: VecDeque<TrainingSample>,
    total_sample_count: u64,
}

impl From<SavedModel> for VerifierModel {
    fn from(SavedModel { samples, total_sample_count }: SavedModel) -> Self {
        let hash_bytes = samples.iter().map(TrainingSample::get_hash_bytes).sum();
        Self { weights: ModelWeights::from_samples(&samples), samples, total_sample_count, hash_bytes }
    }
}

impl VerifierModel {
    /// Newest first.
    pub fn get_samples(&self) -> &VecDeque<TrainingSample> {
        &self.samples
    }

    /// The number of samples ever added.
    pub fn get_total_sample_count(&self) -> u64 {
        self.total_sample_count
    }

    /// Returns the number of samples that fit in `max_bytes`, with their weights.
    pub fn compute_capacity(max_bytes: usize) -> usize {
        const SAMPLE_BYTES: usize =
            size_of::<TrainingSample>() + estimate_allocation_bytes(size_of::<[u16; MAX_HASH_COUNT]>());
        // The weights are rounded up to a power of two.
        let with_growing_weights = max_bytes / (SAMPLE_BYTES + 2 * WEIGHTS_PER_SAMPLE * size_of::<i32>());
        let with_all_weights = max_bytes.saturating_sub(MAX_WEIGHT_COUNT * size_of::<i32>()) / SAMPLE_BYTES;
        with_growing_weights.max(with_all_weights).min(MAX_SAMPLE_COUNT)
    }

    pub fn predict(&self, features: &PairFeatures) -> Logit {
        let features = FeatureView {
            summary: &features.summary,
            hashes: features.get_hashes(),
            group_measures: features.group_measures.as_ref(),
        };
        Logit::from_f32(self.weights.compute_logit(features))
    }

    /// Returns a sample that has the current prediction for `features`.
    pub fn create_sample(
        &self,
        features: &PairFeatures,
        candidate: CandidateOutcome,
        label: SampleLabel,
    ) -> TrainingSample {
        let (summary, hashes) = (features.summary, features.get_hashes().into());
        TrainingSample {
            candidate,
            label,
            predicted_logit: self.predict(features),
            dual_coefficient: 0,
            summary,
            hashes,
        }
    }

    /// Adds `sample` and trains. It keeps about `capacity` samples. `label_noise` is the fraction of the labels from
    /// neighborhoods that are wrong. Returns true if it detected drift.
    pub fn add_sample(&mut self, sample: TrainingSample, capacity: usize, label_noise: f32) -> bool {
        let capacity = capacity.min(MAX_SAMPLE_COUNT);
        // After the capacity is lowered, the excess is removed a few samples at a time.
        for _ in 0..(self.samples.len() + 1).saturating_sub(capacity).min(DRIFT_WINDOW) {
            let Some(oldest) = self.samples.pop_back() else { break };
            self.weights.add(FeatureView::from_sample(&oldest), -i32::from(oldest.dual_coefficient));
            self.hash_bytes -= oldest.get_hash_bytes();
        }
        if self.samples.len() == self.samples.capacity() {
            self.samples
                .reserve_exact(self.samples.len().min(capacity.saturating_sub(self.samples.len())).max(1));
        }
        self.hash_bytes += sample.get_hash_bytes();
        self.samples.push_front(TrainingSample { dual_coefficient: 0, ..sample });
        if self.weights.hashed_count() != ModelWeights::compute_hashed_count(self.samples.len()) {
            self.weights = ModelWeights::from_samples(&self.samples);
        }
        self.total_sample_count = self.total_sample_count.wrapping_add(1);
        let has_drifted =
            self.samples.len() > 2 * DRIFT_WINDOW && self.compute_drift_score() > MAX_DRIFT_SCORE;
        if has_drifted {
            self.reset_to_drift_window();
        }
        self.train_sample(0, label_noise);
        for replay in 0..REPLAY_COUNT {
            // Squaring favors recent samples, which have had the fewest training steps.
            let fraction = (combine_hashes(self.total_sample_count, replay) >> 40) as f32 / (1 << 24) as f32;
            let age = (fraction * fraction * self.samples.len() as f32) as usize;
            self.train_sample(age.min(self.samples.len() - 1), label_noise);
        }
        has_drifted
    }

    /// Keeps the newest `capacity` samples, and frees the memory of the others.
    pub fn trim_samples(&mut self, capacity: usize) {
        self.samples.truncate(capacity);
        self.samples.shrink_to_fit();
        *self = SavedModel {
            samples: std::mem::take(&mut self.samples),
            total_sample_count: self.total_sample_count,
        }
        .into();
    }

    /// The squared error of the predictions in the drift window, minus its expected value.
    fn compute_drift_score(&self) -> f32 {
        let get_excess_error = |sample: &TrainingSample| {
            let probability = sample.predicted_logit.to_probability();
            let error = f32::from(sample.is_same()) - probability;
            error * error - probability * (1.0 - probability)
        };
        self.samples.iter().take(DRIFT_WINDOW).map(get_excess_error).sum()
    }

    /// Drops the samples outside the drift window, and resets the predictions and coefficients of the others.
    fn reset_to_drift_window(&mut self) {
        let reset_sample =
            |sample| TrainingSample { predicted_logit: Logit::ZERO, dual_coefficient: 0, ..sample };
        let samples = self.samples.drain(..DRIFT_WINDOW).map(reset_sample).collect();
        *self = SavedModel { samples, total_sample_count: self.total_sample_count }.into();
    }

    /// Moves the dual coefficient of the sample at index `age` toward its prediction error, accounting for the
    /// effect of that update on the error.
    fn train_sample(&mut self, age: usize, label_noise: f32) {
        let sample = &mut self.samples[age];
        let recency = libm::exp2f(-(age as f32) / HALF_LIFE);
        let features = FeatureView::from_sample(sample);
        let logit = self.weights.compute_logit(features);
        let dense_squared_norm: i32 = features.iter_dense().map(|(_, value)| value * value).sum();
        let hashed_squared_norm: i32 =
            features.iter_hashed().map(|(group, value)| group.len() as i32 * value * value).sum();
        let leverage =
            INVERSE_L2 * (dense_squared_norm + hashed_squared_norm) as f32 / (FEATURE_SCALE * FEATURE_SCALE);
        let target = match sample.label {
            SampleLabel::Group(_) => compute_posterior(sigmoid(logit), sample.is_same(), label_noise),
            _ => f32::from(sample.is_same()),
        };
        let old_coefficient = f32::from(sample.dual_coefficient) / COEFFICIENT_SCALE;
        let mut dual_coefficient = old_coefficient;
        for _ in 0..3 {
            let probability = sigmoid(logit + (dual_coefficient - old_coefficient) * leverage);
            dual_coefficient +=
                (recency * (target - probability) - dual_coefficient) / (1.0 + recency * leverage / 4.0);
        }
        let dual_coefficient = (dual_coefficient * COEFFICIENT_SCALE).round() as i16;
        let delta = i32::from(dual_coefficient)
            - i32::from(std::mem::replace(&mut sample.dual_coefficient, dual_coefficient));
        self.weights.add(FeatureView::from_sample(sample), delta);
    }

    pub fn memory_usage(&self) -> usize {
        estimate_allocation_bytes(self.samples.capacity() * size_of::<TrainingSample>())
            + self.hash_bytes
            + self.weights.memory_usage()
    }

    pub fn validate(&self) -> Result<(), CorruptionError> {
        let sample_count = self.samples.len();
        ensure!(
            sample_count <= MAX_SAMPLE_COUNT,
            "verifier sample count is {sample_count}, expected at most {MAX_SAMPLE_COUNT}"
        );
        self.samples.iter().try_for_each(TrainingSample::validate)
    }
}

/// Returns the probability that a candidate is right, given the `prior` and a label that is wrong at the rate `noise`.
fn compute_posterior(prior: f32, is_labeled_same: bool, noise: f32) -> f32 {
    let likelihood = if is_labeled_same { 1.0 - noise } else { noise };
    let prior = prior.clamp(1e-4, 1.0 - 1e-4);
    prior * likelihood / (prior * likelihood + (1.0 - prior) * (1.0 - likelihood))
}
