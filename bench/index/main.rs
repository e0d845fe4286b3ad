//! Benchmarks the index in process: recall and latency first, then Criterion timings.
//!
//! `EMBEDDINGS` names a directory of real embeddings. Without it, the vectors are synthetic.

#[path = "../common/mod.rs"]
mod common;
mod fixture;
mod quality;

use std::hint::black_box;
use std::time::{Duration, Instant};

use common::{Corpus, GroundTruth};
use criterion::Criterion;
use fixture::{IndexFixture, quantize_corpus};
use semcache::base::Slot;
use semcache::index::{Vector, VectorIndex, get_kernel_name};

const ENTRY_COUNT: usize = 100_000;

fn main() {
    let corpus = match std::env::var_os("EMBEDDINGS") {
        Some(directory) => Corpus::load(directory.as_ref()).unwrap_or_else(|error| panic!("{error}")),
        None => Corpus::generate_clustered(ENTRY_COUNT * 6 / 5, 384),
    };
    let (stored, queries) = corpus.split_randomly(ENTRY_COUNT.min(corpus.len() * 5 / 6));
    let ground_truth = GroundTruth::from_corpora(&stored, &queries);
    println!("{} vectors of {} dimensions, {} kernel\n", stored.len(), stored.dimension(), get_kernel_name());
    quality::report_recall(&stored, &queries, &ground_truth);
    if let Ok(entry_count) = std::env::var("PAUSES") {
        quality::report_latency(&stored, entry_count.parse().expect("PAUSES is a number of entries"));
    }

    let second = Duration::from_secs(1);
    let mut criterion =
        Criterion::default().warm_up_time(second).measurement_time(2 * second).configure_from_args();
    for dimension in [384, 1536].into_iter().filter(|&dimension| dimension >= stored.dimension()) {
        run_timings(
            &mut criterion,
            &stored.project_to(dimension),
            &queries.project_to(dimension),
            &ground_truth,
        );
    }
    criterion.final_summary();
}

fn run_timings(criterion: &mut Criterion, stored: &Corpus, queries: &Corpus, ground_truth: &GroundTruth) {
    let mut group = criterion.benchmark_group(stored.dimension().to_string());
    let (vectors, query_vectors) = (quantize_corpus(stored), quantize_corpus(queries));
    let fixture = IndexFixture::from_vectors(&vectors);

    let blob = queries.encode_vector(0);
    group.bench_function("quantize", |bencher| bencher.iter(|| Vector::from_le_bytes(black_box(&blob))));
    for (name, should_hit) in [("search, hit", true), ("search, miss", false)] {
        let mut query_vectors = query_vectors
            .iter()
            .zip(&ground_truth.scores)
            .filter(|(_, best_score)| (**best_score >= 0.93) == should_hit)
            .cycle();
        group.bench_function(name, |bencher| {
            bencher.iter(|| query_vectors.next().map(|(query, _)| fixture.find_best_slot(query)))
        });
    }

    // Each iteration of the following benchmarks processes all vectors.
    group.sample_size(10).sampling_mode(criterion::SamplingMode::Flat);
    group.bench_function("insert all", |bencher| {
        bencher.iter_with_large_drop(|| IndexFixture::from_vectors(&vectors))
    });
    let mut frames = Vec::new();
    fixture.index.save(Some, |frame| frames.push(frame.to_vec()));
    let load_index = || VectorIndex::load(&mut frames.iter(), vectors.len()).expect("saved frames are valid");
    group.bench_function("save", |bencher| {
        bencher.iter(|| fixture.index.save(Some, |frame| _ = black_box(frame)))
    });
    group.bench_function("load", |bencher| bencher.iter_with_large_drop(load_index));
    let remove_all = |_| {
        let (mut index, start) = (load_index(), Instant::now());
        for slot in 0..vectors.len() {
            index.remove(Slot::from_index(slot));
            index.run_maintenance_step();
        }
        start.elapsed()
    };
    group.bench_function("remove all", |bencher| {
        bencher.iter_custom(|iteration_count| (0..iteration_count).map(remove_all).sum())
    });
}
