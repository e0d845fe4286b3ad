//! Reads one argument at a time as a typed value within limits.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use crate::cache::{limits, quote_bytes};
use crate::server::error::{ArgumentError, ArgumentResult};

/// A longer argument is rejected as a number without being parsed.
const MAX_NUMBER_BYTES: usize = 512;

/// A cursor over the arguments that follow the key.
pub struct ArgumentReader<'a> {
    remaining: std::slice::Iter<'a, &'a [u8]>,
    /// The name of the next argument in error messages.
    name: &'static str,
}

impl<'a> Iterator for ArgumentReader<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.remaining.next().copied()
    }
}

impl<'a> ArgumentReader<'a> {
    pub fn new(arguments: &'a [&'a [u8]]) -> Self {
        Self { remaining: arguments.iter(), name: "argument" }
    }

    pub fn is_empty(&self) -> bool {
        self.remaining.len() == 0
    }

    /// Sets the name that errors use for the arguments that are read next.
    pub fn set_name(&mut self, name: &'static str) -> &mut Self {
        self.name = name;
        self
    }

    #[inline]
    pub fn read_bytes(&mut self) -> ArgumentResult<&'a [u8]> {
        match self.next() {
            Some(bytes) => Ok(bytes),
            None => Err(ArgumentError::MissingValue { name: self.name }),
        }
    }

    #[inline]
    pub fn read_bounded_bytes(&mut self, max_bytes: usize) -> ArgumentResult<&'a [u8]> {
        let bytes = self.read_bytes()?;
        if bytes.len() > max_bytes {
            return Err(ArgumentError::TooLong { name: self.name, max_bytes });
        }
        Ok(bytes)
    }

    /// Reads a name that must not be empty.
    pub fn read_name(&mut self) -> ArgumentResult<&'a [u8]> {
        let bytes = self.read_bounded_bytes(limits::MAX_NAME_BYTES)?;
        if bytes.is_empty() { Err(ArgumentError::EmptyName { name: self.name }) } else { Ok(bytes) }
    }

    /// Appends `name` to `names` unless it is there. Fails if `names` then has over `limit` items.
    pub fn push_distinct(
        &self,
        names: &mut Vec<&'a [u8]>,
        name: &'a [u8],
        limit: usize,
    ) -> ArgumentResult<()> {
        if !names.contains(&name) {
            names.push(name);
        }
        (names.len() <= limit).ok_or(ArgumentError::TooManyNames { name: self.name, limit })
    }

    /// Reads UTF-8 text of at most `limits::QUESTION_BYTES`.
    #[inline]
    pub fn read_question(&mut self) -> ArgumentResult<&'a str> {
        let bytes = self.read_bounded_bytes(limits::MAX_QUESTION_BYTES)?;
        simdutf8::basic::from_utf8(bytes).map_err(|_| ArgumentError::InvalidUtf8 { name: self.name })
    }

    pub fn read_integer(&mut self, range: RangeInclusive<u64>) -> ArgumentResult<u64> {
        let bytes = self.read_bytes()?;
        parse_number(bytes, &range).ok_or_else(|| {
            let (min, max) = range.into_inner();
            ArgumentError::InvalidInteger { name: self.name, min, max, quoted: quote_bytes(bytes) }
        })
    }

    /// Reads an integer of at least `min`, and saturates it at `u32::MAX`.
    pub fn read_count(&mut self, min: u64) -> ArgumentResult<u32> {
        Ok(self.read_integer(min..=u64::MAX)?.try_into().unwrap_or(u32::MAX))
    }

    /// Reads a whole number of `unit`s, from `min_units` up to the duration `max`.
    pub fn read_duration(
        &mut self,
        unit: Duration,
        min_units: u64,
        max: Duration,
    ) -> ArgumentResult<Duration> {
        let unit_millis = unit.as_millis() as u64;
        let unit_count = self.read_integer(min_units..=max.as_millis() as u64 / unit_millis)?;
        Ok(Duration::from_millis(unit_count * unit_millis))
    }

    pub fn read_double(&mut self, range: RangeInclusive<f64>) -> ArgumentResult<f64> {
        let bytes = self.read_bytes()?;
        parse_number(bytes, &range).ok_or_else(|| {
            let (min, max) = range.into_inner();
            ArgumentError::InvalidDouble { name: self.name, min, max, quoted: quote_bytes(bytes) }
        })
    }

    /// Reads `dimension` arguments as the components of a vector.
    pub fn read_vector_components(&mut self, dimension: usize) -> ArgumentResult<Vec<f32>> {
        let mut components = Vec::with_capacity(dimension);
        for bytes in self.by_ref().take(dimension) {
            if bytes.len() <= MAX_NUMBER_BYTES
                && let Ok(component) = fast_float2::parse(bytes)
            {
                components.push(component);
            } else {
                let (position, quoted) = (components.len() + 1, quote_bytes(bytes));
                return Err(ArgumentError::InvalidVectorComponent { dimension, position, quoted });
            }
        }
        if components.len() < dimension {
            return Err(ArgumentError::MissingVectorComponents {
                dimension,
                component_count: components.len(),
            });
        }
        Ok(components)
    }
}

/// Returns `None` unless `bytes` is a number in `range`.
fn parse_number<T: FromStr + PartialOrd>(bytes: &[u8], range: &RangeInclusive<T>) -> Option<T> {
    if bytes.len() > MAX_NUMBER_BYTES {
        return None;
    }
    str::from_utf8(bytes).ok()?.parse().ok().filter(|number| range.contains(number))
}
