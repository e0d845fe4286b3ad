//! The entry points for the timer, server events and INFO.

use std::ffi::{c_int, c_void};

use redis_module::raw::{self, RedisModuleCtx, RedisModuleEvent, RedisModuleInfoCtx};

use crate::server::events::{on_database_reset, on_databases_swapped};
use crate::server::ffi::api::{OK, api, catch_panic, to_c_line};
use crate::server::ffi::{RedisContext, ServerLock, TimerCallback};
use crate::server::info::list_info_fields;
use crate::server::tick::run_tick;

pub const TIMER_CALLBACK: TimerCallback = TimerCallback(on_timer);

const SUBSCRIBED_EVENTS: [u64; 4] = [
    raw::REDISMODULE_EVENT_FLUSHDB,
    raw::REDISMODULE_EVENT_SWAPDB,
    raw::REDISMODULE_EVENT_LOADING,
    raw::REDISMODULE_EVENT_REPLICATION_ROLE_CHANGED,
];

/// Returns whether the server accepted the event subscriptions and the INFO callback.
pub fn register_hooks(context: RedisContext) -> bool {
    // SAFETY: the context is valid, and the callbacks are static.
    unsafe {
        SUBSCRIBED_EVENTS.iter().all(|&id| {
            let event = RedisModuleEvent { id, dataver: 1 };
            api!(RedisModule_SubscribeToServerEvent)(context.as_ptr(), event, Some(on_server_event)) == OK
        }) && api!(RedisModule_RegisterInfoFunc)(context.as_ptr(), Some(on_info)) == OK
    }
}

unsafe extern "C" fn on_timer(context: *mut RedisModuleCtx, _: *mut c_void) {
    // SAFETY: the context is valid for this call, and timers run with the lock held.
    let context = unsafe { RedisContext::from_raw(context) };
    catch_panic(|| run_tick(context));
}

unsafe extern "C" fn on_server_event(
    _: *mut RedisModuleCtx,
    event: RedisModuleEvent,
    subevent: u64,
    data: *mut c_void,
) {
    // SAFETY: the server raises `SUBSCRIBED_EVENTS` with the lock held, even for an asynchronous flush.
    let lock = unsafe { ServerLock::assume_held() };
    catch_panic(|| match (event.id, subevent) {
        (raw::REDISMODULE_EVENT_FLUSHDB, raw::REDISMODULE_SUBEVENT_FLUSHDB_START) => {
            // SAFETY: `data` has this type for this event.
            let database = unsafe { (*data.cast::<raw::RedisModuleFlushInfo>()).dbnum };
            // FLUSHALL has the database -1.
            on_database_reset(lock, (database >= 0).then_some(database));
        }
        (raw::REDISMODULE_EVENT_SWAPDB, _) => {
            // SAFETY: `data` has this type for this event.
            let swap = unsafe { &*data.cast::<raw::RedisModuleSwapDbInfo>() };
            on_databases_swapped(lock, swap.dbnum_first, swap.dbnum_second);
        }
        (raw::REDISMODULE_EVENT_LOADING, raw::REDISMODULE_SUBEVENT_LOADING_ENDED)
        | (raw::REDISMODULE_EVENT_REPLICATION_ROLE_CHANGED, _) => on_database_reset(lock, None),
        _ => {}
    });
}

unsafe extern "C" fn on_info(info_context: *mut RedisModuleInfoCtx, for_crash_report: c_int) {
    // A crash report is written by the thread that crashed, which may not hold the lock.
    if for_crash_report != 0 {
        return;
    }
    // SAFETY: `info_context` is valid for this call, and the INFO command runs with the lock held.
    catch_panic(|| unsafe {
        // An empty section name selects the module's name.
        if api!(RedisModule_InfoAddSection)(info_context, c"".as_ptr()) == OK {
            for (name, value) in list_info_fields(ServerLock::assume_held()) {
                let (name, value) = (to_c_line(&name), to_c_line(&value));
                api!(RedisModule_InfoAddFieldCString)(info_context, name.as_ptr(), value.as_ptr());
            }
        }
    });
}
