//! Rejects one substituted or narrowing content word in an otherwise equal question.
//!
//! The rule needs no list of the words that matter: every content word does, unless `words/similar.txt` or
//! `words/synonyms.txt` says otherwise.

use smallvec::SmallVec;

use super::spelling::{has_spelling_variant, is_spelling_variant};
use crate::matching::diff::{DiffSide, TokenDiff};
use crate::matching::pair::{PairSide, QuestionPair};
use crate::text::{
    ENGLISH, ParsedQuestion, SegmentKind, Token, WordRole, detect_languages, hash_word, is_function_word,
    is_question_word,
};

/// The longest phrase that counts as one word, in half words.
const MAX_PHRASE_LENGTH: usize = 6;

pub fn has_changed_word(pair: &QuestionPair, diff: &TokenDiff) -> bool {
    let has_word_lists =
        |parsed: &ParsedQuestion| parsed.has_word_lists || detect_languages(parsed) == ENGLISH;
    if !has_word_lists(pair.a.parsed) && !has_word_lists(pair.b.parsed) {
        return has_changed_foreign_word(pair, diff);
    }
    let words_a = find_significant_words(&pair.a, &diff.a, &pair.b, &diff.b);
    let words_b = find_significant_words(&pair.b, &diff.b, &pair.a, &diff.a);
    if words_a.is_empty() && words_b.is_empty() {
        return !diff.has_content_change() && has_changed_function_word(pair);
    }
    if !is_one_phrase(&pair.a, &words_a) || !is_one_phrase(&pair.b, &words_b) {
        return false;
    }
    let count_other_changes = |side: &PairSide, edit: &DiffSide, words: &[&Token]| {
        let is_function_token =
            |token: &&&Token| !token.is_content() && !is_question_word(side.get_word(token));
        side.unique_tokens.iter().filter(is_function_token).count() + edit.unmatched.len() - words.len()
    };
    let other_change_count = count_other_changes(&pair.a, &diff.a, &words_a)
        + count_other_changes(&pair.b, &diff.b, &words_b)
        + usize::from(diff.has_reordered_content);
    let is_narrowed = |side: &PairSide, edit: &DiffSide, words: &[&Token], other_edit: &DiffSide| {
        // The function words of an inserted phrase, such as "for students", are part of it.
        let is_insertion = other_edit.span.is_empty() && edit.span.len() <= words.len() + 1;
        (is_insertion || other_change_count == 0) && is_qualifier(side, words)
    };
    // A generic word may be added, but it may not replace a specific one.
    let is_single_edit = matches!((diff.a.span, diff.b.span), ([a], [b]) if a.is_content() && b.is_content());
    match (words_a.is_empty(), words_b.is_empty()) {
        _ if is_single_edit => !is_abbreviation(pair, &diff.a.unmatched, &diff.b.unmatched),
        (false, true) => is_narrowed(&pair.a, &diff.a, &words_a, &diff.b),
        (true, false) => is_narrowed(&pair.b, &diff.b, &words_b, &diff.a),
        _ => other_change_count <= 1 && !is_abbreviation(pair, &words_a, &words_b),
    }
}

/// Whether the added `words` can narrow a question. A verb only states what the shorter question implies, and a
/// single Chinese character narrows only the word after it.
fn is_qualifier(side: &PairSide, words: &[&Token]) -> bool {
    match words {
        [word] if word.segment.kind == SegmentKind::CjkCharacter && word.segment_count == 1 => {
            word.role != WordRole::Verb && side.get_neighbor(word, 1).is_some_and(Token::is_content)
        }
        [word] if word.role == WordRole::Verb && word.segment.kind == SegmentKind::Word => {
            side.get_word(word).ends_with("ed") || side.get_neighbor(word, 1).is_some_and(Token::is_content)
        }
        _ => true,
    }
}

/// Whether one side has a single Chinese character, and the other a two-character word that contains it.
fn is_abbreviation(pair: &QuestionPair, words_a: &[&Token], words_b: &[&Token]) -> bool {
    let ([a], [b]) = (words_a, words_b) else { return false };
    let abbreviates = |short: &Token, long: &Token, side: &PairSide| {
        (short.segment_count, long.segment_count) == (1, 2)
            && short.segment.kind == SegmentKind::CjkCharacter
            && side.parsed.get_segments(long).iter().any(|segment| segment.hash == short.segment.hash)
    };
    abbreviates(a, b, &pair.b) || abbreviates(b, a, &pair.a)
}

