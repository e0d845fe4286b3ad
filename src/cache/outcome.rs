//! The result of a lookup.

use strum::{IntoStaticStr, VariantArray};

use crate::base::{Score, Slot};
use crate::matching::{Logit, MissReason};

/// Whether a lookup found an answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Hit(Hit),
    Miss(MissReason),
}

/// What a lookup found, before anything is recorded.
pub(super) struct LookupResult {
    pub outcome: Outcome,
    /// The semantic candidate that was accepted, or else the best one that was rejected.
    pub candidate: Option<(Slot, Score)>,
    /// The verifier's prediction for that candidate, if its neighborhood decided.
    pub group_logit: Option<Logit>,
    /// The number of pairs dropped from the scope in which the outcome was decided.
    pub fallback_level: u8,
}

impl LookupResult {
    pub fn from_candidate(slot: Slot, score: Score, decision: Result<(), MissReason>) -> Self {
        let outcome =
            decision.map_or_else(Outcome::Miss, |()| Outcome::Hit(Hit::new(slot, Layer::Semantic, score)));
        Self { candidate: Some((slot, score)), ..outcome.into() }
    }
}

impl From<Outcome> for LookupResult {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, candidate: None, group_logit: None, fallback_level: 0 }
    }
}

/// The entry that answers a question.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hit {
    /// Valid until the next write to the cache, which may move entries.
    pub slot: Slot,
    pub layer: Layer,
    pub score: Score,
    /// The number of scope pairs that were dropped, if the lookup has `FALLBACK`.
    pub fallback_level: Option<u8>,
}

impl Hit {
    pub(super) fn new(slot: Slot, layer: Layer, score: Score) -> Self {
        Self { slot, layer, score, fallback_level: None }
    }
}

/// The stage of a lookup that found a hit. Counters are saved by variant index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Layer {
    /// The normalized question and the scope equal those of the entry.
    Exact,
    /// The same question was a semantic hit earlier.
    Alias,
    /// The vectors are similar, and the validator accepts the pair of questions.
    Semantic,
}

impl Layer {
    /// Returns the `layer` field of a reply.
    pub fn get_name(self) -> &'static str {
        self.into()
    }
}
