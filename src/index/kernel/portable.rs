//! The loops in plain Rust, written so that the compiler vectorizes them in each kernel that inlines them.

use super::{COORDINATE_STD_DEV, CodeStripe, CostTable, LANES, MAX_WEIGHT, MEAN_SCALE, STRIPES_PER_GROUP};

/// The number of coordinates in a [`ProjectedVector`].
pub const PROJECTED_DIMENSION: usize = 512;

/// A vector after a fixed random rotation, which preserves angles and distributes the norm evenly over the
/// coordinates.
pub type ProjectedVector = [i16; PROJECTED_DIMENSION];

/// 1.5 * 2^23. Adding it to a float leaves the nearest integer in the low bits, which is faster than a
/// saturating cast.
const ROUNDING_BIAS: f32 = 12_582_912.0;

/// Fixed random signs: one for each dimension, then one for each coordinate. Saved codes depend on them.
static RANDOM_SIGNS: [i8; crate::index::MAX_DIMENSION + PROJECTED_DIMENSION] = {
    let (mut signs, mut state, mut index) = ([1; _], 1_u64, 0);
    while index < signs.len() {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        if state >> 63 == 1 {
            signs[index] = -1;
        }
        index += 1;
    }
    signs
};

/// Returns the bits of the maximum magnitude. Magnitudes sort like their bit patterns, with infinity and NaN
/// last.
#[inline(always)]
pub fn find_peak(floats: &[[u8; 4]]) -> u32 {
    floats.iter().fold(0, |peak, bytes| peak.max(u32::from_le_bytes(*bytes) & (u32::MAX >> 1)))
}

#[inline(always)]
pub fn quantize_floats(floats: &[[u8; 4]], peak: f32, output: &mut [u8]) {
    // The reciprocal of a tiny peak would overflow.
    let prescale = if peak < 1e-20 { 1e20 } else { 1.0 };
    let scale = 127.0 / (peak * prescale);
    for (value, bytes) in output.iter_mut().zip(floats) {
        *value = (f32::from_le_bytes(*bytes) * prescale * scale + ROUNDING_BIAS).to_bits() as u8;
    }
}

#[inline(always)]
pub fn compute_dot_products(a: &[u8], b: &[u8]) -> (i32, i32) {
    let compute_dot = |a: &[u8], b: &[u8]| {
        a.iter().zip(b).fold(0_i32, |sum, (&a, &b)| sum.wrapping_add(i32::from(a as i8) * i32::from(b as i8)))
    };
    (compute_dot(a, b), compute_dot(b, b))
}

#[inline(always)]
pub fn compute_inner_product(a: &ProjectedVector, b: &ProjectedVector) -> i32 {
    a.iter().zip(b).fold(0_i32, |sum, (&a, &b)| sum.wrapping_add(i32::from(a) * i32::from(b)))
}

/// Applies two rounds of sign flips and Hadamard transforms, with a transposition between them.
#[inline(always)]
pub fn project_vector(values: &[u8], mean_vector: &[i8; PROJECTED_DIMENSION], output: &mut ProjectedVector) {
    // A vector with more values than `PROJECTED_DIMENSION` is summed in segments, and one with fewer is
    // repeated.
    let mut folded = [0_i16; PROJECTED_DIMENSION];
    let copy_count = (PROJECTED_DIMENSION / values.len()).max(1);
    for copy in 0..copy_count {
        let start = copy * values.len();
        for (values, signs) in
            values.chunks(PROJECTED_DIMENSION).zip(RANDOM_SIGNS[start..].chunks(PROJECTED_DIMENSION))
        {
            for ((sum, &value), &sign) in folded[start..].iter_mut().zip(values).zip(signs) {
                *sum += i16::from(value as i8) * i16::from(sign);
            }
        }
    }
    let mut first_round = [0.0; PROJECTED_DIMENSION];
    for (float, &sum) in first_round.iter_mut().zip(&folded) {
        *float = f32::from(sum);
    }
    apply_hadamard(&mut first_round);
    let mut second_round = [0.0; PROJECTED_DIMENSION];
    for row in 0..64 {
        for lane in 0..8 {
            second_round[lane * 64 + row] = first_round[row * 8 + lane];
        }
    }
    for (float, &sign) in second_round.iter_mut().zip(&RANDOM_SIGNS[crate::index::MAX_DIMENSION..]) {
        *float *= f32::from(sign);
    }
    apply_hadamard(&mut second_round);
    // Each round multiplied the norm by 8.
    let norm = (compute_inner_product(&folded, &folded).max(1) as f32).sqrt() * 64.0;
    let scale = f32::from(COORDINATE_STD_DEV) * (PROJECTED_DIMENSION as f32).sqrt() / norm;
    for ((output, float), &mean_vector) in output.iter_mut().zip(&second_round).zip(mean_vector) {
        *output = (float * scale + ROUNDING_BIAS).to_bits() as i16 - i16::from(mean_vector) * MEAN_SCALE;
    }
}

