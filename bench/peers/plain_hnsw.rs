//! A reference measurement: an in-process `hnsw_rs` graph of all float32 vectors.

use std::time::Instant;

use cpu_time::ThreadTime;
use hnsw_rs::prelude::{Distance, Hnsw};
use ndarray::aview1;

use crate::bench_server::{Latency, Measurement};
use crate::report::Report;
use crate::workload::Workload;

struct CosineDistance;

impl Distance<f32> for CosineDistance {
    fn eval(&self, a: &[f32], b: &[f32]) -> f32 {
        (1.0 - aview1(a).dot(&aview1(b))).max(0.0)
    }
}

fn measure_operations(operation_count: usize, action: impl FnOnce()) -> Measurement {
    let (cpu_start, wall_start) = (ThreadTime::now(), Instant::now());
    action();
    Measurement {
        operation_count,
        cpu_seconds: cpu_start.elapsed().as_secs_f64(),
        wall_seconds: wall_start.elapsed().as_secs_f64(),
    }
}

pub fn run_benchmark(workload: &Workload, report: &mut Report) {
    let vectors: Vec<Vec<f32>> =
        workload.build_replica(0).iter().map(|question| question.iter_floats().collect()).collect();
    let queries: Vec<Vec<f32>> =
        workload.build_queries().iter().map(|question| question.iter_floats().collect()).collect();
    let graph = Hnsw::new(16, vectors.len(), 16, 64, CosineDistance);
    let cost = measure_operations(vectors.len(), || {
        vectors.iter().zip(0..).for_each(|(vector, entry)| graph.insert((vector, entry)))
    });
    report.print_cost("hnsw_rs insert, M 16, ef 64", cost, None, "in process");
    for search_ef in [16, 48] {
        let (query_indices, mut matches, mut times) =
            (workload.find_answerable_queries(), Vec::new(), Vec::new());
        let cost = measure_operations(query_indices.len(), || {
            for query in query_indices {
                let start = Instant::now();
                matches.push((
                    query,
                    graph.search(&queries[query], 1, search_ef).first().map(|nearest| nearest.d_id),
                ));
                times.push(start.elapsed());
            }
        });
        let recall = crate::recall::format_recall(workload, &matches);
        report.print_cost(
            &format!("hnsw_rs search, ef {search_ef}"),
            cost,
            Some(Latency::from_samples(times)),
            &recall,
        );
    }
}
