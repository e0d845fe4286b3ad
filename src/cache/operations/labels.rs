//! Learns from the group of a PUT whether the candidate of the miss before it would have been right.

use super::semantic::GroupMatch;
use crate::base::{Score, Slot};
use crate::cache::Cache;
use crate::cache::context::OperationContext;
use crate::cache::format::Effect;
use crate::cache::outcome::Outcome;
use crate::cache::query::PreparedQuery;
use crate::cache::time::Timestamp;
use crate::matching::{CandidateLabel, GroupCandidate, GroupSample, LabelSource};

impl Cache {
    /// Repeats the lookup that a PUT in `group_name` answers, before its entry is stored. Returns its label, unless
    /// it has no grouped candidate. Private scopes are not learned from.
    pub(super) fn label_missed_lookup(
        &self,
        query: &PreparedQuery,
        group_name: &[u8],
        now: Timestamp,
    ) -> Option<GroupSample> {
        (self.store.get_totals().grouped_count > 0 && !query.scope.is_private()).then_some(())?;
        self.get_match_rules().check_eligibility(query).ok()?;
        let neighbors = self.search_neighbors(query, query.vector?, true, now);
        let GroupMatch { candidate, .. } =
            self.find_group_candidate(query, self.build_neighborhood(&neighbors)?, &neighbors, None);
        let candidate = candidate.ok()?;
        let (slot, score) = neighbors[candidate.index];
        (self.store.get_group_id(slot).is_some() && self.is_group_evidence_valid(slot, score))
            .then_some(())?;
        let label = CandidateLabel {
            is_same: self.store.get_group_names(slot).iter().any(|name| name == group_name),
            is_sampled_hit: self.was_sampled_hit(query, slot, &neighbors, now),
            source: LabelSource::Put,
        };
        self.create_group_sample(&candidate, label)
    }

    /// Whether `query` missed only because it was sampled. `slot` is the member that it would have hit.
    pub(super) fn was_sampled_hit(
        &self,
        query: &PreparedQuery,
        slot: Slot,
        neighbors: &[(Slot, Score)],
        now: Timestamp,
    ) -> bool {
        self.is_sampled(query, slot, now)
            && matches!(self.find_group_match(query, neighbors).outcome, Outcome::Hit(_))
    }

    pub(super) fn create_group_sample(
        &self,
        candidate: &GroupCandidate,
        label: CandidateLabel,
    ) -> Option<GroupSample> {
        let max_bytes = self.get_budget().get_feedback_limit(&self.measure_usage()) / 2;
        self.validator.create_group_sample(self.config.get_match_policy(), candidate, label, max_bytes)
    }

    pub(super) fn commit_group_sample(
        &mut self,
        sample: Option<GroupSample>,
        context: &mut OperationContext,
    ) {
        if let Some(sample) = sample {
            self.commit_effect(Effect::AddGroupSample(sample), context);
        }
    }
}
