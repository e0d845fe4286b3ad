//! The dictionary that is built from the word lists in `words/`. Each list documents its own format.

use std::sync::LazyLock;

use super::phrase_trie::PhraseTrie;
use super::segment::{LetterCase, Segment, segment_text};
use crate::text::hash::hash_word;
use crate::text::normalize::characters_and_spacing::normalize_keeping_case;
use crate::text::word_list::parse_sections;

/// The grammatical or semantic role of a word. Saved verdicts contain hashes of the variant index, so add
/// variants at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WordRole {
    /// A word that is in no word list.
    Unlisted,
    /// A listed word with no special role.
    Common,
    Verb,
    /// A place, brand, currency or the like.
    Name,
    /// Distinguishes the models of a product: Pro, Max, Mini.
    ModelSuffix,
    /// A noun that follows a name: plan, edition, 银行.
    HeadNoun,
    /// Reports a failure, and so can be equivalent to a negation.
    Failure,
    /// A grammatical word with little meaning of its own.
    FunctionWord,
    /// How, why, where and the like.
    Interrogative,
    /// A politeness formula or an article. Parsing drops these.
    StopWord,
    Negation,
    /// Marks the source of a transfer or a journey: from, 从.
    Source,
    /// Marks its target: to, 到.
    Target,
    /// A verb that marks the target when no preposition does: 转, 换, 飞.
    MotionVerb,
    /// Joins two operands whose order does not matter.
    Conjunction,
    /// Lets two arguments swap positions with no change of meaning: by, 被, 在.
    Passive,
    Number,
    Symbol,
    Punctuation,
    /// Not a word: prevents a match of the phrase that is its prefix.
    PhraseBlocker,
}

/// The guard that rejects a pair whose words are different members of a contrast group, in order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ContrastKind {
    Number,
    Opposite,
    Name,
}

/// A word's membership in a group of mutually exclusive words, such as the colors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Contrast {
    pub kind: ContrastKind,
    pub group: u16,
    pub member: u16,
}

/// A unit of measurement. Two amounts with the same `dimension` are compared by value times `scale`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MeasurementUnit {
    pub dimension: u32,
    pub scale: f64,
}

/// The value of a number word.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Numeral {
    /// Combines with adjacent numerals: seven, hundred, 万.
    Cardinal(f64),
    /// Ends a number: third, twice.
    Ordinal(f64),
    /// A weekday or month: its number, and the dimension of its unit.
    Date(f64, u32),
}

/// The attributes shared by all spellings and synonyms of one word.
#[derive(Debug)]
pub struct Concept {
    /// The hash of its first spelling.
    pub id: u32,
    pub role: WordRole,
    pub contrasts: Vec<Contrast>,
    /// Whether it reverses an action, as "cancel" does.
    pub is_reversal: bool,
    pub is_generic: bool,
    /// The lines of `words/similar.txt` that list it.
    pub similarity_groups: Vec<u16>,
    pub numeral: Option<Numeral>,
    pub unit: Option<MeasurementUnit>,
}

/// Maps words and phrases to concepts.
#[derive(Default)]
pub struct Lexicon {
    phrases: PhraseTrie,
    /// Words that are names only when capitalized: US, Go, May.
    capitalized_phrases: PhraseTrie,
    concepts: Vec<Concept>,
    /// The spellings whose English inflections are not inserted yet, each with its concept index.
    pending_inflections: Vec<(&'static str, u16)>,
    contrast_group_count: u16,
}

pub static LEXICON: LazyLock<Lexicon> = LazyLock::new(|| {
    let mut lexicon = Lexicon::default();
    lexicon.load_roles(include_str!("../words/grammar.txt"));
    lexicon.load_roles(include_str!("../words/synonyms.txt"));
    lexicon.load_roles(include_str!("../words/names.txt"));
    lexicon.load_numbers(include_str!("../words/numbers.txt"));
    lexicon.load_contrasts(include_str!("../words/opposites.txt"));
    lexicon.load_contrasts(include_str!("../words/kinds.txt"));
    lexicon.load_roles(include_str!("../words/common.txt"));
    lexicon.add_inflections();
    // After the inflections, so that an inflected spelling refers to the concept of its base form.
    lexicon.load_similar_words(include_str!("../words/similar.txt"));
    lexicon.add_inflections();
    lexicon
});

/// The contrast groups of `segment` as a word by itself.
pub fn get_segment_contrasts(segment: Segment) -> &'static [Contrast] {
    LEXICON.find_longest_match(&[segment], false).map_or(&[], |(concept, _)| &concept.contrasts)
}

impl Lexicon {
    /// The concept and segment count of the longest phrase that `segments` starts with. Capitalized names match
    /// only if `is_case_significant`.
    #[inline(always)]
    pub fn find_longest_match(
        &self,
        segments: &[Segment],
        is_case_significant: bool,
    ) -> Option<(&Concept, usize)> {
        let mut found = self.phrases.find_longest_match(segments);
        if is_case_significant
            && segments[0].case != LetterCase::Lower
            && found.is_none_or(|(_, length)| length == 1)
        {
            found = self.capitalized_phrases.find_longest_match(segments).or(found);
        }
        let (index, length) = found?;
        let concept = &self.concepts[usize::from(index)];
        if concept.role != WordRole::PhraseBlocker {
            return Some((concept, length));
        }
        self.phrases
            .find_longest_match(&segments[..1])
            .map(|(index, _)| (&self.concepts[usize::from(index)], 1))
    }

