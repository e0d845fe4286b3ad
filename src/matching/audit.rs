//! A log of recent semantic lookups with a close candidate, served or not, for manual review.

use std::collections::VecDeque;

use crate::base::{Score, estimate_allocation_bytes};
use crate::text::Digest;

/// The minimum score of a lookup's best candidate for the lookup to be logged.
pub const MIN_AUDIT_SCORE: Score = Score(0.80);

const MAX_SAMPLE_COUNT: usize = 1024;

/// One logged lookup and its best candidate.
#[derive(Debug)]
pub struct AuditSample {
    /// The raw text of the asked question.
    pub asked: Box<str>,
    /// The candidate's digest. Its text is not copied, so that invalidation leaves none here.
    pub entry_digest: Digest,
    /// The similarity of the candidate to the asked question.
    pub score: Score,
    /// Whether the lookup was a hit.
    pub was_served: bool,
}

/// A ring buffer of at most 1,024 samples, oldest first.
#[derive(Debug, Default)]
pub struct AuditLog {
    samples: VecDeque<AuditSample>,
    text_bytes: usize,
}

impl AuditLog {
    /// Appends `sample`. If the log is full or `may_grow` is false, it replaces the oldest sample, or is
    /// discarded if there is none.
    pub fn add_sample(&mut self, sample: AuditSample, may_grow: bool) {
        if (!may_grow || self.samples.len() == MAX_SAMPLE_COUNT) && !self.remove_oldest_sample() {
            return;
        }
        self.text_bytes += estimate_allocation_bytes(sample.asked.len());
        self.samples.push_back(sample);
    }

    /// Removes the oldest sample. Returns false if the log is empty.
    pub fn remove_oldest_sample(&mut self) -> bool {
        let Some(oldest) = self.samples.pop_front() else { return false };
        self.text_bytes -= estimate_allocation_bytes(oldest.asked.len());
        if self.samples.len() <= self.samples.capacity() / 4 {
            self.samples.shrink_to_fit();
        }
        true
    }

    /// All the samples, in random order.
    pub fn get_shuffled_samples(&self, rng: &mut fastrand::Rng) -> Vec<&AuditSample> {
        let mut samples: Vec<&AuditSample> = self.samples.iter().collect();
        rng.shuffle(&mut samples);
        samples
    }

    /// Whether the log stays under `max_bytes`, including any doubling of its buffer for one more sample.
    pub fn can_grow_within(&self, max_bytes: usize) -> bool {
        let is_full = self.samples.len() == self.samples.capacity();
        self.memory_usage() + usize::from(is_full) * self.samples.len() * size_of::<AuditSample>() < max_bytes
    }

    /// The estimated heap size in bytes.
    pub fn memory_usage(&self) -> usize {
        estimate_allocation_bytes(self.samples.capacity() * size_of::<AuditSample>()) + self.text_bytes
    }
}
