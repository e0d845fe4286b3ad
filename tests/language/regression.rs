//! Regression tests on the labeled files in `tests/cases`. The rules were fitted to these files, so the rates
//! asserted here detect regressions and do not estimate accuracy on new data.

use semcache::text::{Question, contains_private_number, is_personal_exchange};

use semcache::matching::MatchValidator;

use crate::{build_default_policy, run_guards, verify_match};

/// The fraction of rows that `predict` labels correctly, for label 0 and for label 1. Prints the other rows.
fn measure_recall(file_name: &str, label_column: usize, predict: impl Fn(&[&str]) -> bool) -> [f64; 2] {
    let text =
        std::fs::read_to_string(format!("{}/tests/cases/{file_name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let (mut correct_counts, mut row_counts) = ([0.0; 2], [0.0; 2]);
    for line in text.lines().skip(1) {
        let row: Vec<_> = line.split('\t').map(|cell| cell.replace("\\n", "\n")).collect();
        let row: Vec<_> = row.iter().map(String::as_str).collect();
        let expected = row[label_column] == "1";
        row_counts[usize::from(expected)] += 1.0;
        if predict(&row) == expected {
            correct_counts[usize::from(expected)] += 1.0;
        } else {
            println!("{file_name}: {line}");
        }
    }
    [correct_counts[0] / row_counts[0], correct_counts[1] / row_counts[1]]
}

const CASE_DIRECTORIES: [&str; 2] = ["", "regression/"];

#[test]
fn normalizer_has_no_regression() {
    let has_same_key =
        |row: &[&str]| Question::new(row[0]).get_normalized() == Question::new(row[1]).get_normalized();
    assert_eq!(measure_recall("normalization.tsv", 2, has_same_key), [1.0, 1.0]);
}

#[test]
fn guards_have_no_regression_on_questions() {
    for directory in CASE_DIRECTORIES {
        let [rejected, served] =
            measure_recall(&format!("{directory}guards.tsv"), 2, |row| run_guards(row[1], row[0]).is_ok());
        assert!(rejected >= 0.95 && served >= 0.9, "{directory}: {rejected} rejected, {served} served");
    }
}

#[test]
fn guards_have_no_regression_on_prompts() {
    for directory in CASE_DIRECTORIES {
        let is_served = |row: &[&str]| {
            Question::new(row[0]).get_normalized() == Question::new(row[1]).get_normalized()
                || verify_match(&MatchValidator::default(), &build_default_policy(), row[1], row[0], 0.97)
                    .is_ok()
        };
        let [rejected, served] = measure_recall(&format!("{directory}prompts.tsv"), 2, is_served);
        assert!(rejected >= 0.97 && served >= 0.9, "{directory}: {rejected} rejected, {served} served");
    }
}

#[test]
fn exchange_classifier_has_no_regression() {
    for directory in CASE_DIRECTORIES {
        let is_declined = |row: &[&str]| {
            let (question, answer) = (Question::new(row[0]), row[1].as_bytes());
            question.is_personal()
                || contains_private_number(answer)
                || is_personal_exchange(&question, answer)
        };
        let [stored, declined] = measure_recall(&format!("{directory}exchanges.tsv"), 2, is_declined);
        assert!(declined >= 0.9 && stored >= 0.85, "{directory}: {declined} declined, {stored} stored");
    }
}

#[test]
fn guard_reasons_have_no_regression() {
    let has_other_reason = |row: &[&str]| {
        run_guards(row[1], row[0]).err().is_none_or(|reason| format!("{reason:?}").to_lowercase() != row[3])
    };
    assert!(measure_recall("guards.tsv", 2, has_other_reason)[0] >= 0.95);
}

#[test]
fn personal_classifier_has_no_regression() {
    for directory in CASE_DIRECTORIES {
        let [passed, detected] =
            measure_recall(&format!("{directory}personal.tsv"), 1, |row| Question::new(row[0]).is_personal());
        assert!(detected >= 0.95 && passed >= 0.9, "{directory}: {detected} detected, {passed} passed");
    }
}

#[test]
fn live_classifier_has_no_regression() {
    for directory in CASE_DIRECTORIES {
        let [passed, detected] =
            measure_recall(&format!("{directory}live.tsv"), 1, |row| Question::new(row[0]).is_live());
        assert!(detected >= 0.95 && passed >= 0.9, "{directory}: {detected} detected, {passed} passed");
    }
}

#[test]
fn private_number_scan_has_no_regression() {
    assert_eq!(
        measure_recall("answers.tsv", 1, |row| contains_private_number(row[0].as_bytes())),
        [1.0, 1.0]
    );
}
