//! Replication, reads on replicas, and failover.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use crate::support::{Client, Server, ServerKind, wait_until};
use crate::workload;

fn wait_for_convergence(primary_client: &mut Client, replica_client: &mut Client) {
    wait_until("the digests are equal", || {
        primary_client.run_command("DEBUG DIGEST") == replica_client.run_command("DEBUG DIGEST")
    });
    workload::verify_cache(replica_client, "c");
}

/// Runs `action` while another thread sends commands to `server`, including PUTs with short TTLs. Error
/// replies are ignored.
fn run_under_load(server: &Server, action: impl FnOnce()) {
    let is_done = AtomicBool::new(false);
    thread::scope(|threads| {
        threads.spawn(|| {
            for seed in (0..10_000).take_while(|_| !is_done.load(SeqCst)) {
                let mut client = server.connect();
                let expiring_puts =
                    (0..20).map(|number| format!("put c 'brief {number}' a PX {}", 1 + number * 10));
                workload::generate_commands("c", seed, 50, &[])
                    .into_iter()
                    .chain(expiring_puts)
                    .for_each(|line| _ = client.try_run_command(&line));
            }
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(action));
        is_done.store(true, SeqCst);
        outcome.unwrap();
    });
}

fn replica_matches_primary_digest_and_serves_reads(server_kind: ServerKind) {
    let primary = Server::start(server_kind);
    // The replica's own defaults must not affect replicated data.
    let replica = Server::start_replica(&primary, "--semcache.max-entries 3 --appendonly yes");
    let (mut primary_client, mut replica_client) = (primary.connect(), replica.connect());
    workload::run_mixed_commands(&mut primary_client, "c", 6);
    primary_client.run_command("put other 'return policy' a VALUES 2 1 0");
    wait_for_convergence(&mut primary_client, &mut replica_client);
    assert_eq!(replica_client.run_command("get other 'the return policy' VALUES 2 1 0"), "a");
    assert_eq!(replica_client.run_command("config c").get_field("max-entries"), "0");
    for write in ["put c q a", "fetch c q", "config c ttl 5", "invalidate c ALL"] {
        assert!(replica_client.expect_error(write).starts_with("READONLY"), "{write}");
    }
    wait_until("the replica's first AOF rewrite is complete", || {
        replica_client.get_server_count("aof_rewrite_in_progress")
            + replica_client.get_server_count("aof_rewrite_scheduled")
            == 0
    });
    replica_client.run_command("DEBUG LOADAOF");
    wait_for_convergence(&mut primary_client, &mut replica_client);
}

fn replica_hides_expired_entry_until_primary_removes_it(server_kind: ServerKind) {
    let primary = Server::start(server_kind);
    let replica = Server::start_replica(&primary, "");
    let (mut primary_client, mut replica_client) = (primary.connect(), replica.connect());
    primary_client
        .run_pipeline(["MULTI", "put c q a PX 300", "CLIENT PAUSE 60000 WRITE", "EXEC"].map(String::from));
    wait_until("the replica stores the entry but GET misses", || {
        replica_client.get_cache_count("c", "entries") == 1 && replica_client.run_command("get c q").is_nil()
    });
    assert_eq!(primary_client.get_cache_count("c", "entries"), 1);
    primary_client.run_command("CLIENT UNPAUSE");
    wait_until("the replica has removed the entry", || replica_client.get_cache_count("c", "entries") == 0);
}

fn promoted_replica_evicts_by_replicated_heat(server_kind: ServerKind) {
    let mut primary = Server::start(server_kind);
    let replica = Server::start_replica(&primary, "");
    let (mut primary_client, mut replica_client) = (primary.connect(), replica.connect());
    primary_client.run_pipeline((0..400).map(|number| format!("put c 'topic {number}' a")));
    primary_client.run_pipeline((0..200).map(|number| format!("get c 'topic {number}'")));
    wait_until("the heat is replicated", || {
        replica_client.get_cache_count("c", "entries") == 400
            && replica_client.scan_entries("c", "BELOW 52").len() == 200
    });
    primary.kill();
    replica_client.run_pipeline(["REPLICAOF NO ONE", "config c max-entries 200"].map(String::from));
    wait_until("the entry count is max-entries", || replica_client.get_cache_count("c", "entries") == 200);
    assert!(
        replica_client
            .run_pipeline((0..200).map(|number| format!("get c 'topic {number}'")))
            .iter()
            .all(|answer| *answer == "a")
    );
}

fn full_sync_converges_under_load(server_kind: ServerKind) {
    let primary = Server::start(server_kind);
    workload::run_mixed_commands(&mut primary.connect(), "c", 7);
    for load_mode in ["disabled", "swapdb"] {
        let replica = Server::start_with_options(server_kind, &format!("--repl-diskless-load {load_mode}"));
        let mut replica_client = replica.connect();
        replica_client.run_command("put c 'to be replaced' a");
        run_under_load(&primary, || {
            replica_client.run_command(&format!("REPLICAOF 127.0.0.1 {}", primary.port));
            wait_until("the replica is in sync", || {
                replica_client.get_server_field("master_link_status") == "up"
            });
        });
        wait_for_convergence(&mut primary.connect(), &mut replica_client);
    }
}

fn pause_and_failover_converge_under_load(server_kind: ServerKind) {
    let old_primary = Server::start(server_kind);
    let new_primary = Server::start_replica(&old_primary, "");
    let (mut old_client, mut new_client) = (old_primary.connect(), new_primary.connect());
    workload::run_mixed_commands(&mut old_client, "c", 8);
    run_under_load(&old_primary, || {
        for _ in 0..3 {
            old_client.run_pipeline(
                ["CLIENT PAUSE 120 WRITE", "get c 'topic 1'", "put c 'after the pause' a"].map(String::from),
            );
        }
        old_client.run_command("FAILOVER");
        wait_until("the roles have swapped", || old_client.get_server_field("master_link_status") == "up");
    });
    workload::run_mixed_commands(&mut new_client, "c", 9);
    wait_for_convergence(&mut new_client, &mut old_client);
}

test_on_each_server![
    replica_matches_primary_digest_and_serves_reads,
    replica_hides_expired_entry_until_primary_removes_it,
    promoted_replica_evicts_by_replicated_heat,
    full_sync_converges_under_load,
    pause_and_failover_converge_under_load,
];
