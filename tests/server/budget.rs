//! Eviction under a cache's limits and under the server's `maxmemory`.

use crate::support::{Client, Server, ServerKind, encode_fp32, generate_vector, wait_until};

fn put_entry(client: &mut Client, key: &str, number: u64, options: &str) -> Result<(), String> {
    let (answer, vector) =
        ("x".repeat(100 + number as usize % 700), encode_fp32(&generate_vector(number, 96)));
    client
        .try_run_with_bytes(&format!("put {key} 'topic {number}' {answer} FP32 ? {options}"), &[&vector])
        .map(drop)
}

fn fill_cache(client: &mut Client, key: &str, count: u64) {
    (0..count).for_each(|number| {
        put_entry(client, key, number, &format!("TAG t{} TAG all SCOPE s {}", number % 500, number % 7))
            .unwrap()
    });
}

fn max_memory_bounds_total_memory_usage(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    for budget in [64 << 10, 1 << 20] {
        client.run_command(&format!("config c max-memory {budget}"));
        for number in 0..2500 {
            let scope = format!("SCOPE s {}", number % 300);
            put_entry(&mut client, "c", number, &format!("TAG t{number} {scope}")).unwrap();
            client
                .run_with_bytes(
                    &format!("get c 'the topic {number}' FP32 ? {scope}"),
                    &[&encode_fp32(&generate_vector(number, 96))],
                )
                .to_bytes();
            if number % 5 == 0 {
                client.run_command(&format!("invalidate c TAG never{number}"));
            }
            assert!(
                client.run_command("MEMORY USAGE c").as_int() <= budget + 128,
                "memory exceeds budget {budget} after entry {number}"
            );
        }
        assert!(
            client.get_cache_count("c", "memory") > budget * 9 / 10
                && client.get_cache_count("c", "aliases") > 0
        );
    }
    assert!(
        client
            .try_run_with_bytes("put c big ?", &[&vec![b'x'; 2 << 20]])
            .unwrap_err()
            .contains("over the cache's budget")
    );
    client.run_command("config c max-memory 200kb");
    wait_until("memory is within the lower budget", || client.get_cache_count("c", "memory") <= 200 << 10);
    assert!(client.get_cache_count("c", "entries") > 50);
}

fn eviction_removes_expired_then_probationary_entries(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("config c max-entries 4");
    let setup = [
        "put c pin a PIN",
        "put c warm a",
        "put c cool a",
        "get c warm",
        "get c warm",
        "get c cool",
        "MULTI",
        "put c expired a PXAT 1",
        "put c apples a",
        "EXEC",
    ];
    client.run_pipeline(setup.map(String::from));
    let mut put_and_list = |question: &str| {
        client.run_command(&format!("put c {question} a"));
        let mut questions: Vec<String> =
            client.scan_entries("c", "").iter().map(|entry| entry.get_field("question").to_text()).collect();
        questions.sort();
        questions.join(" ")
    };
    assert_eq!(put_and_list("bananas"), "bananas cool pin warm");
    assert_eq!(put_and_list("apples"), "apples cool pin warm");
    assert_eq!(put_and_list("cherries"), "cherries cool pin warm");
}

fn eviction_keeps_hit_entries_during_unique_puts(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("config c max-entries 200 heat-decay 0.5 heat-period 1");
    client.run_pipeline(
        (0..150).flat_map(|number| [format!("put c 'topic {number}' a"), format!("get c 'topic {number}'")]),
    );
    client.run_pipeline((0..10_000).map(|number| format!("put c 'one-off {number}' a")));
    assert!(
        client
            .run_pipeline((0..150).map(|number| format!("get c 'topic {number}'")))
            .iter()
            .all(|answer| *answer == "a")
    );
    assert_eq!(client.get_cache_count("c", "entries"), 200);
}

