//! Configuration in three levels: built-in values, server-wide defaults, and the overrides of one cache.

mod overrides;
mod parse;
mod settings;

use std::sync::Arc;

pub use self::overrides::SettingOverrides;
pub use self::settings::{SETTINGS, Setting, Settings};
use super::error::{CacheError, Result};
use crate::base::estimate_allocation_bytes;
use crate::matching::{CustomTerms, MatchPolicy};

/// The settings after overrides are applied, with the match policy that is derived from them.
#[derive(Debug)]
struct ResolvedSettings {
    settings: Settings,
    match_policy: MatchPolicy,
}

impl ResolvedSettings {
    /// Fails if `opposites` or `names` is malformed, or if they are too long together.
    fn new(settings: Settings) -> Result<Arc<Self>> {
        let terms = CustomTerms::parse(&settings.opposites, &settings.names);
        let match_policy = MatchPolicy {
            threshold: settings.threshold,
            min_threshold: settings.min_threshold,
            max_error: settings.max_error as f32,
            guard_mode: settings.guards,
            custom_terms: terms.map_err(CacheError::InvalidCustomTerms)?,
        };
        Ok(Arc::new(Self { settings, match_policy }))
    }
}

/// The server-wide settings, which apply to every cache that does not override them.
#[derive(Debug)]
pub struct DefaultSettings {
    overrides: SettingOverrides,
    resolved: Arc<ResolvedSettings>,
    /// Incremented by each change, so that a cache can detect that its resolved settings are outdated.
    version: u32,
}

impl Default for DefaultSettings {
    fn default() -> Self {
        let resolved = ResolvedSettings::new(Settings::default()).expect("the built-in term lists are valid");
        Self { overrides: SettingOverrides::default(), resolved, version: 0 }
    }
}

impl DefaultSettings {
    /// Returns the server-wide value of `setting` as canonical text.
    pub fn get_text(&self, setting: &Setting) -> &str {
        self.overrides.get_text(setting).unwrap_or(setting.default)
    }

    /// Sets the server-wide value of `setting`. On an error nothing changes.
    pub fn set_value(&mut self, setting: &Setting, value: &[u8]) -> Result<()> {
        let mut overrides = self.overrides.clone();
        overrides.set(setting, value)?;
        let resolved = ResolvedSettings::new(overrides.apply_to(Settings::default()))?;
        *self = Self { overrides, resolved, version: self.version.wrapping_add(1) };
        Ok(())
    }

    fn resolve_with(&self, overrides: &SettingOverrides) -> Result<Arc<ResolvedSettings>> {
        if overrides.is_empty() {
            return Ok(self.resolved.clone());
        }
        ResolvedSettings::new(overrides.apply_to(self.resolved.settings.clone()))
    }
}

/// The configuration of one cache. Only the overrides are saved and replicated.
pub struct Config {
    overrides: SettingOverrides,
    /// Shared with [`DefaultSettings`] while there are no overrides.
    resolved: Arc<ResolvedSettings>,
    /// The version of the defaults that `resolved` was built from.
    defaults_version: u32,
    /// Incremented by each reload, so that aliases are verified again.
    version: u32,
}

impl Config {
    pub fn new(defaults: &DefaultSettings) -> Self {
        Self {
            overrides: SettingOverrides::default(),
            resolved: defaults.resolved.clone(),
            defaults_version: defaults.version,
            version: 0,
        }
    }

    #[inline]
    pub fn get_settings(&self) -> &Settings {
        &self.resolved.settings
    }

    #[inline]
    pub fn get_match_policy(&self) -> &MatchPolicy {
        &self.resolved.match_policy
    }

    pub fn has_overrides(&self) -> bool {
        !self.overrides.is_empty()
    }

    pub fn get_overrides(&self) -> &SettingOverrides {
        &self.overrides
    }

    pub fn get_version(&self) -> u32 {
        self.version
    }

    /// Returns the effective value of `setting` as canonical text.
    pub fn get_text<'a>(&'a self, setting: &Setting, defaults: &'a DefaultSettings) -> &'a str {
        self.overrides.get_text(setting).unwrap_or_else(|| defaults.get_text(setting))
    }

    /// Whether `defaults` has changed since the last reload.
    #[inline]
    pub fn is_outdated(&self, defaults: &DefaultSettings) -> bool {
        self.defaults_version != defaults.version
    }

