//! Measures recall on a server after the initial fill, and after all entries were replaced three times.

use crate::backend::{build_command, build_put, find_module_matches, start_module_server};
use crate::report::Report;
use crate::workload::Workload;

/// The number of entries that are replaced at a time, which keeps the cache nearly full.
const BATCH_SIZE: usize = 1000;

pub fn format_recall(workload: &Workload, matches: &[(usize, Option<usize>)]) -> String {
    let format_at_score = |score: f32| format!("{} at {score}", workload.compute_recall(matches, score..2.0));
    format!("recall {}, {}, {}", format_at_score(0.97), format_at_score(0.93), format_at_score(0.85))
}

pub fn run_benchmark(workload: &Workload, report: &mut Report) {
    report.print_heading(&format!("Recall with {} entries", workload.entry_count()));
    let queries = workload.build_queries();
    for (state, replica_indices) in [("filled", &[0][..]), ("replaced three times", &[3, 2, 1, 0])] {
        let (mut server, mut cost) = (start_module_server(), Default::default());
        for &replica_index in replica_indices {
            let questions = workload.build_replica(replica_index);
            let commands = questions.iter().enumerate().flat_map(|(entry, question)| {
                let batch = entry / BATCH_SIZE;
                let invalidation = (entry % BATCH_SIZE == 0)
                    .then(|| build_command("INVALIDATE").arg("TAG").arg(batch).take());
                invalidation.into_iter().chain([build_put(question, entry)
                    .arg("TAG")
                    .arg(batch)
                    .arg("TICKET")
                    .arg("now")
                    .take()])
            });
            cost = server.measure_until_idle(commands).0.with_operation_count(questions.len());
        }
        let matches = find_module_matches(&mut server, workload, &queries);
        report.print_cost(&format!("PUT, {state}"), cost, None, &format_recall(workload, &matches));
    }
}
