//! GET: prepares the query, finds a match in the exact, alias or semantic layer, and records the result.

use crate::base::{Score, Slot};
use crate::cache::consistency::Ticket;
use crate::cache::context::OperationContext;
use crate::cache::embedding::{Embedding, RawVector};
use crate::cache::error::{CacheError, Result};
use crate::cache::outcome::{Hit, Layer, LookupResult, Outcome};
use crate::cache::query::{PreparedQuery, Query};
use crate::cache::stats::Counter;
use crate::cache::store::Alias;
use crate::cache::time::Timestamp;
use crate::cache::{Cache, limits};
use crate::index::prefetch;
use crate::matching::{AuditSample, Logit, MIN_AUDIT_SCORE, MissReason};

/// How much of an answer is prefetched for the reply.
const PREFETCH_BYTES: usize = 1024;

impl Cache {
    /// Looks up the answer to `query`, and records the hit or miss.
    pub fn get(&mut self, query: &Query, context: &mut OperationContext) -> Result<Outcome> {
        let mut query = self.prepare_query(query)?;
        let result = self.find_match(&mut query, context.now);
        // Clients first try without a vector, and compute one only after a miss.
        let expects_retry = query.vector.is_none();
        self.record_lookup(&query, &result, expects_retry, context);
        Ok(result.outcome)
    }

    /// As [`Self::get`], for a client that calls the model regardless. Only the shadow counters change.
    pub fn get_in_shadow(&mut self, query: &Query, context: &mut OperationContext) -> Result<Outcome> {
        let mut query = self.prepare_query(query)?;
        let result = self.find_match(&mut query, context.now);
        match result.outcome {
            Outcome::Hit(hit) => {
                self.add_to_counter(Counter::ShadowHits, 1, context);
                self.add_to_counter(
                    Counter::ShadowTokens,
                    self.store.get_entry(hit.slot).cost.into(),
                    context,
                );
            }
            Outcome::Miss(reason) => {
                self.add_to_counter(Counter::ShadowMisses, (reason != MissReason::NoVector).into(), context);
                self.open_miss_record(&query, None, context);
            }
        }
        self.record_candidate(&query, &result, context);
        Ok(result.outcome)
    }

    /// Records a miss without a lookup, for a client that replaces the answer to `query`.
    pub fn force_miss(&mut self, query: &Query, context: &mut OperationContext) -> Result<Outcome> {
        let query = self.prepare_query(query)?;
        self.record_miss(&query, MissReason::Forced, false, context);
        Ok(Outcome::Miss(MissReason::Forced))
    }

