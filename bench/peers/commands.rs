//! Measures the commands that have no peer, and GET and PUT with large arguments.

use std::collections::HashMap;

use redis::{Cmd, Value, from_redis_value_ref};

use crate::backend::{build_command, build_get, build_put, fill_server, start_module_server};
use crate::bench_server::BenchServer;
use crate::common::generate_word;
use crate::report::Report;
use crate::workload::{EncodedQuestion, Workload};

const TAG_COUNT: usize = 100;

struct CommandTimer<'a> {
    server: BenchServer,
    report: &'a mut Report,
}

impl CommandTimer<'_> {
    fn measure_commands(&mut self, name: &str, commands: impl IntoIterator<Item = Cmd>) -> Vec<Value> {
        let (cost, replies) = self.server.measure_until_idle(commands);
        self.report.print_cost(name, cost, None, "");
        replies
    }

    fn measure_repeated(&mut self, name: &str, repeat_count: usize, command: &Cmd) {
        self.measure_commands(name, std::iter::repeat_n(command.clone(), repeat_count));
    }
}

fn parse_text(value: &Value) -> String {
    from_redis_value_ref(value).expect("a string or a number")
}

pub fn run_benchmark(workload: &Workload, report: &mut Report) {
    report.print_heading(&format!("Other commands with {} entries", workload.entry_count()));
    let mut timer = CommandTimer { server: start_module_server(), report };
    let fill_result = fill_server(&mut timer.server, workload, |question, entry| {
        build_put(question, entry).arg("TAG").arg(entry % TAG_COUNT).take()
    });
    let ids: Vec<String> =
        fill_result.replies.iter().filter(|id| **id != Value::Nil).take(500).map(parse_text).collect();
    let (stored, queries) = (workload.build_replica(0), workload.build_queries());
    measure_lookups(&mut timer, &stored, &queries);
    measure_inspection(&mut timer, &ids);
    measure_feedback(&mut timer, workload, &stored, &queries);
    measure_large_arguments(&mut timer);
    measure_removals(&mut timer, &stored);
}

fn measure_lookups(timer: &mut CommandTimer, stored: &[EncodedQuestion], queries: &[EncodedQuestion]) {
    let mut batches = queries.chunks(queries.len().div_ceil(5)).map(<[EncodedQuestion]>::iter);
    let mut take_batch = || batches.next().expect("there are five batches");
    let build_with_vector = |command_name: &str, question: &EncodedQuestion| {
        build_command(command_name).arg(&question.text).arg("FP32").arg(&question.blob).take()
    };
    timer.measure_commands(
        "GET with no vector, miss",
        take_batch().map(|question| build_command("GET").arg(&question.text).take()),
    );
    timer.measure_commands(
        "GET WITHINFO, exact",
        stored.iter().map(|question| build_command("GET").arg(&question.text).arg("WITHINFO").take()),
    );
    timer.measure_commands("GET with FP32", take_batch().map(build_get));
    let build_get_with_values = |question: &EncodedQuestion| {
        let floats: Vec<f32> = question.iter_floats().collect();
        build_command("GET").arg(&question.text).arg("VALUES").arg(floats.len()).arg(floats).take()
    };
    timer.measure_commands("GET with VALUES", take_batch().map(build_get_with_values));
    timer.measure_commands("EXPLAIN", take_batch().map(|question| build_with_vector("EXPLAIN", question)));
    let fetch_replies = timer.measure_commands(
        "FETCH, leaving its leases open",
        take_batch().map(|question| build_with_vector("FETCH", question).arg("NOWAIT").take()),
    );
    let get_ticket =
        |reply| from_redis_value_ref::<HashMap<String, Value>>(reply).expect("a map").remove("ticket");
    timer.measure_commands(
        "RELEASE",
        fetch_replies
            .iter()
            .filter_map(get_ticket)
            .map(|ticket| build_command("RELEASE").arg(parse_text(&ticket)).take()),
    );
}

