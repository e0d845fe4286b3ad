//! The effects of verdicts, on synthetic pairs in which one word decides whether the questions are equivalent.

use semcache::base::Score;
use semcache::base::codec::{decode, encode};
use semcache::matching::{MatchPolicy, MatchValidator, MissReason, Verdict};

use crate::{build_default_policy, verify_match};

const VERBS: [&str; 8] = ["change", "find", "print", "share", "check", "review", "copy", "sort"];
const OBJECTS: [&str; 8] =
    ["report", "invoice", "profile", "calendar", "photo", "ticket", "label", "contract"];
const LOCATIONS: [&str; 8] =
    ["app", "portal", "office", "library", "browser", "dashboard", "folder", "inbox"];

/// An asked question that contains `word`, and a stored question without it.
fn build_pair(pair_index: usize, word: &str) -> (String, String) {
    let (verb, object, location) =
        (VERBS[pair_index % 8], OBJECTS[pair_index / 8 % 8], LOCATIONS[pair_index / 64 % 8]);
    (
        format!("how do I {verb} the {word} {object} in the {location}"),
        format!("how do I {verb} the {object} in the {location}"),
    )
}

fn record_verdicts(
    validator: &mut MatchValidator,
    policy: &MatchPolicy,
    pair_count: usize,
    labeled_words: &[(&str, f32, bool)],
) {
    // Pair indexes from 448 on are held out.
    for pair_index in (0..448).cycle().take(pair_count) {
        for &(word, score, same) in labeled_words {
            let (asked, stored) = build_pair(pair_index, word);
            validator.record_verdict(
                policy,
                &Verdict {
                    is_same: same,
                    asked: &asked,
                    stored: &stored,
                    score: Score(score),
                    is_sampled: true,
                },
            );
        }
    }
}

fn verify_held_out_pair(
    validator: &MatchValidator,
    policy: &MatchPolicy,
    word: &str,
    score: f32,
) -> Result<(), MissReason> {
    let (asked, stored) = build_pair(500, word);
    verify_match(validator, policy, &asked, &stored, score)
}

fn build_min_threshold_policy() -> MatchPolicy {
    MatchPolicy { min_threshold: Some(Score(0.8)), ..build_default_policy() }
}

#[test]
fn unsampled_verdict_blocks_only_its_pair() {
    let mut validator = MatchValidator::default();
    for pair_index in 0..400 {
        let (asked, stored) = build_pair(pair_index, "usual");
        validator.record_verdict(
            &build_default_policy(),
            &Verdict {
                is_same: false,
                asked: &asked,
                stored: &stored,
                score: Score(0.97),
                is_sampled: false,
            },
        );
    }
    let (asked, stored) = build_pair(7, "usual");
    assert_eq!(
        verify_match(&validator, &build_default_policy(), &stored.to_uppercase(), &format!("{asked}?"), 0.99),
        Err(MissReason::Blocked)
    );
    assert_eq!(verify_held_out_pair(&validator, &build_default_policy(), "usual", 0.97), Ok(()));
    assert_eq!(validator.get_error_rate(&build_default_policy()), (None, 0));
    validator.record_verdict(
        &build_default_policy(),
        &Verdict { is_same: true, asked: &asked, stored: &stored, score: Score(0.97), is_sampled: false },
    );
    assert_eq!(verify_match(&validator, &build_default_policy(), &asked, &stored, 0.97), Ok(()));
}

#[test]
fn verifier_is_inactive_below_min_sample_count() {
    let mut validator = MatchValidator::default();
    record_verdicts(
        &mut validator,
        &build_min_threshold_policy(),
        20,
        &[("main", 0.96, false), ("usual", 0.85, true)],
    );
    assert_eq!(verify_held_out_pair(&validator, &build_min_threshold_policy(), "main", 0.96), Ok(()));
    assert_eq!(
        verify_held_out_pair(&validator, &build_min_threshold_policy(), "usual", 0.85),
        Err(MissReason::NoMatch)
    );
}

#[test]
fn verifier_learns_significant_word_from_wrong_hits() {
    let mut validator = MatchValidator::default();
    record_verdicts(
        &mut validator,
        &build_default_policy(),
        150,
        &[("main", 0.96, false), ("usual", 0.96, true)],
    );
    assert_eq!(
        verify_held_out_pair(&validator, &build_default_policy(), "main", 0.96),
        Err(MissReason::Verifier)
    );
    assert_eq!(verify_held_out_pair(&validator, &build_default_policy(), "usual", 0.96), Ok(()));
    let (error_rate, sample_count) = validator.get_error_rate(&build_default_policy());
    assert!(error_rate.unwrap() <= 0.02 && sample_count == 300);
    assert_eq!(
        verify_held_out_pair(
            &validator,
            &MatchPolicy { max_error: 0.6, ..build_default_policy() },
            "main",
            0.96
        ),
        Ok(())
    );
    validator.reset_feedback();
    assert_eq!(
        (verify_held_out_pair(&validator, &build_default_policy(), "main", 0.96), validator.memory_usage()),
        (Ok(()), 0)
    );
}

