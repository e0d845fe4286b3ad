//! Saves and loads a whole cache. A snapshot is a header frame, batches of entries, and then the frames of the vector
//! index. `docs/formats.md` has the compatibility rules.

use std::borrow::Cow;

use crate::base::Slot;
use crate::base::codec::{self, FrameSource, ensure};
use crate::cache::Cache;
use crate::cache::config::SettingOverrides;
use crate::cache::context::OperationContext;
use crate::cache::error::{Result, ValidationError, ensure_equal};
use crate::cache::format::{
    CacheHeader, Effect, EntryInsert, EntryReader, EntryWriter, FORMAT, Journal, SnapshotLayout,
    check_format, decode_snapshot_header,
};
use crate::cache::heat::Heat;
use crate::cache::store::{EntryFlags, EntryKeys, EntryRecord, GroupNames};
use crate::cache::time::Timestamp;
use crate::index::VectorIndex;
use crate::text::{NORMALIZER_VERSION, Question};

/// A frame of entries ends with the entry that reaches this size.
const BATCH_BYTES: usize = 64 << 10;

impl Cache {
    /// Passes each frame of a snapshot to `emit`.
    pub fn save(&self, now: Timestamp, mut emit: impl FnMut(&[u8])) {
        let index = self.store.get_index();
        let layout =
            SnapshotLayout { entry_count: self.entry_count(), has_index: index.is_some(), heat_time: now };
        emit(&codec::encode(&(self.build_header(), layout)));

        let (mut frame, mut writer) = (Vec::new(), EntryWriter::default());
        let mut slots = self.store.iter_live_slots().peekable();
        while let Some(slot) = slots.next() {
            let group = self.store.get_group_names(slot);
            writer.write_entry(
                &mut frame,
                self.store.get_keys(slot),
                self.get_record(slot, now),
                self.store.get_encoded_scope(slot),
                group,
            );
            if frame.len() >= BATCH_BYTES || slots.peek().is_none() {
                codec::append_checksum(&mut frame);
                emit(&frame);
                frame.clear();
            }
        }

        if let Some(index) = index {
            // Deleted entries are not saved, so each live entry is loaded into the slot of its rank.
            let mut saved_slots = vec![None; self.store.slot_count()];
            for (rank, slot) in self.store.iter_live_slots().enumerate() {
                saved_slots[slot.index()] = Some(Slot::from_index(rank));
            }
            index.save(|slot| saved_slots[slot.index()], emit);
        }
    }

    /// Reads and validates a snapshot in `format`.
    pub fn load(format: i64, frames: &mut impl FrameSource, context: &mut OperationContext) -> Result<Self> {
        check_format(format)?;
        let (header, layout) = decode_snapshot_header(format, frames.next_frame()?)?;
        let has_current_keys = header.normalizer_version == NORMALIZER_VERSION;
        let mut cache = Self::new(0, &context.shared.defaults, context.now);
        cache.restore_header(header, context);

        let mut reader = EntryReader::new(format);
        while cache.store.slot_count() < layout.entry_count {
            let mut batch = codec::verify_checksum(frames.next_frame()?)?;
            ensure!(!batch.is_empty(), "snapshot has a batch with no entries");
            while !batch.is_empty() {
                let (keys, record, group) = reader.read_entry(&mut batch)?;
                cache.load_entry(&record, group, has_current_keys.then_some(keys), layout.heat_time)?;
            }
        }
        ensure_equal("entry count", cache.store.slot_count(), layout.entry_count)?;

        if layout.has_index {
            let index = VectorIndex::load(frames, layout.entry_count)?;
            cache.schema.validate_dimension("index dimension", Some(index.dimension()))?;
            cache.store.attach_index(index)?;
        }
        Ok(cache)
    }

    /// Returns an independent cache with the same saved state.
    pub fn copy(&self, context: &mut OperationContext) -> Result<Self> {
        let mut frames = Vec::new();
        self.save(context.now, |frame| frames.push(frame.to_vec()));
        Self::load(FORMAT.into(), &mut frames.iter(), context)
    }

    /// Passes to `emit` the journals that rebuild this cache at a missing key, for an AOF rewrite.
    pub fn rewrite_journal(&self, now: Timestamp, mut emit: impl FnMut(&[u8])) {
        let setup_effects = [
            Effect::StartEpoch { epoch_id: self.consistency.get_history().get_identity() },
            Effect::Configure(self.config.get_overrides().to_pairs()),
            Effect::SetSchema(self.schema.clone()),
        ];
        let inserts = self.store.iter_live_slots().flat_map(|slot| {
            let (record, vector) = (self.get_record(slot, now), self.store.get_vector(slot));
            let (id, group) = (record.id, self.store.get_group_names(slot));
            let insert =
                Effect::Insert(EntryInsert { record, heat_time: now, vector, random_pair_score: None });
            [Some(insert), group.get_effective().map(|_| Effect::SetGroup(id, group))].into_iter().flatten()
        });
        let mut journal = Journal::default();
        for effect in setup_effects.into_iter().chain(inserts) {
            journal.append_effect(&effect);
            if journal.byte_count() >= BATCH_BYTES {
                journal.flush_frame(&mut emit);
            }
        }
        journal.append_effect(&Effect::RestoreHeader(Box::new(self.build_header())));
        journal.flush_frame(emit);
    }

