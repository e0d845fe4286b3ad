//! Chooses the minimum logit for serving a member of a group, from the labels of earlier lookups.
//!
//! Nearly all labels are from misses, and few are from hits. So the error of hits is not counted as in
//! `calibration.rs`, but read from a curve that is fitted to both.

use super::candidate::{BasisPoints, GuardOutcome};
use super::error_curve::{ErrorCurve, LabelBin};
use super::logit::Logit;
use super::sample::{GroupLabel, LabelSource, TrainingSample};
use super::suspension::SuspensionScores;

/// The fraction of would-be hits that are checked.
pub const HIT_SAMPLING_RATE: f32 = 0.03;
/// Only predictions above this are fitted, since the curve has another shape where no hit is served.
const MIN_FITTED_LOGIT: Logit = Logit(Logit::ZERO.0 + 8);
/// The number of adjacent logit values in one bin.
const BIN_WIDTH: usize = 4;
/// The minimum number of fitted labels for serving any hit.
const MIN_FITTED_COUNT: usize = 40;
/// With this many labels, too few fitted ones show that no hit is safe.
pub const CONCLUSIVE_LABEL_COUNT: usize = 256;
/// The minimum number of labels on confident predictions for overruling a guard.
const MIN_OVERRULE_COUNT: f32 = 20.0;
/// A guard is overruled only while the error of such hits is at most this multiple of `max-error`.
const MAX_OVERRULED_ERROR_RATIO: f32 = 3.5;
/// No hit is served whose own error exceeds `max-error` by more than this factor.
const MAX_MARGINAL_ERROR_RATIO: f32 = 5.5;
/// The numbers of newer labels after which one has half its weight: in the curve, and in the mix of lookups.
const LABEL_HALF_LIFE: f32 = 4096.0;
const LOOKUP_HALF_LIFE: f32 = 1024.0;
/// How far below the lowest score that has proved right a hit may be.
const SCORE_MARGIN: BasisPoints = 100;

/// What the labels of neighborhoods allow under one `max-error`.
#[derive(Clone)]
pub struct GroupCalibration {
    /// Whether the verifier decides lookups among groups, instead of the threshold.
    pub is_active: bool,
    /// Whether the latest labels include one from a PUT.
    pub has_put_labels: bool,
    pub min_logit: Logit,
    pub min_score: BasisPoints,
    /// Whether the model may override a guard failure that is not final.
    pub overrides_guards: bool,
    /// The estimated fraction of wrong hits among those served, or `None` if none is served.
    pub error_rate: Option<f32>,
    pub curve: ErrorCurve,
    /// The sorted hashes of the groups that serve no hit.
    pub suspended_groups: Box<[u16]>,
}

/// The labels, summed by their predicted logit.
struct LabelHistogram {
    bins: [LabelBin; Logit::VALUE_COUNT / BIN_WIDTH],
    /// The relative number of recent lookups at each logit.
    lookup_weights: [f32; Logit::VALUE_COUNT],
}

