//! Runs the targets of `tests/fuzz` under libFuzzer. The first byte of an input selects the target.

#![no_main]

#[path = "../../tests/fuzz/targets.rs"]
mod targets;

use std::fs;
use std::path::Path;

use targets::TARGETS;

/// Writes each target's seed inputs to the corpus, because random mutation does not find a valid snapshot.
fn write_seed_corpus() {
    let corpus_directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus/parsers");
    fs::create_dir_all(&corpus_directory).unwrap();
    for (target_index, target) in TARGETS.iter().enumerate() {
        for (seed_index, seed) in (target.create_seeds)().iter().enumerate() {
            let path = corpus_directory.join(format!("seed-{}-{seed_index}", target.name));
            fs::write(path, [&[target_index as u8], &seed[..]].concat()).unwrap();
        }
    }
}

libfuzzer_sys::fuzz_target!(init: write_seed_corpus(), |input: &[u8]| {
    if let Some((&target_index, target_input)) = input.split_first() {
        (TARGETS[usize::from(target_index) % TARGETS.len()].run)(target_input);
    }
});
