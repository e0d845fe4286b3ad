//! Measurements that Criterion does not provide: recall, memory and worst-case latency.

use std::time::Duration;

use cpu_time::ThreadTime;
use semcache::base::Slot;

use crate::common::{Corpus, GroundTruth};
use crate::fixture::{IndexFixture, quantize_corpus};

pub fn report_recall(stored: &Corpus, queries: &Corpus, ground_truth: &GroundTruth) {
    println!(
        "| state | 0.97 and up | 0.93 and up | 0.85 and up | 0.85 to 0.87 | bytes beyond the dimension |"
    );
    println!("|---|---|---|---|---|---|");
    let mut fixture = IndexFixture::new(stored.dimension());
    let mut replace_and_report = |state: &str, replica_indices: &[usize]| {
        replica_indices.iter().for_each(|&replica_index| {
            fixture.replace_all(&quantize_corpus(&stored.create_replica(replica_index)))
        });
        print_recall_row(&format!("{state}, no timer"), &fixture, stored, queries, ground_truth);
        fixture.finish_maintenance();
        print_recall_row(state, &fixture, stored, queries, ground_truth);
    };
    replace_and_report("filled", &[0]);
    replace_and_report("replaced four times", &[1, 2, 3, 0]);

    let (stored, queries) = Corpus::generate_near_duplicates(stored.len() + 2000, stored.dimension())
        .split_randomly(stored.len());
    let fixture = IndexFixture::from_vectors(&quantize_corpus(&stored));
    print_recall_row(
        "synthetic near-duplicates",
        &fixture,
        &stored,
        &queries,
        &GroundTruth::from_corpora(&stored, &queries),
    );
    println!();
}

fn print_recall_row(
    state: &str,
    fixture: &IndexFixture,
    stored: &Corpus,
    queries: &Corpus,
    ground_truth: &GroundTruth,
) {
    let result_cosines: Vec<_> = (quantize_corpus(queries).iter().enumerate())
        .map(|(query, vector)| {
            fixture.find_best_slot(vector).map(|row| stored.compute_cosine(row, queries, query))
        })
        .collect();
    let cells = [0.97..2.0, 0.93..2.0, 0.85..2.0, 0.85..0.87]
        .map(|range| ground_truth.compute_recall(&result_cosines, range).to_string());
    let overhead_bytes = fixture.index.memory_usage() / fixture.index.len() - stored.dimension();
    println!("| {state} | {} | {overhead_bytes} |", cells.join(" | "));
}

/// Grows an index to `entry_count` vectors and empties it, with one maintenance step for every 20 operations.
pub fn report_latency(stored: &Corpus, entry_count: usize) {
    for dimension in [384, 1536].into_iter().filter(|&dimension| dimension >= stored.dimension()) {
        let (stored, mut fixture) = (stored.project_to(dimension), IndexFixture::new(dimension));
        let mut times = [const { Vec::new() }; 4];
        let [inserts, searches, removals, steps] = &mut times;
        for (replica_index, first_slot) in (0..entry_count).step_by(stored.len()).enumerate() {
            for (vector, slot) in
                quantize_corpus(&stored.create_replica(replica_index)).iter().zip(first_slot..entry_count)
            {
                inserts.push(measure_cpu_time(|| fixture.replace_vector(slot, vector)));
                if slot % 20 == 0 {
                    searches.push(measure_cpu_time(|| fixture.find_best_slot(vector)));
                    steps.push(measure_cpu_time(|| fixture.index.run_maintenance_step()));
                }
            }
        }
        let mut slots: Vec<usize> = (0..entry_count).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut slots);
        for slot in slots {
            removals.push(measure_cpu_time(|| fixture.index.remove(Slot::from_index(slot))));
            if slot % 20 == 0 {
                steps.push(measure_cpu_time(|| fixture.index.run_maintenance_step()));
            }
        }
        for (name, mut times) in ["insert", "search", "remove", "maintenance"].into_iter().zip(times) {
            times.sort_unstable();
            let [median, p9999, worst] =
                [0.5, 0.9999, 1.0].map(|quantile| times[((times.len() - 1) as f64 * quantile) as usize]);
            println!(
                "{entry_count} x {dimension}, {name}: median {median:.1?}, p99.99 {p9999:.1?}, worst {worst:.1?}"
            );
        }
    }
}

fn measure_cpu_time<T>(operation: impl FnOnce() -> T) -> Duration {
    let start = ThreadTime::now();
    std::hint::black_box(operation());
    start.elapsed()
}
