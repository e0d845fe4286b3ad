//! Runs the example session in the README.

use crate::support::{Server, ServerKind};

fn readme_session_returns_documented_replies(server_kind: ServerKind) {
    let (_, rest) = include_str!("../../README.md").split_once("```redis\n").unwrap();
    let lines = rest.lines().take_while(|&line| line != "```").map(String::from);
    let server = Server::start(server_kind);
    let replies = server.connect().run_pipeline(lines);
    assert_eq!(replies[1], "Yes, free of charge.");
    assert_eq!(replies[2].get_field("layer"), "semantic");
    assert_eq!(replies[3].get_field("reason"), "number");
    assert_eq!(replies[4].as_int(), 1);
}

test_on_each_server![readme_session_returns_documented_replies];
