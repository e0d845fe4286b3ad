//! The set of slots that have one label. Most sets are small, but one can cover most of a cache.

use roaring::RoaringBitmap;
use smallvec::SmallVec;

use crate::base::{Slot, estimate_allocation_bytes};

const MAX_ARRAY_LENGTH: usize = 64;

/// An array becomes a bitmap above `MAX_ARRAY_LENGTH` slots, and an array again at a quarter of that.
#[derive(Debug)]
pub enum PostingList {
    /// For a label that no selector can name. The count shows when the label is unused.
    CountOnly(u32),
    Array(SmallVec<u32, 4>),
    Bitmap(Box<RoaringBitmap>),
}

impl PostingList {
    pub fn insert(&mut self, slot: Slot) {
        match self {
            Self::CountOnly(count) => *count += 1,
            Self::Array(slots) if slots.len() < MAX_ARRAY_LENGTH => slots.push(slot.0),
            Self::Array(slots) => *self = Self::Bitmap(Box::new(slots.iter().chain([&slot.0]).collect())),
            Self::Bitmap(slots) => _ = slots.insert(slot.0),
        }
    }

    pub fn remove(&mut self, slot: Slot) {
        match self {
            Self::CountOnly(count) => *count -= 1,
            Self::Array(slots) => slots.retain(|index| *index != slot.0),
            Self::Bitmap(slots) => {
                slots.remove(slot.0);
                if slots.len() as usize <= MAX_ARRAY_LENGTH / 4 {
                    *self = Self::Array(slots.iter().collect());
                }
            }
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::CountOnly(count) => *count as usize,
            Self::Array(slots) => slots.len(),
            Self::Bitmap(slots) => slots.len() as usize,
        }
    }

    pub fn is_empty(&self) -> bool {
        if let Self::Bitmap(slots) = self { slots.is_empty() } else { self.len() == 0 }
    }

    /// Returns the slot at `index`, which must be less than `len`.
    pub fn get_slot(&self, index: usize) -> Slot {
        let slot = match self {
            Self::CountOnly(_) => None,
            Self::Array(slots) => slots.get(index).copied(),
            Self::Bitmap(slots) => slots.select(index as u32),
        };
        Slot(slot.expect("index is less than len"))
    }

    pub fn to_bitmap(&self) -> RoaringBitmap {
        match self {
            Self::CountOnly(_) => RoaringBitmap::new(),
            Self::Array(slots) => slots.iter().collect(),
            Self::Bitmap(slots) => (**slots).clone(),
        }
    }

    pub fn memory_usage(&self) -> usize {
        match self {
            Self::Array(slots) if slots.spilled() => estimate_allocation_bytes(4 * slots.capacity()),
            Self::CountOnly(_) | Self::Array(_) => 0,
            Self::Bitmap(slots) => 32 + estimate_bitmap_bytes(slots),
        }
    }
}

pub fn estimate_bitmap_bytes(bitmap: &RoaringBitmap) -> usize {
    if bitmap.is_empty() {
        return 0;
    }
    // `statistics` counts 4 bytes per 2-byte array item, and reports bitset containers in bits.
    let stats = bitmap.statistics();
    let container_bytes = stats.n_bytes_array_containers / 2 + stats.n_bytes_bitset_containers / 8;
    32 * (stats.n_containers as usize).next_power_of_two().max(4)
        + (container_bytes + stats.n_bytes_run_containers) as usize
}
