//! A word or phrase of a question, with its lexicon attributes.

use bitflags::bitflags;

use super::lexicon::{Concept, Contrast, WordRole};
use super::segment::{Segment, SegmentKind};
use crate::text::hash::hash_word;

bitflags! {
    /// Orthographic evidence that a word is a name. Saved verdicts contain hashes of the bits.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct TokenFlags: u8 {
        /// Capitalized where grammar does not require it.
        const CAPITALIZED = 1;
        /// Part of a code such as `E21`, `TBL-OAK-L` or `ERR_RESET`.
        const CODE = 2;
    }
}

/// A word, listed phrase, quantity or symbol. It spans one or more segments.
#[derive(Clone, Copy, Debug)]
pub struct Token {
    /// Equal for synonyms, and for the inflections of one word.
    pub id: u32,
    /// Equal only for identical spellings, ignoring case.
    pub spelling_hash: u32,
    pub role: WordRole,
    pub flags: TokenFlags,
    /// Its first segment.
    pub segment: Segment,
    pub segment_count: u8,
    pub(super) concept: Option<&'static Concept>,
}

impl Token {
    /// Whether it is digits, a number word or a numeric symbol. `text` is the text that was tokenized.
    pub(super) fn is_numeric(&self, text: &str) -> bool {
        match self.concept {
            Some(concept) => concept.numeral.is_some(),
            None if self.segment.kind == SegmentKind::Symbol => {
                self.segment.get_text(text).starts_with(char::is_numeric)
            }
            None => self.segment.kind == SegmentKind::Digits,
        }
    }

    /// Whether it is a listed name or is written like one.
    pub fn is_name_like(&self) -> bool {
        self.role == WordRole::Name || !self.flags.is_empty()
    }

    /// Whether it is one CJK character that is not part of a longer listed word.
    pub fn is_single_character(&self) -> bool {
        self.segment.kind == SegmentKind::CjkCharacter && self.spelling_hash == self.segment.hash
    }

    /// The contrast groups that it is a member of.
    pub fn get_contrasts(&self) -> &'static [Contrast] {
        self.concept.map_or(&[], |concept| &concept.contrasts)
    }

    /// Whether both are forms or exact synonyms of one word.
    #[inline]
    pub fn is_same_word(&self, other: &Self) -> bool {
        (self.id == other.id) | (self.spelling_hash == other.spelling_hash)
    }

    /// Whether `words/similar.txt` lists the two as interchangeable.
    pub fn is_similar_to(&self, other: &Self) -> bool {
        let concepts = self.concept.zip(other.concept);
        concepts
            .is_some_and(|(a, b)| a.similarity_groups.iter().any(|group| b.similarity_groups.contains(group)))
    }

    /// Whether it is a unit of measurement.
    pub fn is_unit(&self) -> bool {
        self.concept.is_some_and(|concept| concept.unit.is_some())
    }

    /// Whether it adds nothing to what a question asks, as "thing" and "best" do.
    pub fn is_generic(&self) -> bool {
        self.concept.is_some_and(|concept| concept.is_generic)
    }

    /// Whether it reverses an action, as "cancel" and "stop" do.
    pub fn is_reversal(&self) -> bool {
        self.concept.is_some_and(|concept| concept.is_reversal)
    }

    /// Whether it is a personal pronoun, such as "I" or "you".
    pub fn is_personal_pronoun(&self) -> bool {
        const {
            [
                hash_word("i"),
                hash_word("you"),
                hash_word("we"),
                hash_word("he"),
                hash_word("she"),
                hash_word("they"),
            ]
        }
        .contains(&self.id)
    }

    /// Whether it is a content word, as opposed to a grammatical word, a symbol or punctuation.
    pub fn is_content(&self) -> bool {
        use WordRole::*;
        matches!(self.role, Unlisted | Common | Verb | Name | ModelSuffix | HeadNoun | Failure | Number)
    }
}
