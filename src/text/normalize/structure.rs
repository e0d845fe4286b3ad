//! Recognizes prompts that are not plain questions: code, templates, pasted context and quoted text.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Match, MatchKind};
use bitflags::bitflags;
use foldhash::HashSet;

use super::characters::{has_byte_pair, is_blank};
use crate::text::hash::hash_word;
use crate::text::word_list::get_section_words;

const WORD_LIST: &str = include_str!("../words/prompts.txt");

bitflags! {
    /// The kinds of content in a prompt whose exact characters matter.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct PromptStructure: u8 {
        /// Source code, a command line, or a request to process text character by character.
        const CODE = 1;
        /// Input to a template: labelled fields, JSON, markup or several lines.
        const PAYLOAD = 1 << 1;
        /// Text between quotes.
        const QUOTED = 1 << 2;
        /// Prose about a programming language.
        const PROGRAMMING = 1 << 3;

        /// The kinds whose text is not normalized.
        const VERBATIM = Self::CODE.bits() | Self::PAYLOAD.bits();
    }
}

/// An automaton over the keywords that imply a structure, and the structure of each keyword by pattern index.
static KEYWORDS: LazyLock<(AhoCorasick, Vec<PromptStructure>)> = LazyLock::new(|| {
    let get_words =
        |section, structure| get_section_words(WORD_LIST, section).map(move |word| (word, structure));
    let (words, structures): (Vec<_>, _) = get_words("literal", PromptStructure::CODE)
        .chain(get_words("programming", PromptStructure::PROGRAMMING))
        .unzip();
    let automaton = AhoCorasick::builder()
        .ascii_case_insensitive(true)
        .match_kind(MatchKind::LeftmostLongest)
        .kind(Some(AhoCorasickKind::DFA))
        .build(words);
    (automaton.expect("the keyword list is within the automaton's limits"), structures)
});

static QUESTION_WORD_HASHES: LazyLock<HashSet<u32>> =
    LazyLock::new(|| get_section_words(WORD_LIST, "question-word").map(hash_word).collect());

static QUESTION_LABELS: LazyLock<Vec<&str>> =
    LazyLock::new(|| get_section_words(WORD_LIST, "question-label").collect());

pub fn build_tables() {
    LazyLock::force(&KEYWORDS);
    LazyLock::force(&QUESTION_WORD_HASHES);
    LazyLock::force(&QUESTION_LABELS);
}

/// Whether `word` only makes a sentence a question and is never its subject, as "how", "do" and "I".
pub fn is_question_word(word: &str) -> bool {
    QUESTION_WORD_HASHES.contains(&hash_word(word))
}

impl PromptStructure {
    /// Classifies a prompt from its `raw` text and `cased_text`, the result of `normalize_keeping_case`.
    #[inline]
    pub fn detect(raw: &str, cased_text: &str) -> Self {
        let mut structure = detect_keywords(cased_text);
        if has_camel_case_identifier(cased_text) {
            structure |= Self::CODE;
        }
        // Most questions are letters and spaces alone. The fold has no early exit, so that it vectorizes.
        let may_be_marker =
            |byte: u8| (byte > b' ') & (byte < 0x80) & !byte.is_ascii_alphabetic() & (byte != b',');
        // 0x90 is the last byte of 【.
        if cased_text.bytes().fold(false, |found, byte| found | may_be_marker(byte) | (byte == 0x90)) {
            structure |= detect_markers(cased_text);
        }
        let trim_raw = || raw.trim_matches(is_blank);
        if memchr::memchr(b'\n', raw.as_bytes()).is_some() && trim_raw().lines().nth(2).is_some() {
            structure |= Self::PAYLOAD;
        }
        if structure.contains(Self::QUOTED) && trim_raw().contains("  ") {
            structure |= Self::CODE;
        }
        structure
    }

    /// Whether the prompt's characters must be kept as they are.
    pub fn is_verbatim(self) -> bool {
        self.intersects(Self::VERBATIM)
    }

    /// The byte ranges of normalized `text` that keep their case, in a prompt that is not verbatim.
    pub fn find_case_sensitive_ranges(self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let quotes = self.contains(Self::QUOTED).then(|| find_quoted_ranges(text));
        let words = self.contains(Self::PROGRAMMING).then(|| find_capitalized_ranges(text));
        quotes.into_iter().flatten().chain(words.into_iter().flatten())
    }
}

