//! Measures the longest time that a command or a timer tick blocks the main thread during bulk changes to a
//! large cache.
//!
//! The server reports wall-clock times, so they include time during which it was descheduled.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use crate::common::Corpus;
use crate::support::{Client, Server, ServerKind};
use crate::traffic::{DIMENSION, append_arguments, build_command, run_batched};

const BATCH_SIZE: usize = 100_000;

struct PauseBenchmark {
    server: Server,
    client: Client,
    corpus: Corpus,
    entry_count: usize,
}

impl PauseBenchmark {
    /// Stores `count` entries. Each batch uses its own corpus replica, starting at `first_replica`.
    fn put_entries(&mut self, first_replica: usize, count: usize, get_options: impl Fn(usize) -> String) {
        for start in (0..count).step_by(BATCH_SIZE) {
            let replica = self.corpus.create_replica(first_replica + start / BATCH_SIZE);
            let rows = 0..BATCH_SIZE.min(count - start);
            run_batched(
                &mut self.client,
                rows.map(|row| {
                    append_arguments(build_command("PUT", &replica, row, ""), &get_options(start + row))
                }),
            );
        }
    }

    /// Runs lookups and listings, which must skip the entries that maintenance has not yet reclaimed.
    fn run_queries(&mut self) {
        run_batched(
            &mut self.client,
            (0..2000).map(|row| build_command("GET", &self.corpus, row * 37 % self.corpus.len(), "please ")),
        );
        for line in [
            "top c COUNT 100",
            "scan c 0 COUNT 200 WITHVECTOR",
            "scan c 0 TAG none",
            "audit c COUNT 100",
            "evictcold c",
            "invalidate c QUESTION none",
        ] {
            self.client.run_command(line);
        }
    }

    /// Waits until the cache's memory usage stops changing.
    fn wait_until_idle(&mut self) {
        let mut previous_bytes = -1;
        while std::mem::replace(&mut previous_bytes, self.client.get_cache_count("c", "memory"))
            != previous_bytes
        {
            std::thread::sleep(Duration::from_millis(2000));
        }
    }

    /// Runs `action`, then queries, then waits for maintenance, and prints the longest command and tick.
    fn measure_phase(&mut self, name: &str, action: impl FnOnce(&mut Self)) {
        self.client.run_pipeline(["SLOWLOG RESET", "LATENCY RESET", "CONFIG RESETSTAT"].map(String::from));
        let (mut observer, is_done) = (self.server.connect(), AtomicBool::new(false));
        let initial_slow_ticks = observer.get_server_count("semcache_slow_ticks");
        let longest_tick = std::thread::scope(|threads| {
            // The server reports the longest tick of the last second or two.
            let observer_thread = threads.spawn(|| {
                let samples = std::iter::repeat_with(|| {
                    std::thread::sleep(Duration::from_millis(700));
                    (!is_done.load(SeqCst)).then(|| observer.get_server_count("semcache_longest_tick_us"))
                });
                samples.map_while(|sample| sample).max().unwrap_or(0)
            });
            action(self);
            self.run_queries();
            self.wait_until_idle();
            is_done.store(true, SeqCst);
            observer_thread.join().expect("the observer thread does not panic")
        });
        let slow_ticks = self.client.get_server_count("semcache_slow_ticks") - initial_slow_ticks;
        let slow_commands = self.client.run_command("SLOWLOG GET -1").to_items();
        let mut slow_commands: Vec<(i64, String)> = slow_commands
            .iter()
            .map(|record| (record.to_items()[2].as_int(), record.to_items()[3].to_items()[0].to_text()))
            .collect();
        slow_commands.retain(|(_, name)| name.starts_with("SEMCACHE"));
        slow_commands.sort();
        let slow_command_count = slow_commands.iter().filter(|(micros, _)| *micros > 2000).count();
        let (micros, command) = slow_commands.pop().unwrap_or((500, "none over".into()));
        let command_count = self.client.get_server_count("total_commands_processed");
        println!(
            "| {name} | {micros} µs, {} | {slow_command_count} of {command_count} | {longest_tick} µs | {slow_ticks} |",
            command.to_uppercase()
        );
    }
}

pub fn run_benchmark(entry_count: usize) {
    let server = Server::start_with_options(
        ServerKind::Redis8,
        "--semcache.max-memory 0 --slowlog-log-slower-than 500 --slowlog-max-len 100000",
    );
    let mut benchmark = PauseBenchmark {
        client: server.connect(),
        server,
        corpus: Corpus::generate_clustered(BATCH_SIZE, DIMENSION),
        entry_count,
    };
    println!(
        "| phase | worst command | commands over 2 ms | worst tick | ticks over 2 ms |\n|---|---|---|---|---|"
    );
    let start = Instant::now();
    benchmark.measure_phase("growing from empty", |benchmark| {
        benchmark
            .put_entries(0, benchmark.entry_count, |number| format!("TAG half{} SCOPE tenant a", number % 2))
    });
    let fill_duration = start.elapsed();
    benchmark.measure_phase("evicting for new entries", |benchmark| {
        let budget = benchmark.client.get_cache_count("c", "memory");
        benchmark.client.run_command(&format!("config c max-memory {budget}"));
        benchmark.put_entries(100, benchmark.entry_count / 5, |number| {
            format!("TAG half{} SCOPE tenant a", number % 2)
        });
    });
    benchmark.measure_phase("invalidating half", |benchmark| {
        _ = benchmark.client.run_command("invalidate c TAG half0 SCOPE tenant a")
    });
    benchmark.measure_phase("EVICTCOLD, then a lower budget", |benchmark| {
        benchmark.client.run_pipeline((0..50).map(|_| "evictcold c BELOW 60".to_owned()));
        benchmark.client.run_command("config c max-memory 10mb");
    });
    benchmark.client.run_pipeline(["invalidate c ALL", "config c max-memory 0"].map(String::from));
    let get_unix_time =
        || SystemTime::now().duration_since(UNIX_EPOCH).expect("the clock is after the Unix epoch");
    let deadline = get_unix_time() + fill_duration.mul_f64(1.5);
    benchmark.put_entries(0, entry_count, |_| format!("PXAT {}", deadline.as_millis()));
    assert_eq!(
        benchmark.client.get_cache_count("c", "entries"),
        entry_count as i64,
        "the machine is too slow to fill the cache in time"
    );
    benchmark.measure_phase("expiring all at once", |_| {
        std::thread::sleep(deadline.saturating_sub(get_unix_time()))
    });

    benchmark.put_entries(0, entry_count.min(BATCH_SIZE), |_| String::new());
    println!(
        "\nWhole-key commands on {} entries, and a 1 MB question or answer:",
        benchmark.client.get_cache_count("c", "entries")
    );
    benchmark.client.run_command("SLOWLOG RESET");
    let (dump, large_text) =
        (benchmark.client.run_command("DUMP c").to_bytes(), "All work and no play. ".repeat(47_000));
    benchmark.client.run_with_bytes("RESTORE d 0 ?", &[&dump]);
    benchmark.client.run_pipeline(["COPY c e", "DEL d", "UNLINK e"].map(String::from));
    benchmark.client.run_with_bytes("put c ? a", &[large_text.as_bytes()]);
    benchmark.client.run_with_bytes("put c long ?", &[large_text.as_bytes()]);
    for record in benchmark.client.run_command("SLOWLOG GET -1").to_items().iter().rev() {
        println!(
            "{}: {:.1} ms",
            record.to_items()[3].to_items()[0].to_text(),
            record.to_items()[2].as_int() as f64 / 1000.0
        );
    }
}
