//! PAIRS: selects the pairs of questions on which a verdict is worth most, and applies the verdicts on them.
//!
//! An entry without a group is compared with its nearest group. If they differ, it is compared with the second
//! nearest. If they are the same, random members of those two groups are compared, since a member near the entry may
//! itself be there by a wrong verdict. So an entry takes at most two verdicts.

use super::semantic::GroupMatch;
use crate::base::{Score, Slot};
use crate::cache::Cache;
use crate::cache::context::OperationContext;
use crate::cache::format::Effect;
use crate::cache::judge::{AskedQuestion, JudgeQueue, PairPurpose, PairToken, PendingPair};
use crate::cache::outcome::Hit;
use crate::cache::query::{PreparedQuery, Query};
use crate::cache::store::EntryFlags;
use crate::cache::time::{EntryId, Timestamp};
use crate::matching::{CandidateLabel, LabelSource, Verdict};
use crate::text::Question;

const MAX_OFFERED_PAIRS: usize = 64;
/// A reply ends with the answer that reaches this size.
const MAX_REPLY_BYTES: usize = 512 << 10;
/// The number of slots that one step of the sweep visits.
const SWEEP_BATCH_SIZE: usize = 1024;

/// One item of the reply to PAIRS.
pub struct OfferedPair {
    pub token: PairToken,
    pub is_sampled_hit: bool,
    pub asked: String,
    pub stored_slot: Slot,
    pub score: Score,
}

impl Cache {
    /// Returns up to `max_count` pairs for the judge: first the new ones, then those that timed out, and then those
    /// of older entries that have no group.
    pub fn offer_pairs(&mut self, max_count: usize, context: &mut OperationContext) -> Vec<OfferedPair> {
        let (mut pairs, mut reply_bytes) = (Vec::new(), 0);
        if !self.exists() {
            return pairs;
        }
        let usage_before = self.measure_usage();
        let max_count = max_count.min(MAX_OFFERED_PAIRS).min(self.get_judge_capacity());
        let queue = self.get_judge_queue();
        queue.record_poll(context.now);
        if queue.sweep_cursor == 0 {
            queue.sweep_cursor = usize::MAX;
        }
        while pairs.len() < max_count && reply_bytes < MAX_REPLY_BYTES {
            let may_repeat = !self.get_judge_queue().has_new_entries();
            if let Some(pair) = self.offer_next_pair(may_repeat, context.now) {
                reply_bytes += self.get_answer(pair.stored_slot).len();
                pairs.push(pair);
            } else if context.is_past_deadline() || !self.queue_next_entry(context) {
                break;
            }
        }
        // Eviction moves entries, so the pairs' slots are found again by id.
        let ids: Vec<_> = pairs.iter().map(|pair| self.get_id(pair.stored_slot)).collect();
        self.enforce_budget(&usage_before, None, context);
        let relocate = |(pair, id)| Some(OfferedPair { stored_slot: self.store.find_by_id(id)?, ..pair });
        pairs.into_iter().zip(ids).filter_map(relocate).collect()
    }

    /// Returns the next queued pair, after dropping those whose entries are gone.
    fn offer_next_pair(&mut self, may_repeat: bool, now: Timestamp) -> Option<OfferedPair> {
        let (store, queue) = (&self.store, &mut self.judge.as_mut()?.queue);
        loop {
            let PendingPair { token, purpose, ref asked, stored_id, score, .. } =
                *queue.offer_pair(may_repeat, now)?;
            let asked = match asked {
                AskedQuestion::Entry(id) => {
                    store.find_servable_by_id(*id, now).map(|slot| store.get_entry(slot).get_question())
                }
                AskedQuestion::Text(text) => Some(&**text),
            };
            if let Some((asked, stored_slot)) = asked.zip(store.find_servable_by_id(stored_id, now)) {
                let is_sampled_hit = purpose == PairPurpose::SampledHit;
                return Some(OfferedPair { token, is_sampled_hit, asked: asked.into(), stored_slot, score });
            }
            queue.take_pair(token);
        }
    }

