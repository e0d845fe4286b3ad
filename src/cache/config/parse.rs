//! The parsers for setting values. Each checks its bounds, and returns the typed value with its canonical text.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use crate::base::Score;
use crate::cache::error::ExpectedValue;
use crate::cache::heat::Heat;
use crate::cache::limits;

/// A setting value, with the text that CONFIG shows and that snapshots save.
#[derive(Clone, Debug)]
pub struct ParsedValue<T> {
    pub value: T,
    pub text: String,
}

impl<T> ParsedValue<T> {
    /// Converts the value and keeps the text.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> ParsedValue<U> {
        ParsedValue { value: convert(self.value), text: self.text }
    }
}

impl<T: ToString> From<T> for ParsedValue<T> {
    fn from(value: T) -> Self {
        Self { text: value.to_string(), value }
    }
}

pub type SettingParseResult<T> = Result<ParsedValue<T>, ExpectedValue>;

/// `range` must not include a negative number.
pub fn parse_number(text: &str, range: RangeInclusive<f64>) -> SettingParseResult<f64> {
    match text.parse::<f64>() {
        // `abs` converts -0 to 0.
        Ok(number) if range.contains(&number) => Ok(number.abs().into()),
        _ => Err(ExpectedValue::Number { min: *range.start(), max: *range.end() }),
    }
}

pub fn parse_fraction(text: &str) -> SettingParseResult<f64> {
    parse_number(text, 0.0..=1.0)
}

pub fn parse_heat(text: &str) -> SettingParseResult<Heat> {
    Ok(parse_number(text, 0.0..=Heat::MAX.0)?.map(Heat))
}

/// Parses a score from 0 to 1, or `keyword` as `None`.
pub fn parse_optional_score(text: &str, keyword: &'static str) -> SettingParseResult<Option<Score>> {
    if text.eq_ignore_ascii_case(keyword) {
        return Ok(ParsedValue { value: None, text: keyword.into() });
    }
    let fraction = parse_fraction(text).map_err(|_| ExpectedValue::ScoreOrKeyword { keyword })?;
    Ok(fraction.map(|score| Some(Score(score as f32))))
}

fn parse_integer(text: &str, range: RangeInclusive<u64>) -> SettingParseResult<u64> {
    match text.parse::<u64>() {
        Ok(integer) if range.contains(&integer) => Ok(integer.into()),
        _ => Err(ExpectedValue::Integer { min: *range.start(), max: *range.end() }),
    }
}

/// Parses seconds from `min_seconds` to [`limits::LIFETIME`].
pub fn parse_seconds(text: &str, min_seconds: u64) -> SettingParseResult<Duration> {
    Ok(parse_integer(text, min_seconds..=limits::MAX_TTL.as_secs())?.map(Duration::from_secs))
}

/// Parses milliseconds from `min_millis` to [`limits::LEASE`].
pub fn parse_millis(text: &str, min_millis: u64) -> SettingParseResult<Duration> {
    Ok(parse_integer(text, min_millis..=limits::MAX_LEASE.as_millis() as u64)?.map(Duration::from_millis))
}

/// Parses seconds, with 0 as `None`.
pub fn parse_ttl(text: &str) -> SettingParseResult<Option<Duration>> {
    Ok(parse_seconds(text, 0)?.map(|ttl| (!ttl.is_zero()).then_some(ttl)))
}

/// Parses an entry count, with 0 as `None`.
pub fn parse_count_limit(text: &str) -> SettingParseResult<Option<usize>> {
    Ok(parse_integer(text, 0..=u32::MAX.into())?.map(|count| (count > 0).then_some(count as usize)))
}

/// Parses a size, with 0 as `None`.
pub fn parse_size_limit(text: &str) -> SettingParseResult<Option<usize>> {
    Ok(parse_size(text)?.map(|bytes| (bytes > 0).then_some(bytes)))
}

/// Parses a size in the units of redis.conf, where `k` is 1,000 and `kb` is 1,024.
pub fn parse_size(text: &str) -> SettingParseResult<usize> {
    let unit = text.trim_start_matches(|character: char| character.is_ascii_digit());
    let digits = &text[..text.len() - unit.len()];
    let multiplier = match unit.trim_start().to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" => 1_000,
        "m" => 1_000_000,
        "g" => 1_000_000_000,
        "kb" => 1 << 10,
        "mb" => 1 << 20,
        "gb" => 1 << 30,
        _ => return Err(ExpectedValue::Size),
    };
    let bytes = digits.parse::<i64>().ok().and_then(|count| count.checked_mul(multiplier));
    bytes.map(|bytes| (bytes as usize).into()).ok_or(ExpectedValue::Size)
}

/// Returns the value of the keyword in `choices` that equals `text` in any letter case.
pub fn parse_keyword<T: Copy>(text: &str, choices: &[(&'static str, T)]) -> SettingParseResult<T> {
    match choices.iter().find(|(keyword, _)| keyword.eq_ignore_ascii_case(text)) {
        Some(&(keyword, value)) => Ok(ParsedValue { value, text: keyword.into() }),
        None => {
            Err(ExpectedValue::Keyword { keywords: choices.iter().map(|&(keyword, _)| keyword).collect() })
        }
    }
}

/// Parses names separated by whitespace or punctuation, with `none` as the empty list.
pub fn parse_scope_names(text: &str) -> SettingParseResult<Arc<[String]>> {
    let list = if text.eq_ignore_ascii_case("none") { "" } else { text };
    let is_separator = |character: char| character.is_whitespace() || ",;，；、".contains(character);
    let names: Vec<String> =
        list.split(is_separator).filter(|name| !name.is_empty()).map(String::from).collect();
    if names.len() > limits::MAX_SCOPE_PAIRS {
        return Err(ExpectedValue::ScopeNames);
    }
    Ok(ParsedValue { text: names.join(","), value: names.into() })
}

/// Accepts any text.
pub fn parse_text(text: &str) -> SettingParseResult<Arc<str>> {
    Ok(ParsedValue { value: text.into(), text: text.into() })
}
