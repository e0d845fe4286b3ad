//! Commands for the two backends that are compared on Redis 8: this module and a vector set.

use redis::{Cmd, Value, cmd};

use crate::bench_server::{BenchServer, Measurement};
use crate::common::generate_word;
use crate::workload::{ANSWER_BYTES, EncodedQuestion, Workload, generate_answer, parse_entry_number};

pub const KEY: &str = "cache";

/// Builds `SEMCACHE.<command_name>` on [`KEY`].
pub fn build_command(command_name: &str) -> Cmd {
    cmd(&format!("SEMCACHE.{command_name}")).arg(KEY).take()
}

pub fn build_put(question: &EncodedQuestion, entry: usize) -> Cmd {
    build_command("PUT")
        .arg(&question.text)
        .arg(generate_answer(entry))
        .arg("FP32")
        .arg(&question.blob)
        .take()
}

pub fn build_get(question: &EncodedQuestion) -> Cmd {
    build_command("GET").arg(&question.text).arg("FP32").arg(&question.blob).take()
}

pub fn build_vadd(question: &EncodedQuestion, entry: usize) -> Cmd {
    let attribute = format!(r#"{{"answer":"{}"}}"#, generate_answer(entry));
    cmd("VADD")
        .arg(KEY)
        .arg("FP32")
        .arg(&question.blob)
        .arg(&question.text)
        .arg("SETATTR")
        .arg(attribute)
        .take()
}

/// Builds a VSIM with default options or, if `search_ef` is given, with that `EF` on the main thread.
pub fn build_vsim(question: &EncodedQuestion, search_ef: Option<usize>) -> Cmd {
    let mut command = cmd("VSIM");
    command.arg(KEY).arg("FP32").arg(&question.blob).arg(&["COUNT", "1", "WITHSCORES", "WITHATTRIBS"]);
    if let Some(search_ef) = search_ef {
        command.arg("EF").arg(search_ef).arg("NOTHREAD");
    }
    command
}

/// Starts a server with an empty cache. Its settings are the defaults, except that nothing is evicted or
/// expires during a run.
pub fn start_module_server() -> BenchServer {
    let mut server = BenchServer::start();
    server.run_command::<()>(build_command("CONFIG").arg(&["max-memory", "0", "live-ttl", "0"]));
    server
}

/// The cost of storing all entries of a workload.
pub struct FillResult {
    pub cost: Measurement,
    /// The memory for each entry, excluding its question and answer.
    pub bytes: f64,
    pub replies: Vec<Value>,
}

pub fn fill_server(
    server: &mut BenchServer,
    workload: &Workload,
    build_store: impl Fn(&EncodedQuestion, usize) -> Cmd,
) -> FillResult {
    let (initial_bytes, mut text_bytes) = (server.memory_usage(), 0);
    let (mut cost, mut replies) = (Measurement::default(), Vec::new());
    for replica_index in 0..workload.replica_count {
        let questions = workload.build_replica(replica_index);
        text_bytes += questions.iter().map(|question| question.text.len() + ANSWER_BYTES).sum::<usize>();
        let commands =
            questions.iter().zip(replies.len()..).map(|(question, entry)| build_store(question, entry));
        let (replica_cost, received) = server.measure_until_idle(commands);
        cost = cost + replica_cost;
        replies.extend(received);
    }
    let declined_count = replies.iter().filter(|reply| **reply == Value::Nil).count();
    assert!(declined_count <= replies.len() / 1000, "{declined_count} entries were declined");
    FillResult {
        cost,
        bytes: (server.memory_usage() - initial_bytes - text_bytes as f64) / replies.len() as f64,
        replies,
    }
}

/// Returns the entry number in the reply to a GET or VSIM.
pub fn parse_reply_entry(reply: &Value) -> Option<usize> {
    match reply {
        Value::BulkString(text) => Some(parse_entry_number(text)),
        Value::Array(fields) => parse_reply_entry(fields.last()?),
        _ => None,
    }
}

/// Returns each answerable query with the entry that GET returns for it when guards are disabled.
pub fn find_module_matches(
    server: &mut BenchServer,
    workload: &Workload,
    queries: &[EncodedQuestion],
) -> Vec<(usize, Option<usize>)> {
    server.run_command::<()>(build_command("CONFIG").arg(&["guards", "no"]));
    let query_indices = workload.find_answerable_queries();
    let build_lookup = |&query: &usize| {
        let question = EncodedQuestion {
            text: format!("probe {}", generate_word(query)),
            blob: queries[query].blob.clone(),
        };
        build_get(&question).arg("THRESHOLD").arg(0.8).take()
    };
    let replies = server.measure_pipeline(query_indices.iter().map(build_lookup)).1;
    server.run_command::<()>(build_command("CONFIG").arg(&["guards", "yes"]));
    query_indices.into_iter().zip(replies.iter().map(parse_reply_entry)).collect()
}
