//! The first stage of normalization: Unicode forms, Chinese script, spacing and final punctuation.

use smallvec::SmallVec;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::{decompose_compatible, is_combining_mark};

use super::characters::{
    has_byte_pair, is_glyph_variant, is_invisible, is_joiner, is_joiner_significant, is_normalization_stable,
    is_unspaced_script, to_half_width,
};
use super::hanzi::{HanziSimplifier, is_chinese_numeral};
use super::inline_string::{INLINE_CAPACITY, InlineString};

/// Normalizes everything in `raw` except ASCII case.
#[inline(always)]
pub fn normalize_keeping_case(raw: &str) -> InlineString {
    let mut text = InlineString::new();
    if is_normalized_ascii(raw) {
        text.push_str(raw);
    } else if raw.chars().all(is_normalization_stable) {
        fold_characters_and_spaces(raw, &mut text);
    } else {
        fold_characters_and_spaces(&normalize_unicode(raw), &mut text);
    }
    text.truncate(measure_without_final_punctuation(&text));
    text
}

/// Whether `raw` is ASCII that [`fold_characters_and_spaces`] would leave unchanged, apart from final
/// punctuation.
fn is_normalized_ascii(raw: &str) -> bool {
    let needs_normalization = |a: u8, b: u8| {
        !(b' '..=b'~').contains(&b) | (a == b' ') & ((b == b' ') | (b == b',')) | (a == b',') & (b != b' ')
    };
    raw.starts_with(|character: char| character.is_ascii_graphic())
        && !raw.ends_with(' ')
        && !has_byte_pair(raw, needs_normalization)
}

/// Applies NFC and decomposes glyph variants. Invisible characters are removed first, since one could separate a
/// letter from its combining accent.
fn normalize_unicode(raw: &str) -> String {
    let mut characters = SmallVec::<char, INLINE_CAPACITY>::new();
    let mut pending_joiner = None;
    for character in raw.chars() {
        if is_joiner(character) && characters.last().copied().is_some_and(is_joiner_significant) {
            pending_joiner = Some(character);
        } else if !is_invisible(character) {
            characters.extend(pending_joiner.take().filter(|_| is_joiner_significant(character)));
            if is_glyph_variant(character) {
                decompose_compatible(character, |part| characters.push(part));
            } else {
                characters.extend(lowercase_non_ascii(to_half_width_except_full_stop(character)));
            }
        }
    }
    characters.into_iter().nfc().collect()
}

/// A full-width letter must be half-width before an accent can compose with it. 。 is kept for
/// [`fold_characters_and_spaces`], which distinguishes it from a decimal point.
fn to_half_width_except_full_stop(character: char) -> char {
    if character == '。' { character } else { to_half_width(character) }
}

/// Lowercases `character` unless it is ASCII. Both lowercase Greek sigmas map to σ, since they share one
/// capital.
fn lowercase_non_ascii(character: char) -> impl Iterator<Item = char> {
    character.to_lowercase().map(move |lowercase| match lowercase {
        _ if character.is_ascii() => character,
        'ς' => 'σ',
        _ => lowercase,
    })
}

/// Appends the folded characters of `raw` to `text`, with a space only where it separates two words or numbers.
fn fold_characters_and_spaces(raw: &str, text: &mut InlineString) {
    let simplifier = HanziSimplifier::new();
    let (mut previous, mut has_space) = ('\0', false);
    let mut chars = raw.chars();
    while let Some(original) = chars.next() {
        let character = if is_unspaced_script(original) && original > '\u{3100}' {
            simplifier.simplify_character(original).unwrap_or_else(|| {
                let next =
                    chars.clone().find(|&character| !character.is_whitespace() && !is_invisible(character));
                simplifier.simplify_in_context(previous, original, next.unwrap_or_default())
            })
        } else if original.is_whitespace() {
            has_space = true;
            continue;
        } else if is_invisible(original) && !is_joiner(original) {
            continue;
        } else {
            lowercase_non_ascii(to_half_width(original)).next().unwrap_or(original)
        };
        if (has_space || previous == ',') && needs_space(text, previous, has_space, character) {
            text.push(' ');
        }
        text.push(character);
        // 1。5 is two sentences, not a decimal.
        has_space =
            original == '。' && previous.is_ascii_digit() && chars.as_str().starts_with(char::is_numeric);
        previous = character;
    }
}

fn needs_space(text: &str, previous: char, has_space: bool, next: char) -> bool {
    if is_unspaced_script(previous) || is_unspaced_script(next) {
        return is_chinese_numeral(previous) && is_chinese_numeral(next)
            || has_space && is_combining_mark(next);
    }
    if previous == ',' && !has_space {
        let is_inside_number = next.is_ascii_digit()
            && text[..text.len() - 1].ends_with(|character: char| character.is_ascii_digit());
        return !is_inside_number && next != ',';
    }
    !text.is_empty() && next != ','
}

/// The byte length of `text` without its final punctuation. Punctuation that is the whole text or part of an
/// expression is kept.
fn measure_without_final_punctuation(text: &str) -> usize {
    let is_punctuation = |byte: &u8| matches!(byte, b'?' | b'!' | b'.' | b',' | b'~' | b' ');
    let end = text.len() - text.bytes().rev().take_while(is_punctuation).count();
    let (body, punctuation) = text.as_bytes().split_at(end);
    let count_repeats = |start: usize, expected: u8| {
        punctuation[start..].iter().take_while(|&&byte| byte == expected).count()
    };
    match (body.last(), punctuation.first()) {
        // Only punctuation, or a shell's `$?`.
        (None | Some(b'$' | b'\\'), _) => text.len(),
        // A factorial.
        (Some(b'0'..=b'9'), Some(b'!')) if count_repeats(0, b'!') == 1 => end + 1,
        // A directory, as in `git add .` and `cd ..`.
        (Some(last), Some(b' ')) if last.is_ascii_alphabetic() && matches!(count_repeats(1, b'.'), 1 | 2) => {
            end + 1 + count_repeats(1, b'.')
        }
        _ => end,
    }
}
