//! The iteration guarantees of SCAN, and archiving entries with it.

use std::collections::HashSet;

use crate::support::{Server, ServerKind};

fn scan_returns_every_stable_entry_during_writes(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_pipeline((0..900).map(|number| {
        format!("put c 'topic {number}' a TAG t{}", if number % 3 == 0 { 99 } else { number % 40 })
    }));
    let (mut seen_questions, mut cursor) = (HashSet::new(), "0".to_owned());
    for round in 0.. {
        let page = client.run_command(&format!("scan c {cursor} COUNT 20")).to_items();
        seen_questions.extend(page[1].to_items().iter().map(|entry| entry.get_field("question").to_text()));
        cursor = page[0].to_text();
        if cursor == "0" {
            break;
        }
        client.run_command(&format!("invalidate c TAG t{}", round % 40));
        client.run_command(&format!("put c 'late {round}' a"));
        client.run_command(&format!("put c 'topic {}' replaced", round * 3));
    }
    assert!((0..900).step_by(3).all(|number| seen_questions.contains(&format!("topic {number}"))));
    assert_eq!(client.scan_entries("c", "TAG t99").len(), 300);
    assert!(client.scan_entries("c", "BELOW 10").is_empty());
}

fn scan_ticket_restores_entry_unless_invalidated(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("put c 'own notes' a USER u");
    for selector in ["TAG other", "TAG t", "SCOPE tenant a", "QUESTION 'return policy'", "ID #", "ALL"] {
        client.run_command("put c 'return policy' thirty VALUES 3 3 4 0 EMBEDDER mini TAG t SCOPE tenant a COST 9 TICKET now");
        let [entry] = &client.scan_entries("c", "WITHVECTOR")[..] else {
            panic!("expected SCAN to return only the shared entry")
        };
        let get_text = |name| entry.get_field(name).to_text();
        assert_eq!(client.run_command(&format!("evictcold c BELOW 60 ID {}", get_text("id"))).as_int(), 1);
        client.run_command(&format!("invalidate c {}", selector.replace('#', &get_text("id"))));

        let (tag, scope) =
            (entry.get_field("tags").to_texts().remove(0), entry.get_field("scope").to_texts().join(" "));
        let options = format!(
            "TAG {tag} SCOPE {scope} PXAT {} COST {} TICKET {}",
            get_text("pxat"),
            get_text("cost"),
            get_text("ticket")
        );
        let line =
            format!("put c ? {} FP32 ? EMBEDDER {} {options}", get_text("answer"), get_text("embedder"));
        client.run_with_bytes(
            &line,
            &[&entry.get_field("question").to_bytes(), &entry.get_field("vector").to_bytes()],
        );
        let answer =
            client.run_command("get c 'the return policy' VALUES 3 3 4 0 SCOPE tenant a THRESHOLD 1");
        assert_eq!(answer == "thirty", selector == "TAG other", "{selector}");
    }
}

fn scan_lists_entries_of_one_user(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let scopes = ["USER u", "USER u SCOPE tenant a", "USER v SCOPE tenant a", "SCOPE tenant a"];
    client.run_pipeline(scopes.map(|scope| format!("put c q a {scope}")));
    let options =
        ["USER u", "USER absent", "SCOPE tenant a", "SCOPE tenant a PRIVATE", "USER u SCOPE tenant a"];
    assert_eq!(options.map(|options| client.scan_entries("c", options).len()), [2, 0, 1, 3, 1]);
}

test_on_each_server![
    scan_lists_entries_of_one_user,
    scan_returns_every_stable_entry_during_writes,
    scan_ticket_restores_entry_unless_invalidated,
];
