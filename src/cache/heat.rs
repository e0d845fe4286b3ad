//! Heat: a popularity score that rises with each hit and decays exponentially with time.
//!
//! An entry stores its [`LogHeat`], which is constant between hits. Decay therefore visits no entry, and a tree can
//! keep the entries ordered by heat.

use serde::{Deserialize, Serialize};

use super::error::{Result, ensure_in_range};
use super::time::Timestamp;

/// The popularity of an entry at one time, from 0 to 100.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Heat(pub f64);

impl Heat {
    /// The heat of a new entry.
    pub const INITIAL: Self = Self(50.0);
    /// The heat at which further hits add nothing.
    pub const MAX: Self = Self(100.0);
    const INCREMENT_PER_HIT: f64 = 5.0;

    pub(super) fn validate(self) -> Result<()> {
        ensure_in_range("heat", self.0, 0.0, Self::MAX.0)
    }

    pub(super) fn add_hits(self, hit_count: u32) -> Self {
        Self((self.0 + Self::INCREMENT_PER_HIT * f64::from(hit_count)).min(Self::MAX.0))
    }
}

/// The logarithm of a heat plus the cumulative decay at the time of that heat. It is meaningful only with the
/// [`HeatDecay`] that produced it, so it is never saved or replicated.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct LogHeat(f64);

impl LogHeat {
    /// The value is never negative, so its bits have the same order.
    pub fn to_sort_key(self) -> u64 {
        self.0.to_bits()
    }
}

/// Converts between [`Heat`] and [`LogHeat`], by tracking the cumulative decay of the logarithm of heat.
#[derive(Clone, Copy, Debug)]
pub struct HeatDecay {
    /// When `rate` was last set.
    start_time: Timestamp,
    /// The cumulative decay at `start_time`.
    start_decay: f64,
    /// The decay per microsecond.
    rate: f64,
}

impl HeatDecay {
    /// A lower bound on heat, which keeps its logarithm finite.
    const MIN_HEAT: f64 = 1e-30;
    /// Exceeds `-ln(MIN_HEAT)`, which keeps every `LogHeat` positive.
    const INITIAL_DECAY: f64 = 128.0;

    pub fn new(rate: f64, now: Timestamp) -> Self {
        Self { start_time: now, start_decay: Self::INITIAL_DECAY, rate }
    }

    /// Changes the rate from `now` on, without changing the current heat of any entry.
    pub fn set_rate(&mut self, rate: f64, now: Timestamp) {
        *self = Self { start_time: now, start_decay: self.get_cumulative_decay(now), rate };
    }

    pub fn compute_heat(&self, log_heat: LogHeat, time: Timestamp) -> Heat {
        Heat((log_heat.0 - self.get_cumulative_decay(time)).exp().min(Heat::MAX.0))
    }

    pub fn compute_log_heat(&self, heat: Heat, time: Timestamp) -> LogHeat {
        LogHeat((heat.0.max(Self::MIN_HEAT).ln() + self.get_cumulative_decay(time)).max(0.0))
    }

    /// `time` may precede `start_time`, so the difference is signed.
    fn get_cumulative_decay(&self, time: Timestamp) -> f64 {
        self.start_decay + self.rate * time.0.wrapping_sub(self.start_time.0) as i64 as f64
    }
}
