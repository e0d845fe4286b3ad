//! The per-cache state that decides whether a semantic match is served.

use serde::{Deserialize, Serialize};
use unicode_script::Script;

use super::collision_monitor::CollisionMonitor;
use super::document_frequencies::DocumentFrequencies;
use super::guards::unreadable::{IDENTICAL_SCORE, is_vector_collision};
use super::guards::{may_approve, run_guards};
use super::pair::QuestionPair;
use super::pair_set::PairSet;
use super::policy::{GuardMode, MatchPolicy, Verdict};
use super::reason::MissReason;
use super::threshold::ThresholdEstimator;
use super::verifier::Verifier;
use super::verifier::calibration::{Calibration, CalibrationTarget};
use super::verifier::candidate::{CandidateOutcome, to_basis_points};
use super::verifier::features::PairFeatures;
use super::verifier::logit::Logit;
use crate::base::Score;
use crate::base::codec::{CorruptionError, encode};
use crate::text::{Digest, ParsedQuestion, Question, detect_script, is_long};

/// A verdict with a lower score does not train the verifier, unless the policy's threshold is lower too.
const MIN_TRAINING_SCORE: f32 = 0.75;

/// Verifies the semantic matches of one cache, and learns from its entries and its feedback.
///
/// Every decision is a function of the policy and the preceding calls, so nodes that apply the same calls agree.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct MatchValidator {
    pub(super) frequencies: DocumentFrequencies,
    threshold_estimator: ThresholdEstimator,
    /// The pairs that a verdict has called different.
    pub(super) blocked_pairs: PairSet,
    pub(super) verifier: Verifier,
    /// The pairs that a verdict has called the same.
    approved_pairs: PairSet,
    #[serde(skip)]
    generation: u32,
    #[serde(skip)]
    collision_monitor: CollisionMonitor,
}

/// The fields of [`MatchValidator`] that format 1 saved.
#[derive(Serialize, Deserialize)]
pub struct MatchValidatorFormat1(DocumentFrequencies, ThresholdEstimator, PairSet, Verifier);

impl From<MatchValidatorFormat1> for MatchValidator {
    fn from(saved: MatchValidatorFormat1) -> Self {
        let MatchValidatorFormat1(frequencies, threshold_estimator, blocked_pairs, verifier) = saved;
        Self { frequencies, threshold_estimator, blocked_pairs, verifier, ..Self::default() }
    }
}

impl MatchValidator {
    /// Returns `Ok` if the entry for `stored`, whose vector has similarity `score`, may be served for `asked`.
    /// `explicit_threshold` is the command's own threshold, which replaces the policy's.
    pub fn verify_match(
        &self,
        policy: &MatchPolicy,
        explicit_threshold: Option<Score>,
        asked: &Question,
        stored: &str,
        score: Score,
    ) -> Result<(), MissReason> {
        if self.is_approved(policy, asked, stored)
            && explicit_threshold.is_none_or(|minimum| score >= minimum)
        {
            return Ok(());
        }
        (score >= self.get_min_score(policy, explicit_threshold) && !is_long(stored))
            .ok_or(MissReason::NoMatch)?;
        let asked = self.check_readable(policy, asked)?;
        let stored = ParsedQuestion::new(stored);
        if self.blocked_pairs.contains(asked, &stored) {
            return Err(MissReason::Blocked);
        }
        let (pair, calibration) = (QuestionPair::new(asked, &stored), self.get_calibration(policy));
        let failure = run_guards(&pair, score, &policy.custom_terms, &self.frequencies);
        // In format 2, only this exemption was saved, without the hashes that `has_approved_pair` looks for.
        let is_approved = |reason| reason == MissReason::Word && self.approved_pairs.contains(asked, &stored);
        let blocking_failure =
            failure.filter(|failure| policy.guard_mode != GuardMode::No && !is_approved(failure.reason));
        if let Some(failure) =
            blocking_failure.filter(|failure| failure.is_final || !calibration.overrides_guards)
        {
            return Err(failure.reason);
        }
        // A match that would miss without the verifier also needs a positive logit.
        let needs_verifier = blocking_failure.is_some()
            || score < explicit_threshold.unwrap_or_else(|| self.get_threshold(policy));
        if !needs_verifier && !calibration.verifies_all_hits {
            return Ok(());
        }
        let logit = self.verifier.predict(&PairFeatures::new(&pair, score, failure, &self.frequencies));
        if logit >= calibration.min_logit && (logit > Logit::ZERO || !needs_verifier) {
            Ok(())
        } else {
            Err(blocking_failure.map_or(MissReason::Verifier, |failure| failure.reason))
        }
    }

