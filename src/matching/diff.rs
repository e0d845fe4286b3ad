//! The edit between the token sequences of two questions. Unlike [`QuestionPair`], it accounts for
//! repetition and order.

use smallvec::SmallVec;

use super::pair::QuestionPair;
use crate::text::{ParsedQuestion, SegmentKind, Token};

/// The part of one question that a [`TokenDiff`] covers.
pub struct DiffSide<'a> {
    /// The tokens between the common prefix and the common suffix.
    pub span: &'a [Token],
    /// The content tokens of `span` that have no counterpart in the other question's span.
    pub unmatched: SmallVec<&'a Token, 8>,
}

/// The differing spans of two questions.
pub struct TokenDiff<'a> {
    pub a: DiffSide<'a>,
    pub b: DiffSide<'a>,
    /// The length of the common prefix and suffix in half words. A Chinese character is half a word.
    pub common_length: usize,
    /// Whether the spans have content tokens in common, in a different order.
    pub has_reordered_content: bool,
}

impl<'a> TokenDiff<'a> {
    pub fn new(pair: &QuestionPair<'a>) -> Self {
        let (a, b) = (pair.a.get_tokens(), pair.b.get_tokens());
        let (prefix_count, suffix_count) = count_common_affixes(a, b, Token::is_same_word);
        let [span_a, span_b] = [a, b].map(|tokens| &tokens[prefix_count..tokens.len() - suffix_count]);

        let mut unmatched_b: SmallVec<&Token, 8> = span_b.iter().filter(|token| token.is_content()).collect();
        let (mut unmatched_a, mut next_index, mut has_reordered_content) = (SmallVec::new(), 0, false);
        for token in span_a.iter().filter(|token| token.is_content()) {
            match unmatched_b.iter().position(|other| token.is_same_word(other)) {
                Some(index) => {
                    has_reordered_content |= index < next_index;
                    next_index = index;
                    unmatched_b.remove(index);
                }
                None => unmatched_a.push(token),
            }
        }
        let common_length = measure_common_length(pair.a.parsed, pair.b.parsed);
        Self {
            a: DiffSide { span: span_a, unmatched: unmatched_a },
            b: DiffSide { span: span_b, unmatched: unmatched_b },
            common_length,
            has_reordered_content,
        }
    }

    /// Whether either span has an unmatched content token.
    pub fn has_content_change(&self) -> bool {
        !self.a.unmatched.is_empty() || !self.b.unmatched.is_empty()
    }
}

/// The lengths of the common prefix of `a` and `b`, and of the common suffix of what follows it.
#[inline]
pub fn count_common_affixes<T>(a: &[T], b: &[T], is_equal: impl Fn(&T, &T) -> bool) -> (usize, usize) {
    let is_equal_pair = |(x, y): &(&T, &T)| is_equal(x, y);
    let prefix_count = a.iter().zip(b).take_while(is_equal_pair).count();
    let reversed_pairs = a[prefix_count..].iter().rev().zip(b[prefix_count..].iter().rev());
    (prefix_count, reversed_pairs.take_while(is_equal_pair).count())
}

fn measure_common_length(a: &ParsedQuestion, b: &ParsedQuestion) -> usize {
    let (prefix_count, suffix_count) =
        count_common_affixes(&a.segments, &b.segments, |x, y| x.hash == y.hash);
    let common = a.segments[..prefix_count].iter().chain(&a.segments[a.segments.len() - suffix_count..]);
    common
        .map(|segment| match segment.kind {
            SegmentKind::Word | SegmentKind::Digits => 2,
            SegmentKind::CjkCharacter => 1,
            SegmentKind::Symbol | SegmentKind::Punctuation => 0,
        })
        .sum()
}
