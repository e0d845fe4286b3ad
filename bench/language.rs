//! Benchmarks question parsing and match verification in process. Each timing cycles through the paraphrases
//! in `tests/cases`, so that the branch predictor cannot memorize one input.

use std::hint::black_box;
use std::time::Duration;

use cpu_time::ThreadTime;
use criterion::{Bencher, Criterion, Throughput};
use semcache::base::Score;
use semcache::matching::{CustomTerms, GuardMode, MatchPolicy, MatchValidator, Verdict};
use semcache::text::{Question, contains_private_number};

const CASE_FILES: [&str; 2] =
    [include_str!("../tests/cases/guards.tsv"), include_str!("../tests/cases/regression/guards.tsv")];

fn main() {
    semcache::text::build_tables();
    let second = Duration::from_secs(1);
    let mut criterion =
        Criterion::default().warm_up_time(second / 2).measurement_time(second).configure_from_args();
    let rows = CASE_FILES
        .iter()
        .flat_map(|file| file.lines().skip(1))
        .map(|line| line.split('\t').collect::<Vec<_>>());
    let (english, chinese): (Vec<_>, Vec<_>) = rows
        .filter(|row| row[2] == "1")
        .map(|row| (row[0], row[1]))
        .partition(|(stored, _)| stored.is_ascii());
    bench_questions(&mut criterion, "English", &english);
    bench_questions(&mut criterion, "Chinese", &chinese);
    bench_large_texts(&mut criterion);
    criterion.final_summary();
}

/// Measures the thread's CPU time, which excludes other load on the machine.
fn measure_cpu_time<T>(bencher: &mut Bencher, mut operation: impl FnMut() -> T) {
    bencher.iter_custom(|iteration_count| {
        let start = ThreadTime::now();
        (0..iteration_count).for_each(|_| drop(black_box(operation())));
        start.elapsed()
    });
}

fn bench_questions(criterion: &mut Criterion, language: &str, pairs: &[(&str, &str)]) {
    let policy = MatchPolicy {
        threshold: None,
        min_threshold: None,
        max_error: 0.02,
        guard_mode: GuardMode::Yes,
        custom_terms: CustomTerms::default(),
    };
    let mut untrained = MatchValidator::default();
    for (entry_count, (stored, _)) in pairs.iter().cycle().take(1000).enumerate() {
        untrained.record_stored_question(&Question::new(stored), Some(Score(0.2)));
        untrained.resize_for_entries(entry_count);
    }
    // Labels every fifth pair as different, so that every hit requires the verifier.
    let verdicts = pairs.iter().enumerate().map(|(index, &(stored, asked))| Verdict {
        is_same: index % 5 > 0,
        asked,
        stored,
        score: Score(0.95),
        is_sampled: true,
    });
    let mut trained = untrained.clone();
    verdicts.clone().cycle().take(5000).for_each(|verdict| trained.record_verdict(&policy, &verdict));

    let mut group = criterion.benchmark_group(language);
    let mut bench_pairs =
        |name: &str, operation: &dyn Fn(&Question, &str) -> bool, pairs: &[(&str, &str)]| {
            let mut pairs = pairs.iter().cycle();
            group.bench_function(name, |bencher| {
                bencher.iter(|| {
                    pairs.next().map(|(stored, asked)| operation(&Question::new(black_box(asked)), stored))
                })
            });
        };
    let is_match = |validator: &MatchValidator, asked: &Question, stored: &str| {
        validator.verify_match(&policy, None, asked, stored, Score(0.95)).is_ok()
    };
    let hits: Vec<_> = pairs
        .iter()
        .copied()
        .filter(|(stored, asked)| is_match(&trained, &Question::new(asked), stored))
        .collect();
    bench_pairs("normalize", &|asked, _| black_box(asked.get_normalized()).is_empty(), pairs);
    bench_pairs("normalize, personal and live", &|asked, _| asked.is_personal(), pairs);
    bench_pairs("normalize and guards", &|asked, stored| is_match(&untrained, asked, stored), &hits);
    bench_pairs("normalize, guards and verifier", &|asked, stored| is_match(&trained, asked, stored), &hits);
    let mut verdicts = verdicts.cycle();
    group.bench_function("learn", |bencher| {
        measure_cpu_time(bencher, || verdicts.next().map(|verdict| trained.record_verdict(&policy, &verdict)))
    });
}

fn bench_large_texts(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("scan");
    let prose =
        "Unworn items can be sent back within 30 days, and we refund them to the card that you paid with. ";
    let floats: Vec<f32> = std::iter::repeat_with(|| fastrand::f32() - 0.5).take(8000).collect();
    let binary: Vec<u8> = floats.iter().flat_map(|float| float.to_le_bytes()).collect();
    let answers = [
        ("answer of 500 bytes", prose.repeat(5).into_bytes()),
        ("answer of JSON floats", format!("{floats:?}").into_bytes()),
        ("answer of binary floats", binary),
    ];
    for (name, answer) in answers {
        group.throughput(Throughput::Bytes(answer.len() as u64));
        group.bench_function(name, |bencher| {
            measure_cpu_time(bencher, || contains_private_number(black_box(&answer)))
        });
    }
    for (name, repeated_text) in
        [("question of 100 KB", prose), ("question of 100 KB of numbers", "4123 55 6789 ")]
    {
        let question = repeated_text.repeat(100_000 / repeated_text.len());
        group.throughput(Throughput::Bytes(question.len() as u64));
        group.bench_function(name, |bencher| {
            measure_cpu_time(bencher, || Question::new(black_box(&question)).is_personal())
        });
    }
}
