//! Compares the hit rate with that of the server's eviction policies at the same entry count, on Zipf traffic
//! mixed with questions that occur once.

use fastrand::Rng;
use redis::cmd;

use crate::support::{Client, Server, ServerKind};
use crate::traffic::run_batched;

const QUESTION_COUNT: usize = 100_000;

/// Returns `count` question numbers. The fraction `unique_fraction` of them occur only once.
fn generate_requests(count: usize, exponent: f64, unique_fraction: f64) -> Vec<usize> {
    let weights = (1..=QUESTION_COUNT).map(|rank| (rank as f64).powf(-exponent));
    let cumulative_weights: Vec<f64> =
        weights.scan(0.0, |sum, weight| Some(*sum + weight).inspect(|next| *sum = *next)).collect();
    let mut rng = Rng::with_seed(1);
    let generate_request = |index| {
        let sample = rng.f64() * cumulative_weights[QUESTION_COUNT - 1];
        if rng.f64() < unique_fraction {
            QUESTION_COUNT + index
        } else {
            cumulative_weights.partition_point(|&sum| sum < sample)
        }
    };
    (0..count).map(generate_request).collect()
}

/// Returns the hit percentage when each miss is stored. The first 20% of `requests` are warm-up and are not
/// counted.
fn measure_hit_rate(
    client: &mut Client,
    requests: &[usize],
    [get_command, put_command]: [&[&str]; 2],
) -> f64 {
    let build_request = |arguments: &[&str], question: usize| {
        let mut command = cmd(arguments[0]);
        command.arg(&arguments[1..]).arg(format!("topic {question:07}"));
        command
    };
    let (answer, warm_up_count) = ("x".repeat(500), requests.len() / 5);
    let mut hit_count = 0;
    for (batch_index, questions) in requests.chunks(16).enumerate() {
        let replies =
            run_batched(client, questions.iter().map(|&question| build_request(get_command, question)));
        let missed: Vec<usize> = questions
            .iter()
            .zip(replies)
            .filter(|(_, reply)| reply.is_nil())
            .map(|(&question, _)| question)
            .collect();
        hit_count += if batch_index * 16 >= warm_up_count { questions.len() - missed.len() } else { 0 };
        run_batched(
            client,
            missed.iter().map(|&question| build_request(put_command, question).arg(&answer).clone()),
        );
    }
    100.0 * hit_count as f64 / (requests.len() - warm_up_count) as f64
}

/// Returns the server's hit percentage under `policy`, and its final key count.
fn measure_server_policy(policy: &str, requests: &[usize], megabytes: i64) -> (f64, i64) {
    let server = Server::start_with_options(ServerKind::Redis8, &format!("--maxmemory-policy {policy}"));
    let mut client = server.connect();
    let limit = client.get_server_count("used_memory") + (megabytes << 20);
    client.run_command(&format!("CONFIG SET maxmemory {limit}"));
    (measure_hit_rate(&mut client, requests, [&["GET"], &["SET"]]), client.run_command("DBSIZE").as_int())
}

pub fn run_benchmark(count: usize) {
    println!(
        "| Zipf exponent | unique questions | entries | allkeys-lru | allkeys-lfu | semcache |\n|---|---|---|---|---|---|"
    );
    for (exponent, unique_fraction, megabytes) in
        [(1.0, 0.5, 3), (0.8, 0.5, 3), (1.0, 0.8, 1), (0.8, 0.2, 10)]
    {
        let requests = generate_requests(count, exponent, unique_fraction);
        let [(lru_hit_rate, _), (lfu_hit_rate, entry_count)] =
            ["allkeys-lru", "allkeys-lfu"].map(|policy| measure_server_policy(policy, &requests, megabytes));
        let server = Server::start_with_options(
            ServerKind::Redis8,
            &format!("--semcache.max-entries {entry_count} --semcache.personal allow"),
        );
        let module_hit_rate = measure_hit_rate(
            &mut server.connect(),
            &requests,
            [&["SEMCACHE.GET", "c"], &["SEMCACHE.PUT", "c"]],
        );
        println!(
            "| {exponent} | {:.0}% | {entry_count} | {lru_hit_rate:.1}% | {lfu_hit_rate:.1}% | {module_hit_rate:.1}% |",
            unique_fraction * 100.0
        );
    }
}
