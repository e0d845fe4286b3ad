//! Classifies a number by the label before it. It scans raw bytes backwards, since an answer need not be UTF-8.

use std::sync::LazyLock;

use foldhash::HashMap;

use crate::text::hash::{hash_lowercase, hash_word};
use crate::text::word_list::parse_sections;

/// What the words before a number indicate about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NumberLabel {
    /// "order", which an amount could follow too.
    Record,
    /// "policy" or "reference is", which a price could follow too.
    Ambiguous,
    /// "order number", "order #" or 单号.
    Identifier,
    /// "error", "model".
    Public,
}

/// The function of a word of `words/labels.txt`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LabelWord {
    Label(NumberLabel),
    NumberMarker,
    Connector,
}

/// The maximum length of a label, in ASCII letters and in Chinese characters.
const MAX_LABEL_LETTERS: usize = 12;
const MAX_LABEL_CHARACTERS: usize = 4;

pub static LABEL_WORDS: LazyLock<HashMap<u32, LabelWord>> = LazyLock::new(|| {
    let lines = parse_sections(include_str!("../words/labels.txt"));
    let words = lines.flat_map(|(section, line)| {
        let word = match section {
            "record" => LabelWord::Label(NumberLabel::Record),
            "ambiguous" => LabelWord::Label(NumberLabel::Ambiguous),
            "identifier" => LabelWord::Label(NumberLabel::Identifier),
            "public" => LabelWord::Label(NumberLabel::Public),
            "number-marker" => LabelWord::NumberMarker,
            _ => LabelWord::Connector,
        };
        line.split_whitespace().map(move |spelling| (hash_word(spelling), word))
    });
    words.collect()
});

/// Removes the last word from `text`, which must not end with a space, and returns its function if it is listed.
fn pop_word(text: &mut &[u8]) -> Option<LabelWord> {
    let find_suffix =
        |length: usize| LABEL_WORDS.get(&hash_lowercase(&text[text.len().checked_sub(length)?..])).copied();
    let letter_count =
        text.iter().rev().take(MAX_LABEL_LETTERS + 1).take_while(|byte| byte.is_ascii_alphabetic()).count();
    let (length, word) = match text.last() {
        Some(0x80..=0xbf) => {
            let found = (1..=MAX_LABEL_CHARACTERS)
                .rev()
                .find_map(|count| Some((count * 3, Some(find_suffix(count * 3)?))));
            found.unwrap_or((3, None))
        }
        // In JSON, `orderId` is two words.
        _ if letter_count > 2 && text.ends_with(b"Id") => (2, find_suffix(2)),
        _ if letter_count > 0 => (letter_count, find_suffix(letter_count)),
        _ => (1, None),
    };
    *text = &text[..text.len().saturating_sub(length)];
    word
}

/// Removes trailing spaces and JSON or Markdown punctuation from `text`. Returns whether that included a `#`.
fn pop_punctuation(text: &mut &[u8]) -> bool {
    let mut has_number_marker = false;
    for _ in 0..8 {
        *text = match *text {
            [rest @ .., b' ' | b':' | b'"' | b'\'' | b'*' | b'`' | b'_' | b'=' | b'(' | b'\n'] => rest,
            // The period of "No." and "ref.", but not that of a sentence that ends with a label.
            [.., b'o' | b'O' | b'f', b'.'] => &text[..text.len() - 1],
            // A full-width colon or parenthesis.
            [rest @ .., 0xef, 0xbc, 0x9a | 0x88] => rest,
            [rest @ .., b'#'] => {
                has_number_marker = true;
                rest
            }
            _ => break,
        };
    }
    has_number_marker
}

/// The label at the end of `text`, which is the text before a number.
pub fn find_preceding_label(mut text: &[u8]) -> Option<NumberLabel> {
    let (mut has_number_marker, mut has_connector) = (false, false);
    for _ in 0..4 {
        has_number_marker |= pop_punctuation(&mut text);
        match pop_word(&mut text)? {
            LabelWord::NumberMarker => has_number_marker = true,
            LabelWord::Connector => has_connector = true,
            LabelWord::Label(NumberLabel::Record | NumberLabel::Ambiguous) if has_number_marker => {
                return Some(NumberLabel::Identifier);
            }
            LabelWord::Label(NumberLabel::Record) if has_connector => return Some(NumberLabel::Ambiguous),
            LabelWord::Label(label) => return Some(label),
        }
    }
    None
}

/// Whether one of the last 12 words of `text` is a non-public label, such as "order" or "parcel".
pub fn mentions_record(mut text: &[u8]) -> bool {
    (0..12).any(|_| {
        pop_punctuation(&mut text);
        matches!(
            pop_word(&mut text),
            Some(LabelWord::Label(NumberLabel::Record | NumberLabel::Ambiguous | NumberLabel::Identifier))
        )
    })
}
