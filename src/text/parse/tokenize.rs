//! Groups segments into tokens by longest match in the lexicon, and flags those that are written like names.

use super::inflect::hash_stem;
use super::lexicon::{LEXICON, WordRole};
use super::segment::{LetterCase, Segment, SegmentKind, Separator};
use super::token::{Token, TokenFlags};
use crate::text::hash::{combine_hashes, hash_word};

const GREETINGS: [u32; 4] = [hash_word("hi"), hash_word("hello"), hash_word("hey"), hash_word("dear")];

/// The tokens of `segments`, which index into `text`.
pub fn tokenize_segments(text: &str, segments: &[Segment]) -> Vec<Token> {
    let is_case_significant = has_significant_case(segments);
    let mut tokens = Vec::<Token>::with_capacity(segments.len());
    let mut index = 0;
    while let Some(segment) = segments.get(index) {
        let (token, length) = match segment.kind {
            SegmentKind::CjkCharacter => {
                if let Some(skip_count) = match_interrogative_negation(segments, index) {
                    index += skip_count;
                    continue;
                }
                match_chinese_word(text, segments, index, &mut tokens)
            }
            SegmentKind::Word => match_spaced_word(text, segments, index, is_case_significant, &tokens),
            _ => match_token(text, &segments[index..], false),
        };
        tokens.push(token);
        index += length;
    }
    tokens
}

/// The token that `segments` starts with, and its segment count.
#[inline(always)]
fn match_token(text: &str, segments: &[Segment], is_capitalized: bool) -> (Token, usize) {
    let (segment, found) = (segments[0], LEXICON.find_longest_match(segments, is_capitalized));
    let (concept, length) = found.map_or((None, 1), |(concept, length)| (Some(concept), length));
    let (id, role) = match (concept, segment.kind) {
        (Some(concept), _) => (concept.id, concept.role),
        (None, SegmentKind::Word) => (hash_stem(segment.get_text(text)), WordRole::Unlisted),
        (None, SegmentKind::Punctuation) => (const { hash_word(",") }, WordRole::Punctuation),
        (None, SegmentKind::Symbol) => (segment.hash, WordRole::Symbol),
        (None, _) => (segment.hash, WordRole::Unlisted),
    };
    let spelling_hash = segments[1..length]
        .iter()
        .fold(segment.hash, |spelling_hash, next| combine_hashes(spelling_hash.into(), next.hash) as u32);
    let (flags, segment_count) = (TokenFlags::empty(), length as u8);
    (Token { id, spelling_hash, role, flags, segment, segment_count, concept }, length)
}

#[inline(always)]
fn match_spaced_word(
    text: &str,
    segments: &[Segment],
    index: usize,
    is_case_significant: bool,
    tokens: &[Token],
) -> (Token, usize) {
    let (segment, next) = (segments[index], segments.get(index + 1).map(|next| next.kind));
    let starts_sentence = || {
        let ends_sentence =
            |previous: Segment| previous.kind == SegmentKind::Punctuation && previous.get_text(text) != ",";
        (index == 0 || ends_sentence(segments[index - 1])) && next != Some(SegmentKind::CjkCharacter)
    };
    let is_capitalized = is_case_significant
        && (segment.case == LetterCase::Mixed || segment.case == LetterCase::Title && !starts_sentence());
    let (mut token, length) = match_token(text, &segments[index..], is_capitalized);
    // The letter in "plan A" or "vitamin D" is a label and not an article, but "I" is always a pronoun.
    let is_letter_label = segment.len() == 1
        && (is_capitalized || token.role == WordRole::Unlisted)
        && segment.get_text(text) != "I";
    if length == 1 && (is_letter_label || is_code(segments, index, is_case_significant)) {
        token.flags = TokenFlags::CODE;
        if !token.is_content() && token.role != WordRole::Negation {
            (token.id, token.role) = (token.spelling_hash, WordRole::Unlisted);
        }
    }
    if is_capitalized && token.is_content() {
        token.flags |= TokenFlags::CAPITALIZED;
        // The name in "Hi Sam," is part of the greeting.
        if next == Some(SegmentKind::Punctuation)
            && matches!(tokens, [first] if GREETINGS.contains(&first.spelling_hash))
        {
            token.role = WordRole::StopWord;
        }
    }
    (token, length)
}

