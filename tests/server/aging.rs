//! What a busy cache accumulates over time, and that its memory follows its live data.

use crate::support::{Client, Server, ServerKind, wait_until};
use crate::workload::{self, get_digest};

fn check_ticket(client: &mut Client, ticket: &str, options: &str) -> String {
    client.run_command(&format!("check c 'return policy' {ticket} {options}")).get_field("status").to_text()
}

fn get_ticket(client: &mut Client) -> String {
    client.run_command("get c 'return policy' WITHINFO").get_field("ticket").to_text()
}

fn format_tags(prefix: &str, count: usize) -> String {
    (0..count).map(|index| format!(" TAG {prefix}-{index}")).collect()
}

fn fence_stays_exact_after_many_unrelated_invalidations(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let ticket = get_ticket(&mut client);
    client.run_command("invalidate c SCOPE model large SCOPE tenant other");
    client.run_pipeline((0..5000).map(|number| format!("invalidate c TAG t{number} SCOPE tenant a")));
    client.run_command(&(1..1100).fold("invalidate c".to_owned(), |line, id| format!("{line} ID {id}")));
    client.run_command("DEBUG RELOAD");
    let cases = [
        (format!("SCOPE model large SCOPE tenant a {}", format_tags("good", 64)), "current"),
        ("SCOPE tenant b TAG t7".into(), "current"),
        ("SCOPE tenant a TAG t0 SCOPE model small".into(), "stale"),
        ("SCOPE model large SCOPE tenant other USER u".into(), "stale"),
    ];
    for (options, expected) in cases {
        assert_eq!(check_ticket(&mut client, &ticket, &options), expected, "{options}");
    }
}

fn trimmed_fence_reports_unknown_and_renewed_ticket_stays_current(server_kind: ServerKind) {
    let primary = Server::start(server_kind);
    let replica = Server::start_replica(&primary, "--semcache.max-memory 1gb");
    let mut client = primary.connect();
    client.run_command("CONFIG SET semcache.max-memory 1mb");
    let old_ticket = get_ticket(&mut client);
    let mut renewed_ticket = old_ticket.clone();
    for round in 0..10 {
        client.run_pipeline((0..1000).map(|number| format!("invalidate c TAG t{round}-{number}")));
        let reply = client.run_command(&format!("check c 'return policy' {renewed_ticket} TAG good"));
        renewed_ticket = reply.get_field("ticket").to_text();
    }
    wait_until("the fence is trimmed", || client.get_cache_count("c", "fence-memory") < 110_000);
    assert_eq!(check_ticket(&mut client, &old_ticket, "TAG t0-0"), "unknown");
    for (tag, is_certain) in [("t0-0", 0), ("t9-999", 1)] {
        let reply =
            client.run_command(&format!("put c 'return policy' a TAG {tag} TICKET {old_ticket} WITHINFO"));
        assert_eq!(
            (reply.get_field("reason").to_text(), reply.get_field("certain").as_int()),
            ("stale".into(), is_certain)
        );
    }
    client.run_command(&format!("put c 'return policy' a TAG good TICKET {renewed_ticket}")).as_int();
    wait_until("the digests are equal", || {
        client.run_command("DEBUG DIGEST") == replica.connect().run_command("DEBUG DIGEST")
    });
}

fn dead_tags_and_scopes_release_their_memory(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let put = |number| {
        format!(
            "put c q{number} a VALUES 2 1 0 TAG old USER u{number} {}",
            format_tags(&format!("t{number}"), 20)
        )
    };
    client.run_pipeline((0..3000).map(put));
    client.run_command("put c kept a VALUES 2 1 0 PIN TAG last USER last");
    client.run_command("invalidate c TAG old");
    wait_until("the memory is released", || client.get_cache_count("c", "memory") < 20_000);
    assert_eq!(client.scan_entries("c", "USER last")[0].get_field("tags").to_texts(), ["last"]);
}

fn dump_stores_each_tag_and_scope_once(server_kind: ServerKind) {
    let server = Server::start_with_options(server_kind, "--rdbcompression no");
    let mut client = server.connect();
    let long_name = "x".repeat(200);
    let labels = format!("SCOPE site {long_name} GROUP {long_name}g {}", format_tags(&long_name, 30));
    client.run_pipeline((0..500).map(|number| format!("put c q{number} a {labels}")));
    let dump = client.run_command("DUMP c").to_bytes();
    assert!((dump.len() as i64) < client.get_cache_count("c", "memory"));
    client.run_with_bytes("RESTORE d 0 ?", &[&dump]);
    assert_eq!(
        client.run_command(&format!("invalidate d TAG {long_name}-29 GROUP {long_name}g")).as_int(),
        500
    );
}

fn feedback_keeps_to_its_share_and_retains_latest_block(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let send_verdicts = |client: &mut Client| {
        client.run_pipeline(
            (0..1500).map(|number| format!("feedback c DIFFERENT 'a {number}' 'b {number}' 0.9 SAMPLED")),
        );
    };
    send_verdicts(&mut client);
    client.run_command("config c max-memory 300kb");
    wait_until("the feedback is trimmed", || client.get_cache_count("c", "memory") < 100_000);
    client.run_command("feedback c DIFFERENT 'the return policy' 'return policy' 0.99");
    send_verdicts(&mut client);
    assert!(client.get_cache_count("c", "memory") < 100_000);
    client.run_command("put c 'return policy' a VALUES 2 1 0").as_int();
    assert_eq!(
        client.run_command("get c 'the return policy' VALUES 2 1 0 WITHINFO").get_field("reason"),
        "blocked"
    );
}

