//! The entry points of the data type, which load, save, copy, measure and free a whole cache.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;

use redis_module::raw::{self, RedisModuleDigest, RedisModuleIO, RedisModuleKeyOptCtx, RedisModuleString};

use super::defragment::on_defragment;
use crate::base::codec::{CorruptionError, FrameSource};
use crate::cache::{self, Cache, FORMAT, OperationContext};
use crate::server::cache_value::CacheValue;
use crate::server::clock::get_current_time;
use crate::server::events::{on_key_added, on_key_removed};
use crate::server::ffi::api::{APPLY_COMMAND, api, catch_panic, log_warning};
use crate::server::ffi::key::CACHE_DATA_TYPE;
use crate::server::ffi::{RedisContext, RedisStr, ServerLock};
use crate::server::key_location::KeyLocation;
use crate::server::state::with_state;

/// Returns whether the server accepted the data type.
pub fn register_data_type(context: RedisContext) -> bool {
    // SAFETY: every field is an integer or an optional function pointer, for which zero is `None`.
    let no_methods: raw::RedisModuleTypeMethods = unsafe { std::mem::zeroed() };
    let mut methods = raw::RedisModuleTypeMethods {
        version: 4,
        rdb_load: Some(on_rdb_load),
        rdb_save: Some(on_rdb_save),
        aof_rewrite: Some(on_aof_rewrite),
        mem_usage: Some(on_memory_usage),
        digest: Some(on_digest),
        free: Some(on_free),
        free_effort: Some(on_free_effort),
        defrag: Some(on_defragment),
        unlink2: Some(on_unlink),
        copy2: Some(on_copy),
        ..no_methods
    };
    // SAFETY: the name has the nine characters that the server requires, and the server copies `methods`.
    let data_type = unsafe {
        api!(RedisModule_CreateDataType)(context.as_ptr(), c"semcache0".as_ptr(), FORMAT.into(), &mut methods)
    };
    CACHE_DATA_TYPE.store(data_type, Relaxed);
    !data_type.is_null()
}

/// # Safety
/// `value` must point to a `CacheValue` that is valid and not modified for `'a`.
unsafe fn borrow_cache<'a>(value: *const c_void) -> &'a Cache {
    // SAFETY: the caller guarantees it.
    unsafe { &(*value.cast::<CacheValue>()).cache }
}

/// Reads the frames of a snapshot from an RDB stream.
struct RdbFrameReader {
    stream: *mut RedisModuleIO,
    /// The last frame, which the server allocated. Null if there is none.
    frame: *mut c_char,
}

impl RdbFrameReader {
    fn free_frame(&mut self) {
        // SAFETY: `frame` is null or the server's allocation, and no slice of it outlives a borrow of `self`.
        unsafe { api!(RedisModule_Free)(std::mem::replace(&mut self.frame, null_mut()).cast()) }
    }
}

impl FrameSource for RdbFrameReader {
    fn next_frame(&mut self) -> Result<&[u8], CorruptionError> {
        self.free_frame();
        let mut length = 0;
        // SAFETY: with HANDLE_IO_ERRORS the server returns null on a short read, and otherwise `length`
        // bytes.
        unsafe {
            self.frame = api!(RedisModule_LoadStringBuffer)(self.stream, &mut length);
            if self.frame.is_null() {
                return Err(CorruptionError::TruncatedInput);
            }
            Ok(std::slice::from_raw_parts(self.frame.cast(), length))
        }
    }
}

impl Drop for RdbFrameReader {
    fn drop(&mut self) {
        self.free_frame();
    }
}

/// Returns a new `CacheValue` for the key at `location`. If `create_cache` fails, logs the error and
/// returns null.
fn create_value(
    lock: ServerLock,
    location: Option<KeyLocation>,
    create_cache: impl FnOnce(&mut OperationContext) -> cache::Result<Cache>,
) -> *mut c_void {
    let value = catch_panic(|| {
        let result = with_state(lock, |state| {
            create_cache(&mut OperationContext::new(&mut state.shared, get_current_time))
        });
        let cache = result.inspect_err(|error| log_warning(&format!("cannot load a cache: {error}"))).ok()?;
        if let Some(location) = &location {
            on_key_added(lock, location);
        }
        Some(CacheValue::new(cache))
    });
    value.flatten().map_or(null_mut(), |value| Box::into_raw(value).cast())
}

unsafe extern "C" fn on_rdb_load(stream: *mut RedisModuleIO, format_version: c_int) -> *mut c_void {
    // SAFETY: the lock is held. `stream` is valid for this call, and so is its key name unless that is null.
    let (lock, location) = unsafe {
        let key_name = api!(RedisModule_GetKeyNameFromIO)(stream);
        let location = (!key_name.is_null()).then(|| {
            KeyLocation::new(api!(RedisModule_GetDbIdFromIO)(stream), RedisStr::from_raw(key_name).as_bytes())
        });
        (ServerLock::assume_held(), location)
    };
    create_value(lock, location, |operation| {
        Cache::load(format_version.into(), &mut RdbFrameReader { stream, frame: null_mut() }, operation)
    })
}

