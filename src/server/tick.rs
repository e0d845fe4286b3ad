//! One timer tick: runs maintenance on the caches that are due, within a time budget.

use std::time::Duration;

use super::blocking::{unblock_waiters, wake_waiters};
use super::clock::get_current_time;
use super::events::continue_resets;
use super::ffi::{KeyMode, RedisContext, RedisString, catch_panic};
use super::key_location::KeyLocation;
use super::session::{CacheSession, with_session};
use super::state::with_state;

/// No further cache is started after this long. Each cache's maintenance has its own deadline as well.
const TICK_BUDGET: Duration = Duration::from_micros(200);

/// The server's state at the start of a tick.
#[derive(Clone, Copy)]
struct TickConditions {
    /// Whether this node is a primary that may replicate, and so may expire and evict entries.
    can_write: bool,
    is_under_memory_pressure: bool,
}

/// Runs one tick, and starts the timer for the next even if this one panics.
pub fn run_tick(context: RedisContext) {
    let lock = context.get_lock();
    with_state(lock, |state| state.scheduler.clear_timer());
    catch_panic(|| maintain_due_caches(context));
    with_state(lock, |state| state.scheduler.start_timer(lock));
}

fn maintain_due_caches(context: RedisContext) {
    let (lock, flags, start) = (context.get_lock(), context.get_flags(), get_current_time());
    let can_write = flags.is_primary() && context.can_replicate();
    let conditions = TickConditions {
        can_write,
        is_under_memory_pressure: can_write && context.is_under_memory_pressure(),
    };
    // False as well if the clock was set back.
    let is_within_budget = |budget| (start..start + budget).contains(&get_current_time());

    with_state(lock, |state| {
        for location in state.unlinked_value_search.scan_keys(context, || is_within_budget(TICK_BUDGET / 2)) {
            state.scheduler.schedule_at(lock, &location, start);
        }
        state.scheduler.continue_sweep(lock, start);
        if conditions.is_under_memory_pressure {
            state.scheduler.start_rate_limited_sweep(lock, start);
        }
    });
    while let Some(location) = with_state(lock, |state| state.scheduler.pop_due_leases(start)) {
        maintain_leases(context, &location);
        if !is_within_budget(TICK_BUDGET) {
            break;
        }
    }
    // Maintenance unregisters the locations that are empty, so it waits until a reset has visited them.
    let is_resetting = continue_resets(lock);
    while !is_resetting
        && let Some(location) = with_state(lock, |state| state.scheduler.pop_due_location(start))
    {
        let has_written = maintain_cache(context, &location, conditions);
        // A tick's writes are replicated as one transaction, which in a Cluster must stay within one hash
        // slot.
        if (has_written && flags.is_cluster()) || !is_within_budget(TICK_BUDGET) {
            break;
        }
    }
    with_state(lock, |state| state.tick_stats.record_tick(start, get_current_time()));
}

/// Runs `body` on the cache at `location`. Returns `None` if the key holds another type, or `body` panics.
fn visit_cache<T>(
    context: RedisContext,
    location: &KeyLocation,
    body: impl FnOnce(&mut CacheSession) -> T,
) -> Option<T> {
    let key_name = RedisString::new(&location.key_name);
    context.select_database(location.database).then_some(())?;
    with_session(context, key_name.as_redis_str(), KeyMode::Background, |session| Ok(body(session))).ok()
}

/// Expires the leases at `location` and wakes their waiters. It replicates nothing.
fn maintain_leases(context: RedisContext, location: &KeyLocation) {
    let cache_exists = visit_cache(context, location, |session| {
        let now = session.operation.now;
        session.get_leases_mut().expire_leases(now);
        wake_waiters(session);
        session.cache.exists()
    });
    if cache_exists.is_none() {
        unblock_waiters(context.get_lock(), location);
    }
    if cache_exists != Some(true) {
        // Its maintenance unregisters the location.
        with_state(context.get_lock(), |state| {
            state.scheduler.schedule_at(context.get_lock(), location, get_current_time())
        });
    }
}

/// Runs the maintenance of the cache at `location`, and deletes it if it is unused. Returns whether that replicated
/// a write.
fn maintain_cache(context: RedisContext, location: &KeyLocation, conditions: TickConditions) -> bool {
    let outcome = visit_cache(context, location, |session| {
        session.cache.exists().then_some(())?;
        session.operation.is_under_memory_pressure = conditions.is_under_memory_pressure;
        session.cache.run_maintenance(conditions.can_write, &mut session.operation);
        if session.get_leases().is_some() {
            session.cache.record_use(session.operation.now);
        }
        let is_unused = conditions.can_write
            && session.cache.get_deletion_time(conditions.is_under_memory_pressure) <= session.operation.now;
        Some((is_unused, session.operation.has_journal()))
    });
    let Some((is_unused, has_written)) = outcome.flatten() else {
        with_state(context.get_lock(), |state| state.scheduler.remove_location(location));
        return false;
    };
    if is_unused {
        context.delete_key(RedisString::new(&location.key_name).as_redis_str());
    }
    has_written || is_unused
}
