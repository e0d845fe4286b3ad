//! The table of clients that are blocked in FETCH. `blocking.rs` has the logic that blocks and wakes them.

use std::collections::BTreeMap;
use std::time::Duration;

use super::ffi::{BlockedClient, BlockedClientId, BlockingCallbacks, RedisContext};
use super::key_location::KeyLocation;
use crate::cache::{CacheError, EntryId, FetchOutcome, LeaseId, LeaseOptions, Query, WaiterId};

/// A blocked client, with the FETCH to retry when `awaited_lease` ends.
pub struct Waiter {
    pub client: BlockedClient<Wakeup>,
    pub location: KeyLocation,
    pub query: Query<'static>,
    pub lease_options: LeaseOptions,
    pub awaited_lease: LeaseId,
}

/// The result for an unblocked client, which the server holds until the client can be replied to.
pub enum Wakeup {
    /// There is nothing to deliver. The reply is `busy`, and the client sends FETCH again.
    Retry,
    Failed(CacheError),
    Fetched {
        location: KeyLocation,
        outcome: FetchOutcome,
        /// The entry of a hit. Its slot in `outcome` can change before the reply.
        entry_id: Option<EntryId>,
    },
}

/// All waiters on this server.
pub struct WaiterTable {
    waiters: BTreeMap<WaiterId, Waiter>,
    ids_by_client: BTreeMap<BlockedClientId, WaiterId>,
    last_id: u64,
    callbacks: BlockingCallbacks<Wakeup>,
}

impl WaiterTable {
    pub fn new(callbacks: BlockingCallbacks<Wakeup>) -> Self {
        Self { waiters: BTreeMap::new(), ids_by_client: BTreeMap::new(), last_id: 0, callbacks }
    }

    pub fn len(&self) -> usize {
        self.waiters.len()
    }

    /// Blocks the client of `context` for at most `timeout`. The caller must `insert` it as a `Waiter`.
    pub fn block_client(&self, context: RedisContext, timeout: Duration) -> BlockedClient<Wakeup> {
        BlockedClient::block(context, timeout, &self.callbacks)
    }

    /// Adds `waiter`. Ids increase in order of arrival.
    pub fn insert(&mut self, waiter: Waiter) -> WaiterId {
        self.last_id += 1;
        let id = WaiterId(self.last_id);
        self.ids_by_client.insert(waiter.client.get_id(), id);
        self.waiters.insert(id, waiter);
        id
    }

    pub fn get_mut(&mut self, id: WaiterId) -> Option<&mut Waiter> {
        self.waiters.get_mut(&id)
    }

    pub fn find_by_client(&self, client_id: BlockedClientId) -> Option<WaiterId> {
        self.ids_by_client.get(&client_id).copied()
    }

    pub fn remove(&mut self, id: WaiterId) -> Option<Waiter> {
        let waiter = self.waiters.remove(&id)?;
        self.ids_by_client.remove(&waiter.client.get_id());
        Some(waiter)
    }
}
