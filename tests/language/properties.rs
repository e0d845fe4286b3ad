//! Property tests on random text and on corrupted state.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use semcache::base::Score;
use semcache::base::codec::{append_checksum, decode, encode};
use semcache::matching::{CustomTerms, MatchValidator, Verdict};
use semcache::text::{Question, contains_private_number};

use crate::{build_default_policy, run_guards, verify_match};

/// Text fragments that the normalizer or the parser has a special case for, separated by `|`.
const FRAGMENTS: &str = " | |  |,|，|.|。|…|?|!|-|_|'|'s|:|/|$|%|#|+|@|(|)|0|1|25|1,000|4111|1.5|24:00|٣|²|一|十|万|半|个|点|零|不|没|有|了|到|从|转|和|的|我|髮|頭|乾|麵|帳|a|A|I|k|Mb|-D|and|half|one|second|hundred|am|pm|to|from|not|un|less|my|order|is|it|Paris|E21|\u{301}|\u{200d}|\u{200b}|\u{feff}|\u{3000}|\u{3099}|İ|Σ|ß|ｶ|ﾞ|Ａ|ﬁ|﹐|\u{f900}|\u{212a}|\u{37e}|👍|م|\n";

fn generate_text() -> impl Strategy<Value = String> {
    let fragment = prop::sample::select(FRAGMENTS.split('|').collect::<Vec<_>>()).prop_map(String::from);
    let part = prop_oneof![12 => fragment, 1 => any::<char>().prop_map(String::from)];
    prop::collection::vec(part, 0..24).prop_map(|parts| parts.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), cases: ProptestConfig::default().cases * 12, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn normalization_is_idempotent(text in generate_text()) {
        let once = Question::new(&text);
        let twice = Question::new(once.get_normalized());
        prop_assert_eq!(twice.get_normalized(), once.get_normalized());
    }

    #[test]
    fn normalization_preserves_folded_form(text in generate_text()) {
        let question = Question::new(&text);
        let normalized = Question::new(question.get_normalized());
        prop_assert_eq!(normalized.get_folded(), question.get_folded());
    }

    #[test]
    fn surrounding_whitespace_does_not_affect_normalization_or_class(text in generate_text()) {
        let padded = format!("\u{feff} {text}\n");
        let (unpadded, padded) = (Question::new(&text), Question::new(&padded));
        prop_assert_eq!(unpadded.get_normalized(), padded.get_normalized());
        prop_assert_eq!((unpadded.is_personal(), unpadded.is_live()), (padded.is_personal(), padded.is_live()));
    }

    #[test]
    fn guards_pass_identical_questions(text in generate_text()) {
        prop_assert_eq!(run_guards(&text, &text), Ok(()));
    }

    #[test]
    fn guards_are_symmetric(common_text in generate_text(), a in generate_text(), b in generate_text()) {
        let (a, b) = (format!("{common_text} {a}"), format!("{b} {common_text}"));
        prop_assert_eq!(run_guards(&a, &b), run_guards(&b, &a));
    }

    #[test]
    fn card_number_is_detected_in_any_context(before in generate_text(), after in generate_text(), repeat_count in 1..40_usize) {
        let text = format!("{} with 5555555555554444 {after}", before.repeat(repeat_count));
        prop_assert!(contains_private_number(text.as_bytes()) && Question::new(&text).is_personal());
    }

    #[test]
    fn custom_terms_error_names_the_setting(opposites in generate_text(), names in generate_text()) {
        if let Err(error) = CustomTerms::parse(&opposites, &names) {
            prop_assert!(error.starts_with("opposites: ") || error.starts_with("names: "));
        }
    }
}

#[test]
fn corrupted_validator_is_rejected_or_usable() {
    let build_verdict = |same| Verdict {
        is_same: same,
        asked: "how do I pay",
        stored: "how can I pay today",
        score: Score(0.95),
        is_sampled: true,
    };
    let mut validator = MatchValidator::default();
    for round in 0..70 {
        validator.record_stored_question(&Question::new(&format!("question {round}")), Some(Score(0.8)));
        validator.record_verdict(&build_default_policy(), &build_verdict(round % 3 > 0));
    }
    let (frame, mut rng, mut accepted_count) = (encode(&validator), fastrand::Rng::with_seed(5), 0);
    for _ in 0..1500 {
        let mut corrupted = frame[..frame.len() - 4].to_vec();
        for _ in 0..rng.usize(1..4) {
            let index = rng.usize(..corrupted.len());
            corrupted[index] = rng.u8(..);
        }
        append_checksum(&mut corrupted);
        if let Some(mut validator) =
            decode::<MatchValidator>(&corrupted).ok().filter(|validator| validator.validate().is_ok())
        {
            validator.record_stored_question(&Question::new("one more"), Some(Score(0.5)));
            validator.record_verdict(&build_default_policy(), &build_verdict(false));
            assert!(
                verify_match(
                    &validator,
                    &build_default_policy(),
                    "how do I pay",
                    "how can I pay today",
                    0.99
                )
                .is_err()
            );
            validator.validate().unwrap();
            accepted_count += 1;
        }
    }
    assert!((1..1500).contains(&accepted_count));
}
