//! Detects mutually exclusive words, such as "enable" and "disable" or two colors.

use crate::matching::pair::{PairSide, QuestionPair};
use crate::text::{Contrast, ContrastKind, SegmentKind, WordRole, get_segment_contrasts};

/// Finds a contrast group in which each question has unique tokens, and no member is on both sides.
pub fn find_word_contrast(pair: &QuestionPair) -> Option<ContrastKind> {
    fn iter_contrasts(side: &PairSide, other: &PairSide) -> impl Iterator<Item = &'static Contrast> {
        // "Wrong" is not the opposite of "not right".
        let is_other_negated = other.unique_tokens.iter().any(|token| token.role == WordRole::Negation);
        // In a reworded sentence, "in" and "out" or "on" and "off" may be unrelated.
        let is_reworded = side.iter_unique_content().count() + other.iter_unique_content().count() > 2;
        let tokens = side.unique_tokens.iter().filter(move |token| match token.role {
            WordRole::Failure => !is_other_negated,
            WordRole::FunctionWord => !is_reworded,
            _ => true,
        });
        tokens.flat_map(|token| token.get_contrasts())
    }
    let get_member_mask = |side, other, group| {
        let members = iter_contrasts(side, other).filter(|contrast| contrast.group == group);
        members.fold(0u64, |mask, contrast| mask | 1 << (contrast.member % 64))
    };
    let is_disjoint = |contrast: &&Contrast| {
        let other_mask = get_member_mask(&pair.b, &pair.a, contrast.group);
        other_mask != 0 && other_mask & get_member_mask(&pair.a, &pair.b, contrast.group) == 0
    };
    iter_contrasts(&pair.a, &pair.b).filter(is_disjoint).map(|contrast| contrast.kind).min()
}

/// Finds a single changed Chinese character with an opposite meaning, as in 上架 and 下架, even if the words are not
/// listed.
pub fn find_character_contrast(pair: &QuestionPair) -> Option<ContrastKind> {
    let (a, b) = (&pair.a.parsed.segments, &pair.b.parsed.segments);
    let mut changes = a.iter().zip(b).filter(|(a, b)| a.hash != b.hash);
    let (x, y) = changes
        .next()
        .filter(|(x, y)| x.kind == SegmentKind::CjkCharacter && y.kind == SegmentKind::CjkCharacter)?;
    if changes.next().is_some() || pair.a.unique_tokens.is_empty() || pair.b.unique_tokens.is_empty() {
        return None;
    }
    let has_other_member = |contrast: &&Contrast| {
        get_segment_contrasts(*y).iter().any(|other| other.group == contrast.group && other != *contrast)
    };
    get_segment_contrasts(*x).iter().filter(has_other_member).map(|contrast| contrast.kind).min()
}
