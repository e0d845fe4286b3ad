//! The decision of [`MatchValidator`] for a lookup whose neighbors are in answer groups.

use smallvec::SmallVec;

use super::guards::failure::GuardFailure;
use super::guards::run_guards;
use super::neighborhood::{Agreement, Neighborhood};
use super::pair::QuestionPair;
use super::policy::{GuardMode, MatchPolicy};
use super::reason::MissReason;
use super::validator::MatchValidator;
use super::verifier::candidate::{CandidateOutcome, to_basis_points};
use super::verifier::features::PairFeatures;
use super::verifier::group_calibration::GroupCalibration;
use super::verifier::logit::Logit;
use super::verifier::sample::{CandidateLabel, GroupSample};
use crate::base::Score;
use crate::text::{ParsedQuestion, Question, Token, is_long};

/// The number of nearest members that the guards try.
const MAX_GUARDED_MEMBERS: usize = 8;
/// The numbers of nearest members, and of other neighbors, whose words are compared with the question.
const COMPARED_MEMBER_COUNT: usize = 4;
const COMPARED_NON_MEMBER_COUNT: usize = 2;

/// A lookup with its neighborhood.
pub struct GroupLookup<'a, 'question> {
    pub asked: &'a Question<'question>,
    pub neighborhood: &'a Neighborhood,
    /// Returns the question of the neighbor at an index.
    pub get_question: &'a dyn Fn(usize) -> &'a str,
    /// The name and the size of the best group.
    pub group_name: &'a [u8],
    pub group_size: usize,
}

/// The member of the best group that would be served, and the verifier's prediction for it.
#[derive(Clone)]
pub struct GroupCandidate {
    /// The index of the member in the neighborhood.
    pub index: usize,
    pub logit: Logit,
    score: Score,
    failure: Option<GuardFailure>,
    features: PairFeatures,
}

/// Why a lookup among groups was or was not served, for EXPLAIN.
pub struct GroupEvidence {
    pub agreement: Agreement,
    /// The estimated probability that the candidate is wrong.
    pub error: Option<f32>,
    /// The highest such probability at which a hit is served, if any is.
    pub error_limit: Option<f32>,
}

/// What a cache has learned about its groups, for INFO and for sampling.
pub struct GroupStatus {
    /// Whether the verifier decides lookups among groups, instead of the threshold.
    pub is_active: bool,
    /// Whether the latest labels include one from a PUT.
    pub has_put_labels: bool,
    pub label_noise: Option<f32>,
    pub error_rate: Option<f32>,
    pub min_logit: Logit,
}

impl MatchValidator {
    /// Returns the nearest member of the best group that no final guard rejects, or the reason for rejecting the
    /// nearest member.
    pub fn find_group_candidate(
        &self,
        policy: &MatchPolicy,
        lookup: &GroupLookup,
    ) -> Result<GroupCandidate, MissReason> {
        let GroupLookup { neighborhood, get_question, .. } = *lookup;
        let asked = self.check_readable(policy, lookup.asked)?;
        let parse_neighbor =
            |index| Some(get_question(index)).filter(|text| !is_long(text)).map(ParsedQuestion::new);
        // The members' answers are interchangeable, so a verdict against one of them applies to all.
        if self.blocked_pairs.contains_question(asked) {
            let mut members = neighborhood.iter_members().filter_map(parse_neighbor);
            (!members.any(|member| self.blocked_pairs.contains(asked, &member)))
                .ok_or(MissReason::Blocked)?;
        }
        let (mut first_reason, mut min_score) = (None, Score(-1.0));
        for index in neighborhood.iter_members().take(MAX_GUARDED_MEMBERS) {
            let score = neighborhood.get_score(index);
            let Some(stored) = parse_neighbor(index).filter(|_| score >= min_score) else { continue };
            (!self.blocked_pairs.contains(asked, &stored)).ok_or(MissReason::Blocked)?;
            let pair = QuestionPair::new(asked, &stored);
            let failure = run_guards(&pair, score, &policy.custom_terms, &self.frequencies);
            if let Some(GuardFailure { reason, is_final: true }) = failure
                && policy.guard_mode != GuardMode::No
            {
                first_reason.get_or_insert(reason);
                // The question is a member with one decisive change. A distant member would pass the guards only
                // because it shares too few words with the question for them to compare.
                if score >= self.get_threshold(policy) || is_minimal_pair(&pair, reason) {
                    min_score = self.get_threshold(policy);
                }
                continue;
            }
            let mut features = PairFeatures::new(&pair, score, failure, &self.frequencies);
            features.add_group_measures(
                neighborhood.compute_measures(index, lookup.group_size),
                self.measure_word_coverage(asked, (index, &stored), lookup),
                lookup.group_name,
            );
            return Ok(GroupCandidate {
                index,
                logit: self.verifier.predict(&features),
                score,
                failure,
                features,
            });
        }
        Err(first_reason.unwrap_or(MissReason::NoMatch))
    }

