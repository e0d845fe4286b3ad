//! Runs random operations on a cache and on a reference model, with a simulated clock.
//!
//! After each operation the cache must match the model and satisfy its invariants, including those of the index. A
//! replica that receives only the journal must have the same fingerprint.
//!
//! The default is 24 cases from a fixed seed. Set `PROPTEST_CASES` or `PROPTEST_RNG_SEED` to run more or other cases.

mod cache_under_test;
mod reference_model;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use self::cache_under_test::CacheUnderTest;
use self::reference_model::{EntrySpec, ReferenceModel, SelectorSpec, TOPIC_COUNT};

#[derive(Clone, Debug)]
enum Operation {
    Put(EntrySpec),
    /// Stores this many topics, so that columns grow and an invalidation deletes more entries than it reclaims.
    PutMany(EntrySpec, usize),
    Get {
        topic: usize,
        scope: usize,
        is_paraphrase: bool,
        with_vector: bool,
    },
    Invalidate(SelectorSpec),
    InvalidateAll,
    EvictCold(f64),
    AdvanceClock(u64),
    RunMaintenance,
    ReloadSnapshot,
    ReloadJournal,
}

fn generate_entry_spec() -> impl Strategy<Value = EntrySpec> {
    let ttl_seconds = prop_oneof![4 => (1..20_000_u64).prop_map(Some), 1 => Just(None)];
    (
        0..TOPIC_COUNT,
        0..4_usize,
        prop::collection::btree_set(0..4_u8, 0..3),
        prop::option::weighted(0.3, 0..3_u8),
        ttl_seconds,
        prop::bool::weighted(0.8),
    )
        .prop_map(|(topic, scope, tags, group, ttl_seconds, with_vector)| EntrySpec {
            topic,
            scope,
            tags,
            group,
            ttl_seconds,
            with_vector,
        })
}

fn generate_operation() -> impl Strategy<Value = Operation> {
    let generate_optional = |range| prop::option::weighted(0.4, range);
    let selector_spec = (
        prop::collection::btree_set(0..4_u8, 0..2),
        prop::option::weighted(0.2, 0..3_u8),
        generate_optional(0..TOPIC_COUNT),
        generate_optional(0..4),
        generate_optional(0..500),
    )
        .prop_map(|(tags, group, topic, scope, entry_index)| SelectorSpec {
            tags,
            group,
            topic,
            scope,
            entry_index: entry_index.filter(|entry_index| entry_index % 2 == 0),
        });
    let get = (0..TOPIC_COUNT, 0..4_usize, any::<bool>(), any::<bool>()).prop_map(
        |(topic, scope, is_paraphrase, with_vector)| Operation::Get {
            topic,
            scope,
            is_paraphrase,
            with_vector,
        },
    );
    prop_oneof![
        15 => generate_entry_spec().prop_map(Operation::Put),
        6 => (generate_entry_spec(), 1..TOPIC_COUNT).prop_map(|(spec, count)| Operation::PutMany(spec, count)),
        50 => get,
        6 => selector_spec.prop_map(Operation::Invalidate),
        1 => Just(Operation::InvalidateAll),
        2 => (30.0..58.0).prop_map(Operation::EvictCold),
        6 => (1..5000_u64).prop_map(Operation::AdvanceClock),
        4 => Just(Operation::RunMaintenance),
        2 => Just(Operation::ReloadSnapshot),
        1 => Just(Operation::ReloadJournal),
    ]
}

fn run_operations(operations: Vec<Operation>) {
    let (mut cache, mut model) = (CacheUnderTest::new(), ReferenceModel::default());
    let put_entry = |cache: &mut CacheUnderTest, model: &mut ReferenceModel, spec: &EntrySpec| {
        let id = cache.put(spec);
        assert_eq!(id.is_some(), model.put(spec, id));
    };
    for operation in operations {
        match operation {
            Operation::Put(spec) => put_entry(&mut cache, &mut model, &spec),
            Operation::PutMany(spec, count) => {
                (0..count).for_each(|topic| {
                    put_entry(&mut cache, &mut model, &EntrySpec { topic, ..spec.clone() })
                });
            }
            Operation::Get { topic, scope, is_paraphrase, with_vector } => {
                assert_eq!(
                    cache.get(topic, scope, is_paraphrase, with_vector),
                    model.get(topic, scope, is_paraphrase, with_vector)
                );
            }
            Operation::Invalidate(selector_spec) => {
                let id = selector_spec.entry_index.map(|entry_index| model.get_id_at(entry_index));
                assert_eq!(cache.invalidate(&selector_spec, id), model.invalidate(&selector_spec, id));
            }
            Operation::InvalidateAll => {
                assert_eq!(cache.invalidate_all(), model.invalidate_all());
            }
            Operation::EvictCold(heat_limit) => {
                cache.run_maintenance();
                assert_eq!(cache.evict_cold(heat_limit), model.evict_cold(heat_limit));
            }
            Operation::AdvanceClock(seconds) => {
                cache.advance_clock(seconds);
                model.advance_clock(seconds);
            }
            Operation::RunMaintenance => cache.run_maintenance(),
            Operation::ReloadSnapshot | Operation::ReloadJournal => {
                cache.reload(matches!(operation, Operation::ReloadJournal));
                model.clear_aliases();
            }
        }
        assert_eq!(cache.list_entries(), model.list_entries());
        cache.assert_consistent();
    }
}

/// `proptest!` overrides these values with those of the `PROPTEST_*` environment variables.
fn build_config() -> Config {
    Config {
        cases: 24,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 300,
        ..Config::default()
    }
}

proptest! {
    #![proptest_config(build_config())]

    #[test]
    fn cache_matches_reference_model(operations in prop::collection::vec(generate_operation(), 50..200)) {
        run_operations(operations);
    }
}
