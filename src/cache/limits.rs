//! The upper limits on client input.

use std::time::Duration;

/// The maximum length of a question.
pub const MAX_QUESTION_BYTES: usize = 1 << 20;
/// The maximum length of an answer.
pub const MAX_ANSWER_BYTES: usize = 16 << 20;
/// The maximum length of a tag, a group name, a scope name or value, a user id or an embedder name.
pub const MAX_NAME_BYTES: usize = 1 << 10;
/// The maximum number of tags on an entry, and of tags or groups in a command.
pub const MAX_TAGS: usize = 64;
/// The maximum number of pairs in a scope.
pub const MAX_SCOPE_PAIRS: usize = 32;
/// The maximum number of entry ids in a command.
pub const MAX_IDS: usize = 10_000;
/// The maximum duration of a lease or a wait.
pub const MAX_LEASE: Duration = Duration::from_hours(1);
/// The maximum time to live: 100 years.
pub const MAX_TTL: Duration = Duration::from_hours(100 * 365 * 24);
/// The maximum number of `FALLBACK` names in a lookup.
pub const MAX_FALLBACK_NAMES: usize = 8;
/// A longer question does not fall back, since it is hashed again for each scope.
pub const MAX_FALLBACK_QUESTION_BYTES: usize = 64 << 10;
