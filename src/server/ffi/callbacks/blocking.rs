//! The entry points for a client that is blocked in FETCH. All run with the server's lock held.

use std::ffi::{c_int, c_void};
use std::marker::PhantomData;

use redis_module::raw::{RedisModuleBlockedClient, RedisModuleCtx, RedisModuleString};

use super::commands::run_reply_handler;
use crate::server::blocking::{cancel_waiter, deliver_wakeup, discard_wakeup};
use crate::server::ffi::api::{api, catch_panic};
use crate::server::ffi::{BlockedClientId, BlockingCallbacks, RedisContext, ServerLock};
use crate::server::waiters::Wakeup;

pub const BLOCKING_CALLBACKS: BlockingCallbacks<Wakeup> = BlockingCallbacks {
    on_unblocked: Some(on_unblocked),
    on_timeout: Some(on_timeout),
    on_disconnect: Some(on_disconnect),
    on_free: Some(on_free),
    private_data: PhantomData,
};

unsafe extern "C" fn on_unblocked(
    context: *mut RedisModuleCtx,
    _: *mut *mut RedisModuleString,
    _: c_int,
) -> c_int {
    // SAFETY: the context is valid, the lock is held, and the private data is the box from
    // `BlockedClient::unblock`.
    let (context, wakeup) = unsafe {
        let private_data = api!(RedisModule_GetBlockedClientPrivateData)(context);
        (RedisContext::from_raw(context), private_data.cast::<Wakeup>().as_mut())
    };
    run_reply_handler(context, || deliver_wakeup(context, wakeup.unwrap_or(&mut Wakeup::Retry)))
}

unsafe extern "C" fn on_timeout(
    context: *mut RedisModuleCtx,
    _: *mut *mut RedisModuleString,
    _: c_int,
) -> c_int {
    // SAFETY: the context is valid and belongs to the blocked client, and the lock is held.
    let (context, handle) =
        unsafe { (RedisContext::from_raw(context), api!(RedisModule_GetBlockedClientHandle)(context)) };
    run_reply_handler(context, || {
        cancel_waiter(context.get_lock(), BlockedClientId::from_handle(handle));
        deliver_wakeup(context, &mut Wakeup::Retry)
    })
}

unsafe extern "C" fn on_disconnect(_: *mut RedisModuleCtx, handle: *mut RedisModuleBlockedClient) {
    // SAFETY: the server frees clients with the lock held.
    let lock = unsafe { ServerLock::assume_held() };
    catch_panic(|| cancel_waiter(lock, BlockedClientId::from_handle(handle)));
}

unsafe extern "C" fn on_free(_: *mut RedisModuleCtx, private_data: *mut c_void) {
    if !private_data.is_null() {
        // SAFETY: the lock is held, and this is the server's last use of the box from
        // `BlockedClient::unblock`.
        let (lock, wakeup) =
            unsafe { (ServerLock::assume_held(), Box::from_raw(private_data.cast::<Wakeup>())) };
        catch_panic(|| discard_wakeup(lock, *wakeup));
    }
}
