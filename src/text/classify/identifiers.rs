//! Detects personal numbers and email addresses by their format or by the label before them.
//!
//! The scan skips from digit to digit and reads a bounded distance around each number, so it takes linear time.
//! It stops after a fixed amount of work, and a text with numbers left unread counts as private.

use super::labels::{NumberLabel, find_preceding_label, mentions_record};

const MAX_IDENTIFIER_BYTES: usize = 40;
/// The work of one scan: about a millisecond. A number costs 1, and a decimal or a possible identifier more.
const MAX_SCAN_COST: usize = 1 << 16;
const CANDIDATE_COST: usize = 16;

/// Whether `answer` contains a card, ID, order or tracking number. Phone numbers and email addresses do not
/// count, since in an answer they are usually the business's own.
pub fn contains_private_number(answer: &[u8]) -> bool {
    has_number(answer, NumberCandidate::is_private)
}

/// Whether `question` contains a private number, a serial number, a phone number or an email address.
pub fn contains_identifier(question: &str) -> bool {
    let bytes = question.as_bytes();
    let mut at_signs = memchr::memchr_iter(b'@', bytes);
    at_signs.by_ref().take(MAX_SCAN_COST / CANDIDATE_COST).any(|index| is_email(bytes, index))
        || at_signs.next().is_some()
        || has_number(bytes, |number| number.is_private() || number.is_phone() || number.is_serial())
}

/// Whether the `@` at `index` is part of an email address.
fn is_email(text: &[u8], index: usize) -> bool {
    let domain = text[index + 1..]
        .iter()
        .take(64)
        .take_while(|byte| byte.is_ascii_alphanumeric() || b".-".contains(byte));
    let domain = &text[index + 1..][..domain.count()];
    index > 0
        && (text[index - 1].is_ascii_alphanumeric() || text[index - 1] == b'_')
        && domain.windows(3).skip(1).any(|end| end[0] == b'.' && end[1..].iter().all(u8::is_ascii_alphabetic))
}

/// A run of letters, digits and hyphens that has a digit in it, and the text on each side.
struct NumberCandidate<'a> {
    preceding_text: &'a [u8],
    word: &'a [u8],
    /// The word and all that follows.
    word_and_rest: &'a [u8],
}

/// The index of the first byte that satisfies `predicate`, or `bytes.len()`. It tests 16 bytes at a time, which
/// vectorizes.
fn find_byte(bytes: &[u8], predicate: impl Fn(u8) -> bool) -> usize {
    let blocks = bytes.as_chunks::<16>().0;
    let has_match =
        |block: &[u8; 16]| block.iter().fold(0, |found, &byte| found | u8::from(predicate(byte))) != 0;
    let skipped_bytes = 16 * blocks.iter().take_while(|block| !has_match(block)).count();
    skipped_bytes + bytes[skipped_bytes..].iter().take_while(|&&byte| !predicate(byte)).count()
}

/// Whether a number in `text` satisfies `predicate`, or `text` has too many numbers to tell.
fn has_number<'a>(text: &'a [u8], predicate: impl Fn(&NumberCandidate<'a>) -> bool) -> bool {
    let is_word_byte = |byte: u8| byte.is_ascii_alphanumeric() | (byte == b'-');
    let (mut end, mut cost) = (0, 0);
    while cost < MAX_SCAN_COST {
        cost += 1;
        let digit_index = end + find_byte(&text[end..], |byte| byte.is_ascii_digit());
        if digit_index == text.len() {
            return false;
        }
        let preceding_bytes = text[end..digit_index].iter().rev().take(MAX_IDENTIFIER_BYTES);
        let start = digit_index - preceding_bytes.take_while(|&&byte| is_word_byte(byte)).count();
        end = digit_index + find_byte(&text[digit_index..], |byte| !is_word_byte(byte));
        if let [b'.', b'0'..=b'9', ..] = text[end..] {
            // Skips a decimal, a version or an IP address, and the whole of a long list of floats.
            cost += CANDIDATE_COST / 2;
            let is_dotted_phone =
                end - start == 3 && matches!(text[end..], [_, _, _, _, b'.', _, _, _, b'0'..=b'9', ..]);
            let is_decimal_byte = |byte: u8| byte.is_ascii_digit() | (byte == b'.');
            let list_length = find_byte(&text[end..], |byte| {
                !(is_decimal_byte(byte) | (byte == b' ') | (byte == b',') | (byte == b'-') | (byte == b'e'))
            });
            end += if list_length > 2 * MAX_IDENTIFIER_BYTES {
                list_length
            } else {
                find_byte(&text[end..], |byte| !is_decimal_byte(byte))
            };
            if !is_dotted_phone {
                continue;
            }
        }
        if (2..=MAX_IDENTIFIER_BYTES).contains(&(end - start)) {
            let (preceding_text, word_and_rest) = text.split_at(start);
            let number = NumberCandidate { preceding_text, word: &text[start..end], word_and_rest };
            if predicate(&number) {
                return true;
            }
            cost += if number.is_rejected_at_once() { 0 } else { CANDIDATE_COST };
        }
    }
    true
}

