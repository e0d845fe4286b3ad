//! Measures the precision of hits through a real server. `docs/right-hits.md` describes the method.
//!
//! The arguments are TSV files, whose headers determine their type. A file of pairs or intents takes its
//! embeddings from the last `--vectors DIRECTORY` before it.

mod cases;
#[path = "../common/mod.rs"]
mod common;
mod data;
mod pairs;
mod replay;
#[path = "../../tests/support/mod.rs"]
mod support;

use std::path::Path;
use std::process::ExitCode;

use data::{EmbeddingTable, TsvTable};
use support::{Server, ServerKind};

const USAGE: &str = "usage: make accuracy ARGS='[CASES.tsv]... [--vectors DIRECTORY DATA.tsv...]...'";

fn main() -> ExitCode {
    match run_benchmark() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}\n{USAGE}");
            ExitCode::FAILURE
        }
    }
}

fn run_benchmark() -> Result<(), String> {
    // Cargo adds `--bench`.
    let mut arguments = std::env::args().skip(1).filter(|argument| argument != "--bench").peekable();
    arguments.peek().ok_or("no files were given")?;
    let server = Server::start(ServerKind::Redis8);
    let (mut client, mut vectors) = (server.connect(), None);
    while let Some(argument) = arguments.next() {
        if argument == "--vectors" {
            vectors = Some(EmbeddingTable::load(Path::new(
                &arguments.next().ok_or("--vectors needs a directory")?,
            ))?);
            continue;
        }
        let table = TsvTable::from_file(&argument)?;
        let get_vectors =
            || vectors.as_ref().ok_or(format!("{argument} needs --vectors DIRECTORY before it"));
        println!("\n{argument}, {} rows", table.rows.len());
        client.run_command("FLUSHALL");
        match table.header.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["a", "b", "same", ..] => cases::score_normalization(&mut client, &table)?,
            ["stored", "asked", "serve", ..] => {
                cases::score_guards(&mut client, &table, argument.contains("prompts"))?
            }
            ["question", "answer", "personal", ..] => cases::score_exchanges(&mut client, &table)?,
            ["question", "answer", "intent", ..] => cases::count_declined(&mut client, &table),
            ["question", "personal", ..] => cases::score_personal_questions(&mut client, &table)?,
            ["question", "live", ..] => cases::score_live_questions(&mut client, &table)?,
            ["answer", "private", ..] => cases::score_private_answers(&mut client, &table)?,
            ["question_a", "question_b", "same", ..] => {
                pairs::evaluate_pairs(&mut client, &get_vectors()?.load_pairs(&table)?)
            }
            ["question", "intent", ..] => {
                let log = get_vectors()?.load_intents(&table)?;
                replay::replay_log(&mut client, &log);
                pairs::evaluate_pairs(&mut client, &replay::pair_with_nearest_earlier(&log));
            }
            _ => return Err(format!("{argument}: unknown header {:?}", table.header)),
        }
    }
    Ok(())
}
