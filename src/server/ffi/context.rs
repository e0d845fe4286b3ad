//! The context that the server passes to an entry point.

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

use redis_module::raw::{self, RedisModuleCtx};

use super::api::{APPLY_COMMAND, OK, api};
use super::lock::ServerLock;
use super::string::RedisStr;

/// The fraction of `maxmemory` above which the server is under memory pressure.
const MEMORY_PRESSURE_RATIO: f32 = 0.98;

/// The id of the client that replays the AOF. Redis 7.0 sets no flag for it.
const AOF_CLIENT_ID: u64 = u64::MAX;

/// The signature of `ValkeyModule_MustObeyClient`, which also recognizes the source of a slot migration.
pub(super) type MustObeyClientFunction = unsafe extern "C" fn(*mut RedisModuleCtx) -> c_int;

/// Set when the module loads, if the server is Valkey.
pub(super) static MUST_OBEY_CLIENT: OnceLock<MustObeyClientFunction> = OnceLock::new();

/// A `RedisModuleCtx`, valid for one call from the server. It implies that the server's lock is held.
#[derive(Clone, Copy)]
pub struct RedisContext<'a> {
    pointer: *mut RedisModuleCtx,
    lock: ServerLock<'a>,
}

impl<'a> RedisContext<'a> {
    /// # Safety
    /// For `'a`, `pointer` must be valid and the current thread must hold the server's lock.
    #[inline]
    pub(super) unsafe fn from_raw(pointer: *mut RedisModuleCtx) -> Self {
        // SAFETY: the caller guarantees that the lock is held.
        Self { pointer, lock: unsafe { ServerLock::assume_held() } }
    }

    #[inline]
    pub(super) fn as_ptr(self) -> *mut RedisModuleCtx {
        self.pointer
    }

