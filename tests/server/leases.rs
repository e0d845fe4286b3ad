//! Leases: concurrent clients that ask the same question make one model call.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::Duration;

use crate::support::{Client, Server, ServerKind, wait_until};

const FETCH_COMMAND: &str = "fetch c 'What is the return policy?' VALUES 2 1 0";

/// Serializes the tests that open 500 connections, to stay under the usual limit on open files.
static CONNECTION_LIMIT_LOCK: Mutex<()> = Mutex::new(());

fn wait_for_waiters(client: &mut Client, count: i64) {
    wait_until("the clients are blocked", || client.get_server_count("semcache_waiters") == count);
}

/// Sends `line` on a new connection, and returns the connection once it is blocked.
fn start_waiter(server: &Server, line: &str) -> Client {
    let (mut observer, mut waiter) = (server.connect(), server.connect());
    let previous_count = observer.get_server_count("semcache_waiters");
    waiter.send_command(&format!("{line} WAIT 60000"), &[]);
    wait_for_waiters(&mut observer, previous_count + 1);
    waiter
}

/// Sends 20 paraphrases from 500 concurrent clients, and returns the number of model calls.
fn count_model_calls(server: &Server, first_holder_disconnects: bool) -> usize {
    let _guard = CONNECTION_LIMIT_LOCK.lock();
    let prefixes = ["What is", "What's", "Tell me", "Could you tell me", "Please tell me"];
    let suffixes =
        ["the return policy", "your return policy", "the return policy, please", "the policy on returns"];
    let (call_count, start_barrier) = (AtomicUsize::new(0), Barrier::new(500));
    thread::scope(|threads| {
        for number in 0..500 {
            let (mut client, call_count, start_barrier) = (server.connect(), &call_count, &start_barrier);
            threads.spawn(move || {
                let question = format!("\"{} {}?\"", prefixes[number % 5], suffixes[number / 5 % 4]);
                let vector = format!("VALUES 2 100 {}", number % 20);
                start_barrier.wait();
                loop {
                    let reply = client.run_command(&format!("fetch c {question} {vector} LEASE 4000"));
                    if reply.get_field("status") == "hit" {
                        return assert_eq!(reply.get_field("answer"), "thirty days");
                    }
                    if reply.get_field("status") == "miss" {
                        if call_count.fetch_add(1, SeqCst) > 0 || !first_holder_disconnects {
                            thread::sleep(Duration::from_millis(200));
                            client
                                .run_command(&format!(
                                    "put c {question} 'thirty days' {vector} TICKET {}",
                                    reply.get_field("ticket").to_text()
                                ))
                                .as_int();
                        }
                        return;
                    }
                }
            });
        }
    });
    call_count.into_inner()
}

fn concurrent_fetches_make_one_model_call(server_kind: ServerKind) {
    assert_eq!(count_model_calls(&Server::start(server_kind), false), 1);
}

fn fetch_reassigns_lease_after_holder_timeout(server_kind: ServerKind) {
    assert_eq!(count_model_calls(&Server::start(server_kind), true), 2);
}

fn fetch_shares_lease_only_with_matching_query(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let cases = [
        ("'Can I return shoes after 14 days?' VALUES 2 1 0", "miss"),
        ("'can i return shoes after 14 days'", "busy"),
        ("'Could I return shoes after 14 days?' VALUES 2 1 0.1", "busy"),
        ("'Could I return shoes after 14 days?' VALUES 2 1 0.1 THRESHOLD 0.999", "miss"),
        ("'Can I return shoes after 45 days?' VALUES 2 1 0", "miss"),
        ("'Can I return shoes after 14 days?' VALUES 2 1 0 SCOPE tenant b", "miss"),
        ("'Can I return shoes after 14 days?' VALUES 2 1 0 USER u", "miss"),
        ("'May I return shoes after 14 days?' VALUES 2 0 1", "miss"),
        ("'Where is my order?' VALUES 2 1 0", "miss"),
        ("'Where is my order?' VALUES 2 1 0", "miss"),
    ];
    for (query, expected_status) in cases {
        assert_eq!(
            client.run_command(&format!("fetch c {query} NOWAIT")).get_field("status"),
            expected_status,
            "{query}"
        );
    }
    assert_eq!(client.get_cache_count("c", "leases"), 6);
}

fn lease_is_reassigned_after_release_stale_put_or_timeout(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let first_ticket = client.run_command(FETCH_COMMAND).get_field("ticket").to_text();
    let mut waiters = [FETCH_COMMAND, &format!("{FETCH_COMMAND} LEASE 100"), FETCH_COMMAND, FETCH_COMMAND]
        .map(|line| start_waiter(&server, line));

    assert_eq!([(); 2].map(|()| client.run_command(&format!("release c {first_ticket}")).as_int()), [1, 0]);
    let second_ticket = waiters[0].receive_reply().get_field("ticket").to_text();
    client.run_command("invalidate c TAG t");
    assert!(
        client
            .run_command(&format!("put c 'What is the return policy?' stale TAG t TICKET {second_ticket}"))
            .is_nil()
    );
    let expired_ticket = waiters[1].receive_reply().get_field("ticket").to_text();
    let last_ticket = waiters[2].receive_reply().get_field("ticket").to_text();

    assert_eq!(client.run_command(&format!("release c {expired_ticket}")).as_int(), 0);
    client.run_command(&format!("put c 'What is the return policy?' fresh TICKET {last_ticket}")).as_int();
    assert_eq!(waiters[3].receive_reply().get_field("answer"), "fresh");
    assert!(
        client
            .run_command(&format!("put c 'What is the return policy?' late TICKET {expired_ticket}"))
            .is_nil()
    );
    assert_eq!(client.get_cache_count("c", "leases"), 0);
}

