//! The semantic layer of a lookup: which of the entries nearest to its vector, if any, is served.

use std::time::Duration;

use smallvec::SmallVec;

use crate::base::{Score, Slot};
use crate::cache::Cache;
use crate::cache::match_rules::MAX_CANDIDATES;
use crate::cache::outcome::{Hit, Layer, LookupResult, Outcome};
use crate::cache::query::PreparedQuery;
use crate::cache::time::Timestamp;
use crate::index::{SearchResults, Vector};
use crate::matching::{
    GroupCandidate, GroupLookup, HIT_SAMPLING_RATE, MIN_AUDIT_SCORE, MissReason, NEIGHBOR_COUNT, Neighbor,
    Neighborhood,
};

/// The number of nearest entries, at any score, among which a pair that a verdict approved is found.
const MAX_APPROVED_RANK: usize = 64;
/// Without labels, a hit is ambiguous if a member of another group would also hit, within this of its score.
const RIVAL_SCORE_RANGE: f32 = 0.02;
/// Each question is sampled anew in each such period, so that one whose answer is never stored does not always miss.
const SAMPLING_PERIOD: Duration = Duration::from_hours(1);

/// The neighborhood of a question, and the member of its best group that would be served.
pub(super) struct GroupMatch {
    pub neighborhood: Neighborhood,
    pub candidate: Result<GroupCandidate, MissReason>,
}

impl Cache {
    /// Returns the entry that the match rules accept, or the reason for rejecting the best one.
    pub(super) fn find_semantic_match(&self, query: &PreparedQuery, now: Timestamp) -> LookupResult {
        if let Err(reason) = self.get_match_rules().check_eligibility(query) {
            return Outcome::Miss(reason).into();
        }
        let Some(vector) = query.vector else { return Outcome::Miss(MissReason::NoVector).into() };
        if let Some(result) = self.find_approved_match(query, vector, now) {
            return result;
        }
        let neighbors = self.search_neighbors(query, vector, self.has_group_labels(), now);
        if self.store.get_totals().grouped_count == 0 {
            return self.find_threshold_match(query, neighbors.into_iter());
        }
        let result = self.find_group_match(query, &neighbors);
        match result.outcome {
            Outcome::Hit(hit) if self.needs_verification_miss(query, hit, now) => {
                LookupResult { outcome: Outcome::Miss(MissReason::Verify), ..result }
            }
            _ => result,
        }
    }

    /// Returns the nearest entries. `is_neighborhood` selects as many as a [`Neighborhood`] weighs.
    pub(super) fn search_neighbors(
        &self,
        query: &PreparedQuery,
        vector: &Vector,
        is_neighborhood: bool,
        now: Timestamp,
    ) -> SearchResults {
        let limit = if is_neighborhood { NEIGHBOR_COUNT } else { MAX_CANDIDATES };
        let min_score = self.get_search_floor(query, is_neighborhood);
        self.store
            .search_nearest(query.scope, vector, min_score, limit, now, |entry| query.allows_entry(entry))
    }

    /// Returns the lowest score of interest to a lookup. It is below the threshold, for the audit log.
    pub(super) fn get_search_floor(&self, query: &PreparedQuery, is_neighborhood: bool) -> Score {
        let floor = self.get_match_rules().get_min_score(query).0.min(MIN_AUDIT_SCORE.0);
        let neighborhood_floor =
            is_neighborhood.then(|| Neighborhood::get_min_score(self.validator.get_distance_scale()));
        Score(neighborhood_floor.map_or(floor, |score| score.0.min(floor)))
    }

    /// Returns the neighborhood that the entry in `slot` would have if it were not stored.
    pub(super) fn search_neighbors_except(
        &self,
        query: &PreparedQuery,
        vector: &Vector,
        slot: Slot,
        now: Timestamp,
    ) -> SearchResults {
        let (min_score, id) =
            (Neighborhood::get_min_score(self.validator.get_distance_scale()), self.get_id(slot));
        self.store.search_nearest(query.scope, vector, min_score, NEIGHBOR_COUNT, now, |entry| entry.id != id)
    }

    /// Whether the cache has groups and labels, without which no lookup weighs its neighborhood.
    pub(super) fn has_group_labels(&self) -> bool {
        self.store.get_totals().grouped_count > 0 && self.validator.has_labels()
    }

    /// Whether the verifier decides lookups among groups, instead of the threshold.
    pub(super) fn are_groups_active(&self) -> bool {
        self.has_group_labels() && self.validator.get_group_status(self.config.get_match_policy()).is_active
    }

