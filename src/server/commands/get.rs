//! SEMCACHE.GET

use std::ffi::CStr;

use super::command::Command;
use super::query::{
    FallbackArguments, FallbackOptions, QuestionOperand, ScopeArguments, ScopeOptions, ThresholdOption,
    VectorArguments, VectorOptions, build_query,
};
use crate::base::Score;
use crate::cache::Outcome;
use crate::server::error::CommandResult;
use crate::server::ffi::{CommandAccess, ReplyWriter};
use crate::server::replies::{write_compact_hit, write_hit, write_miss};
use crate::server::session::CacheSession;
use crate::server::syntax::{define_arguments, define_options};

define_arguments! {
    pub struct GetArguments<'a> {
        positional {
            question: &'a str = QuestionOperand,
        }
        options {
            vector: VectorArguments<'a> = VectorOptions,
            scope: ScopeArguments<'a> = ScopeOptions,
            threshold: Option<Score> = ThresholdOption,
            fallback: FallbackArguments<'a> = FallbackOptions,
            mode: LookupMode = ModeOptions,
            reply_format: ReplyFormat = ReplyFormatOptions,
        }
    }
}

/// What the client does with the result of a GET.
#[derive(Clone, Copy, Default)]
pub enum LookupMode {
    #[default]
    Normal,
    /// It calls the model even after a hit.
    Shadow,
    /// It replaces the answer, and needs only a ticket.
    Force,
}

/// The form of the reply to a GET.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum ReplyFormat {
    #[default]
    Answer,
    Map,
    /// As `Map`, but a hit is an array of the fields that a client library needs.
    Compact,
}

define_options! {
    /// `[WITHINFO | COMPACT]`
    ReplyFormatOptions(format: ReplyFormat, _) {
        [WITHINFO() => *format = ReplyFormat::Map, COMPACT() => *format = ReplyFormat::Compact]
    }

    /// `[SHADOW | FORCE]`
    ModeOptions(mode: LookupMode, _) {
        [SHADOW() => *mode = LookupMode::Shadow, FORCE() => *mode = LookupMode::Force]
    }
}

pub struct GetCommand;

impl Command for GetCommand {
    const NAME: &'static CStr = c"semcache.get";
    const SUMMARY: &'static str = "Looks up the answer to a question, by wording and then by meaning.";
    const COMPLEXITY: &'static str = "O(1) for a known wording, and about O(log N) by meaning";
    const ACCESS: CommandAccess = CommandAccess::Read;
    type Arguments<'a> = GetArguments<'a>;

    fn execute(
        arguments: &mut GetArguments,
        session: &mut CacheSession,
        reply: ReplyWriter,
    ) -> CommandResult<()> {
        let GetArguments { question, vector, scope, threshold, fallback, mode, reply_format } = arguments;
        let query = build_query(session.cache, question, vector, scope, *threshold, fallback)?;
        let outcome = match mode {
            LookupMode::Normal => session.cache.get(&query, &mut session.operation)?,
            LookupMode::Shadow => session.cache.get_in_shadow(&query, &mut session.operation)?,
            LookupMode::Force => session.cache.force_miss(&query, &mut session.operation)?,
        };

        let (cache, now) = (&*session.cache, session.operation.now);
        match outcome {
            Outcome::Hit(hit) if *reply_format != ReplyFormat::Answer => {
                let refresh_delay = cache.get_time_until_refresh(hit, session.get_leases(), now);
                if *reply_format == ReplyFormat::Compact {
                    write_compact_hit(reply, cache, hit, refresh_delay, now);
                } else {
                    write_hit(reply, cache, hit, &[("refresh-in", refresh_delay.into())], now);
                }
            }
            Outcome::Hit(hit) => reply.write_bytes(cache.get_answer(hit.slot)),
            Outcome::Miss(reason) if *reply_format != ReplyFormat::Answer => {
                write_miss(reply, reason, cache.issue_ticket())
            }
            Outcome::Miss(_) => reply.write_nil(),
        }
        Ok(())
    }
}
