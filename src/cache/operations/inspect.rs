//! SCAN, TOP, AUDIT and INFO, and the accessors that replies use. Nothing here changes a cache.

use crate::base::{Score, Slot};
use crate::cache::Cache;
use crate::cache::consistency::Ticket;
use crate::cache::context::OperationContext;
use crate::cache::heat::Heat;
use crate::cache::scope::Scope;
use crate::cache::stats::Stats;
use crate::cache::store::{EntryFlags, EntryOrder, EntryRecord, GroupNames};
use crate::cache::time::{EntryId, Timestamp};
use crate::index::Vector;
use crate::matching::AuditSample;
use crate::text::Question;

/// A reply of SCAN, TOP or AUDIT ends with the entry that reaches this size.
const MAX_REPLY_BYTES: usize = 512 << 10;
/// The maximum number of entries that one SCAN returns, and of slots that it visits.
const MAX_SCAN_ENTRIES: usize = 200;
const MAX_SCAN_SLOTS: usize = 4096;
/// The maximum number of entries that TOP or AUDIT returns.
const MAX_LISTED_ENTRIES: usize = 300;

/// The arguments of a SCAN.
#[derive(Debug, Default)]
pub struct ScanRequest<'a> {
    /// 0 to start, and otherwise the cursor that the previous call returned.
    pub cursor: u64,
    /// The maximum number of entries to return.
    pub max_count: usize,
    /// Selects only entries with this tag.
    pub tag: Option<&'a [u8]>,
    /// Selects only entries whose scope has these pairs.
    pub scope: Scope,
    /// Selects only entries colder than this.
    pub heat_limit: Option<Heat>,
    /// Whether the reply includes vectors, which count toward its size.
    pub with_vector: bool,
    /// Whether to include entries whose scope has a `USER` pair.
    pub include_private: bool,
}

/// The sizes and counters that INFO reports.
pub struct CacheSummary<'a> {
    pub pinned_count: usize,
    pub alias_count: usize,
    pub scope_count: usize,
    pub group_count: usize,
    pub grouped_count: usize,
    /// 0 if the cache accepts any dimension.
    pub dimension: usize,
    pub threshold: Score,
    /// The estimated fraction of wrong hits, based on `error_sample_count` labels.
    pub error_rate: Option<f32>,
    pub error_sample_count: usize,
    pub label_count: usize,
    /// The estimated fraction of those labels that are wrong.
    pub label_noise: Option<f32>,
    pub judge_pending_count: usize,
    /// The logical timestamp of the last invalidation, or 0.
    pub last_invalidation: u64,
    pub fence_bytes: usize,
    pub stats: &'a Stats,
}

impl Cache {
    /// Returns the next cursor, which is 0 at the end, and one page of slots. The cursor is the number of slots left
    /// to visit: the scan descends, because entries move only to lower slots.
    pub fn scan(&self, request: &ScanRequest, now: Timestamp) -> (u64, Vec<Slot>) {
        let slot_count = self.store.slot_count();
        let mut cursor =
            if request.cursor == 0 { slot_count } else { request.cursor.min(slot_count as u64) as usize };
        let min_cursor = cursor.saturating_sub(MAX_SCAN_SLOTS);
        let key_bound =
            request.heat_limit.map_or(u64::MAX, |heat| self.eviction.compute_key_bound(heat, now));
        let vector_bytes =
            if request.with_vector { size_of::<f32>() * self.schema.get_last_dimension() } else { 0 };
        let has_labels = self.store.build_label_filter(request.tag, &request.scope);
        let includes_private = request.include_private || request.scope.is_private();
        let (mut page, mut reply_bytes) = (Vec::new(), 0);
        while cursor > min_cursor
            && page.len() < request.max_count.min(MAX_SCAN_ENTRIES)
            && reply_bytes < MAX_REPLY_BYTES
        {
            cursor -= 1;
            let slot = Slot::from_index(cursor);
            let entry = self.store.get_entry(slot);
            if self.store.is_servable(slot, now)
                && entry.log_heat.to_sort_key() < key_bound
                && (includes_private || !entry.has_flag(EntryFlags::PRIVATE))
                && has_labels(entry)
            {
                page.push(slot);
                reply_bytes += self.store.estimate_reply_bytes(slot) + vector_bytes;
            }
        }
        (cursor as u64, page)
    }

    /// Returns a ticket with which the entry `id` can be restored from an archive.
    pub fn issue_archive_ticket(&self, id: EntryId) -> Ticket {
        Ticket { entry_id: Some(id), ..self.issue_ticket() }
    }

    /// Returns up to `max_count` shared entries with the most hits, each with its fraction of all hits.
    pub fn list_top_entries(&self, max_count: usize, now: Timestamp) -> Vec<(Slot, f64)> {
        let total_hits = self.store.get_totals().hit_count.max(1) as f64;
        let slots = self.store.iter_ascending(EntryOrder::HitCount, u64::MAX).take(2 * MAX_LISTED_ENTRIES);
        let servable_slots = slots.filter(|&slot| self.store.is_servable(slot, now));
        // The reply does not include answers.
        let estimate_bytes =
            |&slot: &Slot| self.store.estimate_reply_bytes(slot) - self.get_answer(slot).len();
        limit_reply(servable_slots, max_count, estimate_bytes)
            .map(|slot| (slot, f64::from(self.store.get_entry(slot).hit_count) / total_hits))
            .collect()
    }