/// The unmatched tokens of one side that change what is asked.
fn find_significant_words<'a>(
    side: &PairSide,
    edit: &DiffSide<'a>,
    other: &PairSide,
    other_edit: &DiffSide,
) -> SmallVec<&'a Token, 8> {
    let is_repeated =
        |token: &Token| other.get_tokens().iter().any(|other_token| token.is_same_word(other_token));
    let has_counterpart = |token: &Token| {
        other_edit.span.iter().any(|other_token| token.is_similar_to(other_token))
            || token.segment.kind == SegmentKind::CjkCharacter && is_resegmented(side, token, other)
            || is_other_spelling(side, token, other)
    };
    let is_significant = |token: &&Token| {
        // Two numbers have passed the number guard, which also knows their units.
        let is_amount =
            token.role == WordRole::Number || token.is_unit() && !other.parsed.quantities.is_empty();
        !token.is_generic()
            && !is_amount
            && !has_counterpart(token)
            && !(is_repeated(token) && other_edit.unmatched.is_empty())
    };
    edit.unmatched.iter().copied().filter(is_significant).collect()
}

/// Whether `token` is a typo or another form of a word in `other`. Two listed words are not typos of each other.
fn is_other_spelling(side: &PairSide, token: &Token, other: &PairSide) -> bool {
    let word = side.get_word(token).as_bytes();
    let is_distinct_word = |other_token: &&Token| {
        let other_word = other.get_word(other_token).as_bytes();
        let prefix_length =
            word.iter().zip(other_word).take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count();
        token.role != WordRole::Unlisted
            && other_token.role != WordRole::Unlisted
            && (prefix_length < 4 || token.segment_count > 1 && other_token.segment_count > 1)
            && is_spelling_variant(word, other_word)
    };
    has_spelling_variant(side, token, other) && !other.unique_tokens.iter().any(is_distinct_word)
}

/// Whether the other question has all of this Chinese word's characters, divided into other words.
fn is_resegmented(side: &PairSide, token: &Token, other: &PairSide) -> bool {
    let count_occurrences =
        |side: &PairSide, hash| side.parsed.segments.iter().filter(|segment| segment.hash == hash).count();
    side.parsed
        .get_segments(token)
        .iter()
        .all(|segment| count_occurrences(other, segment.hash) >= count_occurrences(side, segment.hash))
}

/// Whether `words` are empty, or adjacent and short enough to be one term.
fn is_one_phrase(side: &PairSide, words: &[&Token]) -> bool {
    let get_index = |token: &Token| side.get_tokens().element_offset(token).unwrap_or(0);
    let (Some(first), Some(last)) = (words.first(), words.last()) else { return true };
    let phrase = &side.get_tokens()[get_index(first)..=get_index(last)];
    let get_length = |token: &Token| {
        if token.segment.kind == SegmentKind::CjkCharacter { usize::from(token.segment_count) } else { 2 }
    };
    phrase.iter().map(get_length).sum::<usize>() <= MAX_PHRASE_LENGTH
}

/// Whether the only change is between function words that ask different things, such as "when" and "why".
fn has_changed_function_word(pair: &QuestionPair) -> bool {
    const INTERROGATIVES: [u32; 6] = [
        hash_word("why"),
        hash_word("when"),
        hash_word("who"),
        hash_word("where"),
        hash_word("how-much"),
        hash_word("how-long"),
    ];
    const HOW: u32 = hash_word("how");
    const CONTRASTS: [(u32, u32); 7] = [
        (hash_word("must"), hash_word("can")),
        (hash_word("need"), hash_word("can")),
        (hash_word("and"), hash_word("or")),
        (HOW, hash_word("why")),
        (HOW, hash_word("when")),
        (HOW, hash_word("who")),
        (hash_word("he"), hash_word("she")),
    ];
    let ([a], [b]) = (&pair.a.unique_tokens[..], &pair.b.unique_tokens[..]) else { return false };
    INTERROGATIVES.contains(&a.id) && INTERROGATIVES.contains(&b.id)
        || CONTRASTS.contains(&(a.id, b.id))
        || CONTRASTS.contains(&(b.id, a.id))
}

/// Without word lists, only an edit of a single word in otherwise identical text is known to be a substitution.
fn has_changed_foreign_word(pair: &QuestionPair, diff: &TokenDiff) -> bool {
    let is_content_word = |side: &PairSide, token: &Token, other: &PairSide| {
        let is_hiragana = ("\u{3041}".."\u{30a0}").contains(&side.get_word(token));
        token.is_content()
            && !is_hiragana
            && !is_function_word(token.segment.hash)
            && !has_spelling_variant(side, token, other)
    };
    let is_one_word = |span: &[Token]| {
        let is_unspaced = span.iter().all(|token| token.segment.kind == SegmentKind::CjkCharacter);
        span.len() <= if is_unspaced { MAX_PHRASE_LENGTH } else { 1 }
    };
    let is_changed = |side: &PairSide, span: &[Token], other: &PairSide| {
        !span.is_empty() && span.iter().all(|token| is_content_word(side, token, other))
    };
    is_one_word(diff.a.span)
        && is_one_word(diff.b.span)
        && (is_changed(&pair.a, diff.a.span, &pair.b) || is_changed(&pair.b, diff.b.span, &pair.a))
}
