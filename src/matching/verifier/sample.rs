//! The labeled examples on which the verifier trains. They are saved, so their layout is part of the format.

use serde::{Deserialize, Serialize};

use super::candidate::CandidateOutcome;
use super::features::{FeatureSummary, GroupMeasures, MAX_HASH_COUNT};
use super::logit::Logit;
use crate::base::codec::{CorruptionError, ensure};
use crate::base::estimate_allocation_bytes;

/// Whether serving a candidate was right. The first two variants are encoded as the `bool` of earlier formats.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum SampleLabel {
    /// A sampled verdict on a pair of questions.
    Different,
    Same,
    /// The outcome of a lookup that weighed its neighborhood.
    Group(GroupLabel),
}

/// What a sample from a neighborhood has in addition to the features of its pair.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct GroupLabel {
    pub outcome: CandidateLabel,
    pub measures: GroupMeasures,
}

/// Whether the candidate of a lookup among groups was right.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CandidateLabel {
    pub is_same: bool,
    /// Whether the lookup was one of the few would-be hits that are checked, and so stands for many.
    pub is_sampled_hit: bool,
    pub source: LabelSource,
}

/// Who said whether the candidate of a lookup was right.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LabelSource {
    /// The `GROUP` of the PUT that followed the miss.
    Put,
    Judge,
}

/// One label with its features.
#[derive(Clone, Serialize, Deserialize)]
pub struct TrainingSample {
    pub(super) candidate: CandidateOutcome,
    pub(super) label: SampleLabel,
    /// The model's prediction before it was trained on this sample.
    pub(super) predicted_logit: Logit,
    pub(super) dual_coefficient: i16,
    pub(super) summary: FeatureSummary,
    pub(super) hashes: Box<[u16]>,
}

impl TrainingSample {
    pub(super) fn is_same(&self) -> bool {
        match self.label {
            SampleLabel::Different => false,
            SampleLabel::Same => true,
            SampleLabel::Group(label) => label.outcome.is_same,
        }
    }

    pub(super) fn get_group_label(&self) -> Option<&GroupLabel> {
        if let SampleLabel::Group(label) = &self.label { Some(label) } else { None }
    }

    pub(super) fn get_group_measures(&self) -> Option<&GroupMeasures> {
        self.get_group_label().map(|label| &label.measures)
    }

    pub(super) fn get_hash_bytes(&self) -> usize {
        estimate_allocation_bytes(size_of_val(&*self.hashes))
    }

    pub(super) fn validate(&self) -> Result<(), CorruptionError> {
        let hash_count = self.hashes.len();
        ensure!(
            hash_count <= MAX_HASH_COUNT,
            "feature hash count of a verifier sample is {hash_count}, expected at most {MAX_HASH_COUNT}"
        );
        Ok(())
    }
}

/// A sample from a neighborhood, with the parameters that make every node train on it in the same way.
#[derive(Clone, Serialize, Deserialize)]
pub struct GroupSample {
    pub(super) sample: TrainingSample,
    /// The estimated fraction of labels that are wrong, in thousandths.
    pub(super) label_noise: u8,
    /// The number of samples that the cache's budget allows.
    pub(super) capacity: u16,
}

impl GroupSample {
    /// Checks the invariants of a deserialized sample.
    pub fn validate(&self) -> Result<(), CorruptionError> {
        ensure!(self.capacity > 0, "verifier sample capacity is 0, expected at least 1");
        self.sample.validate()
    }
}
