//! Redis Cluster with three primaries, three replicas and an unmodified cluster client.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use redis::cluster::{ClusterClient, ClusterConnection};

use crate::support::{Client, Server, ServerKind, wait_until};
use crate::workload::{self, get_digest};

/// Node `n + 3` is the replica of node `n`. These keys are on nodes 0, 1 and 2.
const KEYS: [&str; 3] = ["b", "c", "a"];

fn start_cluster(server_kind: ServerKind) -> Vec<Server> {
    let options = "--cluster-enabled yes --cluster-node-timeout 2000 --cluster-replica-validity-factor 0";
    let nodes: Vec<Server> = (0..6).map(|_| Server::start_with_options(server_kind, options)).collect();
    let mut clients: Vec<Client> = nodes.iter().map(Server::connect).collect();
    let bus_port = clients[0].run_command("CONFIG GET cluster-port").get_field("cluster-port").to_text();
    for (index, client) in clients.iter_mut().enumerate() {
        client.run_command(&format!("CLUSTER SET-CONFIG-EPOCH {}", index + 1));
        if index < 3 {
            client.run_command(&format!(
                "CLUSTER ADDSLOTSRANGE {} {}",
                index * 16384 / 3,
                (index + 1) * 16384 / 3 - 1
            ));
        }
        client.run_command(&format!("CLUSTER MEET 127.0.0.1 {} {bus_port}", nodes[0].port));
    }
    for index in 0..3 {
        let replicate_command = format!("CLUSTER REPLICATE {}", get_node_id(&nodes[index]));
        wait_until("the replica knows its primary", || {
            clients[index + 3].try_run_command(&replicate_command).is_ok()
        });
    }
    for (index, client) in clients.iter_mut().enumerate() {
        wait_until("the cluster has formed", || {
            client.run_command("CLUSTER INFO").to_text().contains("cluster_state:ok")
                && client.run_command("CLUSTER NODES").to_text().matches("slave").count() == 3
                && (index < 3 || client.get_server_field("master_link_status") == "up")
        });
    }
    nodes
}

fn get_node_id(node: &Server) -> String {
    node.connect().run_command("CLUSTER MYID").to_text()
}

fn connect_cluster(ports: &[u16]) -> redis::RedisResult<ClusterConnection> {
    ClusterClient::new(ports.iter().map(|port| format!("redis://127.0.0.1:{port}")))?.get_connection()
}

/// Stores an entry, and returns whether WAIT confirmed its replication.
fn put_confirmed(cluster: &mut ClusterConnection, key: &str, number: usize) -> bool {
    let mut pipeline = redis::pipe();
    pipeline
        .cmd("SEMCACHE.PUT")
        .arg(key)
        .arg(format!("topic {number}"))
        .arg(number)
        .arg(&["VALUES", "2", "1"])
        .arg(number);
    // A pipeline is sent to one node, so WAIT counts that node's replicas.
    pipeline.cmd("WAIT").arg(1).arg(500);
    let replies = redis::ConnectionLike::req_packed_commands(cluster, &pipeline.get_packed_pipeline(), 0, 2);
    matches!(replies.as_deref(), Ok([redis::Value::Int(_), redis::Value::Int(1)]))
}

