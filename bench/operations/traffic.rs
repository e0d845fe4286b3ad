//! Builds and pipelines commands for synthetic questions.

use redis::{Cmd, ConnectionLike, Value, cmd};

use crate::common::Corpus;
use crate::support::{Client, Reply};

pub const DIMENSION: usize = 384;

/// Builds `SEMCACHE.<command_name>` on the key `c` for the question in `row`, with `prefix` before the
/// question, and with its vector.
pub fn build_command(command_name: &str, corpus: &Corpus, row: usize, prefix: &str) -> Cmd {
    let mut command = cmd(&format!("SEMCACHE.{command_name}"));
    command.arg("c").arg(format!("{prefix}{}", corpus.questions[row]));
    if command_name == "PUT" {
        command.arg("All work and no play. ".repeat(23).split_at(500).0).arg(&["SHARED", "TICKET", "now"]);
    }
    command.arg("FP32").arg(corpus.encode_vector(row));
    command
}

pub fn append_arguments(mut command: Cmd, arguments: &str) -> Cmd {
    command.arg(arguments.split_whitespace().collect::<Vec<_>>());
    command
}

/// Runs `commands` in pipelined batches and returns their replies. Panics on an error reply.
pub fn run_batched(client: &mut Client, commands: impl IntoIterator<Item = Cmd>) -> Vec<Reply> {
    let (mut commands, mut replies) = (commands.into_iter().peekable(), Vec::new());
    while commands.peek().is_some() {
        let batch: Vec<Vec<u8>> =
            commands.by_ref().take(32).map(|command| command.get_packed_command()).collect();
        let received =
            client.0.req_packed_commands(&batch.concat(), 0, batch.len()).expect("the server replies");
        replies.extend(
            received
                .into_iter()
                .map(|value| Reply(Value::extract_error(value).expect("expected a non-error reply"))),
        );
    }
    replies
}
