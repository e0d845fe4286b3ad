//! A cache as the value of a Redis key, and the totals over all such values.
//!
//! The totals are atomic because the lazy-free thread drops values without the server lock.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::cache::{Cache, Timestamp};

/// The name and value of each `INFO semcache` field that is a sum over all caches.
pub static GAUGES: [(&str, AtomicUsize); 3] =
    [("caches", AtomicUsize::new(0)), ("entries", AtomicUsize::new(0)), ("memory", AtomicUsize::new(0))];

/// The number of values whose `is_unlinked` is set.
static UNLINKED_VALUE_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Whether some value has left its key and has been neither freed nor found under another key since.
pub fn has_unlinked_values() -> bool {
    UNLINKED_VALUE_COUNT.load(Relaxed) > 0
}

/// What the server stores at a key of the module's data type.
pub struct CacheValue {
    pub cache: Cache,
    /// A copy of this cache's due time in the scheduler, which saves most commands a lookup there.
    /// 0 if unknown.
    pub scheduled_time: Timestamp,
    is_unlinked: bool,
    /// What this value has added to each of `GAUGES`.
    gauge_contributions: [usize; 3],
}

impl CacheValue {
    pub fn new(cache: Cache) -> Box<Self> {
        let mut value = Box::new(Self {
            cache,
            scheduled_time: Timestamp(0),
            is_unlinked: false,
            gauge_contributions: [0; 3],
        });
        value.update_gauges();
        value
    }

    /// Records that the value was removed from its key, or was found under a key again.
    pub fn set_unlinked(&mut self, is_unlinked: bool) {
        if std::mem::replace(&mut self.is_unlinked, is_unlinked) == is_unlinked {
            return;
        }
        if is_unlinked {
            UNLINKED_VALUE_COUNT.fetch_add(1, Relaxed);
        } else {
            UNLINKED_VALUE_COUNT.fetch_sub(1, Relaxed);
        }
        self.scheduled_time = Timestamp(0);
    }

    /// Updates `GAUGES` with the cache's current entry count and memory usage.
    pub fn update_gauges(&mut self) {
        if self.cache.exists() {
            self.set_gauge_contributions([1, self.cache.entry_count(), self.cache.memory_usage()]);
        }
    }

    fn set_gauge_contributions(&mut self, contributions: [usize; 3]) {
        for (((_, gauge), old), new) in GAUGES.iter().zip(self.gauge_contributions).zip(contributions) {
            if new != old {
                gauge.fetch_add(new.wrapping_sub(old), Relaxed);
            }
        }
        self.gauge_contributions = contributions;
    }
}

impl Drop for CacheValue {
    fn drop(&mut self) {
        self.set_unlinked(false);
        self.set_gauge_contributions([0; 3]);
    }
}