    /// Queues a pair for the next new entry, or else advances the sweep. Returns false if the sweep has ended.
    fn queue_next_entry(&mut self, context: &mut OperationContext) -> bool {
        let slot_count = self.store.slot_count();
        let is_all_grouped = self.store.get_totals().grouped_count == slot_count;
        let queue = self.get_judge_queue();
        if let Some(id) = queue.pop_entry() {
            if let Some(slot) = self.store.find_by_id(id).filter(|&slot| self.is_undecided(slot, context.now))
            {
                self.queue_undecided_entry(slot, true, context);
            }
            return true;
        }
        let cursor = if is_all_grouped { 0 } else { queue.sweep_cursor.min(slot_count) };
        let min_cursor = cursor.saturating_sub(SWEEP_BATCH_SIZE);
        let mut slots = (min_cursor..cursor).rev().map(Slot::from_index);
        let undecided_slot = slots.find(|&slot| self.is_undecided(slot, context.now));
        self.get_judge_queue().sweep_cursor = undecided_slot.map_or(min_cursor, Slot::index);
        if let Some(slot) = undecided_slot {
            self.queue_undecided_entry(slot, false, context);
        }
        cursor > 0
    }

    fn is_undecided(&self, slot: Slot, now: Timestamp) -> bool {
        self.store.get_group_id(slot).is_none()
            && !self.store.get_entry(slot).has_flag(EntryFlags::PRIVATE)
            && self.store.is_servable(slot, now)
            && self.store.get_index().is_some_and(|index| index.get_space(slot).is_some())
            && !self.judge.as_ref().is_some_and(|judge| judge.queue.has_pair_for(self.get_id(slot)))
    }

    /// Queues the entry in `slot` with its nearest group, or gives it its own group if there is none. `follows_miss`
    /// is true if the entry is a sample of traffic, so that the verdict also labels a lookup.
    fn queue_undecided_entry(&mut self, slot: Slot, follows_miss: bool, context: &mut OperationContext) {
        match self.create_undecided_pair(slot, follows_miss, context) {
            Some(pair) => self.push_pair(pair),
            None => self.assign_own_group(slot, context),
        }
    }

    fn create_undecided_pair(
        &self,
        slot: Slot,
        follows_miss: bool,
        context: &mut OperationContext,
    ) -> Option<PendingPair> {
        let query = Query {
            question: self.get_question(slot).into(),
            scope: self.store.get_scope(slot),
            ..Query::default()
        };
        let (query, now) = (PreparedQuery::new(&query), context.now);
        self.get_match_rules().check_eligibility(&query).ok()?;
        let mut neighbors = self.search_neighbors_except(&query, &self.store.get_vector(slot)?, slot, now);
        neighbors.retain(|neighbor| self.may_show_to_judge(neighbor.0));
        let GroupMatch { neighborhood, candidate } =
            self.find_group_candidate(&query, self.build_neighborhood(&neighbors)?, &neighbors, None);
        // The guards reject a pair whatever its verdict, but the entry may still belong to that group.
        let index = candidate.as_ref().map_or(neighborhood.get_leader_index(), |candidate| candidate.index);
        let (stored, score) = neighbors[index];
        let next_id = neighborhood.iter_non_members().next().map(|index| self.get_id(neighbors[index].0));
        let mut pair = PendingPair::new(
            PairToken(context.shared.rng.u64(..)),
            PairPurpose::NearestGroup { next_id },
            AskedQuestion::Entry(self.get_id(slot)),
            self.get_id(stored),
            score,
        );
        pair.candidate = candidate
            .ok()
            .filter(|_| follows_miss && self.is_group_evidence_valid(stored, score))
            .map(|candidate| (Box::new(candidate), self.was_sampled_hit(&query, stored, &neighbors, now)));
        Some(pair)
    }

    /// Whether the question in `slot`, which is in a shared scope, is not one that `personal` keeps private.
    fn may_show_to_judge(&self, slot: Slot) -> bool {
        // Without `SHARED`, the PUT of a personal question would have been declined.
        !self.store.get_entry(slot).has_flag(EntryFlags::SHARED)
            || !self.config.get_settings().rejects_personal_in(&self.store.get_scope(slot))
            || !Question::new(self.get_question(slot)).is_personal()
    }

    /// Queues the semantic `hit` if it is sampled and a judge is running.
    pub(super) fn queue_sampled_hit(
        &mut self,
        query: &PreparedQuery,
        hit: Hit,
        context: &mut OperationContext,
    ) {
        let now = context.now;
        let is_selected =
            self.has_judge(now) && !query.full_scope.is_private() && self.is_sampled(query, hit.slot, now);
        let Some(vector) = query.vector.filter(|_| is_selected && self.may_show_to_judge(hit.slot)) else {
            return;
        };
        let neighbors = self.search_neighbors(query, vector, true, now);
        let candidate = self
            .build_neighborhood(&neighbors)
            .and_then(|neighborhood| {
                self.find_group_candidate(query, neighborhood, &neighbors, None).candidate.ok()
            })
            .filter(|candidate| neighbors[candidate.index].0 == hit.slot);
        let mut pair = PendingPair::new(
            PairToken(context.shared.rng.u64(..)),
            PairPurpose::SampledHit,
            AskedQuestion::Text(query.question.get_raw().into()),
            self.get_id(hit.slot),
            hit.score,
        );
        pair.candidate = candidate.map(|candidate| (Box::new(candidate), true));
        if self.get_budget().has_auxiliary_capacity(&self.measure_usage()) {
            self.push_pair(pair);
        }
    }

