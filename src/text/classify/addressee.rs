//! Detects the two ways in which any answer can identify its reader: a greeting by name, and a masked contact.

use crate::text::parse::lexicon::LEXICON;
use crate::text::parse::segment::{LetterCase, Segment, SegmentKind};

/// The words that can start a greeting or an acknowledgement before a name.
const GREETING_WORDS: [&str; 18] = [
    "hi",
    "hey",
    "hello",
    "dear",
    "good",
    "welcome",
    "thanks",
    "thank",
    "sure",
    "sorry",
    "okay",
    "ok",
    "yes",
    "no",
    "certainly",
    "great",
    "don't",
    "congratulations",
];
const TITLES: [&str; 4] = ["mr", "mrs", "ms", "miss"];
/// How many segments can precede the name, as in "Thank you very much, Ana".
const MAX_GREETING_SEGMENTS: usize = 5;

const CHINESE_TITLES: [&str; 7] = ["先生", "女士", "小姐", "阿姨", "叔叔", "同学", "老师"];
const CHINESE_SALUTATIONS: [&str; 2] = ["尊敬的", "亲爱的"];
/// Forms of address that apply to every reader.
const CHINESE_GENERIC_ADDRESSEES: [&str; 16] = [
    "用户", "客户", "顾客", "会员", "玩家", "旅客", "乘客", "业主", "家长", "患者", "朋友", "读者", "同事",
    "商家", "学员", "们",
];

/// Whether normalized `text` starts with a greeting by name, as in "Hi Rosalind!" or 刘阿姨您好.
pub fn greets_by_name(text: &str, segments: &[Segment]) -> bool {
    match segments.first() {
        Some(first) if first.kind == SegmentKind::CjkCharacter => greets_by_chinese_name(text),
        Some(&first) => {
            is_listed(&GREETING_WORDS, first.get_text(text)) && has_english_vocative(text, segments)
        }
        None => false,
    }
}

fn is_listed(words: &[&str], word: &str) -> bool {
    words.iter().any(|listed| listed.eq_ignore_ascii_case(word))
}

fn has_english_vocative(text: &str, segments: &[Segment]) -> bool {
    let is_name = |segment: Segment| {
        segment.case == LetterCase::Title && LEXICON.find_longest_match(&[segment], true).is_none()
    };
    segments.array_windows().take(MAX_GREETING_SEGMENTS).enumerate().any(
        |(index, &[previous, word, next])| {
            let follows_greeting = index == 0 || previous.get_text(text) == ",";
            follows_greeting
                && (is_listed(&TITLES, word.get_text(text))
                    || is_name(word) && next.kind == SegmentKind::Punctuation)
        },
    )
}

fn greets_by_chinese_name(text: &str) -> bool {
    let is_name = |name: &str, max_length| {
        (1..=max_length).contains(&name.chars().count()) && !matches!(name, "各位" | "这位")
    };
    text.split([',', '!', '.', ':']).take(2).any(|clause| {
        let address = clause.trim_start_matches("您好").trim_end_matches("您好").trim_end_matches("你好");
        let after_salutation =
            CHINESE_SALUTATIONS.iter().find_map(|salutation| address.strip_prefix(salutation));
        let address = after_salutation.unwrap_or(address);
        match CHINESE_TITLES.iter().find_map(|title| address.strip_suffix(title)) {
            Some(surname) => is_name(surname, if address.len() < clause.len() { 3 } else { 1 }),
            None => {
                after_salutation.is_some()
                    && is_name(address, 5)
                    && !CHINESE_GENERIC_ADDRESSEES.iter().any(|addressee| address.ends_with(addressee))
            }
        }
    })
}

/// Whether `text` has a partly hidden number or address, such as `138****6072` or `h***n@example.com`.
pub fn has_masked_contact(text: &str) -> bool {
    let is_digit = |character: char| character.is_ascii_digit();
    ["***", "•••", "xxx-"].iter().filter(|mask| text.contains(**mask)).any(|mask| {
        text.split(mask).zip(text.split(mask).skip(1)).any(|(before, after)| {
            let after = after.trim_start_matches(['*', '•']);
            // Markdown emphasis has a space or a line start on one side.
            let is_inside_number = before.ends_with(is_digit) && after.starts_with(is_digit);
            let is_in_email = after.chars().take(5).any(|character| character == '@');
            let hides_leading_digits = after
                .strip_prefix([' ', '-'])
                .or((*mask != "***").then_some(after))
                .is_some_and(|rest| rest.chars().take_while(|&character| is_digit(character)).count() == 4);
            is_inside_number || is_in_email || hides_leading_digits
        })
    })
}
