//! How a cache interacts with the server's own commands: keyspace operations, transactions, scripts and ACLs.

use crate::support::{Server, ServerKind, wait_until};
use crate::workload::{self, get_digest};

const PUT_AND_PIN_SCRIPT: &str =
    "local id = redis.call('SEMCACHE.PUT', KEYS[1], 'q', 'a') return redis.call('SEMCACHE.PIN', KEYS[1], id)";

fn copy_move_and_restore_preserve_digest(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    workload::run_mixed_commands(&mut client, "c", 4);
    let expected_digest = get_digest(&mut client, "c");
    let dump = client.run_command("DUMP c").to_bytes();
    client.run_with_bytes("RESTORE restored 0 ?", &[&dump]);
    client.run_pipeline(
        ["COPY c copied", "RENAME c renamed", "MOVE renamed 1", "SWAPDB 0 1"].map(String::from),
    );
    for (db, key) in [(0, "renamed"), (1, "restored"), (1, "copied")] {
        client.run_command(&format!("SELECT {db}"));
        assert_eq!(get_digest(&mut client, key), expected_digest, "{key}");
        workload::run_mixed_commands(&mut client, key, 5);
    }
    client.run_pipeline(["UNLINK copied restored", "SELECT 0", "DEL renamed"].map(String::from));
    wait_until("all caches are freed", || {
        client.get_server_count("semcache_caches") + client.get_server_count("semcache_memory") == 0
    });
}

fn timer_expires_entries_after_key_is_moved(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    for (key_command, expected_cache_count) in
        [("RENAME c d", 1), ("MOVE c 1", 1), ("SWAPDB 0 5", 1), ("COPY c d DB 2", 2), ("DEBUG RELOAD", 1)]
    {
        client.run_pipeline(["FLUSHALL", "put c q a PX 150", key_command].map(String::from));
        wait_until(key_command, || {
            (client.get_server_count("semcache_caches"), client.get_server_count("semcache_entries"))
                == (expected_cache_count, 0)
        });
    }
}

fn module_ignores_keys_of_other_types(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_pipeline(
        ["SET stays 1", "SET moves 1", "MOVE moves 1", "COPY stays copy DB 2"].map(String::from),
    );
    assert_eq!(client.run_command("KEYS *").to_texts(), ["stays"]);
}

fn watch_aborts_on_writes_only(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let (mut client, mut other_client) = (server.connect(), server.connect());
    client.run_command("put c q a VALUES 2 1 0");
    for (intervening_command, should_abort) in [
        ("get c q", false),
        ("fetch c new", false),
        ("put c q b NX", false),
        ("put c q b", true),
        ("invalidate c TAG t", true),
    ] {
        client.run_command("WATCH c");
        other_client.run_command(intervening_command);
        assert_eq!(
            client.run_pipeline(["MULTI", "get c q", "EXEC"].map(String::from))[2].is_nil(),
            should_abort,
            "{intervening_command}"
        );
    }
}

fn script_passes_entry_ids_between_commands(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();

    assert_eq!(client.run_with_bytes("EVAL ? 1 c", &[PUT_AND_PIN_SCRIPT.as_bytes()]).as_int(), 1);
}

fn read_only_script_cannot_write(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("put c q a");
    assert_eq!(client.run_command("EVAL_RO \"return redis.call('SEMCACHE.GET', KEYS[1], 'q')\" 1 c"), "a");
    assert!(client.try_run_with_bytes("EVAL_RO ? 1 c", &[PUT_AND_PIN_SCRIPT.as_bytes()]).is_err());
    assert!(
        client
            .try_run_command("EVAL_RO \"return redis.call('SEMCACHE.CONFIG', KEYS[1], 'ttl', 5)\" 1 c")
            .is_err()
    );
    assert_eq!(client.run_command("config c").get_field("ttl"), "86400");
}

fn acl_key_patterns_restrict_commands(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("ACL SETUSER bot on nopass +@all ~own:* %R~faq:*");
    client.run_command("put faq:1 q a");
    client.run_command("AUTH bot any");
    client.run_command("put own:1 q a");
    assert_eq!(client.run_command("get faq:1 q"), "a");
    for line in ["get other q", "put faq:1 q b", "invalidate faq:1 ALL", "config faq:1 ttl 1", "scan other 0"]
    {
        assert!(client.expect_error(line).starts_with("NOPERM"), "{line}");
    }
}

fn read_only_acl_cannot_list_entries(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("put c q a USER ann");
    client.run_command("ACL SETUSER reader on nopass ~* +@read -@dangerous -@admin");
    client.run_command("AUTH reader any");
    for line in ["scan c 0 PRIVATE", "top c", "audit c"] {
        assert!(client.expect_error(line).starts_with("NOPERM"), "{line}");
    }
    // Redis 7.0 puts no module command in a category.
    assert_eq!(client.try_run_command("get c q").is_ok(), server_kind != ServerKind::Redis7);
}

fn command_docs_describe_every_command(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    for name in client.run_command("COMMAND LIST FILTERBY MODULE semcache").to_texts() {
        assert!(
            !client
                .run_command(&format!("COMMAND DOCS {name}"))
                .get_field(&name)
                .get_field("summary")
                .to_text()
                .is_empty()
        );
    }
    let arguments = client
        .run_command("COMMAND DOCS semcache.put")
        .get_field("semcache.put")
        .get_field("arguments")
        .to_items();
    assert_eq!(
        arguments[..3].iter().map(|item| item.get_field("name").to_text()).collect::<Vec<_>>(),
        ["key", "question", "answer"]
    );
    assert!(arguments.iter().any(|item| item.find_field("token").is_some_and(|token| token == "TICKET")));
    assert_eq!(client.run_command("COMMAND GETKEYS semcache.get c q USER u").to_texts(), ["c"]);
}

fn writes_publish_keyspace_events(server_kind: ServerKind) {
    let server = Server::start_with_options(server_kind, "--notify-keyspace-events Kd");
    let (mut client, mut events) = (server.connect(), server.connect().subscribe_pattern("__keyspace@0__:c"));
    client.run_pipeline(
        ["config c ttl 9", "put c q a", "get c q", "invalidate c ALL", "put c q a PX 1"].map(String::from),
    );
    let expected = ["config", "put", "invalidate", "put", "expired"].map(|event| format!("semcache.{event}"));
    assert_eq!([(); 5].map(|()| events.receive_message()), expected);
}

test_on_each_server![
    copy_move_and_restore_preserve_digest,
    timer_expires_entries_after_key_is_moved,
    module_ignores_keys_of_other_types,
    watch_aborts_on_writes_only,
    script_passes_entry_ids_between_commands,
    read_only_script_cannot_write,
    acl_key_patterns_restrict_commands,
    read_only_acl_cannot_list_entries,
    command_docs_describe_every_command,
    writes_publish_keyspace_events,
];
