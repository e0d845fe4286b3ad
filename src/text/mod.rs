//! Text analysis of questions and answers.
//!
//! [`Question`] is the entry point. Each directory depends only on those listed before it:
//!
//! - `normalize/` computes the text that entry digests are taken from.
//! - `parse/` converts text to segments, tokens and quantities, which the guards compare.
//! - `classify/` decides whether a question is personal or live, and whether an answer is private.
//!
//! `words/` has their word lists, and `models/` the weights that `training/` generates.

mod classify;
mod digest;
mod hash;
mod normalize;
mod parse;
mod question;
mod word_list;

pub use classify::exchange::extract_exchange_features;
pub use classify::identifiers::contains_private_number;
pub use classify::linear_model::{FeatureGroup, WEIGHT_COUNT, WEIGHT_UNIT};
pub use classify::live::extract_live_features;
pub use digest::Digest;
pub(crate) use hash::{combine_hashes, hash_word};
pub use normalize::NORMALIZER_VERSION;
pub(crate) use normalize::characters::is_han;
pub(crate) use normalize::is_case_sensitive_unit;
pub(crate) use normalize::structure::{
    PromptStructure, find_capitalized_ranges, find_quoted_ranges, is_question_word,
};
pub(crate) use parse::inflect::hash_stem;
pub(crate) use parse::language::{ENGLISH, detect_languages, detect_script, is_function_word};
pub(crate) use parse::lexicon::{Contrast, ContrastKind, WordRole, get_segment_contrasts};
pub(crate) use parse::parsed_question::{ParsedQuestion, is_long};
pub(crate) use parse::phrase_trie::PhraseTrie;
pub(crate) use parse::quantities::Quantity;
pub(crate) use parse::segment::{LetterCase, SegmentKind, Separator};
pub(crate) use parse::token::{Token, TokenFlags};
pub use question::{Question, is_personal_exchange};

/// Builds every lazily initialized table, so that no command has that latency.
pub fn build_tables() {
    normalize::build_tables();
    parse::build_tables();
    classify::build_tables();
}
