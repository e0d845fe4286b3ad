//! The ticket that a client receives with a miss and passes to its PUT.

use serde::{Deserialize, Serialize};

use crate::base::codec;
use crate::cache::time::{EntryId, LogicalTimestamp};

/// Tickets have their own version, because archives store them.
const TICKET_VERSION: u8 = 1;
const MAX_TICKET_BYTES: usize = 64;

/// Identifies a lease: a random number whose low bits are its slot in the lease table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LeaseId(pub(super) u64);

/// The position in the history of a cache at which a client started an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    pub(in crate::cache) epoch_id: u64,
    /// The last write to the cache when the ticket was issued.
    pub(in crate::cache) last_write: LogicalTimestamp,
    /// The entry that the answer restores or, if there is also a lease, refreshes.
    pub(in crate::cache) entry_id: Option<EntryId>,
    pub(in crate::cache) lease_id: Option<LeaseId>,
}

impl Ticket {
    /// Returns the hexadecimal text that clients see.
    pub fn encode(&self) -> String {
        hex::encode(codec::encode(&(TICKET_VERSION, self)))
    }

    /// Returns `None` unless `text` is the result of [`Ticket::encode`].
    pub fn decode(text: &[u8]) -> Option<Self> {
        let mut buffer = [0; MAX_TICKET_BYTES];
        let frame = buffer.get_mut(..text.len() / 2)?;
        hex::decode_to_slice(text, frame).ok()?;
        let (version, ticket): (u8, Self) = codec::decode(frame).ok()?;
        (version == TICKET_VERSION).then_some(ticket)
    }

    /// Returns the entry to refresh, if FETCH issued the ticket with a hit.
    pub(in crate::cache) fn get_refreshed_id(&self) -> Option<EntryId> {
        self.lease_id.and(self.entry_id)
    }

    /// Whether SCAN issued the ticket, to restore an archived entry.
    pub(in crate::cache) fn is_for_restore(&self) -> bool {
        self.entry_id.is_some() && self.lease_id.is_none()
    }

    /// Whether the ticket was issued without a lease, before the first write to the cache.
    pub(in crate::cache) fn is_for_missing_key(&self) -> bool {
        self.last_write == LogicalTimestamp::ZERO && self.lease_id.is_none()
    }
}

/// The `TICKET` argument of a PUT, which states when the answer was started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TicketArgument {
    /// There is no argument, so the start is taken from the recent misses.
    #[default]
    None,
    /// The client asserts that the answer is current.
    Now,
    Ticket(Ticket),
    /// The argument does not decode, so the answer is treated as stale.
    Malformed,
}

impl TicketArgument {
    /// Returns the ticket, if the argument is a valid one.
    pub fn as_ticket(&self) -> Option<&Ticket> {
        if let Self::Ticket(ticket) = self { Some(ticket) } else { None }
    }
}