fn measure_inspection(timer: &mut CommandTimer, ids: &[String]) {
    timer.measure_repeated("SCAN COUNT 100", 200, build_command("SCAN").arg(&["0", "COUNT", "100"]));
    timer.measure_repeated(
        "SCAN COUNT 100 WITHVECTOR",
        200,
        build_command("SCAN").arg(&["0", "COUNT", "100", "WITHVECTOR"]),
    );
    timer.measure_repeated(
        "SCAN COUNT 100 TAG",
        200,
        build_command("SCAN").arg(&["0", "COUNT", "100", "TAG", "7"]),
    );
    timer.measure_repeated("TOP", 500, &build_command("TOP"));
    timer.measure_repeated("INFO", 2000, &build_command("INFO"));
    timer.measure_repeated("CONFIG", 2000, &build_command("CONFIG"));
    timer.measure_commands("TOUCH", ids.iter().map(|id| build_command("TOUCH").arg(id).arg(1).take()));
    timer.measure_commands("PIN", ids.iter().map(|id| build_command("PIN").arg(id).take()));
    timer.measure_commands("UNPIN", ids.iter().map(|id| build_command("UNPIN").arg(id).take()));
}

fn measure_feedback(
    timer: &mut CommandTimer,
    workload: &Workload,
    stored: &[EncodedQuestion],
    queries: &[EncodedQuestion],
) {
    timer.measure_repeated("AUDIT", 500, &build_command("AUDIT"));
    let build_feedback = |query: usize| {
        let (row, score) = (workload.ground_truth.rows[query], workload.ground_truth.scores[query].min(1.0));
        let verdict = if score > 0.9 { "SAME" } else { "DIFFERENT" };
        let pair = [&queries[query].text, &stored[row].text];
        build_command("FEEDBACK").arg(verdict).arg(&pair).arg(score).arg("SAMPLED").take()
    };
    timer.measure_commands(
        "FEEDBACK, with its training",
        workload.find_answerable_queries().into_iter().take(2000).map(build_feedback),
    );
}

fn measure_large_arguments(timer: &mut CommandTimer) {
    let generate_long_question =
        |number| format!("{} {}", generate_word(number), "Why is the sky so blue? ".repeat(100_000 / 24));
    timer.measure_commands(
        "PUT of a 100 KB question",
        (0..100).map(|number| build_command("PUT").arg(generate_long_question(number)).arg("Air.").take()),
    );
    timer.measure_commands(
        "GET of a 100 KB question",
        (0..100).map(|number| build_command("GET").arg(generate_long_question(number)).take()),
    );
    let answer = "Light scatters off the air. ".repeat((1 << 20) / 28);
    timer.measure_commands(
        "PUT of a 1 MB answer",
        (0..50).map(|number| build_command("PUT").arg(generate_word(number)).arg(&answer).take()),
    );
    timer.measure_commands(
        "GET of a 1 MB answer",
        (0..50).map(|number| build_command("GET").arg(generate_word(number)).take()),
    );
    timer.measure_commands(
        "plain SET of 1 MB",
        (0..50).map(|number| redis::cmd("SET").arg(number).arg(&answer).take()),
    );
    timer.measure_commands("plain GET of 1 MB", (0..50).map(|number| redis::cmd("GET").arg(number).take()));
}

fn measure_removals(timer: &mut CommandTimer, stored: &[EncodedQuestion]) {
    let build_invalidate =
        |question: &EncodedQuestion| build_command("INVALIDATE").arg("QUESTION").arg(&question.text).take();
    timer.measure_commands("INVALIDATE QUESTION", stored.iter().step_by(21).map(build_invalidate));
    let mut measure_per_entry = |name: &str, commands: Vec<Cmd>| {
        let (cost, replies) = timer.server.measure_until_idle(commands);
        let removed_count =
            replies.iter().map(|reply| from_redis_value_ref::<usize>(reply).expect("a count")).sum();
        timer.report.print_cost(
            name,
            cost.with_operation_count(removed_count),
            None,
            "for each entry removed, with the background work",
        );
    };
    measure_per_entry(
        "INVALIDATE TAG",
        (0..TAG_COUNT / 3).map(|tag| build_command("INVALIDATE").arg("TAG").arg(tag).take()).collect(),
    );
    measure_per_entry(
        "EVICTCOLD",
        vec![build_command("EVICTCOLD").arg(&["BELOW", "100", "COUNT", "100"]).take(); stored.len() / 400],
    );
    measure_per_entry("INVALIDATE ALL", vec![build_command("INVALIDATE").arg("ALL").take()]);
}
