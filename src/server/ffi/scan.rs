//! Scans the keyspace for caches.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;

use redis_module::raw::{RedisModuleCtx, RedisModuleKey, RedisModuleScanCursor, RedisModuleString};

use super::api::api;
use super::context::RedisContext;
use super::key::CACHE_DATA_TYPE;
use super::string::RedisStr;

/// A position in the keys of one database.
pub struct KeyScanCursor(*mut RedisModuleScanCursor);

// SAFETY: the cursor is a heap allocation with one owner, and scanning with it requires a `RedisContext`.
unsafe impl Send for KeyScanCursor {}

impl KeyScanCursor {
    pub fn new() -> Self {
        // SAFETY: the function only allocates.
        Self(unsafe { api!(RedisModule_ScanCursorCreate)() })
    }

    /// Scans the next few keys of the selected database, and appends those that may hold a cache to
    /// `key_names`.
    /// Returns false at the end of the database.
    pub fn scan_batch(&mut self, context: RedisContext, key_names: &mut Vec<Vec<u8>>) -> bool {
        let key_names = std::ptr::from_mut(key_names).cast();
        // SAFETY: the context and the cursor are valid, and `key_names` outlives the call.
        unsafe { api!(RedisModule_Scan)(context.as_ptr(), self.0, Some(collect_key_name), key_names) != 0 }
    }
}

impl Drop for KeyScanCursor {
    fn drop(&mut self) {
        // SAFETY: `self` owns the cursor.
        unsafe { api!(RedisModule_ScanCursorDestroy)(self.0) }
    }
}

/// The server may pass a null `key`. Its type is then unknown, so its name is collected.
unsafe extern "C" fn collect_key_name(
    _: *mut RedisModuleCtx,
    key_name: *mut RedisModuleString,
    key: *mut RedisModuleKey,
    key_names: *mut c_void,
) {
    // SAFETY: `key_name` and `key` are valid for this call, and `key_names` is the vector from `scan_batch`.
    unsafe {
        if key.is_null() || api!(RedisModule_ModuleTypeGetType)(key) == CACHE_DATA_TYPE.load(Relaxed) {
            (*key_names.cast::<Vec<Vec<u8>>>()).push(RedisStr::from_raw(key_name).as_bytes().to_vec());
        }
    }
}
