//! Opens a key and accesses its value.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use redis_module::raw::{self, RedisModuleKey, RedisModuleType};

use super::api::api;
use super::context::RedisContext;
use super::string::RedisStr;
use crate::server::cache_value::CacheValue;
use crate::server::error::{CommandError, CommandResult};

/// The module's data type, set once when the module loads. The server's lock orders the accesses to it.
pub(super) static CACHE_DATA_TYPE: AtomicPtr<RedisModuleType> = AtomicPtr::new(null_mut());

/// How a key is opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeyMode {
    Read,
    Write,
    /// For maintenance. It changes neither the key's idle time nor the server's hit and miss counts.
    Background,
}

/// An open key that is empty or holds a `CacheValue`.
pub struct KeyHandle<'a> {
    /// Null for a missing key that was not opened for writing.
    handle: *mut RedisModuleKey,
    /// Null for a missing key.
    value: *mut CacheValue,
    context: PhantomData<RedisContext<'a>>,
}

impl<'a> KeyHandle<'a> {
    /// Fails if the key holds another type. Opening can expire the key, which calls back into the module.
    #[inline]
    pub fn open(context: RedisContext<'a>, key_name: RedisStr, mode: KeyMode) -> CommandResult<Self> {
        const NO_SIDE_EFFECTS: u32 = raw::REDISMODULE_OPEN_KEY_NOTOUCH
            | raw::REDISMODULE_OPEN_KEY_NONOTIFY
            | raw::REDISMODULE_OPEN_KEY_NOSTATS;
        let flags = match mode {
            KeyMode::Read => raw::REDISMODULE_READ,
            KeyMode::Write => raw::REDISMODULE_READ | raw::REDISMODULE_WRITE,
            KeyMode::Background => raw::REDISMODULE_READ | NO_SIDE_EFFECTS,
        };
        // SAFETY: `context` and `key_name` are valid, and these functions treat a null handle as a
        // missing key.
        unsafe {
            let handle = api!(RedisModule_OpenKey)(context.as_ptr(), key_name.as_ptr(), flags as c_int);
            let mut key = Self { handle, value: null_mut(), context: PhantomData };
            if api!(RedisModule_ModuleTypeGetType)(handle) == CACHE_DATA_TYPE.load(Relaxed) {
                key.value = api!(RedisModule_ModuleTypeGetValue)(handle).cast();
            } else if api!(RedisModule_KeyType)(handle) != raw::REDISMODULE_KEYTYPE_EMPTY as c_int {
                return Err(CommandError::WrongType);
            }
            Ok(key)
        }
    }

    /// Returns `None` for a missing key.
    #[inline]
    pub fn get_value(&mut self) -> Option<&mut CacheValue> {
        // SAFETY: a value of the module's type is a `CacheValue`, and the server frees only unlinked values.
        // `with_session`, the one caller, holds the reference inside `with_state`, which cannot be nested.
        unsafe { self.value.as_mut() }
    }

    /// Stores `value`. The key must be missing, and open with `KeyMode::Write`.
    pub fn set_value(&mut self, value: Box<CacheValue>) {
        self.value = Box::into_raw(value);
        // SAFETY: the server takes ownership of the box, and returns it to the data type's `free` callback.
        unsafe {
            api!(RedisModule_ModuleTypeSetValue)(
                self.handle,
                CACHE_DATA_TYPE.load(Relaxed),
                self.value.cast(),
            )
        };
    }
}

impl Drop for KeyHandle<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the handle is open or null.
        unsafe { api!(RedisModule_CloseKey)(self.handle) }
    }
}
