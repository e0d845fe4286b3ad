//! The fence: an answer whose generation started before an invalidation is not stored after it.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use fastrand::Rng;

use crate::support::{Client, Server, ServerKind, format_values, wait_until};

fn get_ticket_argument(client: &mut Client, query: &str) -> String {
    format!("TICKET {}", client.run_command(&format!("get c {query} WITHINFO")).get_field("ticket").to_text())
}

fn is_put_stale(client: &mut Client, put_arguments: &str) -> bool {
    client
        .run_command(&format!("put c {put_arguments} WITHINFO"))
        .find_field("reason")
        .is_some_and(|reason| reason == "stale")
}

fn put_is_stale_only_after_covering_invalidation(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let cases = [
        ("invalidate c TAG promo", true),
        ("invalidate c TAG other", false),
        ("invalidate c TAG promo SCOPE tenant a", true),
        ("invalidate c TAG promo SCOPE tenant b", false),
        ("invalidate c SCOPE tenant a", true),
        ("invalidate c QUESTION 'Promo rules?'", true),
        ("invalidate c QUESTION shipping", false),
        ("invalidate c ALL", true),
        ("put c 'promo rules' newer SCOPE tenant a TICKET now", true),
        ("put c shipping other", false),
    ];
    for (intervening_command, should_be_stale) in cases {
        for (with_ticket, key_exists) in [(true, true), (true, false), (false, true), (false, false)] {
            client.run_command("DEL c");
            if key_exists {
                client.run_command("config c ttl 100");
            }
            let ticket =
                with_ticket.then_some(get_ticket_argument(&mut client, "'promo rules' SCOPE tenant a"));
            client.run_command(intervening_command);
            let put_arguments =
                format!("'promo rules' a TAG promo SCOPE tenant a {}", ticket.unwrap_or_default());
            assert_eq!(
                is_put_stale(&mut client, &put_arguments),
                should_be_stale,
                "{intervening_command}, with_ticket={with_ticket}, key_exists={key_exists}"
            );
            assert_eq!(
                is_put_stale(&mut client, &put_arguments),
                with_ticket,
                "a repeated PUT is stale only with a ticket, because the first PUT clears the miss record"
            );
        }
    }
    assert!(is_put_stale(&mut client, "q a TICKET nonsense"));
}

fn fence_survives_restart_with_bounded_memory(server_kind: ServerKind) {
    let mut server = Server::start_with_options(server_kind, "--appendonly yes --appendfsync always");
    let mut client = server.connect();
    client.run_command("config c ttl 100");
    let (covered_ticket, uncovered_ticket) =
        (get_ticket_argument(&mut client, "covered"), get_ticket_argument(&mut client, "free"));
    client.run_command("invalidate c TAG promo");
    client.run_pipeline((0..1000).map(|number| format!("invalidate c TAG t{}", number % 3)));
    assert!(client.get_cache_count("c", "memory") < 64 << 10);
    server.restart();
    let mut client = server.connect();
    assert!(is_put_stale(&mut client, &format!("covered a TAG promo {covered_ticket}")));
    assert!(!is_put_stale(&mut client, &format!("free a TAG calm {uncovered_ticket}")));
}

fn put_declines_ticket_from_lost_writes(server_kind: ServerKind) {
    let mut server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("put c saved a");
    client.run_command("SAVE");
    client.run_command("put c unsaved a");
    let lost_ticket = get_ticket_argument(&mut client, "q");
    server.restart();
    let mut client = server.connect();
    client.run_command("put c later a");
    assert!(is_put_stale(&mut client, &format!("q a {lost_ticket}")));
}

fn put_without_ticket_is_fenced_after_miss_record_eviction(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("config c lease 600000");
    client.run_command("get c q");
    let miss_script = "for n = 1, 120000 do redis.call('SEMCACHE.GET', KEYS[1], 'topic ' .. n) end";
    client.run_with_bytes("EVAL ? 1 c", &[miss_script.as_bytes()]);
    assert!(!is_put_stale(&mut client, "unrelated a TAG promo"));
    client.run_command("invalidate c TAG promo");
    assert!(is_put_stale(&mut client, "q a TAG promo"));
    assert!(!is_put_stale(&mut client, "q a TAG promo TICKET now"));
    client.run_command("invalidate quiet TAG promo");
    client.run_command("put quiet q a TAG promo").as_int();
}

