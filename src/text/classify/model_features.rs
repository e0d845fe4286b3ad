//! The hashed features that the live and exchange models share. Trained weights depend on every namespace and
//! literal here.

use super::linear_model::FeatureGroup;
use super::rule_features::{FeatureSequence, RuleFeature};
use crate::text::hash::hash_word;
use crate::text::parse::inflect::hash_stem;
use crate::text::parse::lexicon::LEXICON;
use crate::text::parse::segment::{LetterCase, Segment, SegmentKind};

const START_MARKER: u32 = hash_word("<start>");
const END_MARKER: u32 = hash_word("<end>");

/// Adds the unigrams and bigrams of `segments`, by stem and by word shape. Uses four namespaces, starting at
/// `namespace`.
pub fn push_word_features(group: &mut FeatureGroup, namespace: u8, text: &str, segments: &[Segment]) {
    let (mut previous_word, mut previous_shape) = (START_MARKER, START_MARKER);
    for &segment in segments {
        let shape = classify_shape(text, segment);
        let word = match segment.kind {
            SegmentKind::Digits => shape.unwrap_or_default(),
            SegmentKind::Word => hash_stem(segment.get_text(text)),
            _ => segment.hash,
        };
        group.push(namespace, [word]);
        group.push(namespace + 1, [previous_word, word]);
        if let Some(shape) = shape.filter(|&shape| shape != word) {
            group.push(namespace + 2, [shape]);
        }
        let shape = shape.unwrap_or(word);
        if (previous_shape, shape) != (previous_word, word) {
            group.push(namespace + 3, [previous_shape, shape]);
        }
        (previous_word, previous_shape) = (word, shape);
    }
    group.push(namespace + 1, [previous_shape, END_MARKER]);
}

/// The word shape of `segment` if it is a number, a capitalized word or a participle: a code for its format.
pub fn classify_shape(text: &str, segment: Segment) -> Option<u32> {
    let word = segment.get_text(text).as_bytes();
    let shape = match segment.kind {
        SegmentKind::Digits => {
            let separator = word.iter().rfind(|byte| !byte.is_ascii_digit()).copied().unwrap_or(0);
            // Published amounts are usually round, and those from a user's record are not.
            let is_round = matches!(word, [_] | [.., b'0' | b'5'] | [.., b'9', b'9']);
            [b'9', word.len().min(7) as u8, separator, is_round.into()]
        }
        SegmentKind::Word if segment.case != LetterCase::Lower && word != b"I" => {
            [b'A', segment.case as u8, LEXICON.find_longest_match(&[segment], false).is_some().into(), 0]
        }
        SegmentKind::Word if word.len() > 4 && word.ends_with(b"ed") => *b"-ed ",
        SegmentKind::Word if word.len() > 5 && word.ends_with(b"ing") => *b"-ing",
        _ => return None,
    };
    Some(u32::from_le_bytes(shape))
}

/// The bit index of each feature in `feature_set`.
pub fn get_rule_feature_indexes(feature_set: RuleFeature) -> impl Iterator<Item = u32> + Clone {
    let remaining_bits =
        std::iter::successors(Some(feature_set.bits()), |bits| Some(bits & bits.wrapping_sub(1)));
    remaining_bits.take_while(|&bits| bits != 0).map(u128::trailing_zeros)
}

/// Adds each rule feature of a question to `namespace`, alone and paired with each other one.
pub fn push_rule_feature_pairs(group: &mut FeatureGroup, namespace: u8, features: &FeatureSequence) {
    /// Bounds the number of pairs.
    const MAX_FEATURE_COUNT: usize = 20;
    let indexes = get_rule_feature_indexes(features.get_union()).take(MAX_FEATURE_COUNT);
    for (position, first) in indexes.clone().enumerate() {
        indexes.clone().skip(position).for_each(|second| group.push(namespace, [first, second]));
    }
}
