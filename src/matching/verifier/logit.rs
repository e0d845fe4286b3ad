//! The quantized output of the verifier's model.

use serde::{Deserialize, Serialize};

/// The log odds that a hit is correct, in steps of 1/16 with an offset of `ZERO`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Logit(pub(super) u8);

impl Logit {
    pub const VALUE_COUNT: usize = 256;
    pub const ZERO: Self = Self(112);
    /// Greater than any prediction.
    pub const UNREACHABLE: Self = Self(u8::MAX);

    pub fn to_probability(self) -> f32 {
        sigmoid(self.to_f32())
    }

    pub fn to_f32(self) -> f32 {
        (f32::from(self.0) - f32::from(Self::ZERO.0)) / 16.0
    }

    pub fn from_f32(logit: f32) -> Self {
        Self(((logit * 16.0 + f32::from(Self::ZERO.0)) as u8).min(Self::UNREACHABLE.0 - 1))
    }
}

/// The logistic function. It uses libm, whose result is identical on every machine.
pub fn sigmoid(logit: f32) -> f32 {
    1.0 / (1.0 + libm::expf(-logit))
}
