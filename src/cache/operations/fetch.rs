//! FETCH: a lookup that also decides which client calls the model.

use std::cell::LazyCell;
use std::time::Duration;

use crate::cache::Cache;
use crate::cache::consistency::{
    InheritedFields, LeaseId, LeaseOptions, LeaseRequest, LeaseTable, SemanticKey, Ticket,
};
use crate::cache::context::OperationContext;
use crate::cache::error::Result;
use crate::cache::outcome::{Hit, Outcome};
use crate::cache::query::{PreparedQuery, Query};
use crate::cache::scope::Scope;
use crate::cache::store::{Entry, EntryFlags};
use crate::cache::time::Timestamp;
use crate::matching::MissReason;
use crate::text::Question;

/// The minimum time between two offers to refresh one entry.
const MIN_REFRESH_BACKOFF: Duration = Duration::from_secs(1);

/// The result of a FETCH.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FetchOutcome {
    /// Has a ticket if this client should refresh the entry.
    Hit(Hit, Option<Ticket>),
    /// This client should call the model, and pass the ticket to its PUT.
    Miss(MissReason, Ticket),
    /// Another client holds this lease. The lookup has not been counted.
    Wait(LeaseId),
}

impl Cache {
    /// Looks up `query`. On a miss, or a hit that is due for a refresh, it grants a lease unless another client
    /// holds one.
    pub fn fetch(
        &mut self,
        query: &Query,
        options: LeaseOptions,
        leases: &mut LeaseTable,
        context: &mut OperationContext,
    ) -> Result<FetchOutcome> {
        let now = context.now;
        let mut query = self.prepare_query(query)?;
        let result = self.find_match(&mut query, now);
        let request = LeaseRequest {
            digest: query.digest,
            deadline: now + options.duration.unwrap_or(self.config.get_settings().lease_duration),
            holder: options.holder,
            semantic_key: None,
            inherited_fields: None,
        };
        let outcome = match result.outcome {
            Outcome::Hit(hit) => {
                FetchOutcome::Hit(hit, self.grant_refresh_lease(hit, query.scope, request, leases, context))
            }
            // A PUT would be declined, so other clients have no answer to wait for.
            Outcome::Miss(reason @ MissReason::Personal) => FetchOutcome::Miss(reason, self.issue_ticket()),
            Outcome::Miss(reason) => match self.grant_miss_lease(&query, reason, request, leases, context) {
                Ok(lease_id) => FetchOutcome::Miss(reason, Ticket { lease_id, ..self.issue_ticket() }),
                Err(awaited_lease) => return Ok(FetchOutcome::Wait(awaited_lease)),
            },
        };
        self.record_lookup(&query, &result, false, context);
        Ok(outcome)
    }

    /// Returns the lease that this client holds, or `None` if the table is full. Returns `Err` with the lease of
    /// another client whose answer would serve `query`.
    fn grant_miss_lease(
        &self,
        query: &PreparedQuery,
        reason: MissReason,
        request: LeaseRequest,
        leases: &mut LeaseTable,
        context: &mut OperationContext,
    ) -> std::result::Result<Option<LeaseId>, LeaseId> {
        if let Some(lease_id) = leases.renew_by_holder(request.digest, request.holder, request.deadline) {
            return Ok(Some(lease_id));
        }
        let is_semantic = self.get_match_rules().check_eligibility(query).is_ok();
        let may_share = is_semantic && reason != MissReason::Verify;
        let find_semantic_lease = || may_share.then(|| self.find_shared_lease(query, leases, context.now))?;
        if let Some(lease_id) = leases.find_by_digest(query.digest, context.now).or_else(find_semantic_lease)
        {
            return Err(lease_id);
        }
        let (question, scope) = (query.question.get_raw(), query.scope);
        let semantic_key =
            query.vector.filter(|_| is_semantic).map(|vector| SemanticKey { question, scope, vector });
        Ok(leases.grant_lease(LeaseRequest { semantic_key, ..request }, context.shared.rng.u64(..)))
    }

