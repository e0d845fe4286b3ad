//! Compares an exact-layer hit with a plain `GET` of the same answer on the same server.

use redis::{Value, cmd};

use crate::backend::{build_command, start_module_server};
use crate::bench_server::Measurement;
use crate::report::{RatioResult, Report};
use crate::workload::{Workload, generate_answer, generate_chinese_question};

const ROUND_COUNT: usize = 7;

pub fn run_benchmark(workload: &Workload, report: &mut Report) {
    report.print_heading(&format!("Exact lookups among {} entries", workload.entries_per_replica()));
    let english: Vec<String> = workload.build_replica(0).into_iter().map(|question| question.text).collect();
    let chinese = (0..english.len()).map(|number| generate_chinese_question(number * 7)).collect();
    for (language, mut questions) in [("English", english), ("Chinese", chinese)] {
        let mut server = start_module_server();
        server.measure_until_idle(questions.iter().enumerate().flat_map(|(entry, question)| {
            [
                build_command("PUT").arg(question).arg(generate_answer(entry)).arg("SHARED").take(),
                cmd("SET").arg(question).arg(generate_answer(entry)).take(),
            ]
        }));
        fastrand::Rng::with_seed(1).shuffle(&mut questions);
        let command_prefixes = [build_command("GET"), cmd("GET")];
        let build_lookups = |variant: usize| {
            let prefix = &command_prefixes[variant];
            questions.iter().map(move |question| prefix.clone().arg(question).take())
        };
        let mut costs = [Vec::new(), Vec::new()];
        for iteration in 0..2 * ROUND_COUNT {
            let (cost, replies) = server.measure_pipeline(build_lookups(iteration % 2));
            assert!(!replies.contains(&Value::Nil), "a stored question missed");
            costs[iteration % 2].push(cost);
        }
        let costs = costs.map(Measurement::find_median);
        for (variant, name) in ["exact GET", "plain GET"].into_iter().enumerate() {
            let latency = server.measure_latency(build_lookups(variant).take(2000));
            report.print_cost(&format!("{name}, {language}"), costs[variant], Some(latency), "");
        }
        let [module, peer] = costs.map(Measurement::get_cpu_micros);
        let path = format!("exact GET, {language}, against plain GET");
        report.add_ratio(RatioResult { path, module, peer, unit: "µs".into(), target_ratio: Some(0.5) });
    }
}
