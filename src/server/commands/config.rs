//! SEMCACHE.CONFIG, which shows or changes the settings of one cache.

use std::ffi::CStr;

use super::command::Command;
use crate::cache::{SETTINGS, quote_bytes};
use crate::server::error::{ArgumentError, ArgumentResult, CommandError, CommandResult};
use crate::server::ffi::{CommandAccess, ReplyWriter};
use crate::server::replies::write_map;
use crate::server::session::CacheSession;
use crate::server::syntax::{
    ArgumentReader, Operand, PositionalParser, PositionalSyntax, ValueType, define_arguments,
};

define_arguments! {
    /// The arguments of `SEMCACHE.CONFIG` that follow the key.
    pub struct ConfigArguments<'a> {
        positional {
            /// The name and new value of each setting. With none, the command lists the settings.
            changes: Vec<(&'a [u8], &'a [u8])> = SettingOperands,
        }
    }
}

/// `[name value ...]`
struct SettingOperands;

impl<'a> PositionalParser<'a> for SettingOperands {
    type Value = Vec<(&'a [u8], &'a [u8])>;
    const SYNTAX: PositionalSyntax = PositionalSyntax::from_repeated(
        &[Operand::new("name", ValueType::String), Operand::new("value", ValueType::String)],
        0,
    );

    fn parse(reader: &mut ArgumentReader<'a>) -> ArgumentResult<Self::Value> {
        let limit = 2 * SETTINGS.len();
        let mut changes = Vec::new();
        while let Some(name) = reader.next() {
            let value = reader
                .next()
                .ok_or_else(|| ArgumentError::MissingSettingValue { quoted: quote_bytes(name) })?;
            if changes.len() == limit {
                return Err(ArgumentError::TooManySettings { limit });
            }
            changes.push((name, value));
        }
        Ok(changes)
    }
}

pub struct ConfigCommand;

impl Command for ConfigCommand {
    const NAME: &'static CStr = c"semcache.config";
    const SUMMARY: &'static str = "Shows a cache's settings, or changes some.";
    const ACCESS: CommandAccess = CommandAccess::ReadOrWrite;
    type Arguments<'a> = ConfigArguments<'a>;

    fn is_conditional_write(arguments: &ConfigArguments) -> bool {
        !arguments.changes.is_empty()
    }

    fn execute(
        arguments: &mut ConfigArguments,
        session: &mut CacheSession,
        reply: ReplyWriter,
    ) -> CommandResult<()> {
        let CacheSession { context, cache, operation, .. } = session;
        if arguments.changes.is_empty() {
            let settings = cache.list_settings(&operation.shared.defaults);
            let fields: Vec<_> = settings.map(|(name, value)| (name, value.into())).collect();
            write_map(reply, &fields);
            return Ok(());
        }
        // The server makes this check only for commands that always write.
        if context.get_flags().is_out_of_memory() && !cache.exists() {
            return Err(CommandError::OutOfMemory);
        }
        cache.configure(&arguments.changes, operation)?;
        reply.write_ok();
        Ok(())
    }
}
