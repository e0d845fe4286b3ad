//! Invalid input returns a specific error and changes nothing.

use crate::support::{Server, ServerKind, encode_fp32};

fn invalid_argument_error_names_cause(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("put c 'opening hours' nine VALUES 2 1 0 EMBEDDER mini");
    let digest = client.run_command("DEBUG DIGEST");
    let (long_value, tags) =
        ("x".repeat(1025), (0..65).map(|number| format!("TAG t{number} ")).collect::<String>());
    let pairs = (0..33).map(|number| format!("SCOPE n{number} v ")).collect::<String>();
    let cases = [
        ("get c ''", "question is empty"),
        ("put c ' \u{200b} ' a", "question is empty"),
        ("get c q SIDEWAYS", "unknown argument 'SIDEWAYS'"),
        ("get c q THRESHOLD 1.5", "THRESHOLD must be a number from 0 to 1"),
        ("get c q THRESHOLD nan", "THRESHOLD"),
        ("get c q THRESHOLD 1 THRESHOLD 1", "THRESHOLD is repeated"),
        ("get c q VALUES 2 0 0", "zero"),
        ("put c q a VALUES 2 nan 1", "finite"),
        ("put c q a VALUES 2 1e99 1", "finite"),
        ("get c q VALUES 3 1 2", "VALUES promises 3 numbers, but has 2"),
        ("get c q VALUES 2 1 WITHINFO", "number 2 is 'WITHINFO'"),
        ("get c q VALUES 8193 1", "8192"),
        ("put c q a VALUES 3 1 2 3", "vector has 3 dimensions, but this cache's have 2"),
        (
            "get c q VALUES 2 1 0 EMBEDDER large",
            "EMBEDDER is 'large', but this cache's vectors are from 'mini'",
        ),
        ("get c q EMBEDDER mini", "EMBEDDER needs a vector"),
        ("get c q FP32 abcde", "multiple of 4"),
        ("get c q SCOPE a 1 SCOPE a 1", "SCOPE name 'a' is repeated"),
        ("get c q SCOPE a", "SCOPE lacks a value"),
        ("get c q USER ''", "USER is empty"),
        ("get c q USER a USER b", "USER is repeated"),
        (&format!("get c q SCOPE a {long_value}"), "over 1 KB"),
        (&format!("get c q {pairs}"), "over 32 pairs"),
        (&format!("put c q a TAG {long_value}"), "TAG is over 1 KB"),
        (&format!("put c q a {tags}"), "TAG is given over 64 times"),
        ("put c q a EX 5 PIN", "PIN cannot go with EX"),
        ("put c q a EX 0", "EX must be a whole number"),
        ("put c q a PX 99999999999999999999", "PX must be a whole number"),
        ("put c q a COST -1", "COST"),
        ("put c q", "wrong number of arguments"),
        ("fetch c q WAIT 5 NOWAIT", "NOWAIT cannot go with WAIT"),
        ("invalidate c", "INVALIDATE needs"),
        ("invalidate c ALL TAG a", "ALL cannot go with"),
        ("touch c 1 2 3", "hits lacks a value"),
        ("pin c first", "id must be a whole number"),
        ("scan c start", "cursor"),
        ("evictcold c COUNT 0", "COUNT"),
        ("feedback c MAYBE a b 0.9", "SAME, DIFFERENT or RESET"),
        ("feedback c SAME a b 2", "cosine"),
        ("config c ttl 5 colour red", "unknown setting 'colour'"),
        ("apply c anything", "only for replication"),
        ("get c q 'line\r\n+OK'", "unknown argument 'line\\r\\n+OK'"),
    ];
    for (line, expected_text) in cases {
        let error = client.expect_error(line);
        assert!(error.starts_with("ERR ") && error.contains(expected_text), "{line:.60}: {error}");
    }
    assert_eq!(client.run_command("DEBUG DIGEST"), digest);
}

