//! The entry point of every command.

use std::ffi::c_int;

use redis_module::raw::{RedisModuleCtx, RedisModuleString};

use crate::server::commands::{Command, CommandVisitor, run_command, visit_commands};
use crate::server::error::{CommandError, CommandResult};
use crate::server::ffi::api::{OK, api, catch_panic};
use crate::server::ffi::command_info::{CommandInfo, set_command_info};
use crate::server::ffi::{RedisContext, RedisStr, ReplyWriter};
use crate::server::syntax::CommandArguments;

/// The server passes no user data to a command, so each command has its own instance of this function.
unsafe extern "C" fn on_command<C: Command>(
    context: *mut RedisModuleCtx,
    argv: *mut *mut RedisModuleString,
    argc: c_int,
) -> c_int {
    // SAFETY: commands run with the lock held. The context and the `argc` strings are valid for this
    // call, and `RedisStr` has the layout of a string pointer.
    let (context, argv) = unsafe {
        (RedisContext::from_raw(context), std::slice::from_raw_parts(argv.cast::<RedisStr>(), argc as usize))
    };
    run_reply_handler(context, || run_command::<C>(context, argv))
}

/// Runs a `handler` that writes a reply, and writes an error reply if it fails or panics.
#[inline]
pub fn run_reply_handler(context: RedisContext, handler: impl FnOnce() -> CommandResult<()>) -> c_int {
    if let Err(error) = catch_panic(handler).unwrap_or(Err(CommandError::Panicked)) {
        ReplyWriter::new(context).write_error(&error);
    }
    OK
}

/// Returns whether the server accepted every command.
pub fn register_commands(context: RedisContext) -> bool {
    let mut registrar = CommandRegistrar { context, has_succeeded: true };
    visit_commands(&mut registrar);
    registrar.has_succeeded
}

struct CommandRegistrar<'a> {
    context: RedisContext<'a>,
    has_succeeded: bool,
}

impl CommandVisitor for CommandRegistrar<'_> {
    fn visit<C: Command>(&mut self) {
        self.has_succeeded = self.has_succeeded && register_command::<C>(self.context);
    }
}

fn register_command<C: Command>(context: RedisContext) -> bool {
    let (first_key, last_key, key_step) = (1, 1, 1);
    // SAFETY: the context is valid, and the strings and the entry point are static.
    let status = unsafe {
        api!(RedisModule_CreateCommand)(
            context.as_ptr(),
            C::NAME.as_ptr(),
            Some(on_command::<C>),
            C::ACCESS.get_command_flags().as_ptr(),
            first_key,
            last_key,
            key_step,
        )
    };
    let info = CommandInfo {
        name: C::NAME,
        summary: C::SUMMARY,
        complexity: C::COMPLEXITY,
        access: C::ACCESS,
        syntax: C::Arguments::SYNTAX,
    };
    status == OK && set_command_info(context, &info)
}
