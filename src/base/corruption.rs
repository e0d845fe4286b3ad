//! The error for serialized data or in-memory state that fails validation.

/// Why serialized data or in-memory state is invalid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CorruptionError {
    /// The input ended before its last frame.
    #[error("input is truncated: expected another frame")]
    TruncatedInput,
    /// A frame is shorter than its checksum.
    #[error("frame length is {byte_count} bytes, expected at least 4")]
    TruncatedFrame { byte_count: usize },
    /// The CRC-32 at the end of a frame is not that of its body.
    #[error("frame checksum is {stored:#010x}, but its body has {computed:#010x}")]
    ChecksumMismatch { stored: u32, computed: u32 },
    /// The deserializer rejected the bytes of a value, for the given reason.
    #[error("malformed value: {0}")]
    MalformedValue(String),
    /// A frame has bytes after its only value.
    #[error("frame has {byte_count} trailing bytes, expected 0")]
    TrailingBytes { byte_count: usize },
    /// A value violates an invariant. The message names the actual and the expected value.
    #[error("{0}")]
    InvariantViolation(String),
}

/// Returns [`CorruptionError::InvariantViolation`] from the enclosing function unless the condition holds. The
/// other arguments are those of `format!`, and are evaluated only on failure.
macro_rules! ensure_invariant {
    ($condition:expr, $($message:tt)+) => {
        let is_satisfied: bool = $condition;
        if !is_satisfied {
            let message = format!($($message)+);
            return Err($crate::base::codec::CorruptionError::InvariantViolation(message).into());
        }
    };
}
pub(crate) use ensure_invariant as ensure;
