//! SEMCACHE.EVICTCOLD, TOUCH, PIN and UNPIN, which change how long entries stay.
//!
//! Each replies with the number of entries that it affected.

use std::ffi::CStr;

use super::command::Command;
use super::options::{BelowOption, CountOption, IdOption, read_entry_id};
use crate::cache::{EntryId, Heat};
use crate::server::error::{ArgumentResult, CommandResult};
use crate::server::ffi::{CommandAccess, ReplyWriter};
use crate::server::replies::write_value;
use crate::server::session::CacheSession;
use crate::server::syntax::{
    ArgumentReader, Operand, PositionalParser, PositionalSyntax, ValueType, define_arguments,
};

const DEFAULT_EVICTION_COUNT: usize = 1000;
const PER_ENTRY_COMPLEXITY: &str = "O(log N) for each entry";
const ID_OPERAND: Operand = Operand::new("id", ValueType::Integer);

define_arguments! {
    /// The arguments of `SEMCACHE.EVICTCOLD` that follow the key.
    pub struct EvictColdArguments {
        options {
            heat_limit: Option<Heat> = BelowOption,
            count: Option<usize> = CountOption,
            ids: Vec<EntryId> = IdOption,
        }
    }
}

pub struct EvictColdCommand;

impl Command for EvictColdCommand {
    const NAME: &'static CStr = c"semcache.evictcold";
    const SUMMARY: &'static str = "Removes unpinned entries whose heat is low.";
    const COMPLEXITY: &'static str = PER_ENTRY_COMPLEXITY;
    const ACCESS: CommandAccess = CommandAccess::Write;
    type Arguments<'a> = EvictColdArguments;

    fn execute(
        arguments: &mut EvictColdArguments,
        session: &mut CacheSession,
        reply: ReplyWriter,
    ) -> CommandResult<()> {
        let max_count = arguments.count.unwrap_or(DEFAULT_EVICTION_COUNT);
        let evicted_count =
            session.cache.evict_cold(arguments.heat_limit, max_count, &arguments.ids, &mut session.operation);
        write_value(reply, evicted_count.into());
        Ok(())
    }
}

define_arguments! {
    pub struct TouchArguments {
        positional {
            hit_counts: Vec<(EntryId, u32)> = HitCountOperands,
        }
    }
}

/// `id hits [id hits ...]`
struct HitCountOperands;

impl PositionalParser<'_> for HitCountOperands {
    type Value = Vec<(EntryId, u32)>;
    const SYNTAX: PositionalSyntax =
        PositionalSyntax::from_repeated(&[ID_OPERAND, Operand::new("hits", ValueType::Integer)], 1);

    fn parse(reader: &mut ArgumentReader) -> ArgumentResult<Self::Value> {
        let mut hit_counts = Vec::new();
        while !reader.is_empty() {
            let id = read_entry_id(reader.set_name("id"), hit_counts.len())?;
            hit_counts.push((id, reader.set_name("hits").read_count(0)?));
        }
        Ok(hit_counts)
    }
}

pub struct TouchCommand;

impl Command for TouchCommand {
    const NAME: &'static CStr = c"semcache.touch";
    const SUMMARY: &'static str = "Credits entries with hits that were served elsewhere.";
    const COMPLEXITY: &'static str = PER_ENTRY_COMPLEXITY;
    const ACCESS: CommandAccess = CommandAccess::Write;
    type Arguments<'a> = TouchArguments;

    fn execute(
        arguments: &mut TouchArguments,
        session: &mut CacheSession,
        reply: ReplyWriter,
    ) -> CommandResult<()> {
        let touched_count = session.cache.touch(arguments.hit_counts.iter().copied(), &mut session.operation);
        write_value(reply, touched_count.into());
        Ok(())
    }
}

define_arguments! {
    /// The arguments of both PIN and UNPIN.
    pub struct PinArguments {
        positional {
            ids: Vec<EntryId> = IdOperands,
        }
    }
}

/// `id [id ...]`
struct IdOperands;

impl PositionalParser<'_> for IdOperands {
    type Value = Vec<EntryId>;
    const SYNTAX: PositionalSyntax = PositionalSyntax::from_repeated(&[ID_OPERAND], 1);

    fn parse(reader: &mut ArgumentReader) -> ArgumentResult<Self::Value> {
        let mut ids = Vec::new();
        while !reader.is_empty() {
            ids.push(read_entry_id(reader.set_name("id"), ids.len())?);
        }
        Ok(ids)
    }
}

pub struct PinCommand;

impl Command for PinCommand {
    const NAME: &'static CStr = c"semcache.pin";
    const SUMMARY: &'static str = "Keeps entries from expiry and eviction.";
    const COMPLEXITY: &'static str = PER_ENTRY_COMPLEXITY;
    const ACCESS: CommandAccess = CommandAccess::Write;
    type Arguments<'a> = PinArguments;

    fn execute(
        arguments: &mut PinArguments,
        session: &mut CacheSession,
        reply: ReplyWriter,
    ) -> CommandResult<()> {
        let pinned_count = session.cache.pin(&arguments.ids, &mut session.operation);
        write_value(reply, pinned_count.into());
        Ok(())
    }
}

pub struct UnpinCommand;

impl Command for UnpinCommand {
    const NAME: &'static CStr = c"semcache.unpin";
    const SUMMARY: &'static str = "Gives pinned entries the cache's lifetime again.";
    const COMPLEXITY: &'static str = PER_ENTRY_COMPLEXITY;
    const ACCESS: CommandAccess = CommandAccess::Write;
    type Arguments<'a> = PinArguments;

    fn execute(
        arguments: &mut PinArguments,
        session: &mut CacheSession,
        reply: ReplyWriter,
    ) -> CommandResult<()> {
        let unpinned_count = session.cache.unpin(&arguments.ids, &mut session.operation);
        write_value(reply, unpinned_count.into());
        Ok(())
    }
}
