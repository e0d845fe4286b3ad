//! PUT: decides whether to store an answer, commits the entry, and ends the miss and lease that it answers.

use std::time::Duration;

use serde_bytes::Bytes;
use strum::IntoStaticStr;

use crate::base::{Score, Slot};
use crate::cache::config::Settings;
use crate::cache::consistency::{
    Freshness, InheritedFields, LeaseTable, PendingAnswer, Ticket, TicketArgument,
};
use crate::cache::context::OperationContext;
use crate::cache::error::Result;
use crate::cache::eviction::{CacheUsage, estimate_entry_bytes};
use crate::cache::format::{Effect, EntryInsert};
use crate::cache::heat::Heat;
use crate::cache::query::{PreparedQuery, Query};
use crate::cache::stats::Counter;
use crate::cache::store::{EntryFlags, EntryRecord, GroupNames, Store};
use crate::cache::time::{EntryId, Timestamp};
use crate::cache::{Cache, limits};
use crate::index::Vector;
use crate::text::{contains_private_number, is_personal_exchange};

/// The arguments of a PUT.
#[derive(Debug, Default)]
pub struct PutRequest<'a> {
    pub query: Query<'a>,
    pub answer: &'a [u8],
    /// Must have no duplicates.
    pub tags: Vec<&'a [u8]>,
    pub group: Option<&'a [u8]>,
    pub expiry: Expiry,
    /// The `NX` option.
    pub only_if_absent: bool,
    /// The `SHARED` option: the client asserts that the answer is not personal.
    pub is_shared: bool,
    /// The number of tokens that one hit saves.
    pub cost: Option<u32>,
    pub ticket: TicketArgument,
}

/// When a new entry expires.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Expiry {
    /// After the cache's `ttl`, with jitter, and limited by `live-ttl` and `empty-ttl`.
    #[default]
    Default,
    /// As `Default`, with this in place of `ttl`. Zero means no expiry.
    Ttl(Duration),
    /// After exactly this duration.
    After(Duration),
    /// At exactly this time.
    At(Timestamp),
    /// Never, and the entry is not evicted.
    Pinned,
}

/// Why a valid PUT stored nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum DeclineReason {
    /// The PUT has `NX`, and the question has an entry.
    Exists,
    /// The question has a pinned entry, and the PUT has no `PIN`.
    Pinned,
    /// The answer predates an invalidation or the current entry.
    Stale,
    /// The answer cannot be proved current.
    #[strum(serialize = "stale")]
    PossiblyStale,
    /// The entry is large, and the cache is still evicting for an earlier one.
    Full,
    /// The question or answer is personal, and the scope is shared.
    Personal,
}

impl DeclineReason {
    /// Returns the `reason` field of a reply.
    pub fn get_name(self) -> &'static str {
        self.into()
    }
}

type PutOutcome = std::result::Result<EntryId, DeclineReason>;

