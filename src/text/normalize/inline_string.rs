//! A string with inline storage, so that normalizing a typical question does not allocate.

use std::ops::{Deref, DerefMut};

use arrayvec::ArrayString;

pub const INLINE_CAPACITY: usize = 160;

/// A string that is stored inline up to `INLINE_CAPACITY` bytes, and on the heap beyond that.
#[derive(Debug)]
pub enum InlineString {
    Inline(ArrayString<INLINE_CAPACITY>),
    Heap(String),
}

impl InlineString {
    pub fn new() -> Self {
        Self::Inline(ArrayString::new())
    }

    #[inline(always)]
    pub fn push(&mut self, character: char) {
        match self {
            Self::Inline(text) if text.remaining_capacity() >= 4 => text.push(character),
            _ => self.push_str(character.encode_utf8(&mut [0; 4])),
        }
    }

    pub fn push_str(&mut self, suffix: &str) {
        match self {
            Self::Inline(text) if text.remaining_capacity() >= suffix.len() => text.push_str(suffix),
            Self::Inline(text) => *self = Self::Heap([text.as_str(), suffix].concat()),
            Self::Heap(text) => text.push_str(suffix),
        }
    }

    pub fn truncate(&mut self, length: usize) {
        match self {
            Self::Inline(text) => text.truncate(length),
            Self::Heap(text) => text.truncate(length),
        }
    }
}

impl Deref for InlineString {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Inline(text) => text,
            Self::Heap(text) => text,
        }
    }
}

impl DerefMut for InlineString {
    fn deref_mut(&mut self) -> &mut str {
        match self {
            Self::Inline(text) => text,
            Self::Heap(text) => text,
        }
    }
}
