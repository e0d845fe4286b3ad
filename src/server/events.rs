//! Handlers for changes that the server makes to keys and settings outside of the module's commands.

use super::clock::get_current_time;
use super::ffi::ServerLock;
use super::key_location::KeyLocation;
use super::propagation::publish_invalidation;
use super::resets::DatabaseReset;
use super::state::with_state;
use crate::cache::{self, InvalidationMessage, Setting};

/// The number of caches that one event or tick resets.
const RESET_BATCH_SIZE: usize = 400;

/// Handles a cache that was loaded, restored or copied to `location`.
pub fn on_key_added(lock: ServerLock, location: &KeyLocation) {
    with_state(lock, |state| state.scheduler.schedule_at(lock, location, get_current_time()));
}

/// Handles a cache that is being removed from `location`.
pub fn on_key_removed(lock: ServerLock, location: &KeyLocation) {
    with_state(lock, |state| state.identities.record_key_removal(location));
    reset_location(lock, location);
}

/// Ends the leases at `location` and tells its subscribers to drop their copies. The maintenance that this schedules
/// wakes the waiters and checks what the key holds by then.
fn reset_location(lock: ServerLock, location: &KeyLocation) {
    with_state(lock, |state| {
        let now = get_current_time();
        state.scheduler.schedule_at(lock, location, now);
        if let Some(leases) = state.lease_tables.get_mut(location) {
            leases.release_all();
            state.scheduler.schedule_leases_at(lock, location, now);
        }
    });
    publish_invalidation(lock, &location.key_name, &InvalidationMessage::All);
}

/// Handles a flush, a reload or a role change, after which any cache in `database` may be gone or different.
/// `None` means all databases.
pub fn on_database_reset(lock: ServerLock, database: Option<i32>) {
    start_resets(lock, [DatabaseReset { database, destination: None }]);
}

/// Handles SWAPDB, which moves each cache of one database to the other.
pub fn on_databases_swapped(lock: ServerLock, first: i32, second: i32) {
    let create_reset =
        |(source, destination)| DatabaseReset { database: Some(source), destination: Some(destination) };
    start_resets(lock, [(first, second), (second, first)].map(create_reset));
}

fn start_resets(lock: ServerLock, resets: impl IntoIterator<Item = DatabaseReset>) {
    with_state(lock, |state| {
        for reset in resets {
            state.identities.record_database_reset(reset.database);
            state.resets.push(reset);
        }
    });
    continue_resets(lock);
}

/// Resets the next batch of the locations in databases that were reset. Returns whether any remain.
pub fn continue_resets(lock: ServerLock) -> bool {
    for _ in 0..RESET_BATCH_SIZE {
        let Some((location, destination)) =
            with_state(lock, |state| state.resets.pop_location(&state.scheduler))
        else {
            return false;
        };
        reset_location(lock, &location);
        if let Some(database) = destination {
            on_key_added(lock, &KeyLocation { database, ..location });
        }
    }
    true
}

/// Handles `CONFIG SET semcache.<setting> <value>`, or the same line in the configuration file.
pub fn set_default_setting(lock: ServerLock, setting: &Setting, value: &[u8]) -> cache::Result<()> {
    with_state(lock, |state| {
        state.shared.defaults.set_value(setting, value)?;
        // A lower budget must also be enforced on caches that receive no commands.
        state.scheduler.start_sweep(lock);
        Ok(())
    })
}