/// Digits that may be written in groups, as card and phone numbers are.
#[derive(Default)]
struct DigitGroups {
    digits: arrayvec::ArrayVec<u8, 24>,
    sizes: arrayvec::ArrayVec<u8, 24>,
}

impl DigitGroups {
    fn parse(text: &[u8]) -> Self {
        let (mut groups, mut rest) = (Self::default(), text);
        loop {
            let size =
                rest.iter().take(MAX_IDENTIFIER_BYTES).take_while(|byte| byte.is_ascii_digit()).count();
            if size == 0 || size > groups.digits.remaining_capacity() {
                return groups;
            }
            groups.digits.extend(rest[..size].iter().map(|digit| digit - b'0'));
            groups.sizes.push(size as u8);
            rest = match &rest[size..] {
                [b')', b' ', rest @ ..]
                | [b' ', b'(', rest @ ..]
                | [b' ' | b'-' | b'.' | b')', rest @ ..] => rest,
                _ => return groups,
            };
        }
    }

    /// A mistyped card number is still private, so the most common formats need no valid checksum.
    fn is_card(&self) -> bool {
        let digits = &self.digits[..];
        match (&self.sizes[..], digits) {
            ([4, 4, 4, 4, ..], [1, 9, ..] | [2, 0, ..] | [_, _, 0, 0, _, _, _, 0, ..]) => {
                digits[0] > 2 && passes_luhn(&digits[..16])
            }
            ([4, 4, 4, 4, ..], _) | ([16, ..], [4..=6, ..]) | ([19, ..], [6, 2, ..]) => true,
            ([4, 6, 5, ..], [3, ..]) => passes_luhn(&digits[..15]),
            (&[size @ 14..=19, ..], [3..=6, ..]) => passes_luhn(&digits[..size.into()]),
            _ => false,
        }
    }
}

fn passes_luhn(digits: &[u8]) -> bool {
    let get_luhn_value = |(index, &digit): (usize, &u8)| {
        usize::from(if index % 2 == 1 { digit * 2 % 10 + digit / 5 } else { digit })
    };
    digits.iter().rev().enumerate().map(get_luhn_value).sum::<usize>() % 10 == 0
}

