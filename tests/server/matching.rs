//! Guards, privacy rules and feedback, tested through the commands.

use crate::support::{Client, Server, ServerKind, format_values, generate_vector, wait_until};

const SAME_VECTOR: &str = "VALUES 2 1 0";

fn guard_reports_reason_and_next_candidate_is_served(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let pairs = [
        ("Can I return shoes after 14 days?", "Can I return shoes after 45 days?", "number"),
        ("我想自动续费", "我不想自动续费", "negation"),
        ("How do I enable alerts?", "How do I disable alerts?", "opposite"),
        ("Flights from Boston to Denver", "Flights from Denver to Boston", "direction"),
        ("How long is shipping to Austria?", "How long is shipping to Australia?", "name"),
    ];
    for (stored, query, guard) in pairs {
        client.run_command(&format!("put {guard} '{stored}' wrong {SAME_VECTOR}"));
        assert_eq!(
            client.run_command(&format!("get {guard} '{query}' {SAME_VECTOR} WITHINFO")).get_field("reason"),
            guard
        );
        assert_eq!(client.get_cache_count(guard, &format!("misses-{guard}")), 1);
    }
    client.run_command("put number 'Could I return shoes after 45 days?' right VALUES 2 1 0.2");
    let query = format!("number 'Can I return shoes after 45 days?' {SAME_VECTOR}");
    let candidates = client.run_command(&format!("explain {query}")).get_field("candidates").to_items();
    assert_eq!(
        candidates.iter().map(|candidate| candidate.get_field("verdict").to_text()).collect::<Vec<_>>(),
        ["number", "hit"]
    );
    assert_eq!(client.get_cache_count("number", "aliases"), 0);
    assert_eq!(client.run_command(&format!("get {query}")), "right");

    client.run_command("config number guards strict");
    assert_eq!(client.run_command(&format!("get {query} WITHINFO")).get_field("reason"), "number");
    client.run_command("config number guards no");
    assert_eq!(
        client.run_command(&format!("get number 'Can I return shoes after 99 days?' {SAME_VECTOR}")),
        "wrong"
    );
}

fn opposites_setting_extends_opposite_guard(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command(&format!("put c 'how do i water a plant' a {SAME_VECTOR}"));
    let get_command = format!("get c 'how do i drain a plant' {SAME_VECTOR} WITHINFO");
    client.run_command("config c opposites water/drain");
    assert_eq!(client.run_command(&get_command).get_field("reason"), "opposite");
}

fn personal_content_is_excluded_from_shared_scopes(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let get_reason = |client: &mut Client, line: &str| {
        client.run_command(&format!("{line} WITHINFO")).get_field("reason").to_text()
    };
    assert_eq!(get_reason(&mut client, "put c 'Where is my order?' soon"), "personal");
    assert_eq!(
        get_reason(&mut client, "put c 'refund status' 'Sent to card 4111 1111 1111 1111.'"),
        "personal"
    );
    assert_eq!(client.run_command("EXISTS c").as_int(), 0);

    client.run_command(&format!("put c 'How can I track an order?' link {SAME_VECTOR}"));
    assert_eq!(get_reason(&mut client, &format!("get c 'Where is my order?' {SAME_VECTOR}")), "personal");
    assert_eq!(client.run_command("explain c 'Where is my order?'").get_field("personal").as_int(), 1);
    client.run_command("put c 'Where is my order?' 'See the orders page.' SHARED TICKET now").as_int();
    client.run_command(&format!("put c 'Where is my order?' Leeds USER ann {SAME_VECTOR}")).as_int();
    assert_eq!(client.run_command(&format!("get c 'Where is my order now' USER ann {SAME_VECTOR}")), "Leeds");
    assert!(client.run_command("audit c").to_items().is_empty());

    client.run_command("config c personal allow");
    client.run_command(&format!("put c 'Has my package shipped yet?' yes {SAME_VECTOR}")).as_int();
    client.run_command(&format!("get c 'Has my package shipped?' {SAME_VECTOR}"));
    assert!(client.run_command("audit c").to_items().is_empty());
}

fn audit_samples_near_matches_and_feedback_blocks_pair(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let (stored, query) = ("'How do I reset a password?'", "'How can I reset a password?'");
    client.run_command(&format!("put c {stored} link {SAME_VECTOR} SCOPE t 1"));
    client.run_command(&format!("get c {query} {SAME_VECTOR} SCOPE t 1"));
    client.run_command("get c 'password help' VALUES 2 0.85 0.5 SCOPE t 1");
    client.run_command("get c 'opening hours' VALUES 2 0 1 SCOPE t 1");
    let mut samples: Vec<_> = client
        .run_command("audit c")
        .to_items()
        .iter()
        .map(|item| (item.get_field("served").as_int(), item.get_field("answer").to_text()))
        .collect();
    samples.sort();
    assert_eq!(samples, [(0, "link".into()), (1, "link".into())]);
    assert!(client.run_command("audit c SCOPE t 2").to_items().is_empty());

    client.run_command(&format!("feedback c DIFFERENT {query} {stored} 1"));
    assert!(client.run_command(&format!("get c {query} SCOPE t 1")).is_nil());
    client.run_command("DEBUG RELOAD");
    assert_eq!(
        client.run_command(&format!("get c {query} {SAME_VECTOR} SCOPE t 1 WITHINFO")).get_field("reason"),
        "blocked"
    );
    client.run_command("feedback c RESET");
    assert_eq!(client.run_command(&format!("get c {query} {SAME_VECTOR} SCOPE t 1")), "link");
    client.run_command("invalidate c SCOPE t 1");
    assert!(client.run_command("audit c").to_items().is_empty());
}

fn auto_threshold_rises_for_anisotropic_vectors(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    for (key, offset) in [("isotropic", 0.0), ("anisotropic", 0.55)] {
        let format_vector = |seed| {
            format_values(&generate_vector(seed, 128).iter().map(|value| value + offset).collect::<Vec<_>>())
        };
        client.run_pipeline(
            (0..100).map(|number| format!("put {key} 'topic {number}' a {}", format_vector(number))),
        );
    }
    assert_eq!(client.run_command("info isotropic").get_field("threshold").as_float(), 0.93);
    wait_until("the automatic threshold exceeds 0.96", || {
        client.run_command("info anisotropic").get_field("threshold").as_float() > 0.96
    });
    client.run_command("config anisotropic threshold 0.9");
    assert_eq!(client.run_command("info anisotropic").get_field("threshold").as_float(), 0.9);
}

test_on_each_server![
    guard_reports_reason_and_next_candidate_is_served,
    opposites_setting_extends_opposite_guard,
    personal_content_is_excluded_from_shared_scopes,
    audit_samples_near_matches_and_feedback_blocks_pair,
    auto_threshold_rises_for_anisotropic_vectors,
];
