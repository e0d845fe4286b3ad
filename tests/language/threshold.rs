//! The threshold that is estimated for a cache's embedder.

use semcache::base::Score;
use semcache::matching::{MatchPolicy, MatchValidator};
use semcache::text::Question;

use crate::build_default_policy;

fn record_random_scores(validator: &mut MatchValidator, score_count: usize, min_score: f32, max_score: f32) {
    let mut rng = fastrand::Rng::with_seed(score_count as u64);
    for _ in 0..score_count {
        validator.record_stored_question(
            &Question::new("a question"),
            Some(Score(min_score + rng.f32() * (max_score - min_score))),
        );
    }
}

fn estimate_threshold(score_count: usize, min_score: f32, max_score: f32) -> f32 {
    let mut validator = MatchValidator::default();
    record_random_scores(&mut validator, score_count, min_score, max_score);
    validator.get_threshold(&build_default_policy()).0
}

#[test]
fn threshold_rises_for_embedder_with_high_baseline() {
    assert!((0.97..=0.98).contains(&estimate_threshold(11, 0.74, 0.86)));
    assert!((0.97..=0.98).contains(&estimate_threshold(5000, 0.70, 0.82)));
}

#[test]
fn threshold_keeps_default_for_single_topic_and_near_duplicates() {
    assert_eq!(estimate_threshold(500, -0.1, 0.3), 0.93);
    assert_eq!(estimate_threshold(500, 0.4, 0.85), 0.93);
    assert_eq!(estimate_threshold(5, 0.8, 0.92), 0.93);
    assert_eq!(estimate_threshold(500, 0.94, 1.0), 0.93);
}

#[test]
fn configured_and_explicit_thresholds_override_estimate() {
    let mut validator = MatchValidator::default();
    record_random_scores(&mut validator, 200, 0.74, 0.86);
    assert_eq!(
        validator.get_threshold(&MatchPolicy { threshold: Some(Score(0.9)), ..build_default_policy() }),
        Score(0.9)
    );
    assert_eq!(validator.get_min_score(&build_default_policy(), Some(Score(0.5))), Score(0.5));
}

#[test]
fn threshold_returns_to_default_after_embedder_change() {
    let mut validator = MatchValidator::default();
    record_random_scores(&mut validator, 200, 0.74, 0.86);
    let mut drifted = validator.clone();
    record_random_scores(&mut drifted, 128, 0.0, 0.4);
    validator.reset_embedder_state();
    assert_eq!(
        [validator, drifted].map(|validator| validator.get_threshold(&build_default_policy())),
        [Score(0.93); 2]
    );
}
