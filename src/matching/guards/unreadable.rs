//! Rejects a pair that the embedder cannot read: unknown tokens give unrelated texts nearly the same vector.

use smallvec::SmallVec;

use super::language::has_different_language;
use crate::base::Score;
use crate::matching::pair::{PairSide, QuestionPair};
use crate::text::{SegmentKind, Token};

/// The score that readable questions rarely reach unless they share most of their content.
pub const IDENTICAL_SCORE: Score = Score(0.995);
/// The score that readable questions rarely reach unless they share some content.
const SIMILAR_SCORE: Score = Score(0.9);

/// Whether `score` is too high for how little content the questions share.
pub fn is_unreadable(pair: &QuestionPair, score: Score) -> bool {
    let is_ascii = pair.a.parsed.text.is_ascii() && pair.b.parsed.text.is_ascii();
    if score < if is_ascii { IDENTICAL_SCORE } else { SIMILAR_SCORE } {
        return false;
    }
    let (unique_a, unique_b) = (find_unique_words(&pair.a, &pair.b), find_unique_words(&pair.b, &pair.a));
    let shared_count = count_shared_words(pair);
    let unique_count = unique_a.len().min(unique_b.len());
    // Scripts with no word lists have no known synonyms, so their paraphrases may share no token.
    let has_word_lists = pair.a.parsed.has_word_lists && pair.b.parsed.has_word_lists;
    let has_only_ascii_changes = unique_a.iter().chain(&unique_b).all(|word| word.is_ascii());
    if has_only_ascii_changes {
        // Every embedder has tokens for ASCII, so only whole sentences with nothing in common count.
        let are_sentences = pair.a.get_tokens().len().min(pair.b.get_tokens().len()) >= 4;
        score >= IDENTICAL_SCORE && are_sentences && shared_count == 0 && unique_count >= 2
    } else if score >= IDENTICAL_SCORE {
        unique_a.len() + unique_b.len() > shared_count && (unique_count > 0 || shared_count == 0)
    } else {
        has_word_lists
            && unique_count > shared_count.max(1)
            && unique_a.len() + unique_b.len() > 2 * shared_count + 2
    }
}

/// Whether the pair is unreadable and has no content in common at all.
pub fn is_vector_collision(pair: &QuestionPair, score: Score) -> bool {
    count_shared_words(pair) == 0 && is_unreadable(pair, score) && !has_different_language(pair)
}

fn count_shared_words(pair: &QuestionPair) -> usize {
    let count_shared = |side: &PairSide, other: &PairSide| {
        let has_synonym =
            |token: &&&Token| other.unique_tokens.iter().any(|other_token| token.is_similar_to(other_token));
        let shared_tokens = side.shared_tokens.iter().chain(side.unique_tokens.iter().filter(has_synonym));
        shared_tokens.filter(|token| token.is_content() && !token.is_generic()).count()
    };
    count_shared(&pair.a, &pair.b).max(count_shared(&pair.b, &pair.a))
}

/// The content words and symbols of `side` that `other` has no synonym for.
fn find_unique_words<'a>(side: &PairSide<'a>, other: &PairSide) -> SmallVec<&'a str, 16> {
    let is_unique = |token: &&&Token| {
        (token.is_content() || token.segment.kind == SegmentKind::Symbol)
            && !token.is_generic()
            && !other.unique_tokens.iter().any(|other_token| token.is_similar_to(other_token))
    };
    side.unique_tokens.iter().filter(is_unique).map(|token| side.get_word(token)).collect()
}
