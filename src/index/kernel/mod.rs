//! The inner loops, compiled once for each instruction set and selected on first use.
//!
//! All kernels return bit-identical results, so saved codes and scores are portable between machines.

#![allow(unsafe_code)]

#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::sync::LazyLock;

pub use portable::{PROJECTED_DIMENSION, ProjectedVector};

/// The number of codes in one SIMD scan.
pub const LANES: usize = 32;

/// The same byte of [`LANES`] codes.
pub type CodeStripe = [u8; LANES];

/// The distance that each value of one code byte contributes: 16 costs for its low nibble, then 16 for its
/// high nibble.
pub type CostTable = [u8; 32];

/// Costs are summed with 8-bit saturation over groups of this many stripes.
const STRIPES_PER_GROUP: usize = 8;

type ScanFunction = unsafe fn(&[CostTable], &[CodeStripe], u16, &mut [u16; LANES]) -> u32;

/// The loops for one instruction set. Calling them is sound because only [`detect_kernels`] returns a kernel.
pub struct SimdKernel {
    name: &'static str,
    find_peak: unsafe fn(&[[u8; 4]]) -> u32,
    quantize_floats: unsafe fn(&[[u8; 4]], f32, &mut [u8]),
    compute_dot_products: unsafe fn(&[u8], &[u8]) -> (i32, i32),
    project_vector: unsafe fn(&[u8], &[i8; PROJECTED_DIMENSION], &mut ProjectedVector),
    compute_inner_product: unsafe fn(&ProjectedVector, &ProjectedVector) -> i32,
    compute_weights: unsafe fn(&ProjectedVector, &mut [i8; PROJECTED_DIMENSION]),
    mask_within: unsafe fn(&[u16; LANES], u16) -> u32,
    scan_codes: ScanFunction,
}

