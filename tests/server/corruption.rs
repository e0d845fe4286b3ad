//! RESTORE of payloads that are corrupt or have a newer format.

use fastrand::Rng;

use crate::support::{Server, ServerKind};
use crate::workload;

/// Starts a server whose RESTORE skips its own checksum, so that a corrupt payload reaches the module.
fn start_without_checksum_validation(server_kind: ServerKind) -> Server {
    let server = Server::start(server_kind);
    server.connect().run_command("DEBUG SET-SKIP-CHECKSUM-VALIDATION 1");
    server
}

fn restore_rejects_truncated_or_modified_payload(server_kind: ServerKind) {
    let server = start_without_checksum_validation(server_kind);
    let (mut client, mut rng) = (server.connect(), Rng::with_seed(11));
    client.run_command("CONFIG SET rdbcompression no");
    workload::run_mixed_commands(&mut client, "c", 11);
    let dump = client.run_command("DUMP c").to_bytes();
    let (body, footer) = dump.split_at(dump.len() - 10);
    for round in 0..300 {
        let (mut corrupted, offset) = (body.to_vec(), rng.usize(20..body.len() - 1));
        if round % 2 == 0 {
            corrupted.truncate(offset);
        } else {
            corrupted[offset] ^= rng.u8(1..);
        }
        assert!(
            client.try_run_with_bytes("RESTORE copy 0 ?", &[&[&corrupted, footer].concat()]).is_err(),
            "round {round}"
        );
    }
    assert!(!server.read_log().contains("panicked"));
    client.run_with_bytes("RESTORE copy 0 ?", &[&dump]);
}

fn restore_rejects_newer_format_and_logs_reason(server_kind: ServerKind) {
    let server = start_without_checksum_validation(server_kind);
    let mut client = server.connect();
    client.run_command("put c q a");
    let mut dump = client.run_command("DUMP c").to_bytes();
    // The version is the low bits of the 64-bit type id, which follows two bytes of framing.
    dump[9] += 1;
    assert!(client.try_run_with_bytes("RESTORE copy 0 ?", &[&dump]).is_err());
    assert!(server.read_log().contains("load a newer semcache"));
}

test_on_each_server![
    restore_rejects_truncated_or_modified_payload,
    restore_rejects_newer_format_and_logs_reason
];
