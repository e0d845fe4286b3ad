//! Converts a text to the sequence of features that the classification rules match on.

use std::sync::LazyLock;

use bitflags::bitflags;
use smallvec::SmallVec;

use crate::text::parse::inflect::pluralize;
use crate::text::parse::phrase_trie::PhraseTrie;
use crate::text::parse::segment::{LetterCase, Segment, SegmentKind, Separator};
use crate::text::word_list::parse_sections;

bitflags! {
    /// The features of one word or phrase. All but the last four are sections of `words/rule_features.txt`,
    /// which documents them. Trained models depend on the bit positions.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct RuleFeature: u128 {
        const NEUTRAL_PHRASE = 1;
        const POSSESSIVE = 1 << 1;
        const FIRST_PERSON = 1 << 2;
        const RECORD = 1 << 3;
        const NON_RECORD = 1 << 4;
        const PROGRESS = 1 << 5;
        const ASKS_FACT = 1 << 6;
        const PAST_AUXILIARY = 1 << 7;
        const COPULA = 1 << 8;
        const ASKS_VALUE = 1 << 9;
        const INABILITY = 1 << 10;
        const ASKS_STATE = 1 << 11;
        const YES_NO_PARTICLE = 1 << 12;
        const ASKS_DETAIL = 1 << 13;
        const ASKS_TIME = 1 << 14;
        const ASKS_REASON = 1 << 15;
        const ASKS_LOCATION = 1 << 16;
        const LOOKUP_VERB = 1 << 17;
        const UPDATE_VERB = 1 << 18;
        const OWN_PAST_ACTION = 1 << 19;
        const TRANSACTION_VERB = 1 << 20;
        const ASPECT_PARTICLE = 1 << 21;
        const ASKS_COMPLETION = 1 << 22;
        const DELAY = 1 << 23;
        const COMPLAINT = 1 << 24;
        const SERVICE_WORKER = 1 << 25;
        const PICKUP_STATUS = 1 << 26;
        const PAST_TIME = 1 << 27;
        const DAY_NAME = 1 << 28;
        const OWN_RECORD_PHRASE = 1 << 29;
        const ASKS_POSSESSION = 1 << 30;
        const ASKS_OWN_STATUS = 1 << 31;
        const IDENTITY = 1 << 32;
        const IDENTIFIER_LABEL = 1 << 33;
        const OWN_LOCATION = 1 << 34;
        const BIRTH_DATE = 1 << 35;
        const STREET_SUFFIX = 1 << 36;
        const AMBIGUOUS_STREET_SUFFIX = 1 << 37;
        const HOUSE_NUMBER_SUFFIX = 1 << 38;
        const CHINESE_ROAD_SUFFIX = 1 << 39;
        const HOW_TO = 1 << 40;
        const HYPOTHETICAL = 1 << 41;
        const INTENT = 1 << 42;
        const MODAL = 1 << 43;
        const GUARANTEE = 1 << 44;
        const POLICY = 1 << 45;
        const REPLY = 1 << 46;
        const STOP_WORD = 1 << 47;
        const FOLLOW_UP = 1 << 48;
        const FOLLOW_UP_PARTICLE = 1 << 49;
        const DUMMY_SUBJECT = 1 << 50;
        const BACK_REFERENCE = 1 << 51;
        const PRONOUN = 1 << 52;
        const QUESTION_PREFIX = 1 << 53;
        const CURRENT_TIME = 1 << 54;
        const CONTINUATION = 1 << 55;
        const TODAY = 1 << 56;
        const VOLATILE_TOPIC = 1 << 57;
        const LIVE_PHRASE = 1 << 58;
        const AVAILABLE = 1 << 59;
        const VACANT = 1 << 60;
        const LIMITED_RESOURCE = 1 << 61;
        const ASKS_EXISTENCE = 1 << 62;
        const SERVICE_STATE = 1 << 63;
        const PRESENCE = 1 << 64;
        const TRADED_ASSET = 1 << 65;
        const CURRENCY = 1 << 66;
        const PRICE = 1 << 67;
        const QUEUE = 1 << 68;
        const ASKS_LENGTH = 1 << 69;
        const ASKS_MEASUREMENT = 1 << 70;
        const ASKS_REMAINDER = 1 << 71;
        const ALTERNATIVE = 1 << 72;
        const MALFUNCTION = 1 << 73;
        const REMAINING = 1 << 74;
        const NEXT = 1 << 75;
        const SCHEDULED_SERVICE = 1 << 76;
        const TRAVEL_STATUS = 1 << 77;
        const PRODUCT_FEATURE = 1 << 78;
        const PAST_TENSE = 1 << 79;

        const DIGITS = 1 << 124;
        const PUNCTUATION = 1 << 125;
        const CHINESE = 1 << 126;
        /// The first word of its clause.
        const CLAUSE_START = 1 << 127;
    }
}

/// Maps each listed phrase to its features.
pub struct RuleFeatureTable {
    phrases: PhraseTrie,
    features: Vec<RuleFeature>,
}

