//! The selectors of INVALIDATE.

use crate::support::{Server, ServerKind, wait_until};

fn invalidate_unions_repeated_selectors_and_intersects_others(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let entries = [
        "'promo rules' 0 TAG promo SCOPE tenant a",
        "'promo rules' 1 TAG promo SCOPE tenant b",
        "'promo rules' 2 TAG promo TAG legal SCOPE tenant a SCOPE model m USER u",
        "'shipping cost' 3 TAG shipping SCOPE tenant a",
        "'shipping cost' 4",
    ];
    let cases = [
        ("TAG promo", "34"),
        ("TAG legal TAG shipping TAG unknown", "014"),
        ("TAG promo SCOPE tenant a", "134"),
        ("SCOPE tenant a", "14"),
        ("SCOPE tenant a SCOPE model m", "0134"),
        ("USER u", "0134"),
        ("QUESTION 'Shipping  cost?'", "012"),
        ("QUESTION 'promo rules' SCOPE tenant b", "0234"),
        ("ID #0 ID #4 ID 7", "123"),
        ("ID #0 ID #3 TAG promo", "1234"),
        ("SCOPE tenant c", "01234"),
        ("ALL", ""),
    ];
    for (selector, expected_answers) in cases {
        client.run_command("DEL c");
        let ids = client.run_pipeline(entries.map(|entry| format!("put c {entry}")));
        let selector = (0..5).fold(selector.to_owned(), |line, index| {
            line.replace(&format!("#{index}"), &ids[index].to_text())
        });
        assert_eq!(
            client.run_command(&format!("invalidate c {selector}")).as_int(),
            5 - expected_answers.len() as i64,
            "{selector}"
        );
        let mut answers: Vec<String> = client
            .scan_entries("c", "PRIVATE")
            .iter()
            .map(|entry| entry.get_field("answer").to_text())
            .collect();
        answers.sort();
        assert_eq!(answers.concat(), expected_answers, "{selector}");
    }
}

fn invalidate_hides_entries_immediately_and_frees_them_later(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let answer = "x".repeat(400);
    client
        .run_pipeline((0..4000).map(|number| {
            format!("put c 'topic {number}' {answer} VALUES 2 1 {number} TAG t{}", number % 2)
        }));
    let initial_bytes = client.get_cache_count("c", "memory");
    let lines = [
        "MULTI",
        "invalidate c TAG t0",
        "get c 'topic 0' VALUES 2 1 0",
        "get c 'topic 1'",
        "invalidate c TAG t0",
        "put c 'topic 2' new TICKET now",
        "EXEC",
    ];
    let replies = client.run_pipeline(lines.map(String::from)).pop().unwrap().to_items();
    assert_eq!((replies[0].as_int(), replies[3].as_int()), (2000, 0));
    assert!(replies[1].is_nil() && replies[2] == answer.as_str());
    wait_until("the memory is freed", || client.get_cache_count("c", "memory") < initial_bytes * 6 / 10);
    assert_eq!(
        (client.run_command("get c 'topic 2'").to_text(), client.get_cache_count("c", "entries")),
        ("new".into(), 2001)
    );
}

fn invalidate_all_keeps_settings_and_resets_dimension(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("config c ttl 77");
    client.run_pipeline(
        (0..500).map(|number| format!("put c 'topic {number}' a VALUES 2 1 {number} EMBEDDER small")),
    );
    assert_eq!(client.run_command("invalidate c ALL").as_int(), 500);
    client.run_command("put c 'opening hours' nine VALUES 3 1 0 0 EMBEDDER large");
    assert_eq!(client.run_command("get c 'the opening hours' VALUES 3 1 0 0"), "nine");
    assert_eq!(
        (client.run_command("config c").get_field("ttl").to_text(), client.get_cache_count("c", "dimension")),
        ("77".into(), 3)
    );
}

fn invalidate_question_removes_aliased_entries(server_kind: ServerKind) {
    let primary = Server::start(server_kind);
    let replica = Server::start_replica(&primary, "");
    let mut client = primary.connect();
    for tenant in ["a", "b"] {
        client.run_command(&format!(
            "put c 'How do I reset my password?' old VALUES 2 1 0 SCOPE tenant {tenant}"
        ));
        assert_eq!(
            client.run_command(&format!(
                "get c 'How can I reset my password?' VALUES 2 1 0.1 SCOPE tenant {tenant}"
            )),
            "old"
        );
    }
    let invalidate = "invalidate c QUESTION 'how can i reset my password'";
    assert_eq!(client.run_command(&format!("{invalidate} TAG other")).as_int(), 0);
    assert_eq!(client.run_command(&format!("{invalidate} SCOPE tenant a")).as_int(), 1);
    assert_eq!(client.run_command("get c 'How do I reset my password?' SCOPE tenant b"), "old");
    assert_eq!(client.run_command(invalidate).as_int(), 1);
    client.run_command("WAIT 1 0");
    assert_eq!(
        (client.get_cache_count("c", "entries"), replica.connect().get_cache_count("c", "entries")),
        (0, 0)
    );
}

fn invalidate_question_with_vector_removes_semantic_matches(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("put c 'How do I reset my password?' old VALUES 2 1 0");
    client.run_command("put c 'How could I reset my password?' old VALUES 2 1 0.2");
    client.run_command("put c 'How do I reset my router?' kept VALUES 2 1 0.15");
    assert_eq!(
        client.run_command("invalidate c QUESTION 'How can I reset my password?' VALUES 2 1 0.1").as_int(),
        2
    );
    assert_eq!(client.run_command("get c 'How do I reset my router?'"), "kept");
    assert!(client.expect_error("invalidate c TAG t VALUES 2 1 0").contains("a vector needs QUESTION"));
}

test_on_each_server![
    invalidate_question_removes_aliased_entries,
    invalidate_question_with_vector_removes_semantic_matches,
    invalidate_unions_repeated_selectors_and_intersects_others,
    invalidate_hides_entries_immediately_and_frees_them_later,
    invalidate_all_keeps_settings_and_resets_dimension,
];
