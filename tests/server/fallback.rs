//! FALLBACK, and the SHADOW and FORCE modes of GET.

use crate::support::{Server, ServerKind};

const FULL_SCOPE: &str = "SCOPE tenant a SCOPE model m USER u";

fn fallback_drops_pairs_in_order_and_reports_scope(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("put c 'return policy' other VALUES 2 1 0 SCOPE tenant a SCOPE model m USER v");
    client.run_command("put c 'return policy' unscoped VALUES 2 1 0");
    let lookup =
        format!("'the return policy' VALUES 2 1 0 {FULL_SCOPE} FALLBACK user FALLBACK absent FALLBACK model");
    assert!(client.run_command(&format!("get c {lookup}")).is_nil());
    for (level, scope) in [(2, "SCOPE tenant a"), (1, "SCOPE tenant a SCOPE model m"), (0, FULL_SCOPE)] {
        client.run_command(&format!("put c 'return policy' a{level} VALUES 2 1 0 {scope}"));
        for command in ["get", "fetch"] {
            let hit = client.run_command(&format!("{command} c {lookup} WITHINFO"));
            assert_eq!(hit.get_field("answer"), &*format!("a{level}"));
            assert_eq!(
                (hit.get_field("fallback").as_int(), hit.get_field("user").is_nil()),
                (level, level > 0)
            );
            assert_eq!(hit.get_field("scope").to_items().len(), if level == 2 { 2 } else { 4 });
            assert_eq!(hit.get_field("refresh-in").as_int() == -1, level > 0);
            assert_eq!(
                client.run_command(&format!("explain c {lookup}")).get_field("id"),
                hit.get_field("id")
            );
        }
    }
    assert_eq!(client.get_cache_count("c", "misses"), 1);
}

fn personal_or_context_bound_question_never_falls_back(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("config c personal allow");
    for question in ["Has my refund arrived?", "and the second one?", "我卡里还有多少钱"] {
        client.run_command(&format!("put c '{question}' a VALUES 2 1 0 SHARED"));
        assert!(
            client.run_command(&format!("get c '{question}' VALUES 2 1 0 USER u FALLBACK user")).is_nil()
        );
    }
}

fn fallback_rejects_required_name_and_bad_arguments(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("config c require-scope tenant");
    let too_many: String = (0..9).map(|number| format!(" FALLBACK n{number}")).collect();
    let cases = [
        ("FALLBACK user FALLBACK tenant", "ERR FALLBACK cannot drop 'tenant', which require-scope lists"),
        ("ONLYPINNED", "ERR ONLYPINNED needs FALLBACK"),
        (&too_many, "ERR FALLBACK is given over 8 times"),
    ];
    for (options, expected) in cases {
        assert_eq!(client.expect_error(&format!("get c q {FULL_SCOPE} {options}")), expected);
    }
}

fn onlypinned_limits_widest_scope(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("put c 'return policy' unpinned VALUES 2 1 0");
    client.run_command("get c 'the return policy' VALUES 2 1 0");
    client.run_command("put c 'opening hours' pinned VALUES 2 0 1 PIN");
    let mut get =
        |query| client.run_command(&format!("get c {query} SCOPE model m FALLBACK model ONLYPINNED"));
    assert!(get("'return policy'").is_nil() && get("'the return policy' VALUES 2 1 0").is_nil());
    assert_eq!(get("'the opening hours' VALUES 2 0 1"), "pinned");
}

fn lease_belongs_to_full_scope_and_audit_omits_private_question(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let fetch = |user| format!("fetch c 'return policy' VALUES 2 1 0 USER {user} FALLBACK user NOWAIT");
    let ticket = client.run_command(&fetch("u")).get_field("ticket").to_text();
    assert_eq!(client.run_command(&fetch("u")).get_field("status"), "busy");
    assert_eq!(client.run_command(&fetch("v")).get_field("status"), "miss");
    client.run_command(&format!("put c 'return policy' general VALUES 2 1 0 TICKET {ticket}"));
    assert_eq!(client.get_cache_count("c", "leases"), 1);
    assert_eq!(client.run_command("get c 'the return policy' VALUES 2 1 0 USER w FALLBACK user"), "general");
    assert!(client.run_command("audit c").to_items().is_empty());
}

fn shadow_lookup_is_audited_and_saves_nothing(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("put c 'return policy' a VALUES 2 1 0 COST 7");
    assert!(client.run_command("get c 'the return policy' SHADOW").is_nil());
    assert_eq!(client.run_command("get c 'the return policy' VALUES 2 1 0 SHADOW"), "a");
    assert!(client.run_command("get c 'opening hours' VALUES 2 0 1 SHADOW").is_nil());
    let fields = [
        "shadow-hits",
        "shadow-misses",
        "shadow-tokens",
        "hits-semantic",
        "misses",
        "tokens-saved",
        "aliases",
    ];
    assert_eq!(fields.map(|field| client.get_cache_count("c", field)), [1, 1, 7, 0, 0, 0, 0]);
    assert_eq!(client.run_command("audit c").to_items()[0].get_field("served").as_int(), 1);
    assert_eq!(client.scan_entries("c", "")[0].get_field("hits").as_int(), 0);
}

fn forced_miss_gives_ticket_that_fence_checks(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("put c 'return policy' old TAG faq");
    for is_invalidated in [false, true] {
        let miss = client.run_command("get c 'return policy' FORCE WITHINFO");
        assert_eq!(miss.get_field("reason"), "forced");
        if is_invalidated {
            client.run_command("invalidate c TAG faq");
        }
        let put = format!("put c 'return policy' new TAG faq TICKET {}", miss.get_field("ticket").to_text());
        assert_eq!(client.run_command(&put).is_nil(), is_invalidated);
    }
}

test_on_each_server![
    fallback_drops_pairs_in_order_and_reports_scope,
    personal_or_context_bound_question_never_falls_back,
    fallback_rejects_required_name_and_bad_arguments,
    onlypinned_limits_widest_scope,
    lease_belongs_to_full_scope_and_audit_omits_private_question,
    shadow_lookup_is_audited_and_saves_nothing,
    forced_miss_gives_ticket_that_fence_checks,
];
