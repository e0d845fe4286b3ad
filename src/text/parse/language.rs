//! Estimates a question's scripts and language from its characters and function words.

use std::sync::LazyLock;

use foldhash::HashMap;
use unicode_script::{Script, UnicodeScript};

use super::parsed_question::ParsedQuestion;
use super::phrase_trie::PhraseTrie;
use super::segment::SegmentKind;
use crate::text::hash::hash_word;
use crate::text::word_list::parse_sections;

/// One bit for each section of `words/languages.txt`.
pub type LanguageSet = u64;

/// The set that has only English, the first section.
pub const ENGLISH: LanguageSet = 1;
const WORD_WEIGHT: u16 = 2;
const LETTER_WEIGHT: u16 = 1;

#[derive(Default)]
pub struct LanguageTable {
    by_word_hash: HashMap<u32, LanguageSet>,
    by_letter: HashMap<char, LanguageSet>,
    japanese_words: PhraseTrie,
}

pub static LANGUAGE_TABLE: LazyLock<LanguageTable> = LazyLock::new(|| {
    let (mut table, mut names) = (LanguageTable::default(), Vec::new());
    for (name, line) in parse_sections(include_str!("../words/languages.txt")) {
        if names.last() != Some(&name) {
            names.push(name);
        }
        let language = 1 << (names.len() - 1);
        match line.strip_prefix('+') {
            _ if name == "japanese" => line.trim_start_matches('+').split_whitespace().for_each(|word| {
                *table.japanese_words.entry(word) = Some(0);
            }),
            Some(letters) => letters.chars().filter(|&letter| letter != ' ').for_each(|letter| {
                *table.by_letter.entry(letter).or_default() |= language;
            }),
            None => line.split_whitespace().for_each(|word| {
                *table.by_word_hash.entry(hash_word(word)).or_default() |= language;
            }),
        }
    }
    table
});

/// Whether the word with this hash is a function word in any listed language.
pub fn is_function_word(word_hash: u32) -> bool {
    LANGUAGE_TABLE.by_word_hash.contains_key(&word_hash)
}

/// The script of a question. Latin words are ignored in text of another script, where they are usually names,
/// unless Latin function words dominate. Japanese is reported as Hiragana.
pub fn detect_script(parsed: &ParsedQuestion) -> Script {
    if parsed.text.is_ascii() {
        return Script::Latin;
    }
    let table = &*LANGUAGE_TABLE;
    let (mut script, mut non_latin_count, mut function_word_count) = (Script::Latin, 0, 0);
    let segments = parsed.segments.iter().enumerate();
    for (index, segment) in
        segments.filter(|(_, segment)| matches!(segment.kind, SegmentKind::Word | SegmentKind::CjkCharacter))
    {
        let first_character = segment.get_text(&parsed.text).chars().next().unwrap_or_default();
        let segment_script = match first_character {
            '\0'..='\u{24f}' => Script::Latin,
            '\u{4e00}'..='\u{9fff}'
                if table.japanese_words.find_longest_match(&parsed.segments[index..]).is_some() =>
            {
                Script::Hiragana
            }
            '\u{4e00}'..='\u{9fff}' => Script::Han,
            '\u{3040}'..='\u{30ff}' => Script::Hiragana,
            _ => first_character.script(),
        };
        if segment_script == Script::Latin {
            function_word_count += usize::from(segment.len() > 1 && is_function_word(segment.hash));
        } else {
            non_latin_count += 1;
            if script == Script::Latin || script == Script::Han {
                script = segment_script;
            }
        }
    }
    if function_word_count >= 2 && function_word_count * 2 >= non_latin_count {
        Script::Latin
    } else {
        script
    }
}

/// The languages that have the most evidence in a question, or an empty set if none has any.
pub fn detect_languages(parsed: &ParsedQuestion) -> LanguageSet {
    let table = &*LANGUAGE_TABLE;
    let mut scores = [0; LanguageSet::BITS as usize];
    let mut add_evidence = |languages: Option<&LanguageSet>, weight| {
        let mut remaining = languages.copied().unwrap_or(0);
        while remaining != 0 {
            scores[remaining.trailing_zeros() as usize] += weight;
            remaining &= remaining - 1;
        }
    };
    for segment in &parsed.segments {
        add_evidence(table.by_word_hash.get(&segment.hash), WORD_WEIGHT);
    }
    for letter in parsed.text.chars().filter(|letter| !letter.is_ascii()) {
        add_evidence(table.by_letter.get(&letter), LETTER_WEIGHT);
    }
    add_evidence(parsed.has_word_lists.then_some(&ENGLISH), WORD_WEIGHT);
    let best_score = scores.into_iter().max().unwrap_or(0).max(1);
    scores.iter().rfold(0, |languages, &score| languages << 1 | LanguageSet::from(score == best_score))
}
