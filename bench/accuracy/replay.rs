//! Replays a log of questions with their intents. A hit is correct if the intents are equal.

use ndarray::{Array2, s};

use crate::data::{EmbeddedQuestion, LabeledPair};
use crate::support::Client;

/// Looks up each question in order and stores the misses, first without guards and then with them.
pub fn replay_log(client: &mut Client, log: &[(EmbeddedQuestion, &str)]) {
    let [plain, guarded] = ["no", "yes"].map(|guards| {
        client
            .run_command(&format!("config log personal allow guards {guards} ttl 0 live-ttl 0 max-memory 0"));
        let (mut correct_count, mut incorrect_count) = (0, 0);
        for (question, intent) in log {
            let (text, blob) = (question.text.as_bytes(), question.encode_vector());
            let answer = client.run_with_bytes("get log ? FP32 ?", &[text, &blob]);
            if answer.is_nil() {
                client.run_with_bytes("put log ? ? FP32 ? TICKET now", &[text, intent.as_bytes(), &blob]);
            } else if answer == *intent {
                correct_count += 1;
            } else {
                incorrect_count += 1;
            }
        }
        client.run_command("DEL log");
        println!("  replay, guards {guards}: {correct_count} right hits, {incorrect_count} wrong");
        f64::from(correct_count)
    });
    println!("  replay: guards keep {:.1}% of the right hits", 100.0 * guarded / plain);
}

/// Pairs each question with the nearest question before it in `log`.
pub fn pair_with_nearest_earlier<'a>(log: &[(EmbeddedQuestion<'a>, &str)]) -> Vec<LabeledPair<'a>> {
    const BLOCK_ROWS: usize = 512;
    let dimension = log.first().map_or(0, |(question, _)| question.vector.len());
    let vectors = Array2::from_shape_fn((log.len(), dimension), |(row, axis)| log[row].0.vector[axis]);
    let mut pairs = Vec::new();
    for start in (1..log.len()).step_by(BLOCK_ROWS) {
        let end = log.len().min(start + BLOCK_ROWS);
        let cosines = vectors.slice(s![start..end, ..]).dot(&vectors.slice(s![..end, ..]).t());
        for (asked, row) in (start..).zip(cosines.rows()) {
            let stored = (0..asked).max_by(|&a, &b| row[a].total_cmp(&row[b])).expect("asked is at least 1");
            let is_same = log[stored].1 == log[asked].1;
            pairs.push(LabeledPair {
                stored: log[stored].0,
                asked: log[asked].0,
                is_same,
                cosine: row[stored],
            });
        }
    }
    pairs
}
