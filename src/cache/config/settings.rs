//! The table of settings: the field, type, name, default and parser of each.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::parse::{
    ParsedValue, SettingParseResult, parse_count_limit, parse_fraction, parse_heat, parse_keyword,
    parse_millis, parse_number, parse_optional_score, parse_scope_names, parse_seconds, parse_size,
    parse_size_limit, parse_text, parse_ttl,
};
use crate::base::Score;
use crate::cache::error::{CacheError, Result};
use crate::cache::heat::Heat;
use crate::cache::scope::Scope;
use crate::cache::time::Timestamp;
use crate::matching::GuardMode;

const MAX_VALUE_BYTES: usize = 64 << 10;

/// Generates `Settings`, `SettingId`, `SettingValue` and `SETTINGS` from rows of
/// `field: Type = "name", "default", parser;`.
macro_rules! declare_settings {
    ($($(#[$doc:meta])* $field:ident: $type:ty = $name:literal, $default:literal, $parser:expr;)*) => {
        /// A typed value for every setting. Lists are behind an `Arc`, so caches share those of the server.
        #[derive(Clone, Debug)]
        pub struct Settings {
            $($(#[$doc])* pub $field: $type,)*
        }

        /// Identifies a setting. The discriminant is its index in [`SETTINGS`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[expect(non_camel_case_types)]
        pub enum SettingId {
            $($field,)*
        }

        /// The value of one field of [`Settings`].
        #[derive(Clone, Debug)]
        #[expect(non_camel_case_types)]
        pub enum SettingValue {
            $($field($type),)*
        }

        /// Every setting, in the order in which CONFIG lists them.
        pub static SETTINGS: [Setting; [$($name),*].len()] = [$(
            Setting {
                name: $name,
                default: $default,
                id: SettingId::$field,
                parser: |text| Ok($parser(text)?.map(SettingValue::$field)),
            },
        )*];

        impl Default for Settings {
            fn default() -> Self {
                Self { $($field: $parser($default).expect(concat!("the default of ", $name, " is valid")).value,)* }
            }
        }

        impl Settings {
            pub(super) fn set_value(&mut self, value: SettingValue) {
                match value {
                    $(SettingValue::$field(value) => self.$field = value,)*
                }
            }
        }
    };
}

declare_settings! {
    /// `None` lets the cache estimate a threshold for its embedder.
    threshold: Option<Score> = "threshold", "auto", |text| parse_optional_score(text, "auto");
    /// How far feedback may lower the threshold. With `None`, feedback only raises it.
    min_threshold: Option<Score> = "min-threshold", "none", |text| parse_optional_score(text, "none");
    /// The fraction of served hits that may be wrong.
    max_error: f64 = "max-error", "0.02", parse_fraction;
    guards: GuardMode = "guards", "yes",
        |text| parse_keyword(text, &[("yes", GuardMode::Yes), ("no", GuardMode::No), ("strict", GuardMode::Strict)]);
    opposites: Arc<str> = "opposites", "", parse_text;
    names: Arc<str> = "names", "", parse_text;
    /// Whether personal questions are excluded from shared scopes.
    bypass_personal: bool = "personal", "bypass", |text| parse_keyword(text, &[("bypass", true), ("allow", false)]);
    required_scope_names: Arc<[String]> = "require-scope", "", parse_scope_names;
    /// `None` means no limit, here and in the other optional TTLs and sizes.
    ttl: Option<Duration> = "ttl", "86400", parse_ttl;
    /// The maximum fraction by which a TTL is randomly shortened.
    ttl_jitter: f64 = "ttl-jitter", "0.1", parse_fraction;
    /// The maximum TTL of an answer to a time-sensitive question.
    live_ttl: Option<Duration> = "live-ttl", "60", parse_ttl;
    /// The maximum TTL of an empty answer.
    empty_ttl: Option<Duration> = "empty-ttl", "300", parse_ttl;
    /// How long an empty cache without settings or feedback keeps its key after its last use.
    idle_ttl: Option<Duration> = "idle-ttl", "300", parse_ttl;
    max_memory: Option<usize> = "max-memory", "268435456", parse_size_limit;
    max_entries: Option<usize> = "max-entries", "0", parse_count_limit;
    /// The size to which the cache shrinks while the server is under memory pressure.
    shed_floor: usize = "shed-floor", "1048576", parse_size;
    /// The factor by which heat is multiplied in each `heat_period`.
    heat_decay: f64 = "heat-decay", "0.9", |text| parse_number(text, 0.000_001..=1.0);
    heat_period: Duration = "heat-period", "3600", |text| parse_seconds(text, 1);
    cold_below: Heat = "cold-below", "10", parse_heat;
    hot_above: Heat = "hot-above", "80", parse_heat;
    lease_duration: Duration = "lease", "30000", |text| parse_millis(text, 1);
    wait_timeout: Duration = "wait", "1500", |text| parse_millis(text, 0);
    /// The final fraction of an entry's lifetime in which FETCH requests a refresh.
    refresh_ahead: f64 = "refresh-ahead", "0.2", parse_fraction;
}

impl Settings {
    /// Returns the decrease in the logarithm of heat per microsecond.
    pub fn get_decay_rate(&self) -> f64 {
        -self.heat_decay.ln() / (self.heat_period.as_secs_f64() * 1e6)
    }

    /// Returns the deadline for `ttl` from `now`, randomly shortened by up to `ttl_jitter`.
    pub fn compute_jittered_deadline(
        &self,
        ttl: Option<Duration>,
        now: Timestamp,
        rng: &mut Rng,
    ) -> Timestamp {
        ttl.map_or(Timestamp::NEVER, |ttl| now + ttl.mul_f64(1.0 - self.ttl_jitter * rng.f64()))
    }

    /// Whether personal questions and answers are excluded from `scope`.
    pub fn rejects_personal_in(&self, scope: &Scope) -> bool {
        self.bypass_personal && !scope.is_private()
    }
}

/// The declaration of one setting.
pub struct Setting {
    /// The name in CONFIG. It is saved in snapshots and journals, so it must not change.
    pub name: &'static str,
    /// The built-in value, as canonical text.
    pub default: &'static str,
    pub(super) id: SettingId,
    parser: fn(&str) -> SettingParseResult<SettingValue>,
}

impl Setting {
    /// Finds the setting called `name`, in any letter case.
    pub fn find_by_name(name: &[u8]) -> Result<&'static Self> {
        let setting = SETTINGS.iter().find(|setting| setting.name.as_bytes().eq_ignore_ascii_case(name));
        setting.ok_or_else(|| CacheError::UnknownSetting { name: name.into() })
    }

    pub(super) fn parse_value(&self, value: &[u8]) -> Result<ParsedValue<SettingValue>> {
        let name = self.name;
        let text =
            str::from_utf8(value).ok().filter(|text| text.len() <= MAX_VALUE_BYTES && !text.contains('\0'));
        let text = text.ok_or(CacheError::InvalidSettingText { name })?;
        (self.parser)(text.trim()).map_err(|expected| CacheError::InvalidSettingValue {
            name,
            expected: Box::new(expected),
            value: value.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn canonicalize_value(name: &str, value: &str) -> Result<String> {
        Ok(Setting::find_by_name(name.as_bytes())?.parse_value(value.as_bytes())?.text)
    }

    #[test]
    fn defaults_are_canonical_text() {
        for setting in &SETTINGS {
            assert_eq!(canonicalize_value(setting.name, setting.default).unwrap(), setting.default);
        }
    }

    #[test]
    fn parse_value_returns_canonical_text() {
        for (name, value, expected) in [
            ("THRESHOLD", " Auto ", "auto"),
            ("threshold", "0.50", "0.5"),
            ("ttl-jitter", "-0", "0"),
            ("max-memory", "2 KB", "2048"),
            ("shed-floor", "2k", "2000"),
            ("require-scope", "tenant; user", "tenant,user"),
            ("require-scope", "None", ""),
        ] {
            assert_eq!(canonicalize_value(name, value).unwrap(), expected, "{name} {value}");
        }
    }

    #[test]
    fn parse_value_error_names_setting_bounds_and_value() {
        for (name, value, expected) in [
            ("threshold", "7", "threshold must be a number from 0 to 1, or auto, not '7'"),
            ("heat-decay", "nan", "heat-decay must be a number from 0.000001 to 1, not 'nan'"),
            ("lease", "0", "lease must be a whole number from 1 to 3600000, not '0'"),
            ("max-memory", "-1", "max-memory must be a size such as 1048576 or 256mb, not '-1'"),
            ("guards", "maybe", "guards must be one of yes, no, strict, not 'maybe'"),
            ("names", "a\0", "names must be UTF-8 text of at most 64 KB"),
            ("color", "red", "unknown setting 'color'"),
        ] {
            assert_eq!(canonicalize_value(name, value).unwrap_err().to_string(), expected);
        }
    }
}
