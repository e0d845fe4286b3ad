//! The hash functions for words. Saved files and trained models contain their results, so they must not change.

/// Hashes `text` in ASCII lowercase, eight bytes at a time.
pub const fn hash_lowercase(text: &[u8]) -> u32 {
    let (mut state, mut block, mut index) = (0, 0, 0);
    while index < text.len() {
        block |= (text[index].to_ascii_lowercase() as u64) << (index % 8 * 8);
        index += 1;
        if index % 8 == 0 || index == text.len() {
            (state, block) = (mix_hash_block(state, block), 0);
        }
    }
    (state >> 32) as u32
}

/// Mixes one eight-byte `block` into the `state` of [`hash_lowercase`].
pub const fn mix_hash_block(state: u64, block: u64) -> u64 {
    let product = (state ^ block) as u128 * 0x9e37_79b9_7f4a_7c15;
    (product as u64 ^ (product >> 64) as u64).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

/// The hash of a sequence, from the hash of its `previous` items and that of the `next`.
pub const fn combine_hashes(previous: u64, next: u32) -> u64 {
    let mixed = (previous.rotate_left(23) ^ next as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ mixed >> 29
}

/// [`hash_lowercase`] for a string.
pub const fn hash_word(word: &str) -> u32 {
    hash_lowercase(word.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_equal_those_in_saved_files() {
        assert_eq!(
            (hash_lowercase(b"Subscriptions"), combine_hashes(7, 9)),
            (3_341_169_146, 11_038_547_206_278_233_347)
        );
    }
}
