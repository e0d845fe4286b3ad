//! Chooses the minimum logit for serving a hit, from the predictions that the model made before each verdict.
//!
//! A *default hit* reaches the threshold and passes the guards, so it is served without a verifier. A *near
//! miss* scores between `min_threshold` and the threshold.

use std::collections::VecDeque;

use super::candidate::{BasisPoints, CandidateOutcome, GuardOutcome};
use super::logit::Logit;
use super::sample::TrainingSample;

/// With fewer sampled verdicts in the servable score range, the threshold alone decides.
const MIN_SAMPLE_COUNT: usize = 60;
/// The minimum total weight of the verdicts that justify a minimum logit, serving near misses, or overriding a
/// guard.
const MIN_SUPPORT: f32 = 20.0;
/// The weight of a verdict relative to the next newer one. It halves in 2,048 verdicts.
const WEIGHT_DECAY: f32 = 0.999_661_6;
/// How far below the lowest correct sample's score a near miss may be.
const SCORE_MARGIN: BasisPoints = 100;

/// The parts of a policy that a [`Calibration`] depends on.
#[derive(Clone, Copy, PartialEq)]
pub struct CalibrationTarget {
    pub threshold: BasisPoints,
    /// At most the threshold.
    pub min_threshold: BasisPoints,
    pub max_error: f32,
    pub are_guards_enabled: bool,
}

/// The parameters for serving hits that meet a [`CalibrationTarget`] on the samples.
#[derive(Clone, Copy)]
pub struct Calibration {
    /// The lowest logit at which the model approves a hit.
    pub min_logit: Logit,
    /// Whether default hits also need the model's approval.
    pub verifies_all_hits: bool,
    /// The lowest score that may be served.
    pub min_score: BasisPoints,
    /// Whether the model may override a guard failure that is not final.
    pub overrides_guards: bool,
    /// The fraction of wrong hits among the samples that would be served, or among the default hits if none
    /// would.
    pub error_rate: Option<f32>,
}

/// The total weight of some samples, and the weight of the wrong ones.
#[derive(Clone, Copy, Default)]
struct WeightedCounts {
    total: f32,
    wrong: f32,
}

impl WeightedCounts {
    fn add(&mut self, other: Self) {
        (self.total, self.wrong) = (self.total + other.total, self.wrong + other.wrong);
    }

    fn get_error_rate(self) -> Option<f32> {
        (self.total > 0.0).then(|| self.wrong / self.total)
    }

    /// Whether the estimated error rate is at most `max_error`, and at most 1.2 times that with two standard
    /// deviations added.
    fn meets_error_target(self, max_error: f32) -> bool {
        let (max_wrong, wrong) = (max_error * self.total, self.wrong + 0.5);
        // The decayed weights average about 0.6, which scales the variance of their sum.
        self.total >= MIN_SUPPORT
            && wrong <= max_wrong
            && wrong + 2.0 * (wrong * 0.6).sqrt() <= 1.2 * max_wrong
    }
}

impl CalibrationTarget {
    /// Whether `candidate` is served without a verifier.
    fn is_default_hit(&self, candidate: CandidateOutcome) -> bool {
        candidate.score >= self.threshold
            && (candidate.guard_outcome == GuardOutcome::Passed || !self.are_guards_enabled)
    }
}

/// Each sample from a verdict on a pair, with its decayed weight. `samples` is ordered newest first.
fn iter_weighted_samples(
    samples: &VecDeque<TrainingSample>,
) -> impl Iterator<Item = (&TrainingSample, WeightedCounts)> {
    samples.iter().filter(|sample| sample.get_group_label().is_none()).scan(1.0, |weight, sample| {
        *weight *= WEIGHT_DECAY;
        Some((sample, WeightedCounts { total: *weight, wrong: if sample.is_same() { 0.0 } else { *weight } }))
    })
}

/// The sample weights for the three kinds of candidate that can be served.
#[derive(Default)]
struct SampleStatistics {
    sample_count: usize,
    default_hits: WeightedCounts,
    /// The correct near misses that have a positive logit.
    near_misses: WeightedCounts,
    /// The overridable guard failures that have a positive logit.
    overridable: WeightedCounts,
    min_correct_score: BasisPoints,
}

