//! Heat, and the commands TOUCH, TOP and EVICTCOLD.

use crate::support::{Server, ServerKind, wait_until};

fn heat_increases_with_hits_up_to_maximum(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_command("config c heat-decay 1");
    let id = client.run_command("put c q a COST 10").as_int();
    assert_eq!(client.scan_entries("c", "")[0].get_field("heat").as_float(), 50.0);
    let hits = client.run_pipeline((0..11).map(|_| "get c q WITHINFO".to_owned()));
    let heats: Vec<f64> = hits.iter().map(|hit| hit.get_field("heat").as_float()).collect();
    assert_eq!(heats, [55.0, 60.0, 65.0, 70.0, 75.0, 80.0, 85.0, 90.0, 95.0, 100.0, 100.0]);
    assert_eq!(hits.iter().position(|hit| hit.get_field("hot").as_int() == 1), Some(6));
    assert_eq!(client.run_command(&format!("touch c {id} 9 404 1")).as_int(), 1);
    assert_eq!(client.get_cache_count("c", "tokens-saved"), 200);
}

fn evictcold_removes_coldest_entries_below_threshold(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    let ids: Vec<i64> = client
        .run_pipeline((0..1500).map(|number| format!("put c 'topic {number}' a")))
        .iter()
        .map(|id| id.as_int())
        .collect();
    assert_eq!(client.run_command("evictcold c").as_int(), 0);
    client.run_command(&format!("touch c {} 5 {} 1", ids[0], ids[1]));
    assert_eq!(client.run_command(&format!("evictcold c BELOW 60 ID {} ID {}", ids[0], ids[1])).as_int(), 1);
    assert_eq!(client.run_command("evictcold c BELOW 60 COUNT 1").as_int(), 1);
    assert!(client.run_command("get c 'topic 2'").is_nil());
    assert_eq!([(); 3].map(|()| client.run_command("evictcold c BELOW 60").as_int()), [1000, 497, 0]);

    client.run_command("config c heat-decay 0.000001 heat-period 1");
    wait_until("the last entry is below the cold threshold", || {
        client.run_command("evictcold c").as_int() == 1
    });
    assert_eq!(client.get_cache_count("c", "evicted"), 1500);
}

fn top_and_evictcold_skip_invalidated_entries(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    client.run_pipeline((0..5000).map(|number| format!("put c 'topic {number}' a TAG t{}", number / 4990)));
    let lines = ["MULTI", "invalidate c TAG t0", "top c COUNT 50", "evictcold c BELOW 60", "EXEC"];
    let replies = client.run_pipeline(lines.map(String::from))[4].to_items();
    assert_eq!((replies[1].to_items().len(), replies[2].as_int()), (10, 10));
}

fn top_ranks_shared_entries(server_kind: ServerKind) {
    let server = Server::start(server_kind);
    let mut client = server.connect();
    for (entry, hits) in
        [("rare a", 1), ("common a SCOPE t 1", 6), ("middling a", 3), ("secret a USER u", 10)]
    {
        let id = client.run_command(&format!("put c {entry}")).as_int();
        client.run_command(&format!("touch c {id} {hits}"));
    }
    let top = client.run_command("top c COUNT 2").to_items();
    let ranked: Vec<_> = top
        .iter()
        .map(|entry| (entry.get_field("question").to_text(), entry.get_field("share").as_float()))
        .collect();
    assert_eq!(ranked, [("common".into(), 0.3), ("middling".into(), 0.15)]);
    assert_eq!(top[0].get_field("scope").to_texts(), ["t", "1"]);
}

test_on_each_server![
    heat_increases_with_hits_up_to_maximum,
    evictcold_removes_coldest_entries_below_threshold,
    top_and_evictcold_skip_invalidated_entries,
    top_ranks_shared_entries
];
