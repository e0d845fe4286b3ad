//! Detects personal and live questions, and answers that contain private data.
//!
//! `question_class.rs` combines the classifiers for a question, and `exchange.rs` those for a question with its
//! answer.

mod addressee;
pub mod exchange;
pub mod identifiers;
mod labels;
pub mod linear_model;
pub mod live;
mod model_features;
mod own_records;
mod personal;
pub mod question_class;
mod rule_features;
mod rule_set;
mod statement;

use std::sync::LazyLock;

pub fn build_tables() {
    LazyLock::force(&statement::MARKERS);
    LazyLock::force(&rule_features::FEATURE_TABLE);
    LazyLock::force(&labels::LABEL_WORDS);
}
