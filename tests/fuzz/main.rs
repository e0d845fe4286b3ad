//! Short, deterministic runs of the fuzz targets, on their seed inputs with a few random mutations.

mod targets;

use fastrand::Rng;

use self::targets::TARGETS;

const INPUTS_PER_SEED: usize = 3000;
const MAX_DUPLICATED_BYTES: usize = 24;
/// Small integers, a digit, the argument separator, and bincode's variable-length integer markers.
const BOUNDARY_BYTES: [u8; 9] = [0, 1, 2, b'9', b'\n', 0x7f, 0xfb, 0xfd, 0xff];

/// Truncates `input`, inserts or replaces a byte, duplicates a range, or flips a bit.
fn mutate_input(input: &mut Vec<u8>, rng: &mut Rng) {
    let index = rng.usize(..input.len());
    match rng.u8(..6) {
        0 => input.truncate(index + 1),
        1 => input.insert(index, rng.u8(..)),
        2 => input[index] = BOUNDARY_BYTES[rng.usize(..BOUNDARY_BYTES.len())],
        3 => {
            let start = rng.usize(..=index);
            let duplicate = input[start..index.min(start + MAX_DUPLICATED_BYTES)].to_vec();
            input.splice(index..index, duplicate);
        }
        _ => input[index] ^= 1 << rng.u8(..8),
    }
}

fn run_target(name: &str) {
    let index = TARGETS.iter().position(|target| target.name == name).expect("name is in TARGETS");
    let (target, mut rng) = (&TARGETS[index], Rng::with_seed(index as u64));
    for seed in (target.create_seeds)() {
        (target.run)(&seed);
        for _ in 0..INPUTS_PER_SEED {
            let mut input = seed.clone();
            for _ in 0..rng.u8(1..4) {
                mutate_input(&mut input, &mut rng);
            }
            let result = std::panic::catch_unwind(|| (target.run)(&input));
            assert!(result.is_ok(), "target {name} panicked on input {}", hex::encode(&input));
        }
    }
}

#[test]
fn argument_parsers_do_not_panic_on_mutated_input() {
    run_target("arguments");
}

#[test]
fn text_analysis_does_not_panic_on_mutated_input() {
    run_target("text");
}

#[test]
fn ticket_decoder_does_not_panic_on_mutated_input() {
    run_target("ticket");
}

#[test]
fn snapshot_loader_does_not_panic_on_mutated_input() {
    run_target("snapshot");
}

#[test]
fn journal_replay_does_not_panic_on_mutated_input() {
    run_target("journal");
}
