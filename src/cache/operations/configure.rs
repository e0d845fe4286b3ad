//! CONFIG: lists and changes the settings of one cache.

use crate::cache::Cache;
use crate::cache::config::{DefaultSettings, SETTINGS, SettingOverrides};
use crate::cache::context::OperationContext;
use crate::cache::error::Result;
use crate::cache::format::Effect;
use crate::cache::notification::InvalidationMessage;

impl Cache {
    /// Iterates over the name and effective value of every setting.
    pub fn list_settings<'a>(
        &'a self,
        defaults: &'a DefaultSettings,
    ) -> impl ExactSizeIterator<Item = (&'a str, &'a str)> {
        SETTINGS.iter().map(|setting| (setting.name, self.config.get_text(setting, defaults)))
    }

    /// Applies the name-value pairs in `changes`. If one is invalid, none is applied.
    pub fn configure(&mut self, changes: &[(&[u8], &[u8])], context: &mut OperationContext) -> Result<()> {
        let overrides = self.config.merge_changes(changes, &context.shared.defaults)?;
        if !self.exists() || overrides.to_pairs() != self.config.get_overrides().to_pairs() {
            self.commit_effect(Effect::Configure(overrides.to_pairs()), context);
        }
        Ok(())
    }

    /// Reloads the settings if the server-wide defaults have changed. Call it at the start of each operation.
    #[inline]
    pub fn sync_with_defaults(&mut self, context: &mut OperationContext) {
        if self.config.is_outdated(&context.shared.defaults) {
            self.reload_settings(None, context);
        }
    }

    /// Resolves the settings again. Any cached hit may now be a miss, so clients must drop all their copies.
    pub(super) fn reload_settings(
        &mut self,
        new_overrides: Option<SettingOverrides>,
        context: &mut OperationContext,
    ) {
        self.config.reload(new_overrides, &context.shared.defaults);
        self.eviction.set_decay_rate(self.config.get_settings().get_decay_rate(), context.now);
        context.invalidation = InvalidationMessage::All;
    }
}
