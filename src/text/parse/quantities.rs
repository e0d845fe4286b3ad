//! Parses quantities in any notation: `1,500`, `1.5k`, `fifteen hundred` and 一千五 have the same value.

use super::lexicon::{MeasurementUnit, Numeral, WordRole};
use super::segment::{SegmentKind, Separator};
use super::token::{Token, TokenFlags};
use crate::text::hash::{combine_hashes, hash_word};

const CLOCK: MeasurementUnit = MeasurementUnit { dimension: hash_word("clock"), scale: 1.0 };
const MERIDIEM_DIMENSION: u32 = hash_word("half of day");
const PERCENT: MeasurementUnit = MeasurementUnit { dimension: hash_word("percent"), scale: 1.0 };
const ARTICLE: u32 = hash_word("a");
const CLASSIFIER: u32 = hash_word("个");

/// A number with an optional unit: an amount, a date or a time of day.
#[derive(Clone, Copy, Debug)]
pub struct Quantity {
    value: f64,
    unit: Option<MeasurementUnit>,
    /// Distinguishes version 2.10 from 2.1.
    has_trailing_zero: bool,
    /// For a time of day, whether it is after noon, if the text says.
    is_afternoon: Option<bool>,
    /// Whether it may be an idiom and not a number, as "one", "first" and "a day" can be.
    pub is_idiomatic: bool,
    /// The id of the next content word, which may be the noun that is counted, or 0.
    pub counted_word_id: u32,
}

impl Quantity {
    /// Whether both have the same value after unit conversion. A missing unit matches any unit.
    pub fn equals(&self, other: &Self) -> bool {
        let is_close = |a: f64, b: f64| (a - b).abs() <= a.abs() * 1e-15;
        match (self.unit, other.unit) {
            _ if self.is_afternoon.zip(other.is_afternoon).is_some_and(|(a, b)| a != b) => false,
            (Some(CLOCK), Some(CLOCK)) => is_close(self.value % 12.0, other.value % 12.0),
            (Some(a), Some(b)) => {
                a.dimension == b.dimension && is_close(self.value * a.scale, other.value * b.scale)
            }
            (None, None) => {
                is_close(self.value, other.value) && self.has_trailing_zero == other.has_trailing_zero
            }
            _ => is_close(self.value, other.value),
        }
    }

    /// The dimension of the unit, if there is one.
    pub fn get_dimension(&self) -> Option<u32> {
        self.unit.map(|unit| unit.dimension)
    }
}

/// Replaces the tokens of each quantity with one token, and returns the quantities.
pub fn extract_quantities(text: &str, tokens: &mut Vec<Token>) -> Vec<Quantity> {
    let mut quantities = Vec::new();
    if !tokens.iter().any(|token| token.is_numeric(text) || get_unit(token).is_some()) {
        return quantities;
    }
    let (mut read_index, mut write_index) = (0, 0);
    while read_index < tokens.len() {
        let mut parser = QuantityParser { text, tokens, index: read_index };
        let found = parser.parse_quantity();
        let (mut token, end) = (tokens[read_index], parser.index);
        read_index += 1;
        if let Some(mut quantity) = found {
            quantity.counted_word_id =
                tokens[end..].iter().take(2).find(|next| next.is_content()).map_or(0, |next| next.id);
            quantities.push(quantity);
            if quantity.is_idiomatic && quantity.unit.is_some() {
                // "A day" and 一天 keep their unit, to compare with "daily".
                token.role = WordRole::StopWord;
            } else {
                let bits = (quantity.value * quantity.unit.map_or(1.0, |unit| unit.scale)).to_bits();
                let id = combine_hashes(bits, (bits >> 32) as u32) as u32;
                let role = if quantity.is_idiomatic { WordRole::FunctionWord } else { WordRole::Number };
                token.concept = token.concept.filter(|_| end == read_index);
                token = Token { id, spelling_hash: id, role, flags: TokenFlags::empty(), ..token };
                read_index = end;
            }
        }
        tokens[write_index] = token;
        write_index += 1;
    }
    tokens.truncate(write_index);
    quantities
}