    /// Validates the name-value pairs in `changes`, and returns the overrides that would result from them.
    pub fn merge_changes(
        &self,
        changes: &[(&[u8], &[u8])],
        defaults: &DefaultSettings,
    ) -> Result<SettingOverrides> {
        let mut overrides = self.overrides.clone();
        for (name, value) in changes {
            overrides.set(Setting::find_by_name(name)?, value)?;
        }
        defaults.resolve_with(&overrides)?;
        Ok(overrides)
    }

    /// Resolves the settings from `defaults`, after replacing the overrides if `new_overrides` is given.
    pub fn reload(&mut self, new_overrides: Option<SettingOverrides>, defaults: &DefaultSettings) {
        if let Some(overrides) = new_overrides {
            self.overrides = overrides;
        }
        // Term lists that are valid separately can be too long together. The previous settings then stay in effect.
        if let Ok(resolved) = defaults.resolve_with(&self.overrides) {
            self.resolved = resolved;
        }
        self.defaults_version = defaults.version;
        self.version = self.version.wrapping_add(1);
    }

    /// Excludes resolved settings that are shared with the server.
    pub fn memory_usage(&self) -> usize {
        if self.overrides.is_empty() {
            return self.overrides.memory_usage();
        }
        self.overrides.memory_usage()
            + estimate_allocation_bytes(size_of::<ResolvedSettings>())
            + self.resolved.match_policy.custom_terms.memory_usage()
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;
    use std::time::Duration;

    use super::*;

    fn set_override(config: &mut Config, defaults: &DefaultSettings, name: &str, value: &str) {
        let overrides = config.merge_changes(&[(name.as_bytes(), value.as_bytes())], defaults).unwrap();
        config.reload(Some(overrides), defaults);
    }

    fn set_default(defaults: &mut DefaultSettings, name: &str, value: &str) -> Result<()> {
        defaults.set_value(Setting::find_by_name(name.as_bytes())?, value.as_bytes())
    }

    #[test]
    fn reload_applies_new_defaults_except_for_overridden_settings() {
        let mut defaults = DefaultSettings::default();
        let mut config = Config::new(&defaults);
        set_override(&mut config, &defaults, "ttl", "5");
        set_default(&mut defaults, "ttl", "90").unwrap();
        set_default(&mut defaults, "max-entries", "7").unwrap();
        assert!(config.is_outdated(&defaults));

        config.reload(None, &defaults);
        assert!(!config.is_outdated(&defaults));
        assert_eq!(config.get_version(), 2);
        assert_eq!(config.get_settings().ttl, Some(Duration::from_secs(5)));
        assert_eq!(config.get_settings().max_entries, Some(7));
    }

    #[test]
    fn default_keyword_removes_override() {
        let defaults = DefaultSettings::default();
        let mut config = Config::new(&defaults);
        set_override(&mut config, &defaults, "ttl", "0");
        assert_eq!(config.get_settings().ttl, None);
        set_override(&mut config, &defaults, "ttl", "DEFAULT");
        assert_eq!(config.get_settings().ttl, Some(Duration::from_hours(24)));
        assert_eq!(config.get_overrides().to_pairs(), []);
    }

    #[test]
    fn merge_changes_fails_if_any_value_is_invalid() {
        let defaults = DefaultSettings::default();
        let result =
            Config::new(&defaults).merge_changes(&[(b"wait", b"5"), (b"ttl-jitter", b"7")], &defaults);
        assert_matches!(result, Err(CacheError::InvalidSettingValue { name: "ttl-jitter", .. }));
    }

    #[test]
    fn overrides_are_saved_sorted_by_name_as_canonical_text() {
        let overrides =
            SettingOverrides::from_pairs(&[("TTL", "5"), ("max-memory", "1kb"), ("ttl", "06")]).unwrap();
        assert_eq!(overrides.to_pairs(), [("max-memory", "1024"), ("ttl", "6")]);
    }

    #[test]
    fn invalid_default_changes_nothing() {
        let mut defaults = DefaultSettings::default();
        let config = Config::new(&defaults);
        assert!(set_default(&mut defaults, "guards", "maybe").is_err());
        assert!(!config.is_outdated(&defaults));
        assert_eq!(config.get_text(Setting::find_by_name(b"guards").unwrap(), &defaults), "yes");
    }
}