    /// Returns a uniform sample of up to `max_count` recent lookups whose entry is servable, is not personal, and has
    /// every pair of `scope`.
    pub fn sample_audit_log(
        &self,
        max_count: usize,
        scope: &Scope,
        context: &mut OperationContext,
    ) -> Vec<(&AuditSample, Slot)> {
        let samples = self.audit_log.get_shuffled_samples(&mut context.shared.rng).into_iter();
        let visible_samples = samples
            .filter_map(|sample| {
                Some((sample, self.store.find_servable_by_digest(sample.entry_digest, context.now)?))
            })
            .filter(|&(_, slot)| scope.is_empty() || self.store.get_scope(slot).is_superset(scope))
            .filter(|&(_, slot)| !Question::new(self.store.get_entry(slot).get_question()).is_personal());
        limit_reply(visible_samples, max_count, |&(_, slot)| self.store.estimate_reply_bytes(slot)).collect()
    }

    /// Returns the values for INFO.
    pub fn get_summary(&self) -> CacheSummary<'_> {
        let (policy, totals) = (self.config.get_match_policy(), self.store.get_totals());
        let (error_rate, error_samples) = self.validator.get_error_rate(policy);
        CacheSummary {
            // The totals include deleted entries, so they can exceed the entry count until those are reclaimed.
            pinned_count: totals.pinned_count.min(self.entry_count()),
            scope_count: totals.scope_count.min(self.entry_count()),
            group_count: self.store.group_count().min(self.entry_count()),
            grouped_count: totals.grouped_count.min(self.entry_count()),
            alias_count: self.store.get_aliases().len(),
            dimension: self.schema.get_dimension().unwrap_or(0),
            threshold: self.validator.get_threshold(policy),
            error_rate,
            error_sample_count: error_samples,
            label_count: self.validator.count_group_labels(),
            label_noise: self
                .validator
                .has_labels()
                .then(|| self.validator.get_group_status(policy).label_noise)
                .flatten(),
            judge_pending_count: self.judge.as_ref().map_or(0, |judge| judge.queue.count_pending()),
            last_invalidation: self.consistency.get_fence().get_last_invalidation().0,
            fence_bytes: self.consistency.get_fence().memory_usage(),
            stats: &self.stats,
        }
    }

    /// Returns the number of entries, including expired ones that have not been removed yet.
    pub fn entry_count(&self) -> usize {
        self.store.live_count()
    }

    /// Returns the `EMBEDDER` name of the stored vectors, if a client has given one.
    pub fn get_embedder_name(&self) -> Option<&[u8]> {
        self.schema.get_embedder()
    }

    /// Returns the slot of the entry `id`, if it is servable at `now`.
    pub fn find_slot(&self, id: EntryId, now: Timestamp) -> Option<Slot> {
        self.store.find_servable_by_id(id, now)
    }

    /// Returns the id of the entry in `slot`.
    pub fn get_id(&self, slot: Slot) -> EntryId {
        self.store.get_entry(slot).id
    }

    /// Returns the time at which the entry `id` was stored.
    #[inline]
    pub fn get_creation_time(&self, id: EntryId) -> Timestamp {
        self.consistency.to_wall_time(id.as_logical_timestamp())
    }

    /// Returns the answer of the entry in `slot`.
    #[inline]
    pub fn get_answer(&self, slot: Slot) -> &[u8] {
        &self.store.get_entry(slot).answer
    }

    /// Returns the group names of the entry in `slot`.
    pub fn get_group_names(&self, slot: Slot) -> GroupNames<'_> {
        self.store.get_group_names(slot)
    }

    /// Returns the vector of the entry in `slot`, if it has one.
    pub fn get_vector(&self, slot: Slot) -> Option<Vector> {
        self.store.get_vector(slot)
    }

    /// Returns the entry in `slot`, with its heat at `now`.
    pub fn get_record(&self, slot: Slot, now: Timestamp) -> EntryRecord<'_> {
        self.store.build_record(slot, self.eviction.get_heat(self.store.get_entry(slot), now))
    }

    /// Whether `heat` exceeds the `hot-above` setting.
    pub fn is_hot(&self, heat: Heat) -> bool {
        heat > self.config.get_settings().hot_above
    }
}

/// Limits `items` to `max_count`, to `MAX_LISTED_ENTRIES` and to `MAX_REPLY_BYTES`.
fn limit_reply<T>(
    items: impl Iterator<Item = T>,
    max_count: usize,
    estimate_bytes: impl Fn(&T) -> usize,
) -> impl Iterator<Item = T> {
    let mut reply_bytes = 0;
    items.take(max_count.min(MAX_LISTED_ENTRIES)).take_while(move |item| {
        let has_capacity = reply_bytes < MAX_REPLY_BYTES;
        reply_bytes += estimate_bytes(item);
        has_capacity
    })
}
