//! EXPLAIN: repeats a lookup without recording it, and reports each step of the decision.

use super::semantic::GroupMatch;
use crate::base::{Score, Slot};
use crate::cache::Cache;
use crate::cache::error::Result;
use crate::cache::outcome::{Hit, Layer, LookupResult, Outcome};
use crate::cache::query::{PreparedQuery, Query};
use crate::cache::store::compute_folded_digest;
use crate::cache::time::Timestamp;
use crate::matching::{GroupEvidence, MissReason};
use crate::text::Digest;

const MAX_EXPLAINED_CANDIDATES: usize = 64;

/// The result of an EXPLAIN.
pub struct Explanation {
    /// The normalized question.
    pub normalized: String,
    /// The digest in the scope that the client sent.
    pub digest: Digest,
    /// The same, with letter case and whitespace folded.
    pub folded_digest: Digest,
    /// Whether the question is personal.
    pub is_personal: bool,
    /// What a GET would reply.
    pub outcome: Outcome,
    /// A member of the best group among the neighbors, and the evidence for that group.
    pub group_evidence: Option<(Slot, GroupEvidence)>,
    /// Each candidate with its score and, if it would be rejected, the reason.
    pub candidates: Vec<(Slot, Score, Option<MissReason>)>,
}

impl Cache {
    /// Explains `query`, and lists up to `max_count` candidates: its exact or alias match, if any, and then the
    /// nearest entries regardless of their score. The entry that it hits is always among them.
    pub fn explain(&self, query: &Query, max_count: usize, now: Timestamp) -> Result<Explanation> {
        let (mut query, max_count) = (self.prepare_query(query)?, max_count.min(MAX_EXPLAINED_CANDIDATES));
        let result = self.find_match(&mut query, now);
        query.set_fallback_level(result.fallback_level.into());
        let hit = match result.outcome {
            Outcome::Hit(hit) => Some((hit.slot, hit.score, None)),
            Outcome::Miss(_) => None,
        };
        let is_allowed = |entry: &_| query.allows_entry(entry);
        let search_nearest =
            |vector| self.store.search_nearest(query.scope, vector, Score(-1.0), max_count, now, is_allowed);
        let direct_hit =
            hit.filter(|_| !matches!(result.outcome, Outcome::Hit(Hit { layer: Layer::Semantic, .. })));
        let explain_candidate = |(slot, score)| match hit {
            Some((hit_slot, ..)) if hit_slot == slot => direct_hit.is_none().then_some((slot, score, None)),
            _ => Some((slot, score, self.find_rejection(&query, (slot, score), &result))),
        };
        let nearest = query.vector.into_iter().flat_map(search_nearest).filter_map(explain_candidate);
        let mut candidates: Vec<_> = direct_hit.into_iter().chain(nearest).take(max_count).collect();
        if let Some(hit) = hit.filter(|hit| !candidates.contains(hit)) {
            candidates.truncate(max_count.saturating_sub(1));
            candidates.push(hit);
        }
        Ok(Explanation {
            normalized: query.question.get_normalized().to_owned(),
            digest: query.full_digest,
            folded_digest: if query.question.has_structure() {
                compute_folded_digest(&query.question, query.full_scope)
            } else {
                query.full_digest
            },
            is_personal: query.question.is_personal(),
            outcome: result.outcome,
            group_evidence: self.explain_groups(&query, now),
            candidates,
        })
    }

    /// Returns why a candidate that is not served would be rejected, or `None` if it could have been served too.
    fn find_rejection(
        &self,
        query: &PreparedQuery,
        (slot, score): (Slot, Score),
        result: &LookupResult,
    ) -> Option<MissReason> {
        let rejection =
            self.get_match_rules().verify_eligible_match(query, self.get_question(slot), score).err();
        let group = self.store.get_group_id(slot);
        match result.outcome {
            Outcome::Miss(reason) if result.candidate.is_some_and(|(best_slot, _)| best_slot == slot) => {
                Some(reason)
            }
            Outcome::Miss(reason) => rejection.or(Some(reason)),
            Outcome::Hit(hit)
                if result.group_logit.is_some() && group != self.store.get_group_id(hit.slot) =>
            {
                rejection.or(Some(MissReason::Ambiguous))
            }
            Outcome::Hit(_) => rejection,
        }
    }

    fn explain_groups(&self, query: &PreparedQuery, now: Timestamp) -> Option<(Slot, GroupEvidence)> {
        let vector = query.vector.filter(|_| self.store.get_totals().grouped_count > 0)?;
        let neighbors = self.search_neighbors(query, vector, true, now);
        let GroupMatch { neighborhood, candidate } =
            self.find_group_candidate(query, self.build_neighborhood(&neighbors)?, &neighbors, None);
        let policy = self.config.get_match_policy();
        let evidence = self.validator.explain_group_match(policy, &neighborhood, candidate.as_ref().ok());
        Some((neighbors[neighborhood.get_leader_index()].0, evidence))
    }
}
