//! Runs the operations of the reference model on a real cache, and replays its journal on a replica.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use semcache::cache::*;
use serde_bytes::Bytes;

use crate::reference_model::{EntrySpec, EntrySummary, SelectorSpec};

thread_local!(static NOW: Cell<Timestamp> = const { Cell::new(Timestamp(1 << 50)) });

fn read_clock() -> Timestamp {
    NOW.get()
}

pub struct CacheUnderTest {
    shared: SharedState,
    primary: Cache,
    replica: Cache,
}

fn build_scope(scope_mask: usize) -> Scope {
    let pairs = [ScopePair { name: Some(b"tenant"), value: b"a" }, ScopePair { name: None, value: b"ann" }];
    Scope::new(&mut (0..2).filter(|bit| scope_mask >> bit & 1 == 1).map(|bit| pairs[bit]).collect::<Vec<_>>())
        .unwrap()
}

/// The vectors of different topics are dissimilar, and that of a paraphrase is close to that of its topic.
fn build_query(
    cache: &Cache,
    topic: usize,
    scope_mask: usize,
    is_paraphrase: bool,
    with_vector: bool,
) -> Query<'static> {
    let mut rng = Rng::with_seed(topic as u64);
    let raw_vector = RawVector::Values(
        (0..64).map(|_| rng.f32() - 0.5 + if is_paraphrase { 0.03 } else { 0.0 }).collect(),
    );
    Query {
        question: format!("{}topic {topic}", if is_paraphrase { "the " } else { "" }).into(),
        embedding: with_vector.then(|| cache.parse_embedding(&raw_vector, None).unwrap()),
        scope: build_scope(scope_mask),
        ..Query::default()
    }
}

fn collect_fingerprint(cache: &Cache) -> BTreeSet<Vec<u8>> {
    let mut parts = BTreeSet::new();
    cache.compute_fingerprint(|part| _ = parts.insert(part.to_vec()));
    parts
}

impl CacheUnderTest {
    pub fn new() -> Self {
        let shared = SharedState::new(Rng::with_seed(1));
        let [primary, replica] = [1, 2].map(|identity| Cache::new(identity, &shared.defaults, read_clock()));
        let mut caches = Self { shared, primary, replica };
        caches.run_operation(Cache::ensure_epoch);
        caches
    }

    /// Runs `operation` on the primary, and replays its effects on the replica.
    fn run_operation<T>(&mut self, operation: impl FnOnce(&mut Cache, &mut OperationContext) -> T) -> T {
        let mut context = OperationContext::new(&mut self.shared, read_clock);
        let result = operation(&mut self.primary, &mut context);
        if let Some(journal) = context.take_journal() {
            self.replica.replay_journal(&journal, &mut context).unwrap();
        }
        result
    }

    pub fn put(&mut self, spec: &EntrySpec) -> Option<EntryId> {
        let request = PutRequest {
            query: build_query(&self.primary, spec.topic, spec.scope, false, spec.with_vector),
            answer: b"answer",
            tags: spec.tags.iter().map(std::slice::from_ref).collect(),
            expiry: spec
                .ttl_seconds
                .map_or(Expiry::Pinned, |seconds| Expiry::After(Duration::from_secs(seconds))),
            group: spec.group.as_ref().map(std::slice::from_ref),
            ticket: TicketArgument::Now,
            ..PutRequest::default()
        };
        self.run_operation(|cache, context| cache.put(&request, &mut LeaseTable::default(), context))
            .unwrap()
            .ok()
    }

    pub fn get(
        &mut self,
        topic: usize,
        scope: usize,
        is_paraphrase: bool,
        with_vector: bool,
    ) -> Option<(EntryId, Layer)> {
        let query = build_query(&self.primary, topic, scope, is_paraphrase, with_vector);
        let Outcome::Hit(hit) = self.run_operation(|cache, context| cache.get(&query, context)).unwrap()
        else {
            return None;
        };
        Some((self.primary.get_id(hit.slot), hit.layer))
    }

    pub fn invalidate(&mut self, selector_spec: &SelectorSpec, id: Option<EntryId>) -> Option<usize> {
        let question = selector_spec.topic.map(|topic| format!("Topic {topic}?"));
        let selector = Selector {
            tags: selector_spec.tags.iter().map(std::slice::from_ref).map(Bytes::new).collect(),
            groups: selector_spec.group.iter().map(std::slice::from_ref).map(Bytes::new).collect(),
            ids: id.into_iter().collect(),
            question: question.as_deref(),
            scope: build_scope(selector_spec.scope.unwrap_or(0)),
        };
        self.run_operation(|cache, context| cache.invalidate(selector, None, context))
            .ok()
            .map(|count| count as usize)
    }

    pub fn invalidate_all(&mut self) -> usize {
        self.run_operation(Cache::invalidate_all) as usize
    }

    pub fn evict_cold(&mut self, heat_limit: f64) -> usize {
        self.run_operation(|cache, context| {
            cache.evict_cold(Some(Heat(heat_limit)), usize::MAX, &[], context)
        })
    }

    pub fn advance_clock(&mut self, seconds: u64) {
        NOW.set(read_clock() + Duration::from_secs(seconds));
    }

    /// Runs only on the primary, so that the primary and the replica hold their entries in different slots.
    pub fn run_maintenance(&mut self) {
        self.run_operation(|cache, context| cache.run_maintenance(true, context));
        assert!(self.primary.get_next_maintenance_time(true, read_clock()) > read_clock());
    }

    /// Rebuilds the primary from an AOF rewrite if `uses_rewrite` is true, and otherwise from a snapshot.
    pub fn reload(&mut self, uses_rewrite: bool) {
        self.run_operation(|cache, context| {
            *cache = if uses_rewrite {
                let mut rebuilt = Cache::new(3, &context.shared.defaults, context.now);
                cache.rewrite_journal(context.now, |journal| {
                    rebuilt.replay_journal(journal, context).unwrap()
                });
                rebuilt
            } else {
                cache.copy(context).unwrap()
            };
        });
    }

    pub fn list_entries(&self) -> BTreeSet<EntrySummary> {
        let (mut request, mut entries) = (
            ScanRequest { max_count: 100, include_private: true, ..ScanRequest::default() },
            BTreeSet::new(),
        );
        loop {
            let (cursor, page) = self.primary.scan(&request, read_clock());
            entries.extend(page.into_iter().map(|slot| {
                let record = self.primary.get_record(slot, read_clock());
                let tags = record.tags.iter().map(|tag| tag[0]).collect();
                (
                    record.id,
                    tags,
                    self.primary.get_group_names(slot).get_effective().map(|name| name[0]),
                    self.primary.get_vector(slot).is_some(),
                    (record.heat.0 * 100.0).round() as i64,
                )
            }));
            request.cursor = cursor;
            if cursor == 0 {
                return entries;
            }
        }
    }

    pub fn assert_consistent(&self) {
        assert_eq!((self.primary.check_invariants(), self.replica.check_invariants()), (Ok(()), Ok(())));
        assert!(
            collect_fingerprint(&self.primary) == collect_fingerprint(&self.replica),
            "fingerprints of the primary and the replica differ"
        );
    }
}