fn large_put_evicts_in_background_and_next_one_is_declined(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("config c max-memory 3mb");
    client.run_pipeline((0..25_000).map(|number| format!("put c q{number} a")));
    // One script, so that the timer cannot run between the two.
    let script = "redis.call('semcache.put', 'c', 'first', ARGV[1]) \
        return redis.call('semcache.put', 'c', 'second', ARGV[1], 'WITHINFO')";
    let reply = client.run_with_bytes("EVAL ? 1 c ?", &[script.as_bytes(), &vec![b'x'; 2 << 20]]);
    assert_eq!(reply.get_field("reason"), "full");
    wait_until("the cache is within its budget", || client.get_cache_count("c", "memory") <= 3 << 20);
    assert_eq!(client.run_command("get c first").to_bytes().len(), 2 << 20);
}

fn text_with_too_many_numbers_counts_as_personal(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    for (row_count, options, is_stored) in [(1000, "", true), (50_000, "", false), (50_000, "SHARED", true)] {
        let table = "Model 412 is made of cotton. ".repeat(row_count);
        let reply = client.run_with_bytes(
            &format!("put c 'What are the shirts made of?' ? {options}"),
            &[table.as_bytes()],
        );
        assert_eq!(!reply.is_nil(), is_stored, "row_count is {row_count}");
    }
}

fn unused_empty_cache_is_deleted_unless_it_has_state(server_kind: ServerKind) {
    let primary = Server::start_with_options(server_kind, "--semcache.idle-ttl 1");
    let replica = Server::start_replica(&primary, "");
    let mut client = primary.connect();
    client.run_command("fetch leased q LEASE 3600000");
    client.run_command("config configured ttl 5");
    client.run_command("feedback reviewed DIFFERENT a b 0.9");
    client.run_pipeline(["put archived q a", "evictcold archived BELOW 99"].map(String::from));
    client.run_pipeline(["put emptied q a PX 1", "fetch missed q LEASE 1"].map(String::from));
    let ticket = get_ticket(&mut client);
    client.run_command("invalidate c TAG promo");
    wait_until("the unused caches are deleted", || {
        client.run_command("EXISTS emptied missed c").as_int() == 0
    });
    wait_until("the replica has deleted them", || replica.connect().run_command("DBSIZE").as_int() == 4);
    assert_eq!(client.run_command("EXISTS leased configured reviewed archived").as_int(), 4);
    assert!(client.run_command(&format!("put c 'return policy' a TAG promo TICKET {ticket}")).is_nil());
}

fn fetches_of_missing_keys_stay_within_maxmemory(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let limit = client.get_server_count("used_memory") + (2 << 20);
    client.run_command(&format!("CONFIG SET maxmemory {limit}"));
    client.run_pipeline((0..20_000).map(|number| format!("fetch k{number} q LEASE 2000")));
    assert!(client.get_server_count("used_memory") < limit + (1 << 20));
    wait_until("the empty caches make way for a PUT", || client.try_run_command("put c q a").is_ok());
}

fn flush_and_swap_reach_every_cache(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    for command in ["SWAPDB 0 1", "FLUSHALL ASYNC"] {
        client.run_pipeline((0..1500).map(|number| format!("put k{number} q a PX 2000")));
        let mut subscriber = server.connect().subscribe_pattern("__semcache__:k999");
        client.run_command(command);
        assert_eq!(subscriber.receive_message(), "all");
        wait_until("the timer has expired the moved entries", || {
            client.get_server_count("semcache_entries") == 0
        });
    }
}

fn defragmentation_preserves_cache(server_kind: ServerKind) {
    let options = "--active-defrag-ignore-bytes 1 --active-defrag-threshold-lower 0 --active-defrag-cycle-min 50 \
        --active-defrag-cycle-max 70";
    let server = Server::start_with_options(server_kind, options);
    let mut client = server.connect();
    let answer = "a".repeat(300);
    client.run_pipeline((0..12_000).map(|number| {
        format!("put c q{number} {answer} VALUES 2 1 0 USER u{number} TAG t{} TAG own{number}", number % 4)
    }));
    client.run_command("put small q a");
    client.run_command("invalidate c TAG t0 TAG t2 TAG t3");
    let expected_digest = get_digest(&mut client, "c");
    client.run_command("CONFIG SET activedefrag yes");
    wait_until("allocations have moved", || client.get_server_count("active_defrag_hits") > 1000);
    assert_eq!(
        (get_digest(&mut client, "c"), client.run_command("get small q").to_text()),
        (expected_digest, "a".into())
    );
    workload::verify_cache(&mut client, "c");
}

test_on_each_server![
    fence_stays_exact_after_many_unrelated_invalidations,
    trimmed_fence_reports_unknown_and_renewed_ticket_stays_current,
    dead_tags_and_scopes_release_their_memory,
    dump_stores_each_tag_and_scope_once,
    feedback_keeps_to_its_share_and_retains_latest_block,
    large_put_evicts_in_background_and_next_one_is_declined,
    text_with_too_many_numbers_counts_as_personal,
    unused_empty_cache_is_deleted_unless_it_has_state,
    fetches_of_missing_keys_stay_within_maxmemory,
    flush_and_swap_reach_every_cache,
    defragmentation_preserves_cache,
];
