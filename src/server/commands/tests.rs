//! Tests of what `define_arguments!` derives from a declaration.

use std::time::Duration;

use super::config::ConfigArguments;
use super::fetch::ReleaseArguments;
use super::get::GetArguments;
use super::inspect::InfoArguments;
use super::put::PutArguments;
use super::retention::TouchArguments;
use crate::cache::Expiry;
use crate::server::error::ArgumentError;
use crate::server::syntax::CommandArguments;

fn split_arguments(line: &str) -> Vec<&[u8]> {
    line.split(' ').map(str::as_bytes).collect()
}

fn get_put_error(line: &str) -> ArgumentError {
    PutArguments::parse(&split_arguments(line)).err().expect("the arguments are invalid")
}

#[test]
fn arity_counts_required_operands_and_is_negative_for_a_minimum() {
    assert_eq!(InfoArguments::SYNTAX.compute_arity(), 2);
    assert_eq!(ReleaseArguments::SYNTAX.compute_arity(), 3);
    assert_eq!(ConfigArguments::SYNTAX.compute_arity(), -2);
    assert_eq!(GetArguments::SYNTAX.compute_arity(), -3);
    assert_eq!(TouchArguments::SYNTAX.compute_arity(), -4);
}

#[test]
fn parser_accepts_options_in_any_order_and_case() {
    let arguments = split_arguments("question answer nx TAG b Ex 5 tag a TAG b");
    let parsed = PutArguments::parse(&arguments).unwrap();
    assert_eq!((parsed.question, parsed.answer), ("question", &b"answer"[..]));
    assert_eq!(parsed.tags, [b"b", b"a"]);
    assert_eq!(parsed.expiry, Expiry::After(Duration::from_secs(5)));
    assert!(parsed.only_if_absent && !parsed.with_info);
}

#[test]
fn parser_rejects_two_options_of_one_group() {
    let expected = ArgumentError::ConflictingOptions { keyword: "PIN", previous_keyword: "EX" };
    assert_eq!(get_put_error("question answer EX 5 NX PIN"), expected);
}

#[test]
fn parser_tracks_repetition_for_each_group_of_an_option_set() {
    let expected = ArgumentError::RepeatedOption { keyword: "USER" };
    assert_eq!(get_put_error("question answer SCOPE a 1 USER x SCOPE b 2 USER y"), expected);
}

#[test]
fn parser_rejects_an_option_of_another_command() {
    let expected = ArgumentError::UnknownKeyword { quoted: "'THRESHOLD'".to_owned() };
    assert_eq!(get_put_error("question answer THRESHOLD 1"), expected);
}
