//! Estimates the threshold for a cache's embedder from the scores that it gives to unrelated questions.

use serde::{Deserialize, Serialize};

use crate::base::codec::{CorruptionError, ensure};
use crate::base::{Score, estimate_buffer_bytes};

const DEFAULT_THRESHOLD: f32 = 0.93;
const MAX_THRESHOLD: f32 = 0.98;
/// The maximum number of scores that are kept.
const WINDOW_SIZE: usize = 128;
/// The minimum number of scores for an estimate.
const MIN_SCORE_COUNT: usize = 7;
/// A random pair with at least this score is a paraphrase, and is ignored.
const MIN_DUPLICATE_SCORE: f32 = 0.93;
/// The baseline of the embedders that `DEFAULT_THRESHOLD` is tuned for.
const TYPICAL_BASELINE: f32 = 0.3;
/// The threshold rises linearly with the baseline from `RAMP_START` to `RAMP_END`. A typical embedder reaches
/// `RAMP_START` on questions about one narrow topic.
const RAMP_START: f32 = 0.62;
const RAMP_END: f32 = 0.70;

/// A sliding window of the scores of random question pairs, and the threshold that follows from them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ThresholdEstimator {
    /// Cosines of random pairs in hundredths, oldest first.
    scores: Vec<u8>,
    /// The 10th percentile of `scores`. It is low for any mix of topics, unless the embedder scores all texts
    /// high.
    baseline: u8,
}

impl ThresholdEstimator {
    pub fn record_score(&mut self, score: Score) {
        if score.0 >= MIN_DUPLICATE_SCORE {
            return;
        }
        if self.scores.len() == WINDOW_SIZE {
            self.scores.drain(..WINDOW_SIZE / 8);
        }
        self.scores.push((score.0 * 100.0).round() as u8);
        let count = self.scores.len();
        if count == WINDOW_SIZE || (MIN_SCORE_COUNT..=WINDOW_SIZE - WINDOW_SIZE / 8).contains(&count) {
            let mut sorted = [0; WINDOW_SIZE];
            sorted[..count].copy_from_slice(&self.scores);
            self.baseline = *sorted[..count].select_nth_unstable(count / 10).1;
        }
    }

    /// The threshold at the same fraction of the range from `baseline` to 1 as `DEFAULT_THRESHOLD` is for a typical
    /// embedder.
    pub fn get_threshold(&self) -> Score {
        let baseline = f32::from(self.baseline) / 100.0;
        let scaled_threshold = (1.0
            - (1.0 - DEFAULT_THRESHOLD) * (1.0 - baseline) / (1.0 - TYPICAL_BASELINE))
            .min(MAX_THRESHOLD);
        let ramp_fraction = ((baseline - RAMP_START) / (RAMP_END - RAMP_START)).clamp(0.0, 1.0);
        // Rounds to a multiple of 0.005, so that the threshold does not change with every entry.
        Score(
            f32::from(
                ((DEFAULT_THRESHOLD + ramp_fraction * (scaled_threshold - DEFAULT_THRESHOLD)) * 200.0 + 0.5)
                    as u8,
            ) / 200.0,
        )
    }

    /// The factor that converts this embedder's cosine distances to those of a typical embedder.
    pub fn get_distance_scale(&self) -> f32 {
        (1.0 - DEFAULT_THRESHOLD) / (1.0 - self.get_threshold().0)
    }

    /// The mean score of two random entries, or `None` if there are too few scores.
    pub fn get_mean_score(&self) -> Option<Score> {
        let sum: u32 = self.scores.iter().map(|&score| u32::from(score)).sum();
        (self.scores.len() >= MIN_SCORE_COUNT).then(|| Score(sum as f32 / self.scores.len() as f32 / 100.0))
    }

    pub fn memory_usage(&self) -> usize {
        estimate_buffer_bytes(&self.scores)
    }

    pub fn validate(&self) -> Result<(), CorruptionError> {
        let score_count = self.scores.len();
        ensure!(
            score_count <= WINDOW_SIZE,
            "threshold score count is {score_count}, expected at most {WINDOW_SIZE}"
        );
        Ok(())
    }
}