impl GroupCalibration {
    /// `samples` is ordered newest first. `has_lost_samples` is true if older ones were dropped.
    pub fn new<'a>(
        samples: impl DoubleEndedIterator<Item = &'a TrainingSample> + Clone,
        has_lost_samples: bool,
        max_error: f32,
    ) -> Self {
        let labels = samples.filter_map(|sample| Some((sample, sample.get_group_label()?)));
        let fitted_labels = labels.clone().filter(|(sample, _)| sample.predicted_logit >= MIN_FITTED_LOGIT);
        // The labels of a suspended group show a change. In the curve they would pass for noise.
        let (mut scores, mut ordinary_labels) = (SuspensionScores::default(), Vec::new());
        ordinary_labels
            .extend(labels.clone().rev().filter(|(sample, label)| !scores.record_label(sample, label)));
        let histogram = LabelHistogram::from_labels(ordinary_labels.into_iter().rev());
        let curve = histogram.fit_curve();
        let (label_count, has_support) =
            (labels.clone().count(), fitted_labels.clone().nth(MIN_FITTED_COUNT - 1).is_some());
        let (min_logit, error_rate) =
            has_support.then(|| histogram.find_min_logit(&curve, max_error)).flatten().unzip();
        let min_logit = min_logit.unwrap_or(Logit::UNREACHABLE);

        // If every lookup has the same best group, its labels cannot show where a group ends.
        let first_group = labels.clone().next().map(|(_, label)| label.measures.group_hash);
        let has_several_groups =
            labels.clone().any(|(_, label)| Some(label.measures.group_hash) != first_group);
        let correct_samples = fitted_labels.clone().filter(|(_, label)| label.outcome.is_same);
        let min_correct_score = correct_samples.map(|(sample, _)| sample.candidate.score).min();
        let overridable = fitted_labels.filter(|(sample, _)| {
            sample.candidate.guard_outcome == GuardOutcome::Overridable && sample.predicted_logit >= min_logit
        });
        let (overridable_count, wrong_count) = overridable.fold((0.0, 0.0), |(total, wrong), (_, label)| {
            (total + 1.0, wrong + f32::from(!label.outcome.is_same))
        });
        let max_wrong_fraction = curve.estimate_noise() + MAX_OVERRULED_ERROR_RATIO * max_error;
        Self {
            is_active: has_several_groups
                && (has_support || has_lost_samples || label_count >= CONCLUSIVE_LABEL_COUNT),
            has_put_labels: labels
                .take(CONCLUSIVE_LABEL_COUNT)
                .any(|(_, label)| label.outcome.source == LabelSource::Put),
            min_logit,
            min_score: min_correct_score.unwrap_or(BasisPoints::MAX).saturating_sub(SCORE_MARGIN),
            overrides_guards: overridable_count >= MIN_OVERRULE_COUNT
                && wrong_count <= max_wrong_fraction * overridable_count,
            error_rate,
            curve,
            suspended_groups: scores.into_suspended_groups(),
        }
    }
}

impl LabelHistogram {
    fn from_labels<'a>(labels: impl Iterator<Item = (&'a TrainingSample, &'a GroupLabel)>) -> Self {
        let mut histogram = Self { bins: [LabelBin::default(); _], lookup_weights: [0.0; _] };
        let (mut label_weight, mut lookup_weight) = (1.0, 1.0);
        let (label_decay, lookup_decay) =
            (libm::exp2f(-1.0 / LABEL_HALF_LIFE), libm::exp2f(-1.0 / LOOKUP_HALF_LIFE));
        for (sample, label) in labels {
            let logit_index = usize::from(sample.predicted_logit.0);
            // Sampling depends only on the logit, so the curve needs no correction for it.
            let bin = &mut histogram.bins[logit_index / BIN_WIDTH];
            bin.total_weight += label_weight;
            bin.wrong_weight += if label.outcome.is_same { 0.0 } else { label_weight };
            histogram.lookup_weights[logit_index] +=
                if label.outcome.is_sampled_hit { lookup_weight / HIT_SAMPLING_RATE } else { lookup_weight };
            (label_weight, lookup_weight) = (label_weight * label_decay, lookup_weight * lookup_decay);
        }
        histogram
    }

    fn fit_curve(&self) -> ErrorCurve {
        let bins = self.bins.iter().enumerate().skip(usize::from(MIN_FITTED_LOGIT.0) / BIN_WIDTH);
        let locate_bin = |(index, bin): (usize, &LabelBin)| LabelBin {
            logit: Logit((index * BIN_WIDTH + BIN_WIDTH / 2) as u8).to_f32(),
            ..*bin
        };
        ErrorCurve::from_bins(
            &bins.filter(|(_, bin)| bin.total_weight > 0.0).map(locate_bin).collect::<Vec<_>>(),
        )
    }

    /// Returns the lowest logit at which the hits meet `max_error`, with their estimated error.
    fn find_min_logit(&self, curve: &ErrorCurve, max_error: f32) -> Option<(Logit, f32)> {
        let (mut served_weight, mut wrong_weight, mut best) = (0.0, 0.0, None);
        for logit in (MIN_FITTED_LOGIT.0..Logit::UNREACHABLE.0).rev().map(Logit) {
            let lookup_weight = self.lookup_weights[usize::from(logit.0)];
            if lookup_weight == 0.0 {
                continue;
            }
            let error = curve.estimate_error(logit.to_f32() + 1.0 / 32.0);
            (served_weight, wrong_weight) =
                (served_weight + lookup_weight, wrong_weight + lookup_weight * error);
            if error > MAX_MARGINAL_ERROR_RATIO * max_error || wrong_weight > max_error * served_weight {
                break;
            }
            best = Some((logit, wrong_weight / served_weight));
        }
        best
    }
}
