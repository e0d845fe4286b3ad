//! Rules for questions that identify the user or depend on a conversation. `own_records.rs` has the other rules
//! for personal questions.

use super::rule_features::{FeatureSequence, RuleFeature as Feature};
use super::rule_set::define_rule_set;

/// The maximum word count of a follow-up question. A longer one is assumed to be self-contained.
const MAX_FOLLOW_UP_WORDS: usize = 10;
/// The maximum word count of an elliptical Chinese question.
const MAX_ELLIPTICAL_WORDS: usize = 4;

define_rule_set! {
    /// Whether a question states the user's name, credentials, birth date or address.
    pub fn identifies_user;
    examples give identifies_user == true;
    states_identity: "My name is Ana Silva",
    refers_to_own_location: "Do you deliver to my area?",
    states_labeled_number: "My PIN is 4821",
    states_birth_date: "I am a student born in 1990",
    states_street_address: "Deliver to 12 Baker Street",
    states_chinese_house_number: "送到中山路88号",
}

fn states_identity(features: &FeatureSequence) -> bool {
    features.has_any(Feature::IDENTITY)
}

fn refers_to_own_location(features: &FeatureSequence) -> bool {
    features.has_any(Feature::OWN_LOCATION) && !features.has_any(Feature::HOW_TO | Feature::HYPOTHETICAL)
}

fn states_labeled_number(features: &FeatureSequence) -> bool {
    features.has_sequence(Feature::IDENTIFIER_LABEL, Feature::DIGITS, 2)
}

fn states_birth_date(features: &FeatureSequence) -> bool {
    features.has_any(Feature::FIRST_PERSON | Feature::POSSESSIVE)
        && !features.has_any(Feature::HYPOTHETICAL)
        && features.has_sequence(Feature::BIRTH_DATE, Feature::DIGITS, 2)
}

fn states_street_address(features: &FeatureSequence) -> bool {
    let max_distance = if features.has_any(Feature::CHINESE) { 1 } else { 3 };
    features.has_sequence(Feature::DIGITS, Feature::STREET_SUFFIX, max_distance)
}

fn states_chinese_house_number(features: &FeatureSequence) -> bool {
    features.has_sequence(Feature::CHINESE_ROAD_SUFFIX, Feature::DIGITS, 1)
        && features.has_sequence(Feature::DIGITS, Feature::HOUSE_NUMBER_SUFFIX, 1)
}

define_rule_set! {
    /// Whether the meaning of a question depends on earlier messages.
    pub fn needs_conversation;
    examples give needs_conversation == true;
    is_bare_reply: "Yes please",
    has_back_reference: "How much is the other one?",
    is_elliptical_question: "红色呢",
    has_unresolved_pronoun: "Does it come in blue?",
    starts_with_follow_up: "What about Canada?",
}

fn is_bare_reply(features: &FeatureSequence) -> bool {
    features.has_any(Feature::REPLY | Feature::PRONOUN) && features.as_slice().iter().all(is_contentless)
}

fn has_back_reference(features: &FeatureSequence) -> bool {
    features.has_any(Feature::BACK_REFERENCE)
}

fn is_elliptical_question(features: &FeatureSequence) -> bool {
    features.as_slice().len() <= MAX_ELLIPTICAL_WORDS
        && features.has_any(Feature::FOLLOW_UP_PARTICLE)
        && !features.has_any(Feature::HOW_TO | Feature::ASKS_DETAIL)
}

fn has_unresolved_pronoun(features: &FeatureSequence) -> bool {
    let mut words = features
        .as_slice()
        .iter()
        .filter(|word| !word.intersects(Feature::QUESTION_PREFIX | Feature::PUNCTUATION));
    features.as_slice().len() <= MAX_FOLLOW_UP_WORDS
        && !features.has_any(Feature::DUMMY_SUBJECT)
        && words.next().is_some_and(|subject| subject.contains(Feature::PRONOUN))
}

fn starts_with_follow_up(features: &FeatureSequence) -> bool {
    let mut words =
        features.as_slice().iter().filter(|word| word.contains(Feature::FOLLOW_UP) || !is_contentless(word));
    features.as_slice().len() <= MAX_FOLLOW_UP_WORDS
        && !features.has_any(Feature::HOW_TO | Feature::INTENT)
        && (!features.has_any(Feature::CHINESE) || features.has_any(Feature::FOLLOW_UP_PARTICLE))
        && words.next().is_some_and(|first| first.contains(Feature::FOLLOW_UP | Feature::CLAUSE_START))
}

fn is_contentless(word: &Feature) -> bool {
    word.intersects(Feature::REPLY | Feature::STOP_WORD | Feature::PRONOUN | Feature::PUNCTUATION)
}
