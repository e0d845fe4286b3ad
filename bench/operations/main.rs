//! Operational benchmarks on a real server: main-thread pauses, soak tests, the fence, eviction and leases.
//!
//! Run one with `make bench-operations ARGS="pauses"`. Each takes an optional size: entries, seconds or
//! requests.

#[path = "../common/mod.rs"]
mod common;
#[path = "../../tests/support/mod.rs"]
mod support;

mod churn;
mod eviction;
mod fence;
mod inputs;
mod leases;
mod pauses;
mod soak;
mod traffic;

use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let parse_size = |default| arguments.get(1).map_or(Ok(default), |size| size.parse());
    let has_run = match arguments.first().map(String::as_str) {
        Some("pauses") => parse_size(1_000_000).map(pauses::run_benchmark).is_ok(),
        Some("soak") => parse_size(600).map(soak::run_benchmark).is_ok(),
        Some("eviction") => parse_size(1_000_000).map(eviction::run_benchmark).is_ok(),
        Some("leases") => parse_size(5000).map(leases::run_benchmark).is_ok(),
        Some("fence") => parse_size(50_000).map(fence::run_benchmark).is_ok(),
        Some("churn") => parse_size(120).map(churn::run_benchmark).is_ok(),
        Some("inputs") => parse_size(0).map(|_| inputs::run_benchmark()).is_ok(),
        _ => false,
    };
    if has_run {
        return ExitCode::SUCCESS;
    }
    eprintln!(
        "usage: pauses [ENTRIES] | inputs | soak [SECONDS] | churn [SECONDS] | fence [COUNT] | eviction [REQUESTS] | leases [COUNT]"
    );
    ExitCode::FAILURE
}