    fn find_approved_match(
        &self,
        query: &PreparedQuery,
        vector: &Vector,
        now: Timestamp,
    ) -> Option<LookupResult> {
        self.validator.has_approved_pair(&query.question).then_some(())?;
        let (policy, min_score) = (self.config.get_match_policy(), query.threshold.unwrap_or(Score(-1.0)));
        let is_allowed = |entry: &_| query.allows_entry(entry);
        let candidates =
            self.store.search_nearest(query.scope, vector, min_score, MAX_APPROVED_RANK, now, is_allowed);
        let (slot, score) = candidates.into_iter().find(|&(slot, _)| {
            self.validator.is_approved(policy, &query.question, self.get_question(slot))
        })?;
        Some(Outcome::Hit(Hit::new(slot, Layer::Semantic, score)).into())
    }

    /// Returns the first of `candidates` that passes the threshold and the guards, or the reason for rejecting the
    /// first.
    fn find_threshold_match(
        &self,
        query: &PreparedQuery,
        candidates: impl Iterator<Item = (Slot, Score)>,
    ) -> LookupResult {
        let (rules, mut candidates) = (self.get_match_rules(), candidates.take(MAX_CANDIDATES));
        let is_collision = |(slot, score)| rules.is_collision(query, self.get_question(slot), score);
        let mut best_rejection = None;
        while let Some((slot, score)) = candidates.next() {
            let reason = match rules.verify_match(query, self.get_question(slot), score) {
                // If an unrelated question also scores as a match, no score of this vector is reliable.
                Ok(()) if candidates.any(is_collision) => MissReason::Unreadable,
                Ok(()) => return LookupResult::from_candidate(slot, score, Ok(())),
                Err(reason) => reason,
            };
            best_rejection.get_or_insert(LookupResult::from_candidate(slot, score, Err(reason)));
            if reason == MissReason::Unreadable && is_collision((slot, score)) {
                break;
            }
        }
        best_rejection.unwrap_or(Outcome::Miss(MissReason::NoMatch).into())
    }

    /// Decides a lookup in a cache that has groups, before any sampling.
    pub(super) fn find_group_match(
        &self,
        query: &PreparedQuery,
        neighbors: &[(Slot, Score)],
    ) -> LookupResult {
        let is_grouped = |slot| self.store.get_group_id(slot).is_some();
        let neighborhood = self
            .are_groups_active()
            .then(|| self.build_neighborhood(neighbors))
            .flatten()
            .filter(|neighborhood| is_grouped(neighbors[neighborhood.get_leader_index()].0));
        let Some(neighborhood) = neighborhood else { return self.find_unrivaled_match(query, neighbors) };
        let group_match = self.find_group_candidate(query, neighborhood, neighbors, None);
        let result = self.verify_group_match(query, &group_match, neighbors);
        if matches!(result.outcome, Outcome::Miss(_)) {
            let ungrouped = neighbors.iter().copied().filter(|&(slot, _)| !is_grouped(slot));
            let ungrouped_result = self.find_threshold_match(query, ungrouped);
            if matches!(ungrouped_result.outcome, Outcome::Hit(_)) {
                return ungrouped_result;
            }
        }
        result
    }

    /// As [`Self::find_threshold_match`], but misses if two groups match about equally well.
    fn find_unrivaled_match(&self, query: &PreparedQuery, neighbors: &[(Slot, Score)]) -> LookupResult {
        let result = self.find_threshold_match(query, neighbors.iter().copied());
        let Outcome::Hit(hit) = result.outcome else { return result };
        let Some(group) = self.store.get_group_id(hit.slot) else { return result };
        let is_rival = |&(slot, score): &(Slot, Score)| {
            score.0 >= hit.score.0 - RIVAL_SCORE_RANGE
                && self.store.get_group_id(slot).is_some_and(|other_group| other_group != group)
                && self.get_match_rules().verify_match(query, self.get_question(slot), score).is_ok()
        };
        if neighbors.iter().any(is_rival) {
            return LookupResult::from_candidate(hit.slot, hit.score, Err(MissReason::Ambiguous));
        }
        result
    }

    pub(super) fn build_neighborhood(&self, neighbors: &[(Slot, Score)]) -> Option<Neighborhood> {
        let to_neighbor = |&(slot, score): &(Slot, Score)| Neighbor {
            score,
            group_id: self.store.get_group_id(slot).map(|group| group.to_u32()),
            version: self.get_id(slot).0,
        };
        Neighborhood::new(neighbors.iter().map(to_neighbor), self.validator.get_distance_scale())
    }

