//! The module's global state: everything that is not stored in a key.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};

use super::ffi::{BlockingCallbacks, LockedCell, ServerLock, TimerCallback};
use super::identity::IdentityGenerator;
use super::key_location::KeyLocation;
use super::resets::ResetQueue;
use super::scheduler::Scheduler;
use super::tick_stats::TickStats;
use super::unlinked_values::UnlinkedValueSearch;
use super::waiters::{WaiterTable, Wakeup};
use crate::cache::{LeaseTable, SharedState};

static STATE: LockedCell<Option<ModuleState>> = LockedCell::new(None);

/// The lease table of each location that has leases. Leases are local to a node, and can outlive their key.
pub type LeaseTables = BTreeMap<KeyLocation, Box<LeaseTable>>;

pub struct ModuleState {
    pub shared: SharedState,
    pub identities: IdentityGenerator,
    pub scheduler: Scheduler,
    pub resets: ResetQueue,
    pub lease_tables: LeaseTables,
    pub waiters: WaiterTable,
    pub unlinked_value_search: UnlinkedValueSearch,
    pub tick_stats: TickStats,
}

/// Creates the state. The callbacks are parameters because their handlers depend on this file.
pub fn initialize_state(
    lock: ServerLock,
    timer_callback: TimerCallback,
    blocking_callbacks: BlockingCallbacks<Wakeup>,
) {
    let random_seed = RandomState::new().hash_one(0);
    let state = ModuleState {
        shared: SharedState::new(fastrand::Rng::with_seed(random_seed)),
        identities: IdentityGenerator::new(),
        scheduler: Scheduler::new(timer_callback),
        resets: ResetQueue::default(),
        lease_tables: LeaseTables::new(),
        waiters: WaiterTable::new(blocking_callbacks),
        unlinked_value_search: UnlinkedValueSearch::default(),
        tick_stats: TickStats::default(),
    };
    *STATE.borrow_mut(lock) = Some(state);
}

/// Runs `body` with exclusive access to the state.
///
/// `body` must not open or set a key, publish a message or raise a keyspace event: the server can call back
/// into the module from any of those, and a nested call panics.
#[inline]
pub fn with_state<T>(lock: ServerLock, body: impl FnOnce(&mut ModuleState) -> T) -> T {
    body(STATE.borrow_mut(lock).as_mut().expect("initialize_state runs when the module loads"))
}
