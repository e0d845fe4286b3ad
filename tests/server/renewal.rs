//! Named and renewed leases, and refreshes that fail or repeat.

use crate::support::{Client, Reply, Server, ServerKind, wait_until};

fn fetch_refresh(client: &mut Client, options: &str) -> Reply {
    let mut reply = None;
    wait_until("a refresh is offered", || {
        reply
            .insert(client.run_command(&format!("fetch c 'return policy' {options}")))
            .find_field("ticket")
            .is_some()
    });
    reply.expect("wait_until ran the condition")
}

fn resent_fetch_gets_its_own_lease(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let mut fetch = |options| client.run_command(&format!("fetch c 'return policy' NOWAIT {options}"));
    let statuses =
        ["HOLDER a", "HOLDER b", "", "HOLDER a"].map(|options| fetch(options).get_field("status").to_text());
    assert_eq!(statuses, ["miss", "busy", "busy", "miss"]);
    let ticket = fetch("HOLDER a").get_field("ticket").to_text();
    assert_eq!(client.run_command(&format!("release c {ticket}")).as_int(), 1);
    assert_eq!(client.get_cache_count("c", "leases"), 0);
}

fn renew_sets_deadline_of_open_leases(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let [kept, shortened] = ["kept", "shortened"]
        .map(|question| client.run_command(&format!("fetch c {question}")).get_field("ticket").to_text());
    assert_eq!(client.run_command(&format!("renew c 3600000 {kept} {shortened} malformed")).as_int(), 2);
    client.run_command(&format!("renew c 1 {shortened}"));
    assert_eq!(client.run_command("fetch c shortened WAIT 60000").get_field("status"), "miss");
    assert_eq!(client.run_command("fetch c kept NOWAIT").get_field("status"), "busy");
    assert_eq!(client.run_command(&format!("renew c 1000 {kept} {shortened}")).as_int(), 1);
    assert!(!client.run_command(&format!("put c shortened late TICKET {shortened}")).is_nil());
    assert!(client.expect_error(&format!("renew c 0 {kept}")).starts_with("ERR milliseconds must be"));
}

fn failed_refresh_backs_off(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("config c refresh-ahead 1");
    client.run_command("put c 'return policy' a");
    for _ in 0..2 {
        let ticket = fetch_refresh(&mut client, "HOLDER a").get_field("ticket").to_text();
        assert_eq!(client.run_command("fetch c 'return policy' HOLDER a").get_field("ticket"), &*ticket);
        // One script, so that no backoff can elapse between the commands.
        let script = "redis.call('semcache.release', 'c', ARGV[1]) return redis.call('semcache.fetch', 'c', 'return policy')";
        let reply = client.run_with_bytes(&format!("EVAL ? 1 c {ticket}"), &[script.as_bytes()]);
        assert_eq!(reply.get_field("refresh").as_int(), 0);
        assert!(reply.get_field("refresh-in").as_int() > 0);
    }
}

fn repeated_refreshes_keep_group_and_original_tags(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("config c refresh-ahead 1");
    client.run_command("put c 'return policy' a TAG original GROUP returns");
    for number in 0..70 {
        let ticket = fetch_refresh(&mut client, "").get_field("ticket").to_text();
        client.run_command(&format!("put c 'return policy' a TAG t{number} TICKET {ticket}")).as_int();
    }
    let hit = client.run_command("get c 'return policy' WITHINFO");
    let tags = hit.get_field("tags").to_texts();
    assert_eq!((tags.len(), &*tags[0], &*tags[63]), (64, "t69", "original"));
    assert_eq!(hit.get_field("group"), "returns");
}

test_on_each_server![
    resent_fetch_gets_its_own_lease,
    renew_sets_deadline_of_open_leases,
    failed_refresh_backs_off,
    repeated_refreshes_keep_group_and_original_tags,
];