    /// Returns the parsed question, unless it is long or the cache's embedder cannot read its script.
    pub(super) fn check_readable<'a, 'question>(
        &self,
        policy: &MatchPolicy,
        asked: &'a Question<'question>,
    ) -> Result<&'a ParsedQuestion<'question>, MissReason> {
        let asked = asked.get_parsed().ok_or(MissReason::NoMatch)?;
        let is_unreadable = self.collision_monitor.has_unreadable_embedder()
            && policy.guard_mode != GuardMode::No
            && detect_script(asked) != Script::Latin;
        if is_unreadable { Err(MissReason::Unreadable) } else { Ok(asked) }
    }

    /// Whether a verdict may have called `asked` the same as another question.
    pub fn has_approved_pair(&self, asked: &Question) -> bool {
        !self.approved_pairs.is_empty()
            && asked.get_parsed().is_some_and(|asked| self.approved_pairs.contains_question(asked))
    }

    /// Whether a verdict has called the two questions the same, and no guard that it cannot overrule rejects them.
    pub fn is_approved(&self, policy: &MatchPolicy, asked: &Question, stored: &str) -> bool {
        let is_approved = |asked| {
            let stored = ParsedQuestion::new(stored);
            self.approved_pairs.contains(asked, &stored)
                && (policy.guard_mode == GuardMode::No
                    || may_approve(&QuestionPair::new(asked, &stored), &policy.custom_terms))
        };
        self.has_approved_pair(asked) && !is_long(stored) && asked.get_parsed().is_some_and(is_approved)
    }

    /// The factor that converts this embedder's cosine distances to those of a typical embedder.
    pub fn get_distance_scale(&self) -> f32 {
        self.threshold_estimator.get_distance_scale()
    }

    /// The mean score of two random entries, or `None` if the cache has had too few.
    pub fn get_mean_score(&self) -> Option<Score> {
        self.threshold_estimator.get_mean_score()
    }

    /// Whether the verifier has any label.
    pub fn has_labels(&self) -> bool {
        self.verifier.has_samples()
    }

    /// Records whether the best candidate for a non-Latin question shows that the embedder cannot read it.
    pub fn record_candidate(&mut self, policy: &MatchPolicy, asked: &Question, stored: &str, score: Score) {
        if asked.get_parsed().is_some_and(|asked| detect_script(asked) != Script::Latin) {
            let is_collision =
                score >= IDENTICAL_SCORE && self.is_vector_collision(policy, asked, stored, score);
            let was_unreadable = self.collision_monitor.has_unreadable_embedder();
            self.collision_monitor.record_lookup(is_collision);
            if self.collision_monitor.has_unreadable_embedder() != was_unreadable {
                self.increment_generation();
            }
        }
    }

    /// Whether `stored` scores as a match for `asked` only because the embedder has no tokens for their script.
    pub fn is_vector_collision(
        &self,
        policy: &MatchPolicy,
        asked: &Question,
        stored: &str,
        score: Score,
    ) -> bool {
        let can_collide = policy.guard_mode != GuardMode::No && score >= self.get_threshold(policy);
        let asked =
            asked.get_parsed().filter(|asked| can_collide && !asked.text.is_ascii() && !stored.is_ascii());
        asked.is_some_and(|asked| {
            !is_long(stored)
                && is_vector_collision(&QuestionPair::new(asked, &ParsedQuestion::new(stored)), score)
        })
    }

    /// The threshold of `policy`, or else the estimate for the cache's embedder.
    pub fn get_threshold(&self, policy: &MatchPolicy) -> Score {
        policy.threshold.unwrap_or_else(|| self.threshold_estimator.get_threshold())
    }

    /// The lowest score that can be served: `explicit_threshold` if given, or else the threshold as far as
    /// feedback has lowered it.
    pub fn get_min_score(&self, policy: &MatchPolicy, explicit_threshold: Option<Score>) -> Score {
        explicit_threshold.unwrap_or_else(|| {
            let (threshold, min_score) = (self.get_threshold(policy), self.get_calibration(policy).min_score);
            match policy.min_threshold {
                Some(min_threshold) if min_score < to_basis_points(threshold) => {
                    Score((f32::from(min_score) / 10_000.0).max(min_threshold.0))
                }
                _ => threshold,
            }
        })
    }

    /// The estimated fraction of served hits that are wrong, and the number of labels behind it.
    pub fn get_error_rate(&self, policy: &MatchPolicy) -> (Option<f32>, usize) {
        let (pair_count, group_count) = self.verifier.count_samples();
        if group_count > 0 && self.get_group_status(policy).is_active {
            (self.get_group_status(policy).error_rate, group_count)
        } else {
            (self.get_calibration(policy).error_rate, pair_count)
        }
    }

    /// The number of labels from groups and from the judge that the verifier holds.
    pub fn count_group_labels(&self) -> usize {
        self.verifier.count_samples().1
    }

    fn get_calibration(&self, policy: &MatchPolicy) -> Calibration {
        let threshold = to_basis_points(self.get_threshold(policy));
        self.verifier.get_calibration(CalibrationTarget {
            threshold,
            min_threshold: policy.min_threshold.map_or(threshold, to_basis_points).min(threshold),
            max_error: policy.max_error,
            are_guards_enabled: policy.guard_mode != GuardMode::No,
        })
    }

