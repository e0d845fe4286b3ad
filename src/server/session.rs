//! Access to one cache for one command, maintenance run or reply to a waiter.

use super::cache_value::CacheValue;
use super::clock::get_current_time;
use super::error::{CommandError, CommandResult};
use super::ffi::{KeyHandle, KeyMode, RedisContext, RedisStr, catch_panic};
use super::key_location::KeyLocation;
use super::propagation::PendingChanges;
use super::scheduler::Scheduler;
use super::state::{LeaseTables, ModuleState, with_state};
use super::waiters::WaiterTable;
use crate::cache::{
    self, Cache, FetchOutcome, HEAT_SYNC_INTERVAL, LeaseTable, OperationContext, Timestamp, WaiterId,
};

/// An open cache, with everything that an operation on it needs.
pub struct CacheSession<'a, 'shared> {
    /// The server's side of the call: its flags, the client and the selected database.
    pub context: RedisContext<'a>,
    pub key_name: RedisStr<'a>,
    /// For a missing key, an empty cache whose `exists` is false until its first write.
    pub cache: &'a mut Cache,
    /// The cache's side of the call: the time, the shared state and the changes made so far.
    pub operation: OperationContext<'shared>,
    pub waiters: &'a mut WaiterTable,
    lease_tables: &'a mut LeaseTables,
    /// This key's table, once `take_lease_table` has moved it out of `lease_tables`.
    leases: Option<Box<LeaseTable>>,
}

impl<'shared> CacheSession<'_, 'shared> {
    pub fn get_location(&self) -> KeyLocation {
        KeyLocation::from_context(self.context, self.key_name)
    }

    /// Returns this key's lease table, if it has one.
    pub fn get_leases(&self) -> Option<&LeaseTable> {
        match &self.leases {
            Some(leases) => Some(leases),
            None if self.lease_tables.is_empty() => None,
            None => self.lease_tables.get(&self.get_location()).map(Box::as_ref),
        }
    }

    /// Returns this key's lease table, which is created if absent.
    pub fn get_leases_mut(&mut self) -> &mut LeaseTable {
        self.borrow_with_leases().1
    }

    /// Borrows the cache, its lease table and the operation at the same time.
    pub fn borrow_with_leases(&mut self) -> (&mut Cache, &mut LeaseTable, &mut OperationContext<'shared>) {
        self.take_lease_table();
        (self.cache, self.leases.get_or_insert_default(), &mut self.operation)
    }

    /// Runs the FETCH of waiter `id` again. If it must wait for another lease, it is queued on that lease.
    /// Returns `None` if there is no such waiter.
    pub fn repeat_fetch(&mut self, id: WaiterId) -> Option<cache::Result<FetchOutcome>> {
        self.take_lease_table();
        let (waiter, leases) = (self.waiters.get_mut(id)?, self.leases.get_or_insert_default());
        let result = self.cache.fetch(&waiter.query, waiter.lease_options, leases, &mut self.operation);
        if let Ok(FetchOutcome::Wait(lease)) = result {
            leases.add_waiter(lease, id);
            waiter.awaited_lease = lease;
        }
        Some(result)
    }

    fn take_lease_table(&mut self) {
        if self.leases.is_none() && !self.lease_tables.is_empty() {
            self.leases = self.lease_tables.remove(&self.get_location());
        }
    }
}

