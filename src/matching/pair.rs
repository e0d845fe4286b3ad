//! Two questions, with the tokens of each partitioned into shared and unique ones.

use smallvec::SmallVec;

use crate::text::{ParsedQuestion, Token, WordRole};

/// One question of a [`QuestionPair`].
pub struct PairSide<'a> {
    pub parsed: &'a ParsedQuestion<'a>,
    /// The tokens that the other question also has, in order.
    pub shared_tokens: SmallVec<&'a Token, 24>,
    /// The tokens that the other question lacks, in order and without punctuation.
    pub unique_tokens: SmallVec<&'a Token, 16>,
}

impl<'a> PairSide<'a> {
    fn new(parsed: &'a ParsedQuestion) -> Self {
        Self { parsed, shared_tokens: SmallVec::new(), unique_tokens: SmallVec::new() }
    }

    fn partition_tokens(&mut self, other: &ParsedQuestion) {
        for token in self.get_tokens() {
            // No early exit, since its branch would be mispredicted for every token.
            if other.tokens.iter().fold(false, |found, other| found | token.is_same_word(other)) {
                self.shared_tokens.push(token);
            } else if token.role != WordRole::Punctuation {
                self.unique_tokens.push(token);
            }
        }
    }

    pub fn get_tokens(&self) -> &'a [Token] {
        &self.parsed.tokens
    }

    pub fn iter_unique_content(&self) -> impl Iterator<Item = &'a Token> {
        self.unique_tokens.iter().copied().filter(|token| token.is_content())
    }

    pub fn get_word(&self, token: &Token) -> &'a str {
        self.parsed.get_word(token)
    }

    /// The token at `offset` from `token`, which must be a reference into this side's tokens.
    pub fn get_neighbor(&self, token: &Token, offset: isize) -> Option<&'a Token> {
        let index = self.get_tokens().iter().position(|other| std::ptr::eq(other, token))?;
        self.get_tokens().get(index.checked_add_signed(offset)?)
    }
}

/// The two questions that the guards and the verifier compare. Both treat `a` and `b` symmetrically.
pub struct QuestionPair<'a> {
    pub a: PairSide<'a>,
    pub b: PairSide<'a>,
}

impl<'a> QuestionPair<'a> {
    #[inline(always)]
    pub fn new(a: &'a ParsedQuestion, b: &'a ParsedQuestion) -> Self {
        let mut pair = Self { a: PairSide::new(a), b: PairSide::new(b) };
        pair.a.partition_tokens(b);
        pair.b.partition_tokens(a);
        pair
    }

    /// Whether `predicate(a, b)` or `predicate(b, a)` holds.
    pub fn holds_either_way(&self, predicate: impl Fn(&PairSide<'a>, &PairSide<'a>) -> bool) -> bool {
        predicate(&self.a, &self.b) || predicate(&self.b, &self.a)
    }

    /// The number of content tokens that only one of the questions has.
    pub fn count_content_changes(&self) -> usize {
        self.a.iter_unique_content().count() + self.b.iter_unique_content().count()
    }
}
