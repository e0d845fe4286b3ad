//! Rejects a pair of questions in different languages, since an answer is in the language of its question.

use unicode_script::Script;

use crate::matching::pair::{PairSide, QuestionPair};
use crate::text::{ENGLISH, SegmentKind, Token, WordRole, detect_languages, detect_script};

pub fn has_different_language(pair: &QuestionPair) -> bool {
    let (a, b) = (pair.a.parsed, pair.b.parsed);
    let script = detect_script(a);
    if script != detect_script(b) {
        return true;
    }
    // The other scripts are each used by one language.
    if !matches!(script, Script::Latin | Script::Cyrillic | Script::Arabic | Script::Devanagari) {
        return false;
    }
    let has_unlisted_word =
        |side: &PairSide| side.unique_tokens.iter().any(|token| token.role == WordRole::Unlisted);
    if a.has_word_lists && b.has_word_lists && !has_unlisted_word(&pair.a) && !has_unlisted_word(&pair.b) {
        return false;
    }
    let (languages_a, languages_b) = (detect_languages(a), detect_languages(b));
    let common_languages = languages_a & languages_b;
    if common_languages & ENGLISH != 0 {
        return false;
    }
    // Related languages share function words, and many are not listed. Other pairs must therefore have half of
    // the shorter question's words in common.
    let count_words = |side: &PairSide| {
        side.get_tokens().iter().filter(|token| token.segment.kind == SegmentKind::Word).count()
    };
    let count_shared = |side: &PairSide| {
        side.shared_tokens.iter().filter(|token| token.segment.kind == SegmentKind::Word).count()
    };
    common_languages == 0 && languages_a != 0 && languages_b != 0
        || count_cognates(pair) >= 2
        || 2 * count_shared(&pair.a).min(count_shared(&pair.b))
            < count_words(&pair.a).min(count_words(&pair.b))
}

/// The number of words that differ in one non-final letter. Inflection changes the end of a word, and a question
/// rarely has two typos.
fn count_cognates(pair: &QuestionPair) -> usize {
    let is_cognate = |a: &str, b: &str| {
        let difference_count = a.chars().zip(b.chars()).filter(|(x, y)| !x.eq_ignore_ascii_case(y)).count();
        a.len() == b.len() && difference_count == 1 && a.chars().last() == b.chars().last()
    };
    let has_cognate = |token: &&&Token| {
        pair.b
            .unique_tokens
            .iter()
            .any(|other_token| is_cognate(pair.a.get_word(token), pair.b.get_word(other_token)))
    };
    pair.a.unique_tokens.iter().filter(has_cognate).count()
}