    /// Returns the lease of another question whose answer `query` would hit.
    fn find_shared_lease(
        &self,
        query: &PreparedQuery,
        leases: &LeaseTable,
        now: Timestamp,
    ) -> Option<LeaseId> {
        let (rules, vector, are_groups_active) =
            (self.get_match_rules(), query.vector?, self.are_groups_active());
        let neighbors = LazyCell::new(|| self.search_neighbors(query, vector, true, now));
        let would_hit = |question: &str, score| {
            let prediction =
                are_groups_active.then(|| self.predict_hit_after_lease(query, &neighbors, (question, score)));
            prediction.flatten().unwrap_or_else(|| rules.verify_match(query, question, score).is_ok())
        };
        leases.find_semantic_match(query, self.get_search_floor(query, are_groups_active), would_hit, now)
    }

    /// Returns a ticket to refresh the entry of `hit`, if that is due and no other client holds a lease for it.
    fn grant_refresh_lease(
        &mut self,
        hit: Hit,
        scope: &Scope,
        request: LeaseRequest,
        leases: &mut LeaseTable,
        context: &mut OperationContext,
    ) -> Option<Ticket> {
        let (entry, now) = (self.store.get_entry(hit.slot), context.now);
        let ticket = Ticket { entry_id: Some(entry.id), ..self.issue_ticket() };
        if let Some(lease_id) = leases.renew_by_holder(entry.digest, request.holder, request.deadline) {
            return Some(Ticket { lease_id: Some(lease_id), ..ticket });
        }
        self.get_time_until_refresh(hit, Some(leases), now).filter(Duration::is_zero)?;
        let vector = self.store.get_vector(hit.slot);
        let request = LeaseRequest {
            digest: entry.digest,
            semantic_key: vector.as_ref().map(|vector| SemanticKey {
                question: entry.get_question(),
                scope,
                vector,
            }),
            inherited_fields: Some(InheritedFields::from_entry(&self.store, hit.slot)),
            ..request
        };
        let lease_id = leases.grant_lease(request, context.shared.rng.u64(..))?;
        // A refresh that succeeds replaces the entry, so this delay applies only after one that fails.
        let min_offset = now.duration_since(self.get_refresh_start(entry)) + MIN_REFRESH_BACKOFF;
        let exponent = (min_offset.as_secs_f64().ceil() as u64).next_power_of_two().ilog2() as u8 + 1;
        self.store.update_entry(hit.slot, |entry| entry.refresh_backoff_exponent = exponent);
        Some(Ticket { lease_id: Some(lease_id), ..ticket })
    }

    /// Returns the time until FETCH requests a refresh of the entry of `hit`. Returns `None` if it never will, or if
    /// `leases` shows a refresh in progress.
    pub fn get_time_until_refresh(
        &self,
        hit: Hit,
        leases: Option<&LeaseTable>,
        now: Timestamp,
    ) -> Option<Duration> {
        let (entry, settings) = (self.store.get_entry(hit.slot), self.config.get_settings());
        // The client's model call would see what the dropped pairs stand for, so it cannot refresh a wider scope.
        if entry.deadline == Timestamp::NEVER
            || entry.has_flag(EntryFlags::FIXED_DEADLINE)
            || settings.refresh_ahead == 0.0
            || hit.fallback_level.is_some_and(|level| level > 0)
        {
            return None;
        }
        let refresh_start = self.get_refresh_start(entry);
        if now < refresh_start && entry.refresh_backoff_exponent == 0 {
            return Some(refresh_start.duration_since(now));
        }
        let offer_time = refresh_start + Duration::from_secs(1 << entry.refresh_backoff_exponent >> 1);
        let is_leased = leases.is_some_and(|leases| leases.find_by_digest(entry.digest, now).is_some());
        // The PUT of a refreshed personal answer would be declined.
        let is_personal = || {
            settings.rejects_personal_in(&self.store.get_scope(hit.slot))
                && Question::new(entry.get_question()).is_personal()
        };
        (offer_time < entry.deadline && !is_leased && !is_personal()).then(|| offer_time.duration_since(now))
    }

    /// Returns the start of the final `refresh-ahead` fraction of the lifetime of `entry`.
    fn get_refresh_start(&self, entry: &Entry) -> Timestamp {
        let lifetime = entry.deadline.duration_since(self.get_creation_time(entry.id));
        entry.deadline - lifetime.mul_f64(self.config.get_settings().refresh_ahead)
    }

    /// Returns the `wait` setting: how long FETCH blocks on a lease unless the request gives a timeout.
    pub fn get_default_wait(&self) -> Duration {
        self.config.get_settings().wait_timeout
    }
}
