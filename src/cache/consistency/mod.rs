//! Prevents a PUT from storing a stale answer: one that the model started before an invalidation that covers it, or
//! before the entry that it would replace was stored.
//!
//! The start of an answer is a logical timestamp. It comes from the client's ticket or, for a PUT without one, from
//! the table of recent misses. Leases let one client call the model while others wait.

mod clock;
mod fence;
mod fence_key;
mod history;
mod leases;
mod misses;
mod ticket;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use self::clock::ClockOffsets;
pub use self::fence::{Fence, FenceFormat2, Freshness, SavedFence};
use self::fence_key::FenceKey;
pub use self::fence_key::InvalidationRecord;
pub use self::history::EpochHistory;
pub use self::leases::{InheritedFields, LeaseOptions, LeaseRequest, LeaseTable, SemanticKey, WaiterId};
use self::misses::MissKey;
pub use self::misses::{MissTable, MissTimestamps};
pub use self::ticket::{LeaseId, Ticket, TicketArgument};
use super::query::PreparedQuery;
use super::store::{GroupNames, compute_folded_digest};
use super::time::{EntryId, LogicalTimestamp, Timestamp};
use crate::text::Digest;

/// What the staleness decision needs to know about the answer in a PUT.
pub struct PendingAnswer<'a> {
    pub query: &'a PreparedQuery<'a>,
    /// The tags that the entry would have, including inherited ones.
    pub tags: &'a [&'a [u8]],
    pub group: GroupNames<'a>,
    /// False if the inherited tags are unknown, so that an invalidation could miss the entry.
    pub has_all_tags: bool,
    pub ticket: &'a TicketArgument,
    /// The recent misses for the question, which replace a missing ticket.
    pub misses: MissTimestamps,
    /// The servable entry with the same digest.
    pub replaced_id: Option<EntryId>,
}

impl PendingAnswer<'_> {
    /// Returns every key by which an invalidation could select the answer, in the order that the fence requires.
    fn collect_fence_keys(&self) -> Vec<FenceKey> {
        let PreparedQuery { question, digest, scope, .. } = self.query;
        let mut keys = vec![FenceKey::from_question(question)];
        keys.extend(scope.iter_encoded_pairs().map(FenceKey::from_scope_pair));
        keys.extend(self.tags.iter().copied().map(FenceKey::from_tag));
        keys.extend(self.group.iter().map(FenceKey::from_group));
        keys.push(FenceKey::from_digest(*digest));
        if question.has_structure() {
            // In format 1, an invalidation by id recorded this digest.
            keys.push(FenceKey::from_digest(compute_folded_digest(question, scope)));
        }
        keys.extend(self.ticket.as_ticket().and_then(|ticket| ticket.entry_id).map(FenceKey::from_id));
        keys
    }
}

/// The order of the writes and invalidations of one cache.
pub struct Consistency {
    history: EpochHistory,
    fence: Fence,
    clock_offsets: ClockOffsets,
    /// The latest deadline of an evicted entry.
    archive_deadline: Timestamp,
    /// Whether this node started the current epoch. It is not saved, so a restart starts a new epoch.
    is_primary: bool,
}

impl Consistency {
    pub fn new(identity: u64) -> Self {
        Self {
            history: EpochHistory::new(identity),
            fence: Fence::default(),
            clock_offsets: ClockOffsets::default(),
            archive_deadline: Timestamp(0),
            is_primary: false,
        }
    }

