//! A journal is one frame: the format version, a sequence of effects, and a checksum.

use super::effect::{Effect, EntryInsert};
use super::header::{FORMAT, check_format};
use crate::base::codec::{self, CorruptionError};
use crate::cache::error::Result;
use crate::index::Vector;

/// The bytes reserved for the fields of an insert other than its question, answer and vector.
const INSERT_OVERHEAD_BYTES: usize = 256;

/// A journal frame under construction.
#[derive(Default)]
pub struct Journal {
    bytes: Vec<u8>,
}

impl Journal {
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    pub fn byte_count(&self) -> usize {
        self.bytes.len()
    }

    pub fn append_effect(&mut self, effect: &Effect) {
        if let Effect::Insert(EntryInsert { record, vector, .. }) = effect {
            let vector_bytes = vector.as_ref().map_or(0, Vector::dimension);
            self.bytes
                .reserve(INSERT_OVERHEAD_BYTES + record.question.len() + record.answer.len() + vector_bytes);
        }
        if self.is_empty() {
            self.bytes.push(FORMAT);
        }
        codec::encode_into(&mut self.bytes, effect);
    }

    /// Returns the completed frame, and leaves the journal empty.
    pub fn take_frame(&mut self) -> Vec<u8> {
        codec::append_checksum(&mut self.bytes);
        std::mem::take(&mut self.bytes)
    }

    /// Passes the completed frame to `emit`, and keeps the buffer for the next frame.
    pub fn flush_frame(&mut self, emit: impl FnOnce(&[u8])) {
        codec::append_checksum(&mut self.bytes);
        emit(&self.bytes);
        self.bytes.clear();
    }
}

/// Verifies the checksum and the format version of `frame`, and returns that version and the encoded effects.
pub fn open_journal(frame: &[u8]) -> Result<(u8, &[u8])> {
    let body = codec::verify_checksum(frame)?;
    let (&format, encoded_effects) = body.split_first().ok_or(CorruptionError::TruncatedInput)?;
    check_format(format.into())?;
    Ok((format, encoded_effects))
}
