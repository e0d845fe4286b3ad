//! Compares the module with a vector set. Each has its own server with the same entries.

use redis::{Cmd, Value, cmd};

use crate::backend::{
    self, KEY, build_command, build_get, build_put, build_vadd, build_vsim, fill_server, parse_reply_entry,
};
use crate::bench_server::{BenchServer, Measurement};
use crate::report::{RatioResult, Report};
use crate::workload::{EncodedQuestion, HIT_SCORE, Workload};

/// The backends alternate over this many batches of queries, and the median batch is reported.
const ROUND_COUNT: usize = 5;

/// The `EF` values that tuning tries.
const SEARCH_EF_VALUES: [usize; 16] = [1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32, 48, 64, 100, 200];

pub struct Comparison<'a> {
    workload: &'a Workload,
    report: &'a mut Report,
    module: BenchServer,
    peer: BenchServer,
    entry_count: usize,
    dimension: usize,
}

impl<'a> Comparison<'a> {
    pub fn run_benchmark(workload: &'a Workload, report: &'a mut Report) {
        let (entry_count, dimension) = (workload.entry_count(), workload.dimension());
        report.print_heading(&format!("{entry_count} entries of {dimension} dimensions"));
        let mut comparison = Self {
            workload,
            report,
            module: backend::start_module_server(),
            peer: BenchServer::start(),
            entry_count,
            dimension,
        };
        let ids = comparison.measure_inserts();
        comparison.measure_lookups();
        comparison.measure_removals_and_refill(&ids);
        comparison.measure_persistence();
    }

    fn record_ratio(&mut self, path: &str, module: f64, peer: f64, unit: &str, target_ratio: Option<f64>) {
        let path = format!("{path}, {} x {}", self.entry_count, self.dimension);
        self.report.add_ratio(RatioResult { path, module, peer, unit: unit.into(), target_ratio });
    }

    /// Returns `ratio` as the target only at 100,000 entries, where most targets are defined.
    fn get_target(&self, ratio: f64) -> Option<f64> {
        (self.entry_count == 100_000).then_some(ratio)
    }

    fn measure_inserts(&mut self) -> Vec<Value> {
        let module = fill_server(&mut self.module, self.workload, build_put);
        let peer = fill_server(&mut self.peer, self.workload, build_vadd);
        self.report.print_cost(
            "PUT",
            module.cost,
            None,
            &format!("{:.0} bytes an entry beyond its text", module.bytes),
        );
        self.report.print_cost(
            "VADD",
            peer.cost,
            None,
            &format!("{:.0} bytes an entry beyond its text", peer.bytes),
        );
        self.record_ratio(
            "PUT",
            module.cost.get_cpu_micros(),
            peer.cost.get_cpu_micros(),
            "µs",
            self.get_target(15.0),
        );
        self.record_ratio(
            "memory",
            module.bytes,
            peer.bytes,
            "B",
            self.get_target(2.0).filter(|_| self.dimension == 384),
        );
        if self.entry_count >= 100_000 {
            let allowed_bytes = (self.dimension + 190) as f64;
            self.record_ratio(
                "memory against the dimension + 190",
                module.bytes,
                allowed_bytes,
                "B",
                Some(1.0),
            );
        }
        module.replies
    }

    fn measure_peer_recall(
        &mut self,
        queries: &[EncodedQuestion],
        search_ef: Option<usize>,
    ) -> (f64, String) {
        let query_indices = self.workload.find_answerable_queries();
        let replies = self
            .peer
            .measure_pipeline(query_indices.iter().map(|&query| build_vsim(&queries[query], search_ef)))
            .1;
        let matches: Vec<_> = query_indices.into_iter().zip(replies.iter().map(parse_reply_entry)).collect();
        (
            self.workload.compute_recall(&matches, HIT_SCORE..2.0).fraction,
            crate::recall::format_recall(self.workload, &matches),
        )
    }

