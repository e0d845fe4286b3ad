//! Rejects a question that negates the other, or reverses its action.

use crate::matching::pair::{PairSide, QuestionPair};
use crate::text::{SegmentKind, Separator, Token, WordRole, hash_stem};

/// Prefixes that mean "not".
const NEGATING_PREFIXES: [&str; 6] = ["un", "non", "in", "im", "il", "ir"];
/// Prefixes that reverse an action.
const REVERSING_PREFIXES: [&str; 5] = ["dis", "de", "anti", "mis", "counter"];
/// Prefixes that make opposites of one root: inflate and deflate.
const OPPOSITE_PREFIXES: [(&str, &str); 10] = [
    ("in", "de"),
    ("in", "ex"),
    ("in", "out"),
    ("im", "ex"),
    ("en", "de"),
    ("en", "dis"),
    ("over", "under"),
    ("up", "down"),
    ("pre", "post"),
    ("on", "off"),
];

/// Whether the questions differ in negation. `has_opposites` means that they have listed opposites, such as
/// "lock" and "unlock", whose prefix then does not count as a negation.
pub fn has_different_polarity(pair: &QuestionPair, has_opposites: bool) -> bool {
    let count_negations = |side: &PairSide, other: &PairSide| {
        let prefixed = side
            .unique_tokens
            .iter()
            .filter(|token| !has_opposites && has_negating_affix(side, token, other));
        iter_negation_scopes(side).count() + prefixed.count()
    };
    let (a, b) = (count_negations(&pair.a, &pair.b), count_negations(&pair.b, &pair.a));
    if a == b {
        return a > 0 && pair.count_content_changes() == 0 && has_moved_negation(pair);
    }
    let (fewer, more) = if a < b { (&pair.a, &pair.b) } else { (&pair.b, &pair.a) };
    // "It failed" equals "it did not go through", and one of two long complaints may have an extra "not".
    let has_implicit_negation = fewer
        .unique_tokens
        .iter()
        .any(|token| token.role == WordRole::Failure || is_unlisted_negative(fewer, token))
        && more.unique_tokens.iter().any(|token| {
            token.role != WordRole::Negation && token.role != WordRole::Failure || a.min(b) == 0
        })
        && !negates_failure(more);
    !has_implicit_negation && (a.min(b) == 0 || pair.count_content_changes() <= 2)
}

/// Whether one question reverses the action of the other, by a prefix or by a word such as "cancel".
pub fn has_reversed_action(pair: &QuestionPair) -> bool {
    pair.holds_either_way(|side, other| {
        differs_only_by_reversal(side, other)
            || side.iter_unique_content().any(|token| has_reversing_prefix(side.get_word(token), other))
    })
}

/// Whether the only change is a reversal word that is added or that replaces a verb.
fn differs_only_by_reversal(side: &PairSide, other: &PairSide) -> bool {
    let (mut content, mut other_content) = (side.iter_unique_content(), other.iter_unique_content());
    let (Some(reversal), None) = (content.next().filter(|token| token.is_reversal()), content.next()) else {
        return false;
    };
    let is_replaced = |verb: &Token| {
        let get_previous_id =
            |side: &PairSide, token| side.get_neighbor(token, -1).map(|previous| previous.id);
        (verb.role == WordRole::Verb
            || verb.segment.kind == SegmentKind::CjkCharacter && verb.role == WordRole::Common)
            && get_previous_id(side, reversal) == get_previous_id(other, verb)
            && !other
                .unique_tokens
                .iter()
                .flat_map(|token| token.get_contrasts())
                .any(|contrast| reversal.get_contrasts().contains(contrast))
    };
    let count_non_content =
        |side: &PairSide| side.unique_tokens.iter().filter(|token| !token.is_content()).count();
    count_non_content(side) + count_non_content(other) <= 2
        && other_content.next().is_none_or(is_replaced)
        && other_content.next().is_none()
        && !other.get_tokens().iter().any(|token| token.is_reversal() || token.role == WordRole::Negation)
}

