//! SEMCACHE.APPLY and SEMCACHE.DEBUG, which are not for applications.

use std::ffi::CStr;

use super::command::Command;
use crate::cache::quote_bytes;
use crate::server::error::{ArgumentResult, CommandError, CommandResult};
use crate::server::ffi::{CommandAccess, ReplyWriter, log_warning};
use crate::server::session::CacheSession;
use crate::server::syntax::{
    ArgumentReader, Operand, PositionalParser, PositionalSyntax, ValueType, define_arguments,
};

define_arguments! {
    pub struct PayloadArguments<'a> {
        positional {
            /// A journal for APPLY, or a subcommand for DEBUG.
            payload: &'a [u8] = PayloadOperand,
        }
    }
}

/// The `payload` operand.
struct PayloadOperand;

impl<'a> PositionalParser<'a> for PayloadOperand {
    type Value = &'a [u8];
    const SYNTAX: PositionalSyntax =
        PositionalSyntax::from_required(&[Operand::new("payload", ValueType::String)]);

    fn parse(reader: &mut ArgumentReader<'a>) -> ArgumentResult<Self::Value> {
        reader.set_name("payload").read_bytes()
    }
}

pub struct ApplyCommand;

impl Command for ApplyCommand {
    const NAME: &'static CStr = c"semcache.apply";
    const SUMMARY: &'static str = "Internal: applies a primary's changes, on a replica or from the AOF.";
    const ACCESS: CommandAccess = CommandAccess::Write;
    type Arguments<'a> = PayloadArguments<'a>;

    fn execute(
        arguments: &mut PayloadArguments,
        session: &mut CacheSession,
        reply: ReplyWriter,
    ) -> CommandResult<()> {
        let CacheSession { context, key_name, cache, operation, .. } = session;
        if !context.is_replication_client() {
            return Err(CommandError::NotReplicationClient);
        }
        context.replicate_verbatim();
        // The server discards replies to the primary and the AOF, so an error is logged as well.
        cache.replay_journal(arguments.payload, operation).inspect_err(|error| {
            log_warning(&format!("cannot apply a change to {}: {error}", quote_bytes(key_name.as_bytes())));
        })?;
        reply.write_ok();
        Ok(())
    }
}

#[cfg(debug_assertions)]
pub struct DebugCommand;

#[cfg(debug_assertions)]
impl Command for DebugCommand {
    const NAME: &'static CStr = c"semcache.debug";
    const SUMMARY: &'static str = "In debug builds only: CHECK tests every invariant, PANIC panics, \
        and CLEAR-AND-PANIC does so after a write.";
    const ACCESS: CommandAccess = CommandAccess::Read;
    type Arguments<'a> = PayloadArguments<'a>;

    fn execute(
        arguments: &mut PayloadArguments,
        session: &mut CacheSession,
        reply: ReplyWriter,
    ) -> CommandResult<()> {
        if arguments.payload == b"CLEAR-AND-PANIC" {
            session.cache.invalidate_all(&mut session.operation);
        }
        assert!(!arguments.payload.ends_with(b"PANIC"), "asked to panic");
        session.cache.check_invariants().map_err(crate::cache::CacheError::from)?;
        reply.write_ok();
        Ok(())
    }
}
