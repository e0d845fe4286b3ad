//! Expiry, TTL caps and pins.

use std::collections::HashSet;

use crate::support::{Client, Server, ServerKind, wait_until};

/// Stores `question` with `options` and returns its TTL in seconds, or -1. A leading `''` in `options` stores
/// an empty answer.
fn put_and_get_ttl(client: &mut Client, question: &str, options: &str) -> i64 {
    let (answer, options) = options.strip_prefix("''").map_or(("a", options), |rest| ("''", rest));
    client.run_command(&format!("put c '{question}' {answer} {options}")).as_int();
    let scope = if options.contains("USER u") { "USER u" } else { "" };
    let ttl_milliseconds =
        client.run_command(&format!("get c '{question}' {scope} WITHINFO")).get_field("pttl").as_int();
    // Rounds up to 10 seconds, so that the result does not depend on the machine's speed.
    if ttl_milliseconds < 0 { ttl_milliseconds } else { (ttl_milliseconds + 9_999) / 10_000 * 10 }
}

fn put_applies_jitter_to_ttl(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let ttls: HashSet<i64> =
        (0..50).map(|number| put_and_get_ttl(&mut client, &format!("topic {number}"), "TTL 10000")).collect();
    assert!(ttls.len() > 10 && ttls.iter().all(|ttl| (8990..=10_000).contains(ttl)));
}

fn put_caps_ttl_but_not_explicit_deadline(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();

    let live_question = "Is the service down right now?";
    assert_eq!(put_and_get_ttl(&mut client, live_question, ""), 60);
    assert_eq!(put_and_get_ttl(&mut client, live_question, "TTL 0"), 60);
    assert_eq!(put_and_get_ttl(&mut client, live_question, "EX 5000"), 5000);
    assert_eq!(put_and_get_ttl(&mut client, "Where is my order?", "USER u"), 60);
    assert_eq!(put_and_get_ttl(&mut client, "Do you sell boats?", "''"), 300);
    client.run_command("config c ttl 0 live-ttl 0");
    assert_eq!(put_and_get_ttl(&mut client, live_question, ""), -1);
}

fn expired_entry_is_hidden_and_freed(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("put c 'gone already' a VALUES 2 1 0 PXAT 1000");
    assert!(client.run_command("get c 'gone already' VALUES 2 1 0").is_nil());
    assert!(client.scan_entries("c", "").is_empty());
    client.run_pipeline((0..2000).map(|number| {
        format!("put c 'topic {number}' answer VALUES 2 1 {number} TAG t{number} SCOPE s {number} PX 200")
    }));
    wait_until("the timer has removed the expired entries", || {
        client.get_server_count("semcache_expired") == 2001
    });
    wait_until("the memory is freed", || client.get_cache_count("c", "memory") < 100_000);
    assert_eq!((client.get_cache_count("c", "entries"), client.get_cache_count("c", "scopes")), (0, 0));
}

fn pinned_entry_remains_until_unpin_or_invalidate(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let id = client.run_command("put c 'return policy' old EX 100").as_int();
    let capped_id = client.run_command("put c 'Is the service down right now?' no").as_int();
    assert_eq!(client.run_command(&format!("pin c {id} {id} {capped_id} 12345")).as_int(), 1);
    assert_eq!(client.run_command("get c 'return policy' WITHINFO").get_field("pttl").as_int(), -1);
    assert_eq!(client.run_command("put c 'return policy' new WITHINFO").get_field("reason"), "pinned");
    assert_eq!(client.run_command("evictcold c BELOW 101").as_int(), 1);

    let id = client.run_command("put c 'return policy' new PIN").as_int();
    assert_eq!(client.run_command(&format!("unpin c {id} {capped_id}")).as_int(), 1);
    assert!(client.run_command("get c 'return policy' WITHINFO").get_field("pttl").as_int() > 70_000_000);
    client.run_command(&format!("pin c {id}"));
    assert_eq!(client.run_command(&format!("invalidate c ID {id}")).as_int(), 1);
}

test_on_each_server![
    put_applies_jitter_to_ttl,
    put_caps_ttl_but_not_explicit_deadline,
    expired_entry_is_hidden_and_freed,
    pinned_entry_remains_until_unpin_or_invalidate,
];
