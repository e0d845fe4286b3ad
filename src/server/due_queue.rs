//! A priority queue of key locations by due time.

use std::collections::{BTreeMap, BTreeSet};

use super::key_location::KeyLocation;
use crate::cache::Timestamp;

#[derive(Default)]
pub struct DueQueue {
    /// Every registered location. The time is `Timestamp::NEVER` if it is not in `queue`.
    pub due_times: BTreeMap<KeyLocation, Timestamp>,
    queue: BTreeSet<(Timestamp, KeyLocation)>,
}

impl DueQueue {
    /// Schedules `location` no later than `due_time`, and returns the time for which it is scheduled.
    pub fn schedule_at(&mut self, location: &KeyLocation, due_time: Timestamp) -> Timestamp {
        match self.due_times.get_mut(location) {
            Some(scheduled_time) if *scheduled_time <= due_time => return *scheduled_time,
            Some(scheduled_time) => {
                self.queue.remove(&(*scheduled_time, location.clone()));
                *scheduled_time = due_time;
            }
            None => _ = self.due_times.insert(location.clone(), due_time),
        }
        if due_time != Timestamp::NEVER {
            self.queue.insert((due_time, location.clone()));
        }
        due_time
    }

    pub fn get_next_due_time(&self) -> Timestamp {
        self.queue.first().map_or(Timestamp::NEVER, |&(due_time, _)| due_time)
    }

    /// Dequeues the earliest location that is due at `now`. It stays registered.
    pub fn pop_due_location(&mut self, now: Timestamp) -> Option<KeyLocation> {
        self.queue.first().filter(|&&(due_time, _)| due_time <= now)?;
        let (_, location) = self.queue.pop_first()?;
        self.due_times.insert(location.clone(), Timestamp::NEVER);
        Some(location)
    }

    /// Unregisters `location`, unless it is scheduled.
    pub fn remove_location(&mut self, location: &KeyLocation) {
        if self.due_times.get(location) == Some(&Timestamp::NEVER) {
            self.due_times.remove(location);
        }
    }
}
