//! SEMCACHE.PUT

use std::ffi::CStr;
use std::time::Duration;

use super::command::Command;
use super::options::{GroupOption, MILLISECOND, SECOND, TagOption, WithInfoFlag, read_ticket};
use super::query::{
    FallbackArguments, QuestionOperand, ScopeArguments, ScopeOptions, VectorArguments, VectorOptions,
    build_query,
};
use crate::cache::{Cache, DeclineReason, Expiry, PutRequest, TicketArgument, Timestamp, limits};
use crate::server::blocking::wake_waiters;
use crate::server::error::{ArgumentResult, CommandResult};
use crate::server::ffi::{CommandAccess, ReplyWriter};
use crate::server::replies::{write_map, write_value};
use crate::server::session::CacheSession;
use crate::server::syntax::{
    ArgumentReader, Operand, PositionalParser, PositionalSyntax, ValueType, define_arguments, define_options,
};

/// The year 5138: late enough for any deadline, and early enough to reject milliseconds passed to `EXAT`.
const MAX_UNIX_TIME: Duration = Duration::from_secs(100_000_000_000);

define_arguments! {
    /// The arguments of `SEMCACHE.PUT` that follow the key.
    pub struct PutArguments<'a> {
        positional {
            question: &'a str = QuestionOperand,
            answer: &'a [u8] = AnswerOperand,
        }
        options {
            vector: VectorArguments<'a> = VectorOptions,
            scope: ScopeArguments<'a> = ScopeOptions,
            tags: Vec<&'a [u8]> = TagOption,
            group: Option<&'a [u8]> = GroupOption,
            expiry: Expiry = ExpiryOptions,
            only_if_absent: bool = NxFlag,
            is_shared: bool = SharedFlag,
            cost: Option<u32> = CostOption,
            ticket: TicketArgument = TicketOption,
            with_info: bool = WithInfoFlag,
        }
    }
}

impl<'a> PutArguments<'a> {
    /// Validates the vector and the scope, and moves the arguments into a request for `cache`.
    #[inline]
    pub fn take_request(&mut self, cache: &Cache) -> CommandResult<PutRequest<'a>> {
        Ok(PutRequest {
            query: build_query(
                cache,
                self.question,
                &self.vector,
                &mut self.scope,
                None,
                &FallbackArguments::default(),
            )?,
            answer: self.answer,
            tags: std::mem::take(&mut self.tags),
            group: self.group,
            expiry: self.expiry,
            only_if_absent: self.only_if_absent,
            is_shared: self.is_shared,
            cost: self.cost,
            ticket: self.ticket,
        })
    }
}

pub struct PutCommand;

impl Command for PutCommand {
    const NAME: &'static CStr = c"semcache.put";
    const SUMMARY: &'static str = "Stores the answer to a question.";
    const COMPLEXITY: &'static str = "O(1) without a vector, and about O(log N) with one";
    const ACCESS: CommandAccess = CommandAccess::WriteDenyOom;
    type Arguments<'a> = PutArguments<'a>;

    fn execute(
        arguments: &mut PutArguments,
        session: &mut CacheSession,
        reply: ReplyWriter,
    ) -> CommandResult<()> {
        session.operation.is_under_memory_pressure = session.context.is_under_memory_pressure();
        let (cache, leases, operation) = session.borrow_with_leases();
        let request = arguments.take_request(cache)?;
        match cache.put(&request, leases, operation)? {
            Ok(id) if arguments.with_info => {
                write_map(reply, &[("status", "stored".into()), ("id", id.into())])
            }
            Ok(id) => write_value(reply, id.into()),
            Err(reason) if arguments.with_info => {
                let fields = [
                    ("status", "declined".into()),
                    ("reason", reason.get_name().into()),
                    ("certain", (reason == DeclineReason::Stale).into()),
                ];
                let is_stale = matches!(reason, DeclineReason::Stale | DeclineReason::PossiblyStale);
                write_map(reply, &fields[..if is_stale { 3 } else { 2 }]);
            }
            Err(_) => reply.write_nil(),
        }
        wake_waiters(session);
        Ok(())
    }
}

/// The `answer` operand.
struct AnswerOperand;

impl<'a> PositionalParser<'a> for AnswerOperand {
    type Value = &'a [u8];
    const SYNTAX: PositionalSyntax =
        PositionalSyntax::from_required(&[Operand::new("answer", ValueType::String)]);

    fn parse(reader: &mut ArgumentReader<'a>) -> ArgumentResult<Self::Value> {
        reader.set_name("answer").read_bounded_bytes(limits::MAX_ANSWER_BYTES)
    }
}

define_options! {
    /// When the entry expires.
    ExpiryOptions(expiry: Expiry, reader) {
        [
            TTL(seconds: Integer) => {
                *expiry = Expiry::Ttl(reader.read_duration(SECOND, 0, limits::MAX_TTL)?);
            },
            EX(seconds: Integer) => *expiry = read_relative_expiry(reader, SECOND)?,
            PX(milliseconds: Integer) => *expiry = read_relative_expiry(reader, MILLISECOND)?,
            EXAT(unix_seconds: Integer) => *expiry = read_absolute_expiry(reader, SECOND)?,
            PXAT(unix_milliseconds: Integer) => *expiry = read_absolute_expiry(reader, MILLISECOND)?,
            PIN() => *expiry = Expiry::Pinned,
        ]
    }

    /// Stores the answer only if the question has none.
    NxFlag(is_set: bool, _) { [NX() => *is_set = true] }

    /// Stores the answer even if it is classified as personal.
    SharedFlag(is_set: bool, _) { [SHARED() => *is_set = true] }

    /// The number of tokens that each hit saves.
    CostOption(cost: Option<u32>, reader) {
        [COST(tokens: Integer) => *cost = Some(reader.read_integer(0..=u32::MAX.into())? as u32)]
    }

    /// The ticket of the miss that this PUT answers.
    TicketOption(ticket: TicketArgument, reader) {
        [TICKET(ticket: String) => *ticket = read_ticket(reader)?]
    }
}

fn read_relative_expiry(reader: &mut ArgumentReader, unit: Duration) -> ArgumentResult<Expiry> {
    Ok(Expiry::After(reader.read_duration(unit, 1, limits::MAX_TTL)?))
}

fn read_absolute_expiry(reader: &mut ArgumentReader, unit: Duration) -> ArgumentResult<Expiry> {
    Ok(Expiry::At(Timestamp(0) + reader.read_duration(unit, 1, MAX_UNIX_TIME)?))
}
