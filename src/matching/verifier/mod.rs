//! A model that predicts whether a hit is correct, trained on one cache's sampled verdicts and group labels.

pub mod calibration;
pub mod candidate;
mod error_curve;
pub mod features;
pub mod group_calibration;
pub mod logit;
mod model;
pub mod sample;
mod suspension;
mod weights;

use std::cell::{Cell, Ref, RefCell};

use serde::{Deserialize, Serialize};

use self::calibration::{Calibration, CalibrationTarget};
use self::candidate::CandidateOutcome;
use self::features::PairFeatures;
use self::group_calibration::{CONCLUSIVE_LABEL_COUNT, GroupCalibration};
use self::logit::Logit;
use self::model::{MAX_SAMPLE_COUNT, VerifierModel};
use self::sample::{CandidateLabel, GroupLabel, GroupSample, SampleLabel};
use crate::base::codec::CorruptionError;
use crate::base::estimate_allocation_bytes;

/// The group calibration changes once in this many samples, and reads this many of them.
const CALIBRATION_INTERVAL: u64 = 8;
const CALIBRATION_WINDOW: usize = 4096;

/// The model, and the calibration that converts its predictions to decisions.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Verifier {
    model: VerifierModel,
    /// The last calibration and its target. It is derived from the samples, so it is computed on demand and not
    /// saved.
    #[serde(skip)]
    calibration: Cell<Option<(CalibrationTarget, Calibration)>>,
    /// The same for groups, with its `max-error`. It is boxed, since most caches have none.
    #[serde(skip)]
    group_calibration: RefCell<Option<Box<(f32, GroupCalibration)>>>,
}

impl Verifier {
    pub fn add_sample(&mut self, features: &PairFeatures, candidate: CandidateOutcome, is_same: bool) {
        let label = if is_same { SampleLabel::Same } else { SampleLabel::Different };
        let sample = self.model.create_sample(features, candidate, label);
        let has_drifted = self.model.add_sample(sample, MAX_SAMPLE_COUNT, 0.0);
        self.calibration.set(None);
        self.expire_calibrations(has_drifted);
    }

    /// Returns `None` if `features` are not those of a neighborhood, or if `max_bytes` holds too few samples.
    pub fn create_group_sample(
        &self,
        features: &PairFeatures,
        candidate: CandidateOutcome,
        outcome: CandidateLabel,
        max_error: f32,
        max_bytes: usize,
    ) -> Option<GroupSample> {
        let capacity = VerifierModel::compute_capacity(max_bytes);
        let label = SampleLabel::Group(GroupLabel { outcome, measures: features.group_measures? });
        let calibration = self.get_group_calibration(max_error);
        let label_noise = if calibration.is_active { calibration.curve.estimate_noise() } else { 0.0 };
        (capacity >= CONCLUSIVE_LABEL_COUNT).then(|| GroupSample {
            sample: self.model.create_sample(features, candidate, label),
            label_noise: (label_noise * 1000.0) as u8,
            capacity: capacity as u16,
        })
    }

    /// Returns true if the model detected drift.
    pub fn add_group_sample(&mut self, GroupSample { sample, label_noise, capacity }: GroupSample) -> bool {
        let has_drifted = self.model.add_sample(sample, capacity.into(), f32::from(label_noise) / 1000.0);
        self.expire_calibrations(has_drifted);
        has_drifted
    }

    /// Drops the oldest samples until the model fits in `max_bytes`.
    pub fn trim_samples(&mut self, max_bytes: usize) {
        self.model.trim_samples(VerifierModel::compute_capacity(max_bytes));
        self.expire_calibrations(true);
    }

    fn expire_calibrations(&mut self, has_dropped_samples: bool) {
        if has_dropped_samples || self.model.get_total_sample_count().is_multiple_of(CALIBRATION_INTERVAL) {
            self.calibration.set(None);
            *self.group_calibration.get_mut() = None;
        }
    }

    pub fn get_group_calibration(&self, max_error: f32) -> Ref<'_, GroupCalibration> {
        let calibrate = || {
            // Skipping the samples since the last interval gives the same result whenever a node computes it.
            let (samples, total_count) = (self.model.get_samples(), self.model.get_total_sample_count());
            let window =
                samples.iter().skip((total_count % CALIBRATION_INTERVAL) as usize).take(CALIBRATION_WINDOW);
            Box::new((
                max_error,
                GroupCalibration::new(window, total_count > samples.len() as u64, max_error),
            ))
        };
        if self.group_calibration.borrow().as_ref().is_none_or(|cached| cached.0 != max_error) {
            self.group_calibration.replace(Some(calibrate()));
        }
        Ref::map(self.group_calibration.borrow(), |cached| &cached.as_ref().expect("it was just set").1)
    }

    /// Whether there is any sample, of either kind.
    pub fn has_samples(&self) -> bool {
        !self.model.get_samples().is_empty()
    }

    pub fn predict(&self, features: &PairFeatures) -> Logit {
        self.model.predict(features)
    }

    pub fn get_calibration(&self, target: CalibrationTarget) -> Calibration {
        if let Some((_, cached)) =
            self.calibration.get().filter(|(cached_target, _)| *cached_target == target)
        {
            return cached;
        }
        let calibration = Calibration::new(self.model.get_samples(), target);
        self.calibration.set(Some((target, calibration)));
        calibration
    }

    /// Returns the numbers of samples from pairs and from neighborhoods.
    pub fn count_samples(&self) -> (usize, usize) {
        let samples = self.model.get_samples();
        let group_count = samples.iter().filter(|sample| sample.get_group_label().is_some()).count();
        (samples.len() - group_count, group_count)
    }

    pub fn memory_usage(&self) -> usize {
        let calibration_bytes = if self.has_samples() { size_of::<(f32, GroupCalibration)>() } else { 0 };
        self.model.memory_usage() + estimate_allocation_bytes(calibration_bytes)
    }

    pub fn validate(&self) -> Result<(), CorruptionError> {
        self.model.validate()
    }
}