    /// The concept of an entry such as `uk=britain=英国`: that of its first spelling, or a new one.
    fn get_or_insert_concept(&mut self, entry: &'static str, is_inflectable: bool) -> &mut Concept {
        let mut concept_index = None;
        for spelling in entry.split('=') {
            let is_capitalized = spelling.starts_with(|character: char| character.is_ascii_uppercase());
            let table = if is_capitalized { &mut self.capitalized_phrases } else { &mut self.phrases };
            let index =
                *table.entry(spelling).get_or_insert(concept_index.unwrap_or(self.concepts.len() as u16));
            if usize::from(index) == self.concepts.len() {
                let id = hash_word(spelling).wrapping_add(is_capitalized.into());
                let contrasts = Vec::new();
                self.concepts.push(Concept {
                    id,
                    role: WordRole::Common,
                    contrasts,
                    is_reversal: false,
                    is_generic: false,
                    similarity_groups: Vec::new(),
                    numeral: None,
                    unit: None,
                });
            }
            if is_inflectable && !is_capitalized && spelling.is_ascii() {
                self.pending_inflections.push((spelling, index));
            }
            concept_index.get_or_insert(index);
        }
        &mut self.concepts[usize::from(concept_index.unwrap_or_default())]
    }

    /// A word keeps the first role, other than common, that any file gives it.
    fn load_roles(&mut self, contents: &'static str) {
        for (section, line) in parse_sections(contents) {
            let (role, is_inflectable) = parse_section_role(section);
            for entry in line.split_whitespace() {
                let concept = self.get_or_insert_concept(entry, is_inflectable);
                concept.is_reversal |= section == "reversal";
                if concept.role == WordRole::Common {
                    concept.role = role;
                }
            }
        }
    }

    fn add_inflections(&mut self) {
        for (spelling, index) in std::mem::take(&mut self.pending_inflections) {
            self.phrases.insert_inflections(spelling, index);
        }
    }

    fn load_similar_words(&mut self, contents: &'static str) {
        for (line_index, (section, line)) in parse_sections(contents).enumerate() {
            for entry in line.split_whitespace() {
                let is_new = self.phrases.entry(entry).is_none();
                if is_new && section != "generic" && self.hides_guarded_word(entry) {
                    continue;
                }
                let concept = self.get_or_insert_concept(entry, is_new);
                match section {
                    "generic" => concept.is_generic = true,
                    _ => concept.similarity_groups.push(line_index as u16),
                }
            }
        }
    }

    /// Whether `phrase` contains a word that a guard needs to see, such as the "out" of "clock out" or the 未 of 未通过.
    fn hides_guarded_word(&self, phrase: &str) -> bool {
        let segments = segment_text(&normalize_keeping_case(phrase));
        (0..segments.len()).filter_map(|index| self.find_longest_match(&segments[index..], false)).any(
            |(concept, length)| {
                // The guards compare single Chinese characters even inside a word.
                let is_single_character = length == 1 && !phrase.is_ascii();
                matches!(concept.role, WordRole::Negation | WordRole::Name)
                    || concept.numeral.is_some()
                    || !concept.contrasts.is_empty() && !is_single_character
            },
        )
    }

    fn load_numbers(&mut self, contents: &'static str) {
        for (section, line) in parse_sections(contents) {
            let (value, entries) =
                line.split_once(' ').expect("each line of numbers.txt has a value followed by words");
            let value = value.parse().expect("each line of numbers.txt starts with a number");
            let dimension = hash_word(section);
            for entry in entries.split_whitespace() {
                let concept = self.get_or_insert_concept(entry, false);
                match section {
                    "cardinal" => concept.numeral = Some(Numeral::Cardinal(value)),
                    "ordinal" => concept.numeral = Some(Numeral::Ordinal(value)),
                    "weekday" | "month" => concept.numeral = Some(Numeral::Date(value, dimension)),
                    _ => concept.unit = Some(MeasurementUnit { dimension, scale: value }),
                }
            }
        }
    }

    fn load_contrasts(&mut self, contents: &'static str) {
        for (section, line) in parse_sections(contents) {
            let kind = match section {
                "opposite" => ContrastKind::Opposite,
                "number" => ContrastKind::Number,
                _ => ContrastKind::Name,
            };
            self.contrast_group_count += 1;
            let delimiter = if line.contains(" | ") { " | " } else { " " };
            for (member, member_entries) in line.split(delimiter).enumerate() {
                let contrast = Contrast { kind, group: self.contrast_group_count, member: member as u16 };
                for entry in member_entries.split_whitespace() {
                    let contrasts = &mut self.get_or_insert_concept(entry, true).contrasts;
                    if !contrasts.iter().any(|existing| existing.group == contrast.group) {
                        contrasts.push(contrast);
                    }
                }
            }
        }
    }
}

/// The role of the words in `section`, and whether they take English inflections.
fn parse_section_role(section: &str) -> (WordRole, bool) {
    match section {
        "common" | "reversal" => (WordRole::Common, true),
        "verb" => (WordRole::Verb, true),
        "failure" => (WordRole::Failure, true),
        "head-noun" => (WordRole::HeadNoun, true),
        "model-suffix" => (WordRole::ModelSuffix, false),
        "name" => (WordRole::Name, false),
        "function-word" => (WordRole::FunctionWord, false),
        "interrogative" => (WordRole::Interrogative, false),
        "stop-word" => (WordRole::StopWord, false),
        "negation" => (WordRole::Negation, false),
        "source" => (WordRole::Source, false),
        "target" => (WordRole::Target, false),
        "motion-verb" => (WordRole::MotionVerb, false),
        "conjunction" => (WordRole::Conjunction, false),
        "passive" => (WordRole::Passive, false),
        "phrase-blocker" => (WordRole::PhraseBlocker, false),
        _ => unreachable!("unknown word list section [{section}]"),
    }
}