    /// Queues the new entry `id`, which follows a miss and has no group, if a judge is running.
    pub(super) fn queue_new_entry(&mut self, id: EntryId, now: Timestamp) {
        if self.has_judge(now) {
            let capacity = self.get_judge_capacity();
            self.get_judge_queue().push_entry(id, capacity);
        }
    }

    /// Applies `verdict` to the pair `token`. Returns false if that pair is not pending.
    pub(super) fn resolve_pair(
        &mut self,
        token: PairToken,
        verdict: Verdict,
        context: &mut OperationContext,
    ) -> bool {
        let Some(pair) = self.judge.as_mut().and_then(|judge| judge.queue.take_pair(token)) else {
            return false;
        };
        let is_same = verdict.is_same;
        let sample = pair.candidate.and_then(|(candidate, is_sampled_hit)| {
            self.create_group_sample(
                &candidate,
                CandidateLabel { is_same, is_sampled_hit, source: LabelSource::Judge },
            )
        });
        self.commit_group_sample(sample, context);
        let AskedQuestion::Entry(asked_id) = pair.asked else {
            if !is_same {
                self.commit_effect(Effect::RecordVerdict(Verdict { is_sampled: false, ..verdict }), context);
            }
            return true;
        };
        let find_slot = |cache: &Self, id| cache.store.find_servable_by_id(id, context.now);
        let Some((asked, stored)) = find_slot(self, asked_id).zip(find_slot(self, pair.stored_id)) else {
            return true;
        };
        let next_slot = match pair.purpose {
            PairPurpose::NearestGroup { next_id } => next_id.and_then(|id| find_slot(self, id)),
            _ => None,
        };
        self.regroup_entries(asked, stored, is_same, context);
        if self.store.get_group_id(asked).is_none() {
            self.assign_own_group(asked, context);
        }
        if let Some(pair) = next_slot.and_then(|next_slot| self.create_merge_pair(asked, next_slot, context))
        {
            self.push_pair(pair);
        }
        true
    }

    /// Returns a pair that decides whether the groups of two entries are one, unless that is known.
    fn create_merge_pair(
        &self,
        first: Slot,
        second: Slot,
        context: &mut OperationContext,
    ) -> Option<PendingPair> {
        let slots = [first, second];
        let groups = slots.map(|slot| self.store.get_group_id(slot));
        let sides = slots.map(|slot| self.describe_group(slot));
        let is_decided = groups[0] == groups[1]
            || slots.iter().all(|&slot| self.has_declared_name(slot))
            || self.judge.as_ref()?.evidence.are_known_different(sides);
        (!is_decided).then_some(())?;
        let [asked, stored] = [0, 1].map(|index| match groups[index] {
            Some(group) if sides[0].group_size > 1 => {
                self.store.get_group_member(group, context.shared.rng.usize(..sides[index].group_size))
            }
            _ => slots[index],
        });
        (self.may_show_to_judge(asked) && self.may_show_to_judge(stored)).then_some(())?;
        let score = self.store.get_index()?.compute_cosine(stored, &self.store.get_vector(asked)?)?;
        let (token, asked) =
            (PairToken(context.shared.rng.u64(..)), AskedQuestion::Entry(self.get_id(asked)));
        Some(PendingPair::new(token, PairPurpose::Merge, asked, self.get_id(stored), score))
    }

    pub(super) fn has_judge(&self, now: Timestamp) -> bool {
        self.judge.as_ref().is_some_and(|judge| judge.queue.has_judge(now))
    }

    fn push_pair(&mut self, pair: PendingPair) {
        let capacity = self.get_judge_capacity();
        self.get_judge_queue().push_pair(pair, capacity);
    }

    fn get_judge_capacity(&self) -> usize {
        JudgeQueue::compute_capacity(self.get_budget().get_judge_limit(&self.measure_usage()) / 2)
    }

    fn get_judge_queue(&mut self) -> &mut JudgeQueue {
        &mut self.judge.get_or_insert_default().queue
    }
}
