//! The server's string objects, borrowed and owned.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::null_mut;

use redis_module::raw::RedisModuleString;

use super::api::api;

/// A borrowed server string. It has the layout of a pointer, so that `argv` can be cast to a slice of these.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct RedisStr<'a>(*mut RedisModuleString, PhantomData<&'a ()>);

impl<'a> RedisStr<'a> {
    /// # Safety
    /// `string` must be valid for `'a`.
    pub(super) unsafe fn from_raw(string: *const RedisModuleString) -> Self {
        Self(string.cast_mut(), PhantomData)
    }

    pub(super) fn as_ptr(self) -> *mut RedisModuleString {
        self.0
    }

    #[inline]
    pub fn as_bytes(self) -> &'a [u8] {
        let mut length = 0;
        // SAFETY: the string is valid for 'a, and the server returns a pointer to `length` bytes.
        unsafe {
            let start = api!(RedisModule_StringPtrLen)(self.0, &mut length);
            std::slice::from_raw_parts(start.cast(), length)
        }
    }
}

/// A server string that the module owns.
pub struct RedisString(*mut RedisModuleString);

impl RedisString {
    pub fn new(bytes: &[u8]) -> Self {
        // SAFETY: the server copies `bytes`, and accepts a null context.
        Self(unsafe { api!(RedisModule_CreateString)(null_mut(), bytes.as_ptr().cast(), bytes.len()) })
    }

    /// # Safety
    /// `string` must come from `into_raw`, and have no other owner.
    pub(super) unsafe fn from_raw(string: *mut RedisModuleString) -> Self {
        Self(string)
    }

    /// Transfers ownership to the caller.
    pub(super) fn into_raw(self) -> *mut RedisModuleString {
        ManuallyDrop::new(self).0
    }

    pub(super) fn as_ptr(&self) -> *mut RedisModuleString {
        self.0
    }

    pub fn as_redis_str(&self) -> RedisStr<'_> {
        RedisStr(self.0, PhantomData)
    }
}

impl Drop for RedisString {
    fn drop(&mut self) {
        // SAFETY: `self` owns one reference, which was created with a null context.
        unsafe { api!(RedisModule_FreeString)(null_mut(), self.0) }
    }
}
