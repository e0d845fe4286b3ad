//! Converts between wall-clock time and the logical time of one cache.
//!
//! Logical time cannot go back, so after a write under a clock that was ahead it runs at an offset from the clock.

use serde::{Deserialize, Serialize};

use crate::base::estimate_buffer_bytes;
use crate::cache::time::{LogicalTimestamp, Timestamp};

/// A smaller difference is a burst of writes or a small adjustment of the clock, which time makes up for.
const MIN_OFFSET_MICROS: u64 = 1_000_000;
const MAX_OFFSET_COUNT: usize = 16;

/// Each offset in microseconds, with the logical timestamp from which it applies. Oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ClockOffsets(Vec<(LogicalTimestamp, u64)>);

impl ClockOffsets {
    /// Returns the timestamp of a write at `now` that follows `last_write`.
    pub fn compute_next_write(&self, last_write: LogicalTimestamp, now: Timestamp) -> LogicalTimestamp {
        last_write.get_successor(Timestamp(now.0.saturating_add(self.get_offset(last_write))))
    }

    /// Returns the wall-clock time of the write at `timestamp`.
    #[inline]
    pub fn to_wall_time(&self, timestamp: LogicalTimestamp) -> Timestamp {
        Timestamp(timestamp.0.saturating_sub(self.get_offset(timestamp)))
    }

    /// Records that the latest write, at `timestamp`, happened at `wall_time`.
    pub fn record_write(&mut self, timestamp: LogicalTimestamp, wall_time: Timestamp) {
        if self.to_wall_time(timestamp).0.saturating_sub(wall_time.0) >= MIN_OFFSET_MICROS {
            self.0.drain(..(self.0.len() + 1).saturating_sub(MAX_OFFSET_COUNT));
            self.0.push((timestamp, timestamp.0 - wall_time.0));
        }
    }

    pub fn memory_usage(&self) -> usize {
        estimate_buffer_bytes(&self.0)
    }

    #[inline]
    fn get_offset(&self, timestamp: LogicalTimestamp) -> u64 {
        let mut offsets = self.0.iter().rev().take(MAX_OFFSET_COUNT);
        offsets.find(|(start, _)| *start <= timestamp).map_or(0, |&(_, offset)| offset)
    }
}
