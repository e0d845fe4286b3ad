//! The counters of one cache or of a whole server.

use serde::{Deserialize, Serialize};
use strum::{EnumCount, EnumIter, IntoEnumIterator, IntoStaticStr, VariantArray};

use super::outcome::Layer;
use crate::matching::MissReason;

/// Identifies one counter in [`Stats`]. `iter()` and the conversion to a name cover the variants without a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Counter {
    #[strum(disabled)]
    Hit(Layer),
    #[strum(disabled)]
    Miss(MissReason),
    /// Hits that clients served from their own memory and reported with TOUCH.
    #[strum(serialize = "hits-touched")]
    Touched,
    TokensSaved,
    Stored,
    Declined,
    Expired,
    Evicted,
    Invalidated,
    /// The lookups with `SHADOW`, and the tokens that their hits would have saved.
    ShadowHits,
    ShadowMisses,
    ShadowTokens,
}

/// The indexes are those of 10 other counters, 15 miss reasons, 3 shadow counters, and the remaining miss reasons.
const FIRST_MISS_INDEX: usize = 10;
const FIRST_SHADOW_INDEX: usize = 25;
const SHADOW_COUNTER_COUNT: usize = 3;
const COUNTER_COUNT: usize = FIRST_MISS_INDEX + SHADOW_COUNTER_COUNT + MissReason::COUNT;

impl Counter {
    /// The index is part of the saved format.
    fn to_index(self) -> usize {
        match self {
            Self::Hit(layer) => layer as usize,
            Self::Touched => 3,
            Self::TokensSaved => 4,
            Self::Stored => 5,
            Self::Declined => 6,
            Self::Expired => 7,
            Self::Evicted => 8,
            Self::Invalidated => 9,
            Self::ShadowHits => FIRST_SHADOW_INDEX,
            Self::ShadowMisses => FIRST_SHADOW_INDEX + 1,
            Self::ShadowTokens => FIRST_SHADOW_INDEX + 2,
            Self::Miss(reason) => match FIRST_MISS_INDEX + reason as usize {
                index @ ..FIRST_SHADOW_INDEX => index,
                index => index + SHADOW_COUNTER_COUNT,
            },
        }
    }
}

/// A value for each [`Counter`]. It is saved as a list, so a counter added at the end needs no new format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<u64>", into = "Vec<u64>")]
pub struct Stats([u64; COUNTER_COUNT]);

impl From<Vec<u64>> for Stats {
    fn from(counts: Vec<u64>) -> Self {
        Self(std::array::from_fn(|index| counts.get(index).copied().unwrap_or(0)))
    }
}

impl From<Stats> for Vec<u64> {
    fn from(stats: Stats) -> Self {
        stats.0.into()
    }
}

impl Stats {
    /// Adds `amount`, which may be negative, to `counter`. The result saturates.
    pub fn add(&mut self, counter: Counter, amount: i64) {
        let count = &mut self.0[counter.to_index()];
        *count = count.saturating_add_signed(amount);
    }

    /// Returns the value of `counter`.
    pub fn get(&self, counter: Counter) -> u64 {
        self.0[counter.to_index()]
    }

    /// Returns the fraction of lookups that hit, including the hits reported with TOUCH.
    pub fn compute_hit_rate(&self) -> f64 {
        let hit_counters = Layer::VARIANTS.iter().copied().map(Counter::Hit).chain([Counter::Touched]);
        let hit_count: f64 = hit_counters.map(|counter| self.get(counter) as f64).sum();
        hit_count / (hit_count + self.count_misses() as f64).max(1.0)
    }

    /// Returns every counter with its field name in INFO.
    pub fn list_named_counts(&self) -> Vec<(String, u64)> {
        let hits = Layer::VARIANTS
            .iter()
            .map(|&layer| (format!("hits-{}", <&str>::from(layer)), self.get(Counter::Hit(layer))));
        let misses = MissReason::VARIANTS
            .iter()
            .map(|&reason| (format!("misses-{}", <&str>::from(reason)), self.get(Counter::Miss(reason))));
        let others = Counter::iter().map(|counter| (<&str>::from(counter).to_owned(), self.get(counter)));
        hits.chain([("misses".to_owned(), self.count_misses())]).chain(misses).chain(others).collect()
    }

    fn count_misses(&self) -> u64 {
        let counts = MissReason::VARIANTS.iter().map(|&reason| self.get(Counter::Miss(reason)));
        counts.fold(0, u64::saturating_add)
    }
}