fn fetch_returns_busy_on_timeout_or_when_it_cannot_block(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command(FETCH_COMMAND);
    assert_eq!(client.run_command(&format!("{FETCH_COMMAND} WAIT 10")).get_field("status"), "busy");
    assert_eq!(
        client.run_pipeline(["MULTI", FETCH_COMMAND, "EXEC"].map(String::from))[2].to_items()[0]
            .get_field("status"),
        "busy"
    );
    let script = "return redis.call('SEMCACHE.FETCH', KEYS[1], 'What is the return policy?')";
    assert_eq!(client.run_with_bytes("EVAL ? 1 c", &[script.as_bytes()]).get_field("status"), "busy");
    assert_eq!(
        (client.get_server_count("semcache_waiters"), client.get_server_count("blocked_clients")),
        (0, 0)
    );
}

fn release_skips_disconnected_waiter(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let ticket = client.run_command(FETCH_COMMAND).get_field("ticket").to_text();
    let [disconnected_waiter, mut remaining_waiter] =
        [FETCH_COMMAND, FETCH_COMMAND].map(|line| start_waiter(&server, line));
    drop(disconnected_waiter);
    wait_for_waiters(&mut client, 1);
    client.run_command(&format!("release c {ticket}"));
    assert_eq!(remaining_waiter.receive_reply().get_field("status"), "miss");
    assert_eq!(client.get_server_count("blocked_clients"), 0);
}

fn key_removal_unblocks_waiters(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let key_removals = [
        "DEL c",
        "UNLINK c",
        "RENAME c d",
        "MOVE c 1",
        "SWAPDB 0 2",
        "FLUSHDB",
        "FLUSHALL ASYNC",
        "PEXPIRE c 1",
        "SET c text",
        "REPLICAOF 127.0.0.1 #",
    ];
    let primary = Server::start(server_kind);
    for key_removal in key_removals {
        client.run_command("FLUSHALL");
        let old_ticket = client.run_command(FETCH_COMMAND).get_field("ticket").to_text();
        let mut waiter = start_waiter(&server, FETCH_COMMAND);
        client.run_command(&key_removal.replace('#', &primary.port.to_string()));
        match waiter.try_receive_reply() {
            Ok(reply) if reply.get_field("status") == "miss" => {
                assert_eq!(client.run_command("EXISTS c").as_int(), 0, "{key_removal}");
                assert!(
                    client
                        .run_command(&format!("put c 'What is the return policy?' old TICKET {old_ticket}"))
                        .is_nil(),
                    "{key_removal}"
                );
                client
                    .run_command(&format!(
                        "put c 'What is the return policy?' new TICKET {}",
                        reply.get_field("ticket").to_text()
                    ))
                    .as_int();
            }
            other => assert!(
                key_removal.starts_with("SET") || key_removal.starts_with("REPLICAOF"),
                "{key_removal}: {other:?}"
            ),
        }
        wait_until("no leases or waiters remain", || {
            client.get_server_count("semcache_leases") + client.get_server_count("semcache_waiters") == 0
        });
    }
}

fn refresh_ahead_runs_once_per_ttl_without_misses(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("config c ttl 3 ttl-jitter 0 refresh-ahead 0.7");
    client.run_command("put c 'What is the return policy?' 0 VALUES 2 1 0 TAG t");
    let refreshed_versions = Mutex::new(Vec::new());
    thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| {
                let mut client = server.connect();
                loop {
                    let hit = client.run_command("fetch c 'What is your return policy?' VALUES 2 1 0.1");
                    assert_eq!(hit.get_field("tags").to_texts(), ["t"]);
                    let version = hit.get_field("answer").as_float() as u32;
                    if version == 4 {
                        return;
                    }
                    thread::sleep(Duration::from_millis(10));
                    if hit.get_field("refresh").as_int() == 1 {
                        refreshed_versions.lock().unwrap().push(version);
                        let line =
                            format!("put c ? {} TICKET {}", version + 1, hit.get_field("ticket").to_text());
                        client.run_with_bytes(&line, &[&hit.get_field("question").to_bytes()]).as_int();
                    }
                }
            });
        }
    });
    assert_eq!(refreshed_versions.into_inner().unwrap(), [0, 1, 2, 3]);
    assert_eq!(client.get_cache_count("c", "misses"), 0);
}

test_on_each_server![
    concurrent_fetches_make_one_model_call,
    fetch_reassigns_lease_after_holder_timeout,
    fetch_shares_lease_only_with_matching_query,
    lease_is_reassigned_after_release_stale_put_or_timeout,
    fetch_returns_busy_on_timeout_or_when_it_cannot_block,
    release_skips_disconnected_waiter,
    key_removal_unblocks_waiters,
    refresh_ahead_runs_once_per_ttl_without_misses,
];
