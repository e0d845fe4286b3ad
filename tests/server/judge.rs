//! PAIRS, and the verdicts of a judge on them.

use std::collections::HashMap;

use crate::support::{Client, Reply, Server, ServerKind, wait_until};
use crate::traffic::{TOPIC_COUNT, TrafficSource};

/// Takes pairs until there are none, and sends the verdict of `is_same` on each. Returns the pairs.
fn judge_pairs(client: &mut Client, is_same: impl Fn(&Reply) -> bool) -> Vec<Reply> {
    let mut judged_pairs = Vec::new();
    loop {
        let pairs = client.run_command("pairs c").to_items();
        if pairs.is_empty() && client.get_cache_count("c", "judge-pending") == 0 {
            return judged_pairs;
        }
        for pair in pairs {
            let [asked, stored, score, token] =
                ["asked", "stored", "score", "pair"].map(|name| pair.get_field(name).to_text());
            let verdict = if is_same(&pair) { "SAME" } else { "DIFFERENT" };
            client.run_command(&format!("feedback c {verdict} '{asked}' '{stored}' {score} PAIR {token}"));
            judged_pairs.push(pair);
        }
    }
}

fn judge_forms_groups_and_checks_sample_of_hits(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut source = TrafficSource::new(server.connect());
    let (mut answers, mut pairs, mut late_hit_count) = (HashMap::new(), Vec::new(), 0);
    for index in 0..1200 {
        let wording = source.generate_wording(index % TOPIC_COUNT);
        let answer = format!("a{}", wording.topic);
        match source.look_up(&wording, "").find_field("answer") {
            Some(served) => {
                assert_eq!(served, &*answer);
                late_hit_count += usize::from(index >= 700);
            }
            None => _ = source.client.run_command(&wording.format_put(&answer, "")),
        }
        answers.insert(wording.text, answer);
        let is_same =
            |pair: &Reply| pair.get_field("answer") == &*answers[&pair.get_field("asked").to_text()];
        pairs.extend(judge_pairs(&mut source.client, is_same));
    }
    assert!(late_hit_count > 350, "late_hit_count is {late_hit_count}");
    assert!(pairs.iter().any(|pair| pair.get_field("kind") == "sampled"));
    assert!(pairs.len() as i64 <= 2 * source.client.get_cache_count("c", "stored"));
    assert!(source.client.get_cache_count("c", "groups") <= 2 * TOPIC_COUNT as i64);
    assert_eq!(source.client.get_cache_count("c", "misses-verify"), 0);
}

fn pairs_omit_private_scopes_and_personal_questions(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("put c 'What is the return policy?' a VALUES 2 1 0");
    client.run_command("put c 'How do returns work?' a VALUES 2 1 0.5");
    client.run_command("put c 'Has my refund arrived?' a VALUES 2 1 0.45 SHARED");
    client.run_command("put c 'secret first question' a VALUES 2 1 0 USER u");
    client.run_command("put c 'secret second question' a VALUES 2 1 0.5 USER u");
    let mut pairs = Vec::new();
    wait_until("each shared entry has a group", || {
        pairs.extend(judge_pairs(&mut client, |_| true));
        client.get_cache_count("c", "grouped-entries") == 3
    });
    // Enough distinct wordings for some to be sampled.
    for number in 0..256 {
        let words: String = (0..8).map(|bit| ["the ", "please "][number >> bit & 1]).collect();
        client.run_command(&format!("get c '{words}return policy' VALUES 2 1 0 USER v FALLBACK user"));
    }
    assert!(client.get_cache_count("c", "hits-semantic") > 0);
    pairs.extend(judge_pairs(&mut client, |_| true));
    assert!(!pairs.is_empty());
    for question in
        pairs.iter().flat_map(|pair| ["asked", "stored"].map(|name| pair.get_field(name).to_text()))
    {
        assert!(["What is the return policy?", "How do returns work?"].contains(&&*question), "{question}");
    }
}

fn undecided_entries_are_offered_again_after_restart(server_kind: ServerKind) {
    let mut server = Server::start_with_options(server_kind, crate::formats::AOF_OPTIONS);
    let mut client = server.connect();
    client.run_command("put c 'What is the return policy?' a VALUES 2 1 0");
    client.run_command("put c 'How do returns work?' a VALUES 2 1 0.5");
    wait_until("a pair is offered", || !client.run_command("pairs c").to_items().is_empty());
    server.restart();
    let mut client = server.connect();
    wait_until("the entries are in one group", || {
        judge_pairs(&mut client, |_| true);
        ["groups", "grouped-entries"].map(|field| client.get_cache_count("c", field)) == [1, 2]
    });
}

fn pairs_omit_invalidated_entries_and_create_no_cache(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    assert!(client.run_command("pairs c").to_items().is_empty());
    assert_eq!(client.run_command("EXISTS c").as_int(), 0);
    client.run_command("put c 'What is the return policy?' a VALUES 2 1 0 GROUP returns");
    client.run_command("pairs c");
    client.run_command("get c 'How do returns work?'");
    client.run_command("put c 'How do returns work?' a VALUES 2 1 0.5 TAG old");
    assert_eq!(client.get_cache_count("c", "judge-pending"), 1);
    client.run_command("invalidate c TAG old");
    assert!(judge_pairs(&mut client, |_| true).is_empty());
}

test_on_each_server![
    judge_forms_groups_and_checks_sample_of_hits,
    pairs_omit_private_scopes_and_personal_questions,
    undecided_entries_are_offered_again_after_restart,
    pairs_omit_invalidated_entries_and_create_no_cache,
];