#[test]
fn verifier_rejects_nothing_after_only_correct_hits() {
    let mut validator = MatchValidator::default();
    record_verdicts(&mut validator, &build_default_policy(), 300, &[("usual", 0.99, true)]);
    for max_error in [0.0, 0.001, 0.02] {
        assert_eq!(
            verify_match(
                &validator,
                &MatchPolicy { max_error, ..build_default_policy() },
                "refund rules",
                "what is the refund policy",
                0.93
            ),
            Ok(())
        );
    }
}

#[test]
fn verifier_lowers_threshold_within_policy_and_sampled_scores() {
    let mut validator = MatchValidator::default();
    record_verdicts(
        &mut validator,
        &build_min_threshold_policy(),
        100,
        &[("usual", 0.86, true), ("main", 0.86, false)],
    );
    assert_eq!(verify_held_out_pair(&validator, &build_min_threshold_policy(), "usual", 0.86), Ok(()));
    assert_eq!(
        verify_held_out_pair(&validator, &build_min_threshold_policy(), "main", 0.86),
        Err(MissReason::Verifier)
    );
    assert_eq!(
        verify_held_out_pair(&validator, &build_min_threshold_policy(), "usual", 0.81),
        Err(MissReason::NoMatch)
    );
    assert_eq!(
        verify_held_out_pair(&validator, &build_default_policy(), "usual", 0.86),
        Err(MissReason::NoMatch)
    );
    assert_eq!(
        verify_match(
            &validator,
            &build_min_threshold_policy(),
            "refund rules",
            "what is the refund policy",
            0.97
        ),
        Ok(())
    );
    let (asked, stored) = build_pair(500, "usual");
    let asked = semcache::text::Question::new(&asked);
    assert_eq!(
        validator.verify_match(&build_min_threshold_policy(), Some(Score(0.9)), &asked, &stored, Score(0.86)),
        Err(MissReason::NoMatch)
    );
}

#[test]
fn verifier_overrides_word_guard_for_learned_word() {
    let mut validator = MatchValidator::default();
    assert_eq!(
        verify_held_out_pair(&validator, &build_default_policy(), "draft", 0.96),
        Err(MissReason::Word)
    );
    record_verdicts(
        &mut validator,
        &build_default_policy(),
        150,
        &[("draft", 0.96, true), ("archived", 0.96, false)],
    );
    assert_eq!(verify_held_out_pair(&validator, &build_default_policy(), "draft", 0.96), Ok(()));
    assert_eq!(
        verify_held_out_pair(&validator, &build_default_policy(), "archived", 0.96),
        Err(MissReason::Word)
    );
}

#[test]
fn verifier_overrides_name_guard_but_not_number_or_negation() {
    let mut validator = MatchValidator::default();
    assert_eq!(
        verify_held_out_pair(&validator, &build_default_policy(), "Acme", 0.97),
        Err(MissReason::Name)
    );
    record_verdicts(
        &mut validator,
        &build_default_policy(),
        100,
        &[("Acme", 0.97, true), ("7", 0.97, true), ("not", 0.97, true)],
    );
    let verdicts = ["Acme", "7", "not"]
        .map(|word| verify_held_out_pair(&validator, &build_default_policy(), word, 0.97));
    assert_eq!(verdicts, [Ok(()), Err(MissReason::Number), Err(MissReason::Negation)]);
}

#[test]
fn verifier_follows_recent_verdicts() {
    let mut validator = MatchValidator::default();
    record_verdicts(
        &mut validator,
        &build_default_policy(),
        1000,
        &[("draft", 0.96, false), ("usual", 0.96, true)],
    );
    record_verdicts(
        &mut validator,
        &build_default_policy(),
        1000,
        &[("draft", 0.96, true), ("usual", 0.96, false)],
    );
    assert_eq!(verify_held_out_pair(&validator, &build_default_policy(), "draft", 0.96), Ok(()));
    assert_eq!(
        verify_held_out_pair(&validator, &build_default_policy(), "usual", 0.96),
        Err(MissReason::Verifier)
    );
}

#[test]
fn restored_validator_trains_identically_within_memory_limit() {
    let labeled_words = [("draft", 0.96, false), ("usual", 0.9, true)];
    let mut validator = MatchValidator::default();
    record_verdicts(&mut validator, &build_min_threshold_policy(), 2500, &labeled_words);
    let mut restored: MatchValidator = decode(&encode(&validator)).unwrap();
    restored.validate().unwrap();
    record_verdicts(&mut validator, &build_min_threshold_policy(), 200, &labeled_words);
    record_verdicts(&mut restored, &build_min_threshold_policy(), 200, &labeled_words);
    assert_eq!(restored.compute_fingerprint(), validator.compute_fingerprint());
    assert_eq!(validator.get_error_rate(&build_min_threshold_policy()).1, 5120);
    assert!(validator.memory_usage() < 2 << 20);
}
