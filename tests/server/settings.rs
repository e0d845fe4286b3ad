//! SEMCACHE.CONFIG and the server-wide defaults.

use crate::support::{Server, ServerKind, wait_until};

fn config_overrides_server_defaults(server_kind: ServerKind) {
    let server = Server::start_with_options(server_kind, "--semcache.ttl 500 --semcache.max-memory 64mb");
    let mut client = server.connect();
    let config = client.run_command("config c");
    assert_eq!(
        ["ttl", "max-memory", "threshold"].map(|name| config.get_field(name).to_text()),
        ["500", "67108864", "auto"]
    );

    assert_eq!(client.run_command("config c TTL-Jitter 0 guards STRICT lease ' 250 '"), "OK");
    assert!(
        client
            .expect_error("config c wait 5 ttl-jitter 7")
            .contains("ttl-jitter must be a number from 0 to 1")
    );
    client.run_command("CONFIG SET semcache.ttl 90 semcache.lease 9");
    assert!(client.expect_error("CONFIG SET semcache.guards maybe").contains("one of yes, no, strict"));
    let config = client.run_command("config c");
    assert_eq!(
        ["ttl", "guards", "lease", "wait"].map(|name| config.get_field(name).to_text()),
        ["90", "strict", "250", "1500"]
    );
    client.run_command("put c q a");
    assert!((80_000..=90_000).contains(&client.run_command("get c q WITHINFO").get_field("pttl").as_int()));

    client.run_command("config c lease default");
    assert_eq!(client.run_command("config c").get_field("lease"), "9");
    assert_eq!(client.run_command("CONFIG GET semcache.ttl").get_field("semcache.ttl"), "90");
}

fn lower_default_budget_evicts_from_idle_cache(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_pipeline((0..100).map(|number| format!("put c 'topic {number}' a")));
    client.run_command("CONFIG SET semcache.max-entries 10");
    wait_until("the entry count is max-entries", || client.get_server_count("semcache_entries") == 10);
}

fn invalid_default_fails_module_load(server_kind: ServerKind) {
    let mut server = Server::new(server_kind, "--semcache.threshold 7");
    assert!(!server.try_restart());
    assert!(server.read_log().contains("threshold must be") && !server.read_log().contains("crashed"));
}

fn example_config_profiles_load(server_kind: ServerKind) {
    let example = include_str!("../../redis.conf.example");
    let promotion_options = example
        .lines()
        .filter_map(|line| line.strip_prefix("# semcache."))
        .map(|line| format!("--semcache.{line} "));
    let tiered_options =
        example.lines().filter(|line| line.starts_with("semcache.")).map(|line| format!("--{line} "));
    for (options, expected_ttl) in
        [(tiered_options.collect::<String>(), "259200"), (promotion_options.collect(), "600")]
    {
        assert_eq!(
            Server::start_with_options(server_kind, &options)
                .connect()
                .run_command("config c")
                .get_field("ttl"),
            expected_ttl
        );
    }
}

fn config_write_obeys_min_replicas_and_fetch_is_blocking(server_kind: ServerKind) {
    let server = Server::start_with_options(server_kind, "--min-replicas-to-write 1");
    let mut client = server.connect();
    assert!(client.expect_error("config c ttl 5").starts_with("NOREPLICAS"));
    assert_eq!(client.run_command("config c").get_field("ttl"), "86400");
    let flags = client.run_command("COMMAND INFO semcache.fetch").to_items()[0].to_items()[2].to_texts();
    assert!(flags.contains(&"blocking".into()), "{flags:?}");
}

test_on_each_server![
    config_write_obeys_min_replicas_and_fetch_is_blocking,
    config_overrides_server_defaults,
    lower_default_budget_evicts_from_idle_cache,
    invalid_default_fails_module_load,
    example_config_profiles_load,
];
