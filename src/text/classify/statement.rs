//! Rules for sentences that report the reader's own record. They apply anywhere in an answer, independently of
//! the model.

use std::sync::LazyLock;

use smallvec::SmallVec;
use strum::{EnumString, FromRepr};

use super::rule_features::{FeatureSequence, RuleFeature};
use crate::text::parse::phrase_trie::PhraseTrie;
use crate::text::parse::segment::{Segment, SegmentKind};
use crate::text::word_list::parse_sections;

/// The sections of `words/statements.txt`, and `Digits` for a digit segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, FromRepr)]
#[strum(serialize_all = "kebab-case")]
enum StatementMarker {
    Possessive,
    Copula,
    PastPassive,
    Possession,
    Remaining,
    RecordLookup,
    AccessCode,
    AccountValue,
    Hypothetical,
    Digits,
}

/// The maximum word counts between "your" and its verb, and between a verb and its value.
const MAX_SUBJECT_LENGTH: usize = 5;
const MAX_VALUE_DISTANCE: usize = 2;

pub static MARKERS: LazyLock<PhraseTrie> = LazyLock::new(|| {
    let mut phrases = PhraseTrie::default();
    for (section, line) in parse_sections(include_str!("../words/statements.txt")) {
        let marker: StatementMarker =
            section.parse().expect("each section of statements.txt names a StatementMarker");
        line.split_whitespace().for_each(|phrase| *phrases.entry(phrase) = Some(marker as u16));
    }
    phrases
});

/// One sentence as a sequence of words, each with its marker and the index of its first segment.
struct MarkedSentence<'a> {
    segments: &'a [Segment],
    words: SmallVec<(Option<StatementMarker>, usize), 32>,
}

/// Whether the sentence in `segments` reports a value or a status from the reader's record.
pub fn states_own_record(segments: &[Segment]) -> bool {
    let sentence = MarkedSentence::new(segments);
    sentence.has_marker(StatementMarker::RecordLookup)
        || !sentence.has_marker(StatementMarker::Hypothetical)
            && (sentence.states_access_code()
                || sentence.states_record_value()
                || sentence.states_owned_amount()
                || sentence.states_progress())
}

/// Whether `answer` is a bare number, and `question` asks for a personal code or only names an account value.
pub fn answers_with_own_value(question: &[Segment], answer: &[Segment]) -> bool {
    let is_bare_number = answer.len() <= 4
        && answer.iter().any(|segment| segment.kind == SegmentKind::Digits && segment.len() >= 4);
    is_bare_number && {
        let question = MarkedSentence::new(question);
        question.has_marker(StatementMarker::AccessCode)
            || matches!(question.words[..], [(Some(StatementMarker::AccountValue), _)])
    }
}

impl<'a> MarkedSentence<'a> {
    fn new(segments: &'a [Segment]) -> Self {
        let (mut words, mut index) = (SmallVec::new(), 0);
        while let Some(segment) = segments.get(index) {
            let found = MARKERS.find_longest_match(&segments[index..]);
            let marker = found.and_then(|(value, _)| StatementMarker::from_repr(value.into()));
            words.push((
                marker.or((segment.kind == SegmentKind::Digits).then_some(StatementMarker::Digits)),
                index,
            ));
            index += found.map_or(1, |(_, length)| length);
        }
        Self { segments, words }
    }

    /// "The pickup code is 4821."
    fn states_access_code(&self) -> bool {
        let is_code = |word_index: usize| self.segments[self.words[word_index].1].len() >= 4;
        self.find_all(StatementMarker::AccessCode)
            .filter_map(|label| self.find_after(label, &[StatementMarker::Digits], 6))
            .any(is_code)
    }

    /// "Your balance is $12.40."
    fn states_record_value(&self) -> bool {
        self.find_all(StatementMarker::Possessive).any(|possessive| {
            let verb = self.find_after(
                possessive,
                &[StatementMarker::Copula, StatementMarker::PastPassive],
                MAX_SUBJECT_LENGTH,
            );
            verb.is_some_and(|verb| {
                self.find_after(verb, &[StatementMarker::Digits], MAX_VALUE_DISTANCE).is_some()
                    && self.has_rule_feature(possessive, verb, RuleFeature::RECORD)
            })
        })
    }

    /// "You have 1,240 points" and "you have 12 days left", but not "you have 30 days to return it".
    fn states_owned_amount(&self) -> bool {
        let mut amounts = self
            .find_all(StatementMarker::Possession)
            .filter_map(|verb| self.find_after(verb, &[StatementMarker::Digits], MAX_VALUE_DISTANCE));
        amounts.any(|amount| {
            self.has_rule_feature(amount, amount + 3, RuleFeature::RECORD)
                || self.find_after(amount, &[StatementMarker::Remaining], 3).is_some()
        })
    }

    /// "Your jacket was delivered."
    fn states_progress(&self) -> bool {
        let mut verbs = self
            .find_all(StatementMarker::Possessive)
            .filter_map(|possessive| self.find_after(possessive, &[StatementMarker::PastPassive], 3));
        verbs.any(|verb| self.has_rule_feature(verb + 1, verb + 2, RuleFeature::PROGRESS))
    }

    fn has_marker(&self, marker: StatementMarker) -> bool {
        self.find_all(marker).next().is_some()
    }

    fn find_all(&self, marker: StatementMarker) -> impl Iterator<Item = usize> {
        (0..self.words.len()).filter(move |&word_index| self.words[word_index].0 == Some(marker))
    }

    /// The word index of the first of `markers` within `max_distance` words after `start`.
    fn find_after(&self, start: usize, markers: &[StatementMarker], max_distance: usize) -> Option<usize> {
        let mut positions = (start + 1..self.words.len()).take(max_distance);
        positions.find(|&word_index| self.words[word_index].0.is_some_and(|marker| markers.contains(&marker)))
    }

    /// Whether the words at indexes `start..end` have `feature`.
    fn has_rule_feature(&self, start: usize, end: usize, feature: RuleFeature) -> bool {
        let get_segment_index =
            |word_index: usize| self.words.get(word_index).map_or(self.segments.len(), |&(_, index)| index);
        FeatureSequence::new(&self.segments[get_segment_index(start)..get_segment_index(end)])
            .has_any(feature)
    }
}
