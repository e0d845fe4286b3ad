//! Maps the ways to type one question to one string. It merges only variants that cannot differ in meaning.
//!
//! 1. [`normalize_keeping_case`] normalizes everything but ASCII case, from which the guards detect names.
//! 2. [`fold_question`] also folds ASCII case.
//! 3. [`normalize_question`] refines that for prompts in which case and whitespace are significant. Entry
//!    digests are computed from its result.
//!
//! Saved fences contain hashes of the result of step 2, so steps 1 and 2 must not change.

pub mod characters;
pub mod characters_and_spacing;
mod hanzi;
pub mod inline_string;
pub mod structure;

use self::characters::{has_byte_pair, is_blank};
use self::characters_and_spacing::normalize_keeping_case;
use self::inline_string::InlineString;
use self::structure::{PromptStructure, is_question_word};

/// The version of the normalizer. Increment it with any change to normalized text: loading then recomputes the
/// digests of older entries.
pub const NORMALIZER_VERSION: u32 = 2;

/// The text to compute the entry digest of `raw` from, and the structure that determined its form.
#[inline(always)]
pub fn normalize_question(raw: &str) -> (InlineString, PromptStructure) {
    let text = normalize_keeping_case(raw);
    let structure = PromptStructure::detect(raw, &text);
    let normalized = if structure.is_verbatim() {
        normalize_verbatim(raw, structure)
    } else if structure.is_empty() {
        fold_case(text)
    } else {
        fold_case_partially(&text, structure)
    };
    (normalized, structure)
}

/// The form of `raw` that ignores case and whitespace in any kind of prompt.
pub fn fold_question(raw: &str) -> InlineString {
    fold_case(normalize_keeping_case(raw))
}

/// Keeps every character of code or a payload. Only the question around code is normalized: the case of its
/// first word, and its question mark.
fn normalize_verbatim(raw: &str, structure: PromptStructure) -> InlineString {
    let mut content = raw.trim_matches(is_blank);
    let mut text = InlineString::new();
    if !structure.contains(PromptStructure::PAYLOAD) {
        let sentence = content.trim_end_matches(['?', '？']);
        if sentence.ends_with(char::is_alphanumeric) {
            content = sentence;
        }
    }
    text.push_str(&content.replace("\r\n", "\n"));
    if let Some((first_word, _)) = content.split_once(' ').filter(|(word, _)| is_question_word(word)) {
        text[..first_word.len()].make_ascii_lowercase();
    }
    text
}

fn fold_case_partially(cased_text: &str, structure: PromptStructure) -> InlineString {
    let mut folded = InlineString::new();
    folded.push_str(cased_text);
    let mut folded = fold_case(folded).to_owned();
    for range in structure.find_case_sensitive_ranges(cased_text) {
        folded.replace_range(range.clone(), &cased_text[range]);
    }
    InlineString::Heap(folded)
}

#[inline(always)]
fn fold_case(mut text: InlineString) -> InlineString {
    if !has_byte_pair(&text, |a, b| (a == b'-') | a.is_ascii_digit() & !b.is_ascii_digit()) {
        text.make_ascii_lowercase();
        return text;
    }
    let mut index = 0;
    while let Some(start) =
        text[index..].find(|character: char| character.is_ascii_alphabetic()).map(|offset| index + offset)
    {
        index = start + text[start..].bytes().take_while(u8::is_ascii_alphabetic).count();
        if !is_case_significant(&text[..start], &text[start..index]) {
            text[start..index].make_ascii_lowercase();
        }
    }
    text
}

/// Whether `word` is a flag or a unit whose case matters: `git branch -D` is not `git branch -d`, and 100 Mb is
/// not 100 MB.
fn is_case_significant(preceding_text: &str, word: &str) -> bool {
    let is_flag = word.len() <= 2 && preceding_text.ends_with(" -");
    let is_unit = is_case_sensitive_unit(word)
        && preceding_text.trim_end().ends_with(|character: char| character.is_ascii_digit());
    is_flag || is_unit
}

/// Whether `word` is a unit that names a different unit in another case, as `Mb` and `MB` do.
pub fn is_case_sensitive_unit(word: &str) -> bool {
    matches!(word, "Kb" | "Mb" | "Gb" | "Tb" | "MW" | "MWh")
}

pub fn build_tables() {
    hanzi::build_tables();
    structure::build_tables();
}
