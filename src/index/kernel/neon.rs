//! The NEON kernel, which every 64-bit Arm processor can run.

use std::arch::aarch64::*;

use super::{CodeStripe, CostTable, LANES, STRIPES_PER_GROUP, SimdKernel, kernel};

pub static NEON: SimdKernel = kernel!("neon", scan_codes);

#[inline]
pub fn prefetch(line: *const i8) {
    // SAFETY: a prefetch does not fault on any address.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) line, options(nostack, readonly, preserves_flags))
    }
}

#[target_feature(enable = "neon")]
fn scan_codes(tables: &[CostTable], stripes: &[CodeStripe], limit: u16, output: &mut [u16; LANES]) -> u32 {
    let mut totals = [vdupq_n_u16(0); 4];
    for (tables, stripes) in tables.chunks(STRIPES_PER_GROUP).zip(stripes.chunks(STRIPES_PER_GROUP)) {
        let mut sums = [vdupq_n_u8(0); 2];
        for (table, stripe) in tables.iter().zip(stripes) {
            // SAFETY: a table and a stripe are 32 bytes each.
            let (costs, bytes) = unsafe { (vld1q_u8_x2(table.as_ptr()), vld1q_u8_x2(stripe.as_ptr())) };
            for (sum, bytes) in sums.iter_mut().zip([bytes.0, bytes.1]) {
                let low = vqtbl1q_u8(costs.0, vandq_u8(bytes, vdupq_n_u8(15)));
                *sum = vqaddq_u8(*sum, vqaddq_u8(low, vqtbl1q_u8(costs.1, vshrq_n_u8::<4>(bytes))));
            }
        }
        for (half, sum) in sums.into_iter().enumerate() {
            totals[2 * half] = vaddw_u8(totals[2 * half], vget_low_u8(sum));
            totals[2 * half + 1] = vaddw_high_u8(totals[2 * half + 1], sum);
        }
    }
    let lane_bits = vmovl_u8(vcreate_u8(0x8040_2010_0804_0201));
    let mut mask = 0;
    for (quarter, totals) in totals.into_iter().enumerate() {
        // SAFETY: `output` has eight lanes for each quarter.
        unsafe { vst1q_u16(output[8 * quarter..].as_mut_ptr(), totals) };
        mask |= u32::from(vaddvq_u16(vandq_u16(vcleq_u16(totals, vdupq_n_u16(limit)), lane_bits)))
            << (8 * quarter);
    }
    mask
}
