//! Lookups among groups: what a cache learns from the PUTs that follow its misses.

use crate::support::{Server, ServerKind, format_values, wait_until};
use crate::traffic::{TOPIC_COUNT, TrafficSource, Wording, generate_center};
use crate::workload::get_digest;

fn train_cache(server: &Server) -> TrafficSource {
    let mut source = TrafficSource::new(server.connect());
    source.send_grouped_lookups(500);
    source
}

fn cache_learns_to_serve_below_threshold_and_verifies_sample(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut source = train_cache(&server);
    let verified_before = source.client.get_cache_count("c", "misses-verify");
    let counts = source.send_grouped_lookups(1000);
    assert!(counts.right > 700 && counts.wrong == 0, "{counts:?}");
    assert!((5..70).contains(&(source.client.get_cache_count("c", "misses-verify") - verified_before)));
    let info = source.client.run_command("info c");
    assert_eq!(info.get_field("groups").as_int(), TOPIC_COUNT as i64);
    assert!(info.get_field("error-rate").as_float() <= 0.02);

    let wording = source.find_wording(0, None);
    let explanation = source.client.run_command(&format!("explain c {}", wording.format_query()));
    let neighborhood = explanation.get_field("neighborhood");
    assert_eq!(neighborhood.get_field("group"), "g0");
    assert!(neighborhood.get_field("error").as_float() <= neighborhood.get_field("error-limit").as_float());
    assert_eq!(source.look_up(&wording, "THRESHOLD 0.97").get_field("reason"), "no-match");
    assert_eq!(source.look_up(&wording, "SCOPE tenant b").get_field("reason"), "no-match");
    assert_eq!(source.look_up(&wording, "").get_field("id"), explanation.get_field("id"));
}

fn bulk_loads_and_puts_without_group_teach_nothing(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut source = TrafficSource::new(server.connect());
    for index in 0..400 {
        let (topic, ticket) = (index % TOPIC_COUNT, ["", "TICKET now"][index as usize % 2]);
        let put = source.generate_wording(topic).format_put("a", &format!("GROUP g{topic} {ticket}"));
        source.client.run_command(&put);
    }
    source.send_lookups(200, |_| ("a".into(), String::new()));
    assert_eq!(["labels", "misses-verify"].map(|field| source.client.get_cache_count("c", field)), [0, 0]);
}

fn meaningless_groups_do_not_lower_threshold(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    for group_count in [1, 6, u32::MAX] {
        server.connect().run_command("DEL c");
        let (mut source, mut rng) = (TrafficSource::new(server.connect()), fastrand::Rng::with_seed(2));
        let counts = source
            .send_lookups(500, |topic| (format!("a{topic}"), format!("GROUP g{}", rng.u32(..group_count))));
        assert!(counts.right < 25 && counts.wrong == 0, "group_count is {group_count}: {counts:?}");
    }
}

fn evidence_overrules_no_number_negation_or_personal_check(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut source = train_cache(&server);
    let Wording { text, vector, .. } = source.find_wording(1, None);
    // "Problem" can stand for a negation, so this member passes the guard that the nearest one fails.
    let distant_member =
        Wording { text: "there is a problem somewhere".into(), ..source.generate_wording(1) };
    let nearest_member = vector.iter().zip(&distant_member.vector).map(|(a, b)| a + 2.0 * b).collect();
    let nearest_member = Wording { topic: 1, text: text.clone(), vector: nearest_member };
    source
        .client
        .run_pipeline([nearest_member, distant_member].map(|member| member.format_put("a1", "GROUP g1")));
    source.client.run_command("config c personal bypass");
    let cases = [
        (format!("{text} within 90 days"), "number"),
        (format!("not {text}"), "negation"),
        ("怎么修改账户地址".into(), "language"),
        ("Where is my order #48201937?".into(), "personal"),
    ];
    for (asked, expected) in cases {
        let reply =
            source.client.run_command(&format!("get c '{asked}' {} WITHINFO", format_values(&vector)));
        assert_eq!(reply.get_field("reason"), expected, "{asked}");
    }
}

fn cache_stops_serving_after_answers_change(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut source = train_cache(&server);
    let describe_topic = |topic| (format!("new{topic}"), format!("GROUP new{topic}"));
    source.send_lookups(1200, describe_topic);
    let counts = source.send_lookups(500, describe_topic);
    assert!(counts.wrong <= 25, "{counts:?}");
}

fn wrong_hit_suspends_only_its_group(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut source = train_cache(&server);
    let (sampled, unsampled) = (source.find_wording(0, Some("verify")), source.find_wording(0, None));
    source.look_up(&sampled, "");
    source.client.run_command(&sampled.format_put("changed", "GROUP changed"));
    // The calibration changes once in eight labels.
    for _ in 0..8 {
        let wording = source.find_wording(1, Some("verify"));
        source.look_up(&wording, "");
        source.client.run_command(&wording.format_put("a1", "GROUP g1"));
    }
    assert_eq!(source.look_up(&unsampled, "").get_field("reason"), "ambiguous");
    let other_topic = source.find_wording(2, None);
    assert_eq!(source.look_up(&other_topic, "").get_field("answer"), "a2");
}

