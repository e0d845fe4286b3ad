//! Timers and Pub/Sub. They use a detached context, because some callbacks that need them receive no context.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use redis_module::raw::{RedisModuleCtx, RedisModuleTimerID};

use super::api::api;
use super::context::RedisContext;
use super::lock::ServerLock;
use super::string::RedisString;

/// A context that belongs to no client and is never freed. The server's lock orders the accesses to it.
static DETACHED_CONTEXT: AtomicPtr<RedisModuleCtx> = AtomicPtr::new(null_mut());

pub(super) fn create_detached_context(context: RedisContext) {
    // SAFETY: `context` is valid.
    let detached_context = unsafe { api!(RedisModule_GetDetachedThreadSafeContext)(context.as_ptr()) };
    DETACHED_CONTEXT.store(detached_context, Relaxed);
}

fn get_detached_context(_lock: ServerLock) -> *mut RedisModuleCtx {
    let context = DETACHED_CONTEXT.load(Relaxed);
    assert!(!context.is_null(), "create_detached_context has not been called");
    context
}

/// Does what `PUBLISH channel message` does.
pub fn publish_message(lock: ServerLock, channel: &[u8], message: &[u8]) {
    let (channel, message) = (RedisString::new(channel), RedisString::new(message));
    // SAFETY: the context and both strings are valid, and the lock is held.
    unsafe {
        api!(RedisModule_PublishMessage)(get_detached_context(lock), channel.as_ptr(), message.as_ptr())
    };
}

/// The entry point that the server calls when a timer fires. Its data parameter is null.
#[derive(Clone, Copy)]
pub struct TimerCallback(pub(super) unsafe extern "C" fn(*mut RedisModuleCtx, *mut c_void));

/// A one-shot timer in the server's event loop.
pub struct RedisTimer(RedisModuleTimerID);

impl RedisTimer {
    /// Makes the server call `callback` once, after at least `delay`.
    pub fn start(lock: ServerLock, delay: Duration, callback: TimerCallback) -> Self {
        let (context, delay_millis) = (get_detached_context(lock), delay.as_micros().div_ceil(1000) as i64);
        // SAFETY: the context is valid, the lock is held, and `callback` uses no data.
        Self(unsafe { api!(RedisModule_CreateTimer)(context, delay_millis, Some(callback.0), null_mut()) })
    }

    /// Cancels a timer that has not fired.
    pub fn stop(self, lock: ServerLock) {
        // SAFETY: the context is valid, the lock is held, and the server checks the id.
        unsafe { api!(RedisModule_StopTimer)(get_detached_context(lock), self.0, null_mut()) };
    }
}