fn migrate_key(key: &str, source_node: &Server, target_node: &Server) {
    let (mut source, mut target) = (source_node.connect(), target_node.connect());
    let slot = source.run_command(&format!("CLUSTER KEYSLOT {key}")).as_int();
    target.run_command(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", get_node_id(source_node)));
    source.run_command(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", get_node_id(target_node)));
    source.run_command(&format!("MIGRATE 127.0.0.1 {} {key} 0 20000", target_node.port));
    for client in [&mut target, &mut source] {
        client.run_command(&format!("CLUSTER SETSLOT {slot} NODE {}", get_node_id(target_node)));
    }
}

fn cluster_keeps_confirmed_writes_after_migration_and_failover(server_kind: ServerKind) {
    let mut nodes = start_cluster(server_kind);
    let ports: Vec<u16> = nodes.iter().map(|node| node.port).collect();
    let (confirmed, is_done) = (Mutex::new(Vec::new()), AtomicBool::new(false));
    let wait_for_writes = || {
        let start_index = confirmed.lock().unwrap().len();
        let count_writes = |key| {
            confirmed.lock().unwrap()[start_index..].iter().filter(|&&number| KEYS[number % 3] == key).count()
        };
        wait_until("writes to the first two keys are confirmed", || {
            count_writes(KEYS[0]) > 20 && count_writes(KEYS[1]) > 20
        });
    };
    thread::scope(|threads| {
        threads.spawn(|| {
            let mut cluster = connect_cluster(&ports).unwrap();
            for number in (0..200_000).take_while(|_| !is_done.load(SeqCst)) {
                if put_confirmed(&mut cluster, KEYS[number % 3], number) {
                    confirmed.lock().unwrap().push(number);
                } else if let Ok(new_connection) = connect_cluster(&ports) {
                    cluster = new_connection;
                }
            }
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            wait_for_writes();
            migrate_key(KEYS[0], &nodes[0], &nodes[1]);
            wait_for_writes();
            nodes[1].kill();
            wait_until("the replica is promoted", || nodes[4].connect().get_server_field("role") == "master");
        }));
        is_done.store(true, SeqCst);
        outcome.unwrap();
    });
    // The other nodes learn of the promotion later. A client that reads its slot map from one of them before
    // then keeps retrying the dead primary, since a connection error does not make it reload the map.
    let promoted_id = get_node_id(&nodes[4]);
    for mut client in [0, 2, 3, 5].map(|index| nodes[index].connect()) {
        wait_until("every node routes to the promoted replica", || {
            let is_promoted = |line: &str| line.starts_with(&promoted_id) && line.contains("master");
            client.run_command("CLUSTER NODES").to_text().lines().any(is_promoted)
        });
    }
    let mut cluster = connect_cluster(&ports).unwrap();
    for number in confirmed.into_inner().unwrap() {
        let mut answer = None;
        wait_until("GET succeeds", || {
            let reply = redis::cmd("SEMCACHE.GET")
                .arg(KEYS[number % 3])
                .arg(format!("topic {number}"))
                .query(&mut cluster);
            reply.map(|value| answer = value).is_ok()
        });
        assert_eq!(answer, Some(number));
    }
}

fn invalidation_message_reaches_other_shards(server_kind: ServerKind) {
    let nodes = start_cluster(server_kind);
    let mut client = nodes[0].connect();
    let mut remote_subscriber = nodes[5].connect().subscribe_pattern("__semcache__:b");
    let id = client.run_command("put b q a TAG t").to_text();
    client.run_command("invalidate b TAG t");
    while remote_subscriber.receive_message() != format!("ids {id}") {}
}

fn key_migration_unblocks_waiters_and_keeps_tickets(server_kind: ServerKind) {
    let nodes = start_cluster(server_kind);
    let (mut client, mut waiter) = (nodes[0].connect(), nodes[0].connect());
    client.run_command("put b existing a");

    let ticket = client.run_command("fetch b q").get_field("ticket").to_text();
    waiter.send_command("fetch b q WAIT 60000", &[]);
    wait_until("the waiter is blocked", || client.get_server_count("semcache_waiters") == 1);
    migrate_key("b", &nodes[0], &nodes[1]);
    assert_eq!(waiter.receive_reply().get_field("status"), "busy");
    assert_eq!(client.run_command("DBSIZE").as_int(), 0);
    nodes[1].connect().run_command(&format!("put b q a TICKET {ticket}")).as_int();
}

fn slot_migration_keeps_concurrent_writes(server_kind: ServerKind) {
    let nodes = start_cluster(server_kind);
    // Redis 8 and Valkey 9 can also migrate a slot atomically, with different commands.
    let (mut source, mut target) = (nodes[1].connect(), nodes[2].connect());
    workload::run_mixed_commands(&mut source, "c", 10);
    let slot = source.run_command("CLUSTER KEYSLOT c").as_int();
    match server_kind {
        ServerKind::Redis7 => migrate_key("c", &nodes[1], &nodes[2]),
        ServerKind::Redis8 => _ = target.run_command(&format!("CLUSTER MIGRATION IMPORT {slot} {slot}")),
        ServerKind::Valkey9 => {
            _ = source.run_command(&format!(
                "CLUSTER MIGRATESLOTS SLOTSRANGE {slot} {slot} NODE {}",
                get_node_id(&nodes[2])
            ))
        }
    }
    let stored_count = (0..100_000)
        .take_while(|number| source.try_run_command(&format!("put c 'late {number}' a")).is_ok())
        .count();
    wait_until("the slot has moved", || target.try_run_command("info c").is_ok());
    assert!(
        target
            .run_pipeline((0..stored_count).map(|number| format!("get c 'late {number}'")))
            .iter()
            .all(|answer| *answer == "a")
    );
    workload::verify_cache(&mut target, "c");
    let mut replica = nodes[5].connect();
    wait_until("the target's replica has the same digest", || {
        replica.run_command("DBSIZE").as_int() == 1
            && get_digest(&mut replica, "c") == get_digest(&mut target, "c")
    });
}

test_on_each_server![
    cluster_keeps_confirmed_writes_after_migration_and_failover,
    invalidation_message_reaches_other_shards,
    key_migration_unblocks_waiters_and_keeps_tickets,
    slot_migration_keeps_concurrent_writes,
];
