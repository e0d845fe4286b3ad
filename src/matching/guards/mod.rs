//! Rules that need no training, for the differences that embedders do not detect.

mod contrast;
mod direction;
pub mod failure;
mod language;
mod name;
mod negation;
mod number;
mod spelling;
mod template;
pub mod unreadable;
mod word;

use self::contrast::{find_character_contrast, find_word_contrast};
use self::failure::GuardFailure;
use super::custom_terms::CustomTerms;
use super::diff::TokenDiff;
use super::document_frequencies::DocumentFrequencies;
use super::pair::QuestionPair;
use super::reason::MissReason;
use crate::base::Score;
use crate::text::ContrastKind;

/// The guards take time quadratic in the number of unique tokens, so a pair with more on either side is rejected
/// unchecked.
const MAX_UNIQUE_TOKENS: usize = 48;

/// The failure of the first guard that rejects `pair`, or `None` if all pass.
pub fn run_guards(
    pair: &QuestionPair,
    score: Score,
    terms: &CustomTerms,
    frequencies: &DocumentFrequencies,
) -> Option<GuardFailure> {
    let reject = |reason| Some(GuardFailure { reason, is_final: true });
    if language::has_different_language(pair) {
        return reject(MissReason::Language);
    }
    if unreadable::is_unreadable(pair, score) {
        return reject(MissReason::Unreadable);
    }
    if pair.a.unique_tokens.len().max(pair.b.unique_tokens.len()) > MAX_UNIQUE_TOKENS {
        return reject(MissReason::Name);
    }
    if let Err(reason) = run_final_guards(pair, terms) {
        return reject(reason);
    }
    let diff = TokenDiff::new(pair);
    if template::has_different_payload(pair, &diff) {
        return reject(MissReason::Template);
    }
    name::check_names(pair, frequencies).or_else(|| {
        word::has_changed_word(pair, &diff)
            .then_some(GuardFailure { reason: MissReason::Word, is_final: false })
    })
}

/// Whether a verdict of `SAME` on `pair` may overrule every guard that rejects it.
pub fn may_approve(pair: &QuestionPair, terms: &CustomTerms) -> bool {
    !language::has_different_language(pair)
        && pair.a.unique_tokens.len().max(pair.b.unique_tokens.len()) <= MAX_UNIQUE_TOKENS
        && !matches!(run_final_guards(pair, terms), Err(MissReason::Number | MissReason::Negation))
        && terms.check_pair(pair).is_ok()
        && !template::has_different_payload(pair, &TokenDiff::new(pair))
}

/// Runs the word-level guards whose failures are final. Their order decides which reason is reported.
fn run_final_guards(pair: &QuestionPair, terms: &CustomTerms) -> Result<(), MissReason> {
    let reject_if = |is_different: bool, reason| if is_different { Err(reason) } else { Ok(()) };
    let contrast = find_word_contrast(pair).or_else(|| find_character_contrast(pair));
    let has_opposites = contrast == Some(ContrastKind::Opposite);
    reject_if(
        number::has_different_quantity(pair) || contrast == Some(ContrastKind::Number),
        MissReason::Number,
    )?;
    reject_if(negation::has_different_polarity(pair, has_opposites), MissReason::Negation)?;
    terms.check_pair(pair)?;
    reject_if(has_opposites || negation::has_reversed_action(pair), MissReason::Opposite)?;
    reject_if(direction::has_swapped_roles(pair), MissReason::Direction)?;
    reject_if(contrast.is_some(), MissReason::Name)
}