    fn measure_lookups(&mut self) {
        let queries = self.workload.build_queries();
        let tuned_ef = SEARCH_EF_VALUES
            .into_iter()
            .find(|&search_ef| self.measure_peer_recall(&queries, Some(search_ef)).0 >= 0.99);
        // If no `EF` reaches the recall, use 10: the highest value would bias the ratio toward the module.
        let name = if tuned_ef.is_some() { "tuned to" } else { "short of recall 0.99 at any EF, so at" };
        let tuned_ef = tuned_ef.unwrap_or(10);
        let peer_settings = [
            (format!("VSIM {name} EF {tuned_ef}"), Some(tuned_ef)),
            ("VSIM EF 10".into(), Some(10)),
            ("VSIM at its defaults".into(), None),
        ];
        let module_matches = backend::find_module_matches(&mut self.module, self.workload, &queries);
        let module_recall = crate::recall::format_recall(self.workload, &module_matches);

        for (outcome, should_hit) in [("hit", true), ("miss", false)] {
            let selected_queries: Vec<&EncodedQuestion> =
                self.workload.select_queries(should_hit).into_iter().map(|query| &queries[query]).collect();
            // Each question is sent to the module once, so that none hits an alias. The last batch measures
            // latency.
            let batches: Vec<&[&EncodedQuestion]> =
                selected_queries.chunks_exact((selected_queries.len() / (ROUND_COUNT + 1)).max(1)).collect();
            let Some(latency_batch) = batches.get(ROUND_COUNT) else { continue };
            let (mut module_costs, mut served_count, mut peer_costs) =
                (Vec::new(), 0, [const { Vec::new() }; 3]);
            for batch in &batches[..ROUND_COUNT] {
                let (cost, replies) =
                    self.module.measure_pipeline(batch.iter().map(|question| build_get(question)));
                module_costs.push(cost);
                served_count += replies.iter().filter_map(parse_reply_entry).count();
                peer_costs[0].push(
                    self.peer
                        .measure_pipeline(batch.iter().map(|question| build_vsim(question, Some(tuned_ef))))
                        .0,
                );
            }
            // Measured separately, so that one setting does not warm the CPU caches for another.
            for ((_, search_ef), costs) in peer_settings.iter().zip(&mut peer_costs).skip(1) {
                for batch in &batches[..ROUND_COUNT] {
                    costs.push(
                        self.peer
                            .measure_pipeline(batch.iter().map(|question| build_vsim(question, *search_ef)))
                            .0,
                    );
                }
            }
            let (module_costs, peer_costs) =
                (Measurement::find_median(module_costs), peer_costs.map(Measurement::find_median));
            let latency =
                self.module.measure_latency(latency_batch.iter().map(|question| build_get(question)));
            let served_note = format!("{}% served", 100 * served_count / (ROUND_COUNT * latency_batch.len()));
            let note = if should_hit { format!("{served_note}; {module_recall}") } else { served_note };
            self.report.print_cost(&format!("GET, {outcome}"), module_costs, Some(latency), &note);
            for ((name, search_ef), cost) in peer_settings.iter().zip(peer_costs) {
                let latency = self
                    .peer
                    .measure_latency(latency_batch.iter().map(|question| build_vsim(question, *search_ef)));
                let recall =
                    if should_hit { self.measure_peer_recall(&queries, *search_ef).1 } else { String::new() };
                self.report.print_cost(&format!("{name}, {outcome}"), cost, Some(latency), &recall);
            }
            let target_ratio = match (self.entry_count, self.dimension) {
                (100_000, 384) | (1_000_000, 1536) => Some(2.0),
                (100_000, 1536) => Some(4.0),
                (1_000_000, 384) => Some(1.0),
                _ => None,
            };
            self.record_ratio(
                &format!("semantic GET, {outcome}"),
                module_costs.get_cpu_micros(),
                peer_costs[0].get_cpu_micros(),
                "µs",
                target_ratio,
            );
        }
    }

    /// Removes 20% of one replica entry by entry, restores it, then adds as many new entries to the full
    /// cache.
    fn measure_removals_and_refill(&mut self, ids: &[Value]) {
        let questions = self.workload.build_replica(0);
        let iter_selected = || (0..questions.len()).step_by(5).filter(|&entry| ids[entry] != Value::Nil);
        let get_id = |entry: usize| redis::from_redis_value_ref::<String>(&ids[entry]).expect("an id");
        let module =
            iter_selected().map(|entry| build_command("INVALIDATE").arg("ID").arg(get_id(entry)).take());
        let peer = iter_selected().map(|entry| cmd("VREM").arg(KEY).arg(&questions[entry].text).take());
        self.measure_both_backends("removal", ["INVALIDATE ID", "VREM"], module, peer, 10.0);

        self.module.measure_until_idle(iter_selected().map(|entry| build_put(&questions[entry], entry)));
        self.module.run_command::<()>(build_command("CONFIG").arg("max-entries").arg(self.entry_count));
        let new_questions = self.workload.build_replica(self.workload.replica_count);
        let module = iter_selected().map(|entry| build_put(&new_questions[entry], entry));
        let peer = iter_selected().map(|entry| build_vadd(&new_questions[entry], entry));
        self.measure_both_backends(
            "PUT into a full cache",
            ["PUT into a full cache", "VADD of the same"],
            module,
            peer,
            15.0,
        );
    }

    fn measure_both_backends(
        &mut self,
        path: &str,
        names: [&str; 2],
        module: impl IntoIterator<Item = Cmd>,
        peer: impl IntoIterator<Item = Cmd>,
        ratio: f64,
    ) {
        let costs = [self.module.measure_until_idle(module).0, self.peer.measure_until_idle(peer).0];
        names.into_iter().zip(costs).for_each(|(name, cost)| self.report.print_cost(name, cost, None, ""));
        self.record_ratio(
            path,
            costs[0].get_cpu_micros(),
            costs[1].get_cpu_micros(),
            "µs",
            self.get_target(ratio),
        );
    }

    fn measure_persistence(&mut self) {
        let [module, peer] = [&mut self.module, &mut self.peer].map(|server| {
            let [uncompressed_save, save] = ["no", "yes"].map(|compression| {
                server.run_command::<()>(cmd("CONFIG").arg(&["SET", "rdbcompression", compression]));
                server.measure_pipeline([cmd("SAVE")]).0
            });
            server.run_command::<()>(cmd("DEL").arg(KEY));
            let load = server.measure_until_idle([cmd("DEBUG").arg(&["RELOAD", "NOSAVE"]).take()]).0;
            assert!(server.run_command::<bool>(cmd("EXISTS").arg(KEY)), "nothing was loaded");
            [save, load, uncompressed_save].map(|cost| cost.cpu_seconds * 1e3)
        });
        self.record_ratio("RDB save", module[0], peer[0], "ms", self.get_target(2.0));
        self.record_ratio("RDB save, uncompressed", module[2], peer[2], "ms", None);
        self.record_ratio("RDB load", module[1], peer[1], "ms", self.get_target(2.0));
    }
}
