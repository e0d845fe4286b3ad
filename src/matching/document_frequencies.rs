//! Approximate counts of how many of a cache's questions contain each word.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::base::codec::{CorruptionError, ensure};
use crate::base::estimate_buffer_bytes;
use crate::text::ParsedQuestion;

/// A cell has a word's tag in its high bits and its count in the low `COUNT_BITS`. An empty cell is 0.
const COUNT_BITS: u32 = 10;
const MAX_COUNT: u32 = (1 << COUNT_BITS) - 1;
const INITIAL_BUCKET_COUNT: usize = 4;
/// A table of this size, 1 KB, is never shrunk.
const MIN_SHRUNK_BUCKET_COUNT: usize = 64;
const MAX_BUCKET_COUNT: usize = 1 << 14;
/// At this question count, every count is halved regardless of the cache size.
const MAX_QUESTION_COUNT: u32 = 1 << 16;
/// Below this question count, no word is classified as rare.
const MIN_QUESTION_COUNT: u32 = 200;

type FrequencyBucket = [u32; 4];

/// A lossy hash table of word counts that grows to 256 KB. In a full bucket, a new word replaces the least
/// frequent one.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct DocumentFrequencies {
    buckets: Vec<FrequencyBucket>,
    word_count: u32,
    question_count: u32,
}

fn compute_tag(word_id: u32) -> u32 {
    word_id.wrapping_mul(0x9e37_79b1) >> COUNT_BITS
}

impl DocumentFrequencies {
    fn get_count(&self, word_id: u32) -> u32 {
        let tag = compute_tag(word_id);
        let Some(bucket) = self.buckets.get(tag as usize & self.buckets.len().wrapping_sub(1)) else {
            return 0;
        };
        bucket
            .iter()
            .map(|cell| if cell >> COUNT_BITS == tag { cell & MAX_COUNT } else { 0 })
            .fold(0, u32::max)
    }

    /// Whether at most one question in a thousand, plus one, contains `word_id`.
    pub fn is_rare(&self, word_id: u32) -> bool {
        self.question_count >= MIN_QUESTION_COUNT && self.get_count(word_id) <= 1 + self.question_count / 1000
    }

    /// The inverse document frequency of a word, scaled to lie between 0 and 1.
    pub fn get_idf(&self, word_id: u32) -> f32 {
        (1.0 - approximate_log2(self.get_count(word_id) + 1) / approximate_log2(self.question_count + 2))
            .max(0.0)
    }

    /// Whether the last recorded question should invalidate earlier match decisions: true for each of the first
    /// `MIN_QUESTION_COUNT`, and then for every 64th.
    pub fn is_generation_boundary(&self) -> bool {
        self.question_count <= MIN_QUESTION_COUNT || self.question_count.is_multiple_of(64)
    }

    pub fn record_question(&mut self, parsed: &ParsedQuestion) {
        if self.buckets.is_empty() {
            self.buckets = vec![FrequencyBucket::default(); INITIAL_BUCKET_COUNT];
        }
        let tokens = &parsed.tokens;
        for (index, token) in tokens.iter().enumerate() {
            if !tokens[..index].iter().any(|earlier| earlier.id == token.id) {
                self.increment_count(compute_tag(token.id));
            }
        }
        self.question_count += 1;
        if self.question_count >= MAX_QUESTION_COUNT {
            self.halve_counts();
        }
    }

    /// Keeps the table proportional to `entry_count`: it grows to 32 bytes per entry and shrinks above 64, and
    /// counts decay once questions outnumber entries four to one. Returns whether any count changed. It is
    /// idempotent, so nodes need not make the same number of calls.
    pub fn resize_for_entries(&mut self, entry_count: usize) -> bool {
        let previous_counts = (self.word_count, self.question_count);
        let target_bucket_count = (entry_count * 2).clamp(MIN_SHRUNK_BUCKET_COUNT / 2, MAX_BUCKET_COUNT);
        while (1..=target_bucket_count / 2).contains(&self.buckets.len())
            && self.word_count as usize >= self.buckets.len() * 3
        {
            self.double_buckets();
        }
        while self.buckets.len() > target_bucket_count * 2 {
            self.halve_buckets();
        }
        while self.question_count as usize >= (entry_count * 4).max(1024) {
            self.halve_counts();
        }
        previous_counts != (self.word_count, self.question_count)
    }

    fn increment_count(&mut self, tag: u32) {
        let index = tag as usize & (self.buckets.len() - 1);
        let bucket = &mut self.buckets[index];
        if let Some(cell) = bucket.iter_mut().find(|cell| **cell >> COUNT_BITS == tag && **cell != 0) {
            *cell += u32::from(*cell & MAX_COUNT < MAX_COUNT);
        } else if let Some(cell) = bucket.iter_mut().min_by_key(|cell| **cell & MAX_COUNT) {
            self.word_count += u32::from(*cell == 0);
            *cell = tag << COUNT_BITS | 1;
        }
    }

    /// Doubles the table. One more bit of each tag says which of two buckets it belongs in.
    fn double_buckets(&mut self) {
        let old_count = self.buckets.len();
        let filter_cells = |bucket: &FrequencyBucket, index_bit| {
            bucket.map(|cell| if (cell >> COUNT_BITS) as usize & old_count == index_bit { cell } else { 0 })
        };
        let mut grown = vec![FrequencyBucket::default(); old_count * 2];
        for (index, bucket) in self.buckets.iter().enumerate() {
            (grown[index], grown[index + old_count]) =
                (filter_cells(bucket, 0), filter_cells(bucket, old_count));
        }
        self.buckets = grown;
    }

    /// Merges each two buckets into one, keeping the most frequent words.
    fn halve_buckets(&mut self) {
        let (low, high) = self.buckets.split_at(self.buckets.len() / 2);
        let merge = |(low, high): (&FrequencyBucket, &FrequencyBucket)| {
            let mut cells = [*low, *high];
            cells.as_flattened_mut().sort_by_key(|cell| Reverse(cell & MAX_COUNT));
            cells[0]
        };
        self.buckets = low.iter().zip(high).map(merge).collect();
        self.word_count = self.count_occupied_cells();
    }

    fn count_occupied_cells(&self) -> u32 {
        self.buckets.as_flattened().iter().filter(|&&cell| cell != 0).count() as u32
    }

    fn halve_counts(&mut self) {
        self.question_count /= 2;
        for cell in self.buckets.as_flattened_mut() {
            let count = (*cell & MAX_COUNT) / 2;
            *cell = if count == 0 { 0 } else { *cell & !MAX_COUNT | count };
        }
        self.word_count = self.count_occupied_cells();
    }

    pub fn memory_usage(&self) -> usize {
        estimate_buffer_bytes(&self.buckets)
    }

    pub fn validate(&self) -> Result<(), CorruptionError> {
        let bucket_count = self.buckets.len();
        ensure!(
            bucket_count <= MAX_BUCKET_COUNT && (bucket_count == 0 || bucket_count.is_power_of_two()),
            "document frequency bucket count is {bucket_count}, expected 0 or a power of two up to {MAX_BUCKET_COUNT}"
        );
        ensure!(
            self.count_occupied_cells() == self.word_count && self.question_count < MAX_QUESTION_COUNT,
            "the document frequency word_count or question_count is inconsistent"
        );
        Ok(())
    }
}

/// A base-2 logarithm that is linear between powers of two. It is fast, and identical on every machine.
fn approximate_log2(count: u32) -> f32 {
    (count as f32).to_bits() as f32 / (1 << 23) as f32 - 127.0
}