impl Cache {
    /// Stores the answer in `request` and returns its id, or returns the reason for declining it.
    pub fn put(
        &mut self,
        request: &PutRequest,
        leases: &mut LeaseTable,
        context: &mut OperationContext,
    ) -> Result<PutOutcome> {
        let query = self.prepare_query(&request.query)?;
        self.get_budget().check_answer_size(request.answer.len())?;

        // Combine the request with the entry that it replaces or refreshes.
        let replaced_slot = self.store.find_servable_by_digest(query.digest, context.now);
        let inherited = self.find_inherited_fields(request, &query, replaced_slot, leases);
        let tags = merge_tags(&request.tags, inherited.as_ref().map_or(&[], |fields| &fields.tags));
        let inherited_group = inherited.as_ref().map(InheritedFields::get_group_names).unwrap_or_default();
        let group = match request.group.map(Bytes::new) {
            declared @ Some(_) if declared != inherited_group.declared => {
                GroupNames { declared, assigned: None }
            }
            _ => inherited_group,
        };
        let miss_key = self.consistency.get_miss_key(query.digest);
        let lease_duration = self.config.get_settings().lease_duration;
        let answer = PendingAnswer {
            query: &query,
            tags: &tags,
            group,
            has_all_tags: inherited.is_some(),
            ticket: &request.ticket,
            misses: context.shared.misses.get_timestamps(miss_key, context.now, lease_duration),
            replaced_id: replaced_slot.map(|slot| self.get_id(slot)),
        };

        // Decline or store.
        let ticket = request.ticket.as_ticket();
        let outcome = if let Some(reason) = self.find_decline_reason(request, &answer, replaced_slot) {
            // A replica's ticket for a missing key is in no primary's history. Creating the cache gives the replica
            // an epoch, so that its next tickets are accepted.
            if !self.exists() && ticket.is_some_and(Ticket::is_for_missing_key) {
                self.ensure_epoch(context);
            }
            self.add_to_counter(Counter::Declined, 1, context);
            Err(reason)
        } else {
            let inherited_vector = inherited.as_ref().and_then(|fields| fields.vector.as_ref());
            Ok(self.store_answer(request, &answer, inherited_vector, context)?)
        };

        // End the miss and the lease. A declined PUT with a ticket must not end a lease that another client holds.
        if self.consistency.closes_miss(&answer, outcome.is_ok()) {
            context.shared.misses.close_record(miss_key, context.now);
        }
        if let Some(ticket) = ticket {
            leases.release_by_ticket(ticket);
        }
        if outcome.is_ok() || matches!(request.ticket, TicketArgument::None | TicketArgument::Now) {
            leases.release_by_digest(query.digest);
        }
        Ok(outcome)
    }

    /// Returns the tags, group and vector that the new entry inherits. Returns `None` for a refresh whose entry and lease
    /// are both gone, because its tags are then unknown.
    fn find_inherited_fields(
        &self,
        request: &PutRequest,
        query: &PreparedQuery,
        replaced_slot: Option<Slot>,
        leases: &LeaseTable,
    ) -> Option<InheritedFields> {
        let read_fields = |slot| InheritedFields::from_entry(&self.store, slot);
        let mut inherited = replaced_slot.map(read_fields).unwrap_or_default();
        if !request.tags.is_empty() {
            inherited.tags.clear();
        }
        if let Some(ticket) = request.ticket.as_ticket()
            && let Some(refreshed_id) = ticket.get_refreshed_id()
        {
            let leased_fields = leases.get_inherited_fields(ticket).cloned();
            let refreshed = leased_fields.or_else(|| self.store.find_by_id(refreshed_id).map(read_fields))?;
            if refreshed.digest == Some(query.digest) {
                inherited = refreshed;
                inherited.vector.take_if(|vector| Some(vector.dimension()) != self.schema.get_dimension());
            } else {
                inherited.tags = refreshed.tags;
            }
        }
        Some(inherited)
    }

    fn find_decline_reason(
        &self,
        request: &PutRequest,
        answer: &PendingAnswer,
        replaced_slot: Option<Slot>,
    ) -> Option<DeclineReason> {
        let replaced = replaced_slot.map(|slot| self.store.get_entry(slot));
        let question = &answer.query.question;
        // An archived answer has been accepted before, possibly by a release without the exchange classifier.
        let is_restore = request.ticket.as_ticket().is_some_and(Ticket::is_for_restore);
        let is_personal = || {
            question.is_personal()
                || contains_private_number(request.answer)
                || !is_restore && is_personal_exchange(question, request.answer)
        };
        if request.only_if_absent && replaced.is_some() {
            Some(DeclineReason::Exists)
        } else if request.expiry != Expiry::Pinned
            && replaced.is_some_and(|entry| entry.has_flag(EntryFlags::PINNED))
        {
            Some(DeclineReason::Pinned)
        } else if let freshness @ (Freshness::Stale | Freshness::Unknown) =
            self.consistency.check_answer(answer)
        {
            Some(if freshness == Freshness::Stale {
                DeclineReason::Stale
            } else {
                DeclineReason::PossiblyStale
            })
        } else if self
            .get_budget()
            .is_backlogged(&self.measure_usage(), request.answer.len() + question.get_raw().len())
        {
            Some(DeclineReason::Full)
        } else if !request.is_shared
            && self.config.get_settings().rejects_personal_in(answer.query.scope)
            && is_personal()
        {
            Some(DeclineReason::Personal)
        } else {
            None
        }
    }

