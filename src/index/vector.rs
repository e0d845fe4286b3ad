//! An embedding, quantized to int8.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::kernel;
use crate::base::Score;

/// The maximum number of values in a vector.
pub const MAX_DIMENSION: usize = 8192;

/// Why a sequence of floats is not a valid vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum VectorError {
    #[error("vector is empty")]
    Empty,
    #[error("vector has {0} dimensions, over the limit of {MAX_DIMENSION}")]
    TooManyDimensions(usize),
    #[error("vector is {0} bytes long, which is not a multiple of 4")]
    InvalidByteLength(usize),
    #[error("vector is zero")]
    Zero,
    #[error("vector holds a NaN or an infinite value")]
    NotFinite,
}

/// The direction of an embedding, as int8 values that are scaled so that the maximum magnitude is 127.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Vector {
    values: Box<[u8]>,
    /// The sum of the squared values.
    squared_norm: i32,
}

impl Vector {
    /// Quantizes `floats`.
    pub fn from_floats(floats: &[f32]) -> Result<Self, VectorError> {
        Self::from_float_bytes(&floats.iter().map(|float| float.to_le_bytes()).collect::<Vec<_>>())
    }

    /// Quantizes a `blob` of little-endian float32 values, at any alignment.
    pub fn from_le_bytes(blob: &[u8]) -> Result<Self, VectorError> {
        match blob.as_chunks() {
            (floats, []) => Self::from_float_bytes(floats),
            _ => Err(VectorError::InvalidByteLength(blob.len())),
        }
    }

    fn from_float_bytes(floats: &[[u8; 4]]) -> Result<Self, VectorError> {
        match floats.len() {
            0 => return Err(VectorError::Empty),
            1..=MAX_DIMENSION => {}
            dimension => return Err(VectorError::TooManyDimensions(dimension)),
        }
        let peak = kernel::get_active().find_peak(floats);
        if !peak.is_finite() {
            return Err(VectorError::NotFinite);
        }
        if peak == 0.0 {
            return Err(VectorError::Zero);
        }
        let mut values = vec![0; floats.len()];
        kernel::get_active().quantize_floats(floats, peak, &mut values);
        Ok(Self::from_values(values.into()))
    }

    pub(super) fn from_values(values: Box<[u8]>) -> Self {
        Self { squared_norm: kernel::get_active().compute_dot_products(&values, &values).1, values }
    }

    /// Returns whether `values` is a possible result of quantization.
    pub(super) fn is_quantized(values: &[u8]) -> bool {
        let peak = values.iter().fold(0, |peak, &value| (value as i8).unsigned_abs().max(peak));
        values.len() <= MAX_DIMENSION && peak == 127
    }

    pub(super) fn get_values(&self) -> &[u8] {
        &self.values
    }

    /// Returns the number of values.
    pub fn dimension(&self) -> usize {
        self.values.len()
    }

    /// Returns a unit vector that quantizes to this vector.
    pub fn to_floats(&self) -> Vec<f32> {
        let norm = (self.squared_norm as f32).sqrt();
        self.values.iter().map(|&value| f32::from(value as i8) / norm).collect()
    }

    /// Returns the cosine similarity to `other`. It is exactly 1 for equal vectors.
    pub fn compute_cosine(&self, other: &Self) -> Score {
        self.compute_score(&other.values)
    }

    /// Returns the cosine similarity to the int8 vector `values`.
    pub(super) fn compute_score(&self, values: &[u8]) -> Score {
        let (dot, squared_norm) = kernel::get_active().compute_dot_products(&self.values, values);
        Score((f64::from(dot) / (f64::from(self.squared_norm) * f64::from(squared_norm)).sqrt()) as f32)
    }
}

impl Serialize for Vector {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.values)
    }
}

impl<'de> Deserialize<'de> for Vector {
    /// Borrows from the input, so that a corrupt length causes no allocation.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let values = <&[u8]>::deserialize(deserializer)?;
        if !Self::is_quantized(values) {
            return Err(de::Error::custom("vector is not quantized: expected a maximum magnitude of 127"));
        }
        Ok(Self::from_values(values.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::codec;

    #[test]
    fn quantization_preserves_direction_at_any_dimension_and_magnitude() {
        let mut rng = fastrand::Rng::with_seed(1);
        for dimension in [1, 2, 3, 8, 100, 384, MAX_DIMENSION] {
            let floats: Vec<f32> = (0..dimension).map(|_| rng.f32() * 2.0 - 1.0).collect();
            let unscaled = Vector::from_floats(&floats).unwrap();
            for magnitude in [1e-40, 1e-21, 1.0, 3e38] {
                let scaled: Vec<f32> = floats.iter().map(|float| float * magnitude).collect();
                let vector = Vector::from_floats(&scaled).unwrap();
                assert!(vector.compute_cosine(&unscaled).0 > 0.9999);
                assert_eq!(vector.compute_cosine(&vector), Score(1.0));
                assert_eq!(Vector::from_floats(&vector.to_floats()).as_ref(), Ok(&vector));
                assert_eq!(codec::decode(&codec::encode(&vector)), Ok(vector));
            }
        }
    }

    #[test]
    fn compute_cosine_approximates_float_cosine() {
        let build_vector = |x: f32, y: f32| Vector::from_floats(&[x, y]).unwrap();
        assert!((build_vector(1.0, 0.0).compute_cosine(&build_vector(0.6, 0.8)).0 - 0.6).abs() < 0.003);
        assert_eq!(build_vector(1.0, 2.0).compute_cosine(&build_vector(-1.0, -2.0)), Score(-1.0));
    }

    #[test]
    fn constructors_reject_invalid_vectors() {
        assert_eq!(Vector::from_floats(&[]), Err(VectorError::Empty));
        assert_eq!(Vector::from_floats(&[0.0, -0.0]), Err(VectorError::Zero));
        assert_eq!(Vector::from_floats(&[1.0, f32::NAN]), Err(VectorError::NotFinite));
        assert_eq!(Vector::from_floats(&[f32::NEG_INFINITY]), Err(VectorError::NotFinite));
        assert_eq!(Vector::from_floats(&[1.0; 8193]), Err(VectorError::TooManyDimensions(8193)));
        assert_eq!(Vector::from_le_bytes(&[1; 7]), Err(VectorError::InvalidByteLength(7)));
        for values in [&[][..], &[0, 0], &[128, 127], &[127; 8193]] {
            assert!(codec::decode::<Vector>(&codec::encode(&serde_bytes::Bytes::new(values))).is_err());
        }
    }
}