    #[inline]
    pub fn get_lock(self) -> ServerLock<'a> {
        self.lock
    }

    pub fn get_flags(self) -> ContextFlags {
        // SAFETY: the context is valid.
        ContextFlags(unsafe { api!(RedisModule_GetContextFlags)(self.pointer) } as u32)
    }

    /// Whether the server is close to rejecting writes for `maxmemory`, and has no eviction policy of its
    /// own.
    pub fn is_under_memory_pressure(self) -> bool {
        let flags = self.get_flags();
        flags.has_any(raw::REDISMODULE_CTX_FLAGS_MAXMEMORY)
            && !flags.has_any(raw::REDISMODULE_CTX_FLAGS_EVICT)
            // SAFETY: the function takes no arguments, and the lock is held.
            && unsafe { api!(RedisModule_GetUsedMemoryRatio)() } > MEMORY_PRESSURE_RATIO
    }

    /// Whether the client is the primary, the AOF or the source of a slot migration.
    pub fn is_replication_client(self) -> bool {
        self.get_flags().has_any(raw::REDISMODULE_CTX_FLAGS_REPLICATED)
            // SAFETY: the context is valid.
            || unsafe {
                api!(RedisModule_GetClientId)(self.pointer) == AOF_CLIENT_ID
                    || MUST_OBEY_CLIENT.get().is_some_and(|must_obey| must_obey(self.pointer) != 0)
            }
    }

    /// False during CLIENT PAUSE and a failover, when replicating would fail an assertion in the server.
    pub fn can_replicate(self) -> bool {
        // SAFETY: the function takes no arguments, and the lock is held.
        unsafe { api!(RedisModule_AvoidReplicaTraffic)() == 0 }
    }

    /// Fails with the server's error if it would refuse a write to `key_name`: on a replica, after a disk error, or
    /// for `min-replicas-to-write`. The module API has no such query, so this calls a write command that changes
    /// nothing, with the checks of a script. The module state must not be borrowed.
    pub fn check_write_allowed(self, key_name: RedisStr) -> Result<(), String> {
        // SAFETY: the arguments match the format: a server string and a C string. The reply is freed after its last
        // use, and is null only if the call could not be made.
        unsafe {
            let (command, format) = (c"SEMCACHE.RELEASE".as_ptr(), c"scSE".as_ptr());
            let reply =
                api!(RedisModule_Call)(self.pointer, command, format, key_name.as_ptr(), c"now".as_ptr());
            if reply.is_null() {
                return Err("ERR the server refuses writes".into());
            }
            let is_error = api!(RedisModule_CallReplyType)(reply) == raw::REDISMODULE_REPLY_ERROR as c_int;
            let message = is_error.then(|| {
                let mut length = 0;
                let start = api!(RedisModule_CallReplyStringPtr)(reply, &mut length);
                String::from_utf8_lossy(std::slice::from_raw_parts(start.cast(), length)).into_owned()
            });
            api!(RedisModule_FreeCallReply)(reply);
            message.map_or(Ok(()), Err)
        }
    }

    /// Deletes `key_name`, here and on replicas. The module state must not be borrowed.
    pub fn delete_key(self, key_name: RedisStr) {
        // SAFETY: the context and `key_name` are valid, the key is open for writing until it is closed, and the
        // argument matches the format: one server string.
        unsafe {
            let key =
                api!(RedisModule_OpenKey)(self.pointer, key_name.as_ptr(), raw::REDISMODULE_WRITE as c_int);
            api!(RedisModule_DeleteKey)(key);
            api!(RedisModule_CloseKey)(key);
            api!(RedisModule_Replicate)(self.pointer, c"DEL".as_ptr(), c"s".as_ptr(), key_name.as_ptr());
        }
        self.signal_modified_key(key_name);
    }

    pub fn get_database(self) -> i32 {
        // SAFETY: the context is valid.
        unsafe { api!(RedisModule_GetSelectedDb)(self.pointer) }
    }

    /// Returns false if `database` is out of range.
    pub fn select_database(self, database: i32) -> bool {
        // SAFETY: the context is valid, and the server checks `database`.
        unsafe { api!(RedisModule_SelectDb)(self.pointer, database) == OK }
    }

    /// Sends `SEMCACHE.APPLY key_name journal` to replicas and the AOF.
    pub fn replicate_journal(self, key_name: RedisStr, journal: &[u8]) {
        // SAFETY: the arguments match the format "sb": a server string, then a buffer and its length.
        unsafe {
            api!(RedisModule_Replicate)(
                self.pointer,
                APPLY_COMMAND.as_ptr(),
                c"sb".as_ptr(),
                key_name.as_ptr(),
                journal.as_ptr(),
                journal.len(),
            )
        };
    }

    /// Sends the current command, unchanged, to replicas and the AOF.
    pub fn replicate_verbatim(self) {
        // SAFETY: the context is valid.
        unsafe { api!(RedisModule_ReplicateVerbatim)(self.pointer) };
    }

    /// Reports a change of `key_name` to WATCH and client-side tracking.
    pub fn signal_modified_key(self, key_name: RedisStr) {
        // SAFETY: the context and `key_name` are valid.
        unsafe { api!(RedisModule_SignalModifiedKey)(self.pointer, key_name.as_ptr()) };
    }

    pub fn notify_keyspace_event(self, event_name: &CStr, key_name: RedisStr) {
        // SAFETY: the context and both strings are valid.
        unsafe {
            api!(RedisModule_NotifyKeyspaceEvent)(
                self.pointer,
                raw::REDISMODULE_NOTIFY_MODULE,
                event_name.as_ptr(),
                key_name.as_ptr(),
            )
        };
    }
}

/// The `REDISMODULE_CTX_FLAGS_*` bits, which describe the server and the client.
#[derive(Clone, Copy)]
pub struct ContextFlags(u32);

impl ContextFlags {
    pub fn is_primary(self) -> bool {
        self.has_any(raw::REDISMODULE_CTX_FLAGS_MASTER)
    }

    pub fn is_read_only(self) -> bool {
        self.has_any(raw::REDISMODULE_CTX_FLAGS_READONLY)
    }

    pub fn is_cluster(self) -> bool {
        self.has_any(raw::REDISMODULE_CTX_FLAGS_CLUSTER)
    }

    pub fn is_out_of_memory(self) -> bool {
        self.has_any(raw::REDISMODULE_CTX_FLAGS_OOM)
    }

    /// False in a transaction or a script, and for any client that the server does not allow to block.
    pub fn can_block(self) -> bool {
        !self.has_any(
            raw::REDISMODULE_CTX_FLAGS_DENY_BLOCKING
                | raw::REDISMODULE_CTX_FLAGS_MULTI
                | raw::REDISMODULE_CTX_FLAGS_LUA,
        )
    }

    fn has_any(self, mask: u32) -> bool {
        self.0 & mask != 0
    }
}
