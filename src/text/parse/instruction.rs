//! Detects prompts that instruct the model to process an input.

use std::sync::LazyLock;

use super::phrase_trie::PhraseTrie;
use super::segment::{Segment, SegmentKind};
use crate::text::hash::hash_word;
use crate::text::word_list::get_section_words;

pub static INSTRUCTIONS: LazyLock<PhraseTrie> = LazyLock::new(|| {
    let mut phrases = PhraseTrie::default();
    get_section_words(include_str!("../words/instructions.txt"), "instruction")
        .for_each(|phrase| *phrases.entry(phrase) = Some(0));
    phrases
});

/// Whether a clause starts with an instruction verb. In Chinese the verb can be at any position.
pub fn contains_instruction(segments: &[Segment]) -> bool {
    let can_start_clause = |index: usize| {
        let previous = index.checked_sub(1).map(|index| segments[index]);
        segments[index].kind == SegmentKind::CjkCharacter
            || previous.is_none_or(|segment| {
                segment.kind == SegmentKind::Punctuation || segment.hash == const { hash_word("please") }
            })
    };
    (0..segments.len())
        .any(|index| can_start_clause(index) && INSTRUCTIONS.find_longest_match(&segments[index..]).is_some())
}