fn verdict_and_invalidation_apply_to_whole_group(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut source = train_cache(&server);
    let wording = source.find_wording(2, None);
    let stored = source.look_up(&wording, "").get_field("question").to_text();
    source.client.run_command(&format!("feedback c DIFFERENT '{}' '{stored}' 0.9", wording.text));
    assert_eq!(source.look_up(&wording, "").get_field("reason"), "blocked");

    let wording = source.find_wording(3, None);
    source.client.run_command(&format!("invalidate c QUESTION {}", wording.format_query()));
    assert_eq!(source.look_up(&wording, "").get_field("reason"), "no-match");
    assert_eq!(source.client.get_cache_count("c", "groups"), TOPIC_COUNT as i64 - 1);
}

fn alias_ends_when_rival_group_or_setting_changes_decision(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut source = train_cache(&server);
    for uses_rival in [true, false] {
        let wording = source.find_wording(u64::from(uses_rival), None);
        let alias_lookup = format!("get c '{}' WITHINFO", wording.text);
        source.look_up(&wording, "");
        assert_eq!(source.client.run_command(&alias_lookup).get_field("layer"), "alias");
        let rival = Wording { vector: wording.vector.clone(), ..source.generate_wording(0) };
        let change =
            if uses_rival { rival.format_put("b", "GROUP rival") } else { "config c max-error 0".into() };
        source.client.run_command(&change);
        assert_eq!(source.client.run_command(&alias_lookup).get_field("reason"), "no-vector");
    }
}

fn fetch_shares_lease_when_group_would_serve_its_answer(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut source = train_cache(&server);
    let sampled = source.find_wording(4, Some("verify"));
    // Two wordings that score about 0.9 with each other, and under 0.7 with every stored one.
    let [first, second] = [100, 101].map(|seed| {
        let (shared_shift, own_shift) = (generate_center(99), generate_center(seed));
        let mut vector = generate_center(4);
        for (index, component) in vector.iter_mut().enumerate() {
            *component += shared_shift[index] + 0.42 * own_shift[index];
        }
        Wording { vector, ..source.generate_wording(4) }
    });
    let mut fetch =
        |wording: &Wording| source.client.run_command(&format!("fetch c {} NOWAIT", wording.format_query()));
    assert_eq!(fetch(&sampled).get_field("reason"), "verify");
    assert_eq!(fetch(&sampled).get_field("status"), "busy");
    assert_eq!(fetch(&first).get_field("status"), "miss");
    let is_shared = fetch(&second).get_field("status") == "busy";
    source.client.run_command(&first.format_put("a4", "GROUP g4 TICKET now"));
    let reason =
        source.client.run_command(&format!("explain c {}", second.format_query())).get_field("reason");
    assert!(
        is_shared && reason.is_nil() || reason == "verify",
        "is_shared is {is_shared}, reason is {reason:?}"
    );
}

fn replica_and_reloaded_cache_decide_as_primary(server_kind: ServerKind) {
    let mut primary = Server::start_with_options(server_kind, crate::formats::AOF_OPTIONS);
    let replica = Server::start_replica(&primary, "");
    let mut source = train_cache(&primary);
    let (expected_digest, mut replica_client) = (get_digest(&mut source.client, "c"), replica.connect());
    wait_until("the replica has the digest of the primary", || {
        replica_client.run_command("DEBUG DIGEST-VALUE c").to_texts()[0] == expected_digest
    });
    let wording = source.find_wording(5, None);
    let explain = format!("explain c {}", wording.format_query());
    let expected = source.client.run_command(&explain).get_field("neighborhood");
    assert_eq!(replica_client.run_command(&explain).get_field("neighborhood"), expected);

    source.client.run_command("DEBUG RELOAD");
    assert_eq!(source.client.run_command(&explain).get_field("neighborhood"), expected);
    source.client.run_command("BGREWRITEAOF");
    wait_until("the AOF rewrite is complete", || {
        source.client.get_server_field("aof_rewrite_in_progress") == "0"
    });
    primary.restart();
    assert_eq!(get_digest(&mut primary.connect(), "c"), expected_digest);
    assert_eq!(primary.connect().run_command(&explain).get_field("neighborhood"), expected);
}

fn labels_stay_within_budget(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut source = TrafficSource::new(server.connect());
    for (budget, has_labels) in [(100_000, false), (3_000_000, true)] {
        source.client.run_command(&format!("config c max-memory {budget} max-error 0"));
        source.send_grouped_lookups(600);
        assert!(source.client.get_cache_count("c", "memory") <= budget);
        assert_eq!(source.client.get_cache_count("c", "labels") > 0, has_labels);
    }
}

test_on_each_server![
    cache_learns_to_serve_below_threshold_and_verifies_sample,
    bulk_loads_and_puts_without_group_teach_nothing,
    meaningless_groups_do_not_lower_threshold,
    evidence_overrules_no_number_negation_or_personal_check,
    cache_stops_serving_after_answers_change,
    wrong_hit_suspends_only_its_group,
    verdict_and_invalidation_apply_to_whole_group,
    alias_ends_when_rival_group_or_setting_changes_decision,
    fetch_shares_lease_when_group_would_serve_its_answer,
    replica_and_reloaded_cache_decide_as_primary,
    labels_stay_within_budget,
];
