//! A seeded mix of all commands that modify a cache, for tests that compare two copies of it.

use fastrand::Rng;

use crate::support::{Client, format_values, generate_vector};

/// Returns `count` random command lines for `key`. Commands that take an id choose it from `ids`.
pub fn generate_commands(key: &str, seed: u64, count: usize, ids: &[i64]) -> Vec<String> {
    let mut rng = Rng::with_seed(seed);
    let generate_command = |_| {
        let (topic, id) = (rng.u64(..400), rng.choice(ids).unwrap_or(&1));
        let vector = format_values(&generate_vector(topic, 16));
        let scope = ["", "SCOPE tenant a", "SCOPE tenant a USER u"][rng.usize(..3)];
        let tag = format!("TAG t{}", rng.u8(..30));
        match rng.u8(..100) {
            0..12 => {
                format!("put {key} 'topic {topic}' grouped {vector} {scope} {tag} GROUP g{}", topic % 40)
            }
            12 => format!("invalidate {key} GROUP g{} {scope}", topic % 40),
            13..17 => format!("feedback {key} SAME 'topic {topic}' 'topic {}' 0.8", rng.u64(..400)),
            17 => format!("pairs {key}"),
            18..45 => format!(
                "put {key} 'topic {topic}' 答案{} {vector} {scope} {tag} COST 3 TICKET now",
                rng.u32(..99)
            ),
            45..50 => format!("put {key} 'topic {topic}' plain {scope}"),
            50..52 => format!("put {key} 'topic {topic}' pinned {vector} {scope} {tag} PIN"),
            52..75 => format!("get {key} 'the topic {topic}' {vector} {scope}"),
            75..85 => format!("fetch {key} 'topic {topic}' {vector} {scope} NOWAIT"),
            85..87 => format!("invalidate {key} {tag} {scope}"),
            87..89 => format!("invalidate {key} QUESTION 'topic {topic}'"),
            89 => format!("invalidate {key} ID {id}"),
            90 => format!("pin {key} {id}"),
            91 => format!("unpin {key} {id}"),
            92 => format!("touch {key} {id} 3"),
            93 => format!("evictcold {key} BELOW 52 COUNT {}", rng.usize(1..50)),
            94 => format!("config {key} max-entries {}", rng.usize(300..500)),
            95..98 => format!("feedback {key} SAME 'topic {topic}' 'the topic {topic}' 0.95 SAMPLED"),
            _ => format!("feedback {key} DIFFERENT 'topic {topic}' 'topics {topic}' 0.94 SAMPLED"),
        }
    };
    (0..count).map(generate_command).collect()
}

/// Runs 1,500 random commands on `key`, then removes the entry limit so that no eviction is pending.
pub fn run_mixed_commands(client: &mut Client, key: &str, seed: u64) {
    for round in 0..3 {
        let ids: Vec<i64> =
            client.scan_entries(key, "PRIVATE").iter().map(|entry| entry.get_field("id").as_int()).collect();
        client.run_pipeline(generate_commands(key, seed * 3 + round, 500, &ids));
    }
    client.run_command(&format!("config {key} max-entries 0"));
    verify_cache(client, key);
}

/// Checks the invariants (debug builds only), and that each entry tagged `t1` is found by its own vector.
pub fn verify_cache(client: &mut Client, key: &str) {
    if cfg!(debug_assertions) {
        client.run_command(&format!("debug {key} CHECK"));
    }
    let entries = client.scan_entries(key, "WITHVECTOR TAG t1");
    for entry in entries.iter().filter(|entry| !entry.get_field("vector").is_nil()) {
        let scope = if entry.get_field("scope").to_items().is_empty() { "" } else { "SCOPE tenant a" };
        let explanation = client.run_with_bytes(
            &format!("explain {key} anything FP32 ? {scope}"),
            &[&entry.get_field("vector").to_bytes()],
        );
        assert_eq!(explanation.get_field("candidates").to_items()[0].get_field("id"), entry.get_field("id"));
    }
}

/// Returns the DEBUG DIGEST-VALUE of `key`, which must exist.
pub fn get_digest(client: &mut Client, key: &str) -> String {
    let digest = client.run_command(&format!("DEBUG DIGEST-VALUE {key}")).to_texts().remove(0);
    assert!(digest.contains(|digit| digit != '0'), "{key} does not exist");
    digest
}