pub static FEATURE_TABLE: LazyLock<RuleFeatureTable> = LazyLock::new(|| {
    let mut table = RuleFeatureTable { phrases: PhraseTrie::default(), features: Vec::new() };
    for (section, line) in parse_sections(include_str!("../words/rule_features.txt")) {
        let feature = RuleFeature::from_name(section.trim_end_matches('~'))
            .unwrap_or_else(|| panic!("unknown section [{section}] in rule_features.txt"));
        for phrase in line.split_whitespace() {
            let plural = section.ends_with('~').then(|| pluralize(phrase));
            for form in plural.as_deref().filter(|_| phrase.is_ascii()).into_iter().chain([phrase]) {
                let index =
                    usize::from(*table.phrases.entry(form).get_or_insert(table.features.len() as u16));
                table.features.resize(table.features.len().max(index + 1), RuleFeature::empty());
                table.features[index] |= feature;
            }
        }
    }
    table
});

/// The features of each word or listed phrase of a text, in order.
pub struct FeatureSequence {
    words: SmallVec<RuleFeature, 32>,
    union: RuleFeature,
}

impl FeatureSequence {
    pub fn new(segments: &[Segment]) -> Self {
        let table = &*FEATURE_TABLE;
        let (mut words, mut union, mut clause_start) =
            (SmallVec::new(), RuleFeature::empty(), RuleFeature::CLAUSE_START);
        for (index, first) in table.phrases.scan_phrases(segments) {
            let kind_feature = match first.kind {
                SegmentKind::Digits => RuleFeature::DIGITS,
                SegmentKind::Punctuation => RuleFeature::PUNCTUATION,
                SegmentKind::CjkCharacter => RuleFeature::CHINESE,
                SegmentKind::Word | SegmentKind::Symbol => RuleFeature::empty(),
            };
            let mut feature = index.map_or(RuleFeature::empty(), |index| table.features[usize::from(index)])
                | kind_feature
                | clause_start;
            if first.case == LetterCase::Title && clause_start.is_empty() {
                // The name of a product feature, such as Now Playing.
                feature.remove(RuleFeature::CURRENT_TIME | RuleFeature::TODAY);
            }
            if first.kind == SegmentKind::Word && first.separator == Separator::Adjacent {
                // The suffix of 21st or 3rd.
                feature.remove(RuleFeature::STREET_SUFFIX);
            }
            if first.case == LetterCase::Lower && feature.contains(RuleFeature::AMBIGUOUS_STREET_SUFFIX) {
                // "2 bags each way" is not an address.
                feature.remove(RuleFeature::STREET_SUFFIX);
            }
            if feature.contains(RuleFeature::OWN_RECORD_PHRASE | RuleFeature::CLAUSE_START) {
                // "When's my" is segmented as "when my", which is hypothetical only later in a clause.
                feature.remove(RuleFeature::HYPOTHETICAL);
            }
            clause_start = if first.kind == SegmentKind::Punctuation {
                RuleFeature::CLAUSE_START
            } else {
                RuleFeature::empty()
            };
            words.push(feature);
            union |= feature;
        }
        Self { words, union }
    }

    pub fn as_slice(&self) -> &[RuleFeature] {
        &self.words
    }

    /// The union of the features of all words.
    pub fn get_union(&self) -> RuleFeature {
        self.union
    }

    /// Whether any word has a feature in `any_of`.
    pub fn has_any(&self, any_of: RuleFeature) -> bool {
        self.union.intersects(any_of)
    }

    /// Whether the first word of any clause has a feature in `any_of`.
    pub fn has_at_clause_start(&self, any_of: RuleFeature) -> bool {
        self.has_any(any_of)
            && self
                .words
                .iter()
                .any(|feature| feature.contains(RuleFeature::CLAUSE_START) && feature.intersects(any_of))
    }

    /// Whether a word with all of `first` is followed, within `max_distance` words of its clause, by a word with
    /// any of `second`.
    pub fn has_sequence(&self, first: RuleFeature, second: RuleFeature, max_distance: usize) -> bool {
        self.has_any(second)
            && self
                .iter_clause_tails(first)
                .any(|rest| rest.iter().take(max_distance).any(|feature| feature.intersects(second)))
    }

    /// Whether the last word has any of `last`, and the word before it has all of `penultimate`. Stop words and
    /// punctuation are ignored.
    pub fn ends_with(&self, penultimate: RuleFeature, last: RuleFeature) -> bool {
        let mut words = self
            .words
            .iter()
            .rev()
            .filter(|feature| !feature.intersects(RuleFeature::STOP_WORD | RuleFeature::PUNCTUATION));
        words.next().is_some_and(|feature| feature.intersects(last))
            && words.next().is_some_and(|feature| feature.contains(penultimate))
    }

    /// The rest of the clause after each word that has every feature in `all_of`.
    pub fn iter_clause_tails(&self, all_of: RuleFeature) -> impl Iterator<Item = &[RuleFeature]> {
        let words = if self.union.contains(all_of) { self.as_slice() } else { &[] };
        let matches = words.iter().enumerate().filter(move |(_, word)| word.contains(all_of));
        matches.map(move |(index, _)| {
            let rest = &words[index + 1..];
            let clause_end = rest.iter().position(|word| word.contains(RuleFeature::PUNCTUATION));
            &rest[..clause_end.unwrap_or(rest.len())]
        })
    }
}