impl NumberCandidate<'_> {
    fn count_digits(&self) -> usize {
        self.word.iter().filter(|byte| byte.is_ascii_digit()).count()
    }

    fn get_following_text(&self) -> &[u8] {
        &self.word_and_rest[self.word.len()..]
    }

    /// Lists of numbers are data, and can be long.
    fn is_list_item(&self) -> bool {
        matches!(self.preceding_text, [.., b'0'..=b'9', b','] | [.., b'0'..=b'9', b',', b' '])
    }

    /// Whether no check reads the label or the digit groups around the word.
    fn is_rejected_at_once(&self) -> bool {
        (self.word.len() < 3 || self.word.len() < 8 && self.is_list_item())
            && !matches!(self.get_following_text(), [b' ' | b')', b'0'..=b'9' | b' ' | b'(', ..])
    }

    fn is_private(&self) -> bool {
        if self.word.len() < 3 || self.is_list_item() && self.word.len() < 14 {
            return false;
        }
        if self.continues_groups() && self.word.len() < 9 {
            return false;
        }
        match find_preceding_label(self.preceding_text) {
            Some(NumberLabel::Public) => false,
            Some(NumberLabel::Identifier) if !self.is_date() => true,
            Some(NumberLabel::Record) if self.word.len() >= 4 && !self.is_amount() && !self.is_date() => true,
            Some(NumberLabel::Ambiguous) if self.word.len() >= 6 && !self.is_amount() && !self.is_date() => {
                true
            }
            _ => {
                self.has_private_format()
                    || self.is_serial() && !self.is_phone() && mentions_record(self.preceding_text)
            }
        }
    }

    fn has_private_format(&self) -> bool {
        let is_all_digits = |bytes: &[u8]| bytes.iter().all(u8::is_ascii_digit);
        match self.word {
            // A US social security number.
            [_, _, _, b'-', _, _, b'-', serial @ ..] if serial.len() == 4 => {
                is_all_digits(&self.word[..3]) && is_all_digits(&self.word[4..6]) && is_all_digits(serial)
            }
            // A Chinese ID number, which holds a date of birth.
            [b'1'..=b'9', _, _, _, _, _, b'1', b'9', _, _, b'0'..=b'1', _, b'0'..=b'3', _, _, _, _, _]
            | [b'1'..=b'9', _, _, _, _, _, b'2', b'0', _, _, b'0'..=b'1', _, b'0'..=b'3', _, _, _, _, _] => {
                is_all_digits(&self.word[..17])
            }
            // UPS, and the postal union's S10.
            [b'1', b'Z' | b'z', rest @ ..] if rest.len() == 16 => self.count_digits() >= 9,
            [b'A'..=b'Z', b'A'..=b'Z', serial @ .., b'A'..=b'Z', b'A'..=b'Z'] if serial.len() == 9 => {
                is_all_digits(serial)
            }
            // An IBAN, in one word or in groups.
            [b'A'..=b'Z', b'A'..=b'Z', b'0'..=b'9', b'0'..=b'9'] => {
                let groups = self.get_following_text().as_chunks::<5>().0.iter().take(3);
                let is_group = |group: &&[u8; 5]| {
                    group[0] == b' '
                        && group[1..].iter().all(|byte| matches!(byte, b'0'..=b'9' | b'A'..=b'Z'))
                };
                groups.filter(is_group).count() == 3
            }
            // A shipping container.
            [b'A'..=b'Z', b'A'..=b'Z', b'A'..=b'Z', b'U', serial @ ..] if serial.len() == 7 => {
                is_all_digits(serial)
            }
            // A tracking number with a carrier prefix.
            [b'A'..=b'Z', b'A'..=b'Z', rest @ ..] => {
                rest.len() >= 11 && is_all_digits(&rest[2..]) && !self.word.starts_with(b"ISBN")
            }
            [b'1'..=b'9', ..] => self.word.len() >= 4 && DigitGroups::parse(self.word_and_rest).is_card(),
            _ => false,
        }
    }

    fn continues_groups(&self) -> bool {
        matches!(self.preceding_text, [.., b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b' '])
    }

    /// Whether it is a round number, a year, a price, or a number with a unit.
    fn is_amount(&self) -> bool {
        let letter_count = self.word.iter().rev().take_while(|byte| byte.is_ascii_alphabetic()).count();
        let numeric_part = &self.word[..self.word.len() - letter_count];
        let is_year = matches!(numeric_part, [b'1', b'9', _, _] | [b'2', b'0', _, _]);
        let is_money =
            self.preceding_text.ends_with(b"$") || self.get_following_text().starts_with("元".as_bytes());
        let has_few_digits =
            self.count_digits() < 4 && (self.word.len() < 6 || self.word.iter().any(u8::is_ascii_lowercase));
        let is_round = numeric_part.ends_with(if numeric_part.len() > 5 { b"0000" } else { b"00" });
        is_money
            || has_few_digits
            || numeric_part.iter().all(u8::is_ascii_digit)
                && (is_year || is_round || letter_count > 0 && numeric_part.len() < 6)
    }

    fn is_date(&self) -> bool {
        matches!(
            self.word,
            [b'1' | b'2', _, _, _, b'-', _, _, b'-', _, _]
                | [b'1' | b'2', _, _, _, b'-', _, _, b'-', _, _, b'T', ..]
        )
    }

    /// Whether it has too many digits to be an amount or a model number, and no public label.
    fn is_serial(&self) -> bool {
        let letter_count = self.word.iter().take_while(|byte| byte.is_ascii_alphabetic()).count();
        let is_public = |prefix: &&str| self.word[..letter_count].eq_ignore_ascii_case(prefix.as_bytes());
        self.word.len() >= 9
            && self.count_digits() >= if letter_count > 0 { 8 } else { 9 }
            && letter_count <= 4
            && self.word[letter_count..].iter().all(|byte| byte.is_ascii_digit() || *byte == b'-')
            && !["cve", "isbn", "iso", "kb"].iter().any(is_public)
            && !self.is_amount()
            && !self.is_toll_free()
            && find_preceding_label(self.preceding_text) != Some(NumberLabel::Public)
    }

    /// A toll-free number belongs to a business.
    fn is_toll_free(&self) -> bool {
        let number = self.word.strip_prefix(b"1-").unwrap_or(self.word);
        number.len() <= 12
            && [b"800", b"888", b"877", b"866", b"400"].iter().any(|prefix| number.starts_with(*prefix))
    }

    fn is_phone(&self) -> bool {
        if !self.word[0].is_ascii_digit() || self.is_date() || self.is_toll_free() {
            return false;
        }
        let is_international = self.preceding_text.ends_with(b"+");
        let has_next_group =
            matches!(self.get_following_text(), [b' ' | b')', b'0'..=b'9' | b' ' | b'(', ..]);
        if self.word.len() < 8
            && (!has_next_group || matches!(self.preceding_text, [.., b'0'..=b'9', b'0'..=b'9', b' ']))
        {
            return false;
        }
        let groups = DigitGroups::parse(self.word_and_rest);
        let has_phone_format = match groups.sizes[..] {
            _ if is_international => (8..=15).contains(&groups.digits.len()),
            [3, 3, 4] | [1, 3, 3, 4] | [3, 4, 4] | [11] if groups.sizes[0] != 11 || groups.digits[0] < 2 => {
                true
            }
            [3, 4] => self.word.len() == 8 && !self.word.ends_with(b"00"),
            [2..=5, ..] => groups.digits[0] == 0 && (10..=12).contains(&groups.digits.len()),
            _ => false,
        };
        has_phone_format
            && !groups.digits.ends_with(&[0; 4])
            && find_preceding_label(self.preceding_text) != Some(NumberLabel::Public)
    }
}
