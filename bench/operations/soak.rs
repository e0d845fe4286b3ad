//! A soak test: all commands, mixed, on a cache at its memory budget while the topics change.

use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::common::{Corpus, GroundTruth};
use crate::support::{Client, Reply, Server, ServerKind};
use crate::traffic::{DIMENSION, append_arguments, build_command, run_batched};

const STORED_COUNT: usize = 60_000;
const REPORT_COUNT: u32 = 10;

/// Stores the questions in `new_rows`, and runs one round of every other command.
fn run_mixed_commands(
    client: &mut Client,
    replica: &Corpus,
    new_rows: std::ops::Range<usize>,
    rng: &mut Rng,
) {
    let get_expiry_option = |row: usize| ["PX 3000", "TTL 600", "", ""][row % 4];
    let ids = run_batched(
        client,
        new_rows.clone().map(|row| {
            append_arguments(
                build_command("PUT", replica, row, ""),
                &format!("TAG t{} {}", row % 997, get_expiry_option(row)),
            )
        }),
    );
    run_batched(
        client,
        (0..300).map(|number| {
            build_command("GET", replica, rng.usize(..new_rows.end), ["", "please "][number % 2])
        }),
    );
    run_batched(
        client,
        (0..20).map(|number| {
            append_arguments(
                build_command("PUT", replica, rng.usize(..new_rows.end), ""),
                &format!("USER u{}", number * rng.u32(..5000)),
            )
        }),
    );
    let fetches = (0..20).map(|_| {
        let fetch = build_command("FETCH", replica, rng.usize(..replica.len()), "");
        append_arguments(fetch, "NOWAIT LEASE 500")
    });
    for (index, reply) in run_batched(client, fetches).iter().enumerate() {
        if let Some(ticket) = reply.find_field("ticket").filter(|_| index % 2 == 0) {
            client.run_command(&format!("release c {}", ticket.to_text()));
        }
    }
    run_batched(client, [build_command("EXPLAIN", replica, new_rows.start, "please ")]);
    let (id, question) = (ids[1].as_int(), replica.questions[rng.usize(..new_rows.end)].as_bytes());
    client.run_with_bytes("invalidate c QUESTION ?", &[question]);
    client.run_with_bytes(
        &format!("feedback c {} ? ? 0.95 SAMPLED", ["SAME", "SAME", "DIFFERENT"][rng.usize(..3)]),
        &[question, replica.questions[new_rows.start].as_bytes()],
    );
    let lines = [
        format!("pin c {id}"),
        format!("unpin c {id}"),
        format!("touch c {id} 2"),
        format!("invalidate c TAG t{}", rng.u32(..5000)),
        format!("invalidate c ID {}", ids[2].as_int()),
        format!("invalidate c USER u{}", rng.u32(..5000)),
        format!("scan c {} COUNT 10", rng.u32(..50_000)),
        "evictcold c COUNT 10".into(),
        "top c".into(),
        "audit c".into(),
        "info c".into(),
    ];
    client.run_pipeline(lines);
}

/// Returns the recall over the `queries` whose best match among the current entries scores at least 0.93.
fn measure_recall(client: &mut Client, queries: &Corpus) -> f64 {
    // Pauses writes, so that no entry expires or is evicted between the SCAN and the lookups.
    client.run_command("CLIENT PAUSE 600000 WRITE");
    let mut entries = client.scan_entries("c", "COUNT 200 WITHVECTOR");
    entries.retain(|entry| !(0..60_000).contains(&entry.get_field("pttl").as_int()));
    let decode_vector = |entry: &Reply| {
        let blob = entry.get_field("vector").to_bytes();
        blob.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect::<Vec<_>>()
    };
    let stored = Corpus::new(
        entries.iter().map(|entry| entry.get_field("question").to_text()).collect(),
        entries.iter().flat_map(decode_vector).collect(),
    );
    let ground_truth = GroundTruth::from_corpora(&stored, queries);
    let explanations = run_batched(
        client,
        (0..queries.len())
            .map(|row| append_arguments(build_command("EXPLAIN", queries, row, "please "), "COUNT 1")),
    );
    client.run_command("CLIENT UNPAUSE");
    let get_best_score = |reply: &Reply| {
        reply.get_field("candidates").to_items().first().map(|best| best.get_field("score").as_float() as f32)
    };
    ground_truth
        .compute_recall(&explanations.iter().map(get_best_score).collect::<Vec<_>>(), 0.93..1.1)
        .fraction
}

pub fn run_benchmark(seconds: usize) {
    let server =
        Server::start_with_options(ServerKind::Redis8, "--semcache.max-memory 64mb --semcache.heat-period 2");
    let (mut client, mut rng, start) = (server.connect(), Rng::with_seed(1), Instant::now());
    let (stored, queries) =
        Corpus::generate_clustered(STORED_COUNT + 2000, DIMENSION).split_randomly(STORED_COUNT);
    let period = Duration::from_secs(seconds as u64) / REPORT_COUNT;
    println!(
        "| second | commands | used_memory, MB | cache, MB | entries | recall | errors |\n|---|---|---|---|---|---|---|"
    );
    let mut report_count = 0;
    for replica_index in 0.. {
        let replica = stored.create_replica(replica_index);
        (0..STORED_COUNT)
            .step_by(200)
            .for_each(|row| run_mixed_commands(&mut client, &replica, row..row + 200, &mut rng));
        if start.elapsed() < period * (report_count + 1) {
            continue;
        }
        let (used_memory, cache_memory, entry_count) = (
            client.get_server_count("used_memory"),
            client.get_cache_count("c", "memory"),
            client.get_cache_count("c", "entries"),
        );
        let (command_count, error_count) = (
            client.get_server_count("total_commands_processed"),
            client.get_server_count("total_error_replies"),
        );
        let (elapsed_seconds, recall) =
            (start.elapsed().as_secs(), measure_recall(&mut client, &queries.create_replica(replica_index)));
        let [used_memory, cache_memory] =
            [used_memory, cache_memory].map(|bytes| bytes as f64 / f64::from(1 << 20));
        println!(
            "| {elapsed_seconds} | {command_count} | {used_memory:.1} | {cache_memory:.1} | {entry_count} | {recall:.4} | {error_count} |"
        );
        report_count += 1;
        if elapsed_seconds >= seconds as u64 {
            return;
        }
    }
}
