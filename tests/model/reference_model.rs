//! A minimal reference implementation of the behavior that the cache must have.

use std::collections::{BTreeMap, BTreeSet};

use semcache::cache::{EntryId, Layer};

pub const TOPIC_COUNT: usize = 120;

/// The parameters of a PUT.
#[derive(Clone, Debug)]
pub struct EntrySpec {
    pub topic: usize,
    /// A bit mask: the scope has pair `i` if bit `i` is set.
    pub scope: usize,
    pub tags: BTreeSet<u8>,
    pub group: Option<u8>,
    /// `None` pins the entry.
    pub ttl_seconds: Option<u64>,
    pub with_vector: bool,
}

/// The parameters of an INVALIDATE.
#[derive(Clone, Debug)]
pub struct SelectorSpec {
    pub tags: BTreeSet<u8>,
    pub group: Option<u8>,
    pub topic: Option<usize>,
    pub scope: Option<usize>,
    /// Selects the id of the entry at this index, modulo the entry count.
    pub entry_index: Option<usize>,
}

/// An entry's id, tags, group, whether it has a vector, and its heat in hundredths.
pub type EntrySummary = (EntryId, BTreeSet<u8>, Option<u8>, bool, i64);

struct ModelEntry {
    id: EntryId,
    spec: EntrySpec,
    heat: f64,
    has_alias: bool,
}

/// The expected entries, by topic and scope.
#[derive(Default)]
pub struct ReferenceModel(BTreeMap<(usize, usize), ModelEntry>);

impl ReferenceModel {
    /// Returns whether the entry is stored. `id` is the id that the cache under test assigned.
    pub fn put(&mut self, spec: &EntrySpec, id: Option<EntryId>) -> bool {
        let key = (spec.topic, spec.scope);
        if self.0.get(&key).is_some_and(|replaced| replaced.spec.ttl_seconds.is_none())
            && spec.ttl_seconds.is_some()
        {
            return false;
        }
        let mut entry =
            ModelEntry { id: id.unwrap_or(EntryId(0)), spec: spec.clone(), heat: 50.0, has_alias: false };
        if let Some(replaced) = self.0.remove(&key) {
            (entry.heat, entry.has_alias) = (replaced.heat, replaced.has_alias);
            entry.spec.group = spec.group.or(replaced.spec.group);
            entry.has_alias &= entry.spec.group == replaced.spec.group;
            entry.spec.with_vector |= replaced.spec.with_vector;
            if spec.tags.is_empty() {
                entry.spec.tags = replaced.spec.tags;
            }
        }
        self.0.insert(key, entry);
        true
    }

    pub fn get(
        &mut self,
        topic: usize,
        scope: usize,
        is_paraphrase: bool,
        with_vector: bool,
    ) -> Option<(EntryId, Layer)> {
        let entry = self.0.get_mut(&(topic, scope))?;
        let layer = match is_paraphrase {
            false => Layer::Exact,
            true if entry.has_alias => Layer::Alias,
            true if with_vector && entry.spec.with_vector => Layer::Semantic,
            true => return None,
        };
        entry.has_alias |= is_paraphrase;
        entry.heat = (entry.heat + 5.0).min(100.0);
        Some((entry.id, layer))
    }

    pub fn get_id_at(&self, entry_index: usize) -> EntryId {
        self.0.values().nth(entry_index % self.0.len().max(1)).map_or(EntryId(1), |entry| entry.id)
    }

    /// Returns the number of removed entries, or `None` if the selector has no condition.
    pub fn invalidate(&mut self, selector_spec: &SelectorSpec, id: Option<EntryId>) -> Option<usize> {
        let scope_mask = selector_spec.scope.unwrap_or(0);
        (!selector_spec.tags.is_empty()
            || selector_spec.group.is_some()
            || selector_spec.topic.is_some()
            || scope_mask > 0
            || id.is_some())
        .then(|| {
            self.remove_matching(|entry| {
                (selector_spec.tags.is_empty() || !selector_spec.tags.is_disjoint(&entry.spec.tags))
                    && selector_spec.topic.is_none_or(|topic| topic == entry.spec.topic)
                    && selector_spec.group.is_none_or(|group| Some(group) == entry.spec.group)
                    && id.is_none_or(|id| id == entry.id)
                    && entry.spec.scope & scope_mask == scope_mask
            })
        })
    }

    pub fn invalidate_all(&mut self) -> usize {
        self.remove_matching(|_| true)
    }

    pub fn evict_cold(&mut self, heat_limit: f64) -> usize {
        self.remove_matching(|entry| entry.spec.ttl_seconds.is_some() && entry.heat < heat_limit)
    }

    pub fn advance_clock(&mut self, seconds: u64) {
        for entry in self.0.values_mut() {
            entry.heat *= 0.9_f64.powf(seconds as f64 / 3600.0);
            entry.spec.ttl_seconds =
                entry.spec.ttl_seconds.map(|remaining| remaining.saturating_sub(seconds));
        }
        self.remove_matching(|entry| entry.spec.ttl_seconds == Some(0));
    }

    pub fn clear_aliases(&mut self) {
        self.0.values_mut().for_each(|entry| entry.has_alias = false);
    }

    pub fn list_entries(&self) -> BTreeSet<EntrySummary> {
        let summarize_entry = |entry: &ModelEntry| {
            (
                entry.id,
                entry.spec.tags.clone(),
                entry.spec.group,
                entry.spec.with_vector,
                (entry.heat * 100.0).round() as i64,
            )
        };
        self.0.values().map(summarize_entry).collect()
    }

    fn remove_matching(&mut self, predicate: impl Fn(&ModelEntry) -> bool) -> usize {
        let count_before = self.0.len();
        self.0.retain(|_, entry| !predicate(entry));
        count_before - self.0.len()
    }
}
