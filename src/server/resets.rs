//! Visits the caches of a database that was flushed, swapped or reloaded, in batches, since there may be very many.

use std::collections::VecDeque;

use super::key_location::KeyLocation;
use super::scheduler::Scheduler;

/// One pass over the known locations of a database.
#[derive(PartialEq)]
pub struct DatabaseReset {
    /// `None` is all databases.
    pub database: Option<i32>,
    /// The database to which SWAPDB moved the caches.
    pub destination: Option<i32>,
}

/// The passes that are not complete, oldest first, each with the last location that it visited.
#[derive(Default)]
pub struct ResetQueue(VecDeque<(DatabaseReset, Option<KeyLocation>)>);

impl ResetQueue {
    /// Queues `reset`, unless an equal pass is last in the queue, which then starts again.
    pub fn push(&mut self, reset: DatabaseReset) {
        self.0.pop_back_if(|(last_reset, _)| *last_reset == reset);
        self.0.push_back((reset, None));
    }

    /// Returns the next location to visit, and the database to which its cache has moved, if any.
    pub fn pop_location(&mut self, scheduler: &Scheduler) -> Option<(KeyLocation, Option<i32>)> {
        loop {
            let (reset, cursor) = self.0.front_mut()?;
            *cursor = scheduler.find_next_location(reset.database, cursor.as_ref());
            if let Some(location) = cursor {
                return Some((location.clone(), reset.destination));
            }
            self.0.pop_front();
        }
    }
}
