//! When each cache next needs maintenance, and the one timer that triggers it.

use std::ops::Bound;
use std::time::Duration;

use super::cache_value::has_unlinked_values;
use super::clock::get_current_time;
use super::due_queue::DueQueue;
use super::ffi::{RedisTimer, ServerLock, TimerCallback};
use super::key_location::KeyLocation;
use crate::cache::Timestamp;

/// Ticks run at least this often even if nothing is due, to check the server's memory usage.
const MAX_TICK_INTERVAL: Duration = Duration::from_millis(100);
/// Replaces `MAX_TICK_INTERVAL` while the search for unlinked values runs.
const SEARCH_TICK_INTERVAL: Duration = Duration::from_millis(5);
/// The time between two ticks that is always left to clients.
const MIN_TICK_INTERVAL: Duration = Duration::from_millis(1);
/// How many locations a sweep schedules in one tick.
const SWEEP_BATCH_SIZE: usize = 64;

/// The locations that may hold a cache, by the due time of their maintenance.
pub struct Scheduler {
    /// Has every known location.
    caches: DueQueue,
    /// The lease tables with a lease to expire or a waiter to wake. They do not queue behind maintenance.
    leases: DueQueue,
    timer_callback: TimerCallback,
    /// `None` during a tick, and until the module has loaded.
    timer: Option<PendingTimer>,
    sweep: LocationSweep,
}

struct PendingTimer {
    handle: RedisTimer,
    fire_time: Timestamp,
}

/// The progress of a pass that schedules every known location once, in batches.
#[derive(Default)]
struct LocationSweep {
    /// The last location that was scheduled. The pass continues after it, and wraps around.
    cursor: KeyLocation,
    remaining_count: usize,
    /// When `start_rate_limited_sweep` last started a pass.
    last_start_time: Timestamp,
}

impl Scheduler {
    pub fn new(timer_callback: TimerCallback) -> Self {
        Self {
            caches: DueQueue::default(),
            leases: DueQueue::default(),
            timer_callback,
            timer: None,
            sweep: LocationSweep::default(),
        }
    }

    /// Schedules `location` no later than `due_time`, and returns the time for which it is scheduled.
    /// With `Timestamp::NEVER` it only registers the location.
    pub fn schedule_at(
        &mut self,
        lock: ServerLock,
        location: &KeyLocation,
        due_time: Timestamp,
    ) -> Timestamp {
        let scheduled_time = self.caches.schedule_at(location, due_time);
        self.restart_timer_if_late(lock, scheduled_time);
        scheduled_time
    }

    /// Schedules the lease table at `location` no later than `due_time`.
    pub fn schedule_leases_at(&mut self, lock: ServerLock, location: &KeyLocation, due_time: Timestamp) {
        self.caches.schedule_at(location, Timestamp::NEVER);
        let scheduled_time = self.leases.schedule_at(location, due_time);
        self.restart_timer_if_late(lock, scheduled_time);
    }

    /// Dequeues the earliest location that is due at `now`. It stays registered.
    pub fn pop_due_location(&mut self, now: Timestamp) -> Option<KeyLocation> {
        self.caches.pop_due_location(now)
    }

    /// Dequeues the earliest lease table that is due at `now`.
    pub fn pop_due_leases(&mut self, now: Timestamp) -> Option<KeyLocation> {
        self.leases.pop_due_location(now).inspect(|location| self.leases.remove_location(location))
    }

    /// Unregisters a location that holds no cache, unless it has been scheduled again.
    pub fn remove_location(&mut self, location: &KeyLocation) {
        self.caches.remove_location(location);
    }

    /// Returns the first known location after `cursor` in `database`, or in any database if it is `None`.
    pub fn find_next_location(
        &self,
        database: Option<i32>,
        cursor: Option<&KeyLocation>,
    ) -> Option<KeyLocation> {
        let first = KeyLocation::new(database.unwrap_or(i32::MIN), b"");
        let start = cursor.map_or(Bound::Included(&first), Bound::Excluded);
        let (location, _) = self.caches.due_times.range((start, Bound::Unbounded)).next()?;
        database.is_none_or(|database| location.database == database).then(|| location.clone())
    }

    /// Starts a pass that schedules every known location, `SWEEP_BATCH_SIZE` in each tick.
    pub fn start_sweep(&mut self, lock: ServerLock) {
        self.sweep.remaining_count = self.caches.due_times.len();
        self.restart_timer_if_late(lock, Timestamp(0));
    }

    /// Starts a sweep, unless one is running or the last one started within `MAX_TICK_INTERVAL`.
    pub fn start_rate_limited_sweep(&mut self, lock: ServerLock, now: Timestamp) {
        let last_start_time = self.sweep.last_start_time;
        if !self.is_sweeping() && !(last_start_time..last_start_time + MAX_TICK_INTERVAL).contains(&now) {
            self.sweep.last_start_time = now;
            self.start_sweep(lock);
        }
    }

    /// Schedules the next batch of the sweep at `now`, if a sweep is running.
    pub fn continue_sweep(&mut self, lock: ServerLock, now: Timestamp) {
        let batch: Vec<KeyLocation> = self
            .caches
            .due_times
            .range((Bound::Excluded(&self.sweep.cursor), Bound::Unbounded))
            .chain(&self.caches.due_times)
            .take(self.sweep.remaining_count.min(SWEEP_BATCH_SIZE))
            .map(|(location, _)| location.clone())
            .collect();
        self.sweep.cursor = batch.last().cloned().unwrap_or_default();
        self.sweep.remaining_count =
            if batch.is_empty() { 0 } else { self.sweep.remaining_count - batch.len() };
        for location in &batch {
            self.schedule_at(lock, location, now);
        }
    }

    /// Discards the handle of a timer that has fired, so that nothing stops or restarts it during the tick.
    pub fn clear_timer(&mut self) {
        self.timer = None;
    }

    /// Starts the timer for the next tick.
    pub fn start_timer(&mut self, lock: ServerLock) {
        let now = get_current_time();
        let due_time = if self.is_sweeping() {
            now
        } else {
            self.caches.get_next_due_time().min(self.leases.get_next_due_time())
        };
        let max_delay = if has_unlinked_values() { SEARCH_TICK_INTERVAL } else { MAX_TICK_INTERVAL };
        let delay = due_time.duration_since(now).clamp(MIN_TICK_INTERVAL, max_delay);
        let handle = RedisTimer::start(lock, delay, self.timer_callback);
        self.timer = Some(PendingTimer { handle, fire_time: now + delay });
    }

    fn is_sweeping(&self) -> bool {
        self.sweep.remaining_count > 0
    }

    /// Restarts the timer if it would fire more than two `MIN_TICK_INTERVAL`s after `due_time`.
    fn restart_timer_if_late(&mut self, lock: ServerLock, due_time: Timestamp) {
        // The first comparison usually saves reading the clock.
        let is_late = |timer: &mut PendingTimer| {
            timer.fire_time > due_time
                && timer.fire_time > due_time.max(get_current_time()) + 2 * MIN_TICK_INTERVAL
        };
        if let Some(timer) = self.timer.take_if(is_late) {
            timer.handle.stop(lock);
            self.start_timer(lock);
        }
    }
}
