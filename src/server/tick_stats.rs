//! The durations of timer ticks, which SLOWLOG does not record.

use std::time::Duration;

use crate::cache::Timestamp;

const SLOW_TICK_THRESHOLD: Duration = Duration::from_millis(2);

#[derive(Default)]
pub struct TickStats {
    /// The number of ticks that took longer than `SLOW_TICK_THRESHOLD`.
    pub slow_tick_count: usize,
    /// The Unix second in which the latest tick started.
    current_second: u64,
    current_second_max: Duration,
    previous_second_max: Duration,
}

impl TickStats {
    /// Returns the longest duration in the current second and the one before it.
    pub fn get_recent_max_duration(&self) -> Duration {
        self.current_second_max.max(self.previous_second_max)
    }

    pub fn record_tick(&mut self, start: Timestamp, end: Timestamp) {
        let (duration, second) = (end.duration_since(start), start.as_millis() / 1000);
        if std::mem::replace(&mut self.current_second, second) != second {
            self.previous_second_max = std::mem::take(&mut self.current_second_max);
        }
        self.current_second_max = self.current_second_max.max(duration);
        self.slow_tick_count += usize::from(duration > SLOW_TICK_THRESHOLD);
    }
}
