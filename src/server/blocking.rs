//! Blocks a client in FETCH until a lease ends, then wakes it and replies.
//!
//! A waiter's FETCH is repeated while its client is still blocked, because a client cannot be blocked again
//! once it has been unblocked.

use std::time::Duration;

use super::clock::get_current_time;
use super::error::CommandResult;
use super::ffi::{BlockedClientId, KeyMode, RedisContext, RedisString, ReplyWriter, ServerLock};
use super::key_location::KeyLocation;
use super::replies::{write_busy, write_fetch_outcome};
use super::session::{CacheSession, with_session};
use super::state::with_state;
use super::waiters::{Waiter, Wakeup};
use crate::cache::{FetchOutcome, Hit, LeaseId, LeaseOptions, Query, WaiterId};

/// The most clients that one session unblocks. The server writes to all their sockets before it does
/// other work.
const WAKE_BATCH_SIZE: usize = 128;

/// Blocks the session's client until `awaited_lease` ends or `timeout` passes.
pub fn block_on_lease(
    session: &mut CacheSession,
    query: Query,
    lease_options: LeaseOptions,
    awaited_lease: LeaseId,
    timeout: Duration,
) {
    let waiter = Waiter {
        client: session.waiters.block_client(session.context, timeout),
        location: session.get_location(),
        query: query.into_owned(),
        lease_options,
        awaited_lease,
    };
    let id = session.waiters.insert(waiter);
    session.get_leases_mut().add_waiter(awaited_lease, id);
}

/// Repeats the FETCH of waiters whose lease has ended, up to `WAKE_BATCH_SIZE` or the operation's deadline.
/// The timer handles the rest.
pub fn wake_waiters(session: &mut CacheSession) {
    let mut unblocked_count = 0;
    while let Some(id) = session.get_leases_mut().pop_woken_waiter() {
        unblocked_count += usize::from(wake_waiter(session, id));
        if unblocked_count == WAKE_BATCH_SIZE || session.operation.is_past_deadline() {
            return;
        }
    }
}

/// Returns whether the waiter was unblocked. It stays blocked if another client now holds the lease.
fn wake_waiter(session: &mut CacheSession, id: WaiterId) -> bool {
    // In a Cluster a missing key may have migrated. The client learns its new node by sending FETCH again.
    let flags = session.context.get_flags();
    let can_grant_lease = !flags.is_read_only() && (session.cache.exists() || !flags.is_cluster());
    let result = if can_grant_lease { session.repeat_fetch(id) } else { None };
    if let Some(Ok(FetchOutcome::Wait(_))) = result {
        return false;
    }
    let Some(Waiter { client, location, .. }) = session.waiters.remove(id) else { return false };
    client.unblock(match result {
        None => Wakeup::Retry,
        Some(Err(error)) => Wakeup::Failed(error),
        Some(Ok(outcome @ FetchOutcome::Hit(hit, _))) => {
            Wakeup::Fetched { location, outcome, entry_id: Some(session.cache.get_id(hit.slot)) }
        }
        Some(Ok(outcome)) => Wakeup::Fetched { location, outcome, entry_id: None },
    });
    true
}

/// Replies to an unblocked client. A `wakeup` that is delivered is replaced with `Wakeup::Retry`, so that
/// `discard_wakeup` does not release its lease.
pub fn deliver_wakeup(context: RedisContext, wakeup: &mut Wakeup) -> CommandResult<()> {
    let reply = ReplyWriter::new(context);
    let Wakeup::Fetched { ref location, outcome, entry_id } = *wakeup else {
        if let Wakeup::Failed(error) = std::mem::replace(wakeup, Wakeup::Retry) {
            return Err(error.into());
        }
        write_busy(reply);
        return Ok(());
    };
    let key_name = RedisString::new(&location.key_name);
    with_session(context, key_name.as_redis_str(), KeyMode::Read, |session| {
        let (cache, now) = (&*session.cache, session.operation.now);
        let current_outcome = match (outcome, entry_id) {
            (FetchOutcome::Hit(hit, ticket), Some(id)) => {
                cache.find_slot(id, now).map(|slot| FetchOutcome::Hit(Hit { slot, ..hit }, ticket))
            }
            _ => Some(outcome),
        };
        match current_outcome {
            Some(outcome) => {
                write_fetch_outcome(reply, cache, session.get_leases(), outcome, now);
                *wakeup = Wakeup::Retry;
            }
            // The entry was removed after the waiter was unblocked.
            None => write_busy(reply),
        }
        Ok(())
    })
}

/// Releases the lease in a `wakeup` that was never delivered, so that the next waiter can take it.
pub fn discard_wakeup(lock: ServerLock, wakeup: Wakeup) {
    let Wakeup::Fetched { location, outcome, .. } = wakeup else { return };
    let (FetchOutcome::Miss(_, ticket) | FetchOutcome::Hit(_, Some(ticket))) = outcome else { return };
    with_state(lock, |state| {
        if state.lease_tables.get_mut(&location).is_some_and(|leases| leases.release_by_ticket(&ticket)) {
            state.scheduler.schedule_leases_at(lock, &location, get_current_time());
        }
    });
}

/// Removes the waiter of a client that timed out or disconnected. Does nothing if it was unblocked first.
pub fn cancel_waiter(lock: ServerLock, client_id: BlockedClientId) {
    with_state(lock, |state| {
        let Some(id) = state.waiters.find_by_client(client_id) else { return };
        let Some(waiter) = state.waiters.remove(id) else { return };
        if let Some(leases) = state.lease_tables.get_mut(&waiter.location) {
            leases.remove_waiter(waiter.awaited_lease, id);
        }
        waiter.client.unblock(Wakeup::Retry);
    });
}

/// Drops the leases at `location` and unblocks all their waiters, for a key that cannot be opened as a cache.
pub fn unblock_waiters(lock: ServerLock, location: &KeyLocation) {
    with_state(lock, |state| {
        let Some(mut leases) = state.lease_tables.remove(location) else { return };
        leases.release_all();
        while let Some(id) = leases.pop_woken_waiter() {
            if let Some(waiter) = state.waiters.remove(id) {
                waiter.client.unblock(Wakeup::Retry);
            }
        }
    });
}
