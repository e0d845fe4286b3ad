//! The invalidation messages that tell clients to drop their local copies.

use crate::support::{Server, ServerKind};

fn invalidating_write_publishes_on_primary_and_replica(server_kind: ServerKind) {
    let primary = Server::start(server_kind);
    let replica = Server::start_replica(&primary, "");
    let mut client = primary.connect();
    let mut subscribers =
        [&primary, &replica].map(|server| server.connect().subscribe_pattern("__semcache__:c"));
    let changes = [
        ("put c 'return policy' new", "ids #"),
        ("invalidate c TAG t", "ids #"),
        ("invalidate c QUESTION 'return policy'", "ids #"),
        ("unpin c #", "ids #"),
        ("invalidate c ALL", "all"),
        ("config c threshold 0.99", "all"),
        ("feedback c DIFFERENT 'return policy' 'refund policy' 0.95", "all"),
        ("DEL c", "all"),
        ("RENAME c d", "all"),
        ("MOVE c 1", "all"),
        ("SET c text", "all"),
        ("SWAPDB 0 3", "all"),
        ("FLUSHALL", "all"),
    ];
    for (change, expected_message) in changes {
        client.run_command("FLUSHALL");
        let pin = if change.starts_with("unpin") { "PIN" } else { "" };
        let id = client.run_command(&format!("put c 'return policy' old TAG t {pin}")).to_text();
        client.run_command("WAIT 1 0");
        subscribers.iter_mut().for_each(|subscriber| _ = subscriber.drain_messages());
        client.run_command(&change.replace('#', &id));
        client.run_command("WAIT 1 0");
        for subscriber in &mut subscribers {
            let mut messages = subscriber.drain_messages();
            messages.dedup();
            assert_eq!(messages, [expected_message.replace('#', &id)], "{change}");
        }
    }
}

fn eviction_and_alias_replacement_publish_entry_id(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let (mut client, mut subscriber) =
        (server.connect(), server.connect().subscribe_pattern("__semcache__:*"));
    let id = client.run_command("put c 'return policy' a VALUES 2 1 0").to_text();
    client.run_command("get c 'the return policy' VALUES 2 1 0");
    client.run_command("put c 'never asked' a");
    assert!(subscriber.drain_messages().is_empty());
    client.run_command("put c 'the return policy' b");
    client.run_command("evictcold c BELOW 101");
    assert_eq!(subscriber.drain_messages(), [format!("ids {id}"), format!("ids {id}")]);
}

fn large_invalidation_publishes_all(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_pipeline((0..1100).map(|number| format!("put c 'topic {number}' a TAG many")));
    let mut subscriber = server.connect().subscribe_pattern("__semcache__:*");
    client.run_command("invalidate c TAG many");
    assert_eq!(subscriber.drain_messages(), ["all"]);
}

test_on_each_server![
    invalidating_write_publishes_on_primary_and_replica,
    eviction_and_alias_replacement_publish_entry_id,
    large_invalidation_publishes_all,
];
