//! The only write path. A primary commits an effect, which journals and applies it. A replica, or a server that loads
//! an AOF, replays the journal, which validates and applies it.

use crate::base::codec;
use crate::cache::Cache;
use crate::cache::config::SettingOverrides;
use crate::cache::consistency::InvalidationRecord;
use crate::cache::context::OperationContext;
use crate::cache::error::Result;
use crate::cache::format::{Effect, EntryInsert, migrate_effect, open_journal};
use crate::cache::notification::InvalidationMessage;
use crate::cache::query::PreparedQuery;
use crate::cache::stats::Counter;
use crate::cache::store::{EntryFlags, EntryKeys, GroupNames, Selector};
use crate::cache::time::{EntryId, LogicalTimestamp, Timestamp};
use crate::matching::{AuditLog, NEIGHBOR_COUNT, Neighborhood};
use crate::text::Question;

/// A removal of more entries than this only marks them deleted, and background maintenance reclaims them.
pub(super) const MAX_IMMEDIATE_REMOVALS: usize = 32;
/// An invalidation visits at most this many entries, to publish their ids and to count the expired ones separately.
const MAX_VISITED_ENTRIES: usize = 1000;
/// The number of entries that an invalidation reclaims itself, so that a small one needs no background work.
const RECLAIMS_PER_INVALIDATION: usize = 8;
/// No timer runs while an AOF is loaded, so inserts must reclaim deleted entries faster than they add new ones.
const RECLAIMS_PER_INSERT: usize = 2;

impl Cache {
    /// Commits a new epoch on this node's first write as primary, creating the cache if absent.
    pub fn ensure_epoch(&mut self, context: &mut OperationContext) {
        if let Some(epoch_id) = self.consistency.become_primary(&mut context.shared.rng) {
            self.commit_effect(Effect::StartEpoch { epoch_id }, context);
        }
    }

    /// Appends `effect` to the journal, and applies it.
    pub(super) fn commit_effect(&mut self, effect: Effect, context: &mut OperationContext) {
        self.commit_with_query(effect, None, context);
    }

    /// As [`Self::commit_effect`]. For an insert, `query` avoids normalizing the question a second time.
    pub(super) fn commit_with_query(
        &mut self,
        effect: Effect,
        query: Option<&PreparedQuery>,
        context: &mut OperationContext,
    ) {
        self.ensure_epoch(context);
        context.journal.append_effect(&effect);
        self.apply_effect(effect, query, context);
    }

    /// Validates and applies each effect in `journal`, which comes from a primary or the AOF.
    pub fn replay_journal(&mut self, journal: &[u8], context: &mut OperationContext) -> Result<()> {
        let (format, mut encoded_effects) = open_journal(journal)?;
        self.consistency.become_replica();
        while !encoded_effects.is_empty() {
            let effect = codec::decode_next(&mut encoded_effects)?;
            let effect = migrate_effect(format, effect, &mut self.store, &mut context.invalidation);
            effect.validate(&self.store, &self.schema)?;
            self.apply_effect(effect, None, context);
        }
        Ok(())
    }

