//! The settings that control matching, and the feedback record.

use serde::{Deserialize, Serialize};

use super::custom_terms::CustomTerms;
use crate::base::Score;

/// The values of the `guards` setting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GuardMode {
    /// Guards reject nothing.
    No,
    /// Guards reject the pairs that they detect a difference in.
    Yes,
    /// As `Yes`, and a question that contains a number matches only exactly.
    Strict,
}

/// The settings of one cache that decide which semantic matches are served.
#[derive(Clone, Debug)]
pub struct MatchPolicy {
    /// The minimum score of a hit. With `None` it is estimated for the cache's embedder.
    pub threshold: Option<Score>,
    /// The lowest value to which feedback may lower the threshold. With `None`, feedback only rejects hits.
    pub min_threshold: Option<Score>,
    /// The maximum fraction of served hits that may be wrong.
    pub max_error: f32,
    /// Whether the guards apply.
    pub guard_mode: GuardMode,
    /// Additional names and opposites for the guards.
    pub custom_terms: CustomTerms,
}

/// One item of feedback on a pair of questions.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Verdict<'a> {
    /// Whether one answer is correct for both questions.
    pub is_same: bool,
    /// The question of the lookup.
    pub asked: &'a str,
    /// The question of the entry.
    pub stored: &'a str,
    /// The similarity of their vectors.
    pub score: Score,
    /// Whether the pair was chosen at random, so that it can be used to estimate the error rate.
    pub is_sampled: bool,
}
