//! The score and the guard result of a candidate, which decide a lookup apart from the model.

use serde::{Deserialize, Serialize};

use crate::base::Score;
use crate::matching::guards::failure::GuardFailure;

/// A score in ten-thousandths.
pub type BasisPoints = u16;

pub fn to_basis_points(score: Score) -> BasisPoints {
    (score.0 * 10_000.0 + 0.5) as BasisPoints
}

/// The result of the guards for a pair.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum GuardOutcome {
    Passed,
    /// A guard failed, but the verifier may override it.
    Overridable,
    Rejected,
}

/// The score and guard result of a candidate.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct CandidateOutcome {
    pub score: BasisPoints,
    pub guard_outcome: GuardOutcome,
}

impl CandidateOutcome {
    pub fn new(score: Score, failure: Option<GuardFailure>) -> Self {
        let guard_outcome = failure.map_or(GuardOutcome::Passed, |failure| {
            if failure.is_final { GuardOutcome::Rejected } else { GuardOutcome::Overridable }
        });
        Self { score: to_basis_points(score), guard_outcome }
    }
}