    /// Commits the entry, and then evicts others if the cache is over its budget.
    fn store_answer(
        &mut self,
        request: &PutRequest,
        &PendingAnswer { query, tags, group, misses, replaced_id, .. }: &PendingAnswer,
        inherited_vector: Option<&Vector>,
        context: &mut OperationContext,
    ) -> Result<EntryId> {
        let now = context.now;
        let is_semantic = !request.answer.is_empty() && !query.question.may_be_truncated();
        let vector = query.vector.or(inherited_vector).filter(|_| is_semantic);
        let entry_bytes = estimate_entry_bytes(query, request.answer, tags, group, vector);
        let usage_before = self.check_capacity(query, entry_bytes, context)?;

        // Only a PUT that answers a miss is a sample of traffic.
        let follows_miss = replaced_id.is_none()
            && match request.ticket {
                TicketArgument::Ticket(ticket) => ticket.entry_id.is_none(),
                TicketArgument::None => misses.has_record(),
                TicketArgument::Now | TicketArgument::Malformed => false,
            };
        let group_name = request.group.filter(|_| follows_miss && is_semantic);
        let sample = group_name.and_then(|name| self.label_missed_lookup(query, name, now));

        // Expire a predecessor explicitly, so that the new entry inherits nothing from it on any node.
        if let Some(slot) = self.store.find_by_digest(query.digest)
            && !self.store.is_deleted(slot)
            && !self.store.is_servable(slot, now)
        {
            self.commit_effect(Effect::Expire(vec![self.get_id(slot)]), context);
        }
        if is_semantic
            && let Some(embedding) = &request.query.embedding
            && let Some(schema) = self.schema.derive_update(embedding)
        {
            self.commit_effect(Effect::SetSchema(schema), context);
        }

        // Reclaiming may have moved the replaced entry, so it is looked up again.
        let replaced =
            self.store.find_servable_by_digest(query.digest, now).map(|slot| self.store.get_entry(slot));
        let is_protected = match replaced {
            Some(entry) => entry.has_flag(EntryFlags::PROTECTED),
            None => self.eviction.was_recently_removed(query.digest),
        };
        let (deadline, mut flags) = compute_deadline(request, query, self.config.get_settings(), context);
        flags.set(EntryFlags::SHARED, request.is_shared);
        flags.set(EntryFlags::PROTECTED, is_protected);
        let id = EntryId(self.consistency.get_next_write(now).0);
        let record = EntryRecord {
            id,
            question: query.question.get_raw(),
            answer: request.answer,
            scope: query.scope.clone(),
            tags: tags.iter().copied().map(Bytes::new).collect(),
            deadline,
            flags,
            cost: request.cost.or(replaced.map(|entry| entry.cost)).unwrap_or(0),
            hit_count: replaced.map_or(0, |entry| entry.hit_count),
            heat: replaced.map_or(Heat::INITIAL, |entry| self.eviction.get_heat(entry, now)),
        };
        let random_pair_score = vector
            .filter(|_| replaced.is_none())
            .and_then(|vector| score_random_entry(&self.store, vector, context));
        let insert = EntryInsert { record, heat_time: now, vector: vector.cloned(), random_pair_score };
        self.commit_with_query(Effect::Insert(insert), Some(query), context);
        if self.store.find_by_id(id).is_some_and(|slot| self.store.get_group_names(slot) != group) {
            self.commit_effect(Effect::SetGroup(id, group), context);
        }
        self.commit_group_sample(sample, context);
        if follows_miss && group.get_effective().is_none() && !query.scope.is_private() {
            self.queue_new_entry(id, now);
        }
        self.enforce_budget(&usage_before, Some((id, entry_bytes)), context);
        Ok(id)
    }

