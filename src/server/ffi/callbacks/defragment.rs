//! The entry point of active defragmentation.

use std::ffi::{c_int, c_ulong, c_void};
use std::mem::ManuallyDrop;

use redis_module::raw::{RedisModuleDefragCtx, RedisModuleString};

use crate::base::Relocator;
use crate::server::cache_value::CacheValue;
use crate::server::ffi::allocator::SERVER_ALIGNMENT;
use crate::server::ffi::api::{OK, api, catch_panic};

/// Valid for one call of `on_defragment`.
struct ServerRelocator(*mut RedisModuleDefragCtx);

impl ServerRelocator {
    /// Returns the new address of `block`, which may be the same.
    ///
    /// # Safety
    /// `block` must be an allocation of the global allocator that nothing else refers to.
    unsafe fn relocate_block<T>(&self, block: *mut T) -> *mut T {
        // A block with a greater alignment does not start at the address that the server allocated.
        if align_of::<T>() > SERVER_ALIGNMENT {
            return block;
        }
        // SAFETY: the context is valid. The server copies the whole block and frees it, or returns null.
        let moved_block = unsafe { api!(RedisModule_DefragAlloc)(self.0, block.cast()) };
        if moved_block.is_null() { block } else { moved_block.cast() }
    }
}

impl Relocator for ServerRelocator {
    fn relocate_vec<T>(&mut self, items: &mut Vec<T>) {
        if items.capacity() * size_of::<T>() > 0 {
            let mut buffer = ManuallyDrop::new(std::mem::take(items));
            // SAFETY: the buffer is allocated and exclusively borrowed, and its copy has the same size and contents.
            *items = unsafe {
                Vec::from_raw_parts(self.relocate_block(buffer.as_mut_ptr()), buffer.len(), buffer.capacity())
            };
        }
    }
}

/// Returns 1 if it stopped early, after saving a cursor. The server offers a cursor only for a large value.
pub unsafe extern "C" fn on_defragment(
    context: *mut RedisModuleDefragCtx,
    _: *mut RedisModuleString,
    value: *mut *mut c_void,
) -> c_int {
    // SAFETY: the lock is held and no command is running, so nothing borrows the value, and only the server has
    // a pointer to it. `context` and `value` are valid for this call.
    let has_stopped = catch_panic(|| unsafe {
        let (mut relocator, mut step): (_, c_ulong) = (ServerRelocator(context), 0);
        let has_cursor = api!(RedisModule_DefragCursorGet)(context, &mut step) == OK;
        *value = relocator.relocate_block((*value).cast::<CacheValue>()).cast();
        let cache = &mut (*(*value).cast::<CacheValue>()).cache;
        while cache.defragment_batch(step as usize, &mut relocator) {
            step += 1;
            if has_cursor && api!(RedisModule_DefragShouldStop)(context) != 0 {
                return api!(RedisModule_DefragCursorSet)(context, step) == OK;
            }
        }
        false
    });
    has_stopped.unwrap_or(false).into()
}
