//! Measures the main-thread time of commands whose arguments are large or costly, on a full cache.

use std::time::Instant;

use crate::common::Corpus;
use crate::support::{Client, Server, ServerKind};
use crate::traffic::{DIMENSION, append_arguments, build_command, run_batched};

const MEGABYTE: usize = 1 << 20;
/// Each figure is the median of this many runs, since the machine itself can pause during one.
const RUN_COUNT: usize = 5;

/// Each is repeated to fill an argument.
const PATTERNS: [&str; 16] = [
    "All work and no play. ",
    "123456789012 ",
    "order 1 ",
    "1 ",
    "1.1 x",
    "0.123, ",
    "9",
    "a1-",
    "@",
    "a@bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb ",
    " ",
    "\u{200b}",
    ".\n",
    "订单号码 12345 ",
    "e\u{301}\u{fdfa}",
    "my card balance? ",
];

fn repeat_pattern(pattern: &str, byte_count: usize) -> Vec<u8> {
    pattern.repeat(byte_count / pattern.len()).into_bytes()
}

fn compute_median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Returns the server's own milliseconds for one command. An error reply counts too.
fn time_command(client: &mut Client, line: &str, arguments: &[&[u8]]) -> f64 {
    client.run_command("SLOWLOG RESET");
    _ = client.try_run_with_bytes(line, arguments);
    let micros = client.run_command("SLOWLOG GET 1").to_items()[0].to_items()[2].as_int();
    // Lets background eviction finish, so that the next large PUT is not declined.
    while client.get_cache_count("c", "memory") > 64 * MEGABYTE as i64 {}
    micros as f64 / 1000.0
}

fn fill_cache(client: &mut Client, corpus: &Corpus) {
    let build_put =
        |row| append_arguments(build_command("PUT", corpus, row, ""), &format!("TAG t{}", row % 64));
    run_batched(client, (0..corpus.len()).map(build_put));
}

fn measure_texts(client: &mut Client) {
    let fallback: String = (0..8).map(|index| format!(" SCOPE s{index} v FALLBACK s{index}")).collect();
    let get_with_fallback = format!("get c ? {fallback}");
    let lines = [
        "put c q ?",
        "put c ? a",
        "get c ? WITHINFO",
        &get_with_fallback,
        "fetch c ? NOWAIT",
        "explain c ?",
        "invalidate c QUESTION ?",
        "feedback c SAME ? q 0.9",
    ];
    for line in lines {
        let mut worst = (0.0, "", 0);
        for (pattern, byte_count) in
            PATTERNS.into_iter().flat_map(|pattern| [760, 64 << 10, MEGABYTE].map(|size| (pattern, size)))
        {
            let text = repeat_pattern(pattern, byte_count);
            let time = compute_median((0..RUN_COUNT).map(|_| time_command(client, line, &[&text])).collect());
            if time > worst.0 {
                worst = (time, pattern, byte_count);
            }
        }
        println!("| {line:.26} | {:.2} | {} bytes of {:.16?} |", worst.0, worst.2, worst.1);
    }
}

fn measure_lists(client: &mut Client, corpus: &Corpus) {
    let name = "n".repeat(1000);
    let long_tags = (0..64).map(|index| format!(" TAG {index}{name}"));
    let labels: String =
        long_tags.chain((0..32).map(|index| format!(" SCOPE {index}{name} {name}"))).collect();
    let ticket = client.run_command("fetch c leased").get_field("ticket").to_text();
    let formats: [(&str, &dyn Fn(i64) -> String); 6] = [
        ("touch c", &|id| format!(" {id} 1")),
        ("evictcold c BELOW 999 COUNT 10000", &|id| format!(" ID {id}")),
        ("invalidate c", &|id| format!(" ID {id}")),
        ("pin c", &|id| format!(" {id}")),
        ("unpin c", &|id| format!(" {id}")),
        ("renew c 1000", &|_| format!(" {ticket}")),
    ];
    for (command, format_item) in formats {
        let time_run = |_| {
            fill_cache(client, corpus);
            let entries = client.scan_entries("c", "COUNT 200");
            let ids: Vec<i64> =
                entries.iter().step_by(3).take(10_000).map(|entry| entry.get_field("id").as_int()).collect();
            let format_line =
                |command: &str| ids.iter().fold(command.to_owned(), |line, &id| line + &format_item(id));
            if command.starts_with("unpin") {
                client.run_command(&format_line("pin c"));
            }
            let time = time_command(client, &format_line(command), &[]);
            client.run_command("invalidate c ALL");
            time
        };
        println!("| {command:.10} | {:.2} | 10,000 items |", compute_median((0..3).map(time_run).collect()));
    }
    fill_cache(client, corpus);
    let tags: String = (0..64).map(|index| format!(" TAG t{index}")).collect();
    for (name, line) in
        [("put c", format!("put c q a {labels}")), ("invalidate c", format!("invalidate c {tags}"))]
    {
        println!("| {name} | {:.2} | many labels |", time_command(client, &line, &[]));
    }
}

/// Compares round trips, because most of the cost of a SET is reading it.
fn measure_largest_answer(client: &mut Client) {
    for pattern in ["All work and no play. ", "123456789012 "] {
        let answer = repeat_pattern(pattern, 16 * MEGABYTE);
        let mut time_round_trip = |line| {
            let start = Instant::now();
            client.run_with_bytes(line, &[&answer]);
            start.elapsed().as_secs_f64() * 1000.0
        };
        let runs =
            (0..3 * RUN_COUNT).map(|_| (time_round_trip("SET plain ?"), time_round_trip("put large q ?")));
        let (set_times, put_times) = runs.unzip();
        let (set_time, put_time) = (compute_median(set_times), compute_median(put_times));
        println!(
            "16 MB of {pattern:?}: PUT {put_time:.1} ms, SET {set_time:.1} ms, ratio {:.2}",
            put_time / set_time
        );
    }
}

fn measure_database_commands(client: &mut Client) {
    let primary = Server::start(ServerKind::Redis8);
    for line in ["SWAPDB 0 1", "FLUSHALL ASYNC", &format!("REPLICAOF 127.0.0.1 {}", primary.port)] {
        client.run_pipeline((0..100_000).map(|number| format!("put k{number} q a")));
        println!("| {line:.14} | {:.2} | 100,000 caches |", time_command(client, line, &[]));
    }
}

pub fn run_benchmark() {
    let server = Server::start_with_options(
        ServerKind::Redis8,
        "--semcache.max-memory 64mb --slowlog-log-slower-than 0",
    );
    let (mut client, corpus) = (server.connect(), Corpus::generate_clustered(60_000, DIMENSION));
    fill_cache(&mut client, &corpus);
    measure_largest_answer(&mut client);
    println!("\n| command | ms | worst input |\n|---|---|---|");
    measure_texts(&mut client);
    measure_lists(&mut client, &corpus);
    measure_database_commands(&mut client);
}
