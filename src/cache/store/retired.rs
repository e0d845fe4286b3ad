//! The stores that INVALIDATE ALL has replaced. They are freed incrementally, to bound the latency of the command.

use super::Store;
use crate::base::codec::CorruptionError;
use crate::base::{Slot, estimate_buffer_bytes};

/// A stack of stores whose entries are all deleted.
#[derive(Default)]
pub struct RetiredStores(Vec<Store>);

impl RetiredStores {
    pub fn push(&mut self, store: Store) {
        self.0.push(store);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn slot_count(&self) -> usize {
        self.0.iter().map(Store::slot_count).sum()
    }

    /// Frees one entry, and its store if that is then empty. Returns false if there is no store.
    pub fn reclaim_entry(&mut self) -> bool {
        let Some(store) = self.0.last_mut() else { return false };
        if let Some(last_index) = store.slot_count().checked_sub(1) {
            store.reclaim_slot(Slot::from_index(last_index));
        }
        if store.slot_count() == 0 {
            self.0.pop();
            self.0.shrink_to_fit();
        }
        true
    }

    pub fn memory_usage(&self) -> usize {
        estimate_buffer_bytes(&self.0) + self.0.iter().map(Store::memory_usage).sum::<usize>()
    }

    pub fn check_invariants(&self) -> Result<(), CorruptionError> {
        self.0.iter().try_for_each(Store::check_invariants)
    }
}
