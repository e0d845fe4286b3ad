//! Prints results as Markdown tables, one row at a time.

use crate::bench_server::{Latency, Measurement};

/// A measurement of the module and of its peer for one code path. Lower is better for both.
pub struct RatioResult {
    pub path: String,
    pub module: f64,
    pub peer: f64,
    pub unit: String,
    pub target_ratio: Option<f64>,
}

impl RatioResult {
    pub fn compute_ratio(&self) -> f64 {
        self.peer / self.module
    }
}

#[derive(Default)]
pub struct Report {
    pub results: Vec<RatioResult>,
}

/// Formats `value` with three significant digits, or as an integer from 100 upward.
pub fn format_number(value: f64) -> String {
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$}")
}

impl Report {
    pub fn print_heading(&self, title: &str) {
        println!("\n### {title}\n");
        println!(
            "| command | server CPU, µs | a second | p50, µs | p99, µs | notes |\n|---|--:|--:|--:|--:|---|"
        );
    }

    pub fn print_cost(&self, name: &str, cost: Measurement, latency: Option<Latency>, notes: &str) {
        let [p50, p99] =
            latency.map(|latency| [latency.p50, latency.p99].map(format_number)).unwrap_or_default();
        println!(
            "| {name} | {} | {:.0} | {p50} | {p99} | {notes} |",
            format_number(cost.get_cpu_micros()),
            cost.get_throughput()
        );
    }

    pub fn add_ratio(&mut self, result: RatioResult) {
        self.results.push(result);
    }

    pub fn print_summary(&self) {
        println!("\n### Side by side\n\n| path | semcache | other | ratio | target |\n|---|--:|--:|--:|---|");
        for result in &self.results {
            let RatioResult { path, unit, .. } = result;
            let [module, peer, ratio] =
                [result.module, result.peer, result.compute_ratio()].map(format_number);
            let format_target = |target_ratio| {
                format!(
                    "{target_ratio}x, {}",
                    if result.compute_ratio() >= target_ratio { "met" } else { "**missed**" }
                )
            };
            let target = result.target_ratio.map(format_target).unwrap_or_default();
            println!("| {path} | {module} {unit} | {peer} {unit} | {ratio}x | {target} |");
        }
    }
}