fn detect_keywords(text: &str) -> PromptStructure {
    let (automaton, structures) = &*KEYWORDS;
    let is_letter_at = |index: usize| text.as_bytes().get(index).is_some_and(u8::is_ascii_alphabetic);
    let is_whole_word = |found: &Match| {
        let continues_before = is_letter_at(found.start()) && is_letter_at(found.start().wrapping_sub(1));
        let continues_after = is_letter_at(found.end() - 1) && is_letter_at(found.end());
        !continues_before && !continues_after
    };
    automaton.find_iter(text).filter(is_whole_word).map(|found| structures[found.pattern()]).collect()
}

/// Whether `text` has an identifier such as `parseConfig`. Names such as `iPhone`, `PayPal` and `macOS` do not
/// count.
fn has_camel_case_identifier(text: &str) -> bool {
    let is_identifier = |word: &str| {
        let rest = word.trim_start_matches(|character: char| character.is_ascii_lowercase());
        word.len() - rest.len() >= 2 && rest.as_bytes().get(1).is_some_and(u8::is_ascii_lowercase)
    };
    has_byte_pair(text, |a, b| a.is_ascii_lowercase() & b.is_ascii_uppercase())
        && text.split(|character: char| !character.is_ascii_alphabetic()).any(is_identifier)
}

fn detect_markers(text: &str) -> PromptStructure {
    let bytes = text.as_bytes();
    let mut structure = PromptStructure::empty();
    for (index, &byte) in bytes.iter().enumerate().filter(|(_, byte)| byte.is_ascii_punctuation()) {
        let get_byte = |offset| bytes.get(index.wrapping_add_signed(offset)).copied().unwrap_or(b' ');
        let (previous, next) = (get_byte(-1), get_byte(1));
        let starts_word = !previous.is_ascii_alphanumeric() && next.is_ascii_alphabetic();
        structure |= match byte {
            b'{' | b'}' => PromptStructure::PAYLOAD,
            b'<' if next == b'/' => PromptStructure::PAYLOAD,
            b':' if is_label_colon(text, index) => PromptStructure::PAYLOAD,
            b'\\' | b'`' | b'=' | b'|' | b'_' | b'^' | b'[' => PromptStructure::CODE,
            b'<' | b'>' | b'&' if next == byte => PromptStructure::CODE,
            b'<' if next.is_ascii_alphabetic() => PromptStructure::CODE,
            // A flag, a format specifier, a variable or a path.
            b'-' | b'%' | b'$' | b'/' if starts_word && (byte != b'/' || previous.is_ascii()) => {
                PromptStructure::CODE
            }
            // A function call.
            b'(' if previous.is_ascii_alphabetic() && next.is_ascii() => PromptStructure::CODE,
            // A file name or a member access, but not an abbreviation such as "e.g".
            b'.' if [-2, -1, 1, 2].map(get_byte).iter().all(u8::is_ascii_alphabetic) => PromptStructure::CODE,
            // A relative path, but not "and/or".
            b'/' if [-4, -3, -2, -1, 1, 2, 3].map(get_byte).iter().all(u8::is_ascii_alphabetic) => {
                PromptStructure::CODE
            }
            // A rate, such as `kB/s`.
            b'/' if previous.is_ascii_alphabetic() && next == b's' && !get_byte(2).is_ascii_alphabetic() => {
                PromptStructure::CODE
            }
            // Negation, optional chaining or an empty string.
            b'!' if previous == b' ' && next.is_ascii_alphabetic()
                || matches!(next, b'"' | b'(') && !previous.is_ascii_alphabetic() =>
            {
                PromptStructure::CODE
            }
            b'.' if previous == b' ' && b"*/^".contains(&next) => PromptStructure::CODE,
            b'?' | b'!' if next == b'.' && get_byte(2).is_ascii_alphabetic() => PromptStructure::CODE,
            // A range operator.
            b'.' if next == b'.'
                && previous.is_ascii_alphanumeric()
                && get_byte(2).is_ascii_alphanumeric() =>
            {
                PromptStructure::CODE
            }
            _ => continue,
        };
    }
    if text.contains('【') {
        structure |= PromptStructure::PAYLOAD;
    }
    if has_password_literal(text) || has_letter_symbol(text) {
        structure |= PromptStructure::CODE;
    }
    structure.set(PromptStructure::QUOTED, find_quoted_ranges(text).next().is_some());
    structure
}

