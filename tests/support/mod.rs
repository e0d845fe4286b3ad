//! Starts real servers with the module loaded, and provides a client. The benchmarks also use it.

#![allow(dead_code, unused_imports, reason = "each test or benchmark that includes it uses a part")]

mod client;
mod server;

use std::time::{Duration, Instant};

pub use client::{Client, Reply, Subscriber};
pub use server::{Server, ServerKind};

/// Polls `condition` until it is true. Panics with `description` on timeout.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    const TIMEOUT: Duration = Duration::from_secs(60);
    let deadline = Instant::now() + TIMEOUT;
    while !condition() {
        assert!(Instant::now() < deadline, "timed out after {TIMEOUT:?} waiting until {description}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Returns `floats` as the argument of `FP32`.
pub fn encode_fp32(floats: &[f32]) -> Vec<u8> {
    floats.iter().flat_map(|float| float.to_le_bytes()).collect()
}

/// Returns a random vector that depends only on `seed` and `dimension`.
pub fn generate_vector(seed: u64, dimension: usize) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..dimension).map(|_| rng.f32() - 0.5).collect()
}

/// Returns the arguments `VALUES count value...` for `floats`.
pub fn format_values(floats: &[f32]) -> String {
    floats.iter().fold(format!("VALUES {}", floats.len()), |arguments, float| format!("{arguments} {float}"))
}