fn get_unit(token: &Token) -> Option<MeasurementUnit> {
    token.concept?.unit
}

/// `Some(true)` for a word such as "pm", `Some(false)` for one such as "am", and otherwise `None`.
fn get_meridiem(token: &Token) -> Option<bool> {
    get_unit(token).filter(|unit| unit.dimension == MERIDIEM_DIMENSION).map(|unit| unit.scale > 0.0)
}

fn get_cardinal(token: &Token) -> Option<f64> {
    match token.concept?.numeral? {
        Numeral::Cardinal(value) => Some(value),
        _ => None,
    }
}

struct QuantityParser<'a> {
    text: &'a str,
    tokens: &'a [Token],
    index: usize,
}

impl<'a> QuantityParser<'a> {
    fn peek(&self, offset: usize) -> Option<&'a Token> {
        self.tokens.get(self.index + offset)
    }

    fn consume<T>(&mut self, extract: impl Fn(&Token) -> Option<T>) -> Option<T> {
        self.peek(0).and_then(extract).inspect(|_| self.index += 1)
    }

    fn skip_any(&mut self, ids: &[u32]) -> bool {
        self.consume(|token| ids.contains(&token.id).then_some(())).is_some()
    }

    fn parse_quantity(&mut self) -> Option<Quantity> {
        let first = self.peek(0)?;
        let mut quantity = Quantity {
            value: 1.0,
            unit: None,
            has_trailing_zero: false,
            is_afternoon: None,
            is_idiomatic: false,
            counted_word_id: 0,
        };
        if let Some(Numeral::Date(value, dimension)) = first.concept.and_then(|concept| concept.numeral) {
            self.index += 1;
            return Some(Quantity {
                value,
                unit: Some(MeasurementUnit { dimension, scale: 1.0 }),
                ..quantity
            });
        }
        if !first.is_numeric(self.text) && !self.peek(1).is_some_and(|next| next.is_numeric(self.text)) {
            let unit = self.peek(1).and_then(get_unit).filter(|_| first.id == ARTICLE)?;
            return Some(Quantity { unit: Some(unit), is_idiomatic: true, ..quantity });
        }
        let is_negative = self
            .skip_any(const { &[hash_word("-"), hash_word("minus"), hash_word("零下"), hash_word("负")] });
        let prefix_unit = self.consume(|token| match token.id {
            word if word == const { hash_word("百分之") } => Some(PERCENT),
            _ => get_unit(token).filter(|_| token.segment.kind == SegmentKind::Symbol),
        });
        let has_leading_point = self.skip_any(const { &[hash_word(".")] }) && first.role == WordRole::Symbol;
        let (first_numeral, start) = (self.peek(0).filter(|token| token.is_numeric(self.text))?, self.index);
        self.parse_number(&mut quantity, has_leading_point);
        let is_single_word = self.index == start + 1 && first_numeral.segment.kind != SegmentKind::Digits;
        self.parse_suffix(&mut quantity);
        quantity.unit = quantity.unit.or(prefix_unit);
        quantity.value *= if is_negative { -1.0 } else { 1.0 };
        // 一 and "one" are usually grammatical, and a single 百, 万 or 零 is usually part of a word.
        let may_be_idiom = first_numeral.segment.kind == SegmentKind::CjkCharacter
            && (quantity.value >= 100.0 || quantity.value < 1.0);
        quantity.is_idiomatic =
            is_single_word && (quantity.value == 1.0 || may_be_idiom && quantity.unit.is_none());
        if quantity.unit == Some(CLOCK) && quantity.is_afternoon.is_none() {
            let nearby_tokens = self.tokens[start.saturating_sub(1)..].iter().take(self.index - start + 4);
            let meridiem =
                nearby_tokens.filter(|token| token.id != const { hash_word("am") }).find_map(get_meridiem);
            quantity.is_afternoon = if quantity.value >= 13.0 { Some(true) } else { meridiem };
            quantity.is_idiomatic &= meridiem.is_none();
        }
        Some(quantity)
    }

    /// Sets `quantity.value` from the next tokens. It consumes at least one.
    fn parse_number(&mut self, quantity: &mut Quantity, has_leading_point: bool) {
        let mut accumulator = NumberAccumulator::default();
        while let Some(token) = self.peek(0).filter(|token| token.is_numeric(self.text)) {
            let is_chinese = token.segment.kind == SegmentKind::CjkCharacter;
            match token.concept.and_then(|concept| concept.numeral) {
                Some(Numeral::Cardinal(value)) if accumulator.add_numeral(value, is_chinese) => {}
                Some(Numeral::Ordinal(value))
                    if accumulator.is_empty() || value < 10.0 && accumulator.accepts_ones_digit() =>
                {
                    accumulator.add_numeral(value, false);
                    self.index += 1;
                    break;
                }
                None if accumulator.is_empty() || accumulator.follows_chinese_multiplier() => {
                    let digits = token.segment.get_text(self.text);
                    let value = parse_digits(digits, quantity);
                    accumulator.set_digits(if has_leading_point {
                        value / 10f64.powi(digits.len() as i32)
                    } else {
                        value
                    });
                }
                _ if accumulator.is_empty() => {
                    self.index += 1;
                    break;
                }
                _ => break,
            }
            self.index += 1;
            self.skip_connectors(&mut accumulator);
        }
        quantity.value = accumulator.get_total();
    }

    /// Skips the words inside "half a million", "a hundred and five" and "two and a half", and applies the k of
    /// "10k".
    fn skip_connectors(&mut self, accumulator: &mut NumberAccumulator) {
        let has_spelling_at = |offset, spelling_hash| {
            self.peek(offset).is_some_and(|token| token.spelling_hash == spelling_hash)
        };
        let get_cardinal_at = |offset| self.peek(offset).and_then(get_cardinal);
        let is_adjacent = self.peek(0).is_some_and(|token| token.segment.separator == Separator::Adjacent);
        let has_conjunction = has_spelling_at(0, const { hash_word("and") });
        if has_conjunction && has_spelling_at(1, ARTICLE) && get_cardinal_at(2) == Some(0.5) {
            self.index += 2;
        } else if has_conjunction && accumulator.last_multiplier >= 100.0 && get_cardinal_at(1).is_some()
            || accumulator.get_total() == 0.5 && self.peek(0).is_some_and(|token| token.id == ARTICLE)
            || has_spelling_at(0, CLASSIFIER) && get_cardinal_at(1) == Some(0.5)
        {
            self.index += 1;
        } else if is_adjacent && has_spelling_at(0, const { hash_word("k") }) {
            accumulator.add_numeral(1000.0, false);
            self.index += 1;
        }
    }

    fn parse_suffix(&mut self, quantity: &mut Quantity) {
        self.skip_any(
            const { &[hash_word("st"), hash_word("nd"), hash_word("rd"), hash_word("th"), CLASSIFIER] },
        );
        if let Some(is_afternoon) = self.consume(get_meridiem) {
            (quantity.unit, quantity.is_afternoon) = (Some(CLOCK), Some(is_afternoon));
            return;
        }
        let Some(unit) = self.consume(get_unit) else { return };
        quantity.unit = Some(unit);
        if self.peek(0).is_some_and(|token| token.spelling_hash == const { hash_word("半") }) {
            quantity.value += 0.5;
            self.index += 1;
        } else if unit == CLOCK && self.peek(0).is_some_and(|token| token.is_numeric(self.text)) {
            let mut minutes = *quantity;
            self.parse_number(&mut minutes, false);
            self.skip_any(const { &[hash_word("分")] });
            quantity.value += minutes.value / 60.0;
        }
    }
}

