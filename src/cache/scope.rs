//! The scope of an entry or a lookup: a set of name-value pairs with a canonical encoding.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use super::error::{CacheError, Result};
use super::limits;

/// The encoded name length that identifies the `USER` pair.
const USER_MARKER: u16 = u16::MAX;
/// The name length and the value length that start an encoded pair.
const PAIR_HEADER_BYTES: usize = 4;

/// One `SCOPE name value` or `USER value` argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ScopePair<'a> {
    /// `None` for the `USER` pair, which therefore sorts first.
    pub name: Option<&'a [u8]>,
    pub value: &'a [u8],
}

impl ScopePair<'_> {
    /// The `USER` pair is called "user", in any letter case.
    fn has_name(self, name: &[u8]) -> bool {
        self.name.map_or_else(|| name.eq_ignore_ascii_case(b"user"), |pair_name| pair_name == name)
    }
}

/// A set of pairs. Equal sets have equal bytes: the sorted pairs, each as name length, value length, name and value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope(SmallVec<u8, 64>);

impl Scope {
    /// Sorts and encodes `pairs`. Fails on a duplicate name, an empty user id or a value over the limits.
    pub fn new(pairs: &mut [ScopePair]) -> Result<Self> {
        if pairs.len() > limits::MAX_SCOPE_PAIRS {
            return Err(CacheError::TooManyScopePairs);
        }
        pairs.sort_unstable();
        let mut bytes = SmallVec::new();
        for (index, pair) in pairs.iter().enumerate() {
            let is_duplicate = index > 0 && pairs[index - 1].name == pair.name;
            let is_too_long = pair.name.map_or(0, <[u8]>::len).max(pair.value.len()) > limits::MAX_NAME_BYTES;
            match pair.name {
                Some(name) if is_duplicate => {
                    return Err(CacheError::DuplicateScopeName { name: name.into() });
                }
                Some(name) if is_too_long => return Err(CacheError::ScopePairTooLong { name: name.into() }),
                None if is_duplicate => return Err(CacheError::DuplicateUser),
                None if is_too_long => return Err(CacheError::UserTooLong),
                None if pair.value.is_empty() => return Err(CacheError::EmptyUser),
                _ => {}
            }
            bytes.extend(pair.name.map_or(USER_MARKER, |name| name.len() as u16).to_le_bytes());
            bytes.extend((pair.value.len() as u16).to_le_bytes());
            bytes.extend(pair.name.unwrap_or_default());
            bytes.extend(pair.value);
        }
        Ok(Self(bytes))
    }

    /// Returns `None` unless `bytes` is the encoding of a scope.
    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let mut pairs: SmallVec<ScopePair, 4> =
            decode_pairs(bytes).map(|(pair, _)| pair).take(limits::MAX_SCOPE_PAIRS).collect();
        Self::new(&mut pairs).ok().filter(|scope| scope.as_bytes() == bytes)
    }

    /// Does not validate `bytes`, which must come from [`Scope::as_bytes`].
    pub(super) fn from_valid_bytes(bytes: &[u8]) -> Self {
        Self(SmallVec::from(bytes))
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Whether the scope has no pairs.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the scope has a `USER` pair.
    pub fn is_private(&self) -> bool {
        self.0.starts_with(&USER_MARKER.to_le_bytes())
    }

    /// Iterates over the pairs in sorted order.
    pub fn iter_pairs(&self) -> impl Iterator<Item = ScopePair<'_>> {
        decode_pairs(&self.0).map(|(pair, _)| pair)
    }

    /// Iterates over the encoding of each pair, which is also the encoding of the scope with only that pair.
    pub(super) fn iter_encoded_pairs(&self) -> impl Iterator<Item = &[u8]> {
        decode_pairs(&self.0).map(|(_, bytes)| bytes)
    }

    pub(super) fn is_superset(&self, other: &Self) -> bool {
        other.iter_encoded_pairs().all(|required| self.iter_encoded_pairs().any(|pair| pair == required))
    }

    /// Whether a pair is called `name`.
    pub(super) fn has_name(&self, name: &str) -> bool {
        self.iter_pairs().any(|pair| pair.has_name(name.as_bytes()))
    }

    /// Returns the scope without the pair called `name`, or `None` if there is no such pair.
    pub(super) fn drop_pair(&self, name: &[u8]) -> Option<Self> {
        let mut bytes = SmallVec::new();
        for (_, encoded_pair) in decode_pairs(&self.0).filter(|(pair, _)| !pair.has_name(name)) {
            bytes.extend(encoded_pair);
        }
        (bytes.len() < self.0.len()).then_some(Self(bytes))
    }
}

/// Yields each pair with its encoding, and stops at a truncated pair.
fn decode_pairs(mut remaining: &[u8]) -> impl Iterator<Item = (ScopePair<'_>, &[u8])> {
    std::iter::from_fn(move || {
        let &[name_low, name_high, value_low, value_high] = remaining.first_chunk()?;
        let name_length = Some(u16::from_le_bytes([name_low, name_high])).filter(|&len| len != USER_MARKER);
        let value_length = u16::from_le_bytes([value_low, value_high]);
        let value_offset = PAIR_HEADER_BYTES + name_length.map_or(0, usize::from);
        let bytes = remaining.split_off(..value_offset + usize::from(value_length))?;
        let name = name_length.map(|_| &bytes[PAIR_HEADER_BYTES..value_offset]);
        Some((ScopePair { name, value: &bytes[value_offset..] }, bytes))
    })
}

impl Serialize for Scope {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Scope {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let scope = Self::from_bytes(<&[u8]>::deserialize(deserializer)?);
        scope.ok_or_else(|| serde::de::Error::custom("scope encoding is not canonical"))
    }
}