/// Transforms each column of 64 rows of 8, so that no step crosses the lanes of a register.
#[inline(always)]
fn apply_hadamard(floats: &mut [f32; PROJECTED_DIMENSION]) {
    apply_butterflies::<8>(floats);
    apply_butterflies::<32>(floats);
    apply_butterflies::<128>(floats);
}

#[inline(always)]
fn apply_butterflies<const STRIDE: usize>(floats: &mut [f32; PROJECTED_DIMENSION]) {
    for group in floats.chunks_exact_mut(4 * STRIDE) {
        for offset in 0..STRIDE {
            let [x0, x1, x2, x3] = [
                group[offset],
                group[offset + STRIDE],
                group[offset + 2 * STRIDE],
                group[offset + 3 * STRIDE],
            ];
            group[offset] = (x0 + x1) + (x2 + x3);
            group[offset + STRIDE] = (x0 - x1) + (x2 - x3);
            group[offset + 2 * STRIDE] = (x0 + x1) - (x2 + x3);
            group[offset + 3 * STRIDE] = (x0 - x1) - (x2 - x3);
        }
    }
}

#[inline(always)]
pub fn compute_weights(projection: &ProjectedVector, output: &mut [i8; PROJECTED_DIMENSION]) {
    // A mean weight of 5 keeps the cost of a stripe group within 8 bits.
    let magnitude_sum: i32 = projection.iter().map(|&value| i32::from(value.abs())).sum();
    let scale = (4.5 * 65536.0 * PROJECTED_DIMENSION as f32 / magnitude_sum.max(1) as f32) as u16;
    for (output, &value) in output.iter_mut().zip(projection) {
        let weight = ((u32::from(value.unsigned_abs()) * u32::from(scale)) >> 16) as u16;
        let weight = (weight + 1).min(MAX_WEIGHT as u16) as i8;
        *output = if value < 0 { -weight } else { weight };
    }
}

pub fn scan_codes(
    tables: &[CostTable],
    stripes: &[CodeStripe],
    limit: u16,
    output: &mut [u16; LANES],
) -> u32 {
    *output = [0; LANES];
    for (tables, stripes) in tables.chunks(STRIPES_PER_GROUP).zip(stripes.chunks(STRIPES_PER_GROUP)) {
        for (lane, total) in output.iter_mut().enumerate() {
            let costs = tables.iter().zip(stripes).map(|(table, stripe)| {
                let byte = usize::from(stripe[lane]);
                u16::from(table[byte & 15]) + u16::from(table[16 + (byte >> 4)])
            });
            *total += costs.sum::<u16>().min(255);
        }
    }
    mask_within(output, limit)
}

#[inline(always)]
pub fn mask_within(distances: &[u16; LANES], limit: u16) -> u32 {
    let mut mask = 0;
    for (lane, &distance) in distances.iter().enumerate() {
        mask |= u32::from(distance <= limit) << lane;
    }
    mask
}
