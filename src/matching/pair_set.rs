//! A bounded set of the question pairs that received one kind of verdict.

use serde::{Deserialize, Serialize};

use crate::base::codec::{CorruptionError, ensure};
use crate::base::estimate_buffer_bytes;
use crate::text::{ParsedQuestion, combine_hashes};

/// A pair takes up to three hashes: its own, and one for each question.
const GENERATION_CAPACITY: usize = 3 * 8192;

/// Pair hashes in two sorted lists. When `current` is full it replaces `previous`, so at least the last
/// `GENERATION_CAPACITY` hashes are kept.
#[derive(Clone, Default, Serialize, Deserialize)]
struct HashGenerations {
    current: Vec<u64>,
    previous: Vec<u64>,
}

/// A set of unordered question pairs. Reported and sampled verdicts are stored separately, so that loading a
/// labeled data set does not evict the reports.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PairSet {
    reported: HashGenerations,
    sampled: HashGenerations,
}

fn hash_pair(a: &ParsedQuestion, b: &ParsedQuestion) -> u64 {
    let (low, high) = (a.question_hash.min(b.question_hash), a.question_hash.max(b.question_hash));
    combine_hashes(combine_hashes(low, high as u32), (high >> 32) as u32)
}

impl PairSet {
    fn get_lists(&self) -> [&Vec<u64>; 4] {
        [&self.reported.current, &self.reported.previous, &self.sampled.current, &self.sampled.previous]
    }

    pub fn contains(&self, a: &ParsedQuestion, b: &ParsedQuestion) -> bool {
        self.contains_hash(hash_pair(a, b))
    }

    fn contains_hash(&self, key: u64) -> bool {
        self.get_lists().iter().any(|list| list.binary_search(&key).is_ok())
    }

    /// Whether `question` may be in a pair. It can be true after that pair was removed.
    pub fn contains_question(&self, question: &ParsedQuestion) -> bool {
        self.contains_hash(question.question_hash)
    }

    pub fn is_empty(&self) -> bool {
        self.get_lists().iter().all(|list| list.is_empty())
    }

    pub fn insert(&mut self, a: &ParsedQuestion, b: &ParsedQuestion, sampled: bool) {
        let HashGenerations { current, previous } =
            if sampled { &mut self.sampled } else { &mut self.reported };
        let keys = [hash_pair(a, b), a.question_hash, b.question_hash];
        if current.len() + keys.len() > GENERATION_CAPACITY {
            *previous = std::mem::take(current);
        }
        for key in keys {
            if let Err(index) = current.binary_search(&key) {
                current.insert(index, key);
            }
        }
    }

    pub fn remove(&mut self, a: &ParsedQuestion, b: &ParsedQuestion) {
        let (key, Self { reported, sampled }) = (hash_pair(a, b), self);
        for list in
            [&mut reported.current, &mut reported.previous, &mut sampled.current, &mut sampled.previous]
        {
            if let Ok(index) = list.binary_search(&key) {
                list.remove(index);
            }
        }
    }

    /// Drops the older generations until the hashes fit in `max_bytes`, those of sampled verdicts first. What remains
    /// becomes the older generation, so that the next call keeps the newest pairs.
    pub fn trim_pairs(&mut self, max_bytes: usize) {
        let mut hash_count: usize = self.get_lists().iter().map(|list| list.len()).sum();
        let Self { reported, sampled } = self;
        for list in
            [&mut sampled.previous, &mut sampled.current, &mut reported.previous, &mut reported.current]
        {
            let excess_count = hash_count.saturating_sub(max_bytes / size_of::<u64>());
            // The hashes of one generation have no order, so the dropped ones are arbitrary.
            hash_count -= list.drain(..excess_count.min(list.len())).count();
            list.shrink_to_fit();
        }
        for HashGenerations { current, previous } in [reported, sampled] {
            if previous.len() + current.len() <= GENERATION_CAPACITY {
                *previous = [std::mem::take(previous), std::mem::take(current)].concat();
                previous.sort();
            }
        }
    }

    pub fn memory_usage(&self) -> usize {
        self.get_lists().into_iter().map(estimate_buffer_bytes).sum()
    }

    pub fn validate(&self) -> Result<(), CorruptionError> {
        ensure!(
            self.get_lists().iter().all(|list| list.len() <= GENERATION_CAPACITY && list.is_sorted()),
            "a list of question pair hashes is unsorted or has more than {GENERATION_CAPACITY} items"
        );
        Ok(())
    }
}
