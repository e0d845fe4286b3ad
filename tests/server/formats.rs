//! Loads the fixtures in `tests/formats`, which has one directory for each released format.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Client, Server, ServerKind, format_values, generate_vector, wait_until};
use crate::traffic::{TrafficSource, Wording};

pub const AOF_OPTIONS: &str = "--appendonly yes --appendfsync always --aof-use-rdb-preamble no";
/// Enough entries for the index to be clustered.
const BULK_ENTRY_COUNT: u64 = 2200;

pub fn get_formats_directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats")
}

pub fn copy_files(source_directory: &Path, target_directory: &Path) {
    fs::create_dir_all(target_directory).unwrap();
    for file in fs::read_dir(source_directory).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), target_directory.join(file.file_name())).unwrap();
    }
}

/// Run `cargo test --test server -- --ignored` once for each new format, and commit the files that it writes.
#[test]
#[ignore = "writes into the source tree"]
fn save_current_format_fixtures() {
    let directory = get_formats_directory().join(semcache::cache::FORMAT.to_string());
    assert!(
        !directory.exists(),
        "{} exists: the fixtures of a released format must not change",
        directory.display()
    );
    // All supported servers can read the files of the oldest one.
    let server = Server::start_with_options(ServerKind::Redis7, AOF_OPTIONS);
    let mut client = server.connect();
    client.run_command("config c ttl 0 names 'Starter, Pro' max-entries 50");
    client.run_command("put c 'How do I reset a password?' link VALUES 2 1 0 EMBEDDER mini TAG login COST 7");
    client.run_command("put c '怎么退货' 七天内 VALUES 2 0 1 SCOPE tenant a USER ann PXAT 9000000000000");
    client.run_command("BGREWRITEAOF");
    wait_until("the AOF rewrite is complete", || client.get_server_field("aof_rewrite_in_progress") == "0");
    let ids = client.run_pipeline(
        ["put c 'return policy' thirty", "put c unpinned a PIN", "put c cold a", "put c brief a PX 1"]
            .map(String::from),
    );
    let ticket = client.run_command("get c promotion WITHINFO").get_field("ticket").to_text();
    client.run_command(&format!("put c ticket {ticket} SHARED"));
    let changes = [
        format!("pin c {}", ids[0].as_int()),
        format!("unpin c {}", ids[1].as_int()),
        format!("evictcold c BELOW 99 ID {}", ids[2].as_int()),
        "invalidate c TAG promo SCOPE tenant a".into(),
        "invalidate emptied ALL".into(),
        "feedback c RESET".into(),
        "feedback c DIFFERENT 'How can I reset a password?' 'How do I reset a password?' 0.99".into(),
    ];
    client.run_pipeline(changes);
    client.run_pipeline(
        (0..20).map(|number| format!("feedback c SAME 'topic {number}' 'the topic {number}' 0.95 SAMPLED")),
    );
    client.run_command("get c 'return policy'");
    std::thread::sleep(2 * semcache::cache::HEAT_SYNC_INTERVAL);
    copy_files(&server.get_directory().join("appendonlydir"), &directory.join("appendonlydir"));
    fs::write(directory.join("cache.dump"), client.run_command("DUMP c").to_bytes()).unwrap();
    client.run_pipeline((0..BULK_ENTRY_COUNT).map(|number| {
        format!("put bulk t{number} {number} {} TTL 0", format_values(&generate_vector(number, 8)))
    }));
    client.run_command("RENAME c saved");
    TrafficSource::new(server.connect()).send_grouped_lookups(300);
    client.run_pipeline(["RENAME c grouped", "RENAME saved c", "SAVE"].map(String::from));
    fs::copy(server.get_directory().join("dump.rdb"), directory.join("dump.rdb")).unwrap();
}

fn assert_fixture_contents(client: &mut Client) {
    assert_eq!(
        (client.get_cache_count("c", "entries"), client.run_command("config c").get_field("names").to_text()),
        (5, "Starter, Pro".into())
    );
    assert_eq!(client.run_command("top c COUNT 1").to_items()[0].get_field("question"), "return policy");
    let hit = client.run_command("get c 'How do I reset the password?' VALUES 2 1 0 EMBEDDER mini WITHINFO");
    assert_eq!(
        (hit.get_field("answer").to_text(), hit.get_field("tags").to_texts()),
        ("link".into(), vec!["login".into()])
    );
    assert_eq!(
        client.run_command("get c 'How can I reset a password?' VALUES 2 1 0 WITHINFO").get_field("reason"),
        "blocked"
    );
    assert_eq!(client.run_command("get c '怎麼退貨？' SCOPE tenant a USER ann"), "七天内");
    assert_eq!(client.run_command("put c 'return policy' other WITHINFO").get_field("reason"), "pinned");
    let ticket = client.run_command("get c ticket").to_text();
    assert!(
        client.run_command(&format!("put c promotion old TAG promo SCOPE tenant a TICKET {ticket}")).is_nil()
    );
}

fn server_loads_every_released_format(server_kind: ServerKind) {
    for format in 1..=semcache::cache::FORMAT {
        let directory = get_formats_directory().join(format.to_string());
        let mut server = Server::new(server_kind, "");
        fs::copy(directory.join("dump.rdb"), server.get_directory().join("dump.rdb")).unwrap();
        server.restart();
        let mut client = server.connect();
        assert_fixture_contents(&mut client);
        assert_eq!(client.get_cache_count("bulk", "entries"), BULK_ENTRY_COUNT as i64);
        for entry in client.scan_entries("bulk", "WITHVECTOR").iter().step_by(50) {
            let explanation = client
                .run_with_bytes("explain bulk anything FP32 ?", &[&entry.get_field("vector").to_bytes()]);
            assert_eq!(
                explanation.get_field("candidates").to_items()[0].get_field("id"),
                entry.get_field("id")
            );
        }
        if format >= 3 {
            let wording = Wording::generate(0, &mut fastrand::Rng::with_seed(9));
            let explanation = client.run_command(&format!("explain grouped {}", wording.format_query()));
            let neighborhood = explanation.get_field("neighborhood");
            assert_eq!(neighborhood.get_field("group"), "g0");
            assert!(neighborhood.get_field("error").as_float() < 0.1);
        }
        client.run_with_bytes("RESTORE c 0 ? REPLACE", &[&fs::read(directory.join("cache.dump")).unwrap()]);
        assert_fixture_contents(&mut client);

        let mut server = Server::new(server_kind, AOF_OPTIONS);
        copy_files(&directory.join("appendonlydir"), &server.get_directory().join("appendonlydir"));
        server.restart();
        assert_fixture_contents(&mut server.connect());
    }
}

test_on_each_server![server_loads_every_released_format];