fn has_reversing_prefix(word: &str, other: &PairSide) -> bool {
    let has_opposite_prefix = |(prefix, other_prefix): &(&str, &str)| {
        let Some(root) = strip_prefix_ignoring_case(word, prefix).filter(|root| root.len() >= 4) else {
            return false;
        };
        other
            .unique_tokens
            .iter()
            .filter_map(|token| strip_prefix_ignoring_case(other.get_word(token), other_prefix))
            .any(|rest| hash_stem(rest) == hash_stem(root))
    };
    is_prefixed_form(word, &REVERSING_PREFIXES, other)
        || word.len() >= 6 && OPPOSITE_PREFIXES.iter().any(has_opposite_prefix)
}

/// The tokens that follow each negation.
fn iter_negation_scopes<'a>(side: &PairSide<'a>) -> impl Iterator<Item = &'a [Token]> {
    let tokens = side.get_tokens();
    // "Can't I pay by card?" asks what "Can I" asks.
    let is_negative_question = matches!(tokens, [first, subject, ..] if subject.is_personal_pronoun() && side.get_word(first).ends_with('t'));
    (usize::from(is_negative_question)..tokens.len())
        .filter(|&index| tokens[index].role == WordRole::Negation)
        .map(|index| &tokens[index + 1..])
}

/// The first content word after each negation, within its clause.
fn iter_negated_words<'a>(side: &PairSide<'a>) -> impl Iterator<Item = &'a Token> {
    iter_negation_scopes(side).filter_map(|rest| {
        rest.iter().take_while(|token| token.role != WordRole::Punctuation).find(|token| token.is_content())
    })
}

/// Whether a failure word is negated, as in "not blocked".
fn negates_failure(side: &PairSide) -> bool {
    iter_negated_words(side).any(|token| token.role == WordRole::Failure)
}

/// Whether the questions negate different verbs: "paid but not shipped" and "shipped but not paid".
fn has_moved_negation(pair: &QuestionPair) -> bool {
    let has_multiple_clauses = |side: &PairSide| {
        side.get_tokens()
            .iter()
            .any(|token| matches!(token.role, WordRole::Conjunction | WordRole::Punctuation))
    };
    let is_verb = |token: &Token| token.role == WordRole::Verb;
    let negates_other_verb = |side: &PairSide, other: &PairSide| {
        iter_negated_words(side).any(|token| {
            is_verb(token) && iter_negated_words(other).all(|other_token| other_token.id != token.id)
        })
    };
    (has_multiple_clauses(&pair.a) || !pair.a.parsed.text.is_ascii())
        && negates_other_verb(&pair.a, &pair.b)
        && negates_other_verb(&pair.b, &pair.a)
}

fn is_unlisted_negative(side: &PairSide, token: &Token) -> bool {
    let word = side.get_word(token);
    token.role == WordRole::Unlisted
        && ["un", "non"].iter().any(|prefix| strip_prefix_ignoring_case(word, prefix).is_some())
}

/// Whether `token` is a word such as "unverified" or "cordless", where `other` has "verified" or "cord".
fn has_negating_affix(side: &PairSide, token: &Token, other: &PairSide) -> bool {
    let word = side.get_word(token);
    token.segment.kind == SegmentKind::Word
        && (is_prefixed_form(word, &NEGATING_PREFIXES, other)
            || word.strip_suffix("less").is_some_and(|root| has_unique_stem(other, root))
            || word == "free" && token.segment.separator == Separator::Hyphen)
}

fn is_prefixed_form(word: &str, prefixes: &[&str], other: &PairSide) -> bool {
    word.len() >= 5
        && prefixes
            .iter()
            .filter_map(|prefix| strip_prefix_ignoring_case(word, prefix))
            .any(|root| has_unique_stem(other, root))
}

fn has_unique_stem(side: &PairSide, root: &str) -> bool {
    root.len() >= 3
        && side.iter_unique_content().any(|token| hash_stem(side.get_word(token)) == hash_stem(root))
}

#[inline(always)]
fn strip_prefix_ignoring_case<'a>(word: &'a str, prefix: &str) -> Option<&'a str> {
    if word.as_bytes()[0] | 0x20 != prefix.as_bytes()[0] {
        return None;
    }
    word.split_at_checked(prefix.len())
        .filter(|(start, _)| start.eq_ignore_ascii_case(prefix))
        .map(|(_, rest)| rest)
}