    fn apply_effect(
        &mut self,
        effect: Effect,
        query: Option<&PreparedQuery>,
        context: &mut OperationContext,
    ) {
        if let Some(kind) = effect.get_change_kind().filter(|kind| !context.change_kinds.contains(kind)) {
            context.change_kinds.push(kind);
            self.record_use(context.now);
        }
        match effect {
            Effect::StartEpoch { epoch_id } => self.consistency.start_epoch(epoch_id),
            Effect::SetSchema(schema) => {
                if self.schema.is_embedder_replaced_by(&schema) {
                    self.validator.reset_embedder_state();
                }
                self.schema = schema;
            }
            Effect::Insert(insert) => match query {
                Some(PreparedQuery { question, digest, .. }) => {
                    self.apply_insert(&insert, question, EntryKeys::new(question, *digest), context)
                }
                None => {
                    let question = Question::new(insert.record.question);
                    let keys = EntryKeys::from_question(&question, &insert.record.scope);
                    self.apply_insert(&insert, &question, keys, context);
                }
            },
            Effect::Expire(ids) => self.apply_removal(&ids, Counter::Expired, context),
            Effect::Evict(ids) => self.apply_removal(&ids, Counter::Evicted, context),
            Effect::Invalidate(timestamp, selector) => self.apply_invalidation(timestamp, &selector, context),
            Effect::InvalidateGroups(timestamp, selector, groups) => {
                self.apply_invalidation(timestamp, &Selector { groups, ..selector }, context)
            }
            Effect::SetGroup(id, names) => self.apply_group_names(id, names, context),
            Effect::AddGroupSample(sample) => {
                if self.validator.record_group_sample(sample) {
                    context.invalidation = InvalidationMessage::All;
                }
            }
            Effect::InvalidateAll(timestamp) => self.apply_clear(timestamp, context),
            Effect::Configure(pairs) => {
                let overrides = SettingOverrides::from_pairs(&pairs).expect("the effect was validated");
                self.reload_settings(Some(overrides), context);
            }
            Effect::Pin(ids) => ids.into_iter().for_each(|id| self.apply_pin(id, true, Timestamp::NEVER)),
            Effect::Unpin(deadlines) => {
                context.invalidation.add_ids(deadlines.iter().map(|&(id, _)| id));
                deadlines.into_iter().for_each(|(id, deadline)| self.apply_pin(id, false, deadline));
            }
            Effect::SyncHeat { heat_time, entries } => {
                for (id, heat, hit_count) in entries {
                    let Some(slot) = self.store.find_by_id(id) else { continue };
                    self.store.update_entry(slot, |entry| {
                        self.eviction.merge_synced_heat(entry, heat, hit_count, heat_time)
                    });
                }
            }
            Effect::RecordVerdict(verdict) => {
                self.validator.record_verdict(self.config.get_match_policy(), &verdict);
                context.invalidation = InvalidationMessage::All;
            }
            Effect::ResetFeedback => {
                self.validator.reset_feedback();
                self.judge = None;
                context.invalidation = InvalidationMessage::All;
            }
            Effect::RestoreHeader(header) => self.restore_header(*header, context),
            Effect::TrimFence { row_count } => self.consistency.trim_fence(row_count.into()),
            Effect::TrimFeedback { max_bytes } => self.validator.trim_feedback(max_bytes),
            Effect::RestoreHeaderFormat1(_) | Effect::RestoreHeaderFormat2(_) => {
                unreachable!("Effect::validate rejects the header of an earlier format")
            }
        }
        self.validator.resize_for_entries(self.store.live_count());
    }

    fn apply_insert(
        &mut self,
        insert: &EntryInsert,
        question: &Question,
        keys: EntryKeys,
        context: &mut OperationContext,
    ) {
        let EntryInsert { record, vector, heat_time, random_pair_score } = insert;
        self.reclaim_deleted(RECLAIMS_PER_INSERT);
        self.consistency.record_insert(record.id, *heat_time);
        // The question now has its own entry, so clients must drop the answer that its alias gave them.
        if let Some(aliased_entry) = self.store.remove_alias(keys.digest) {
            context.invalidation.add_id(aliased_entry.id);
        }
        if let Some(slot) = self.store.find_by_digest(keys.digest).filter(|&slot| self.store.is_deleted(slot))
        {
            self.store.reclaim_slot(slot);
        }
        let log_heat = self.eviction.compute_log_heat(record.heat, *heat_time);
        if let Some(slot) = self.store.find_by_digest(keys.digest) {
            context.invalidation.add_id(self.get_id(slot));
            self.store.replace_entry(slot, record, log_heat);
            if self.store.get_vector(slot) != *vector {
                self.store.set_vector(slot, vector.as_ref());
            }
        } else {
            let slot = self.store.push_entry(record, keys, log_heat);
            if vector.is_some() {
                self.store.set_vector(slot, vector.as_ref());
                self.validator.record_stored_question(question, *random_pair_score);
            }
        }
        self.add_to_counter(Counter::Stored, 1, context);
    }

