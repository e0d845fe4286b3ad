//! The settings that have been given an explicit value, on one cache or on the server.

use super::parse::ParsedValue;
use super::settings::{SETTINGS, Setting, SettingId, SettingValue, Settings};
use crate::base::{estimate_allocation_bytes, estimate_buffer_bytes};
use crate::cache::error::Result;

/// Parsed values for a subset of the settings, sorted by setting name.
#[derive(Clone, Debug, Default)]
pub struct SettingOverrides(Vec<(SettingId, ParsedValue<SettingValue>)>);

impl SettingOverrides {
    /// Parses the name-value pairs of an effect or a header.
    pub fn from_pairs(pairs: &[(&str, &str)]) -> Result<Self> {
        let mut overrides = Self::default();
        for (name, value) in pairs {
            overrides.set(Setting::find_by_name(name.as_bytes())?, value.as_bytes())?;
        }
        Ok(overrides)
    }

    /// Returns the name and canonical text of each override, as effects and headers save them.
    pub fn to_pairs(&self) -> Vec<(&str, &str)> {
        self.0.iter().map(|(id, parsed)| (get_name(*id), parsed.text.as_str())).collect()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn get_text(&self, setting: &Setting) -> Option<&str> {
        self.0.iter().find(|(id, _)| *id == setting.id).map(|(_, parsed)| parsed.text.as_str())
    }

    /// Overrides `setting` with `value`, or removes its override if `value` is `default`.
    pub(super) fn set(&mut self, setting: &Setting, value: &[u8]) -> Result<()> {
        let is_reset = value.eq_ignore_ascii_case(b"default");
        let parsed = if is_reset { None } else { Some(setting.parse_value(value)?) };
        self.0.retain(|(id, _)| *id != setting.id);
        self.0.extend(parsed.map(|parsed| (setting.id, parsed)));
        self.0.sort_unstable_by_key(|(id, _)| get_name(*id));
        Ok(())
    }

    pub(super) fn apply_to(&self, mut settings: Settings) -> Settings {
        self.0.iter().for_each(|(_, parsed)| settings.set_value(parsed.value.clone()));
        settings
    }

    pub(super) fn memory_usage(&self) -> usize {
        let estimate_value_bytes = |parsed: &ParsedValue<SettingValue>| {
            // The typed value of a list holds a second copy of the text.
            let is_list = matches!(
                parsed.value,
                SettingValue::opposites(_) | SettingValue::names(_) | SettingValue::required_scope_names(_)
            );
            estimate_allocation_bytes(parsed.text.capacity()) * if is_list { 2 } else { 1 }
        };
        estimate_buffer_bytes(&self.0)
            + self.0.iter().map(|(_, parsed)| estimate_value_bytes(parsed)).sum::<usize>()
    }
}

fn get_name(id: SettingId) -> &'static str {
    SETTINGS[id as usize].name
}
