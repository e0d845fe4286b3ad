//! The rules that decide whether a stored question may answer a different question.

use super::config::Config;
use super::query::PreparedQuery;
use crate::base::Score;
use crate::matching::{GroupCandidate, GuardMode, Logit, MatchValidator, MissReason};
use crate::text::Question;

/// The number of nearest entries or leases that a lookup verifies.
pub const MAX_CANDIDATES: usize = 8;

/// The validator of a cache, combined with the settings that it runs under.
#[derive(Clone, Copy)]
pub struct MatchRules<'a> {
    config: &'a Config,
    validator: &'a MatchValidator,
}

impl<'a> MatchRules<'a> {
    pub fn new(config: &'a Config, validator: &'a MatchValidator) -> Self {
        Self { config, validator }
    }

    /// Checks that `query` may be matched semantically at all.
    pub fn check_eligibility(self, query: &PreparedQuery) -> Result<(), MissReason> {
        if self.config.get_settings().rejects_personal_in(query.scope) && query.question.is_personal() {
            Err(MissReason::Personal)
        } else if query.question.may_be_truncated() {
            Err(MissReason::TooLong)
        } else if self.is_strict() && query.question.has_number() {
            Err(MissReason::Number)
        } else {
            Ok(())
        }
    }

    /// Checks that the answer to `stored_question`, whose similarity to `query` is `score`, also answers `query`.
    pub fn verify_match(
        self,
        query: &PreparedQuery,
        stored_question: &str,
        score: Score,
    ) -> Result<(), MissReason> {
        let policy = self.config.get_match_policy();
        self.validator.verify_match(policy, query.threshold, &query.question, stored_question, score)?;
        self.check_stored_numbers(stored_question)
    }

    /// Checks that the labels allow `candidate`, whose question is `stored_question`, to answer `query`.
    pub fn verify_group_candidate(
        self,
        query: &PreparedQuery,
        candidate: &GroupCandidate,
        stored_question: &str,
    ) -> Result<(), MissReason> {
        self.validator.verify_group_candidate(self.config.get_match_policy(), query.threshold, candidate)?;
        self.check_stored_numbers(stored_question)
    }

    /// Whether a candidate with `logit` is still served.
    pub fn accepts_group_logit(self, logit: Logit) -> bool {
        logit >= self.validator.get_group_status(self.config.get_match_policy()).min_logit
    }

    fn check_stored_numbers(self, stored_question: &str) -> Result<(), MissReason> {
        (!self.is_strict() || !Question::new(stored_question).has_number()).ok_or(MissReason::Number)
    }

    /// Runs [`Self::check_eligibility`] and then [`Self::verify_match`].
    pub fn verify_eligible_match(
        self,
        query: &PreparedQuery,
        stored_question: &str,
        score: Score,
    ) -> Result<(), MissReason> {
        self.check_eligibility(query)?;
        self.verify_match(query, stored_question, score)
    }

    /// Whether `stored_question` is unrelated to `query` although `score` is that of a match.
    pub fn is_collision(self, query: &PreparedQuery, stored_question: &str, score: Score) -> bool {
        self.validator.is_vector_collision(
            self.config.get_match_policy(),
            &query.question,
            stored_question,
            score,
        )
    }

    /// Returns the score below which [`Self::verify_match`] rejects every candidate.
    pub fn get_min_score(self, query: &PreparedQuery) -> Score {
        self.validator.get_min_score(self.config.get_match_policy(), query.threshold)
    }

    /// Hashes every input of [`Self::verify_eligible_match`] except the two questions and their score. An alias
    /// needs no new verification while this hash is unchanged.
    pub fn compute_hash(self, query: &PreparedQuery) -> u32 {
        let inputs = [
            self.config.get_version(),
            self.validator.get_generation(),
            self.get_min_score(query).0.to_bits(),
            u32::from(query.threshold.is_some()),
            if self.validator.has_labels() {
                self.validator.hash_group_status(self.config.get_match_policy())
            } else {
                0
            },
        ];
        inputs.iter().fold(0, |hash: u32, input| (hash ^ input).wrapping_mul(0x9e37_79b1).rotate_left(15))
    }

    fn is_strict(self) -> bool {
        self.config.get_match_policy().guard_mode == GuardMode::Strict
    }
}