impl SampleStatistics {
    fn from_samples(samples: &VecDeque<TrainingSample>, target: CalibrationTarget) -> Self {
        let mut statistics = Self { min_correct_score: target.threshold, ..Self::default() };
        for (sample, counts) in iter_weighted_samples(samples)
            .filter(|(sample, _)| sample.candidate.score >= target.min_threshold)
        {
            match sample.candidate.guard_outcome {
                _ if target.is_default_hit(sample.candidate) => statistics.default_hits.add(counts),
                GuardOutcome::Rejected if target.are_guards_enabled => continue,
                _ if sample.predicted_logit <= Logit::ZERO => {}
                GuardOutcome::Overridable if target.are_guards_enabled => statistics.overridable.add(counts),
                _ if sample.is_same() => {
                    statistics.near_misses.add(counts);
                    statistics.min_correct_score = statistics.min_correct_score.min(sample.candidate.score);
                }
                _ => {}
            }
            statistics.sample_count += 1;
        }
        statistics
    }
}

impl Calibration {
    pub fn new(samples: &VecDeque<TrainingSample>, target: CalibrationTarget) -> Self {
        let SampleStatistics { sample_count, default_hits, near_misses, overridable, min_correct_score } =
            SampleStatistics::from_samples(samples, target);
        if sample_count < MIN_SAMPLE_COUNT {
            return Self {
                min_logit: Logit::UNREACHABLE,
                verifies_all_hits: false,
                min_score: target.threshold,
                overrides_guards: false,
                error_rate: default_hits.get_error_rate(),
            };
        }
        let min_score = if near_misses.total >= MIN_SUPPORT {
            min_correct_score.saturating_sub(SCORE_MARGIN).max(target.min_threshold)
        } else {
            target.threshold
        };
        let overrides_guards =
            overridable.total >= MIN_SUPPORT && overridable.wrong * 2.0 < overridable.total;

        // Extras are the hits that only the verifier allows: near misses and overridden guard failures.
        let (mut extras_by_logit, mut all_by_logit) = (
            [WeightedCounts::default(); Logit::VALUE_COUNT],
            [WeightedCounts::default(); Logit::VALUE_COUNT],
        );
        for (sample, counts) in iter_weighted_samples(samples) {
            let (CandidateOutcome { score, guard_outcome }, logit_index) =
                (sample.candidate, usize::from(sample.predicted_logit.0));
            let passes_guards = !target.are_guards_enabled
                || guard_outcome == GuardOutcome::Passed
                || guard_outcome == GuardOutcome::Overridable && overrides_guards;
            if target.is_default_hit(sample.candidate) {
                all_by_logit[logit_index].add(counts);
            } else if passes_guards && score >= min_score && sample.predicted_logit > Logit::ZERO {
                all_by_logit[logit_index].add(counts);
                extras_by_logit[logit_index].add(counts);
            }
        }
        let verifying_all = find_min_logit(WeightedCounts::default(), &all_by_logit, target);
        let verifying_extras = find_min_logit(default_hits, &extras_by_logit, target);
        // Default hits are verified only if they exceed the error target, or exceed half of it and verifying
        // them lets more hits be served in total.
        let max_wrong = target.max_error * default_hits.total;
        let verifies_all_hits = default_hits.wrong > max_wrong
            || default_hits.wrong * 2.0 > max_wrong && verifying_all.1.total > verifying_extras.1.total;
        let (min_logit, served) = if verifies_all_hits { verifying_all } else { verifying_extras };
        Self {
            min_logit,
            verifies_all_hits,
            min_score,
            overrides_guards,
            error_rate: served.get_error_rate().or(default_hits.get_error_rate()),
        }
    }
}

/// The lowest logit that meets the error target when its samples are added to `served`, and the resulting
/// counts.
fn find_min_logit(
    mut served: WeightedCounts,
    counts_by_logit: &[WeightedCounts; Logit::VALUE_COUNT],
    target: CalibrationTarget,
) -> (Logit, WeightedCounts) {
    let mut best = (Logit::UNREACHABLE, served);
    for (logit_index, &counts) in counts_by_logit.iter().enumerate().rev() {
        served.add(counts);
        if served.meets_error_target(target.max_error) {
            best = (Logit(logit_index as u8), served);
        }
    }
    best
}
