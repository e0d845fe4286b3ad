//! A logistic regression over hashed features. `make train` fits its weights to the rows in `training/`.

use smallvec::SmallVec;

use crate::text::hash::combine_hashes;

/// The number of weights in a model. A feature's hash selects one.
pub const WEIGHT_COUNT: usize = 1 << 16;
/// A weight is saved as one signed byte, in units of this size.
pub const WEIGHT_UNIT: f32 = 1.0 / 16.0;

/// The weight indexes of one part of a text.
#[derive(Debug, Default)]
pub struct FeatureGroup(pub SmallVec<u16, 192>);

impl FeatureGroup {
    /// Adds the feature that `hashes` identify within one `namespace`.
    #[inline]
    pub fn push<const N: usize>(&mut self, namespace: u8, hashes: [u32; N]) {
        let hash = hashes.into_iter().fold(combine_hashes(1, namespace.into()), combine_hashes);
        self.0.push((hash >> 48) as u16);
    }

    /// The value of each feature. It gives every group the same norm, so that long texts do not score higher.
    pub fn get_feature_value(&self) -> f32 {
        1.0 / (self.0.len().max(1) as f32).sqrt()
    }
}

/// The quantized weights of a trained model.
pub struct LinearModel(pub &'static [u8; WEIGHT_COUNT]);

impl LinearModel {
    /// The log odds that `group` contributes.
    pub fn compute_logit(&self, group: &FeatureGroup) -> f32 {
        let sum: i32 = group.0.iter().map(|&index| i32::from(self.0[usize::from(index)].cast_signed())).sum();
        sum as f32 * WEIGHT_UNIT * group.get_feature_value()
    }
}
