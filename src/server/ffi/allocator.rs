//! The global allocator. It uses the server's, so that `used_memory` and `maxmemory` include the module.
//! Outside a server, in tests and benchmarks, it uses the system's.

use std::alloc::{GlobalAlloc, Layout, System};

use redis_module::raw;

/// The alignment that the server's allocator guarantees.
pub(super) const SERVER_ALIGNMENT: usize = 8;

struct ServerAllocator;

#[global_allocator]
static ALLOCATOR: ServerAllocator = ServerAllocator;

// SAFETY: the API pointers are set once, before the module's first allocation, so a block is always freed by
// the allocator that allocated it. A block that needs more than `SERVER_ALIGNMENT` is padded, and the
// pointer to the start of its allocation is stored just before it.
unsafe impl GlobalAlloc for ServerAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the server aborts rather than return null, and the padding is at least a pointer wide.
        unsafe {
            let Some(alloc) = raw::RedisModule_Alloc else { return System.alloc(layout) };
            if layout.align() <= SERVER_ALIGNMENT {
                return alloc(layout.size()).cast();
            }
            let start = alloc(layout.size() + layout.align()).cast::<u8>();
            let aligned = start.add(layout.align() - start.addr() % layout.align());
            aligned.cast::<*mut u8>().sub(1).write(start);
            aligned
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block came from `alloc` with this layout.
        unsafe {
            let Some(free) = raw::RedisModule_Free else { return System.dealloc(block, layout) };
            let start = if layout.align() <= SERVER_ALIGNMENT {
                block
            } else {
                block.cast::<*mut u8>().sub(1).read()
            };
            free(start.cast());
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the block came from `alloc` with this layout, and the caller guarantees that `new_size`
        // is valid.
        unsafe {
            let Some(realloc) = raw::RedisModule_Realloc else {
                return System.realloc(block, layout, new_size);
            };
            if layout.align() <= SERVER_ALIGNMENT {
                return realloc(block.cast(), new_size).cast();
            }
            let new_block = self.alloc(Layout::from_size_align_unchecked(new_size, layout.align()));
            new_block.copy_from_nonoverlapping(block, layout.size().min(new_size));
            self.dealloc(block, layout);
            new_block
        }
    }
}
