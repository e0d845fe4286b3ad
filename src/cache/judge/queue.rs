//! The pairs of questions that await the judge, and the new entries from which more are made.

use std::collections::VecDeque;
use std::time::Duration;

use crate::base::{Score, estimate_allocation_bytes};
use crate::cache::time::{EntryId, Timestamp};
use crate::matching::GroupCandidate;

const MAX_PAIR_COUNT: usize = 512;
/// A pair without a verdict is offered again after this delay, up to `MAX_OFFER_COUNT` times in all.
const OFFER_INTERVAL: Duration = Duration::from_mins(1);
const MAX_OFFER_COUNT: u8 = 3;
/// A judge counts as running for this long after a PAIRS command.
const IDLE_TIMEOUT: Duration = Duration::from_mins(10);
/// An upper bound on the bytes of one pair: a question that can match semantically has at most 768.
const MAX_PAIR_BYTES: usize = size_of::<PendingPair>() + size_of::<GroupCandidate>() + 768;

/// Identifies a pair in FEEDBACK.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PairToken(pub u64);

/// The first question of a pair.
pub enum AskedQuestion {
    /// Entries are held by id, so that an invalidation leaves none of their text here.
    Entry(EntryId),
    /// The question of a hit, which has no entry.
    Text(Box<str>),
}

/// What a verdict on a pair decides.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PairPurpose {
    /// Whether a served hit was right.
    SampledHit,
    /// Whether an entry joins its nearest group. `next_id` is a member of the second nearest.
    NearestGroup { next_id: Option<EntryId> },
    /// Whether the groups of two entries are one.
    Merge,
}

/// One pair that awaits a verdict.
pub struct PendingPair {
    pub token: PairToken,
    pub purpose: PairPurpose,
    pub asked: AskedQuestion,
    pub stored_id: EntryId,
    pub score: Score,
    /// Present if the verdict labels a lookup. The flag is whether that was a sampled would-be hit.
    pub candidate: Option<(Box<GroupCandidate>, bool)>,
    next_offer_time: Timestamp,
    offer_count: u8,
}

impl PendingPair {
    pub fn new(
        token: PairToken,
        purpose: PairPurpose,
        asked: AskedQuestion,
        stored_id: EntryId,
        score: Score,
    ) -> Self {
        Self {
            token,
            purpose,
            asked,
            stored_id,
            score,
            candidate: None,
            next_offer_time: Timestamp(0),
            offer_count: 0,
        }
    }

    fn heap_bytes(&self) -> usize {
        let text_bytes = if let AskedQuestion::Text(text) = &self.asked { text.len() } else { 0 };
        estimate_allocation_bytes(text_bytes)
            + usize::from(self.candidate.is_some()) * size_of::<GroupCandidate>()
    }
}

/// The work of the judge for one cache. Both of its lists drop their oldest item when they are full.
#[derive(Default)]
pub struct JudgeQueue {
    pairs: VecDeque<PendingPair>,
    pair_heap_bytes: usize,
    /// The entries without a group that were stored after a miss, oldest first.
    new_entry_ids: VecDeque<EntryId>,
    last_poll_time: Option<Timestamp>,
    /// The number of slots that the current sweep for entries without a group has left to visit.
    pub sweep_cursor: usize,
}

impl JudgeQueue {
    /// Returns the number of pairs that fit in `max_bytes`.
    pub fn compute_capacity(max_bytes: usize) -> usize {
        (max_bytes / MAX_PAIR_BYTES).clamp(2, MAX_PAIR_COUNT)
    }

    pub fn record_poll(&mut self, now: Timestamp) {
        self.last_poll_time = Some(now);
    }

    pub fn has_judge(&self, now: Timestamp) -> bool {
        self.last_poll_time.is_some_and(|time| now < time + IDLE_TIMEOUT)
    }

    /// Returns the number of pairs and new entries that can still be offered.
    pub fn count_pending(&self) -> usize {
        self.new_entry_ids.len() + self.pairs.iter().filter(|pair| pair.offer_count < MAX_OFFER_COUNT).count()
    }

    pub fn push_entry(&mut self, id: EntryId, capacity: usize) {
        self.new_entry_ids.drain(..(self.new_entry_ids.len() + 1).saturating_sub(2 * capacity));
        self.new_entry_ids.push_back(id);
    }

    pub fn has_new_entries(&self) -> bool {
        !self.new_entry_ids.is_empty()
    }

    pub fn pop_entry(&mut self) -> Option<EntryId> {
        self.new_entry_ids.pop_front()
    }

    pub fn push_pair(&mut self, pair: PendingPair, capacity: usize) {
        while self.pairs.len() >= capacity {
            self.remove_pair_at(0);
        }
        self.pair_heap_bytes += pair.heap_bytes();
        self.pairs.push_back(pair);
    }

    pub fn has_pair_for(&self, id: EntryId) -> bool {
        self.pairs.iter().any(|pair| matches!(pair.asked, AskedQuestion::Entry(asked_id) if asked_id == id))
    }

    /// Marks one pair as offered and returns it: the oldest that was never offered or, if `may_repeat` is true, the
    /// oldest whose last offer has timed out.
    pub fn offer_pair(&mut self, may_repeat: bool, now: Timestamp) -> Option<&PendingPair> {
        let offer_limit = if may_repeat { MAX_OFFER_COUNT } else { 1 };
        let pair = self
            .pairs
            .iter_mut()
            .find(|pair| pair.offer_count < offer_limit && pair.next_offer_time <= now)?;
        (pair.offer_count, pair.next_offer_time) = (pair.offer_count + 1, now + OFFER_INTERVAL);
        Some(pair)
    }

    pub fn take_pair(&mut self, token: PairToken) -> Option<PendingPair> {
        self.remove_pair_at(self.pairs.iter().position(|pair| pair.token == token)?)
    }

    fn remove_pair_at(&mut self, index: usize) -> Option<PendingPair> {
        self.pairs.remove(index).inspect(|pair| self.pair_heap_bytes -= pair.heap_bytes())
    }

    pub fn memory_usage(&self) -> usize {
        estimate_allocation_bytes(self.pairs.capacity() * size_of::<PendingPair>())
            + estimate_allocation_bytes(self.new_entry_ids.capacity() * size_of::<EntryId>())
            + self.pair_heap_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_pair(number: u64) -> PendingPair {
        let asked = AskedQuestion::Text("opening hours".into());
        PendingPair::new(PairToken(number), PairPurpose::SampledHit, asked, EntryId(number), Score(0.9))
    }

    #[test]
    fn pair_without_verdict_is_offered_three_times_at_intervals() {
        let mut queue = JudgeQueue::default();
        queue.push_pair(create_pair(1), 4);
        let is_offered_at =
            |seconds| queue.offer_pair(true, Timestamp(0) + Duration::from_secs(seconds)).is_some();
        assert_eq!([0, 59, 60, 120, 180].map(is_offered_at), [true, false, true, true, false]);
        assert!(queue.take_pair(PairToken(1)).is_some());
    }

    #[test]
    fn full_queue_drops_oldest_pair() {
        let mut queue = JudgeQueue::default();
        (1..=3).for_each(|number| queue.push_pair(create_pair(number), 2));
        assert_eq!([1, 2, 3].map(|number| queue.take_pair(PairToken(number)).is_some()), [false, true, true]);
        assert_eq!(queue.pair_heap_bytes, 0);
    }
}
