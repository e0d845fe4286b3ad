//! The system clock, which the server layer passes to the cache.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::cache::Timestamp;

/// Returns the Unix time, or 0 if the clock is set before 1970.
pub fn get_current_time() -> Timestamp {
    Timestamp(SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_micros() as u64))
}
