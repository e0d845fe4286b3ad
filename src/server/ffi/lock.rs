//! Proof that the server's global lock is held, and a cell that requires it.
//!
//! The server calls the module in these situations:
//!
//! - With its lock held: commands, timers, events, blocked-client callbacks, CONFIG, INFO, and the data
//!   type's callbacks other than `free`. That is normally the main thread, but another module's thread
//!   can take the lock and run a command, so thread-local storage would be wrong.
//! - On the lazy-free thread, without the lock: `free`. It uses only the value that it drops, and atomics.
//! - In a forked child, which has one thread: `rdb_save` and `aof_rewrite`. They only read their value.
//! - On any thread that crashes: the INFO callback, which then returns at once.
//!
//! Only entry points of the first kind create a `ServerLock`.

use std::cell::{RefCell, RefMut};
use std::marker::PhantomData;

/// A zero-sized token that proves that the current thread holds the server's lock for `'a`.
///
/// The raw pointer makes it neither `Send` nor `Sync`, so safe code cannot pass it to another thread.
#[derive(Clone, Copy)]
pub struct ServerLock<'a>(PhantomData<&'a *const ()>);

impl ServerLock<'_> {
    /// # Safety
    /// The current thread must hold the server's lock for as long as the token or anything borrowed with
    /// it exists.
    #[inline]
    pub(super) unsafe fn assume_held() -> Self {
        Self(PhantomData)
    }
}

/// A `RefCell` for a static, which only the holder of the server's lock can borrow.
pub struct LockedCell<T>(RefCell<T>);

// SAFETY: the `RefCell` is reachable only with a `ServerLock`, which exists on one thread at a time, and the
// server's lock orders the accesses. As for a `Mutex`, `T` must be `Send` because that thread can change.
unsafe impl<T: Send> Sync for LockedCell<T> {}

impl<T> LockedCell<T> {
    pub const fn new(value: T) -> Self {
        Self(RefCell::new(value))
    }

    /// # Panics
    /// If the value is already borrowed.
    #[inline]
    pub fn borrow_mut<'a>(&'a self, _lock: ServerLock<'a>) -> RefMut<'a, T> {
        self.0.borrow_mut()
    }
}
