//! The hash key for exact-match lookups.

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// The first 128 bits of a SHA-256 hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest(pub [u8; 16]);

impl Digest {
    /// Hashes `parts`, each prefixed with its length, so that different lists never give the same input. Lengths
    /// are LEB128, which lets a typical question fit in one SHA-256 block.
    pub fn from_parts(parts: &[&[u8]]) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            let mut length = part.len();
            while length >= 0x80 {
                hasher.update([length as u8 | 0x80]);
                length >>= 7;
            }
            hasher.update([length as u8]);
            hasher.update(part);
        }
        let mut truncated = [0; 16];
        truncated.copy_from_slice(&hasher.finalize()[..16]);
        Self(truncated)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn from_parts_prefixes_each_part_with_its_length() {
        let long_part = [b'x'; 300];
        let bytes = [&[2, b'a', b'b', 0, 0xac, 0x02][..], &long_part].concat();
        assert_eq!(Digest::from_parts(&[b"ab", b"", &long_part]).0, Sha256::digest(bytes)[..16]);
    }

    #[test]
    fn from_parts_depends_on_part_boundaries() {
        assert_ne!(Digest::from_parts(&[b"ab", b"c"]), Digest::from_parts(&[b"a", b"bc"]));
        assert_ne!(Digest::from_parts(&[b"ab"]), Digest::from_parts(&[b"ab", b""]));
    }
}