/// Whether the colon at `index` introduces a payload. That of a time, an emoticon or "question:" does not.
fn is_label_colon(text: &str, index: usize) -> bool {
    let (label, payload) = (&text[..index], &text[index + 1..]);
    let is_digit = |character: char| character.is_ascii_digit();
    let ends_with_question_label = |question_label: &&str| {
        let split =
            label.len().checked_sub(question_label.len()).and_then(|start| label.split_at_checked(start));
        split.is_some_and(|(rest, last_word)| {
            last_word.eq_ignore_ascii_case(question_label)
                && !rest.ends_with(|character: char| character.is_ascii_alphabetic())
                && rest.chars().count() <= if rest.is_ascii() { 16 } else { 3 }
        })
    };
    !(label.ends_with(is_digit) && payload.starts_with(is_digit)
        || matches!(payload, "" | ")" | "(")
        || QUESTION_LABELS.iter().any(ends_with_question_label))
}

/// Whether a single letter stands beside a number, as the unit in "1 T" or the command in "m 10 10" does.
fn has_letter_symbol(text: &str) -> bool {
    let is_symbol = |word: &str| matches!(word.as_bytes(), [letter] if letter.is_ascii_alphabetic() && !b"aAiI".contains(letter));
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    let iter_word_pairs = || text.split(' ').zip(text.split(' ').skip(1));
    has_byte_pair(text, |a, b| a.is_ascii_digit() & (b == b' ') | (a == b' ') & b.is_ascii_digit())
        && iter_word_pairs().any(|(a, b)| is_symbol(a) && is_number(b) || is_number(a) && is_symbol(b))
}

/// Whether the text mentions a password and has a word that could be one.
fn has_password_literal(text: &str) -> bool {
    let mixes_letters_and_digits = |word: &str| {
        word.len() >= 6
            && word.bytes().any(|byte| byte.is_ascii_digit())
            && word.bytes().any(|byte| byte.is_ascii_alphabetic())
    };
    let iter_words = || text.split(|character: char| !character.is_ascii_alphanumeric());
    iter_words().any(mixes_letters_and_digits)
        && (text.contains("密码") || iter_words().any(|word| word.eq_ignore_ascii_case("password")))
}

/// The byte ranges of the words that have a capital which neither a sentence start nor a keyword explains.
pub fn find_capitalized_ranges(text: &str) -> impl Iterator<Item = Range<usize>> {
    let words = text.split(|character: char| !character.is_ascii_alphabetic());
    words.filter_map(|word| {
        let start = text.as_bytes().element_offset(word.as_bytes().first()?)?;
        let is_capitalized = matches!(word.as_bytes(), [b'A'..=b'Z', b'a'..=b'z', ..]);
        let starts_sentence = start == 0 || text[..start].trim_end().ends_with(['.', '?', '!']);
        (is_capitalized && !starts_sentence && detect_keywords(word).is_empty())
            .then(|| start..start + word.len())
    })
}

/// The byte ranges of `text` between ASCII quotes. An apostrophe inside a word is not a quote.
pub fn find_quoted_ranges(text: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = text.as_bytes();
    let is_alphanumeric_at = |index: usize| bytes.get(index).is_some_and(u8::is_ascii_alphanumeric);
    let mut opening_index: Option<usize> = None;
    memchr::memchr2_iter(b'"', b'\'', bytes).filter_map(move |index| {
        let is_double = bytes[index] == b'"';
        match opening_index {
            Some(start) if bytes[start] == bytes[index] && (is_double || !is_alphanumeric_at(index + 1)) => {
                opening_index = None;
                return Some(start + 1..index);
            }
            None if is_double || !is_alphanumeric_at(index.wrapping_sub(1)) => opening_index = Some(index),
            _ => {}
        }
        None
    })
}
