//! Splits normalized text into segments, the smallest units that a word list can name: words, digit runs, CJK
//! characters and symbols.

use crate::text::hash::{hash_lowercase, mix_hash_block};
use crate::text::normalize::characters::is_unspaced_script;

/// The lexical class of a [`Segment`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SegmentKind {
    Word,
    /// Digits, with the points, commas and colons between them.
    Digits,
    /// One Chinese or Japanese character.
    CjkCharacter,
    /// An operator, currency sign, emoji or other symbol.
    Symbol,
    /// Punctuation that ends a clause.
    Punctuation,
}

/// The capitalization of a word. Trained models contain the variant index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LetterCase {
    Lower,
    Title,
    /// A capital after the first letter, as in `iPhone` and `ASAP`.
    Mixed,
}

/// What separates a segment from the previous one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Separator {
    /// A space, a bracket or a quote.
    Space,
    /// Nothing.
    Adjacent,
    /// A hyphen or a period inside a word.
    Hyphen,
    Underscore,
}

/// A byte range of normalized text: one word, digit run, CJK character, symbol or punctuation mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// The hash of its lowercase text.
    pub hash: u32,
    start: u16,
    end: u16,
    pub kind: SegmentKind,
    pub case: LetterCase,
    pub separator: Separator,
}

impl Segment {
    pub(in crate::text) fn len(self) -> u16 {
        self.end - self.start
    }

    /// The segment's slice of `text`, which must be the text that was segmented.
    pub fn get_text(self, text: &str) -> &str {
        &text[self.start.into()..self.end.into()]
    }
}

/// Splits normalized `text`, which must be shorter than 64 KB, into segments.
pub fn segment_text(text: &str) -> Vec<Segment> {
    let bytes = text.as_bytes();
    let mut segments = Vec::<Segment>::with_capacity(text.len() / 3 + 4);
    let (mut index, mut separator) = (0, Separator::Space);
    while index < bytes.len() {
        let start = index;
        if let Some((length, hash, kind, case)) = scan_common_segment(bytes, index) {
            index += length;
            segments.push(Segment { hash, start: start as u16, end: index as u16, kind, case, separator });
            let has_space = bytes.get(index) == Some(&b' ');
            separator = if has_space { Separator::Space } else { Separator::Adjacent };
            index += usize::from(has_space);
            continue;
        }
        let character = text[index..].chars().next().unwrap_or_default();
        index += character.len_utf8();
        let mut case = LetterCase::Lower;
        let kind = if character == ' ' {
            separator = Separator::Space;
            continue;
        } else if is_letter(character) {
            (index, case) = scan_word(text, start);
            SegmentKind::Word
        } else if character.is_ascii_digit() {
            index = find_digits_end(bytes, index);
            SegmentKind::Digits
        } else if is_unspaced_script(character) && character > '\u{3020}' || character == '〇' {
            SegmentKind::CjkCharacter
        } else {
            let previous = start.checked_sub(1).map_or(b' ', |index| bytes[index]);
            match classify_punctuation(previous, character, bytes.get(index).copied().unwrap_or(b' ')) {
                Ok(kind) => kind,
                Err(next_separator) => {
                    separator = next_separator;
                    continue;
                }
            }
        };
        let hash = hash_lowercase(&bytes[start..index]);
        segments.push(Segment { hash, start: start as u16, end: index as u16, kind, case, separator });
        separator = Separator::Adjacent;
        // Drops `'s`, so that `today's` equals `today` and `what's` equals `what`.
        if let [b'\'', b's' | b'S', rest @ ..] = &bytes[index..]
            && !rest.first().is_some_and(u8::is_ascii_alphabetic)
        {
            index += 2;
        }
    }
    segments
}

