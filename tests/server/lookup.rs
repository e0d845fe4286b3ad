//! GET and PUT: layers, scopes, aliases and replacement.

use redis::Value;

use crate::support::{Server, ServerKind, encode_fp32};

const QUESTION: &str = "'How do I reset my password?'";
const PARAPHRASE: &str = "'How can I reset my password?'";

fn get_hits_exact_semantic_and_alias_layers(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    for (key, mut client) in [("resp2", server.connect()), ("resp3", server.connect_resp3())] {
        assert!(client.run_command(&format!("get {key} {QUESTION}")).is_nil());
        assert_eq!(client.run_command(&format!("EXISTS {key}")).as_int(), 0);
        let id = client
            .run_command(&format!("put {key} {QUESTION} 'Use the link.' VALUES 3 2 0 0 TAG login COST 7"))
            .as_int();
        assert_eq!(
            client.run_command(&format!("get {key} '  how do i RESET my password '")),
            "Use the link."
        );

        let miss = client.run_command(&format!("get {key} {PARAPHRASE} WITHINFO"));
        assert_eq!(
            (miss.get_field("status").to_text(), miss.get_field("reason").to_text()),
            ("miss".into(), "no-vector".into())
        );
        assert_eq!(
            client
                .run_command(&format!("get {key} {PARAPHRASE} withinfo values 3 1 1 0"))
                .get_field("reason"),
            "no-match"
        );

        let hit = client.run_with_bytes(
            &format!("get {key} {PARAPHRASE} FP32 ? WITHINFO"),
            &[&encode_fp32(&[0.96, 0.28, 0.0])],
        );
        assert_eq!(matches!(hit.0, Value::Map(_)), key == "resp3");
        assert_eq!(hit.get_field("layer"), "semantic");
        assert_eq!(hit.get_field("question"), "How do I reset my password?");
        assert_eq!((hit.get_field("id").as_int(), hit.get_field("hot").as_int()), (id, 0));
        assert_eq!(hit.get_field("tags").to_texts(), ["login"]);
        assert!((hit.get_field("score").as_float() - 0.96).abs() < 0.002);
        assert!((77_000_000..=86_400_000).contains(&hit.get_field("pttl").as_int()));

        let alias_hit = client.run_command(&format!("get {key} {PARAPHRASE} WITHINFO"));
        assert_eq!(
            (alias_hit.get_field("layer").to_text(), alias_hit.get_field("score")),
            ("alias".into(), hit.get_field("score"))
        );
        let counter_names =
            ["hits-exact", "hits-semantic", "hits-alias", "misses", "tokens-saved", "aliases", "dimension"];
        assert_eq!(counter_names.map(|field| client.get_cache_count(key, field)), [1, 1, 1, 1, 21, 1, 3]);
    }
}

fn threshold_applies_to_alias_hits(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command(&format!("put c {QUESTION} a VALUES 2 1 0"));
    assert!(client.run_command(&format!("get c {PARAPHRASE} VALUES 2 0.8 0.6")).is_nil());
    assert_eq!(client.run_command(&format!("get c {PARAPHRASE} VALUES 2 0.8 0.6 THRESHOLD 0.75")), "a");
    assert!(client.run_command(&format!("get c {PARAPHRASE}")).is_nil());
    assert_eq!(client.run_command(&format!("get c {PARAPHRASE} THRESHOLD 0.75")), "a");
    client.run_command("config c threshold 0.7");
    assert_eq!(client.run_command(&format!("get c {PARAPHRASE}")), "a");
    assert!(client.run_command(&format!("get c {PARAPHRASE} THRESHOLD 0.9")).is_nil());
    assert_eq!(client.run_command(&format!("get c {PARAPHRASE} VALUES 2 5 0 THRESHOLD 1")), "a");
}

fn alias_is_valid_only_while_its_entry_keeps_its_vector(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let create_alias_command = format!("get c {PARAPHRASE} VALUES 2 1 0.1");
    client.run_command(&format!("put c {QUESTION} old VALUES 2 1 0"));
    client.run_command(&create_alias_command);
    client.run_command(&format!("put c {QUESTION} new"));
    assert_eq!(client.run_command(&format!("get c {PARAPHRASE}")), "new");
    client.run_command(&format!("put c {QUESTION} moved VALUES 2 0 1"));
    assert!(client.run_command(&format!("get c {PARAPHRASE}")).is_nil());

    client.run_command(&format!("put c {QUESTION} back VALUES 2 1 0"));
    client.run_command(&create_alias_command);
    client.run_command(&format!("invalidate c QUESTION {QUESTION}"));
    client.run_command(&format!("put c {QUESTION} again VALUES 2 1 0"));
    assert!(client.run_command(&format!("get c {PARAPHRASE}")).is_nil());

    client.run_command(&create_alias_command);
    client.run_command(&format!("put c {PARAPHRASE} own TICKET now"));
    assert_eq!(client.run_command(&format!("get c {PARAPHRASE} WITHINFO")).get_field("layer"), "exact");
    assert_eq!(client.get_cache_count("c", "aliases"), 0);
}

