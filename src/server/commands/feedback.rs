//! SEMCACHE.AUDIT and PAIRS, which list pairs of questions to review, and FEEDBACK, which takes the verdicts.

use std::ffi::CStr;

use super::command::Command;
use super::options::CountOption;
use super::query::{ScopeArguments, ScopeOptions};
use crate::base::Score;
use crate::cache::{PairToken, Scope, quote_bytes};
use crate::matching::Verdict;
use crate::server::error::{ArgumentError, ArgumentResult, CommandResult};
use crate::server::ffi::{CommandAccess, ReplyWriter};
use crate::server::replies::write_map;
use crate::server::session::CacheSession;
use crate::server::syntax::{
    ArgumentReader, Operand, PositionalParser, PositionalSyntax, ValueType, define_arguments, define_options,
};

const DEFAULT_SAMPLE_COUNT: usize = 10;
/// A client's float32 arithmetic can give a cosine slightly over 1. It is accepted up to this, and clamped.
const MAX_COSINE_ARGUMENT: f64 = 1.000_01;

define_arguments! {
    pub struct AuditArguments<'a> {
        options {
            count: Option<usize> = CountOption,
            scope: ScopeArguments<'a> = ScopeOptions,
        }
    }
}

pub struct AuditCommand;

impl Command for AuditCommand {
    const NAME: &'static CStr = c"semcache.audit";
    const SUMMARY: &'static str = "Draws a uniform sample of recent lookups that came close to an entry.";
    const ACCESS: CommandAccess = CommandAccess::AdminRead;
    type Arguments<'a> = AuditArguments<'a>;

    fn execute(
        arguments: &mut AuditArguments,
        session: &mut CacheSession,
        reply: ReplyWriter,
    ) -> CommandResult<()> {
        let CacheSession { cache, operation, .. } = session;
        let scope = Scope::new(&mut arguments.scope)?;
        let samples =
            cache.sample_audit_log(arguments.count.unwrap_or(DEFAULT_SAMPLE_COUNT), &scope, operation);
        reply.write_array_header(samples.len());
        for (sample, slot) in samples {
            let record = cache.get_record(slot, operation.now);
            let fields = [
                ("asked", (*sample.asked).into()),
                ("stored", record.question.into()),
                ("id", record.id.into()),
                ("answer", record.answer.into()),
                ("score", sample.score.into()),
                ("served", sample.was_served.into()),
            ];
            write_map(reply, &fields);
        }
        Ok(())
    }
}

define_arguments! {
    pub struct PairsArguments {
        options {
            count: Option<usize> = CountOption,
        }
    }
}

pub struct PairsCommand;

impl Command for PairsCommand {
    const NAME: &'static CStr = c"semcache.pairs";
    const SUMMARY: &'static str = "Takes the next pairs of questions on which a judge should give a verdict.";
    const COMPLEXITY: &'static str = "About O(log N) for each pair";
    const ACCESS: CommandAccess = CommandAccess::AdminWrite;
    type Arguments<'a> = PairsArguments;

    fn execute(
        arguments: &mut PairsArguments,
        session: &mut CacheSession,
        reply: ReplyWriter,
    ) -> CommandResult<()> {
        let CacheSession { cache, operation, .. } = session;
        let pairs = cache.offer_pairs(arguments.count.unwrap_or(DEFAULT_SAMPLE_COUNT), operation);
        reply.write_array_header(pairs.len());
        for pair in pairs {
            let (record, token) =
                (cache.get_record(pair.stored_slot, operation.now), pair.token.0.to_string());
            let fields = [
                ("pair", token.as_str().into()),
                ("kind", if pair.is_sampled_hit { "sampled" } else { "undecided" }.into()),
                ("asked", pair.asked.as_str().into()),
                ("stored", record.question.into()),
                ("answer", record.answer.into()),
                ("score", pair.score.into()),
            ];
            write_map(reply, &fields);
        }
        Ok(())
    }
}

define_arguments! {
    pub struct FeedbackArguments<'a> {
        positional {
            /// `None` for `RESET`.
            verdict: Option<Verdict<'a>> = VerdictOperands,
        }
        options {
            scope: ScopeArguments<'a> = ScopeOptions,
            origin: VerdictOrigin = OriginOptions,
        }
    }
}

/// `SAME|DIFFERENT asked stored cosine`, or `RESET`.
struct VerdictOperands;

impl<'a> PositionalParser<'a> for VerdictOperands {
    type Value = Option<Verdict<'a>>;
    const SYNTAX: PositionalSyntax = PositionalSyntax {
        required: &[Operand::new("SAME|DIFFERENT|RESET", ValueType::String)],
        repeated: &[
            Operand::new("asked", ValueType::String),
            Operand::new("stored", ValueType::String),
            Operand::new("cosine", ValueType::Double),
        ],
        min_repeat_count: 0,
    };

    fn parse(reader: &mut ArgumentReader<'a>) -> ArgumentResult<Self::Value> {
        let same = match reader.set_name("verdict").read_bytes()? {
            keyword if keyword.eq_ignore_ascii_case(b"same") => true,
            keyword if keyword.eq_ignore_ascii_case(b"different") => false,
            keyword if keyword.eq_ignore_ascii_case(b"reset") => {
                return if reader.is_empty() { Ok(None) } else { Err(ArgumentError::ResetWithArguments) };
            }
            keyword => return Err(ArgumentError::UnknownVerdict { quoted: quote_bytes(keyword) }),
        };
        let asked = reader.set_name("asked question").read_question()?;
        let stored = reader.set_name("stored question").read_question()?;
        let cosine = reader.set_name("cosine").read_double(-1.0..=MAX_COSINE_ARGUMENT)?;
        Ok(Some(Verdict {
            is_same: same,
            asked,
            stored,
            score: Score(cosine.min(1.0) as f32),
            is_sampled: false,
        }))
    }
}

/// How the pair of a verdict was selected.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum VerdictOrigin {
    /// Someone reported it, usually as a wrong hit.
    #[default]
    Report,
    RandomSample,
    /// PAIRS offered it.
    Judge(PairToken),
}

define_options! {
    /// `[SAMPLED | PAIR token]`
    OriginOptions(origin: VerdictOrigin, reader) {
        [
            SAMPLED() => *origin = VerdictOrigin::RandomSample,
            PAIR(token: String) => *origin = VerdictOrigin::Judge(PairToken(reader.read_integer(0..=u64::MAX)?)),
        ]
    }
}

pub struct FeedbackCommand;

impl Command for FeedbackCommand {
    const NAME: &'static CStr = c"semcache.feedback";
    const SUMMARY: &'static str =
        "Says whether one answer serves two questions (SAME or DIFFERENT), or forgets all verdicts (RESET).";
    const ACCESS: CommandAccess = CommandAccess::Write;
    type Arguments<'a> = FeedbackArguments<'a>;

    fn execute(
        arguments: &mut FeedbackArguments,
        session: &mut CacheSession,
        reply: ReplyWriter,
    ) -> CommandResult<()> {
        let CacheSession { cache, operation, .. } = session;
        match arguments.verdict.take() {
            Some(verdict) => {
                let scope = Some(Scope::new(&mut arguments.scope)?).filter(|scope| !scope.is_empty());
                let token =
                    if let VerdictOrigin::Judge(token) = arguments.origin { Some(token) } else { None };
                let is_sampled = arguments.origin == VerdictOrigin::RandomSample;
                cache.record_feedback(Verdict { is_sampled, ..verdict }, scope.as_ref(), token, operation)?
            }
            None => cache.reset_feedback(operation),
        }
        reply.write_ok();
        Ok(())
    }
}