    /// Normalizes the question, and checks `query` against the settings and the vector schema.
    #[inline]
    pub(super) fn prepare_query<'a>(&self, query: &'a Query) -> Result<PreparedQuery<'a>> {
        let prepared = PreparedQuery::new(query);
        if prepared.question.is_blank() {
            return Err(CacheError::EmptyQuestion);
        }
        let required_names = &self.config.get_settings().required_scope_names;
        if let Some(name) = required_names.iter().find(|name| !query.scope.has_name(name)) {
            return Err(CacheError::MissingScopeName { name: name.clone() });
        }
        if let Some(widest_scope) = query.fallback.as_ref().and_then(|fallback| fallback.scopes.last())
            && let Some(name) = required_names.iter().find(|name| !widest_scope.has_name(name))
        {
            return Err(CacheError::RequiredScopeNameDropped { name: name.clone() });
        }
        if let Some(embedding) = &query.embedding {
            self.schema.check_embedding(embedding)?;
        }
        Ok(prepared)
    }

    /// Searches the full scope and then each fallback scope, and leaves `query` at the scope that answered, or else
    /// at the full scope. It does not change the cache, so GET, FETCH and EXPLAIN share it.
    #[inline]
    pub(super) fn find_match(&self, query: &mut PreparedQuery, now: Timestamp) -> LookupResult {
        let mut result = self.find_match_in_scope(query, now);
        let Some(fallback) = query.fallback else { return result };
        let mut level = 0;
        // A sampled lookup must reach the model, so it stops at the scope that would have answered.
        while matches!(result.outcome, Outcome::Miss(reason) if reason != MissReason::Verify)
            && level < fallback.scopes.len()
            && query.question.get_raw().len() <= limits::MAX_FALLBACK_QUESTION_BYTES
            && !query.question.is_personal()
        {
            level += 1;
            query.set_fallback_level(level);
            let wider_result = self.find_match_in_scope(query, now);
            if wider_result.outcome != Outcome::Miss(MissReason::NoMatch) || result.candidate.is_none() {
                result = LookupResult { fallback_level: level as u8, ..wider_result };
            }
        }
        match &mut result.outcome {
            Outcome::Hit(hit) => hit.fallback_level = Some(level as u8),
            Outcome::Miss(_) => query.set_fallback_level(0),
        }
        result
    }

    /// Tries each layer in order.
    #[inline]
    fn find_match_in_scope(&self, query: &PreparedQuery, now: Timestamp) -> LookupResult {
        let is_allowed = |slot| query.allows_entry(self.store.get_entry(slot));
        if let Some(slot) =
            self.store.find_servable_by_digest(query.digest, now).filter(|&slot| is_allowed(slot))
        {
            return Outcome::Hit(Hit::new(slot, Layer::Exact, Score(1.0))).into();
        }
        if let Some(hit) = self.find_alias_match(query, now).filter(|hit| is_allowed(hit.slot)) {
            return Outcome::Hit(hit).into();
        }
        self.find_semantic_match(query, now)
    }

    fn find_alias_match(&self, query: &PreparedQuery, now: Timestamp) -> Option<Hit> {
        let alias = self.store.get_aliases().get(query.digest)?;
        let slot = self.store.find_servable_by_digest(alias.entry_digest, now)?;
        let rules = self.get_match_rules();
        let is_unchanged = alias.rules_hash == rules.compute_hash(query);
        // A decision among groups cannot be repeated without the vector, so the client is asked for one.
        let is_valid = if self.store.get_group_id(slot).is_none() {
            is_unchanged || rules.verify_eligible_match(query, self.get_question(slot), alias.score).is_ok()
        } else {
            is_unchanged && alias.group_logit.is_none_or(|logit| rules.accepts_group_logit(logit))
        };
        is_valid.then_some(Hit::new(slot, Layer::Alias, alias.score))
    }

    /// Records `result`: updates heat and counters, and adds an alias, audit sample or miss record.
    /// `expects_retry` is true if the client is likely to repeat the lookup with a vector after a miss.
    #[inline]
    pub(super) fn record_lookup(
        &mut self,
        query: &PreparedQuery,
        result: &LookupResult,
        expects_retry: bool,
        context: &mut OperationContext,
    ) {
        // A retry replaces the miss of the first attempt in the counters, so that the two count as one lookup.
        if !expects_retry
            && let Some(reason) = context
                .shared
                .misses
                .take_pending_retry(self.consistency.get_miss_key(query.full_digest), context.now)
        {
            self.add_to_counter(Counter::Miss(reason), -1, context);
        }
        match result.outcome {
            Outcome::Hit(hit) => {
                // The reply is written next, and the answer is rarely in the CPU cache.
                let answer = self.get_answer(hit.slot);
                prefetch(&answer[..answer.len().min(PREFETCH_BYTES)]);
                self.record_hits(hit.slot, 1, Counter::Hit(hit.layer), context);
                match hit.layer {
                    Layer::Exact => {}
                    Layer::Alias => self
                        .store
                        .set_alias_rules_hash(query.digest, self.get_match_rules().compute_hash(query)),
                    Layer::Semantic => self.add_alias(query, hit, result.group_logit, context),
                }
            }
            Outcome::Miss(reason) => self.record_miss(query, reason, expects_retry, context),
        }
        self.record_candidate(query, result, context);
    }

    /// Passes the best semantic candidate, if any, to the collision monitor, the audit log and the judge.
    #[inline]
    fn record_candidate(
        &mut self,
        query: &PreparedQuery,
        result: &LookupResult,
        context: &mut OperationContext,
    ) {
        if let Some((slot, score)) = result.candidate {
            let stored_question = self.store.get_entry(slot).get_question();
            self.validator.record_candidate(
                self.config.get_match_policy(),
                &query.question,
                stored_question,
                score,
            );
            self.add_audit_sample(query, slot, score, matches!(result.outcome, Outcome::Hit(_)));
            if let Outcome::Hit(hit) = result.outcome {
                self.queue_sampled_hit(query, hit, context);
            }
        }
    }

    /// Adds `hit_count` hits to the entry in `slot` and to `counter`.
    #[inline]
    pub(super) fn record_hits(
        &mut self,
        slot: Slot,
        hit_count: u32,
        counter: Counter,
        context: &mut OperationContext,
    ) {
        self.store.update_entry(slot, |entry| self.eviction.record_hits(entry, hit_count, context.now));
        let tokens_saved = i64::from(self.store.get_entry(slot).cost).saturating_mul(hit_count.into());
        self.add_to_counter(counter, hit_count.into(), context);
        self.add_to_counter(Counter::TokensSaved, tokens_saved, context);
    }

    fn record_miss(
        &mut self,
        query: &PreparedQuery,
        reason: MissReason,
        expects_retry: bool,
        context: &mut OperationContext,
    ) {
        // A cache that does not exist loses its counters after the command, so a retry could not subtract this miss.
        if self.exists() || !expects_retry {
            self.add_to_counter(Counter::Miss(reason), 1, context);
        }
        self.open_miss_record(query, (self.exists() && expects_retry).then_some(reason), context);
    }

    /// Records when an answer to `query` may have been started. `counted_reason` is given for a miss that a retry
    /// subtracts from its counter.
    fn open_miss_record(
        &mut self,
        query: &PreparedQuery,
        counted_reason: Option<MissReason>,
        context: &mut OperationContext,
    ) {
        self.record_use(context.now);
        context.shared.misses.record_miss(
            self.consistency.get_miss_key(query.digest),
            self.consistency.get_last_write(),
            counted_reason,
            context.now,
            self.config.get_settings().lease_duration,
        );
    }

    /// Adds an alias for a semantic hit. If auxiliary memory is full, it replaces a random alias.
    fn add_alias(
        &mut self,
        query: &PreparedQuery,
        hit: Hit,
        group_logit: Option<Logit>,
        context: &mut OperationContext,
    ) {
        if !self.get_budget().has_auxiliary_capacity(&self.measure_usage()) {
            let Some(last_index) = self.store.get_aliases().len().checked_sub(1) else { return };
            self.store.remove_alias_at(context.shared.rng.usize(..=last_index));
        }
        let alias = Alias {
            digest: query.digest,
            entry_digest: self.store.get_entry(hit.slot).digest,
            score: hit.score,
            group_logit,
            rules_hash: self.get_match_rules().compute_hash(query),
        };
        self.store.add_alias(hit.slot, alias, &query.question);
    }

    /// Adds the candidate in `slot` to the audit log, unless it missed with a low score or the question is private.
    fn add_audit_sample(&mut self, query: &PreparedQuery, slot: Slot, score: Score, is_served: bool) {
        if (is_served || score >= MIN_AUDIT_SCORE)
            && !query.full_scope.is_private()
            && !query.question.is_personal()
        {
            let entry = self.store.get_entry(slot).digest;
            let sample = AuditSample {
                asked: query.question.get_raw().into(),
                entry_digest: entry,
                score,
                was_served: is_served,
            };
            let (budget, usage) = (self.get_budget(), self.measure_usage());
            let may_grow = self.audit_log.can_grow_within(budget.get_audit_limit(&usage))
                && budget.has_auxiliary_capacity(&usage);
            self.audit_log.add_sample(sample, may_grow);
        }
    }

    /// Converts the vector argument of a request. The cache's dimension is used to detect a float64 blob.
    pub fn parse_embedding<'a>(
        &self,
        raw_vector: &RawVector,
        embedder: Option<&'a [u8]>,
    ) -> Result<Embedding<'a>> {
        Ok(Embedding { vector: self.schema.parse_vector(raw_vector)?, embedder: embedder.map(Into::into) })
    }

    /// Returns a ticket for an answer that starts now.
    pub fn issue_ticket(&self) -> Ticket {
        self.consistency.issue_ticket()
    }
}
