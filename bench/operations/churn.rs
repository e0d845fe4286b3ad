//! A soak in which every entry has new tags and a new user, followed by an invalidation of nine entries in ten.

use std::time::{Duration, Instant};

use crate::common::Corpus;
use crate::support::{Client, Server, ServerKind};
use crate::traffic::{DIMENSION, append_arguments, build_command, run_batched};

const BATCH_SIZE: usize = 10_000;
const REPORT_COUNT: u32 = 6;

fn print_memory(client: &mut Client, phase: &str) {
    let get_megabytes = |field| client.get_server_count(field) as f64 / f64::from(1 << 20);
    let [used, resident, heap] = ["used_memory", "used_memory_rss", "allocator_resident"].map(get_megabytes);
    let [entries, stored] = ["entries", "stored"].map(|field| client.get_cache_count("c", field));
    let (ratio, heap_ratio) = (resident / used, heap / used);
    println!("| {phase} | {stored} | {entries} | {used:.1} | {resident:.1} | {ratio:.2} | {heap_ratio:.2} |");
}

pub fn run_benchmark(seconds: usize) {
    ["256mb", "1gb"].into_iter().for_each(|budget| run_with_budget(budget, seconds));
}

fn run_with_budget(budget: &str, seconds: usize) {
    // By default the server ignores up to 100 MB of fragmentation.
    let server = Server::start_with_options(
        ServerKind::Redis8,
        &format!("--active-defrag-ignore-bytes 4mb --semcache.max-memory {budget}"),
    );
    let (mut client, corpus) = (server.connect(), Corpus::generate_clustered(BATCH_SIZE, DIMENSION));
    println!(
        "\n| {budget} | stored | entries | used_memory, MB | resident, MB | ratio | heap ratio |\n|---|---|---|---|---|---|---|"
    );
    let (start, period, mut batch_index) =
        (Instant::now(), Duration::from_secs(seconds as u64) / REPORT_COUNT, 0);
    for report_index in 1..=REPORT_COUNT {
        while start.elapsed() < period * report_index {
            let build_put = |row| {
                let number = batch_index * BATCH_SIZE + row;
                let labels = format!(
                    "USER u{number} TAG a{number} TAG b{number} TAG c{number} TAG {}",
                    ["kept", "dropped"][usize::from(row % 10 > 0)]
                );
                append_arguments(build_command("PUT", &corpus, row, ""), &labels)
            };
            run_batched(&mut client, (0..BATCH_SIZE).map(build_put));
            batch_index += 1;
        }
        print_memory(&mut client, &format!("second {}", start.elapsed().as_secs()));
    }
    for (phase, command) in
        [("90% invalidated", "invalidate c TAG dropped"), ("activedefrag", "CONFIG SET activedefrag yes")]
    {
        client.run_command(command);
        std::thread::sleep(Duration::from_secs(30));
        print_memory(&mut client, &format!("{phase}, after 30 s"));
    }
}