unsafe extern "C" fn on_copy(key_context: *mut RedisModuleKeyOptCtx, value: *const c_void) -> *mut c_void {
    // SAFETY: COPY runs with the lock held, and `key_context` and `value` are valid for this call.
    let (lock, destination, cache) = unsafe {
        let key_name = RedisStr::from_raw(api!(RedisModule_GetToKeyNameFromOptCtx)(key_context));
        let database = api!(RedisModule_GetToDbIdFromOptCtx)(key_context);
        (ServerLock::assume_held(), KeyLocation::new(database, key_name.as_bytes()), borrow_cache(value))
    };
    create_value(lock, Some(destination), |operation| cache.copy(operation))
}

unsafe extern "C" fn on_rdb_save(stream: *mut RedisModuleIO, value: *mut c_void) {
    // SAFETY: `stream` is valid for this call, and the server copies `frame`.
    let write_frame = |frame: &[u8]| unsafe {
        api!(RedisModule_SaveStringBuffer)(stream, frame.as_ptr().cast(), frame.len());
    };
    // SAFETY: `value` is valid for this call.
    let cache = unsafe { borrow_cache(value) };
    run_save(|| cache.save(get_current_time(), write_frame));
}

unsafe extern "C" fn on_aof_rewrite(
    stream: *mut RedisModuleIO,
    key_name: *mut RedisModuleString,
    value: *mut c_void,
) {
    // SAFETY: `stream` and `key_name` are valid for this call. The arguments match the format "sb": a server
    // string, then a buffer and its length.
    let write_journal = |journal: &[u8]| unsafe {
        let (command, format) = (APPLY_COMMAND.as_ptr(), c"sb".as_ptr());
        api!(RedisModule_EmitAOF)(stream, command, format, key_name, journal.as_ptr(), journal.len());
    };
    // SAFETY: `value` is valid for this call.
    let cache = unsafe { borrow_cache(value) };
    run_save(|| cache.rewrite_journal(get_current_time(), write_journal));
}

/// Runs `save`. If it panics in a forked child, exits the child with an error.
///
/// The save callbacks cannot return an error, and a truncated cache must not replace a valid file.
fn run_save(save: impl FnOnce()) {
    if catch_panic(save).is_some() {
        return;
    }
    // SAFETY: `GetContextFlags` accepts a null context, and `ExitFromChild` is called only in a child
    // process.
    unsafe {
        if api!(RedisModule_GetContextFlags)(null_mut()) as u32 & raw::REDISMODULE_CTX_FLAGS_IS_CHILD != 0 {
            api!(RedisModule_ExitFromChild)(1);
        }
    }
}

/// For DEBUG DIGEST. Each item is a separate sequence, so the order of the items does not affect the digest.
unsafe extern "C" fn on_digest(digest: *mut RedisModuleDigest, value: *mut c_void) {
    // SAFETY: `digest` and `value` are valid for this call.
    catch_panic(|| unsafe {
        borrow_cache(value).compute_fingerprint(|item| {
            api!(RedisModule_DigestAddStringBuffer)(digest, item.as_ptr().cast(), item.len());
            api!(RedisModule_DigestEndSequence)(digest);
        });
    });
}

unsafe extern "C" fn on_memory_usage(value: *const c_void) -> usize {
    // SAFETY: `value` is valid for this call.
    catch_panic(|| unsafe { borrow_cache(value) }.memory_usage()).unwrap_or(0)
}

/// The server compares the result with a threshold to decide whether to free `value` on the lazy-free thread.
unsafe extern "C" fn on_free_effort(_: *mut RedisModuleString, value: *const c_void) -> usize {
    // SAFETY: `value` is valid for this call.
    catch_panic(|| unsafe { borrow_cache(value) }.estimate_free_effort()).unwrap_or(0)
}

/// May run on the lazy-free thread, without the server's lock, so it must not use the module state.
unsafe extern "C" fn on_free(value: *mut c_void) {
    fn drop_on_any_thread(_: impl Send) {}

    // SAFETY: `value` is the box that the server was given, and this is the server's last use of it.
    catch_panic(|| drop_on_any_thread(unsafe { Box::from_raw(value.cast::<CacheValue>()) }));
}

/// Runs when `value` is removed from its key, before it is freed or stored under another key.
unsafe extern "C" fn on_unlink(key_context: *mut RedisModuleKeyOptCtx, value: *const c_void) {
    // SAFETY: `value` is a `CacheValue` that nothing else borrows, and the lazy-free thread does not have
    // it yet.
    unsafe { (*value.cast_mut().cast::<CacheValue>()).set_unlinked(true) };
    // SAFETY: the lock is held, and `key_context` is valid for this call.
    let (lock, location) = unsafe {
        let key_name = RedisStr::from_raw(api!(RedisModule_GetKeyNameFromOptCtx)(key_context));
        let database = api!(RedisModule_GetDbIdFromOptCtx)(key_context);
        (ServerLock::assume_held(), KeyLocation::new(database, key_name.as_bytes()))
    };
    catch_panic(|| on_key_removed(lock, &location));
}