    /// Checks whether storing `answer` could undo an invalidation or overwrite a newer entry.
    pub fn check_answer(&self, answer: &PendingAnswer) -> Freshness {
        let check_since = |start| match answer.replaced_id {
            Some(id) if id.as_logical_timestamp() > start => Freshness::Stale,
            _ => self.check_fence(start, answer),
        };
        match answer.ticket {
            _ if !answer.has_all_tags => Freshness::Unknown,
            TicketArgument::Now => Freshness::Current,
            TicketArgument::Ticket(ticket) if self.history.contains_ticket(ticket) => {
                check_since(ticket.last_write)
            }
            TicketArgument::Ticket(_) | TicketArgument::Malformed => Freshness::Unknown,
            TicketArgument::None => {
                let MissTimestamps { recorded, evicted } = answer.misses;
                let since_evicted =
                    evicted.map(|start| self.check_fence(start, answer).min(Freshness::Unknown));
                recorded.map(check_since).max(since_evicted).unwrap_or(Freshness::Current)
            }
        }
    }

    /// Whether the PUT of `answer` closes the miss record of its question.
    pub fn closes_miss(&self, answer: &PendingAnswer, is_stored: bool) -> bool {
        match answer.ticket {
            TicketArgument::None => true,
            // The record stays open if another client's answer to the same miss would be stale.
            TicketArgument::Ticket(_) => {
                is_stored
                    && answer
                        .misses
                        .recorded
                        .is_some_and(|start| self.check_fence(start, answer) == Freshness::Current)
            }
            TicketArgument::Now | TicketArgument::Malformed => false,
        }
    }

    fn check_fence(&self, start: LogicalTimestamp, answer: &PendingAnswer) -> Freshness {
        self.fence.check_answer(start, || answer.collect_fence_keys())
    }

    /// Returns a ticket for an answer that starts now.
    pub fn issue_ticket(&self) -> Ticket {
        self.history.issue_ticket()
    }

    pub fn get_miss_key(&self, digest: Digest) -> MissKey {
        MissKey::new(self.history.get_identity(), digest)
    }

    pub fn has_epoch(&self) -> bool {
        self.history.has_epoch()
    }

    pub fn get_last_write(&self) -> LogicalTimestamp {
        self.history.get_last_write()
    }

    /// Returns the timestamp for a write at `now`, without recording the write.
    pub fn get_next_write(&self, now: Timestamp) -> LogicalTimestamp {
        self.clock_offsets.compute_next_write(self.get_last_write(), now)
    }

    /// Marks this node as the primary. If it was not, returns the id of the epoch that it must commit.
    pub fn become_primary(&mut self, rng: &mut Rng) -> Option<u64> {
        let was_primary = std::mem::replace(&mut self.is_primary, true);
        (!was_primary).then(|| if self.has_epoch() { rng.u64(..) } else { self.history.get_identity() })
    }

    /// Marks this node as a replica, so that its next own write starts a new epoch.
    pub fn become_replica(&mut self) {
        self.is_primary = false;
    }

    pub fn start_epoch(&mut self, epoch_id: u64) {
        self.history.start_epoch(epoch_id);
    }

    /// Records the write that stored the entry `id` at `wall_time`.
    pub fn record_insert(&mut self, id: EntryId, wall_time: Timestamp) {
        if id.as_logical_timestamp() > self.get_last_write() {
            self.clock_offsets.record_write(id.as_logical_timestamp(), wall_time);
        }
        self.history.record_write(id.as_logical_timestamp());
    }

    /// Records that an entry that is valid until `deadline` was evicted, and so may be restored from an archive.
    pub fn record_eviction(&mut self, deadline: Timestamp) {
        self.archive_deadline = self.archive_deadline.max(deadline);
    }

    pub fn record_invalidation(&mut self, record: InvalidationRecord) {
        self.history.record_write(record.timestamp);
        self.fence.add_record(&record);
    }

    /// Records an INVALIDATE ALL at `timestamp`.
    pub fn record_clear(&mut self, timestamp: LogicalTimestamp) {
        self.history.record_write(timestamp);
        self.fence = Fence::from_clear(timestamp);
    }

    pub fn trim_fence(&mut self, row_count: usize) {
        self.fence.trim_rows(row_count);
    }

    /// Returns the time until which an archive may hold an entry of this cache.
    pub fn get_archive_deadline(&self) -> Timestamp {
        self.archive_deadline
    }

