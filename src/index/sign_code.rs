//! Sign codes: fixed-size approximations of vectors, whose comparison cost is independent of the dimension.
//!
//! A code has one sign bit for each coordinate of a [`ProjectedVector`]. The distance from a query to a code
//! is the sum of the query's magnitudes at the coordinates where the signs differ. That estimates the angle
//! more accurately than the Hamming distance.

use super::kernel::{
    self, COORDINATE_STD_DEV, CodeStripe, CostTable, LANES, MAX_WEIGHT, PROJECTED_DIMENSION, ProjectedVector,
};

/// A code and its 4-byte row id total 32 bytes.
pub const CODE_BYTES: usize = 28;
pub const CENTROID_BYTES: usize = PROJECTED_DIMENSION / 8;

/// The signs of the first 224 coordinates of a stored vector's projection.
pub type SignCode = [u8; CODE_BYTES];
/// The signs of all 512 coordinates of a cluster's mean.
pub type Centroid = [u8; CENTROID_BYTES];

/// Returns one bit for each of the first `8 * BYTES` coordinates, set if the coordinate is negative.
pub fn encode_signs<const BYTES: usize>(projection: &ProjectedVector) -> [u8; BYTES] {
    let groups = projection.as_chunks::<8>().0;
    std::array::from_fn(|byte| {
        groups[byte].iter().rev().fold(0, |bits, &value| bits << 1 | u8::from(value < 0))
    })
}

/// `BIT_COSTS[bit][weight + MAX_WEIGHT][nibble]` is the magnitude of `weight` if that bit of `nibble` differs
/// from the sign of `weight`, and otherwise 0.
static BIT_COSTS: [[[u8; 16]; 32]; 4] = {
    let mut costs = [[[0; 16]; 32]; 4];
    let mut flat_index = 0;
    while flat_index < 4 * 32 * 16 {
        let (bit, weight, nibble) = (flat_index / 512, flat_index / 16 % 32, flat_index % 16);
        let signed_weight = weight as i8 - MAX_WEIGHT;
        if (nibble >> bit & 1 == 1) != (signed_weight < 0) {
            costs[bit][weight][nibble] = signed_weight.unsigned_abs();
        }
        flat_index += 1;
    }
    costs
};

/// Lookup tables for the distances from one projected vector to many codes.
pub struct DistanceTable {
    cost_tables: [CostTable; CENTROID_BYTES],
    /// The distance to a `SignCode` that differs in every bit.
    pub max_code_distance: f32,
    /// The distance to a `Centroid` that differs in every bit.
    pub max_centroid_distance: f32,
}

impl DistanceTable {
    pub fn new(projection: &ProjectedVector) -> Self {
        let mut weights = [0; PROJECTED_DIMENSION];
        kernel::get_active().compute_weights(projection, &mut weights);
        let sum_magnitudes = |weights: &[i8]| {
            f32::from(weights.iter().map(|weight| u16::from(weight.unsigned_abs())).sum::<u16>())
        };
        let mut table = Self {
            cost_tables: [[0; _]; _],
            max_code_distance: sum_magnitudes(&weights[..CODE_BYTES * 8]),
            max_centroid_distance: sum_magnitudes(&weights),
        };
        let nibble_tables = table.cost_tables.as_flattened_mut().as_chunks_mut::<16>().0;
        for (nibble_table, weights) in nibble_tables.iter_mut().zip(weights.as_chunks::<4>().0) {
            let [bit0, bit1, bit2, bit3] =
                [0, 1, 2, 3].map(|bit| &BIT_COSTS[bit][(weights[bit] + MAX_WEIGHT) as usize % 32]);
            *nibble_table =
                std::array::from_fn(|nibble| bit0[nibble] + bit1[nibble] + bit2[nibble] + bit3[nibble]);
        }
        table
    }

    pub fn from_centroid(centroid: &Centroid) -> Self {
        Self::new(&std::array::from_fn(|axis| {
            if centroid[axis / 8] >> (axis % 8) & 1 == 1 { -COORDINATE_STD_DEV } else { COORDINATE_STD_DEV }
        }))
    }

    /// Writes the distance to each code in `block` to `output`, and returns a mask of the lanes whose
    /// distance is at most `limit`.
    pub fn scan_block<const BYTES: usize>(
        &self,
        block: &CodeBlock<BYTES>,
        limit: u16,
        output: &mut [u16; LANES],
    ) -> u32 {
        kernel::get_active().scan_codes(&self.cost_tables[..BYTES], &block.0, limit, output)
    }
}

/// [`LANES`] codes in transposed layout, so that one load reads the same byte of every code.
#[derive(Clone, Debug)]
pub struct CodeBlock<const BYTES: usize>([CodeStripe; BYTES]);

impl<const BYTES: usize> CodeBlock<BYTES> {
    pub const EMPTY: Self = Self([[0; LANES]; BYTES]);

    pub fn get(&self, lane: usize) -> [u8; BYTES] {
        std::array::from_fn(|byte| self.0[byte][lane])
    }

    pub fn set(&mut self, lane: usize, code: &[u8; BYTES]) {
        self.0.iter_mut().zip(code).for_each(|(stripe, &byte)| stripe[lane] = byte);
    }
}