/// The value of `digits`. Text that is not a decimal number or a time, such as `1.2.3` or `٣`, gets a value
/// derived from its hash.
fn parse_digits(digits: &str, quantity: &mut Quantity) -> f64 {
    if let Some((hours, minutes)) = digits.split_once(':')
        && let (Ok(hours @ 0..=24), Ok(minutes @ 0..60), 2) =
            (hours.parse::<u8>(), minutes.parse::<u8>(), minutes.len())
    {
        quantity.unit = Some(CLOCK);
        return f64::from(hours) + f64::from(minutes) / 60.0;
    }
    let (integer_part, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let has_valid_groups = integer_part.split(',').skip(1).all(|group| group.len() == 3);
    let is_decimal =
        has_valid_groups && digits.is_ascii() && digits.len() <= 15 && !integer_part.contains(':');
    if !is_decimal || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return -1e10 - f64::from(hash_word(digits));
    }
    quantity.has_trailing_zero = fraction.ends_with('0') && fraction.bytes().any(|digit| digit != b'0');
    let scaled = digits
        .bytes()
        .filter(u8::is_ascii_digit)
        .fold(0, |total, digit| total * 10 + u64::from(digit - b'0'));
    scaled as f64 / 10u64.pow(fraction.len() as u32) as f64
}

