//! SEMCACHE.FETCH, RENEW and RELEASE, which take, extend and release leases.

use std::ffi::CStr;
use std::time::Duration;

use super::command::Command;
use super::get::GetCommand;
use super::options::{MILLISECOND, TicketOperand, WithInfoFlag};
use super::query::{
    FallbackArguments, FallbackOptions, QuestionOperand, ScopeArguments, ScopeOptions, ThresholdOption,
    VectorArguments, VectorOptions, build_query,
};
use crate::base::Score;
use crate::cache::{Cache, FetchOutcome, LeaseOptions, Query, TicketArgument, limits};
use crate::server::blocking::{block_on_lease, wake_waiters};
use crate::server::error::{ArgumentError, ArgumentResult, CommandResult};
use crate::server::ffi::{CommandAccess, ReplyWriter};
use crate::server::replies::write_fetch_outcome;
use crate::server::session::CacheSession;
use crate::server::syntax::{
    ArgumentReader, Operand, PositionalParser, PositionalSyntax, ValueType, define_arguments, define_options,
};
use crate::text::Digest;

define_arguments! {
    /// The arguments of `SEMCACHE.FETCH` that follow the key.
    pub struct FetchArguments<'a> {
        positional {
            question: &'a str = QuestionOperand,
        }
        options {
            vector: VectorArguments<'a> = VectorOptions,
            scope: ScopeArguments<'a> = ScopeOptions,
            threshold: Option<Score> = ThresholdOption,
            fallback: FallbackArguments<'a> = FallbackOptions,
            wait_timeout: Option<Duration> = WaitOptions,
            lease_options: LeaseOptions = LeaseOptionSet,
            /// Accepted as in GET, and ignored: the reply is always a map.
            with_info: bool = WithInfoFlag,
        }
    }
}

define_options! {
    /// How long to block while another client holds the lease.
    WaitOptions(timeout: Option<Duration>, reader) {
        [
            WAIT(milliseconds: Integer) => {
                *timeout = Some(reader.read_duration(MILLISECOND, 0, limits::MAX_LEASE)?);
            },
            NOWAIT() => *timeout = Some(Duration::ZERO),
        ]
    }

    /// The duration and the holder of a lease that this command takes.
    LeaseOptionSet(options: LeaseOptions, reader) {
        [LEASE(milliseconds: Integer) => {
            options.duration = Some(reader.read_duration(MILLISECOND, 1, limits::MAX_LEASE)?);
        }]
        [HOLDER(id: String) => options.holder = Some(Digest::from_parts(&[reader.read_name()?]))]
    }
}

impl<'a> FetchArguments<'a> {
    /// Validates the vector and the scope, and returns the query for `cache`.
    #[inline]
    pub fn build_query(&mut self, cache: &Cache) -> CommandResult<Query<'a>> {
        build_query(cache, self.question, &self.vector, &mut self.scope, self.threshold, &self.fallback)
    }
}

pub struct FetchCommand;

impl Command for FetchCommand {
    const NAME: &'static CStr = c"semcache.fetch";
    const SUMMARY: &'static str =
        "Looks up a question, and on a miss takes its lease or waits for whoever holds it.";
    const COMPLEXITY: &'static str = GetCommand::COMPLEXITY;
    const ACCESS: CommandAccess = CommandAccess::BlockingWrite;
    type Arguments<'a> = FetchArguments<'a>;

    fn execute(
        arguments: &mut FetchArguments,
        session: &mut CacheSession,
        reply: ReplyWriter,
    ) -> CommandResult<()> {
        let context = session.context;
        let (cache, leases, operation) = session.borrow_with_leases();
        let query = arguments.build_query(cache)?;
        // A server that is out of memory still serves the caches that it has, but adds no cache or lease table.
        let is_discarded = !cache.exists() && context.get_flags().is_out_of_memory();
        let outcome = cache.fetch(&query, arguments.lease_options, leases, operation)?;
        if let FetchOutcome::Miss(_, ticket) = outcome
            && is_discarded
        {
            leases.release_by_ticket(&ticket);
        } else if !cache.exists() {
            cache.ensure_epoch(operation);
        }
        let timeout = arguments.wait_timeout.unwrap_or(cache.get_default_wait());
        match outcome {
            FetchOutcome::Wait(lease) if !timeout.is_zero() && context.get_flags().can_block() => {
                block_on_lease(session, query, arguments.lease_options, lease, timeout);
            }
            _ => write_fetch_outcome(reply, cache, Some(leases), outcome, operation.now),
        }
        Ok(())
    }
}

define_arguments! {
    pub struct ReleaseArguments {
        positional {
            ticket: TicketArgument = TicketOperand,
        }
    }
}

pub struct ReleaseCommand;

impl Command for ReleaseCommand {
    const NAME: &'static CStr = c"semcache.release";
    const SUMMARY: &'static str = "Gives up a lease without storing an answer.";
    const ACCESS: CommandAccess = CommandAccess::Write;
    type Arguments<'a> = ReleaseArguments;

    fn execute(
        arguments: &mut ReleaseArguments,
        session: &mut CacheSession,
        reply: ReplyWriter,
    ) -> CommandResult<()> {
        let ticket = arguments.ticket.as_ticket();
        let is_released = ticket.is_some_and(|ticket| session.get_leases_mut().release_by_ticket(ticket));
        reply.write_integer(is_released.into());
        wake_waiters(session);
        Ok(())
    }
}

define_arguments! {
    pub struct RenewArguments {
        positional {
            renewal: (Duration, Vec<TicketArgument>) = RenewalOperands,
        }
    }
}

/// `milliseconds ticket [ticket ...]`
struct RenewalOperands;

impl PositionalParser<'_> for RenewalOperands {
    type Value = (Duration, Vec<TicketArgument>);
    const SYNTAX: PositionalSyntax = PositionalSyntax {
        required: &[Operand::new("milliseconds", ValueType::Integer)],
        repeated: TicketOperand::SYNTAX.required,
        min_repeat_count: 1,
    };

    fn parse(reader: &mut ArgumentReader) -> ArgumentResult<Self::Value> {
        let duration = reader.set_name("milliseconds").read_duration(MILLISECOND, 1, limits::MAX_LEASE)?;
        let mut tickets = Vec::new();
        while !reader.is_empty() {
            if tickets.len() == limits::MAX_IDS {
                return Err(ArgumentError::TooManyNames { name: "ticket", limit: limits::MAX_IDS });
            }
            tickets.push(TicketOperand::parse(reader)?);
        }
        Ok((duration, tickets))
    }
}

pub struct RenewCommand;

impl Command for RenewCommand {
    const NAME: &'static CStr = c"semcache.renew";
    const SUMMARY: &'static str = "Extends the leases of model calls that are still running.";
    const COMPLEXITY: &'static str = "O(log N) for each ticket";
    const ACCESS: CommandAccess = CommandAccess::Write;
    type Arguments<'a> = RenewArguments;

    fn execute(
        RenewArguments { renewal: (duration, tickets) }: &mut RenewArguments,
        session: &mut CacheSession,
        reply: ReplyWriter,
    ) -> CommandResult<()> {
        let (deadline, leases) = (session.operation.now + *duration, session.get_leases_mut());
        let tickets = tickets.iter().filter_map(TicketArgument::as_ticket);
        reply.write_integer(tickets.filter(|ticket| leases.renew_by_ticket(ticket, deadline)).count() as i64);
        Ok(())
    }
}
