//! FEEDBACK: trains the validator with verdicts on pairs of questions.

use crate::base::Slot;
use crate::cache::Cache;
use crate::cache::context::OperationContext;
use crate::cache::error::{CacheError, Result};
use crate::cache::format::Effect;
use crate::cache::judge::PairToken;
use crate::cache::scope::Scope;
use crate::cache::store::{Selector, compute_digest};
use crate::cache::time::Timestamp;
use crate::matching::Verdict;
use crate::text::Question;

/// A verdict without a scope changes the groups of at most this many scopes.
const MAX_REGROUPED_SCOPES: usize = 64;

/// Even the smallest budget keeps the latest verdicts.
const MIN_FEEDBACK_BYTES: usize = 2 << 10;

impl Cache {
    /// Records `verdict`, and evicts entries if the validator's growth exceeds the budget. If both questions are
    /// stored in `scope`, or without one in any shared scope, it also joins or separates their groups. `token` names
    /// the pair from PAIRS that the verdict is on.
    pub fn record_feedback(
        &mut self,
        verdict: Verdict,
        scope: Option<&Scope>,
        token: Option<PairToken>,
        context: &mut OperationContext,
    ) -> Result<()> {
        for (role, question) in [("asked", verdict.asked), ("stored", verdict.stored)] {
            if Question::new(question).is_blank() {
                return Err(CacheError::EmptyFeedbackQuestion { role });
            }
        }
        let usage_before = self.measure_usage();
        if !token.is_some_and(|token| self.resolve_pair(token, verdict, context)) {
            self.commit_effect(Effect::RecordVerdict(verdict), context);
            for (asked, stored) in self.find_stored_pairs(verdict, scope, context.now) {
                self.regroup_entries(asked, stored, verdict.is_same, context);
                if context.is_past_deadline() {
                    break;
                }
            }
        }
        self.trim_feedback(context);
        self.enforce_budget(&usage_before, None, context);
        Ok(())
    }

    /// Drops the oldest feedback if it exceeds its share of the budget. Returns whether it did.
    pub(super) fn trim_feedback(&mut self, context: &mut OperationContext) -> bool {
        let Some(max_bytes) = self.find_exceeded_feedback_limit() else { return false };
        self.commit_effect(Effect::TrimFeedback { max_bytes }, context);
        true
    }

    pub(super) fn find_exceeded_feedback_limit(&self) -> Option<usize> {
        let feedback_bytes =
            Some(self.validator.measure_feedback()).filter(|&bytes| bytes > MIN_FEEDBACK_BYTES)?;
        let max_bytes = self.get_budget().get_feedback_limit(&self.measure_usage()).max(MIN_FEEDBACK_BYTES);
        (feedback_bytes > max_bytes).then_some(max_bytes)
    }

    /// Returns the entries of the two questions of `verdict`, for each scope that stores both.
    fn find_stored_pairs(
        &self,
        verdict: Verdict,
        scope: Option<&Scope>,
        now: Timestamp,
    ) -> Vec<(Slot, Slot)> {
        let questions = [verdict.asked, verdict.stored].map(Question::new);
        let find_pair = |scope: &Scope| {
            let find_slot =
                |question| self.store.find_servable_by_digest(compute_digest(question, scope), now);
            find_slot(&questions[0]).zip(find_slot(&questions[1]))
        };
        if questions.iter().any(Question::is_long) {
            return Vec::new();
        }
        if let Some(scope) = scope {
            return find_pair(scope).into_iter().collect();
        }
        let slots =
            self.store.select_slots(&Selector { question: Some(verdict.asked), ..Selector::default() });
        let scopes = slots.iter().take(MAX_REGROUPED_SCOPES).map(|index| self.store.get_scope(Slot(index)));
        scopes.filter(|scope| !scope.is_private()).filter_map(|scope| find_pair(&scope)).collect()
    }

    /// Discards all verdicts and labels, but not the groups that verdicts formed. It does not create a cache that does not exist.
    pub fn reset_feedback(&mut self, context: &mut OperationContext) {
        if self.exists() {
            self.commit_effect(Effect::ResetFeedback, context);
        }
    }
}
