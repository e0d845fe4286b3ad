//! Decides from a question and its answer together whether the answer was built from the user's own records.

use super::addressee::{greets_by_name, has_masked_contact};
use super::linear_model::{FeatureGroup, LinearModel};
use super::model_features::{classify_shape, get_rule_feature_indexes, push_word_features};
use super::rule_features::{FeatureSequence, RuleFeature};
use super::statement::{answers_with_own_value, states_own_record};
use crate::text::normalize::characters_and_spacing::normalize_keeping_case;
use crate::text::parse::parsed_question::{ParsedQuestion, is_long};
use crate::text::parse::segment::{Segment, SegmentKind, segment_text};

static MODEL: LinearModel = LinearModel(include_bytes!("../models/exchange.bin"));

/// How much of an answer is read, which bounds the time of a PUT.
const MAX_ANSWER_BYTES: usize = 4096;
/// How many bytes at the end of a long question the model reads.
const QUESTION_TAIL_BYTES: usize = 300;
/// How many segments at the start of an answer the model reads.
const ANSWER_PREFIX_SEGMENTS: usize = 64;
/// The minimum logit of a personal exchange. It is negative, since a leak costs more than a miss.
const MIN_EXCHANGE_LOGIT: f32 = -0.4;
/// The same for a question that asks for a method, whose answer is rarely personal.
const MIN_HOW_TO_LOGIT: f32 = 1.0;

/// Whether a rule or the model classifies `answer` as personal. `get_parsed_question` is called only if the
/// question is needed, and returns `None` for a long one.
pub fn is_personal_answer<'a>(
    raw_question: &str,
    get_parsed_question: impl Fn() -> Option<&'a ParsedQuestion<'a>>,
    answer: &[u8],
) -> bool {
    let Some(answer_text) = get_answer_text(answer).map(normalize_keeping_case) else { return false };
    // A single lowercase word, such as "yes" or "ok", contains no private data.
    if answer_text.bytes().all(|byte| byte.is_ascii_lowercase()) {
        return false;
    }
    let segments = segment_text(&answer_text);
    let ends_sentence = |segment: &Segment| {
        segment.kind == SegmentKind::Punctuation && matches!(segment.get_text(&answer_text), "." | "!" | "?")
    };
    let compute_logit = || {
        extract_groups(raw_question, get_parsed_question(), &answer_text, &segments)
            .iter()
            .map(|group| MODEL.compute_logit(group))
            .sum::<f32>()
    };
    greets_by_name(&answer_text, &segments)
        || has_masked_contact(&answer_text)
        || segments.split(ends_sentence).any(states_own_record)
        || get_parsed_question().is_some_and(|parsed| answers_with_own_value(&parsed.segments, &segments))
        || match compute_logit() {
            ..MIN_EXCHANGE_LOGIT => false,
            MIN_HOW_TO_LOGIT.. => true,
            _ => !get_parsed_question()
                .is_some_and(|parsed| FeatureSequence::new(&parsed.segments).has_any(RuleFeature::HOW_TO)),
        }
}

/// The input of the exchange model for `question` and `answer`, for training. `None` for an answer that
/// greets by name: a rule decides it, and the rest of its wording is general.
pub fn extract_exchange_features(question: &str, answer: &str) -> Option<Vec<FeatureGroup>> {
    let answer_text = normalize_keeping_case(get_answer_text(answer.as_bytes()).unwrap_or_default());
    let parsed = (!is_long(question)).then(|| ParsedQuestion::new(question));
    let segments = segment_text(&answer_text);
    (!greets_by_name(&answer_text, &segments))
        .then(|| extract_groups(question, parsed.as_ref(), &answer_text, &segments).into())
}

/// The start of `answer` up to any NUL byte, or `None` if that is empty or binary.
fn get_answer_text(answer: &[u8]) -> Option<&str> {
    let start = &answer[..answer.len().min(MAX_ANSWER_BYTES)];
    let start = &start[..memchr::memchr(0, start).unwrap_or(start.len())];
    let text = start.utf8_chunks().next()?.valid();
    // `MAX_ANSWER_BYTES` may split the last character.
    (text.len() == start.len() || text.len() + 3 >= MAX_ANSWER_BYTES).then_some(text)
}

fn extract_groups(
    raw: &str,
    parsed: Option<&ParsedQuestion>,
    answer_text: &str,
    answer_segments: &[Segment],
) -> [FeatureGroup; 3] {
    let tail;
    let parsed = match parsed {
        Some(parsed) => parsed,
        None => {
            tail = ParsedQuestion::new(&raw[raw.ceil_char_boundary(raw.len() - QUESTION_TAIL_BYTES)..]);
            &tail
        }
    };
    let answer_prefix = &answer_segments[..answer_segments.len().min(ANSWER_PREFIX_SEGMENTS)];
    let mut question_group = FeatureGroup::default();
    push_word_features(&mut question_group, 0, &parsed.text, &parsed.segments);

    // The meaning of an answer's word shape depends on the question: "38,260" may be a balance or a price.
    let mut joint_group = FeatureGroup::default();
    let length_class = answer_segments.len().max(1).ilog2().min(6);
    let main_shape = answer_prefix
        .iter()
        .filter(|segment| segment.kind == SegmentKind::Digits)
        .find_map(|&segment| classify_shape(answer_text, segment))
        .unwrap_or(0);
    joint_group.push(10, [length_class]);
    joint_group.push(11, [length_class, main_shape]);
    for feature_index in get_rule_feature_indexes(FeatureSequence::new(&parsed.segments).get_union()) {
        joint_group.push(12, [feature_index]);
        joint_group.push(13, [feature_index, length_class.min(3), (main_shape != 0).into()]);
    }
    if length_class <= 2 {
        parsed.tokens.iter().for_each(|token| joint_group.push(14, [token.id]));
    }

    let mut answer_group = FeatureGroup::default();
    push_word_features(&mut answer_group, 20, answer_text, answer_prefix);
    get_rule_feature_indexes(FeatureSequence::new(answer_prefix).get_union())
        .for_each(|feature_index| answer_group.push(24, [feature_index]));
    [question_group, joint_group, answer_group]
}
