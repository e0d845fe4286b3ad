//! The parsed form of a question, which the guards and classifiers read.

use super::instruction::contains_instruction;
use super::lexicon::WordRole;
use super::quantities::{Quantity, extract_quantities};
use super::segment::{Segment, SegmentKind, segment_text};
use super::token::Token;
use super::tokenize::tokenize_segments;
use crate::text::hash::combine_hashes;
use crate::text::normalize::characters_and_spacing::normalize_keeping_case;
use crate::text::normalize::inline_string::InlineString;
use crate::text::normalize::structure::PromptStructure;

/// A question that exceeds either limit is long. The byte limit is 256 Chinese characters, which carry more
/// content than 400 letters.
const MAX_QUESTION_CHARS: usize = 400;
const MAX_QUESTION_BYTES: usize = 768;

/// A question as segments, tokens and quantities.
#[derive(Debug)]
pub struct ParsedQuestion<'a> {
    pub raw: &'a str,
    pub structure: PromptStructure,
    /// The result of `normalize_keeping_case`, which `segments` index into.
    pub text: InlineString,
    pub segments: Vec<Segment>,
    /// The tokens in order, without stop words.
    pub tokens: Vec<Token>,
    pub quantities: Vec<Quantity>,
    /// Whether the question is in English or Chinese, the languages with word lists. An unlisted word is then an
    /// uncommon one.
    pub has_word_lists: bool,
    /// A hash of the segments, independent of case and spacing.
    pub question_hash: u64,
}

impl<'a> ParsedQuestion<'a> {
    /// Parses `raw`, which must not be long.
    #[inline(always)]
    pub fn new(raw: &'a str) -> Self {
        let text = normalize_keeping_case(raw);
        let segments = segment_text(&text);
        let mut tokens = tokenize_segments(&text, &segments);
        let has_word_lists = is_english_or_chinese(&text, &tokens);
        let quantities = extract_quantities(&text, &mut tokens);
        tokens.retain(|token| token.role != WordRole::StopWord);
        let question_hash =
            segments.iter().fold(0, |question_hash, segment| combine_hashes(question_hash, segment.hash));
        let structure = PromptStructure::detect(raw, &text);
        Self { raw, structure, text, segments, tokens, quantities, has_word_lists, question_hash }
    }

    /// The segments that `token` spans.
    pub fn get_segments(&self, token: &Token) -> &[Segment] {
        let start = self.segments.iter().position(|segment| *segment == token.segment).unwrap_or(0);
        &self.segments[start..self.segments.len().min(start + usize::from(token.segment_count))]
    }

    /// Whether the question instructs the model to process an input, as "translate" and 帮我写 do.
    pub fn is_instruction(&self) -> bool {
        contains_instruction(&self.segments)
    }

    /// The text of the first segment of `token`, in its original case.
    pub fn get_word(&self, token: &Token) -> &str {
        token.segment.get_text(&self.text)
    }
}

fn is_english_or_chinese(text: &str, tokens: &[Token]) -> bool {
    let (mut listed_count, mut word_count) = (0, 0);
    for token in tokens {
        match token.segment.kind {
            // Kana indicate Japanese.
            SegmentKind::CjkCharacter
                if token.segment.get_text(text) < "\u{3100}" && token.concept.is_none() =>
            {
                return false;
            }
            SegmentKind::CjkCharacter => (listed_count, word_count) = (listed_count + 1, word_count + 1),
            SegmentKind::Word if token.concept.is_some() => {
                (listed_count, word_count) = (listed_count + 1, word_count + 1)
            }
            SegmentKind::Word if token.flags.is_empty() => word_count += 1,
            _ => {}
        }
    }
    listed_count * 2 + usize::from(text.is_ascii()) > word_count
}

/// Whether `raw` is too long to be normalized, parsed or matched semantically.
pub fn is_long(raw: &str) -> bool {
    raw.len() > MAX_QUESTION_CHARS
        && (raw.len() > MAX_QUESTION_BYTES || raw.chars().count() > MAX_QUESTION_CHARS)
}
