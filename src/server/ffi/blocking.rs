//! Blocks and unblocks clients.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::time::Duration;

use redis_module::raw::{self, RedisModuleBlockedClient, RedisModuleCtx};

use super::api::api;
use super::context::RedisContext;

/// The entry points that the server calls for a blocked client.
///
/// The private data that `on_unblocked` reads and `on_free` frees is a `Box<T>`.
pub struct BlockingCallbacks<T> {
    pub(super) on_unblocked: raw::RedisModuleCmdFunc,
    pub(super) on_timeout: raw::RedisModuleCmdFunc,
    pub(super) on_disconnect: raw::RedisModuleDisconnectFunc,
    pub(super) on_free: Option<unsafe extern "C" fn(*mut RedisModuleCtx, *mut c_void)>,
    pub(super) private_data: PhantomData<fn(T)>,
}

/// Identifies a blocked client in the timeout and disconnect callbacks: the address of its handle.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlockedClientId(usize);

impl BlockedClientId {
    pub(super) fn from_handle(handle: *mut RedisModuleBlockedClient) -> Self {
        Self(handle.addr())
    }
}

/// A blocked client that is unblocked with a `T`.
///
/// `unblock` must be called even after a timeout or a disconnect, or the server leaks the handle.
pub struct BlockedClient<T> {
    handle: *mut RedisModuleBlockedClient,
    private_data: PhantomData<fn(T)>,
}

// SAFETY: the handle is only passed to `RedisModule_UnblockClient`, which any thread may call. That sends
// a `T` to the main thread.
unsafe impl<T: Send> Send for BlockedClient<T> {}

impl<T> BlockedClient<T> {
    /// Blocks the client of the current command. `ContextFlags::can_block` must be true.
    pub fn block(context: RedisContext, timeout: Duration, callbacks: &BlockingCallbacks<T>) -> Self {
        // For the server, 0 means no timeout.
        let timeout_millis = timeout.as_millis().max(1) as i64;
        // SAFETY: the context is valid, and the callbacks are static functions.
        let handle = unsafe {
            let handle = api!(RedisModule_BlockClient)(
                context.as_ptr(),
                callbacks.on_unblocked,
                callbacks.on_timeout,
                callbacks.on_free,
                timeout_millis,
            );
            api!(RedisModule_SetDisconnectCallback)(handle, callbacks.on_disconnect);
            handle
        };
        Self { handle, private_data: PhantomData }
    }

    pub fn get_id(&self) -> BlockedClientId {
        BlockedClientId::from_handle(self.handle)
    }

    /// Makes the server pass `private_data` to `on_unblocked`, if the client still waits, and then to
    /// `on_free`.
    pub fn unblock(self, private_data: T) {
        // SAFETY: the handle is valid until this call, which consumes it. `on_free` frees the box.
        unsafe { api!(RedisModule_UnblockClient)(self.handle, Box::into_raw(Box::new(private_data)).cast()) };
    }
}
