//! Compares the same entries in one scope, in scopes of 1,000 entries, and in scopes of 10.

use crate::backend::{build_get, build_put, fill_server, start_module_server};
use crate::bench_server::Measurement;
use crate::report::{RatioResult, Report};
use crate::workload::Workload;

const ROUND_COUNT: usize = 9;

pub fn run_benchmark(workload: &Workload, report: &mut Report) {
    let entry_count = workload.entry_count();
    report.print_heading(&format!("Scopes over {entry_count} entries"));
    let queries = workload.build_queries();
    let scope_counts = [1, entry_count.div_ceil(1000), entry_count / 10];
    let mut caches = scope_counts.map(|scope_count| {
        let mut server = start_module_server();
        let build_scoped_put = |question: &_, entry| {
            build_put(question, entry).arg("SCOPE").arg("tenant").arg(entry % scope_count).take()
        };
        let fill_result = fill_server(&mut server, workload, build_scoped_put);
        (server, fill_result, Vec::new())
    });
    for round in 0..ROUND_COUNT {
        for ((server, _, costs), scope_count) in caches.iter_mut().zip(scope_counts) {
            // Each query uses the scope of its nearest entry.
            let batch = queries.iter().zip(&workload.ground_truth.rows).skip(round).step_by(ROUND_COUNT);
            let lookups = batch.map(|(question, row)| {
                build_get(question).arg("SCOPE").arg("tenant").arg(row % scope_count).take()
            });
            costs.push(server.measure_pipeline(lookups).0);
        }
    }
    let results = caches.map(|(_, fill_result, costs)| (fill_result, Measurement::find_median(costs)));
    let (single_scope_fill, single_scope_lookup) = &results[0];
    for ((fill_result, lookup), scope_count) in results.iter().zip(scope_counts) {
        let name = if scope_count == 1 {
            "one scope".into()
        } else {
            format!("{scope_count} scopes of {}", entry_count / scope_count)
        };
        report.print_cost(
            &format!("PUT, {name}"),
            fill_result.cost,
            None,
            &format!("{:.0} bytes an entry", fill_result.bytes),
        );
        report.print_cost(&format!("GET, {name}"), *lookup, None, "");
        if scope_count > 1 {
            let mut record_ratio = |path: &str, module, peer, unit: &str| {
                let path = format!("{path}, {name}, against one scope");
                report.add_ratio(RatioResult {
                    path,
                    module,
                    peer,
                    unit: unit.into(),
                    target_ratio: Some(1.0),
                });
            };
            record_ratio("semantic GET", lookup.get_cpu_micros(), single_scope_lookup.get_cpu_micros(), "µs");
            record_ratio(
                "PUT",
                fill_result.cost.get_cpu_micros(),
                single_scope_fill.cost.get_cpu_micros(),
                "µs",
            );
            let allowed_bytes = single_scope_fill.bytes + (300 * scope_count) as f64 / entry_count as f64;
            record_ratio("memory, allowing 300 B a scope", fill_result.bytes, allowed_bytes, "B");
        }
    }
}
