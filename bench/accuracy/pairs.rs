//! Compares the hits of the guards and the verifier on labeled pairs with those of a plain threshold.
//!
//! One cache contains every stored question, so its document frequencies are realistic. Each question has its
//! own scope, so a lookup can match only the question that it is labeled against.

use semcache::text::Question;

use crate::data::LabeledPair;
use crate::support::Client;

const MIN_THRESHOLD: f32 = 0.8;
const MAX_VERDICTS: usize = 5000;
/// The number of random splits into training and test pairs.
const ROUND_COUNT: usize = 5;
const BATCH_SIZE: usize = 100;

/// A scope number and the pair that is stored in that scope.
type ScopedPair<'a> = (usize, LabeledPair<'a>);

#[derive(Clone, Copy, Default)]
struct HitCounts {
    correct: f64,
    incorrect: f64,
}

impl HitCounts {
    fn from_served<'a>(served: impl Iterator<Item = &'a ScopedPair<'a>>) -> Self {
        served.fold(Self::default(), |hits, (_, pair)| {
            hits.add_counts(Self { correct: pair.is_same.into(), incorrect: (!pair.is_same).into() })
        })
    }

    fn add_counts(self, other: Self) -> Self {
        Self { correct: self.correct + other.correct, incorrect: self.incorrect + other.incorrect }
    }

    fn compute_error_rate(self) -> f64 {
        self.incorrect / (self.correct + self.incorrect).max(1.0)
    }
}

pub fn evaluate_pairs(client: &mut Client, pairs: &[LabeledPair]) {
    client.run_command("config pairs personal allow ttl 0 live-ttl 0 max-memory 0");
    let mut cases: Vec<ScopedPair> = pairs.iter().copied().enumerate().collect();
    run_batched(client, &cases, |client, (scope, pair)| {
        let line = format!("put pairs ? answer FP32 ? SCOPE pair {scope} TICKET now");
        client.send_command(&line, &[pair.stored.text.as_bytes(), &pair.stored.encode_vector()]);
    });
    let threshold = client.run_command("info pairs").get_field("threshold").as_float() as f32;
    // No guard or verdict applies to an exact hit.
    let is_exact = |pair: &LabeledPair| {
        Question::new(pair.asked.text).get_normalized() == Question::new(pair.stored.text).get_normalized()
    };
    cases.retain(|(_, pair)| pair.cosine >= MIN_THRESHOLD && !is_exact(pair));
    let (plain, guarded) = (count_threshold_hits(&cases, threshold), count_served_hits(client, &cases));
    println!(
        "  threshold in force {threshold:.3}: {} right hits, {} wrong ({:.1}%)",
        plain.correct,
        plain.incorrect,
        100.0 * plain.compute_error_rate()
    );
    println!(
        "  guards: {} right hits ({:.1}% kept), {} wrong, {:.2} of a plain threshold's with as many right hits",
        guarded.correct,
        100.0 * guarded.correct / plain.correct,
        guarded.incorrect,
        guarded.incorrect / count_equivalent_threshold_hits(&cases, guarded).incorrect,
    );
    evaluate_verifier(client, cases, threshold);
}

/// The totals over all rounds for one value of `max-error`.
#[derive(Clone, Copy, Default)]
struct VerifierTotals {
    verified: HitCounts,
    plain: HitCounts,
    worst_error: f64,
}