/// Matches the longest Chinese word at `index`, with two corrections. The second can modify the last of
/// `tokens`.
#[inline(always)]
fn match_chinese_word(
    text: &str,
    segments: &[Segment],
    index: usize,
    tokens: &mut [Token],
) -> (Token, usize) {
    // 两个人 is two people, not two 个人.
    if segments[index].hash == const { hash_word("个") }
        && tokens.last().is_some_and(|last| last.is_numeric(text))
    {
        return match_token(text, &segments[index..=index], false);
    }
    let (token, length) = match_token(text, &segments[index..], false);
    // An unmatched character may form a word with the previous one: 到手机 is 到 and 手机, not 到手 and 机.
    if length == 1
        && let Some(last) = tokens.last_mut().filter(|last| {
            index >= 2 && last.segment == segments[index - 2] && last.spelling_hash != last.segment.hash
        })
        && let (word, length @ 2..) = match_token(text, &segments[index - 1..], false)
        && let (first_character, _) = match_token(text, &segments[index - 2..index - 1], false)
        && (!first_character.is_content()
            || [const { hash_word("before") }, const { hash_word("after") }].contains(&first_character.id))
    {
        *last = first_character;
        return (word, length - 1);
    }
    (token, length)
}

/// Whether capitals can indicate names. They cannot in a question that is all uppercase or in title case.
fn has_significant_case(segments: &[Segment]) -> bool {
    let is_lowercase = |segment: &&Segment| {
        segment.case == LetterCase::Lower
            && matches!(segment.kind, SegmentKind::Word | SegmentKind::CjkCharacter)
    };
    let capitalized_count = segments.iter().filter(|segment| segment.case != LetterCase::Lower).count();
    segments.iter().filter(is_lowercase).count() * 4 >= capitalized_count
}

/// Whether the word at `index` is joined to a neighbor as in `E21`, `TBL-OAK` or `ERR_RESET`.
fn is_code(segments: &[Segment], index: usize, is_case_significant: bool) -> bool {
    let segment = segments[index];
    let forms_code = |other: &Segment, separator| match separator {
        Separator::Space => false,
        Separator::Underscore => true,
        Separator::Adjacent => other.kind == SegmentKind::Digits,
        Separator::Hyphen => {
            is_case_significant
                && (segment.case == LetterCase::Mixed
                    || segment.case == LetterCase::Title && other.case == LetterCase::Mixed)
        }
    };
    index > 0 && forms_code(&segments[index - 1], segment.separator)
        || segments.get(index + 1).is_some_and(|next| forms_code(next, next.separator))
}

/// Matches a Chinese negation that only forms a question: 能不能, 可以不可以, 发货了没. Returns the number of segments to
/// skip.
fn match_interrogative_negation(segments: &[Segment], index: usize) -> Option<usize> {
    const NEGATION: u32 = hash_word("不");
    const PAST_NEGATION: u32 = hash_word("没");
    const HAVE: u32 = hash_word("有");
    const PERFECTIVE: u32 = hash_word("了");
    const FINAL_PARTICLES: [u32; 4] = [hash_word("啊"), hash_word("呀"), hash_word("呢"), hash_word("啦")];
    let peek_hash = |offset: usize| segments.get(index + offset).map_or(0, |segment| segment.hash);
    let is_negation_at = |offset| matches!(peek_hash(offset), NEGATION | PAST_NEGATION);
    let ends_clause_at = |offset: usize| {
        let next = segments.get(index + offset + usize::from(FINAL_PARTICLES.contains(&peek_hash(offset))));
        index > 1 && next.is_none_or(|segment| segment.kind == SegmentKind::Punctuation)
    };
    if is_negation_at(1) && peek_hash(0) == peek_hash(2) {
        Some(2)
    } else if is_negation_at(2) && (peek_hash(0), peek_hash(1)) == (peek_hash(3), peek_hash(4)) {
        Some(3)
    } else if is_negation_at(0) && ends_clause_at(1) {
        Some(1)
    } else {
        (peek_hash(0) == PAST_NEGATION
            && peek_hash(1) == HAVE
            && ends_clause_at(2)
            && segments[..index].iter().any(|segment| matches!(segment.hash, PERFECTIVE | HAVE)))
        .then_some(2)
    }
}
