//! The recent misses on one node. They give the start time of an answer whose PUT has no ticket, and they let a
//! lookup without a vector and its retry with a vector count as one lookup.
//!
//! The table has a fixed size and is shared by all caches, because a miss on a missing key must be recorded too.
//! When an open record is evicted, both its bucket and its cache are flagged. A PUT that matches both flags is
//! checked as if the evicted record were its own.

use std::time::Duration;

use crate::cache::time::{LogicalTimestamp, Timestamp};
use crate::matching::MissReason;
use crate::text::Digest;

const BUCKET_COUNT: usize = 8192;
const RECORDS_PER_BUCKET: usize = 8;
/// Caches are divided into this many groups by their identity, to track evicted records. A power of two.
const CACHE_GROUP_COUNT: u64 = 4096;

/// A hash of a cache identity and an entry digest. The low bits depend only on the identity.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct MissKey(u64);

impl MissKey {
    pub(super) fn new(identity: u64, digest: Digest) -> Self {
        Self(identity ^ (u128::from_le_bytes(digest.0) as u64 & !(CACHE_GROUP_COUNT - 1)))
    }

    fn get_bucket_index(self) -> usize {
        (self.0 >> 32) as usize % BUCKET_COUNT
    }

    fn get_group_index(self) -> usize {
        (self.0 % CACHE_GROUP_COUNT) as usize
    }
}

#[derive(Clone, Copy, Default)]
struct MissRecord {
    key: MissKey,
    /// The last write to the cache at the oldest miss since the record was opened.
    last_write: LogicalTimestamp,
    deadline: Timestamp,
    /// Whether no PUT has answered the miss yet.
    is_open: bool,
    /// The number of misses without a vector that have not been retried.
    pending_retry_count: u16,
    /// The reason under which those misses were counted.
    counted_reason: Option<MissReason>,
}

impl MissRecord {
    fn is_current_for(&self, key: MissKey, now: Timestamp) -> bool {
        self.key == key && self.deadline > now
    }
}

#[derive(Clone, Copy, Default)]
struct MissBucket {
    records: [MissRecord; RECORDS_PER_BUCKET],
    /// The latest deadline of an open record that was evicted from this bucket.
    evicted_deadline: Timestamp,
}

/// A summary of the open records that were evicted for one group of caches.
#[derive(Clone, Copy, Default)]
struct EvictedMisses {
    oldest_write: LogicalTimestamp,
    latest_deadline: Timestamp,
}

/// The possible start times of an answer whose PUT has no ticket.
#[derive(Clone, Copy, Default)]
pub struct MissTimestamps {
    /// The start according to the open record for the question.
    pub(super) recorded: Option<LogicalTimestamp>,
    /// A lower bound on the start, if a record for the question may have been evicted.
    pub(super) evicted: Option<LogicalTimestamp>,
}

impl MissTimestamps {
    /// Whether the question has a miss that no PUT has answered.
    pub fn has_record(self) -> bool {
        self.recorded.is_some()
    }
}

/// A set-associative table of recent misses.
pub struct MissTable {
    buckets: Vec<MissBucket>,
    evicted_by_group: Vec<EvictedMisses>,
}

impl MissTable {
    pub fn new() -> Self {
        Self {
            buckets: vec![MissBucket::default(); BUCKET_COUNT],
            evicted_by_group: vec![EvictedMisses::default(); CACHE_GROUP_COUNT as usize],
        }
    }

    /// Opens or extends the record for `key` until `now + retention`. `counted_reason` is given for a counted miss
    /// that the client may retry with a vector.
    pub fn record_miss(
        &mut self,
        key: MissKey,
        last_write: LogicalTimestamp,
        counted_reason: Option<MissReason>,
        now: Timestamp,
        retention: Duration,
    ) {
        let bucket = &mut self.buckets[key.get_bucket_index()];
        // The minimum is the current record for `key`, or else the record that is least costly to lose.
        let get_priority = |record: &&mut MissRecord| {
            let is_other = !record.is_current_for(key, now);
            (is_other, record.deadline > now, record.is_open, record.pending_retry_count > 0, record.deadline)
        };
        let record = bucket.records.iter_mut().min_by_key(get_priority).expect("RECORDS_PER_BUCKET is not 0");
        if record.key != key && record.deadline > now && record.is_open {
            bucket.evicted_deadline = bucket.evicted_deadline.max(record.deadline);
            let evicted = &mut self.evicted_by_group[record.key.get_group_index()];
            if evicted.latest_deadline <= now || record.last_write < evicted.oldest_write {
                evicted.oldest_write = record.last_write;
            }
            evicted.latest_deadline = evicted.latest_deadline.max(record.deadline);
        }
        if !record.is_current_for(key, now) {
            *record = MissRecord { key, ..MissRecord::default() };
        }
        if !record.is_open {
            record.last_write = last_write;
        }
        record.is_open = true;
        record.deadline = now + retention;
        if counted_reason.is_some() {
            record.pending_retry_count = record.pending_retry_count.saturating_add(1);
            record.counted_reason = counted_reason;
        }
    }

    /// Pairs a lookup with an earlier miss that had no vector, and returns the reason of that miss.
    pub fn take_pending_retry(&mut self, key: MissKey, now: Timestamp) -> Option<MissReason> {
        let record = self.find_record(key, now).filter(|record| record.pending_retry_count > 0)?;
        record.pending_retry_count -= 1;
        record.counted_reason
    }

    /// Returns when an answer for `key` may have been started, at most `retention` before `now`.
    pub fn get_timestamps(&mut self, key: MissKey, now: Timestamp, retention: Duration) -> MissTimestamps {
        // Logical timestamps follow the clock, so this bound excludes the misses older than `retention`.
        let earliest = LogicalTimestamp((now - retention).0);
        let evicted = self.evicted_by_group[key.get_group_index()];
        let may_be_evicted =
            evicted.latest_deadline > now && self.buckets[key.get_bucket_index()].evicted_deadline > now;
        let open_record = self.find_record(key, now).filter(|record| record.is_open);
        MissTimestamps {
            recorded: open_record.map(|record| record.last_write.max(earliest)),
            evicted: may_be_evicted.then(|| evicted.oldest_write.max(earliest)),
        }
    }

    /// Marks the miss for `key` as answered.
    pub fn close_record(&mut self, key: MissKey, now: Timestamp) {
        if let Some(record) = self.find_record(key, now) {
            record.is_open = false;
        }
    }

    fn find_record(&mut self, key: MissKey, now: Timestamp) -> Option<&mut MissRecord> {
        self.buckets[key.get_bucket_index()].records.iter_mut().find(|record| record.is_current_for(key, now))
    }
}
