//! Rejects a changed or added name. A word counts as a name if it is listed, written like one, or rare.

use super::failure::GuardFailure;
use super::spelling::has_spelling_variant;
use crate::matching::document_frequencies::DocumentFrequencies;
use crate::matching::pair::{PairSide, QuestionPair};
use crate::matching::reason::MissReason;
use crate::text::{ContrastKind, LetterCase, SegmentKind, Token, TokenFlags, WordRole};

/// How strongly a token that only one question has indicates a different name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum NameEvidence {
    None,
    /// Sufficient if the other question has such a word in its position.
    Weak,
    /// Sufficient by itself.
    Strong,
    /// A listed name, or a code.
    Certain,
}

/// Fails if the questions differ in a name. The failure is final only if the evidence is certain on both sides.
pub fn check_names(pair: &QuestionPair, frequencies: &DocumentFrequencies) -> Option<GuardFailure> {
    let has_word_lists = pair.a.parsed.has_word_lists || pair.b.parsed.has_word_lists;
    let get_strongest_evidence = |side: &PairSide, other: &PairSide| {
        let evidence = side.unique_tokens.iter().map(|token| {
            match get_name_evidence(side, token, has_word_lists, frequencies) {
                NameEvidence::None if has_unlisted_substitute(token, other) => NameEvidence::Weak,
                NameEvidence::None => NameEvidence::None,
                _ if has_spelling_variant(side, token, other) => NameEvidence::None,
                evidence => evidence,
            }
        });
        evidence.max().unwrap_or(NameEvidence::None)
    };
    let (a, b) = (get_strongest_evidence(&pair.a, &pair.b), get_strongest_evidence(&pair.b, &pair.a));
    let has_different_name =
        a.max(b) >= NameEvidence::Strong || a.min(b) == NameEvidence::Weak && is_substitution(pair);
    has_different_name
        .then_some(GuardFailure { reason: MissReason::Name, is_final: a.min(b) == NameEvidence::Certain })
}

/// Whether `token` is in a listed category, such as medicines, and `other` has an unlisted word that may replace
/// it.
fn has_unlisted_substitute(token: &Token, other: &PairSide) -> bool {
    token.get_contrasts().iter().any(|contrast| contrast.kind == ContrastKind::Name)
        && other.unique_tokens.iter().any(|other_token| other_token.role == WordRole::Unlisted)
}

/// Whether each question has at most two unique content words. A single Chinese character is half a word.
fn is_substitution(pair: &QuestionPair) -> bool {
    let measure_unique_content = |side: &PairSide| {
        let count_half_words = |token: &Token| {
            if token.is_single_character() { 1 } else { 2 }
        };
        side.iter_unique_content().map(count_half_words).sum::<usize>()
    };
    measure_unique_content(&pair.a).max(measure_unique_content(&pair.b)) <= 4
}

fn get_name_evidence(
    side: &PairSide,
    token: &Token,
    has_word_lists: bool,
    frequencies: &DocumentFrequencies,
) -> NameEvidence {
    let follows_name = || {
        let is_name = |previous: &Token| {
            matches!(previous.role, WordRole::Name | WordRole::Number | WordRole::ModelSuffix)
                || !previous.flags.is_empty()
        };
        side.get_neighbor(token, -1).is_some_and(is_name)
    };
    let precedes_head_noun =
        || side.get_neighbor(token, 1).is_some_and(|next| next.role == WordRole::HeadNoun);
    // Among many changed words, a rare one is as likely to be a paraphrase as a name.
    let is_rare = || {
        frequencies.is_rare(token.id)
            && side.iter_unique_content().count() <= 2
            && !has_common_suffix(side.get_word(token))
    };
    let is_in_unlisted_word = || {
        let is_unlisted_character =
            |token: &Token| token.role == WordRole::Unlisted && token.is_single_character();
        token.is_single_character()
            && [-1, 1]
                .into_iter()
                .filter_map(|offset| side.get_neighbor(token, offset))
                .any(is_unlisted_character)
    };
    let is_word = token.segment.kind == SegmentKind::Word;
    match token.role {
        WordRole::Name => NameEvidence::Certain,
        WordRole::ModelSuffix if follows_name() => NameEvidence::Strong,
        WordRole::Symbol => NameEvidence::Weak,
        _ if !token.is_content() || token.role == WordRole::Number => NameEvidence::None,
        _ if token.flags.contains(TokenFlags::CODE) && token.role == WordRole::Unlisted => {
            NameEvidence::Certain
        }
        _ if !has_word_lists && token.segment.case == LetterCase::Mixed => NameEvidence::Weak,
        _ if !has_word_lists => NameEvidence::None,
        WordRole::Unlisted if token.flags.contains(TokenFlags::CAPITALIZED) => NameEvidence::Strong,
        WordRole::Unlisted if is_word && is_rare() => NameEvidence::Strong,
        WordRole::Unlisted | WordRole::ModelSuffix => NameEvidence::Weak,
        _ if !token.flags.is_empty() || precedes_head_noun() || is_in_unlisted_word() => NameEvidence::Weak,
        _ => NameEvidence::None,
    }
}

/// Whether `word` ends like an adverb, a participle, an adjective or an abstract noun, which names rarely do.
fn has_common_suffix(word: &str) -> bool {
    ["ly", "ed", "ing", "est", "ful", "ous", "ive", "able", "ness", "ment"]
        .iter()
        .any(|suffix| word.ends_with(suffix))
}