fn refresh_inherits_tags_of_removed_entry(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("config c refresh-ahead 1");
    for (intervening_command, should_be_stale) in
        [("evictcold c BELOW 101", false), ("invalidate c TAG promo", true)]
    {
        client.run_command("put c rules old TAG promo VALUES 2 1 0 TICKET now");
        let ticket = client.run_command("fetch c rules").get_field("ticket").to_text();
        assert_eq!(client.run_command("fetch c rules").get_field("refresh").as_int(), 0);
        client.run_command(intervening_command);
        assert_eq!(
            is_put_stale(&mut client, &format!("rules new TAG extra TICKET {ticket}")),
            should_be_stale
        );
        if !should_be_stale {
            assert_eq!(
                client.run_command("get c 'the rules' VALUES 2 1 0 WITHINFO").get_field("tags").to_texts(),
                ["extra", "promo"]
            );
        }
    }
}

fn fetch_grants_one_refresh_and_none_for_fixed_deadline(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("config c refresh-ahead 1");
    client.run_command("put c rules due TICKET now");
    let get_refresh_delay =
        |client: &mut Client| client.run_command("get c rules WITHINFO").get_field("refresh-in").as_int();
    assert_eq!(
        (
            get_refresh_delay(&mut client),
            client.run_command("fetch c rules").get_field("refresh").as_int(),
            get_refresh_delay(&mut client)
        ),
        (0, 1, -1)
    );
    client.run_command("put c rules fixed EX 100 TICKET now");
    assert_eq!(client.run_command("fetch c rules").get_field("refresh").as_int(), 0);
}

fn replica_ticket_is_valid_after_failover(server_kind: ServerKind) {
    let mut primary = Server::start(server_kind);
    let replica = Server::start_replica(&primary, "");
    let (mut primary_client, mut replica_client) = (primary.connect(), replica.connect());
    assert!(is_put_stale(
        &mut primary_client,
        &format!("first a {}", get_ticket_argument(&mut replica_client, "first"))
    ));
    wait_until("the replica has the cache", || replica_client.run_command("EXISTS c").as_int() == 1);
    let (covered_ticket, uncovered_ticket) = (
        get_ticket_argument(&mut replica_client, "covered"),
        get_ticket_argument(&mut primary_client, "free"),
    );
    primary_client.run_command("invalidate c TAG promo");
    assert_eq!(primary_client.run_command("WAIT 1 0").as_int(), 1);
    primary.kill();
    replica_client.run_command("REPLICAOF NO ONE");
    assert!(is_put_stale(&mut replica_client, &format!("covered a TAG promo {covered_ticket}")));
    assert!(!is_put_stale(&mut replica_client, &format!("free a {uncovered_ticket}")));
}

const TOPIC_COUNT: usize = 6;

/// State that the threads of the randomized test share. Each topic has one tenant, tag and vector. An answer
/// is the value of `logical_clock` when its generation started.
#[derive(Default)]
struct StalenessTracker {
    logical_clock: AtomicU64,
    /// For each topic, the value of `logical_clock` just before its last completed invalidation was sent.
    invalidation_times: Mutex<[u64; TOPIC_COUNT]>,
    hit_count: AtomicU64,
    stale_hit_count: AtomicU64,
}

