//! The entry points for each setting's server-wide default: `semcache.<name>` in CONFIG and redis.conf.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use redis_module::raw::{self, RedisModuleString};

use crate::cache::{SETTINGS, Setting};
use crate::server::events::set_default_setting;
use crate::server::ffi::api::{ERR, OK, api, catch_panic, to_c_line};
use crate::server::ffi::{RedisContext, RedisStr, RedisString, ServerLock};
use crate::server::state::with_state;

/// The string that `on_config_get` returned last. The server copies it without freeing it, so the next
/// call does.
static LAST_RETURNED_VALUE: AtomicPtr<RedisModuleString> = AtomicPtr::new(null_mut());

/// Registers every setting and applies the configuration file. Returns false if a value in it is invalid.
pub fn register_settings(context: RedisContext) -> bool {
    SETTINGS.iter().all(|setting| register_setting(context, setting))
        // SAFETY: the context is valid.
        && unsafe { api!(RedisModule_LoadConfigs)(context.as_ptr()) } == OK
}

fn register_setting(context: RedisContext, setting: &Setting) -> bool {
    let (name, default_value) = (to_c_line(setting.name), to_c_line(setting.default));
    // SAFETY: the server copies both strings, and the callbacks are static.
    let status = unsafe {
        api!(RedisModule_RegisterStringConfig)(
            context.as_ptr(),
            name.as_ptr(),
            default_value.as_ptr(),
            raw::REDISMODULE_CONFIG_DEFAULT,
            Some(on_config_get),
            Some(on_config_set),
            None,
            null_mut(),
        )
    };
    status == OK
}

unsafe extern "C" fn on_config_get(name: *const c_char, _: *mut c_void) -> *mut RedisModuleString {
    // SAFETY: the lock is held, and `name` is the string under which the setting was registered.
    let (lock, name) = unsafe { (ServerLock::assume_held(), CStr::from_ptr(name).to_bytes()) };
    let get_value = || {
        let setting = Setting::find_by_name(name).ok()?;
        Some(with_state(lock, |state| RedisString::new(state.shared.defaults.get_text(setting).as_bytes())))
    };
    let value = catch_panic(get_value).flatten().map_or(null_mut(), RedisString::into_raw);
    let previous_value = LAST_RETURNED_VALUE.swap(value, Relaxed);
    if !previous_value.is_null() {
        // SAFETY: the pointer came from `into_raw` in an earlier call, and the server has copied the string.
        drop(unsafe { RedisString::from_raw(previous_value) });
    }
    value
}

unsafe extern "C" fn on_config_set(
    name: *const c_char,
    value: *mut RedisModuleString,
    _: *mut c_void,
    error_message: *mut *mut RedisModuleString,
) -> c_int {
    // SAFETY: the lock is held, and both strings are valid for this call.
    let (lock, name, value) = unsafe {
        (ServerLock::assume_held(), CStr::from_ptr(name).to_bytes(), RedisStr::from_raw(value).as_bytes())
    };
    match catch_panic(|| set_default_setting(lock, Setting::find_by_name(name)?, value)) {
        Some(Ok(())) => OK,
        Some(Err(error)) => {
            // SAFETY: `error_message` is valid for writes, and the server takes ownership of the string.
            unsafe { error_message.write(RedisString::new(error.to_string().as_bytes()).into_raw()) };
            ERR
        }
        None => ERR,
    }
}