    /// Selects the member to serve. `leased_question` replaces the question of the neighbor at its index.
    pub(super) fn find_group_candidate(
        &self,
        query: &PreparedQuery,
        neighborhood: Neighborhood,
        neighbors: &[(Slot, Score)],
        leased_question: Option<(usize, &str)>,
    ) -> GroupMatch {
        let leader = neighbors[neighborhood.get_leader_index()].0;
        let get_question = |index: usize| match leased_question {
            Some((lease_index, question)) if lease_index == index => question,
            _ => self.get_question(neighbors[index].0),
        };
        let lookup = GroupLookup {
            asked: &query.question,
            neighborhood: &neighborhood,
            get_question: &get_question,
            group_name: self.store.get_group_names(leader).get_effective().unwrap_or_default(),
            group_size: self.store.get_group_id(leader).map_or(1, |group| self.store.get_group_size(group)),
        };
        let candidate = self.validator.find_group_candidate(self.config.get_match_policy(), &lookup);
        GroupMatch { neighborhood, candidate }
    }

    fn verify_group_match(
        &self,
        query: &PreparedQuery,
        GroupMatch { neighborhood, candidate }: &GroupMatch,
        neighbors: &[(Slot, Score)],
    ) -> LookupResult {
        let rules = self.get_match_rules();
        let index = candidate.as_ref().map_or(neighborhood.get_leader_index(), |candidate| candidate.index);
        let (slot, score) = neighbors[index];
        let is_collision =
            |&(slot, score): &(Slot, Score)| rules.is_collision(query, self.get_question(slot), score);
        let decision = candidate.as_ref().map_err(|&reason| reason).and_then(|candidate| {
            rules.verify_group_candidate(query, candidate, self.get_question(slot))?;
            self.is_group_evidence_valid(slot, score).ok_or(MissReason::Ambiguous)?;
            (!neighbors.iter().take(MAX_CANDIDATES).any(is_collision)).ok_or(MissReason::Unreadable)
        });
        let group_logit = candidate.as_ref().ok().map(|candidate| candidate.logit);
        LookupResult { group_logit, ..LookupResult::from_candidate(slot, score, decision) }
    }

    /// Whether the group of the entry in `slot` says anything about a match at `score`. A catch-all group, whose
    /// members are no more similar than random entries, supports only matches that reach the threshold.
    pub(super) fn is_group_evidence_valid(&self, slot: Slot, score: Score) -> bool {
        score >= self.validator.get_threshold(self.config.get_match_policy())
            || self
                .store
                .get_group_id(slot)
                .zip(self.validator.get_mean_score())
                .is_none_or(|(group, mean_score)| self.store.is_group_cohesive(group, mean_score))
    }

    /// Whether `query` would hit if the answer to `leased_question`, whose similarity is `score`, were stored in the
    /// best group of `neighbors`. Returns `None` if the neighbors have no such group, so that the threshold decides.
    pub(super) fn predict_hit_after_lease(
        &self,
        query: &PreparedQuery,
        neighbors: &[(Slot, Score)],
        (leased_question, score): (&str, Score),
    ) -> Option<bool> {
        let (leader, _) = neighbors[self.build_neighborhood(neighbors)?.get_leader_index()];
        self.store.get_group_id(leader)?;
        let mut neighbors: SmallVec<_, { NEIGHBOR_COUNT + 1 }> = neighbors.into();
        let lease_index = neighbors.partition_point(|&(_, other_score)| other_score > score);
        neighbors.insert(lease_index, (leader, score));
        let neighborhood = self.build_neighborhood(&neighbors)?;
        let group_match =
            self.find_group_candidate(query, neighborhood, &neighbors, Some((lease_index, leased_question)));
        Some(matches!(self.verify_group_match(query, &group_match, &neighbors).outcome, Outcome::Hit(_)))
    }

    /// Whether `hit` is turned into a miss, because the PUT that follows is the only way to check it.
    fn needs_verification_miss(&self, query: &PreparedQuery, hit: Hit, now: Timestamp) -> bool {
        self.is_sampled(query, hit.slot, now)
            && (self.has_put_labels() || query.full_scope.is_private() && self.has_judge(now))
    }

    /// Whether a semantic hit on `slot` is among the few that are checked. The choice is a hash, so that GET, FETCH and the
    /// PUT that follows agree on it.
    pub(super) fn is_sampled(&self, query: &PreparedQuery, slot: Slot, now: Timestamp) -> bool {
        let period = now.0 / SAMPLING_PERIOD.as_micros() as u64;
        let seed = u128::from_le_bytes(query.digest.0) as u64
            ^ self.consistency.get_history().get_identity()
            ^ period;
        fastrand::Rng::with_seed(seed).f32() < HIT_SAMPLING_RATE
            && !query.scope.is_private()
            && self.store.get_group_id(slot).is_some()
    }

    pub(super) fn has_put_labels(&self) -> bool {
        self.are_groups_active()
            && self.validator.get_group_status(self.config.get_match_policy()).has_put_labels
    }

    pub(super) fn get_question(&self, slot: Slot) -> &str {
        self.store.get_entry(slot).get_question()
    }
}