fn invalid_bytes_error_names_cause_and_creates_no_key(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let doubles: Vec<u8> =
        (1..=64).flat_map(|number| (f64::from(number).sin() / 8.0).to_le_bytes()).collect();
    let cases: [(&str, &[u8], &str); 5] = [
        ("put c ? a", b"caf\xe9", "question is not valid UTF-8"),
        ("put c ? a", &vec![b'a'; (1 << 20) + 1], "question is over 1 MB"),
        ("put c q ?", &vec![0; (16 << 20) + 1], "answer is over 16 MB"),
        ("put c q a FP32 ?", &encode_fp32(&[1.0; 8193]), "8192"),
        ("put c q a FP32 ?", &doubles, "float64"),
    ];
    for (line, bytes, expected_text) in cases {
        let error = client.try_run_with_bytes(line, &[bytes]).unwrap_err();
        assert!(error.replace(',', "").contains(expected_text), "{line}: {error}");
    }
    assert_eq!(client.run_command("DBSIZE").as_int(), 0);
    client.run_with_bytes("put c q a FP32 ?", &[&encode_fp32(&[1.0; 64])]);
    let error = client.try_run_with_bytes("get c q FP32 ?", &[&doubles]).unwrap_err();
    assert!(["128", "64", "float64"].iter().all(|part| error.contains(part)), "{error}");
}

/// Commands that do not create their key, which `?` stands for.
const NON_CREATING_COMMANDS: [&str; 13] = [
    "get ? q",
    "scan ? 0",
    "top ?",
    "info ?",
    "config ?",
    "explain ? q",
    "audit ?",
    "evictcold ?",
    "touch ? 1 1",
    "pin ? 1",
    "unpin ? 1",
    "release ? t",
    "feedback ? RESET",
];

fn commands_accept_missing_key_without_creating_it(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    for line in NON_CREATING_COMMANDS {
        client.run_with_bytes(line, &[b"missing"]);
    }
    assert_eq!(client.run_command("EXISTS missing").as_int(), 0);
}

fn commands_reject_key_of_wrong_type(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("SET other 1");
    for line in NON_CREATING_COMMANDS.iter().chain(&["put ? q a", "fetch ? q", "invalidate ? ALL"]) {
        assert!(client.try_run_with_bytes(line, &[b"other"]).unwrap_err().starts_with("WRONGTYPE"), "{line}");
    }
    if server_kind == ServerKind::Redis8 {
        client.run_command("ARSET array 0 item");
        client.run_command("VADD vectors VALUES 2 1 0 item");
        assert!(
            client.expect_error("get array q").starts_with("WRONGTYPE")
                && client.expect_error("get vectors q").starts_with("WRONGTYPE")
        );
    }
}

fn panic_returns_error_and_is_logged(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("put c q a");
    let error = client.expect_error("debug c PANIC");
    // SEMCACHE.DEBUG exists only in debug builds.
    assert!(error.contains(if cfg!(debug_assertions) { "internal error" } else { "unknown command" }));
    assert_eq!(server.read_log().contains("asked to panic"), cfg!(debug_assertions));
    assert_eq!(client.run_command("get c q"), "a");
}

fn write_before_a_panic_reaches_the_replica(server_kind: ServerKind) {
    let primary = Server::start(server_kind);
    let replica = Server::start_replica(&primary, "");
    let mut client = primary.connect();
    client.run_command("put c q a");
    client.expect_error("debug c CLEAR-AND-PANIC");
    client.run_command("put c later a");
    client.run_command("WAIT 1 0");
    assert_eq!(client.run_command("get c q").is_nil(), cfg!(debug_assertions));
    assert_eq!(client.run_command("DEBUG DIGEST"), replica.connect().run_command("DEBUG DIGEST"));
}

test_on_each_server![
    write_before_a_panic_reaches_the_replica,
    invalid_argument_error_names_cause,
    invalid_bytes_error_names_cause_and_creates_no_key,
    commands_accept_missing_key_without_creating_it,
    commands_reject_key_of_wrong_type,
    panic_returns_error_and_is_logged,
];
