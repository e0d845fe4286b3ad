//! Serialization. A *frame* is a sequence of bincode values, its *body*, followed by the body's CRC-32.
//!
//! A checksum detects accidental corruption but not crafted input, so callers validate what they decode.

use bincode::config::{Config, standard};
use serde::{Deserialize, Serialize};

pub use super::corruption::CorruptionError;
pub(crate) use super::corruption::ensure;

/// Bounds the allocation that a corrupt length can cause. The largest valid frame is one entry of maximum size.
const MAX_FRAME_BYTES: usize = 32 << 20;

/// A stream of frames to load from.
pub trait FrameSource {
    /// Returns the next frame, or [`CorruptionError::TruncatedInput`] at the end of the stream.
    fn next_frame(&mut self) -> Result<&[u8], CorruptionError>;
}

impl FrameSource for std::slice::Iter<'_, Vec<u8>> {
    fn next_frame(&mut self) -> Result<&[u8], CorruptionError> {
        Iterator::next(self).map(Vec::as_slice).ok_or(CorruptionError::TruncatedInput)
    }
}

fn get_bincode_config() -> impl Config {
    standard().with_limit::<MAX_FRAME_BYTES>()
}

/// Appends `value` to the body in `frame`. Call [`append_checksum`] after the last value.
pub fn encode_into(frame: &mut Vec<u8>, value: &impl Serialize) {
    bincode::serde::encode_into_std_write(value, frame, get_bincode_config())
        .expect("writing to a Vec cannot fail");
}

/// Completes `frame` by appending the CRC-32 of its contents.
pub fn append_checksum(frame: &mut Vec<u8>) {
    let checksum = crc32fast::hash(frame);
    frame.extend_from_slice(&checksum.to_le_bytes());
}

/// Returns a complete frame that contains only `value`.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut frame = Vec::new();
    encode_into(&mut frame, value);
    append_checksum(&mut frame);
    frame
}

/// Verifies the checksum of `frame` and returns its body, for [`decode_next`].
pub fn verify_checksum(frame: &[u8]) -> Result<&[u8], CorruptionError> {
    let Some((body, checksum)) = frame.split_last_chunk() else {
        return Err(CorruptionError::TruncatedFrame { byte_count: frame.len() });
    };
    let (stored, computed) = (u32::from_le_bytes(*checksum), crc32fast::hash(body));
    if stored != computed {
        return Err(CorruptionError::ChecksumMismatch { stored, computed });
    }
    Ok(body)
}

/// Decodes the first value in `body`, and advances `body` past it.
pub fn decode_next<'a, T: Deserialize<'a>>(body: &mut &'a [u8]) -> Result<T, CorruptionError> {
    let (value, byte_count) = bincode::serde::borrow_decode_from_slice(body, get_bincode_config())
        .map_err(|error| CorruptionError::MalformedValue(error.to_string()))?;
    *body = &body[byte_count..];
    Ok(value)
}

/// Decodes a frame that contains exactly one value.
pub fn decode<'a, T: Deserialize<'a>>(frame: &'a [u8]) -> Result<T, CorruptionError> {
    let mut body = verify_checksum(frame)?;
    let value = decode_next(&mut body)?;
    if !body.is_empty() {
        return Err(CorruptionError::TrailingBytes { byte_count: body.len() });
    }
    Ok(value)
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    #[test]
    fn decode_reports_each_kind_of_corruption() {
        let mut frame = encode(&(7_u8, 8_u8));
        assert_eq!(decode::<u8>(&frame[..3]), Err(CorruptionError::TruncatedFrame { byte_count: 3 }));
        assert_eq!(decode::<u8>(&frame), Err(CorruptionError::TrailingBytes { byte_count: 1 }));
        assert_matches!(decode::<bool>(&frame), Err(CorruptionError::MalformedValue(_)));
        frame[0] = 9;
        let (stored, computed) = (crc32fast::hash(&[7, 8]), crc32fast::hash(&[9, 8]));
        assert_eq!(decode::<(u8, u8)>(&frame), Err(CorruptionError::ChecksumMismatch { stored, computed }));
    }

    #[test]
    fn ensure_formats_its_message_only_on_failure() {
        let mut format_count = 0;
        let mut validate_length = |length: usize| -> Result<(), CorruptionError> {
            let mut get_expected_length = || {
                format_count += 1;
                2
            };
            ensure!(length == 2, "length is {length}, expected {}", get_expected_length());
            Ok(())
        };
        assert_eq!(validate_length(2), Ok(()));
        assert_eq!(validate_length(3).unwrap_err().to_string(), "length is 3, expected 2");
        assert_eq!(format_count, 1);
    }
}