    /// Records a new entry that has a vector. `random_pair_score` is its similarity to a randomly chosen entry.
    pub fn record_stored_question(&mut self, question: &Question, random_pair_score: Option<Score>) {
        if let Some(parsed) = question.get_parsed() {
            self.frequencies.record_question(parsed);
        }
        let previous_threshold = self.threshold_estimator.get_threshold();
        if let Some(score) = random_pair_score {
            self.threshold_estimator.record_score(score);
        }
        if self.frequencies.is_generation_boundary()
            || self.threshold_estimator.get_threshold() != previous_threshold
        {
            self.increment_generation();
        }
    }

    /// Resizes the document frequencies for a cache of `entry_count` entries. Call it whenever that count
    /// changes.
    pub fn resize_for_entries(&mut self, entry_count: usize) {
        if self.frequencies.resize_for_entries(entry_count) {
            self.increment_generation();
        }
    }

    /// Blocks or approves the pair of `verdict`. Only a sampled verdict trains the verifier, since the others
    /// are mostly reports of wrong hits.
    pub fn record_verdict(&mut self, policy: &MatchPolicy, verdict: &Verdict) {
        if is_long(verdict.asked) || is_long(verdict.stored) {
            return;
        }
        let (asked, stored) = (ParsedQuestion::new(verdict.asked), ParsedQuestion::new(verdict.stored));
        let pair = QuestionPair::new(&asked, &stored);
        let failure = run_guards(&pair, verdict.score, &policy.custom_terms, &self.frequencies);
        if verdict.is_same {
            self.blocked_pairs.remove(&asked, &stored);
            self.approved_pairs.insert(&asked, &stored, verdict.is_sampled);
        } else {
            self.approved_pairs.remove(&asked, &stored);
            self.blocked_pairs.insert(&asked, &stored, verdict.is_sampled);
        }
        let min_training_score = [policy.threshold, policy.min_threshold]
            .iter()
            .flatten()
            .fold(MIN_TRAINING_SCORE, |minimum, score| minimum.min(score.0));
        if verdict.is_sampled && verdict.score.0 >= min_training_score {
            let features = PairFeatures::new(&pair, verdict.score, failure, &self.frequencies);
            self.verifier.add_sample(
                &features,
                CandidateOutcome::new(verdict.score, failure),
                verdict.is_same,
            );
        }
        self.increment_generation();
    }

    /// Discards all state that was learned from verdicts.
    pub fn reset_feedback(&mut self) {
        (self.blocked_pairs, self.approved_pairs, self.verifier) = Default::default();
        self.increment_generation();
    }

    /// Discards all state that was learned from scores. Blocked pairs are kept, since they do not depend on the
    /// embedder.
    pub fn reset_embedder_state(&mut self) {
        (self.threshold_estimator, self.verifier, self.collision_monitor) = Default::default();
        self.increment_generation();
    }

    /// A counter that changes whenever [`Self::verify_match`] may give a different result under the same policy.
    /// Document frequencies change with every entry, but after the first 200 they increment it only once in 64.
    pub fn get_generation(&self) -> u32 {
        self.generation
    }

    pub(super) fn increment_generation(&mut self) {
        self.generation = self.generation.wrapping_add(1);
    }

    /// The estimated heap size in bytes.
    pub fn memory_usage(&self) -> usize {
        self.frequencies.memory_usage() + self.threshold_estimator.memory_usage() + self.measure_feedback()
    }

    /// The part of [`Self::memory_usage`] that verdicts and labels take.
    pub fn measure_feedback(&self) -> usize {
        self.blocked_pairs.memory_usage() + self.approved_pairs.memory_usage() + self.verifier.memory_usage()
    }

    /// Drops the oldest feedback, so that the rest takes less than `max_bytes`. Blocked pairs have priority, since
    /// they prevent wrong hits.
    pub fn trim_feedback(&mut self, max_bytes: usize) {
        self.blocked_pairs.trim_pairs(max_bytes / 4);
        self.approved_pairs.trim_pairs(max_bytes / 8);
        self.verifier.trim_samples(max_bytes / 2);
        self.increment_generation();
    }

    /// Checks the invariants of deserialized state.
    pub fn validate(&self) -> Result<(), CorruptionError> {
        self.frequencies.validate()?;
        self.threshold_estimator.validate()?;
        self.blocked_pairs.validate()?;
        self.approved_pairs.validate()?;
        self.verifier.validate()
    }

    /// A hash of the saved state. It is equal on nodes that have applied the same calls.
    pub fn compute_fingerprint(&self) -> u64 {
        u128::from_le_bytes(Digest::from_parts(&[&encode(self)]).0) as u64
    }
}
