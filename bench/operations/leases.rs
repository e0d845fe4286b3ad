//! Measures the latency of unblocking a waiter, and the cost that open leases add to FETCH and PUT.

use std::io::Write;
use std::net::TcpStream;
use std::time::Instant;

use redis::cmd;

use crate::common::Corpus;
use crate::support::{Client, Reply, Server, ServerKind, wait_until};
use crate::traffic::{DIMENSION, append_arguments, build_command, run_batched};

const ROUND_COUNT: usize = 2000;

fn fetch_without_waiting(client: &mut Client, corpus: &Corpus, row: usize) -> Reply {
    run_batched(client, [append_arguments(build_command("FETCH", corpus, row, ""), "NOWAIT")]).remove(0)
}

/// Returns the server's microseconds for a FETCH that misses, and for the PUT that ends its lease.
fn measure_command_costs(client: &mut Client, corpus: &Corpus, first_row: usize) -> [f64; 2] {
    client.run_command("CONFIG RESETSTAT");
    for row in first_row..first_row + ROUND_COUNT {
        let reply = fetch_without_waiting(client, corpus, row);
        if let Some(ticket) = reply.find_field("ticket") {
            let mut put = cmd("SEMCACHE.PUT");
            put.arg("c")
                .arg(&corpus.questions[row])
                .arg("x".repeat(500))
                .arg("FP32")
                .arg(corpus.encode_vector(row));
            run_batched(client, [append_arguments(put, &format!("TAG timed TICKET {}", ticket.to_text()))]);
        }
    }
    let costs = ["fetch", "put"].map(|name| {
        let stats = client.get_server_field(&format!("cmdstat_semcache.{name}"));
        stats
            .split(',')
            .find_map(|field| field.strip_prefix("usec_per_call=")?.parse().ok())
            .expect("the command has run")
    });
    client.run_command("invalidate c TAG timed");
    costs
}

/// Returns the p50 and p99 microseconds from sending a PUT until the waiter receives the answer.
fn measure_wake_latency(server: &Server, waiter_count: i64) -> [u128; 2] {
    let (mut holder, mut waiter) = (server.connect(), server.connect());
    let measure_wake = |number| {
        let ticket = holder
            .run_command(&format!("fetch wake{waiter_count} 'topic {number}'"))
            .get_field("ticket")
            .to_text();
        waiter.send_command(&format!("fetch wake{waiter_count} 'topic {number}' WAIT 10000"), &[]);
        // After two round trips, the server has read the waiter's command.
        holder.run_pipeline(["PING".to_owned()]);
        holder.run_command("PING");
        let start = Instant::now();
        holder.send_command(&format!("put wake{waiter_count} 'topic {number}' answer TICKET {ticket}"), &[]);
        assert_eq!(waiter.receive_reply().get_field("answer"), "answer");
        let elapsed = start.elapsed().as_micros();
        holder.receive_reply();
        elapsed
    };
    let mut times: Vec<u128> = (0..1000).map(measure_wake).collect();
    times.sort_unstable();
    [times[500], times[990]]
}

pub fn run_benchmark(count: usize) {
    println!(
        "| entries | leases and waiters | FETCH, µs | PUT, µs | wake p50, µs | wake p99, µs |\n|---|---|---|---|---|---|"
    );
    for entry_count in [0, 100_000] {
        let server = Server::start_with_options(ServerKind::Redis8, "--semcache.lease 3600000");
        let mut client = server.connect();
        let (stored, queries) = Corpus::generate_clustered(entry_count + 3 * count + ROUND_COUNT, DIMENSION)
            .split_randomly(entry_count);
        run_batched(&mut client, (0..entry_count).map(|row| build_command("PUT", &stored, row, "")));
        let print_row = |client: &mut Client, lease_count: usize| {
            let mut runs: Vec<[f64; 2]> =
                (0..5).map(|_| measure_command_costs(client, &queries, 3 * count)).collect();
            runs.sort_by(|a, b| (a[0] + a[1]).total_cmp(&(b[0] + b[1])));
            let ([fetch, put], [p50, p99]) = (runs[2], measure_wake_latency(&server, lease_count as i64));
            println!("| {entry_count} | {lease_count} | {fetch:.1} | {put:.1} | {p50} | {p99} |");
        };
        print_row(&mut client, 0);
        let acquires_lease =
            |&row: &usize| fetch_without_waiting(&mut client, &queries, row).get_field("status") == "miss";
        let leased_rows: Vec<usize> = (0..3 * count).filter(acquires_lease).take(count).collect();
        let start_waiter = |&row: &usize| {
            let mut socket =
                TcpStream::connect(("127.0.0.1", server.port)).expect("ulimit -n allows this many clients");
            socket
                .write_all(
                    &append_arguments(build_command("FETCH", &queries, row, ""), "WAIT 3600000")
                        .get_packed_command(),
                )
                .expect("the socket is open");
            socket
        };
        let waiters: Vec<TcpStream> = leased_rows.iter().map(start_waiter).collect();
        wait_until("all waiters are blocked", || {
            client.get_server_count("semcache_waiters") == waiters.len() as i64
        });
        print_row(&mut client, waiters.len());
    }
}
