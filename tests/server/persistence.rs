//! RDB and AOF persistence across restarts.

use crate::support::{Client, Server, ServerKind, wait_until};
use crate::workload::{self, get_digest};

/// Kills and restarts `server`, verifies that the cache `c` is unchanged, and returns a new connection.
fn restart_and_verify(server: &mut Server) -> Client {
    let expected_digest = get_digest(&mut server.connect(), "c");
    server.restart();
    let mut client = server.connect();
    assert_eq!(get_digest(&mut client, "c"), expected_digest);
    workload::verify_cache(&mut client, "c");
    client
}

fn rdb_preserves_entries_heat_and_counters(server_kind: ServerKind) {
    let mut server = Server::start(server_kind);
    let mut client = server.connect();
    workload::run_mixed_commands(&mut client, "c", 1);
    let (top_entry, hit_count) = (
        client.run_command("top c COUNT 1").to_items().remove(0),
        client.get_cache_count("c", "hits-semantic"),
    );
    client.run_command("put brief q a PX 1000");
    client.run_command("BGSAVE");
    wait_until("BGSAVE is complete", || client.get_server_field("rdb_bgsave_in_progress") == "0");
    let mut client = restart_and_verify(&mut server);
    let loaded_top_entry = client.run_command("top c COUNT 1").to_items().remove(0);
    assert_eq!(
        (loaded_top_entry.get_field("hits"), client.get_cache_count("c", "hits-semantic")),
        (top_entry.get_field("hits"), hit_count)
    );
    wait_until("the timer has expired the entry of the idle cache", || {
        client.get_server_count("semcache_entries") == client.get_cache_count("c", "entries")
    });
}

fn aof_replay_and_rewrite_preserve_cache(server_kind: ServerKind) {
    for preamble in ["yes", "no"] {
        let options = format!("--appendonly yes --appendfsync always --aof-use-rdb-preamble {preamble}");
        let mut server = Server::start_with_options(server_kind, &options);
        let mut client = server.connect();
        client.run_command("put c q a VALUES 2 1 0");
        client.run_command("invalidate c ALL");
        workload::run_mixed_commands(&mut client, "c", 2);
        client.run_command("invalidate empty ALL");
        let mut client = restart_and_verify(&mut server);

        client.run_command("BGREWRITEAOF");
        workload::run_mixed_commands(&mut client, "c", 3);
        wait_until("the AOF rewrite is complete", || {
            client.get_server_field("aof_rewrite_in_progress") == "0"
        });
        assert_eq!(client.get_server_field("aof_last_bgrewrite_status"), "ok");
        let mut client = restart_and_verify(&mut server);
        assert_eq!(client.run_command("EXISTS empty").as_int(), 1);
        assert!(!server.read_log().contains("<semcache>"));
    }
}

fn aof_preserves_acknowledged_puts_after_kill(server_kind: ServerKind) {
    let mut server = Server::start_with_options(server_kind, "--appendonly yes --appendfsync always");
    let (mut writer, mut client) = (server.connect(), server.connect());
    let stored_count = std::thread::scope(|threads| {
        let writer_thread = threads.spawn(move || {
            (0..)
                .take_while(|number| {
                    writer.try_run_command(&format!("put c 'topic {number}' {number}")).is_ok()
                })
                .count()
        });
        wait_until("more than 100 entries are stored", || client.get_cache_count("c", "entries") > 100);
        server.kill();
        writer_thread.join().unwrap()
    });
    server.restart();
    let answers =
        server.connect().run_pipeline((0..stored_count).map(|number| format!("get c 'topic {number}'")));
    assert!(answers.iter().enumerate().all(|(number, answer)| answer.to_text() == number.to_string()));
}

test_on_each_server![
    rdb_preserves_entries_heat_and_counters,
    aof_replay_and_rewrite_preserve_cache,
    aof_preserves_acknowledged_puts_after_kill,
];