fn put_fails_when_cache_is_full_of_pinned_entries(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    for (key, limit) in [("few", "max-entries 5"), ("small", "max-memory 100kb")] {
        client.run_command(&format!("config {key} {limit}"));
        let (stored_count, error) = (0..)
            .find_map(|number| {
                put_entry(&mut client, key, number, "PIN TAG t").err().map(|error| (number, error))
            })
            .unwrap();
        assert!(error.contains("full of pinned entries"), "{error}");
        assert!(
            client.get_cache_count(key, "entries") == stored_count as i64
                && client.get_cache_count(key, "memory") <= 100 << 10
        );
        put_entry(&mut client, key, 0, "PIN").unwrap();
        client.run_command(&format!("invalidate {key} TAG t"));
        put_entry(&mut client, key, stored_count, "").unwrap();
    }
}

fn memory_usage_matches_allocator_and_invalidate_frees_it(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    // The server allocates each command's statistics on its first call, so run them before the baseline.
    fill_cache(&mut client, "warm-up", 10);
    client.run_pipeline(["MEMORY USAGE warm-up", "invalidate warm-up ALL", "INFO"].map(String::from));
    let baseline_bytes = client.get_server_count("used_memory");
    for selector in ["TAG all", "ALL"] {
        fill_cache(&mut client, "c", 8000);
        let (reported_bytes, used_bytes) = (
            client.run_command("MEMORY USAGE c").as_int(),
            client.get_server_count("used_memory") - baseline_bytes,
        );
        assert!(
            (reported_bytes - used_bytes).abs() < used_bytes / 20,
            "MEMORY USAGE is {reported_bytes}, but used_memory grew by {used_bytes}"
        );
        client.run_command(&format!("invalidate c {selector}"));
        wait_until("the memory is freed", || {
            client.get_server_count("used_memory") - baseline_bytes < used_bytes / 20
        });
    }
}

fn maxmemory_evicts_entries_down_to_shed_floor(server_kind: ServerKind) {
    let server = Server::start_with_options(server_kind, "--semcache.shed-floor 500kb");
    let mut client = server.connect();
    fill_cache(&mut client, "idle", 6000);
    let limit = client.get_server_count("used_memory") - 1_000_000;
    client.run_command(&format!("CONFIG SET maxmemory {limit}"));
    for number in 0..3000 {
        wait_until("a PUT succeeds", || put_entry(&mut client, "busy", number, "").is_ok());
    }
    assert!(client.get_cache_count("idle", "entries") > 1000);

    client.run_command("CONFIG SET maxmemory 1");
    wait_until("memory is at shed-floor", || client.get_cache_count("idle", "memory") <= 500 << 10);
    assert!(
        client.get_cache_count("idle", "memory") > 450 << 10
            && put_entry(&mut client, "idle", 0, "").unwrap_err().starts_with("OOM")
    );
    assert_eq!(client.run_command("fetch idle 'topic 5999' SCOPE s 0").get_field("status"), "hit");
    assert!(client.run_command("invalidate idle ALL").as_int() > 0);
}

fn maxmemory_policy_treats_cache_as_one_key(server_kind: ServerKind) {
    for (policy, should_survive) in
        [("allkeys-lru", false), ("allkeys-lfu", false), ("volatile-lru", true), ("volatile-ttl", true)]
    {
        let server = Server::start_with_options(server_kind, &format!("--maxmemory-policy {policy}"));
        let (mut client, mut subscriber) =
            (server.connect(), server.connect().subscribe_pattern("__semcache__:c"));
        fill_cache(&mut client, "c", 100);
        client.run_command("CONFIG SET maxmemory 1");
        assert!(put_entry(&mut client, "c", 100, "").unwrap_err().starts_with("OOM"));
        assert_eq!(client.get_cache_count("c", "entries"), if should_survive { 100 } else { 0 }, "{policy}");
        assert_eq!(subscriber.drain_messages().is_empty(), should_survive);
    }
}

test_on_each_server![
    max_memory_bounds_total_memory_usage,
    eviction_removes_expired_then_probationary_entries,
    eviction_keeps_hit_entries_during_unique_puts,
    put_fails_when_cache_is_full_of_pinned_entries,
    memory_usage_matches_allocator_and_invalidate_frees_it,
    maxmemory_evicts_entries_down_to_shed_floor,
    maxmemory_policy_treats_cache_as_one_key,
];
