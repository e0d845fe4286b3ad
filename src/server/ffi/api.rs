//! The definitions that all wrappers and entry points share.

use std::ffi::{CStr, CString, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use redis_module::raw;

pub const OK: c_int = raw::REDISMODULE_OK as c_int;
pub const ERR: c_int = raw::REDISMODULE_ERR as c_int;

/// The command that carries a journal to replicas and into the AOF.
pub const APPLY_COMMAND: &CStr = c"SEMCACHE.APPLY";

/// Expands to a module API function, without a null check. Use it only for functions that Redis 7.0 has.
macro_rules! api {
    ($name:ident) => {
        redis_module::raw::$name.unwrap_unchecked()
    };
}
pub(super) use api;

/// Writes `message` to the server's log. Any thread may call it.
pub fn log_warning(message: &str) {
    let message = to_c_line(message);
    // SAFETY: logging needs no context, and `message` is passed as an argument, not as the format.
    unsafe {
        api!(RedisModule_Log)(null_mut(), c"warning".as_ptr(), c"<semcache> %s".as_ptr(), message.as_ptr())
    }
}

/// Runs `body`, and returns `None` if it panics. The panic hook has logged the panic by then.
///
/// Every entry point uses it, because a panic that reaches C aborts the server.
pub fn catch_panic<T>(body: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(body)).ok()
}

/// Converts `text` to a single-line C string, with a space for each NUL, CR and LF.
pub fn to_c_line(text: &str) -> CString {
    CString::new(text.replace(['\0', '\r', '\n'], " ")).expect("every NUL byte was replaced")
}
