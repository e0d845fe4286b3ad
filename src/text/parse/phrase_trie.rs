//! A dictionary of words and phrases in any script, with longest-match lookup.

use foldhash::HashMap;

use super::inflect::generate_inflections;
use super::segment::{Segment, segment_text};
use crate::base::estimate_allocation_bytes;
use crate::text::hash::combine_hashes;
use crate::text::normalize::characters_and_spacing::normalize_keeping_case;

#[derive(Clone, Copy, Debug, Default)]
struct TrieNode {
    value: Option<u16>,
    /// A Bloom filter of the segments that extend this phrase. It avoids most lookups that would fail.
    child_filter: u32,
}

fn get_filter_bit(segment: &Segment) -> u32 {
    1 << (segment.hash % 32)
}

/// A trie from sequences of segments to `u16` values. It is stored flat: a node's key is the hash of its path.
#[derive(Clone, Debug, Default)]
pub struct PhraseTrie(HashMap<u64, TrieNode>);

impl PhraseTrie {
    /// Inserts `phrase` if it is absent, and returns its value, which is `None` until it is set.
    pub fn entry(&mut self, phrase: &str) -> &mut Option<u16> {
        let mut key = 0;
        for segment in segment_text(&normalize_keeping_case(phrase)) {
            self.0.entry(key).or_default().child_filter |= get_filter_bit(&segment);
            key = combine_hashes(key, segment.hash);
        }
        &mut self.0.entry(key).or_default().value
    }

    /// Maps each English inflection of `phrase` that has no value yet to `value`.
    pub fn insert_inflections(&mut self, phrase: &str, value: u16) {
        for form in generate_inflections(phrase) {
            self.entry(&form).get_or_insert(value);
        }
    }

    /// The value and segment count of the longest phrase that `segments` starts with.
    #[inline(always)]
    pub fn find_longest_match(&self, segments: &[Segment]) -> Option<(u16, usize)> {
        let (mut key, mut found) = (0, None);
        for (index, segment) in segments.iter().enumerate() {
            key = combine_hashes(key, segment.hash);
            let Some(node) = self.0.get(&key) else { break };
            found = node.value.map(|value| (value, index + 1)).or(found);
            if segments.get(index + 1).map_or(0, get_filter_bit) & node.child_filter == 0 {
                break;
            }
        }
        found
    }

    /// Splits `segments` into longest matches, and yields the value and first segment of each. A segment that
    /// starts no phrase has no value.
    pub fn scan_phrases(&self, mut segments: &[Segment]) -> impl Iterator<Item = (Option<u16>, Segment)> {
        std::iter::from_fn(move || {
            let (first, found) = (*segments.first()?, self.find_longest_match(segments));
            segments = &segments[found.map_or(1, |(_, length)| length)..];
            Some((found.map(|(value, _)| value), first))
        })
    }

    /// Whether the trie has no phrases.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The estimated heap size in bytes.
    pub fn memory_usage(&self) -> usize {
        estimate_allocation_bytes(self.0.capacity() * 8 / 7 * (size_of::<(u64, TrieNode)>() + 1))
    }
}
