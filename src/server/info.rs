//! The fields of `INFO semcache`, which are totals for the whole server.

use std::sync::atomic::Ordering::Relaxed;

use super::cache_value::GAUGES;
use super::ffi::ServerLock;
use super::state::with_state;
use crate::index::get_kernel_name;

/// Returns the name and value of each field.
pub fn list_info_fields(lock: ServerLock) -> Vec<(String, String)> {
    with_state(lock, |state| {
        let cache_gauges = GAUGES.iter().map(|(name, gauge)| (*name, gauge.load(Relaxed)));
        let module_gauges = [
            ("leases", state.lease_tables.values().map(|leases| leases.len()).sum()),
            ("waiters", state.waiters.len()),
            ("longest_tick_us", state.tick_stats.get_recent_max_duration().as_micros() as usize),
            ("slow_ticks", state.tick_stats.slow_tick_count),
        ];
        cache_gauges
            .chain(module_gauges)
            .map(|(name, value)| (name.to_owned(), value as u64))
            .chain(state.shared.totals.list_named_counts())
            .map(|(name, value)| (name.replace('-', "_"), value.to_string()))
            .chain([("simd".to_owned(), get_kernel_name().to_owned())])
            .collect()
    })
}