    fn apply_group_names(&mut self, id: EntryId, names: GroupNames, context: &mut OperationContext) {
        let Some(slot) = self.store.find_by_id(id) else { return };
        self.store.set_group_names(slot, names);
        // A new member may contradict the decisions behind the aliases of other groups nearby. Verdicts move too
        // many entries for this search.
        let may_affect_aliases = names.assigned.is_none() && !self.store.get_aliases().is_empty();
        let Some(vector) = may_affect_aliases.then(|| self.store.get_vector(slot)).flatten() else { return };
        let (scope, group) = (self.store.get_scope(slot), self.store.get_group_id(slot));
        let min_score = Neighborhood::get_min_score(self.validator.get_distance_scale());
        for (neighbor, _) in
            self.store.search_nearest(&scope, &vector, min_score, NEIGHBOR_COUNT, context.now, |_| true)
        {
            let is_rival =
                self.store.get_group_id(neighbor).is_some_and(|other_group| Some(other_group) != group);
            if is_rival && self.store.has_aliases(neighbor) {
                context.invalidation.add_id(self.get_id(neighbor));
                self.store.remove_aliases_of(neighbor);
            }
        }
    }

    /// Removes the entries with `ids`. `counter` is `Expired` or `Evicted`.
    fn apply_removal(&mut self, ids: &[EntryId], counter: Counter, context: &mut OperationContext) {
        for &id in ids {
            let Some(slot) = self.store.find_by_id(id) else { continue };
            if counter == Counter::Evicted {
                // After a hit a client may hold a copy, and no later invalidation could publish its id.
                if self.store.get_entry(slot).hit_count > 0 {
                    context.invalidation.add_id(id);
                }
                self.consistency.record_eviction(self.store.get_entry(slot).deadline);
                self.eviction.record_eviction(self.store.slot_count());
            }
            if ids.len() > MAX_IMMEDIATE_REMOVALS {
                self.store.mark_deleted(slot);
            } else {
                self.eviction.record_removal(self.store.reclaim_slot(slot));
            }
            self.add_to_counter(counter, 1, context);
        }
    }

    fn apply_invalidation(
        &mut self,
        timestamp: LogicalTimestamp,
        selector: &Selector,
        context: &mut OperationContext,
    ) {
        let slots = self.store.select_slots(selector);
        let mut expired_count = 0;
        if slots.len() as usize <= MAX_VISITED_ENTRIES {
            context.invalidation.add_ids(self.store.iter_entries(&slots).map(|entry| entry.id));
            expired_count =
                self.store.iter_entries(&slots).filter(|entry| entry.deadline <= context.now).count() as i64;
        } else {
            context.invalidation = InvalidationMessage::All;
        }
        self.consistency.record_invalidation(InvalidationRecord::new(
            timestamp,
            selector,
            &slots,
            &self.store,
        ));
        if !selector.groups.is_empty() && slots.len() as usize <= MAX_VISITED_ENTRIES {
            self.consistency.record_invalidation(InvalidationRecord::from_assigned_members(
                timestamp,
                &slots,
                &self.store,
            ));
        }
        self.store.mark_all_deleted(&slots);
        self.add_to_counter(Counter::Expired, expired_count, context);
        self.add_to_counter(Counter::Invalidated, slots.len() as i64 - expired_count, context);
        self.reclaim_deleted(RECLAIMS_PER_INVALIDATION);
    }

    fn apply_clear(&mut self, timestamp: LogicalTimestamp, context: &mut OperationContext) {
        let expired_count = self.store.iter_expired_ids(context.now).take(MAX_VISITED_ENTRIES).count() as i64;
        self.add_to_counter(Counter::Expired, expired_count, context);
        self.add_to_counter(Counter::Invalidated, self.store.live_count() as i64 - expired_count, context);
        self.consistency.record_clear(timestamp);
        self.schema.stop_enforcing();
        self.audit_log = AuditLog::default();
        self.judge = None;
        self.retired_stores.push(std::mem::take(&mut self.store));
        self.reclaim_deleted(RECLAIMS_PER_INVALIDATION);
        context.invalidation = InvalidationMessage::All;
    }

    fn apply_pin(&mut self, id: EntryId, is_pinned: bool, deadline: Timestamp) {
        let Some(slot) = self.store.find_by_id(id) else { return };
        self.store.update_entry(slot, |entry| {
            entry.flags.remove(EntryFlags::FIXED_DEADLINE);
            entry.flags.set(EntryFlags::PINNED, is_pinned);
            entry.deadline = deadline;
        });
    }
}