/// The fast path for a Chinese character or an ASCII word of under 16 letters at `index`. It has no loop, whose
/// exit would be mispredicted at the end of every word. Returns the byte length, hash, kind and case.
#[inline]
fn scan_common_segment(bytes: &[u8], index: usize) -> Option<(usize, u32, SegmentKind, LetterCase)> {
    const LOW_BITS: u128 = u128::MAX / 255;
    let rest = &bytes[index..];
    if let [first @ 0xe5..=0xe9, second, third, ..] | [first @ 0xe4, second @ 0xb8..=0xbf, third, ..] = *rest
    {
        let block = u32::from_le_bytes([first, second, third, 0]);
        return Some((
            3,
            (mix_hash_block(0, block.into()) >> 32) as u32,
            SegmentKind::CjkCharacter,
            LetterCase::Lower,
        ));
    }
    // Near the end of `bytes`, loads the last 16 bytes and shifts the word to the start.
    let block_start = index.min(bytes.len().checked_sub(16)?);
    let block = u128::from_le_bytes(*bytes[block_start..].first_chunk()?) >> ((index - block_start) * 8);
    let lowercase_block = block & (LOW_BITS * 0x7f) | (LOW_BITS * 0x20);
    let letter_mask = (lowercase_block + LOW_BITS * (0x80 - b'a' as u128))
        & !(lowercase_block + LOW_BITS * (0x7f - b'z' as u128))
        & !block;
    let length = (!letter_mask & (LOW_BITS * 0x80)).trailing_zeros() as usize / 8;
    if length == 0 || length == 16 || matches!(rest.get(length), Some(b'\'' | 0x80..=0xff)) {
        return None;
    }
    let mask = (1 << (length * 8)) - 1;
    let (word, uppercase_bits) = (lowercase_block & mask, (lowercase_block ^ block) & mask);
    let first = mix_hash_block(0, word as u64);
    let state = if length > 8 { mix_hash_block(first, (word >> 64) as u64) } else { first };
    let case = [LetterCase::Lower, LetterCase::Title, LetterCase::Mixed]
        [usize::from(uppercase_bits > 0) + usize::from(uppercase_bits > 0xff)];
    Some((length, (state >> 32) as u32, SegmentKind::Word, case))
}

fn is_letter(character: char) -> bool {
    character.is_ascii_alphabetic()
        || character >= 'À'
            && !is_unspaced_script(character)
            && (character.is_alphabetic() || ('\u{300}'..'\u{2000}').contains(&character))
            && !character.is_numeric()
}

/// The end index and the case of the word at `start`.
fn scan_word(text: &str, start: usize) -> (usize, LetterCase) {
    let bytes = text.as_bytes();
    let mut case = if bytes[start].is_ascii_uppercase() { LetterCase::Title } else { LetterCase::Lower };
    let mut index = start;
    loop {
        match bytes[index..] {
            [b'a'..=b'z', ..] => index += 1,
            [b'A'..=b'Z', ..] => {
                case = if index > start { LetterCase::Mixed } else { case };
                index += 1;
            }
            [b'\'', next, ..] if next.is_ascii_alphabetic() && !next.eq_ignore_ascii_case(&b's') => {
                index += 1
            }
            [0x80..=0xff, ..] => match text[index..].chars().next().filter(|&character| is_letter(character))
            {
                Some(character) => index += character.len_utf8(),
                None => return (index, case),
            },
            _ => return (index, case),
        }
    }
}

fn find_digits_end(bytes: &[u8], mut index: usize) -> usize {
    while let [b'0'..=b'9', ..] | [b'.' | b',' | b':', b'0'..=b'9', ..] = bytes[index..] {
        index += 1;
    }
    index
}

/// The kind of segment that `character` is, or in `Err` the separator that it is instead.
fn classify_punctuation(previous: u8, character: char, next: u8) -> Result<SegmentKind, Separator> {
    let is_inside_word = previous.is_ascii_alphanumeric() && next.is_ascii_alphanumeric();
    match character {
        '_' => Err(Separator::Underscore),
        '-' | '.' if is_inside_word => Err(Separator::Hyphen),
        '-' | '.' if next.is_ascii_digit() && (previous == b' ' || character == '-') => {
            Ok(SegmentKind::Symbol)
        }
        '!' if next == b'=' => Ok(SegmentKind::Symbol),
        '-' if next == b'>' => Ok(SegmentKind::Symbol),
        ',' | '.' | '?' | '!' | ';' | ':' => Ok(SegmentKind::Punctuation),
        '-' | '"' | '\'' | '`' | '(' | ')' | '[' | ']' | '{' | '}' | '¿' | '¡' | '«' | '»' | '·' => {
            Err(Separator::Space)
        }
        '〈'..='】' => Err(Separator::Space),
        _ => Ok(SegmentKind::Symbol),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scan_common_segment_agrees_with_scan_word() {
        let text = "An eSIM Internationally @zone[x] {z}`a` counterrevolutionaries café 一退鿿 don't";
        for segment in segment_text(text) {
            assert_eq!(segment.hash, hash_lowercase(segment.get_text(text).as_bytes()));
            if segment.kind == SegmentKind::Word {
                assert_eq!(scan_word(text, segment.start.into()), (segment.end.into(), segment.case));
            }
        }
    }
}