/// Computes a number from its numerals, left to right.
#[derive(Default)]
struct NumberAccumulator {
    /// The sum of the groups that ended with "thousand", 万 or a greater multiplier.
    completed_groups: f64,
    /// The sum of the hundreds, and Chinese tens and thousands, since the last completed group.
    current_group: f64,
    /// The value that no multiplier has followed yet.
    pending_digits: Option<f64>,
    last_multiplier: f64,
    /// Whether a final digit has an implied multiplier: 100 in 一千五, but none in 一千零五.
    has_implied_multiplier: bool,
    is_from_digits: bool,
}

impl NumberAccumulator {
    fn is_empty(&self) -> bool {
        self.pending_digits.is_none() && self.last_multiplier == 0.0
    }

    fn accepts_ones_digit(&self) -> bool {
        !self.is_from_digits
            && self.pending_digits.is_some_and(|tens| (20.0..100.0).contains(&tens) && tens % 10.0 == 0.0)
    }

    fn follows_chinese_multiplier(&self) -> bool {
        self.has_implied_multiplier && self.pending_digits.is_none()
    }

    fn set_digits(&mut self, value: f64) {
        (self.pending_digits, self.is_from_digits) = (Some(value), true);
    }

    /// Adds the numeral `value`. Returns false if it starts another number instead.
    fn add_numeral(&mut self, value: f64, is_chinese: bool) -> bool {
        if value >= 100.0 || is_chinese && value == 10.0 {
            let pending_digits = self.pending_digits.take();
            if value >= if is_chinese { 1e4 } else { 1e3 } {
                let count = self.current_group + pending_digits.unwrap_or(0.0);
                self.completed_groups = if count == 0.0 {
                    self.completed_groups.max(1.0) * value
                } else {
                    self.completed_groups + count * value
                };
                self.current_group = 0.0;
            } else {
                self.current_group += pending_digits.unwrap_or(1.0) * value;
            }
            (self.last_multiplier, self.has_implied_multiplier) = (value, is_chinese);
            return true;
        }
        match self.pending_digits {
            None if value == 0.0 && self.last_multiplier > 0.0 => self.has_implied_multiplier = false,
            None => self.pending_digits = Some(value),
            Some(pending_digits)
                if value == 0.5 || !is_chinese && value < 10.0 && self.accepts_ones_digit() =>
            {
                self.pending_digits = Some(pending_digits + value)
            }
            // 二零二四 and 八五折 are read digit by digit.
            Some(pending_digits) if is_chinese && !self.is_from_digits && pending_digits < 1e12 => {
                self.pending_digits = Some(pending_digits * 10.0 + value)
            }
            Some(_) => return false,
        }
        true
    }

    fn get_total(&self) -> f64 {
        let pending_digits = self.pending_digits.unwrap_or(0.0);
        let multiplier = if self.has_implied_multiplier && (1.0..10.0).contains(&pending_digits) {
            self.last_multiplier / 10.0
        } else {
            1.0
        };
        self.completed_groups + self.current_group + pending_digits * multiplier
    }
}