fn get_matches_only_same_scope(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let scopes = [
        "",
        "SCOPE a b",
        "SCOPE ab ''",
        "SCOPE a b SCOPE c d",
        "SCOPE a bc",
        "USER b",
        "SCOPE USER b",
        "SCOPE '' b",
        "USER b SCOPE a b",
    ];
    for (index, scope) in scopes.iter().enumerate() {
        assert!(client.run_command(&format!("get c {PARAPHRASE} VALUES 2 1 0 {scope}")).is_nil());
        client.run_command(&format!("put c {QUESTION} {index} VALUES 2 1 0 {scope}"));
    }
    for (index, scope) in scopes.iter().enumerate() {
        assert_eq!(client.run_command(&format!("get c {QUESTION} {scope}")).to_text(), index.to_string());
        assert_eq!(
            client.run_command(&format!("get c {PARAPHRASE} VALUES 2 1 0 {scope}")).to_text(),
            index.to_string()
        );
    }
    assert_eq!(client.run_command(&format!("get c {QUESTION} SCOPE c d SCOPE a b")), "3");
    assert_eq!(client.get_cache_count("c", "scopes"), 9);
}

fn require_scope_rejects_missing_scope_names(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command(&format!("put c {QUESTION} 8 VALUES 2 1 0 USER b SCOPE a b"));
    client.run_command("config c require-scope 'a, user'");
    assert!(client.expect_error(&format!("get c {QUESTION} SCOPE a b")).contains("'user'"));
    assert!(client.expect_error(&format!("put c {QUESTION} x USER b")).contains("'a'"));
    assert_eq!(client.run_command(&format!("get c {QUESTION} SCOPE a b USER b")), "8");
}

fn put_replacement_inherits_omitted_fields(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let first_id =
        client.run_command(&format!("put c {QUESTION} one VALUES 2 1 0 TAG x TAG y TAG x")).as_int();
    client.run_command(&format!("touch c {first_id} 4"));
    assert_eq!(client.run_command(&format!("put c {QUESTION} no NX WITHINFO")).get_field("reason"), "exists");
    let second_reply = client.run_command(&format!("put c {QUESTION} two WITHINFO"));
    assert_eq!(second_reply.get_field("status"), "stored");
    let hit = client.run_command(&format!("get c {PARAPHRASE} VALUES 2 1 0 WITHINFO"));
    assert!(
        second_reply.get_field("id").as_int() > first_id
            && hit.get_field("id") == second_reply.get_field("id")
    );
    assert_eq!(hit.get_field("tags").to_texts(), ["x", "y"]);
    assert!((hit.get_field("heat").as_float() - 75.0).abs() < 0.1);

    client.run_command(&format!("put c {QUESTION} three TAG z"));
    assert_eq!(client.run_command("invalidate c TAG x").as_int(), 0);
    assert_eq!(client.get_cache_count("c", "entries"), 1);
    client.run_command("DEL c");
    assert!(
        client.run_command(&format!("put c {QUESTION} four")).as_int()
            > second_reply.get_field("id").as_int()
    );
}

fn get_returns_binary_answer_unchanged(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let binary: Vec<u8> = (0..=255).collect();
    client.run_with_bytes("put c 'binary answer' ?", &[&binary]);
    assert_eq!(client.run_command("get c 'binary answer'").to_bytes(), binary);
}

fn empty_answer_matches_only_exactly(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command(&format!("put c {QUESTION} known VALUES 2 1 0"));
    client.run_command(&format!("put c {QUESTION} '' VALUES 2 1 0"));
    assert_eq!(client.run_command(&format!("get c {QUESTION}")), "");
    assert!(client.run_command(&format!("get c {PARAPHRASE} VALUES 2 1 0")).is_nil());
}

fn long_question_matches_only_exactly(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let long_question = "Summarise the following policy text. ".repeat(100);
    client.run_command(&format!("put c '{long_question}' summary VALUES 2 0 1"));
    assert_eq!(client.run_command(&format!("get c '{long_question}'")), "summary");
    assert_eq!(
        client
            .run_command(&format!("get c '{long_question} please' VALUES 2 0 1 WITHINFO"))
            .get_field("reason"),
        "too-long"
    );
    assert!(client.run_command("get c 'Summarise the policy' VALUES 2 0 1").is_nil());
}

fn compact_hit_has_fields_of_withinfo(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    assert_eq!(client.run_command("get c q COMPACT").get_field("reason"), "no-vector");
    client.run_command("put c q a PIN");
    let hit = client.run_command("get c q USER u FALLBACK user WITHINFO");
    let expected = ["answer", "question", "id", "layer", "score", "hot", "pttl", "refresh-in", "fallback"];
    assert_eq!(
        client.run_command("get c q USER u FALLBACK user COMPACT").to_items(),
        expected.map(|name| hit.get_field(name))
    );
}

test_on_each_server![
    compact_hit_has_fields_of_withinfo,
    get_hits_exact_semantic_and_alias_layers,
    threshold_applies_to_alias_hits,
    alias_is_valid_only_while_its_entry_keeps_its_vector,
    get_matches_only_same_scope,
    put_replacement_inherits_omitted_fields,
    get_returns_binary_answer_unchanged,
    empty_answer_matches_only_exactly,
    long_question_matches_only_exactly,
    require_scope_rejects_missing_scope_names,
];