/// Opens `key_name` and runs `body` on its cache. Then schedules maintenance and propagates the changes.
#[inline]
pub fn with_session<T>(
    context: RedisContext,
    key_name: RedisStr,
    mode: KeyMode,
    body: impl FnOnce(&mut CacheSession) -> CommandResult<T>,
) -> CommandResult<T> {
    let lock = context.get_lock();
    let mut key = KeyHandle::open(context, key_name, mode)?;
    // The value for a missing key. It is stored only if `body` makes its cache exist.
    let mut pending_value = None;

    let (result, changes) = with_state(lock, |state| {
        let ModuleState { shared, identities, scheduler, lease_tables, waiters, .. } = state;
        let mut operation = OperationContext::new(shared, get_current_time);
        let value = match key.get_value() {
            Some(value) => value,
            None => {
                let identity = identities.compute_identity(&KeyLocation::from_context(context, key_name));
                let cache = Cache::new(identity, &operation.shared.defaults, operation.now);
                pending_value.insert(CacheValue::new(cache))
            }
        };
        let cache = &mut value.cache;
        cache.sync_with_defaults(&mut operation);

        let mut session =
            CacheSession { context, key_name, cache, operation, waiters, lease_tables, leases: None };
        // Effects that were applied before a panic must still reach replicas and the AOF.
        let result = catch_panic(|| body(&mut session)).unwrap_or(Err(CommandError::Panicked));
        let CacheSession { operation, leases, .. } = session;

        if let Some(leases) = leases.filter(|leases| !leases.is_empty()) {
            let location = KeyLocation::from_context(context, key_name);
            scheduler.schedule_leases_at(lock, &location, leases.get_next_maintenance_time(operation.now));
            lease_tables.insert(location, leases);
        }
        if value.cache.exists() && !(mode == KeyMode::Read && is_scheduled_soon(value, operation.now)) {
            value.set_unlinked(false);
            value.update_gauges();
            schedule_maintenance(context, key_name, mode, value, scheduler, &operation);
        }
        (result, PendingChanges::from_operation(operation))
    });

    let new_value = pending_value.filter(|value| value.cache.exists());
    let is_new_key = new_value.is_some();
    if let Some(value) = new_value {
        key.set_value(value);
    }
    drop(key);
    if let Some(changes) = changes {
        changes.propagate(context, key_name, is_new_key);
    }
    result
}

/// Whether maintenance is due within `HEAT_SYNC_INTERVAL` of `now`. A read then leaves all bookkeeping to it.
#[inline]
fn is_scheduled_soon(value: &CacheValue, now: Timestamp) -> bool {
    (now - HEAT_SYNC_INTERVAL..=now + HEAT_SYNC_INTERVAL).contains(&value.scheduled_time)
}

/// Schedules the next maintenance of `value`, unless an earlier one is scheduled.
fn schedule_maintenance(
    context: RedisContext,
    key_name: RedisStr,
    mode: KeyMode,
    value: &mut CacheValue,
    scheduler: &mut Scheduler,
    operation: &OperationContext,
) {
    let (lock, now) = (context.get_lock(), operation.now);
    let get_location = || KeyLocation::from_context(context, key_name);
    // `scheduled_time` is obsolete if this session is that maintenance run, or if the time is long past.
    if mode == KeyMode::Background || value.scheduled_time < now - HEAT_SYNC_INTERVAL {
        value.scheduled_time = Timestamp::NEVER;
        scheduler.schedule_at(lock, &get_location(), Timestamp::NEVER);
    }
    let mut due_time = compute_due_time(context, value, operation);
    if mode == KeyMode::Read {
        // This makes `is_scheduled_soon` true for the reads that follow.
        due_time = due_time.min(now + HEAT_SYNC_INTERVAL);
    }
    if due_time < value.scheduled_time {
        value.scheduled_time = scheduler.schedule_at(lock, &get_location(), due_time.max(now));
    }
}

/// Returns when `value` next needs maintenance, or its `scheduled_time` if it needs none before then.
fn compute_due_time(context: RedisContext, value: &CacheValue, operation: &OperationContext) -> Timestamp {
    let (cache, now) = (&value.cache, operation.now);
    let primary_due_time = if operation.is_under_memory_pressure && cache.can_release_memory() {
        now
    } else {
        cache.get_next_maintenance_time(true, now)
    };
    if primary_due_time >= value.scheduled_time {
        return value.scheduled_time;
    }
    // A node that cannot write now polls for the primary's tasks, so that each read need not check its role.
    let retry_interval = if !context.get_flags().is_primary() {
        HEAT_SYNC_INTERVAL
    } else if !context.can_replicate() {
        HEAT_SYNC_INTERVAL / 10
    } else {
        return primary_due_time;
    };
    cache.get_next_maintenance_time(false, now).min(primary_due_time.max(now + retry_interval))
}
