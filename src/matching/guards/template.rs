//! Rejects prompts whose payload differs: templates, pasted context, JSON and code.
//!
//! When two texts are mostly identical, their cosine says nothing about the part that differs.

use crate::matching::diff::{DiffSide, TokenDiff};
use crate::matching::pair::QuestionPair;
use crate::text::{
    LetterCase, ParsedQuestion, PromptStructure, SegmentKind, Token, WordRole, find_capitalized_ranges,
    find_quoted_ranges, is_case_sensitive_unit, is_han, is_question_word,
};

/// The minimum length of identical text, in half words, for the rest of a prompt to count as its payload.
const MIN_TEMPLATE_LENGTH: usize = 24;
/// The same minimum for a prompt that is an instruction or has several lines.
const MIN_INSTRUCTION_LENGTH: usize = 4;

const OPERATORS: &str = "+*/%^~&|=<>!#$@×÷≤≥≠";

pub fn has_different_payload(pair: &QuestionPair, diff: &TokenDiff) -> bool {
    let (a, b) = (pair.a.parsed, pair.b.parsed);
    if a.structure.contains(PromptStructure::PAYLOAD) && b.structure.contains(PromptStructure::PAYLOAD) {
        return a.raw != b.raw;
    }
    if (a.structure | b.structure).is_verbatim() {
        return diff.has_content_change() || !get_literals(a).eq(get_literals(b));
    }
    has_different_quotes(a, b)
        || has_different_unit_case(a, b)
        || has_recased_identifier(a, b)
        || has_recased_identifier(b, a)
        || has_different_operators(a, b)
        || has_edit_in_template(pair, diff)
}

/// The parts of the raw text other than Chinese prose and the words that frame a question. A run of whitespace
/// gives an empty part for each extra character.
fn get_literals<'a>(parsed: &ParsedQuestion<'a>) -> impl Iterator<Item = &'a str> {
    let text = parsed.raw.trim().trim_end_matches(['?', '？']);
    let is_quoted = parsed.structure.contains(PromptStructure::QUOTED);
    let is_prose = move |character: char| !is_quoted && (is_han(character) || "，。".contains(character));
    text.split(char::is_whitespace)
        .flat_map(move |chunk| chunk.split(is_prose).filter(move |part| !part.is_empty() || chunk.is_empty()))
        .enumerate()
        .filter(move |(index, part)| {
            !is_question_word(part.trim_end_matches([',', '.']))
                || (is_quoted || part.len() == 1) && *index > 2
        })
        .map(|(_, part)| part)
}

/// Whether the case of a unit differs, as in `Mb` and `MB`. The number guard ignores case.
fn has_different_unit_case(a: &ParsedQuestion, b: &ParsedQuestion) -> bool {
    fn get_units<'a>(parsed: &'a ParsedQuestion) -> impl Iterator<Item = &'a str> {
        parsed
            .segments
            .iter()
            .map(|segment| segment.get_text(&parsed.text))
            .filter(|word| is_case_sensitive_unit(word))
    }
    !a.quantities.is_empty() && !get_units(a).eq(get_units(b))
}

/// Whether a question about programming capitalizes a word that `other` has in lower case. Listed names are exempt.
fn has_recased_identifier(parsed: &ParsedQuestion, other: &ParsedQuestion) -> bool {
    let is_lower_case_in_other = |word: &str| {
        let is_recased = |token: &Token| {
            token.segment.case == LetterCase::Lower && other.get_word(token).eq_ignore_ascii_case(word)
        };
        other.tokens.iter().any(|token| token.role != WordRole::Name && is_recased(token))
    };
    parsed.structure.contains(PromptStructure::PROGRAMMING)
        && find_capitalized_ranges(&parsed.text).any(|range| is_lower_case_in_other(&parsed.text[range]))
}

fn has_different_quotes(a: &ParsedQuestion, b: &ParsedQuestion) -> bool {
    fn get_quotes<'a>(parsed: &'a ParsedQuestion) -> impl Iterator<Item = &'a str> {
        find_quoted_ranges(&parsed.text).map(|range| &parsed.text[range])
    }
    (a.structure & b.structure).contains(PromptStructure::QUOTED) && !get_quotes(a).eq(get_quotes(b))
}

/// Whether both texts are expressions and these differ, or one operator is all that tells the texts apart.
fn has_different_operators(a: &ParsedQuestion, b: &ParsedQuestion) -> bool {
    fn get_operators(parsed: &ParsedQuestion) -> impl Iterator<Item = char> {
        parsed.text.chars().filter(|&symbol| OPERATORS.contains(symbol) || "()-".contains(symbol))
    }
    fn get_operands(parsed: &ParsedQuestion) -> impl Iterator<Item = u32> {
        let operands = parsed
            .segments
            .iter()
            .filter(|segment| !matches!(segment.kind, SegmentKind::Symbol | SegmentKind::Punctuation));
        operands.map(|segment| segment.hash)
    }
    let is_expression = |parsed: &ParsedQuestion| {
        parsed.segments.iter().any(|segment| {
            segment.kind == SegmentKind::Symbol && OPERATORS.contains(segment.get_text(&parsed.text))
        })
    };
    let can_compare = match (is_expression(a), is_expression(b)) {
        (true, true) => true,
        (false, false) => false,
        _ => get_operands(a).eq(get_operands(b)),
    };
    can_compare && !get_operators(a).eq(get_operators(b))
}

/// Whether content or an interrogative changes inside a long run of identical text.
fn has_edit_in_template(pair: &QuestionPair, diff: &TokenDiff) -> bool {
    let is_instruction =
        |parsed: &ParsedQuestion| parsed.is_instruction() || parsed.raw.trim().contains('\n');
    let get_interrogatives = |tokens: &[Token]| {
        tokens
            .iter()
            .filter(|token| token.role == WordRole::Interrogative)
            .fold(0, |sum, token| token.id.wrapping_add(sum))
    };
    let is_long_template = diff.common_length >= MIN_TEMPLATE_LENGTH;
    if is_long_template
        && (diff.has_reordered_content || get_interrogatives(diff.a.span) != get_interrogatives(diff.b.span))
    {
        return true;
    }
    let only_adds_generic_words = |added: &DiffSide, other: &DiffSide| {
        other.unmatched.is_empty() && added.unmatched.iter().all(|token| token.is_generic())
    };
    if is_instruction(pair.a.parsed) && is_instruction(pair.b.parsed) {
        diff.common_length >= MIN_INSTRUCTION_LENGTH && diff.has_content_change()
    } else {
        is_long_template
            && !only_adds_generic_words(&diff.a, &diff.b)
            && !only_adds_generic_words(&diff.b, &diff.a)
    }
}
