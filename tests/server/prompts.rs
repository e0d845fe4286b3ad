//! Templated prompts, and questions that the embedder cannot represent.

use crate::support::{Client, Server, ServerKind};

/// Has a cosine of 0.97 with `VALUES 2 1 0`.
const NEAR_VECTOR: &str = "VALUES 2 0.97 0.243";

fn get_miss_reason(client: &mut Client, question: &str, vector: &str) -> String {
    client
        .run_with_bytes(&format!("get cache ? {vector} WITHINFO"), &[question.as_bytes()])
        .get_field("reason")
        .to_text()
}

fn get_reports_miss_reason(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let context = "Context: Dogs stay free. Cats need a carrier.\nQuestion: What about";
    let long_prefix = "这个套餐适合经常出差的商务人士使用".repeat(12);
    for (stored, query, vector, expected_reason) in [
        (&*format!("{context} dogs?"), &*format!("{context} cats?"), NEAR_VECTOR, "template"),
        (r"What does \w match?", r"What does \W match?", "VALUES 2 1 0", "template"),
        ("How do I pay?", "怎么付款", NEAR_VECTOR, "language"),
        ("发票怎么开", "运费怎么算", "VALUES 2 1 0", "unreadable"),
        ("ส่งฟรีไหม", "คืนสินค้าอย่างไร", "VALUES 2 1 0", "unreadable"),
        ("How do I rename a folder?", "How do I rename a playlist?", NEAR_VECTOR, "word"),
        (
            &format!("{long_prefix}，包含漫游吗"),
            &format!("{long_prefix}，含漫游吗"),
            "VALUES 2 1 0",
            "too-long",
        ),
    ] {
        client.run_command("DEL cache");
        client.run_with_bytes("put cache ? answer VALUES 2 1 0 SHARED", &[stored.as_bytes()]).as_int();
        assert_eq!(get_miss_reason(&mut client, query, vector), expected_reason, "{query}");
        assert_eq!(client.get_cache_count("cache", &format!("misses-{expected_reason}")), 1);
        assert_eq!(client.run_with_bytes("get cache ?", &[stored.as_bytes()]), "answer");
    }
}

fn case_variants_of_code_have_their_own_entries(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let questions = ["Base64 encode this: abc", "Base64 encode this: ABC", "Base64 encode this:  abc"];
    for question in questions {
        client.run_command(&format!("put cache '{question}' 'for {question}'")).as_int();
    }
    for question in questions {
        assert_eq!(
            client.run_command(&format!("get cache '{question}'")).to_text(),
            format!("for {question}")
        );
    }
    assert_eq!(client.run_command("invalidate cache QUESTION 'base64 encode this: abc'").as_int(), 3);
}

fn unrelated_neighbor_marks_the_vector_unreadable(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("put cache 把退货地址发给我 address VALUES 2 1 0 SHARED");
    assert_eq!(client.run_command(&format!("get cache 退货要寄到什么地址 {NEAR_VECTOR}")), "address");
    client.run_command("put cache 会员积分有效期多长 points VALUES 2 1 -0.05 SHARED");
    assert_eq!(get_miss_reason(&mut client, "退货应该寄到什么地址", NEAR_VECTOR), "unreadable");
}

fn repeated_vector_collisions_make_non_latin_questions_exact_only(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("put cache 发票怎么开 invoice VALUES 2 1 0");
    client.run_command("put cache 'How do I pay?' payment VALUES 2 0 1");
    assert_eq!(client.run_command(&format!("get cache 发票如何开 {NEAR_VECTOR}")), "invoice");
    for question in ["运费怎么算", "密码怎么改", "会员怎么退", "积分怎么换"] {
        assert_eq!(get_miss_reason(&mut client, question, "VALUES 2 1 0"), "unreadable");
    }
    assert_eq!(get_miss_reason(&mut client, "发票如何开", NEAR_VECTOR), "unreadable");
    assert_eq!(client.run_command("get cache 发票怎么开"), "invoice");
    assert_eq!(client.run_command("get cache 'How can I pay?' VALUES 2 0.1 1"), "payment");
}

fn waiter_does_not_share_the_lease_of_another_payload(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    for payload in ["good morning", "good morning to you"] {
        let reply = client
            .run_command(&format!("fetch cache 'Translate into French: {payload}' VALUES 2 1 0 NOWAIT"));
        assert_eq!(reply.get_field("status"), "miss");
    }
}

fn same_verdict_overrules_only_the_word_guard(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let (stored, query) = ("How do I rename a board?", "How do I rename a project?");
    client.run_command(&format!("put cache '{stored}' answer VALUES 2 1 0"));
    assert_eq!(get_miss_reason(&mut client, query, NEAR_VECTOR), "word");
    client.run_command(&format!("feedback cache SAME '{query}' '{stored}' 0.97"));
    client.run_command("DEBUG RELOAD");
    assert_eq!(client.run_command(&format!("get cache '{query}' {NEAR_VECTOR}")), "answer");
    client.run_command(&format!("feedback cache DIFFERENT '{query}' '{stored}' 0.97"));
    assert_eq!(get_miss_reason(&mut client, query, NEAR_VECTOR), "blocked");

    client.run_command(&format!("feedback cache SAME 怎么重命名看板 '{stored}' 0.97"));
    assert_eq!(get_miss_reason(&mut client, "怎么重命名看板", NEAR_VECTOR), "language");
}

fn personal_answer_is_declined_outside_a_user_scope(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let put = "put cache 'points balance' 'You have 1,240 points'";
    assert_eq!(client.run_command(&format!("{put} WITHINFO")).get_field("reason"), "personal");
    client.run_command(&format!("{put} USER ann")).as_int();
    client.run_command(&format!("{put} SHARED")).as_int();
    client
        .run_command("put cache 'How do I earn points?' 'You earn one point for each dollar that you spend.'")
        .as_int();
}

test_on_each_server![
    get_reports_miss_reason,
    case_variants_of_code_have_their_own_entries,
    unrelated_neighbor_marks_the_vector_unreadable,
    repeated_vector_collisions_make_non_latin_questions_exact_only,
    waiter_does_not_share_the_lease_of_another_payload,
    same_verdict_overrules_only_the_word_guard,
    personal_answer_is_declined_outside_a_user_scope,
];