    /// Returns the wall-clock time of the write at `timestamp`.
    #[inline]
    pub fn to_wall_time(&self, timestamp: LogicalTimestamp) -> Timestamp {
        self.clock_offsets.to_wall_time(timestamp)
    }

    pub fn get_history(&self) -> &EpochHistory {
        &self.history
    }

    pub fn get_fence(&self) -> &Fence {
        &self.fence
    }

    pub fn to_saved(&self) -> SavedConsistency {
        SavedConsistency {
            history: self.history.clone(),
            fence: self.fence.to_saved(),
            clock_offsets: self.clock_offsets.clone(),
            archive_deadline: self.archive_deadline,
        }
    }

    /// Replaces the saved state with that of a header.
    pub fn restore_state(
        &mut self,
        SavedConsistency { history, fence, clock_offsets, archive_deadline }: SavedConsistency,
    ) {
        *self = Self { history, fence: Fence::from_saved(fence), clock_offsets, archive_deadline, ..*self };
    }

    pub fn memory_usage(&self) -> usize {
        self.history.memory_usage() + self.fence.memory_usage() + self.clock_offsets.memory_usage()
    }
}

/// The saved fields of [`Consistency`].
#[derive(Serialize, Deserialize)]
pub struct SavedConsistency {
    pub history: EpochHistory,
    pub fence: SavedFence,
    pub clock_offsets: ClockOffsets,
    pub archive_deadline: Timestamp,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::query::Query;

    const IDENTITY: u64 = 7;

    /// Returns the state of a cache whose last write is at timestamp 10.
    fn create_consistency() -> Consistency {
        let mut consistency = Consistency::new(IDENTITY);
        consistency.start_epoch(IDENTITY);
        consistency.record_insert(EntryId(10), Timestamp(10));
        consistency
    }

    fn invalidate_tag(consistency: &mut Consistency, tag: &[u8], timestamp: u64) {
        let (timestamp, any_of) = (LogicalTimestamp(timestamp), vec![FenceKey::from_tag(tag)]);
        consistency.record_invalidation(InvalidationRecord { timestamp, any_of, all_of: Vec::new() });
    }

    /// Calls `check` with an answer that has the tag `prices`.
    fn with_answer(ticket: TicketArgument, check: impl FnOnce(PendingAnswer) -> bool) -> bool {
        let query = Query { question: "opening hours".into(), ..Query::default() };
        check(PendingAnswer {
            query: &PreparedQuery::new(&query),
            tags: &[b"prices"],
            group: GroupNames::default(),
            has_all_tags: true,
            ticket: &ticket,
            misses: MissTimestamps::default(),
            replaced_id: None,
        })
    }

    fn is_stale(consistency: &Consistency, answer: &PendingAnswer) -> bool {
        consistency.check_answer(answer) != Freshness::Current
    }

    fn is_ticket_stale(consistency: &Consistency, ticket: Ticket) -> bool {
        with_answer(TicketArgument::Ticket(ticket), |answer| is_stale(consistency, &answer))
    }

    #[test]
    fn ticket_is_stale_only_after_matching_invalidation() {
        let mut consistency = create_consistency();
        let ticket = consistency.issue_ticket();
        invalidate_tag(&mut consistency, b"shipping", 20);
        assert!(!is_ticket_stale(&consistency, ticket));
        invalidate_tag(&mut consistency, b"prices", 30);
        assert!(is_ticket_stale(&consistency, ticket));
        assert!(!is_ticket_stale(&consistency, consistency.issue_ticket()));
    }

    #[test]
    fn ticket_stays_stale_after_fence_trims_its_invalidation() {
        let mut consistency = create_consistency();
        let ticket = consistency.issue_ticket();
        invalidate_tag(&mut consistency, b"prices", 20);
        consistency.trim_fence(1);
        assert!(is_ticket_stale(&consistency, ticket));
    }

