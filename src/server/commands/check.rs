//! SEMCACHE.CHECK

use std::ffi::CStr;

use super::command::Command;
use super::options::{GroupOption, TagOption, TicketOperand};
use super::query::{QuestionOperand, ScopeArguments, ScopeOptions};
use crate::cache::{Freshness, PutRequest, Query, Scope, TicketArgument};
use crate::server::error::CommandResult;
use crate::server::ffi::{CommandAccess, ReplyWriter};
use crate::server::replies::write_map;
use crate::server::session::CacheSession;
use crate::server::syntax::define_arguments;

define_arguments! {
    pub struct CheckArguments<'a> {
        positional {
            question: &'a str = QuestionOperand,
            ticket: TicketArgument = TicketOperand,
        }
        options {
            scope: ScopeArguments<'a> = ScopeOptions,
            tags: Vec<&'a [u8]> = TagOption,
            group: Option<&'a [u8]> = GroupOption,
        }
    }
}

pub struct CheckCommand;

impl Command for CheckCommand {
    const NAME: &'static CStr = c"semcache.check";
    const SUMMARY: &'static str = "Says whether an archived answer is still current, and renews its ticket.";
    const ACCESS: CommandAccess = CommandAccess::Read;
    type Arguments<'a> = CheckArguments<'a>;

    fn execute(
        arguments: &mut CheckArguments,
        session: &mut CacheSession,
        reply: ReplyWriter,
    ) -> CommandResult<()> {
        let scope = Scope::new(&mut arguments.scope)?;
        let request = PutRequest {
            query: Query { question: arguments.question.into(), scope, ..Query::default() },
            tags: std::mem::take(&mut arguments.tags),
            group: arguments.group,
            ticket: arguments.ticket,
            ..PutRequest::default()
        };
        match session.cache.check_ticket(&request, session.operation.now)? {
            Ok(ticket) => {
                write_map(reply, &[("status", "current".into()), ("ticket", ticket.encode().as_str().into())])
            }
            Err(Freshness::Stale) => write_map(reply, &[("status", "stale".into())]),
            Err(_) => write_map(reply, &[("status", "unknown".into())]),
        }
        Ok(())
    }
}
