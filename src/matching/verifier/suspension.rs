//! Finds the groups whose answer seems to have changed, from a run of confident predictions that proved wrong.
//!
//! A suspended group serves no hit, so its lookups yield labels at once, and those either clear it or retrain the model.

use foldhash::HashMap;

use super::sample::{GroupLabel, TrainingSample};

/// A group is suspended while the negative log probability of its recent wrong labels is at least this.
const SUSPENSION_SCORE: f32 = 3.0;
/// Each right label subtracts `SUSPENSION_SCORE`, so three always clear a group.
const MAX_SCORE: f32 = 3.0 * SUSPENSION_SCORE;

/// The score of each group that has one, by the hash of its name.
#[derive(Default)]
pub struct SuspensionScores(HashMap<u16, f32>);

impl SuspensionScores {
    /// Adds the next newer label. Returns whether its group was suspended before it.
    pub fn record_label(&mut self, sample: &TrainingSample, label: &GroupLabel) -> bool {
        let old_score = self.0.remove(&label.measures.group_hash).unwrap_or(0.0);
        let score = if label.outcome.is_same {
            old_score - SUSPENSION_SCORE
        } else if sample.predicted_logit.to_f32() > 0.0 {
            (old_score - libm::logf(1.0 - sample.predicted_logit.to_probability())).min(MAX_SCORE)
        } else {
            old_score
        };
        if score > 0.0 {
            self.0.insert(label.measures.group_hash, score);
        }
        old_score >= SUSPENSION_SCORE
    }

    /// Returns the hashes of the suspended groups, sorted.
    pub fn into_suspended_groups(self) -> Box<[u16]> {
        let suspended = self.0.into_iter().filter(|&(_, score)| score >= SUSPENSION_SCORE);
        let mut hashes: Box<[u16]> = suspended.map(|(hash, _)| hash).collect();
        hashes.sort_unstable();
        hashes
    }
}
