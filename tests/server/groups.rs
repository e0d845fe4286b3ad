//! Answer groups as stored data: PUT, INVALIDATE, the fence, and the verdicts that join and separate them.

use crate::support::{Client, Server, ServerKind};

fn get_group(client: &mut Client, question: &str) -> Option<String> {
    let group = client.run_command(&format!("get c '{question}' WITHINFO")).get_field("group");
    (!group.is_nil()).then(|| group.to_text())
}

fn put_members(client: &mut Client, group: &str, count: usize) {
    client.run_pipeline((0..count).map(|number| format!("put c '{group} {number}' a GROUP {group}")));
}

fn replies_report_group_and_replacement_keeps_it(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("put c 'return policy' a VALUES 2 1 0 GROUP returns");
    client.run_command("put c 'return policy' a GROUP returns SCOPE tenant b");
    client.run_command("put c 'opening hours' a");
    client.run_command("put c 'return policy' newer");
    assert_eq!(get_group(&mut client, "return policy").as_deref(), Some("returns"));
    assert_eq!(get_group(&mut client, "opening hours"), None);
    let explanation = client.run_command("explain c 'the return policy' VALUES 2 1 0");
    assert_eq!(explanation.get_field("candidates").to_items()[0].get_field("group"), "returns");
    let entries = client.scan_entries("c", "");
    assert_eq!(entries.iter().filter(|entry| entry.get_field("group") == "returns").count(), 2);
    assert_eq!(["groups", "grouped-entries"].map(|field| client.get_cache_count("c", field)), [2, 2]);
    assert_eq!(client.expect_error("put c q a GROUP ''"), "ERR GROUP is empty");
}

fn invalidate_removes_groups_and_fences_their_answers(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("put c other a");
    let empty_bytes = client.get_cache_count("c", "memory");
    ["x", "y", "z"].into_iter().for_each(|group| put_members(&mut client, group, 2));
    assert!(client.get_cache_count("c", "memory") > empty_bytes);
    client.run_command("put c tagged a GROUP z TAG promo");
    let ticket = client.run_command("get c late WITHINFO").get_field("ticket").to_text();
    assert_eq!(client.run_command("invalidate c GROUP x GROUP y").as_int(), 4);
    assert_eq!(client.run_command("invalidate c GROUP z TAG promo").as_int(), 1);
    assert_eq!(client.get_cache_count("c", "groups"), 1);
    for (options, is_stale) in [("GROUP y", true), ("GROUP z TAG promo", true), ("GROUP z", false)] {
        let reply = client.run_command(&format!("put c late a {options} TICKET {ticket}"));
        assert_eq!(reply.is_nil(), is_stale, "{options}");
    }
}

fn same_verdict_makes_pair_hit_below_threshold(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("put c 退款一般几天到账 三天 VALUES 2 1 0");
    for (asked, vector) in [("下单后多久能退款到账", "0.86 0.51"), ("退款的时效说明", "0.4 0.92")]
    {
        let lookup = format!("get c {asked} VALUES 2 {vector}");
        assert!(client.run_command(&lookup).is_nil());
        client.run_command(&format!("feedback c SAME {asked} 退款一般几天到账 0.86"));
        assert!(client.run_command(&format!("{lookup} THRESHOLD 0.9")).is_nil());
        assert!(client.run_command(&format!("{lookup} SCOPE tenant b")).is_nil());
        assert_eq!(client.run_command(&lookup), "三天");
        assert_eq!(client.run_command(&format!("get c {asked}")), "三天");
        client.run_command(&format!("feedback c DIFFERENT {asked} 退款一般几天到账 0.86"));
        assert!(client.run_command(&lookup).is_nil());
    }
}

fn same_verdict_overrules_no_number_negation_or_language(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let stored = "Can I return shoes within 30 days?";
    client.run_command(&format!("put c '{stored}' yes VALUES 2 1 0"));
    for asked in
        ["Can I return shoes within 90 days?", "Can I not return shoes within 30 days?", "30天内可以退鞋吗"]
    {
        client.run_command(&format!("feedback c SAME '{asked}' '{stored}' 0.99"));
        assert!(client.run_command(&format!("get c '{asked}' VALUES 2 1 0.1")).is_nil(), "{asked}");
    }
}

fn verdicts_join_and_separate_entries(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_pipeline(["first", "second", "third"].map(|question| format!("put c {question}-topic a")));
    client.run_pipeline(["first", "second"].map(|question| format!("put c {question}-topic a USER u")));
    client.run_command("feedback c SAME first-topic second-topic 0.8");
    client.run_command("feedback c SAME third-topic second-topic 0.8");
    let group = get_group(&mut client, "first-topic").unwrap();
    assert_eq!(get_group(&mut client, "third-topic"), Some(group.clone()));
    assert_eq!(client.get_cache_count("c", "grouped-entries"), 3);
    client.run_command("feedback c DIFFERENT third-topic first-topic 0.8");
    assert_eq!(client.run_command(&format!("invalidate c GROUP {group}")).as_int(), 2);
    assert_eq!(client.run_command("get c third-topic"), "a");
}

fn large_groups_join_only_on_repeated_verdicts(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    put_members(&mut client, "x", 10);
    put_members(&mut client, "y", 12);
    let verdicts = [(0, 0), (0, 0), (0, 1), (0, 2), (1, 1)];
    client.run_pipeline(verdicts.map(|(a, b)| format!("feedback c SAME 'x {a}' 'y {b}' 0.8")));
    assert_eq!(client.get_cache_count("c", "groups"), 2);
    client.run_command("feedback c SAME 'x 2' 'y 2' 0.8");
    assert_eq!((client.get_cache_count("c", "groups"), get_group(&mut client, "x 9")), (1, Some("y".into())));
    // The application still reaches its entries by the name that it gave.
    assert_eq!(client.run_command("invalidate c GROUP x").as_int(), 10);
}

fn lookup_between_two_groups_misses_without_labels(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("put c 'What is the return policy?' a VALUES 2 1 0.3 GROUP x");
    client.run_command("put c 'Tell me the return policy' b VALUES 2 1 -0.3 GROUP y");
    let reply = client.run_command("get c 'the return policy, please' VALUES 2 1 0 WITHINFO");
    assert_eq!(reply.get_field("reason"), "ambiguous");
    assert_eq!(client.run_command("get c 'the return policy, please' VALUES 2 1 0.25"), "a");
}

test_on_each_server![
    replies_report_group_and_replacement_keeps_it,
    invalidate_removes_groups_and_fences_their_answers,
    same_verdict_makes_pair_hit_below_threshold,
    same_verdict_overrules_no_number_negation_or_language,
    verdicts_join_and_separate_entries,
    large_groups_join_only_on_repeated_verdicts,
    lookup_between_two_groups_misses_without_labels,
];
