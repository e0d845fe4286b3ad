//! English inflection: generates the forms of listed words, and stems unlisted ones.

use crate::text::hash::hash_lowercase;

/// The forms of `phrase` with -s, -ed and -ing on its first word, and -s on its last. Some are not words, which
/// is harmless.
pub fn generate_inflections(phrase: &str) -> Vec<String> {
    if !phrase.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'-' || byte == b' ') {
        return Vec::new();
    }
    let (word, rest) = phrase.split_at(phrase.find(['-', ' ']).unwrap_or(phrase.len()));
    let mut forms = Vec::new();
    if !rest.is_empty() {
        forms.push(pluralize(phrase));
    }
    if let [.., previous, penultimate, last] = *word.as_bytes() {
        let truncated = &word[..word.len() - 1];
        let mut add_form = |stem: &str, suffix: &str| forms.push([stem, suffix, rest].concat());
        add_form(&pluralize(word), "");
        match last {
            b'e' => [(truncated, "ed"), (if penultimate == b'e' { word } else { truncated }, "ing")],
            b'y' if !is_vowel(penultimate) => [(truncated, "ied"), (word, "ing")],
            _ => [(word, "ed"), (word, "ing")],
        }
        .into_iter()
        .for_each(|(stem, suffix)| add_form(stem, suffix));
        if !is_vowel(previous) && is_vowel(penultimate) && !is_vowel(last) && !b"wxy".contains(&last) {
            let doubled = format!("{word}{}", char::from(last));
            add_form(&doubled, "ed");
            add_form(&doubled, "ing");
        }
    }
    forms
}

pub fn pluralize(word: &str) -> String {
    match word.as_bytes() {
        [.., previous, b'y'] if !is_vowel(*previous) => format!("{}ies", &word[..word.len() - 1]),
        [.., b's' | b'x' | b'z'] | [.., b'c' | b's', b'h'] => format!("{word}es"),
        _ => format!("{word}s"),
    }
}

fn is_vowel(letter: u8) -> bool {
    matches!(letter, b'a' | b'e' | b'i' | b'o' | b'u')
}

/// The hash of the stem of `word`, which is equal for its regular inflections.
pub fn hash_stem(word: &str) -> u32 {
    let mut stem = word.as_bytes();
    let mut strip_suffix = |suffix: &[u8]| {
        let stem_length = stem.len().saturating_sub(suffix.len());
        let has_suffix = stem_length >= 3 && stem[stem_length..].eq_ignore_ascii_case(suffix);
        stem = if has_suffix { &stem[..stem_length] } else { stem };
        has_suffix
    };
    strip_suffix(b"s");
    let _ = strip_suffix(b"ing") || strip_suffix(b"ed") || strip_suffix(b"e");
    let _ = strip_suffix(b"y") || strip_suffix(b"i");
    match stem {
        [_, _, .., previous, last] if previous == last => hash_lowercase(&stem[..stem.len() - 1]),
        _ => hash_lowercase(stem),
    }
}
