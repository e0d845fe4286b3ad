//! The entry point of text analysis: a question with its normalized form and lazily computed properties.

use std::borrow::Cow;
use std::cell::OnceCell;

use super::classify::exchange::is_personal_answer;
use super::classify::question_class::QuestionClass;
use super::normalize::characters::is_blank;
use super::normalize::inline_string::InlineString;
use super::normalize::structure::PromptStructure;
use super::normalize::{fold_question, normalize_question};
use super::parse::parsed_question::{ParsedQuestion, is_long};

/// Common multilingual embedders truncate at 128 tokens. Two are special tokens, and a Chinese character can be
/// one.
const MAX_EMBEDDED_SEGMENTS: usize = 126;

const MAX_BLANK_BYTES: usize = 16 << 10;

/// The text of a question. Normalization is eager; parsing and classification are lazy, since an exact hit needs
/// neither.
#[derive(Debug)]
pub struct Question<'a> {
    raw: &'a str,
    /// `None` for a long question.
    normalized: Option<InlineString>,
    structure: PromptStructure,
    parsed: OnceCell<Box<ParsedQuestion<'a>>>,
    class: OnceCell<QuestionClass>,
}

impl<'a> Question<'a> {
    /// Normalizes `raw`, unless it is long.
    pub fn new(raw: &'a str) -> Self {
        let (normalized, structure) = (!is_long(raw)).then(|| normalize_question(raw)).unzip();
        let structure = structure.unwrap_or_default();
        Self { raw, normalized, structure, parsed: OnceCell::new(), class: OnceCell::new() }
    }

    /// The text as the client sent it.
    pub fn get_raw(&self) -> &'a str {
        self.raw
    }

    /// The text that the entry digest is computed from. For a long question it is the raw text.
    pub fn get_normalized(&self) -> &str {
        self.normalized.as_deref().unwrap_or(self.raw)
    }

    /// The text that invalidation by question matches on. It ignores case and whitespace even in code.
    pub fn get_folded(&self) -> Cow<'_, str> {
        if self.has_structure() {
            fold_question(self.raw).to_owned().into()
        } else {
            self.get_normalized().into()
        }
    }

    /// Whether [`Self::get_normalized`] keeps distinctions that [`Self::get_folded`] does not.
    pub fn has_structure(&self) -> bool {
        !self.structure.is_empty()
    }

    /// Whether the text has only whitespace and invisible characters. A very long one is not read, and is not blank.
    pub fn is_blank(&self) -> bool {
        self.raw.len() <= MAX_BLANK_BYTES && self.get_normalized().chars().all(is_blank)
    }

    /// Whether the text exceeds 400 characters or 768 bytes. Such a question matches only exactly, since
    /// embedders truncate it and its template dominates the vector.
    pub fn is_long(&self) -> bool {
        self.normalized.is_none()
    }

    /// Whether an embedder may have truncated the question. Such a question also matches only exactly.
    pub fn may_be_truncated(&self) -> bool {
        // No segment is shorter than a byte, so most questions need not be parsed.
        self.raw.len() > MAX_EMBEDDED_SEGMENTS
            && self.get_parsed().is_none_or(|parsed| parsed.segments.len() > MAX_EMBEDDED_SEGMENTS)
    }

    /// Whether the question is about the user's records, identifies a person, or depends on its conversation.
    pub fn is_personal(&self) -> bool {
        self.get_class().is_personal
    }

    /// Whether the question is about the user's records or contains an identifier. Implies
    /// [`Self::is_personal`].
    pub fn is_about_own_records(&self) -> bool {
        self.get_class().is_about_own_records
    }

    /// Whether the answer changes within hours.
    pub fn is_live(&self) -> bool {
        self.get_class().is_live
    }

    /// Whether the question has a number in digits or in words. An idiomatic one, as in "which one", does not
    /// count.
    pub fn has_number(&self) -> bool {
        match self.get_parsed() {
            Some(parsed) => parsed
                .quantities
                .iter()
                .any(|quantity| !quantity.is_idiomatic || quantity.get_dimension().is_some()),
            None => self.raw.bytes().any(|byte| byte.is_ascii_digit()),
        }
    }

    /// The parsed form, or `None` for a long question.
    pub(crate) fn get_parsed(&self) -> Option<&ParsedQuestion<'a>> {
        (!self.is_long()).then(|| &**self.parsed.get_or_init(|| Box::new(ParsedQuestion::new(self.raw))))
    }

    fn get_class(&self) -> QuestionClass {
        *self.class.get_or_init(|| match self.get_parsed() {
            Some(parsed) => QuestionClass::from_parsed(parsed),
            None => QuestionClass::from_long_text(self.raw),
        })
    }
}

/// Whether `answer` appears to be built from the records of the user who asked `question`.
pub fn is_personal_exchange(question: &Question, answer: &[u8]) -> bool {
    is_personal_answer(question.raw, || question.get_parsed(), answer)
}
