//! Writes replies. For a RESP2 client the server converts maps, doubles and nils.

use std::ffi::c_long;

use super::api::{api, to_c_line};
use super::context::RedisContext;
use crate::server::error::CommandError;

/// Writes to the client of a context.
#[derive(Clone, Copy)]
pub struct ReplyWriter<'a>(RedisContext<'a>);

impl<'a> ReplyWriter<'a> {
    #[inline]
    pub fn new(context: RedisContext<'a>) -> Self {
        Self(context)
    }

    #[inline]
    pub fn write_bytes(self, bytes: &[u8]) {
        // SAFETY: the context is valid, and the server copies `bytes`.
        unsafe {
            api!(RedisModule_ReplyWithStringBuffer)(self.0.as_ptr(), bytes.as_ptr().cast(), bytes.len())
        };
    }

    pub fn write_ok(self) {
        // SAFETY: the context and the string are valid.
        unsafe { api!(RedisModule_ReplyWithSimpleString)(self.0.as_ptr(), c"OK".as_ptr()) };
    }

    pub fn write_error(self, error: &CommandError) {
        // SAFETY: the context and the string are valid.
        unsafe { api!(RedisModule_ReplyWithError)(self.0.as_ptr(), to_c_line(&error.to_string()).as_ptr()) };
    }

    pub fn write_integer(self, value: i64) {
        // SAFETY: the context is valid.
        unsafe { api!(RedisModule_ReplyWithLongLong)(self.0.as_ptr(), value) };
    }

    pub fn write_double(self, value: f64) {
        // SAFETY: the context is valid.
        unsafe { api!(RedisModule_ReplyWithDouble)(self.0.as_ptr(), value) };
    }

    pub fn write_nil(self) {
        // SAFETY: the context is valid.
        unsafe { api!(RedisModule_ReplyWithNull)(self.0.as_ptr()) };
    }

    /// Starts an array. The caller must write `item_count` values next.
    pub fn write_array_header(self, item_count: usize) {
        // SAFETY: the context is valid.
        unsafe { api!(RedisModule_ReplyWithArray)(self.0.as_ptr(), item_count as c_long) };
    }

    /// Starts a map. The caller must write `field_count` pairs of a name and a value next.
    pub fn write_map_header(self, field_count: usize) {
        // SAFETY: the context is valid.
        unsafe { api!(RedisModule_ReplyWithMap)(self.0.as_ptr(), field_count as c_long) };
    }
}
