//! Converts normalized text to segments, then to tokens and quantities. `ParsedQuestion` holds the result.

pub mod inflect;
mod instruction;
pub mod language;
pub mod lexicon;
pub mod parsed_question;
pub mod phrase_trie;
pub mod quantities;
pub mod segment;
pub mod token;
mod tokenize;

use std::sync::LazyLock;

pub fn build_tables() {
    LazyLock::force(&instruction::INSTRUCTIONS);
    LazyLock::force(&lexicon::LEXICON);
    LazyLock::force(&language::LANGUAGE_TABLE);
}
