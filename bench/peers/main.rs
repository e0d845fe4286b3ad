//! `make bench`: compares the module with other systems on the same questions. `docs/performance.md`
//! describes the method.

mod backend;
mod bench_server;
mod chart;
mod commands;
#[path = "../common/mod.rs"]
mod common;
mod comparison;
mod exact;
mod pgvector;
mod plain_hnsw;
mod recall;
mod report;
mod scopes;
#[path = "../../tests/support/mod.rs"]
mod support;
mod workload;

use std::error::Error;
use std::path::PathBuf;
use std::process::ExitCode;
use std::str::FromStr;

use common::Corpus;
use report::Report;
use workload::Workload;

const USAGE: &str = "\
make bench ARGS='...'
  --quick                1,000 and 100,000 entries at 384 dimensions, with no references: a few minutes
  --embeddings DIRECTORY real embeddings from bench/embed.py (default: synthetic ones)
  --entries N,...        default 1000,100000,1000000
  --dimensions N,...     default 384,768,1536
  --only PART,...        of peer, exact, scopes, commands, recall, reference
  --postgres DIRECTORY   where PostgreSQL and pgvector are installed (default .local/postgres)
  --chart FILE           default target/performance.svg
SEMCACHE_SIMD=avx512|avx2|neon|portable forces a kernel.";

const PARTS: [&str; 6] = ["peer", "exact", "scopes", "commands", "recall", "reference"];

/// The parts that run once use the largest requested size that does not exceed this.
const DEFAULT_ENTRY_COUNT: usize = 100_000;

struct BenchOptions {
    embeddings: Option<PathBuf>,
    entries: Vec<usize>,
    dimensions: Vec<usize>,
    parts: Vec<String>,
    postgres_directory: PathBuf,
    chart: PathBuf,
}

fn parse_list<T: FromStr>(text: &str) -> Result<Vec<T>, T::Err> {
    text.split(',').map(|item| item.trim().parse()).collect()
}

impl BenchOptions {
    fn from_arguments() -> Result<Self, Box<dyn Error>> {
        let mut arguments = pico_args::Arguments::from_env();
        // Cargo adds `--bench`.
        arguments.contains("--bench");
        let quick = usize::from(arguments.contains("--quick"));
        let options = Self {
            embeddings: arguments.opt_value_from_str("--embeddings")?,
            entries: arguments
                .opt_value_from_fn("--entries", parse_list)?
                .unwrap_or([1000, 100_000, 1_000_000][..3 - quick].into()),
            dimensions: arguments
                .opt_value_from_fn("--dimensions", parse_list)?
                .unwrap_or([384, 768, 1536][..3 - 2 * quick].into()),
            parts: arguments
                .opt_value_from_fn("--only", parse_list)?
                .unwrap_or(PARTS[..6 - quick].iter().map(|&part| part.into()).collect()),
            postgres_directory: arguments
                .opt_value_from_str("--postgres")?
                .unwrap_or(".local/postgres".into()),
            chart: arguments.opt_value_from_str("--chart")?.unwrap_or("target/performance.svg".into()),
        };
        if let Some(unknown) = arguments.finish().first() {
            return Err(format!("{} is not an option", unknown.display()).into());
        }
        if let Some(unknown) = options.parts.iter().find(|part| !PARTS.contains(&part.as_str())) {
            return Err(format!("{unknown} is not a part").into());
        }
        if options.entries.iter().any(|&entries| entries < 1000) {
            return Err("--entries must be at least 1000".into());
        }
        Ok(options)
    }

    fn includes_part(&self, part: &str) -> bool {
        self.parts.iter().any(|requested| requested == part)
    }
}

fn run_benchmarks(options: &BenchOptions) -> Result<(), Box<dyn Error>> {
    let corpus = match &options.embeddings {
        Some(directory) => Corpus::load(directory)?.filter_cacheable(),
        None => Corpus::generate_clustered(120_000, 384),
    };
    let dimensions: Vec<usize> =
        options.dimensions.iter().copied().filter(|&dimension| dimension >= corpus.dimension()).collect();
    if dimensions.is_empty() {
        return Err(format!(
            "every --dimensions value is below the embeddings' dimension, {}",
            corpus.dimension()
        )
        .into());
    }
    let [version] =
        bench_server::BenchServer::start().get_info_fields::<String, 1>("server", ["redis_version"]);
    let source = if options.embeddings.is_some() { "real" } else { "synthetic" };
    println!(
        "Redis {version}, {} kernel, {} {source} embeddings",
        semcache::index::get_kernel_name(),
        corpus.len()
    );

    let mut report = Report::default();
    let default_entry_count =
        options.entries.iter().filter(|&&entry_count| entry_count <= DEFAULT_ENTRY_COUNT).max();
    for entry_count in &options.entries {
        let workload = Workload::new(&corpus, *entry_count);
        if options.includes_part("peer") {
            dimensions.iter().for_each(|&dimension| {
                comparison::Comparison::run_benchmark(&workload.project_to(dimension), &mut report)
            });
        }
        if options.includes_part("commands") && *entry_count <= DEFAULT_ENTRY_COUNT {
            commands::run_benchmark(&workload, &mut report);
        }
        if Some(entry_count) == default_entry_count {
            run_single_size_parts(options, &workload.keep_first_replica(), &mut report);
        }
    }
    report.print_summary();
    std::fs::write(&options.chart, chart::render_svg(&report.results))?;
    eprintln!("\nThe chart is in {}", options.chart.display());
    Ok(())
}

fn run_single_size_parts(options: &BenchOptions, workload: &Workload, report: &mut Report) {
    let parts: [(_, fn(&_, &mut _)); 3] = [
        ("exact", exact::run_benchmark),
        ("scopes", scopes::run_benchmark),
        ("recall", recall::run_benchmark),
    ];
    parts
        .into_iter()
        .filter(|(part, _)| options.includes_part(part))
        .for_each(|(_, run_part)| run_part(workload, report));
    if options.includes_part("reference") {
        report.print_heading(&format!("References with {} entries", workload.entry_count()));
        plain_hnsw::run_benchmark(workload, report);
        pgvector::run_benchmark(&options.postgres_directory, workload, report);
    }
}

fn main() -> ExitCode {
    let outcome = BenchOptions::from_arguments()
        .map_err(|error| format!("{error}\n\n{USAGE}").into())
        .and_then(|options| run_benchmarks(&options));
    outcome.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
