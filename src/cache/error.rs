//! The errors that a cache returns.

use super::limits;
use crate::base::codec::CorruptionError;
use crate::index::VectorError;

/// The result of a cache operation.
pub type Result<T> = std::result::Result<T, CacheError>;

/// Why a request or saved data was rejected. A rejected request changes nothing.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CacheError {
    // Questions and selectors.
    #[error("question is empty")]
    EmptyQuestion,
    #[error("{role} question is empty")]
    EmptyFeedbackQuestion { role: &'static str },
    #[error("INVALIDATE needs TAG, GROUP, ID, QUESTION, SCOPE, USER or ALL")]
    EmptySelector,
    #[error("QUESTION is empty")]
    EmptySelectorQuestion,
    #[error("a vector needs QUESTION")]
    VectorWithoutQuestion,

    // Scopes.
    #[error("scope has over {} pairs", limits::MAX_SCOPE_PAIRS)]
    TooManyScopePairs,
    #[error("SCOPE name {} is repeated", quote_bytes(name))]
    DuplicateScopeName { name: Box<[u8]> },
    #[error("SCOPE {} has a name or value over 1 KB", quote_bytes(name))]
    ScopePairTooLong { name: Box<[u8]> },
    #[error("USER is repeated")]
    DuplicateUser,
    #[error("USER is over 1 KB")]
    UserTooLong,
    #[error("USER is empty")]
    EmptyUser,
    #[error("scope lacks {}, which require-scope lists", quote_bytes(name.as_bytes()))]
    MissingScopeName { name: String },
    #[error("FALLBACK cannot drop {}, which require-scope lists", quote_bytes(name.as_bytes()))]
    RequiredScopeNameDropped { name: String },

    // Vectors.
    #[error(transparent)]
    InvalidVector(#[from] VectorError),
    #[error("vector has {dimension} dimensions, but this cache's have {expected}")]
    DimensionMismatch { dimension: usize, expected: usize },
    #[error(
        "vector has {dimension} dimensions, but this cache's have {expected}: \
         the blob looks like float64, not float32"
    )]
    Float64DimensionMismatch { dimension: usize, expected: usize },
    #[error("FP32 blob looks like float64, not float32")]
    Float64Blob,
    #[error("EMBEDDER is {}, but this cache's vectors are from {}", quote_bytes(name), quote_bytes(expected))]
    EmbedderMismatch { name: Box<[u8]>, expected: Box<[u8]> },

    // The budget.
    #[error("answer of {answer_bytes} bytes is over the cache's budget (max-memory {max_memory})")]
    AnswerOverBudget { answer_bytes: usize, max_memory: usize },
    #[error(
        "answer and question need {entry_bytes} bytes, over what the budget leaves (max-memory {max_memory})"
    )]
    EntryOverBudget { entry_bytes: usize, max_memory: usize },
    #[error("cache is full of pinned entries (max-entries {max_entries}): unpin some or raise it")]
    PinsAtMaxEntries { max_entries: usize },
    #[error("cache is full of pinned entries (max-memory {max_memory}): unpin some or raise it")]
    PinsAtMaxMemory { max_memory: usize },

    // Settings.
    #[error("unknown setting {}", quote_bytes(name))]
    UnknownSetting { name: Box<[u8]> },
    #[error("{name} must be UTF-8 text of at most 64 KB")]
    InvalidSettingText { name: &'static str },
    #[error("{name} must be {expected}, not {}", quote_bytes(value))]
    InvalidSettingValue { name: &'static str, expected: Box<ExpectedValue>, value: Box<[u8]> },
    /// The message of `CustomTerms::parse` about the settings `opposites` and `names`.
    #[error("{0}")]
    InvalidCustomTerms(String),

    // Saved and replicated data.
    #[error(
        "data is in format {format}, and this build reads up to format {max_format}: load a newer semcache"
    )]
    UnsupportedFormat { format: i64, max_format: u8 },
    #[error("corrupt data: {0}")]
    Corruption(#[from] CorruptionError),
    #[error("corrupt data: {0}")]
    InvalidData(#[from] ValidationError),
}

/// The values that a setting accepts.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ExpectedValue {
    #[error("a number from {min} to {max}")]
    Number { min: f64, max: f64 },
    #[error("a number from 0 to 1, or {keyword}")]
    ScoreOrKeyword { keyword: &'static str },
    #[error("a whole number from {min} to {max}")]
    Integer { min: u64, max: u64 },
    #[error("a size such as 1048576 or 256mb")]
    Size,
    #[error("one of {}", keywords.join(", "))]
    Keyword { keywords: Vec<&'static str> },
    #[error("at most {} names", limits::MAX_SCOPE_PAIRS)]
    ScopeNames,
}

/// A value in a snapshot or journal that decodes, but that no cache could have written.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ValidationError {
    #[error("{name} is {value}, expected at most {limit}")]
    OverLimit { name: &'static str, value: usize, limit: usize },
    #[error("{name} is {value}, expected {expected}")]
    Mismatch { name: &'static str, value: usize, expected: usize },
    #[error("{name} is {value}, expected {min} to {max}")]
    OutOfRange { name: &'static str, value: f64, min: f64, max: f64 },
    #[error("fence cell count is {cell_count}, expected 0 or {expected}")]
    FenceCellCount { cell_count: usize, expected: usize },
    #[error("entry id {id} is already in use")]
    DuplicateId { id: u64 },
    #[error("entry {id} has the digest of another entry")]
    DuplicateDigest { id: u64 },
    #[error("entry {id} has a duplicate tag")]
    DuplicateTag { id: u64 },
    #[error("entry id {id} is later than the last write, {last_write}")]
    IdAfterLastWrite { id: u64, last_write: u64 },
    #[error("entry {id} is pinned, but has the deadline {deadline}")]
    PinnedWithDeadline { id: u64, deadline: u64 },
}

/// Fails if `value`, which the message calls `name`, exceeds `limit`.
pub fn ensure_at_most(name: &'static str, value: usize, limit: usize) -> Result<()> {
    if value <= limit { Ok(()) } else { Err(ValidationError::OverLimit { name, value, limit }.into()) }
}

/// Fails if `value`, which the message calls `name`, differs from `expected`.
pub fn ensure_equal(name: &'static str, value: usize, expected: usize) -> Result<()> {
    if value == expected { Ok(()) } else { Err(ValidationError::Mismatch { name, value, expected }.into()) }
}

/// Fails if `value`, which the message calls `name`, is NaN or outside `min..=max`.
pub fn ensure_in_range(name: &'static str, value: f64, min: f64, max: f64) -> Result<()> {
    if (min..=max).contains(&value) {
        Ok(())
    } else {
        Err(ValidationError::OutOfRange { name, value, min, max }.into())
    }
}

/// Formats client input for a one-line message: truncated to 64 bytes, escaped and quoted.
pub fn quote_bytes(bytes: &[u8]) -> String {
    const MAX_QUOTED_BYTES: usize = 64;
    let text = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_QUOTED_BYTES)]);
    format!("'{}{}'", text.escape_debug(), if bytes.len() > MAX_QUOTED_BYTES { "..." } else { "" })
}
