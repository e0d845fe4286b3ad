//! The AVX2 and AVX-512 kernels. One byte shuffle looks up the costs of four bits of 32 codes.

use std::arch::x86_64::*;

use super::{CodeStripe, CostTable, LANES, STRIPES_PER_GROUP, SimdKernel, kernel};

static AVX2: SimdKernel = kernel!("avx2", scan_avx2, "avx2");
// With AVX-512 enabled, the compiler transposes with scatter instructions, which take twice as long.
static AVX512: SimdKernel =
    SimdKernel { project_vector: AVX2.project_vector, ..kernel!("avx512", scan_avx512, "avx512f,avx512bw") };

pub fn detect_kernels() -> impl Iterator<Item = &'static SimdKernel> {
    let has_avx512 = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512bw");
    [has_avx512.then_some(&AVX512), is_x86_feature_detected!("avx2").then_some(&AVX2)].into_iter().flatten()
}

#[inline]
pub fn prefetch(line: *const i8) {
    // SAFETY: a prefetch does not fault on any address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(line) }
}

/// Returns the saturated sum of the costs of one stripe group, one byte for each lane.
#[inline]
#[target_feature(enable = "avx2")]
fn sum_group_avx2(tables: &[CostTable], stripes: &[CodeStripe]) -> __m256i {
    let nibble_mask = _mm256_set1_epi8(15);
    let mut sum = _mm256_setzero_si256();
    for (table, stripe) in tables.iter().zip(stripes) {
        // SAFETY: a table and a stripe are 32 bytes each.
        let (low, high, bytes) = unsafe {
            let load_nibble_table =
                |offset: usize| _mm256_broadcastsi128_si256(_mm_loadu_si128(table[offset..].as_ptr().cast()));
            (load_nibble_table(0), load_nibble_table(16), _mm256_loadu_si256(stripe.as_ptr().cast()))
        };
        let low = _mm256_shuffle_epi8(low, _mm256_and_si256(bytes, nibble_mask));
        let high = _mm256_shuffle_epi8(high, _mm256_and_si256(_mm256_srli_epi16::<4>(bytes), nibble_mask));
        sum = _mm256_adds_epu8(sum, _mm256_adds_epu8(low, high));
    }
    sum
}

#[target_feature(enable = "avx2")]
fn scan_avx2(tables: &[CostTable], stripes: &[CodeStripe], limit: u16, output: &mut [u16; LANES]) -> u32 {
    let (mut low_lanes, mut high_lanes) = (_mm256_setzero_si256(), _mm256_setzero_si256());
    let mut add_sum = |sum| {
        low_lanes = _mm256_add_epi16(low_lanes, _mm256_cvtepu8_epi16(_mm256_castsi256_si128(sum)));
        high_lanes = _mm256_add_epi16(high_lanes, _mm256_cvtepu8_epi16(_mm256_extracti128_si256::<1>(sum)));
    };
    let (groups, remainder) = stripes.as_chunks::<STRIPES_PER_GROUP>();
    for (tables, stripes) in tables.as_chunks::<STRIPES_PER_GROUP>().0.iter().zip(groups) {
        add_sum(sum_group_avx2(tables, stripes));
    }
    add_sum(sum_group_avx2(&tables[groups.len() * STRIPES_PER_GROUP..], remainder));
    // SAFETY: `output` is 64 bytes.
    unsafe {
        _mm256_storeu_si256(output.as_mut_ptr().cast(), low_lanes);
        _mm256_storeu_si256(output[16..].as_mut_ptr().cast(), high_lanes);
    }
    let limit = _mm256_set1_epi16(limit as i16);
    let mask_within = |totals| _mm256_cmpeq_epi16(_mm256_min_epu16(totals, limit), totals);
    // Packing interleaves the halves of its two inputs.
    let packed = _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_packs_epi16(
        mask_within(low_lanes),
        mask_within(high_lanes),
    ));
    _mm256_movemask_epi8(packed) as u32
}

/// Processes two stripes at a time, so `stripes.len()` must be even.
#[target_feature(enable = "avx512f,avx512bw")]
fn scan_avx512(tables: &[CostTable], stripes: &[CodeStripe], limit: u16, output: &mut [u16; LANES]) -> u32 {
    let nibble_mask = _mm512_set1_epi8(15);
    let mut totals = _mm512_setzero_si512();
    for (tables, stripes) in tables.chunks(STRIPES_PER_GROUP).zip(stripes.chunks(STRIPES_PER_GROUP)) {
        let mut sum = _mm512_setzero_si512();
        for (tables, stripes) in tables.as_chunks::<2>().0.iter().zip(stripes.as_chunks::<2>().0) {
            // SAFETY: two tables and two stripes are 64 bytes each.
            let (nibble_tables, bytes) = unsafe {
                (_mm512_loadu_si512(tables.as_ptr().cast()), _mm512_loadu_si512(stripes.as_ptr().cast()))
            };
            let low = _mm512_shuffle_i64x2::<0b10_10_00_00>(nibble_tables, nibble_tables);
            let high = _mm512_shuffle_i64x2::<0b11_11_01_01>(nibble_tables, nibble_tables);
            let low = _mm512_shuffle_epi8(low, _mm512_and_si512(bytes, nibble_mask));
            let high =
                _mm512_shuffle_epi8(high, _mm512_and_si512(_mm512_srli_epi16::<4>(bytes), nibble_mask));
            sum = _mm512_adds_epu8(sum, _mm512_adds_epu8(low, high));
        }
        let sum = _mm256_adds_epu8(_mm512_castsi512_si256(sum), _mm512_extracti64x4_epi64::<1>(sum));
        totals = _mm512_add_epi16(totals, _mm512_cvtepu8_epi16(sum));
    }
    // SAFETY: `output` is 64 bytes.
    unsafe { _mm512_storeu_si512(output.as_mut_ptr().cast(), totals) };
    _mm512_cmple_epu16_mask(totals, _mm512_set1_epi16(limit as i16))
}