    #[test]
    fn ticket_is_stale_after_clear() {
        let mut consistency = create_consistency();
        let ticket = consistency.issue_ticket();
        consistency.record_clear(LogicalTimestamp(20));
        assert!(is_ticket_stale(&consistency, ticket));
    }

    #[test]
    fn ticket_is_stale_if_failover_lost_a_write_that_it_observed() {
        let (mut primary, mut replica) = (create_consistency(), create_consistency());
        let replicated_ticket = primary.issue_ticket();
        primary.record_insert(EntryId(20), Timestamp(20));
        replica.start_epoch(IDENTITY + 1);
        replica.record_insert(EntryId(30), Timestamp(30));
        assert!(!is_ticket_stale(&replica, replicated_ticket));
        assert!(is_ticket_stale(&replica, primary.issue_ticket()));
    }

    #[test]
    fn answer_is_stale_if_replaced_entry_is_newer() {
        let consistency = create_consistency();
        let is_stale_replacing = |id| {
            with_answer(TicketArgument::Ticket(consistency.issue_ticket()), |answer| {
                is_stale(&consistency, &PendingAnswer { replaced_id: Some(EntryId(id)), ..answer })
            })
        };
        assert_eq!([10, 11].map(is_stale_replacing), [false, true]);
    }

    #[test]
    fn answer_without_ticket_starts_at_recorded_or_evicted_miss() {
        let mut consistency = create_consistency();
        invalidate_tag(&mut consistency, b"prices", 20);
        let start = Some(LogicalTimestamp(10));
        let is_stale_with = |(recorded, evicted)| {
            let misses = MissTimestamps { recorded, evicted };
            with_answer(TicketArgument::None, |answer| {
                is_stale(&consistency, &PendingAnswer { misses, ..answer })
            })
        };
        assert_eq!([(None, None), (start, None), (None, start)].map(is_stale_with), [false, true, true]);
    }

    #[test]
    fn answer_with_unknown_tags_is_stale() {
        let consistency = create_consistency();
        assert!(with_answer(TicketArgument::Now, |answer| {
            is_stale(&consistency, &PendingAnswer { has_all_tags: false, ..answer })
        }));
    }

    #[test]
    fn ticket_does_not_close_miss_that_precedes_invalidation() {
        let mut consistency = create_consistency();
        invalidate_tag(&mut consistency, b"prices", 20);
        let closes_miss_at = |timestamp| {
            let misses = MissTimestamps { recorded: Some(LogicalTimestamp(timestamp)), evicted: None };
            with_answer(TicketArgument::Ticket(consistency.issue_ticket()), |answer| {
                consistency.closes_miss(&PendingAnswer { misses, ..answer }, true)
            })
        };
        assert_eq!([10, 20].map(closes_miss_at), [false, true]);
    }

    #[test]
    fn writes_keep_wall_time_after_clock_is_set_back() {
        let (mut consistency, seconds) = (create_consistency(), |count: u64| Timestamp(count * 1_000_000));
        let times = [seconds(50), seconds(9000), seconds(60), seconds(70)];
        let timestamps = times.map(|now| {
            let timestamp = consistency.get_next_write(now);
            consistency.record_insert(EntryId(timestamp.0), now);
            timestamp
        });
        assert!(timestamps.is_sorted());
        assert_eq!(timestamps.map(|timestamp| consistency.to_wall_time(timestamp)), times);
    }

    #[test]
    fn become_primary_returns_one_epoch_per_promotion() {
        let (mut consistency, mut rng) = (Consistency::new(IDENTITY), Rng::with_seed(1));
        assert_eq!(consistency.become_primary(&mut rng), Some(IDENTITY));
        consistency.start_epoch(IDENTITY);
        assert_eq!(consistency.become_primary(&mut rng), None);
        consistency.become_replica();
        assert!(consistency.become_primary(&mut rng).is_some_and(|epoch_id| epoch_id != IDENTITY));
    }
}