/// Builds a [`SimdKernel`] from a hand-written scan and the portable loops, which the compiler vectorizes for
/// the given target features.
macro_rules! kernel {
    ($name:literal, $scan_codes:expr $(, $features:literal)?) => {{
        use $crate::index::kernel::{PROJECTED_DIMENSION, SimdKernel, LANES, ProjectedVector, portable};
        $(#[target_feature(enable = $features)])?
        fn find_peak(floats: &[[u8; 4]]) -> u32 {
            portable::find_peak(floats)
        }
        $(#[target_feature(enable = $features)])?
        fn quantize_floats(floats: &[[u8; 4]], peak: f32, output: &mut [u8]) {
            portable::quantize_floats(floats, peak, output)
        }
        $(#[target_feature(enable = $features)])?
        fn compute_dot_products(a: &[u8], b: &[u8]) -> (i32, i32) {
            portable::compute_dot_products(a, b)
        }
        $(#[target_feature(enable = $features)])?
        fn project_vector(
            values: &[u8],
            mean_vector: &[i8; PROJECTED_DIMENSION],
            output: &mut ProjectedVector,
        ) {
            portable::project_vector(values, mean_vector, output)
        }
        $(#[target_feature(enable = $features)])?
        fn compute_inner_product(a: &ProjectedVector, b: &ProjectedVector) -> i32 {
            portable::compute_inner_product(a, b)
        }
        $(#[target_feature(enable = $features)])?
        fn compute_weights(projection: &ProjectedVector, output: &mut [i8; PROJECTED_DIMENSION]) {
            portable::compute_weights(projection, output)
        }
        $(#[target_feature(enable = $features)])?
        fn mask_within(distances: &[u16; LANES], limit: u16) -> u32 {
            portable::mask_within(distances, limit)
        }
        SimdKernel {
            name: $name,
            find_peak,
            quantize_floats,
            compute_dot_products,
            project_vector,
            compute_inner_product,
            compute_weights,
            mask_within,
            scan_codes: $scan_codes,
        }
    }};
}
use kernel;

static PORTABLE: SimdKernel = kernel!("portable", portable::scan_codes);

/// Returns the kernels that this CPU supports, fastest first.
fn detect_kernels() -> Vec<&'static SimdKernel> {
    let mut kernels = Vec::new();
    #[cfg(target_arch = "x86_64")]
    kernels.extend(x86::detect_kernels());
    #[cfg(target_arch = "aarch64")]
    kernels.push(&neon::NEON);
    kernels.push(&PORTABLE);
    kernels
}

/// Returns the kernel that `SEMCACHE_SIMD` names if this CPU supports it, and otherwise the fastest.
pub fn get_active() -> &'static SimdKernel {
    static ACTIVE: LazyLock<&SimdKernel> = LazyLock::new(|| {
        let requested_name = std::env::var("SEMCACHE_SIMD").unwrap_or_default().replace(['-', '_', ' '], "");
        let kernels = detect_kernels();
        kernels.iter().find(|kernel| kernel.name.eq_ignore_ascii_case(&requested_name)).unwrap_or(&kernels[0])
    });
    &ACTIVE
}

/// Returns the name of the active kernel: `avx512`, `avx2`, `neon` or `portable`.
pub fn get_kernel_name() -> &'static str {
    get_active().name
}

impl SimdKernel {
    /// Returns the maximum magnitude of little-endian `floats`. It is not finite if any of them is not.
    pub fn find_peak(&self, floats: &[[u8; 4]]) -> f32 {
        // SAFETY: `detect_kernels` returns only kernels that this CPU supports.
        f32::from_bits(unsafe { (self.find_peak)(floats) })
    }

    /// Rounds `floats` to int8, scaled so that `peak` becomes 127.
    pub fn quantize_floats(&self, floats: &[[u8; 4]], peak: f32, output: &mut [u8]) {
        // SAFETY: `detect_kernels` returns only kernels that this CPU supports.
        unsafe { (self.quantize_floats)(floats, peak, output) }
    }

    /// Returns `a · b` and `b · b` for int8 vectors.
    pub fn compute_dot_products(&self, a: &[u8], b: &[u8]) -> (i32, i32) {
        // SAFETY: `detect_kernels` returns only kernels that this CPU supports.
        unsafe { (self.compute_dot_products)(a, b) }
    }

    /// Normalizes and rotates the int8 vector `values`, then subtracts `mean_vector`.
    pub fn project_vector(
        &self,
        values: &[u8],
        mean_vector: &[i8; PROJECTED_DIMENSION],
        output: &mut ProjectedVector,
    ) {
        // SAFETY: `detect_kernels` returns only kernels that this CPU supports.
        unsafe { (self.project_vector)(values, mean_vector, output) }
    }

    pub fn compute_inner_product(&self, a: &ProjectedVector, b: &ProjectedVector) -> i32 {
        // SAFETY: `detect_kernels` returns only kernels that this CPU supports.
        unsafe { (self.compute_inner_product)(a, b) }
    }

    /// Writes each coordinate's sign, and its magnitude on a scale from 1 to [`MAX_WEIGHT`].
    pub fn compute_weights(&self, projection: &ProjectedVector, output: &mut [i8; PROJECTED_DIMENSION]) {
        // SAFETY: `detect_kernels` returns only kernels that this CPU supports.
        unsafe { (self.compute_weights)(projection, output) }
    }

    /// Returns a mask of the lanes whose distance is at most `limit`.
    pub fn mask_within(&self, distances: &[u16; LANES], limit: u16) -> u32 {
        // SAFETY: `detect_kernels` returns only kernels that this CPU supports.
        unsafe { (self.mask_within)(distances, limit) }
    }

    /// Writes each lane's distance to `output`, and returns a mask of the lanes whose distance is at most
    /// `limit`.
    pub fn scan_codes(
        &self,
        tables: &[CostTable],
        stripes: &[CodeStripe],
        limit: u16,
        output: &mut [u16; LANES],
    ) -> u32 {
        // SAFETY: `detect_kernels` returns only kernels that this CPU supports.
        unsafe { (self.scan_codes)(tables, stripes, limit, output) }
    }
}

/// The maximum distance that one differing bit contributes.
pub const MAX_WEIGHT: i8 = 15;

/// The standard deviation of the coordinates in the [`ProjectedVector`] of a unit vector.
pub const COORDINATE_STD_DEV: i16 = 256;

/// One unit of an int8 mean vector equals this many units of a [`ProjectedVector`].
pub const MEAN_SCALE: i16 = 8;

/// Iterates over the indices of the set bits in `mask`.
pub fn iter_lanes(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// Prefetches every cache line of `value`.
#[inline]
pub fn prefetch<T: ?Sized>(value: &T) {
    let (start, size) = (std::ptr::from_ref(value).cast::<i8>(), size_of_val(value));
    // Includes the last byte, because `value` may not be aligned to a cache line.
    for offset in (0..size.div_ceil(64)).map(|line| 64 * line).chain((size > 8).then(|| size - 1)) {
        let line = start.wrapping_add(offset);
        #[cfg(target_arch = "x86_64")]
        x86::prefetch(line);
        #[cfg(target_arch = "aarch64")]
        neon::prefetch(line);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vector_operations_match_portable_kernel() {
        let mut rng = fastrand::Rng::with_seed(1);
        for dimension in [1, 2, 7, 33, 384, 513, 1536, 8192] {
            let floats: Vec<_> = (0..dimension).map(|_| (rng.f32() - 0.5).to_le_bytes()).collect();
            let other: Vec<_> = (0..dimension).map(|_| rng.i8(-127..) as u8).collect();
            let mean_vector = std::array::from_fn(|_| rng.i8(..));
            let run_kernel = |kernel: &SimdKernel| {
                let (mut values, mut projection, mut weights) = (vec![0; dimension], [0; _], [0; _]);
                kernel.quantize_floats(&floats, kernel.find_peak(&floats), &mut values);
                kernel.project_vector(&values, &mean_vector, &mut projection);
                kernel.compute_weights(&projection, &mut weights);
                (
                    kernel.compute_dot_products(&values, &other),
                    kernel.compute_inner_product(&projection, &projection),
                    values,
                    projection,
                    weights,
                )
            };
            for kernel in detect_kernels() {
                assert_eq!(
                    run_kernel(kernel),
                    run_kernel(&PORTABLE),
                    "kernel {}, dimension {dimension}",
                    kernel.name
                );
            }
        }
    }

    #[test]
    fn scan_codes_matches_portable_kernel() {
        let mut rng = fastrand::Rng::with_seed(2);
        for (stripe_count, max_cost) in [(28, 20), (28, 60), (64, 30)] {
            let tables: Vec<CostTable> =
                (0..stripe_count).map(|_| std::array::from_fn(|_| rng.u8(..=max_cost))).collect();
            let stripes: Vec<CodeStripe> =
                (0..stripe_count).map(|_| std::array::from_fn(|_| rng.u8(..))).collect();
            let run_kernel = |kernel: &SimdKernel, limit| {
                let mut distances = [0; LANES];
                (kernel.scan_codes(&tables, &stripes, limit, &mut distances), distances)
            };
            for limit in run_kernel(&PORTABLE, 0).1.into_iter().chain([0, u16::MAX]) {
                for kernel in detect_kernels() {
                    assert_eq!(run_kernel(kernel, limit), run_kernel(&PORTABLE, limit), "{}", kernel.name);
                }
            }
        }
    }
}