fn evaluate_verifier(client: &mut Client, mut cases: Vec<ScopedPair>, threshold: f32) {
    let verdict_count = MAX_VERDICTS.min(cases.len() * 4 / 5);
    let (mut all_totals, mut baseline_correct_count) = ([VerifierTotals::default(); 4], 0.0);
    client.run_command(&format!("config pairs min-threshold {MIN_THRESHOLD}"));
    for round in 0..ROUND_COUNT {
        fastrand::Rng::with_seed(round as u64).shuffle(&mut cases);
        let (training_cases, test_cases) = cases.split_at(verdict_count);
        client.run_command("feedback pairs RESET");
        run_batched(client, training_cases, |client, (_, pair)| {
            let verdict = if pair.is_same { "SAME" } else { "DIFFERENT" };
            let line = format!("feedback pairs {verdict} ? ? {} SAMPLED", pair.cosine.min(1.0));
            client.send_command(&line, &[pair.asked.text.as_bytes(), pair.stored.text.as_bytes()]);
        });
        let mut count_hits_at = |max_error: f64| {
            client.run_command(&format!("config pairs max-error {max_error}"));
            count_served_hits(client, test_cases)
        };
        let target_correct_count = count_threshold_hits(test_cases, threshold).correct;
        baseline_correct_count += target_correct_count;
        let (mut low, mut high) = (0.0, 0.64);
        for _ in 0..9 {
            let middle = (low + high) / 2.0;
            *(if count_hits_at(middle).correct >= target_correct_count { &mut high } else { &mut low }) =
                middle;
        }
        for (totals, max_error) in all_totals.iter_mut().zip([high, 0.02, 0.05, 0.1]) {
            let verified = count_hits_at(max_error);
            totals.verified = totals.verified.add_counts(verified);
            totals.plain = totals.plain.add_counts(count_equivalent_threshold_hits(test_cases, verified));
            totals.worst_error = totals.worst_error.max(verified.compute_error_rate());
        }
    }
    println!(
        "  after {verdict_count} sampled verdicts, on {} unseen pairs, {ROUND_COUNT} rounds:",
        cases.len() - verdict_count
    );
    println!(
        "    max-error   right hits / those of {threshold:.3}   wrong hits / plain   error   worst round"
    );
    for (VerifierTotals { verified, plain, worst_error }, name) in
        all_totals.into_iter().zip(["matched", "0.02", "0.05", "0.10"])
    {
        let ratio = if plain.incorrect > 0.0 {
            format!("{:.3}", verified.incorrect / plain.incorrect)
        } else {
            "-".into()
        };
        println!(
            "    {name:<9} {:>29.2} {ratio:>20} {:>7.3} {worst_error:>13.3}",
            verified.correct / baseline_correct_count,
            verified.compute_error_rate()
        );
    }
}

/// Sends one command for each case, and returns for each whether the reply was not nil.
fn run_batched(
    client: &mut Client,
    cases: &[ScopedPair],
    send_case: impl Fn(&mut Client, &ScopedPair),
) -> Vec<bool> {
    let mut is_non_nil = Vec::new();
    for batch in cases.chunks(BATCH_SIZE) {
        batch.iter().for_each(|case| send_case(client, case));
        is_non_nil.extend(batch.iter().map(|_| !client.receive_reply().is_nil()));
    }
    is_non_nil
}

fn count_served_hits(client: &mut Client, cases: &[ScopedPair]) -> HitCounts {
    let hits = run_batched(client, cases, |client, (scope, pair)| {
        client.send_command(
            &format!("get pairs ? FP32 ? SCOPE pair {scope}"),
            &[pair.asked.text.as_bytes(), &pair.asked.encode_vector()],
        );
    });
    HitCounts::from_served(cases.iter().zip(hits).filter_map(|(case, hit)| hit.then_some(case)))
}

fn count_threshold_hits(cases: &[ScopedPair], threshold: f32) -> HitCounts {
    HitCounts::from_served(cases.iter().filter(|(_, pair)| pair.cosine >= threshold))
}

/// Returns the hits of the plain threshold that has as many correct hits as `hits`.
fn count_equivalent_threshold_hits(cases: &[ScopedPair], hits: HitCounts) -> HitCounts {
    let mut ranked = cases.to_vec();
    ranked.sort_by(|(_, a), (_, b)| b.cosine.total_cmp(&a.cosine));
    let mut correct = 0.0;
    HitCounts::from_served(ranked.iter().take_while(|(_, pair)| {
        let is_below_target = correct < hits.correct;
        correct += f64::from(pair.is_same);
        is_below_target
    }))
}