    /// Passes to `emit` all state that must be equal on a primary and its replicas, as byte strings in any order.
    pub fn compute_fingerprint(&self, mut emit: impl FnMut(&[u8])) {
        let rules =
            (&self.schema, self.config.get_overrides().to_pairs(), self.validator.compute_fingerprint());
        emit(&codec::encode(&(rules, self.consistency.to_saved())));
        for slot in self.store.iter_live_slots() {
            // Each node serves its own hits, so the fields that a hit changes are excluded.
            let record = self.store.build_record(slot, Heat::INITIAL);
            let record = EntryRecord { hit_count: 0, flags: record.flags - EntryFlags::PROTECTED, ..record };
            emit(&codec::encode(&(record, self.store.get_vector(slot), self.store.get_group_names(slot))));
        }
    }

    fn build_header(&self) -> CacheHeader<'_> {
        CacheHeader {
            normalizer_version: NORMALIZER_VERSION,
            schema: Cow::Borrowed(&self.schema),
            has_partial_embedder_name: self.schema.has_partial_name,
            overrides: self.config.get_overrides().to_pairs(),
            consistency: self.consistency.to_saved(),
            validator: Cow::Borrowed(&self.validator),
            stats: Cow::Borrowed(&self.stats),
        }
    }

    /// `header` must have been validated.
    pub(super) fn restore_header(&mut self, header: CacheHeader, context: &mut OperationContext) {
        self.schema = header.schema.into_owned();
        self.schema.has_partial_name = header.has_partial_embedder_name;
        self.consistency.restore_state(header.consistency);
        self.validator = header.validator.into_owned();
        self.stats = header.stats.into_owned();
        let overrides = SettingOverrides::from_pairs(&header.overrides).expect("the header was validated");
        self.reload_settings(Some(overrides), context);
    }

    /// Adds an entry from a snapshot. Without `saved_keys` the keys are recomputed, and if two entries then have the
    /// same digest, the newer one is kept.
    fn load_entry(
        &mut self,
        record: &EntryRecord,
        group: GroupNames,
        saved_keys: Option<EntryKeys>,
        heat_time: Timestamp,
    ) -> Result<()> {
        self.store.validate_new_record(record)?;
        group.validate()?;
        let last_write = self.consistency.get_last_write();
        if record.id.as_logical_timestamp() > last_write {
            return Err(
                ValidationError::IdAfterLastWrite { id: record.id.0, last_write: last_write.0 }.into()
            );
        }
        let keys = saved_keys
            .unwrap_or_else(|| EntryKeys::from_question(&Question::new(record.question), &record.scope));
        let duplicate_slot = self.store.find_by_digest(keys.digest);
        if saved_keys.is_some() && duplicate_slot.is_some() {
            return Err(ValidationError::DuplicateDigest { id: record.id.0 }.into());
        }
        let slot =
            self.store.push_entry(record, keys, self.eviction.compute_log_heat(record.heat, heat_time));
        if group.get_effective().is_some() {
            self.store.set_group_names(slot, group);
        }
        if let Some(duplicate_slot) = duplicate_slot {
            let older_slot = if self.get_id(duplicate_slot) < record.id { duplicate_slot } else { slot };
            self.store.mark_superseded(older_slot);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::{LeaseTable, Outcome, PutRequest, Query, SharedState, TicketArgument};

    /// Returns a snapshot from an older normalizer, with two entries whose questions now have the same digest.
    fn create_outdated_snapshot(context: &mut OperationContext) -> Vec<Vec<u8>> {
        let mut cache = Cache::new(1, &context.shared.defaults, context.now);
        for question in ["old", "new"] {
            let request = PutRequest {
                query: Query { question: question.into(), ..Query::default() },
                answer: question.as_bytes(),
                is_shared: true,
                ticket: TicketArgument::Now,
                ..PutRequest::default()
            };
            cache.put(&request, &mut LeaseTable::default(), context).unwrap().unwrap();
        }
        let header = CacheHeader { normalizer_version: NORMALIZER_VERSION - 1, ..cache.build_header() };
        let layout = SnapshotLayout { entry_count: 2, has_index: false, heat_time: context.now };
        let (mut frame, mut writer) = (Vec::new(), EntryWriter::default());
        for (slot, question) in [(Slot(1), "opening hours"), (Slot(0), "Opening Hours?")] {
            let record = EntryRecord { question, ..cache.get_record(slot, context.now) };
            writer.write_entry(&mut frame, cache.store.get_keys(slot), record, b"", GroupNames::default());
        }
        codec::append_checksum(&mut frame);
        vec![codec::encode(&(header, layout)), frame]
    }

    #[test]
    fn load_recomputes_keys_of_older_normalizer_and_keeps_newer_duplicate() {
        let mut shared = SharedState::new(fastrand::Rng::with_seed(1));
        let context = &mut OperationContext::new(&mut shared, || Timestamp(1 << 50));
        let mut cache =
            Cache::load(FORMAT.into(), &mut create_outdated_snapshot(context).iter(), context).unwrap();
        let outcome =
            cache.get(&Query { question: "OPENING HOURS".into(), ..Query::default() }, context).unwrap();
        let Outcome::Hit(hit) = outcome else { panic!("outcome is {outcome:?}, expected a hit") };
        assert_eq!(cache.get_answer(hit.slot), b"new");
        assert_eq!(cache.entry_count(), 1);
        assert_eq!(cache.check_invariants(), Ok(()));
    }
}
