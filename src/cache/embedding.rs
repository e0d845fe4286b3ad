//! The vector in a request, and the schema that all vectors of a cache must match.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::error::{CacheError, Result, ensure_at_most, ensure_equal};
use super::limits;
use crate::base::codec::ensure;
use crate::index::{MAX_DIMENSION, Vector};

/// A vector argument before validation.
#[derive(Debug)]
pub enum RawVector<'a> {
    /// The `FP32` argument: little-endian float32 values.
    Blob(&'a [u8]),
    /// The `VALUES` argument.
    Values(Vec<f32>),
}

/// A validated vector, with the name of the model that produced it if the client gave one.
#[derive(Clone, Debug)]
pub struct Embedding<'a> {
    pub vector: Vector,
    pub embedder: Option<Cow<'a, [u8]>>,
}

/// The dimension and the embedder of the vectors in a cache. The first stored vector sets them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VectorSchema {
    /// False before the first vector and after INVALIDATE ALL. The other fields then only serve to detect whether
    /// the next vector is from a different embedder.
    is_enforced: bool,
    dimension: usize,
    embedder: Option<Box<[u8]>>,
    /// Set for a name from format 1, when clients sent `model` regardless of options. The schema then also accepts
    /// `model#options`. It is saved in the cache header.
    #[serde(skip)]
    pub has_partial_name: bool,
}

impl VectorSchema {
    /// Returns the required dimension, or `None` if any is accepted.
    pub fn get_dimension(&self) -> Option<usize> {
        self.is_enforced.then_some(self.dimension)
    }

    /// Returns the dimension of the most recently stored vector, or 0 if there has been none.
    pub fn get_last_dimension(&self) -> usize {
        self.dimension
    }

    pub fn get_embedder(&self) -> Option<&[u8]> {
        self.embedder.as_deref().filter(|_| self.is_enforced)
    }

    /// Lets the next stored vector set a different dimension and embedder.
    pub fn stop_enforcing(&mut self) {
        self.is_enforced = false;
    }

    /// Converts `raw_vector`, with a specific error for a blob of float64 values.
    pub fn parse_vector(&self, raw_vector: &RawVector) -> Result<Vector> {
        match raw_vector {
            RawVector::Values(values) => Ok(Vector::from_floats(values)?),
            RawVector::Blob(blob) => {
                // This check comes first, because float64 values read as float32 are often not finite, and that
                // error would hide the cause.
                if blob.len() % 4 == 0 && (4..=4 * MAX_DIMENSION).contains(&blob.len()) {
                    self.check_blob(blob)?;
                }
                Ok(Vector::from_le_bytes(blob)?)
            }
        }
    }

    /// Fails if `embedding` has a different dimension or embedder name.
    #[inline]
    pub fn check_embedding(&self, embedding: &Embedding) -> Result<()> {
        self.check_dimension(embedding.vector.dimension())?;
        match (self.get_embedder(), embedding.embedder.as_deref()) {
            (Some(expected), Some(name)) if name != expected && !self.is_completed_by(name) => {
                Err(CacheError::EmbedderMismatch { name: name.into(), expected: expected.into() })
            }
            _ => Ok(()),
        }
    }

    /// Returns the schema that results from storing `embedding`, or `None` if it is unchanged.
    pub fn derive_update(&self, embedding: &Embedding) -> Option<Self> {
        let is_new_name = |name| self.embedder.is_none() || self.is_completed_by(name);
        (!self.is_enforced || embedding.embedder.as_deref().is_some_and(is_new_name)).then(|| Self {
            is_enforced: true,
            dimension: embedding.vector.dimension(),
            embedder: embedding.embedder.as_deref().map(Box::from),
            has_partial_name: false,
        })
    }

    /// Whether `next` replaces the embedder that was in use before INVALIDATE ALL with a different one.
    pub fn is_embedder_replaced_by(&self, next: &Self) -> bool {
        !self.is_enforced
            && self.dimension > 0
            && (self.dimension, &self.embedder) != (next.dimension, &next.embedder)
    }

    pub fn validate(&self) -> Result<()> {
        ensure!(!self.is_enforced || self.dimension > 0, "schema requires vectors of dimension 0");
        ensure_at_most("schema dimension", self.dimension, MAX_DIMENSION)?;
        ensure_at_most(
            "embedder name length",
            self.embedder.as_deref().map_or(0, <[u8]>::len),
            limits::MAX_NAME_BYTES,
        )
    }

    /// Fails if `dimension` from saved data, which the message calls `name`, differs from that of the schema.
    /// The message shows `None` as 0, which is never a valid dimension.
    pub fn validate_dimension(&self, name: &'static str, dimension: Option<usize>) -> Result<()> {
        ensure_equal(name, dimension.unwrap_or(0), self.get_dimension().unwrap_or(0))
    }

    fn check_dimension(&self, dimension: usize) -> Result<()> {
        match self.get_dimension() {
            Some(expected) if dimension != expected => {
                Err(CacheError::DimensionMismatch { dimension, expected })
            }
            _ => Ok(()),
        }
    }

    fn check_blob(&self, blob: &[u8]) -> Result<()> {
        let dimension = blob.len() / 4;
        match self.get_dimension() {
            Some(expected) if dimension == 2 * expected => {
                Err(CacheError::Float64DimensionMismatch { dimension, expected })
            }
            None if is_probably_float64(blob) => Err(CacheError::Float64Blob),
            _ => self.check_dimension(dimension),
        }
    }

    /// Whether the stored name is partial, and `name` is that name followed by `#options`.
    fn is_completed_by(&self, name: &[u8]) -> bool {
        let options = self.get_embedder().and_then(|model| name.strip_prefix(model));
        self.has_partial_name && options.is_some_and(|options| options.starts_with(b"#"))
    }
}

/// Read as two float32 values, a typical float64 has a high half near 1 and a low half of arbitrary magnitude.
fn is_probably_float64(blob: &[u8]) -> bool {
    let (words, _) = blob.as_chunks::<4>();
    let (word_pairs, remainder) = words.as_chunks::<2>();
    let iter_halves = || word_pairs.iter().map(|pair| pair.map(|word| f32::from_le_bytes(word).abs()));
    let outlier_count =
        iter_halves().filter(|&[low, high]| high > 0.01 && (low > 1e12 || low.is_nan())).count();
    remainder.is_empty() && outlier_count >= 3 && iter_halves().all(|[_, high]| high <= 8.0)
}