impl StalenessTracker {
    fn run_lookup(&self, client: &mut Client, rng: &mut Rng, uses_ticket: bool) {
        let topic = rng.usize(..TOPIC_COUNT);
        let vector: Vec<f32> = (0..TOPIC_COUNT).map(|axis| f32::from(axis == topic)).collect();
        let context = format!("{} SCOPE tenant {}", format_values(&vector), topic % 2);
        let (command_name, question_prefix) =
            (["get", "fetch"][rng.usize(..2)], ["topic", "the topic"][rng.usize(..2)]);
        let last_invalidation_time = self.invalidation_times.lock().unwrap()[topic];
        let reply =
            client.run_command(&format!("{command_name} c '{question_prefix} {topic}' {context} WITHINFO"));
        if reply.get_field("status") == "hit" {
            self.hit_count.fetch_add(1, SeqCst);
            self.stale_hit_count.fetch_add(
                u64::from((reply.get_field("answer").as_float() as u64) < last_invalidation_time),
                SeqCst,
            );
        }
        if let Some(ticket) = reply.find_field("ticket") {
            let start_time = self.logical_clock.fetch_add(1, SeqCst);
            thread::sleep(Duration::from_micros(rng.u64(..3000)));
            let ticket_argument = if uses_ticket { ticket.to_text() } else { "now".into() };
            // A refresh passes no tag, so the fence must use the inherited one.
            let tag = if reply.get_field("status") == "hit" {
                String::new()
            } else {
                format!("TAG t{}", topic % 3)
            };
            client.run_command(&format!(
                "put c 'topic {topic}' {start_time} {context} {tag} TICKET {ticket_argument}"
            ));
            client.run_command(&format!("release c {}", ticket.to_text()));
        }
    }

    fn run_invalidation(&self, client: &mut Client, rng: &mut Rng) {
        let topic = rng.usize(..TOPIC_COUNT);
        let (tag, tenant) = (format!("TAG t{}", topic % 3), format!("SCOPE tenant {}", topic % 2));
        let id = client
            .run_command(&format!("get c 'topic {topic}' {tenant} WITHINFO"))
            .find_field("id")
            .map_or(0, |id| id.as_int());
        let (line, modulus) = match rng.u8(..7) {
            0 => (format!("invalidate c {tag}"), 3),
            1 => (format!("invalidate c {tenant}"), 2),
            2 => (format!("invalidate c {tag} {tenant}"), TOPIC_COUNT),
            3 => (format!("invalidate c QUESTION 'topic {topic}'"), TOPIC_COUNT),
            4 => (format!("invalidate c ID {id}"), TOPIC_COUNT),
            5 => ("invalidate c ALL".into(), 1),
            _ => ("DEL c".into(), 1),
        };
        let send_time = self.logical_clock.fetch_add(1, SeqCst);
        // Invalidating a replaced id, or deleting a missing key, has no effect.
        if client.run_command(&line).as_int() > 0 || !(line.contains("ID") || line.starts_with("DEL")) {
            let mut invalidation_times = self.invalidation_times.lock().unwrap();
            (topic % modulus..TOPIC_COUNT)
                .step_by(modulus)
                .for_each(|covered_topic| invalidation_times[covered_topic] = send_time);
        }
    }
}

fn count_stale_hits(server: &Server, uses_ticket: bool) -> u64 {
    let tracker = StalenessTracker::default();
    server.connect().run_command("FLUSHALL");
    thread::scope(|threads| {
        let spawn_reader = |seed| {
            let (mut client, mut rng, tracker) = (server.connect(), Rng::with_seed(seed), &tracker);
            threads
                .spawn(move || (0..400).for_each(|_| tracker.run_lookup(&mut client, &mut rng, uses_ticket)))
        };
        let readers: Vec<_> = (0..6).map(spawn_reader).collect();
        let (mut client, mut rng) = (server.connect(), Rng::with_seed(99));
        while !readers.iter().all(|reader| reader.is_finished()) {
            tracker.run_invalidation(&mut client, &mut rng);
            thread::sleep(Duration::from_micros(rng.u64(..6000)));
        }
    });
    assert!(tracker.hit_count.into_inner() > 100);
    tracker.stale_hit_count.into_inner()
}

fn tickets_prevent_stale_hits_under_concurrent_invalidation(server_kind: ServerKind) {
    let server = Server::start_with_options(server_kind, "--semcache.refresh-ahead 1");
    assert_eq!(count_stale_hits(&server, true), 0);
    assert!(count_stale_hits(&server, false) > 0);
}

test_on_each_server![
    put_is_stale_only_after_covering_invalidation,
    fence_survives_restart_with_bounded_memory,
    put_declines_ticket_from_lost_writes,
    put_without_ticket_is_fenced_after_miss_record_eviction,
    refresh_inherits_tags_of_removed_entry,
    fetch_grants_one_refresh_and_none_for_fixed_deadline,
    replica_ticket_is_valid_after_failover,
    tickets_prevent_stale_hits_under_concurrent_invalidation,
];
