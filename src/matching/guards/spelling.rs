//! Detects different spellings of one word: typos, inflections, compounds and acronyms.

use crate::matching::diff::count_common_affixes;
use crate::matching::pair::PairSide;
use crate::text::{SegmentKind, Token, TokenFlags, WordRole};

/// Whether `other` has `token` with a typo, in another inflection, as separate words or as an acronym.
pub fn has_spelling_variant(side: &PairSide, token: &Token, other: &PairSide) -> bool {
    let word = side.get_word(token).as_bytes();
    if token.segment.kind != SegmentKind::Word {
        return false;
    }
    let is_variant_of_token = |other_token: &Token| {
        let needs_exact_match = token.role == WordRole::Name && other_token.role == WordRole::Name
            || token.flags.contains(TokenFlags::CODE) && other_token.flags.contains(TokenFlags::CODE);
        let other_word = other.get_word(other_token).as_bytes();
        let are_capitalized = (token.flags & other_token.flags).contains(TokenFlags::CAPITALIZED);
        // Names with different endings are not typos: Medicare and Medicaid.
        let needs_exact_match = needs_exact_match
            || are_capitalized && other_word.last() != word.last() && other_word.len() == word.len();
        !needs_exact_match
            && other_token.segment.kind == SegmentKind::Word
            && is_spelling_variant(word, other_word)
    };
    other.unique_tokens.iter().any(|other_token| is_variant_of_token(other_token))
        || has_expansion(word, other)
        || other
            .unique_tokens
            .iter()
            .any(|other_token| is_in_expansion(token, side, other.get_word(other_token).as_bytes()))
}

/// Whether one word is a prefix of the other, they share a long prefix, or they differ by one typo.
pub fn is_spelling_variant(a: &[u8], b: &[u8]) -> bool {
    let (min_length, max_length) = (a.len().min(b.len()), a.len().max(b.len()));
    let (prefix_length, suffix_length) = count_common_affixes(a, b, u8::eq_ignore_ascii_case);
    let is_transposition = || {
        a.len() == b.len()
            && a[prefix_length] == b[prefix_length + 1]
            && a[prefix_length + 1] == b[prefix_length]
    };
    prefix_length == min_length && min_length >= 3
        || prefix_length >= 5 && prefix_length + 3 >= min_length
        || max_length >= 4 && prefix_length + suffix_length + 1 >= max_length
        || prefix_length + suffix_length + 2 == max_length && (is_transposition() || max_length >= 7)
}

/// Whether `word` is a concatenation or an acronym of adjacent words in `other`.
fn has_expansion(word: &[u8], other: &PairSide) -> bool {
    (0..other.parsed.segments.len()).any(|start| match_expansion(word, other, start).is_some())
}

/// Whether `token` is one of the adjacent words that `word` is a concatenation or an acronym of.
fn is_in_expansion(token: &Token, side: &PairSide, word: &[u8]) -> bool {
    let segments = &side.parsed.segments;
    let Some(index) = segments.iter().position(|segment| *segment == token.segment) else { return false };
    (index.saturating_sub(4)..=index)
        .any(|start| match_expansion(word, side, start).is_some_and(|count| start + count > index))
}

/// The number of segments from `start`, at least two, that `word` is a concatenation or an acronym of.
fn match_expansion(word: &[u8], side: &PairSide, start: usize) -> Option<usize> {
    let parts =
        side.parsed.segments[start..].iter().map(|segment| segment.get_text(&side.parsed.text).as_bytes());
    if !parts.clone().next()?[0].eq_ignore_ascii_case(&word[0]) {
        return None;
    }
    let match_parts = |use_initials: bool| {
        let mut rest = word;
        for (count, part) in parts.clone().enumerate().take(6) {
            let expected = if use_initials { &part[..1] } else { part };
            match rest.split_at_checked(expected.len()) {
                Some((head, remainder)) if head.eq_ignore_ascii_case(expected) => rest = remainder,
                _ if use_initials && matches!(part, b"of" | b"and" | b"the") => {}
                _ => return None,
            }
            if rest.is_empty() {
                return (count > 0).then_some(count + 1);
            }
        }
        None
    };
    match_parts(false).or_else(|| match_parts(true))
}
