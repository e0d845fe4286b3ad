//! Tests of normalization, guards, classifiers and feedback through the library, with no server.

mod classifiers;
mod feedback;
mod guards;
mod normalizer;
mod properties;
mod regression;
mod threshold;

use semcache::base::Score;
use semcache::matching::{CustomTerms, GuardMode, MatchPolicy, MatchValidator, MissReason};
use semcache::text::Question;

fn build_default_policy() -> MatchPolicy {
    MatchPolicy {
        threshold: None,
        min_threshold: None,
        max_error: 0.02,
        guard_mode: GuardMode::Yes,
        custom_terms: CustomTerms::default(),
    }
}

fn verify_match(
    validator: &MatchValidator,
    policy: &MatchPolicy,
    asked: &str,
    stored: &str,
    score: f32,
) -> Result<(), MissReason> {
    validator.verify_match(policy, None, &Question::new(asked), stored, Score(score))
}

/// The result of an untrained validator for a pair with a score of 0.99.
fn run_guards(a: &str, b: &str) -> Result<(), MissReason> {
    verify_match(&MatchValidator::default(), &build_default_policy(), a, b, 0.99)
}
