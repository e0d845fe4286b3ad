//! The epochs of a cache, which show whether a ticket observed only writes that the cache still has.
//!
//! An *epoch* is a sequence of writes by one primary. A failover or a restart can lose the last writes of an epoch,
//! including an invalidation, so a ticket that observed a later write of that epoch is not accepted.

use serde::{Deserialize, Serialize};

use super::ticket::Ticket;
use crate::base::estimate_buffer_bytes;
use crate::cache::time::LogicalTimestamp;

const MAX_EPOCHS: usize = 64;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Epoch {
    id: u64,
    last_write: LogicalTimestamp,
}

/// The most recent epochs of one cache.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EpochHistory {
    /// The id of the first epoch. It is known before the cache exists, so a miss on a missing key has a ticket too.
    identity: u64,
    /// Oldest first. Empty until the first write.
    epochs: Vec<Epoch>,
}

impl EpochHistory {
    pub(super) fn new(identity: u64) -> Self {
        Self { identity, epochs: Vec::new() }
    }

    pub fn get_identity(&self) -> u64 {
        self.identity
    }

    pub fn has_epoch(&self) -> bool {
        !self.epochs.is_empty()
    }

    pub(super) fn start_epoch(&mut self, id: u64) {
        if !self.has_epoch() {
            self.identity = id;
        }
        self.epochs.push(Epoch { id, last_write: self.get_last_write() });
        self.epochs.drain(..self.epochs.len().saturating_sub(MAX_EPOCHS));
    }

    pub(super) fn get_last_write(&self) -> LogicalTimestamp {
        self.get_current_epoch().last_write
    }

    pub(super) fn record_write(&mut self, timestamp: LogicalTimestamp) {
        if let Some(epoch) = self.epochs.last_mut() {
            epoch.last_write = epoch.last_write.max(timestamp);
        }
    }

    pub(super) fn issue_ticket(&self) -> Ticket {
        let Epoch { id, last_write } = self.get_current_epoch();
        Ticket { epoch_id: id, last_write, entry_id: None, lease_id: None }
    }

    /// Whether this history includes the last write that `ticket` observed.
    pub(super) fn contains_ticket(&self, ticket: &Ticket) -> bool {
        let mut epochs = self.epochs.iter().copied().chain([self.get_current_epoch()]);
        epochs.any(|epoch| epoch.id == ticket.epoch_id && ticket.last_write <= epoch.last_write)
    }

    pub(super) fn memory_usage(&self) -> usize {
        estimate_buffer_bytes(&self.epochs)
    }

    /// Before the first write, returns the epoch that the write will start.
    fn get_current_epoch(&self) -> Epoch {
        self.epochs.last().copied().unwrap_or(Epoch { id: self.identity, last_write: LogicalTimestamp::ZERO })
    }
}
