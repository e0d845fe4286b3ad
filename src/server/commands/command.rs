//! What a command is, and the steps that every command shares.

use std::ffi::CStr;

use smallvec::SmallVec;

use crate::cache::limits;
use crate::server::error::{ArgumentError, CommandError, CommandResult};
use crate::server::ffi::{CommandAccess, KeyMode, RedisContext, RedisStr, ReplyWriter};
use crate::server::session::{CacheSession, with_session};
use crate::server::syntax::CommandArguments;

/// Enough for the longest valid command: an `ID` keyword and a value for each id, plus the other options.
const MAX_ARGUMENT_COUNT: usize = 2 * limits::MAX_IDS + 1000;

/// A `SEMCACHE.*` command. Its first argument is always the key of a cache.
pub trait Command {
    const NAME: &'static CStr;
    /// The summary in COMMAND DOCS.
    const SUMMARY: &'static str;
    /// The time complexity in COMMAND DOCS.
    const COMPLEXITY: &'static str = "O(1)";
    const ACCESS: CommandAccess;
    /// The arguments that follow the key.
    type Arguments<'a>: CommandArguments<'a>;

    /// Whether `arguments` make a command whose access is `ReadOrWrite` a write.
    fn is_conditional_write(_: &Self::Arguments<'_>) -> bool {
        false
    }

    /// Calls the cache. It either writes one reply, blocks the client or returns an error.
    fn execute(
        arguments: &mut Self::Arguments<'_>,
        session: &mut CacheSession,
        reply: ReplyWriter,
    ) -> CommandResult<()>;
}

/// Parses `argv`, opens the key and executes `C`. `argv` starts with the command name and the key.
#[inline]
pub fn run_command<C: Command>(context: RedisContext, argv: &[RedisStr]) -> CommandResult<()> {
    if argv.len() > MAX_ARGUMENT_COUNT {
        return Err(ArgumentError::TooManyArguments { limit: MAX_ARGUMENT_COUNT }.into());
    }
    // The server has checked the arity, so the key is present.
    let key_name = argv[1];
    let raw_arguments: SmallVec<&[u8], 16> = argv[2..].iter().map(|argument| argument.as_bytes()).collect();
    let mut arguments = C::Arguments::parse(&raw_arguments)?;
    if C::is_conditional_write(&arguments) {
        context.check_write_allowed(key_name).map_err(CommandError::WriteRefused)?;
    }
    let mode = if C::ACCESS.is_read_only() { KeyMode::Read } else { KeyMode::Write };
    with_session(context, key_name, mode, |session| {
        C::execute(&mut arguments, session, ReplyWriter::new(context))
    })
}