    /// Fails if eviction cannot make space for an entry of `entry_bytes`. Otherwise returns the current usage.
    fn check_capacity(
        &mut self,
        query: &PreparedQuery,
        entry_bytes: usize,
        context: &OperationContext,
    ) -> Result<CacheUsage> {
        loop {
            let usage = self.measure_usage();
            let replaced_slot =
                if usage.totals.pinned_count > 0 { self.store.find_by_digest(query.digest) } else { None };
            let replaced_pin_bytes = replaced_slot
                .map(|slot| self.store.get_entry(slot))
                .filter(|entry| entry.has_flag(EntryFlags::PINNED))
                .map(|entry| entry.heap_bytes());
            match self.get_budget().check_entry_size(&usage, entry_bytes, replaced_pin_bytes) {
                // Invalidated pinned entries count against the budget until they are reclaimed.
                Err(_) if !context.is_past_deadline() && self.reclaim_deleted(8) => {}
                result => return result.map(|()| usage),
            }
        }
    }
}

/// Returns `given_tags` followed by `inherited_tags`. Over the limit, it drops the inherited tags that were added last,
/// so repeated refreshes keep the tags of the original PUT.
fn merge_tags<'a>(given_tags: &[&'a [u8]], inherited_tags: &'a [Box<[u8]>]) -> Vec<&'a [u8]> {
    let mut tags = given_tags.to_vec();
    tags.extend(inherited_tags.iter().map(|tag| &**tag).filter(|tag| !given_tags.contains(tag)));
    let excess_count = tags.len().saturating_sub(limits::MAX_TAGS.max(given_tags.len()));
    tags.drain(given_tags.len()..given_tags.len() + excess_count);
    tags
}

/// Returns the deadline of a new entry, with the flag that records how it was chosen.
fn compute_deadline(
    request: &PutRequest,
    query: &PreparedQuery,
    settings: &Settings,
    context: &mut OperationContext,
) -> (Timestamp, EntryFlags) {
    let ttl = match request.expiry {
        Expiry::Pinned => return (Timestamp::NEVER, EntryFlags::PINNED),
        Expiry::After(duration) => return (context.now + duration, EntryFlags::FIXED_DEADLINE),
        Expiry::At(deadline) => return (deadline, EntryFlags::FIXED_DEADLINE),
        Expiry::Ttl(ttl) => Some(ttl).filter(|ttl| !ttl.is_zero()),
        Expiry::Default => settings.ttl,
    };
    let is_user_independent = request.is_shared && !query.scope.is_private();
    let is_time_sensitive =
        || query.question.is_live() || !is_user_independent && query.question.is_about_own_records();
    let ttl_limits = [
        settings.live_ttl.filter(|_| is_time_sensitive()),
        settings.empty_ttl.filter(|_| request.answer.is_empty()),
    ];
    let deadline = settings.compute_jittered_deadline(ttl, context.now, &mut context.shared.rng);
    match ttl_limits.into_iter().flatten().min() {
        Some(max_ttl) => (deadline.min(context.now + max_ttl), EntryFlags::CAPPED_TTL),
        None => (deadline, EntryFlags::empty()),
    }
}

/// Returns the cosine between `vector` and a random entry: one sample of how the embedder scores unrelated questions.
fn score_random_entry(store: &Store, vector: &Vector, context: &mut OperationContext) -> Option<Score> {
    let last_index = store.slot_count().checked_sub(1)?;
    store.get_index()?.compute_cosine(Slot::from_index(context.shared.rng.usize(..=last_index)), vector)
}
