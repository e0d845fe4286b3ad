//! Applies the personal and live classifiers to a question.

use super::identifiers::contains_identifier;
use super::live::{is_live_question, matches_live_rule};
use super::own_records::matches_own_record_rule;
use super::personal::{identifies_user, needs_conversation};
use super::rule_features::FeatureSequence;
use crate::text::normalize::characters_and_spacing::normalize_keeping_case;
use crate::text::parse::parsed_question::ParsedQuestion;
use crate::text::parse::segment::segment_text;

/// How many bytes at each end of a long question the rules read.
const LONG_QUESTION_EDGE_BYTES: usize = 400;

/// The results of the question classifiers.
#[derive(Clone, Copy, Debug)]
pub struct QuestionClass {
    pub is_about_own_records: bool,
    pub is_personal: bool,
    pub is_live: bool,
}

impl QuestionClass {
    pub fn from_parsed(parsed: &ParsedQuestion) -> Self {
        let features = FeatureSequence::new(&parsed.segments);
        let mut class = Self::from_privacy_rules(&parsed.text, &features);
        class.is_personal |= needs_conversation(&features);
        class.is_live = is_live_question(parsed, &features);
        class
    }

    /// Scans all of `raw` for identifiers, but applies the rules only to the sentences at its two ends, where a
    /// long prompt has its question.
    pub fn from_long_text(raw: &str) -> Self {
        let head = &raw[..raw.ceil_char_boundary(LONG_QUESTION_EDGE_BYTES)];
        let tail = &raw[raw.ceil_char_boundary(raw.len() - LONG_QUESTION_EDGE_BYTES)..];
        let has_identifier = contains_identifier(raw);
        let mut class =
            Self { is_about_own_records: has_identifier, is_personal: has_identifier, is_live: false };
        for sentence in
            [head, tail].into_iter().flat_map(|edge| edge.split(['\n', '.', '?', '!', '。', '？', '！']))
        {
            let text = normalize_keeping_case(sentence);
            let features = FeatureSequence::new(&segment_text(&text));
            let sentence_class = Self::from_privacy_rules(&text, &features);
            class.is_about_own_records |= sentence_class.is_about_own_records;
            class.is_personal |= sentence_class.is_personal;
            class.is_live |= matches_live_rule(&features);
        }
        class
    }

    fn from_privacy_rules(text: &str, features: &FeatureSequence) -> Self {
        let is_about_own_records = contains_identifier(text) || matches_own_record_rule(features);
        Self {
            is_about_own_records,
            is_personal: is_about_own_records || identifies_user(features),
            is_live: false,
        }
    }
}
