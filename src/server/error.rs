//! The errors that commands reply with.

use crate::cache::CacheError;

pub type CommandResult<T> = Result<T, CommandError>;
pub type ArgumentResult<T> = Result<T, ArgumentError>;

/// Why a command failed. `Display` gives the error reply, which starts with its Redis error code.
#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("ERR {0}")]
    Argument(#[from] ArgumentError),
    #[error("ERR {0}")]
    Cache(#[from] CacheError),
    #[error("ERR SEMCACHE.APPLY is only for replication and the AOF")]
    NotReplicationClient,
    #[error("WRONGTYPE Operation against a key holding the wrong kind of value")]
    WrongType,
    /// The server's own error, such as `READONLY` or `NOREPLICAS`.
    #[error("{0}")]
    WriteRefused(String),
    #[error("OOM command not allowed when used memory > 'maxmemory'.")]
    OutOfMemory,
    #[error("ERR semcache hit an internal error, which is in the server's log")]
    Panicked,
}

/// Why a command's arguments are invalid, whatever the cache holds.
///
/// `name` is the keyword or positional argument. `quoted` is the client's input after `quote_bytes`, which
/// truncates and escapes it.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ArgumentError {
    #[error("over {limit} arguments")]
    TooManyArguments { limit: usize },
    #[error("unknown argument {quoted}")]
    UnknownKeyword { quoted: String },
    #[error("{keyword} is repeated")]
    RepeatedOption { keyword: &'static str },
    #[error("{keyword} cannot go with {previous_keyword}")]
    ConflictingOptions { keyword: &'static str, previous_keyword: &'static str },
    #[error("{name} lacks a value")]
    MissingValue { name: &'static str },
    #[error("{name} is over {}", format_size(*.max_bytes))]
    TooLong { name: &'static str, max_bytes: usize },
    #[error("{name} is not valid UTF-8")]
    InvalidUtf8 { name: &'static str },
    #[error("{name} must be a whole number{}, not {quoted}", format_integer_range(*.min, *.max))]
    InvalidInteger { name: &'static str, min: u64, max: u64, quoted: String },
    #[error("{name} must be a number from {min:.0} to {max:.0}, not {quoted}")]
    InvalidDouble { name: &'static str, min: f64, max: f64, quoted: String },
    /// `position` counts from 1.
    #[error("VALUES promises {dimension} numbers, but number {position} is {quoted}")]
    InvalidVectorComponent { dimension: usize, position: usize, quoted: String },
    #[error("VALUES promises {dimension} numbers, but has {component_count}")]
    MissingVectorComponents { dimension: usize, component_count: usize },
    #[error("EMBEDDER needs a vector: FP32 or VALUES")]
    EmbedderWithoutVector,
    #[error("{name} is given over {limit} times")]
    TooManyNames { name: &'static str, limit: usize },
    #[error("{name} is empty")]
    EmptyName { name: &'static str },
    #[error("ONLYPINNED needs FALLBACK")]
    OnlyPinnedWithoutFallback,
    #[error("over {limit} ids")]
    TooManyIds { limit: usize },
    #[error("ALL cannot go with another selector")]
    AllWithSelector,
    #[error("verdict must be SAME, DIFFERENT or RESET, not {quoted}")]
    UnknownVerdict { quoted: String },
    #[error("RESET takes no arguments")]
    ResetWithArguments,
    #[error("setting {quoted} lacks a value")]
    MissingSettingValue { quoted: String },
    #[error("over {limit} settings")]
    TooManySettings { limit: usize },
}

fn format_size(byte_count: usize) -> String {
    if byte_count >= 1 << 20 {
        format!("{} MB", byte_count >> 20)
    } else {
        format!("{} KB", byte_count >> 10)
    }
}

fn format_integer_range(min: u64, max: u64) -> String {
    if max == u64::MAX { format!(", {min} or more") } else { format!(" from {min} to {max}") }
}