    /// Measures the content words of `asked` that no near member has, those that only other neighbors have, and
    /// those that only members have. `candidate` is the index and the parsed question of one member.
    fn measure_word_coverage(
        &self,
        asked: &ParsedQuestion,
        candidate: (usize, &ParsedQuestion),
        GroupLookup { neighborhood, get_question, .. }: &GroupLookup,
    ) -> [f32; 3] {
        let words: SmallVec<&Token, 16> =
            asked.tokens.iter().filter(|token| token.is_content()).take(64).collect();
        let find_shared_words = |stored: &ParsedQuestion| {
            let is_shared = |word: &&Token| stored.tokens.iter().any(|token| word.is_same_word(token));
            words.iter().rfold(0, |mask: u64, word| mask << 1 | u64::from(is_shared(word)))
        };
        let add_neighbor = |mask, index| match get_question(index) {
            _ if index == candidate.0 => mask,
            text if is_long(text) => mask,
            text => mask | find_shared_words(&ParsedQuestion::new(text)),
        };
        let members = neighborhood.iter_members().take(COMPARED_MEMBER_COUNT);
        let member_mask = members.fold(find_shared_words(candidate.1), add_neighbor);
        let other_mask =
            neighborhood.iter_non_members().take(COMPARED_NON_MEMBER_COUNT).fold(0, add_neighbor);
        [!member_mask, other_mask & !member_mask, member_mask & !other_mask].map(|mask| {
            let selected_words = words.iter().enumerate().filter(|(index, _)| mask >> index & 1 == 1);
            selected_words.map(|(_, word)| self.frequencies.get_idf(word.id)).sum::<f32>().sqrt() - 0.5
        })
    }

    /// Returns `Ok` if the labels allow `candidate` to be served. `explicit_threshold` and `min-threshold` bound its
    /// score.
    pub fn verify_group_candidate(
        &self,
        policy: &MatchPolicy,
        explicit_threshold: Option<Score>,
        candidate: &GroupCandidate,
    ) -> Result<(), MissReason> {
        let calibration = self.verifier.get_group_calibration(policy.max_error);
        let failure = candidate.failure.filter(|_| policy.guard_mode != GuardMode::No);
        let group_hash = candidate.features.group_measures.map(|measures| measures.group_hash);
        let is_suspended =
            group_hash.is_some_and(|hash| calibration.suspended_groups.binary_search(&hash).is_ok());
        if explicit_threshold.or(policy.min_threshold).is_some_and(|min_score| candidate.score < min_score) {
            Err(MissReason::NoMatch)
        } else if is_suspended
            || candidate.logit < calibration.min_logit
            || to_basis_points(candidate.score) < calibration.min_score
        {
            Err(failure.map_or(MissReason::Ambiguous, |failure| failure.reason))
        } else {
            failure.filter(|_| !calibration.overrides_guards).map_or(Ok(()), |failure| Err(failure.reason))
        }
    }

    /// Describes the evidence for `candidate`, which is absent if the guards rejected every member.
    pub fn explain_group_match(
        &self,
        policy: &MatchPolicy,
        neighborhood: &Neighborhood,
        candidate: Option<&GroupCandidate>,
    ) -> GroupEvidence {
        let GroupCalibration { is_active, min_logit, error_rate, curve, .. } =
            *self.verifier.get_group_calibration(policy.max_error);
        let estimate_error = |logit: Logit| curve.estimate_error(logit.to_f32());
        GroupEvidence {
            agreement: neighborhood.measure_agreement(),
            error: candidate.filter(|_| is_active).map(|candidate| estimate_error(candidate.logit)),
            error_limit: (is_active && error_rate.is_some()).then(|| estimate_error(min_logit)),
        }
    }

    /// Returns what the labels so far allow under `policy`.
    pub fn get_group_status(&self, policy: &MatchPolicy) -> GroupStatus {
        let GroupCalibration { is_active, has_put_labels, min_logit, error_rate, curve, .. } =
            *self.verifier.get_group_calibration(policy.max_error);
        let label_noise = error_rate.map(|_| curve.estimate_noise());
        GroupStatus { is_active, has_put_labels, label_noise, error_rate, min_logit }
    }

    /// Returns a hash that changes when groups start to decide lookups, and when one is suspended.
    pub fn hash_group_status(&self, policy: &MatchPolicy) -> u32 {
        let calibration = self.verifier.get_group_calibration(policy.max_error);
        let hashes = calibration.suspended_groups.iter();
        hashes.fold(calibration.is_active.into(), |state: u32, &hash| {
            state.wrapping_mul(31) ^ u32::from(hash) << 1
        })
    }

    /// Returns the sample that says whether `candidate` was right, or `None` if `max_bytes` is too small to learn in.
    pub fn create_group_sample(
        &self,
        policy: &MatchPolicy,
        candidate: &GroupCandidate,
        label: CandidateLabel,
        max_bytes: usize,
    ) -> Option<GroupSample> {
        // With the guards off, a final failure is a feature like any other.
        let failure = candidate.failure.map(|failure| GuardFailure { is_final: false, ..failure });
        let outcome = CandidateOutcome::new(candidate.score, failure);
        self.verifier.create_group_sample(&candidate.features, outcome, label, policy.max_error, max_bytes)
    }

    /// Trains the verifier on `sample`. Returns true if that showed a change in the traffic, which ends the hits
    /// that the earlier labels allowed.
    pub fn record_group_sample(&mut self, sample: GroupSample) -> bool {
        let has_drifted = self.verifier.add_group_sample(sample);
        if has_drifted {
            self.increment_generation();
        }
        has_drifted
    }
}

/// Whether `pair` differs in nothing but what the guard for `reason` found.
fn is_minimal_pair(pair: &QuestionPair, reason: MissReason) -> bool {
    match reason {
        // The guard compares the numbers of any two questions, however different their words are.
        MissReason::Number => false,
        MissReason::Negation => pair.count_content_changes() == 0,
        _ => pair.count_content_changes() <= 2,
    }
}
