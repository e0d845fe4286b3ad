//! The hashes by which an entry is found. They are saved, so their inputs must not change.

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use crate::base::ChunkedVec;
use crate::cache::scope::Scope;
use crate::text::{Digest, Question};

/// The hashes of the question and scope of one entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EntryKeys {
    pub digest: Digest,
    pub(super) question_hash: u32,
}

impl EntryKeys {
    /// `digest` must be the result of [`compute_digest`] for `question`.
    pub fn new(question: &Question, digest: Digest) -> Self {
        Self { digest, question_hash: compute_question_hash(question) }
    }

    pub fn from_question(question: &Question, scope: &Scope) -> Self {
        Self::new(question, compute_digest(question, scope))
    }
}

/// Returns the primary key of an entry: the digest of its scope and normalized question.
#[inline]
pub fn compute_digest(question: &Question, scope: &Scope) -> Digest {
    Digest::from_parts(&[scope.as_bytes(), question.get_normalized().as_bytes()])
}

/// Returns the digest with letter case and whitespace folded, which was the primary key in format 1.
pub fn compute_folded_digest(question: &Question, scope: &Scope) -> Digest {
    Digest::from_parts(&[scope.as_bytes(), question.get_folded().as_bytes()])
}

/// Returns a 32-bit hash of the folded question without its scope, for invalidation by question.
pub(super) fn compute_question_hash(question: &Question) -> u32 {
    u128::from_le_bytes(Digest::from_parts(&[question.get_folded().as_bytes()]).0) as u32
}

/// Returns the indexes at which `hashes` holds the hash of `question`.
pub(super) fn find_question_hash(hashes: &ChunkedVec<u32>, question: &Question) -> RoaringBitmap {
    let expected = compute_question_hash(question);
    let to_bitmask =
        |group: &[u32]| group.iter().rfold(0, |bits, &hash| bits << 1 | u8::from(hash == expected));
    let (mut indexes, mut offset) = (RoaringBitmap::new(), 0);
    for chunk in hashes.iter_chunks() {
        if chunk.contains(&expected) {
            indexes |=
                RoaringBitmap::from_lsb0_bytes(offset, &chunk.chunks(8).map(to_bitmask).collect::<Vec<u8>>());
        }
        offset += chunk.len() as u32;
    }
    indexes
}
