//! Data from 0.1.0 whose entries the current normalizer re-keys.

use std::fs;
use std::path::Path;

use crate::formats::{AOF_OPTIONS, copy_files, get_formats_directory};
use crate::support::{Client, Server, ServerKind, format_values};

/// The dimension of the vectors in the fixtures.
const DIMENSION: usize = 48;

fn read_rows(path: &Path) -> Vec<Vec<String>> {
    let text = fs::read_to_string(path).unwrap();
    text.lines().skip(1).map(|line| line.split('\t').map(String::from).collect()).collect()
}

/// Checks each entry and ticket that the fixture lists. An empty answer was replaced or invalidated.
fn assert_fixture_is_served(client: &mut Client, directory: &Path) {
    let rows = read_rows(&directory.join("entries.tsv"));
    for row in rows.iter().filter(|row| row[0] == "redis") {
        let scope = if row[3].is_empty() { String::new() } else { format!("SCOPE tenant {}", row[3]) };
        let reply = client.run_with_bytes(&format!("get shop ? {scope}"), &[row[1].as_bytes()]);
        assert_eq!(if reply.is_nil() { String::new() } else { reply.to_text() }, row[2], "{}", row[1]);
    }
    assert!(client.run_with_bytes("get shop ?", &[br"What does the regex \d match?"]).is_nil());
    assert_eq!(
        (client.get_cache_count("shop", "entries"), client.get_cache_count("shop", "error-samples")),
        (6, 20)
    );
    for row in read_rows(&directory.join("tickets.tsv")) {
        let reply =
            client.run_with_bytes(&format!("put shop ? answer TICKET {}", row[2]), &[row[1].as_bytes()]);
        assert_eq!(reply.is_nil(), row[0] == "stale", "{}", row[1]);
    }
}

fn start_from_rdb(server_kind: ServerKind) -> Server {
    let mut server = Server::new(server_kind, "");
    fs::copy(
        get_formats_directory().join("1/with-archive/dump.rdb"),
        server.get_directory().join("dump.rdb"),
    )
    .unwrap();
    server.restart();
    server
}

fn rdb_and_dump_keep_entries_and_tickets(server_kind: ServerKind) {
    let (server, directory) = (start_from_rdb(server_kind), get_formats_directory().join("1/with-archive"));
    let mut client = server.connect();
    assert_fixture_is_served(&mut client, &directory);
    client.run_with_bytes("RESTORE shop 0 ? REPLACE", &[&fs::read(directory.join("cache.dump")).unwrap()]);
    client.run_command("DEBUG RELOAD");
    assert_fixture_is_served(&mut client, &directory);
}

fn aof_replay_does_not_revive_replaced_entries(server_kind: ServerKind) {
    for name in ["1/with-archive", "1/with-preamble"] {
        let (mut server, directory) =
            (Server::new(server_kind, AOF_OPTIONS), get_formats_directory().join(name));
        copy_files(&directory.join("appendonlydir"), &server.get_directory().join("appendonlydir"));
        server.restart();
        // The AOF then has journals of both formats.
        server.connect().run_command("config shop max-entries 100");
        server.restart();
        assert_fixture_is_served(&mut server.connect(), &directory);
    }
}

fn upgraded_embedder_name_accepts_options_once(server_kind: ServerKind) {
    let server = start_from_rdb(server_kind);
    let mut client = server.connect();
    let format_put =
        |name: &str| format!("put shop hours nine {} EMBEDDER {name}", format_values(&[1.0; DIMENSION]));
    client.run_command(&format_put("test-model"));
    client.run_command("DEBUG RELOAD");
    assert!(client.expect_error(&format_put("test-model-2")).contains("EMBEDDER"));
    client.run_command(&format_put("test-model#pooling=cls"));
    assert_eq!(client.run_command("info shop").get_field("embedder"), "test-model#pooling=cls");
    for name in ["test-model", "test-model#pooling=mean"] {
        assert!(client.expect_error(&format_put(name)).contains("EMBEDDER"), "{name}");
    }
    client.run_command("put new hours nine VALUES 2 1 0 EMBEDDER model");
    assert!(client.expect_error("get new time VALUES 2 1 0 EMBEDDER model#pooling=cls").contains("EMBEDDER"));
}

test_on_each_server![
    rdb_and_dump_keep_entries_and_tickets,
    aof_replay_does_not_revive_replaced_entries,
    upgraded_embedder_name_accepts_options_once,
];
