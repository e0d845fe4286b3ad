//! SEMCACHE.INVALIDATE

use std::ffi::CStr;

use serde_bytes::Bytes;

use super::command::Command;
use super::options::{IdOption, TagOption};
use super::query::{ScopeArguments, ScopeOptions, VectorArguments, VectorOptions};
use crate::cache::{EntryId, Scope, Selector, limits};
use crate::server::error::{ArgumentError, CommandResult};
use crate::server::ffi::{CommandAccess, ReplyWriter};
use crate::server::session::CacheSession;
use crate::server::syntax::{define_arguments, define_options};

define_arguments! {
    pub struct InvalidateArguments<'a> {
        options {
            tags: Vec<&'a [u8]> = TagOption,
            groups: Vec<&'a [u8]> = GroupsOption,
            ids: Vec<EntryId> = IdOption,
            question: Option<&'a str> = QuestionOption,
            vector: VectorArguments<'a> = VectorOptions,
            scope: ScopeArguments<'a> = ScopeOptions,
            selects_all: bool = AllFlag,
        }
    }
}

define_options! {
    /// Selects the entries that answer this question.
    QuestionOption(question: Option<&'a str>, reader) {
        [QUESTION(text: String) => *question = Some(reader.read_question()?)]
    }

    /// Selects the members of any of these groups.
    GroupsOption(groups: Vec<&'a [u8]>, reader) {
        [GROUP(name: String) repeatable => {
            let name = reader.read_name()?;
            reader.push_distinct(groups, name, limits::MAX_TAGS)?;
        }]
    }

    /// Selects every entry.
    AllFlag(is_set: bool, _) { [ALL() => *is_set = true] }
}

pub struct InvalidateCommand;

impl Command for InvalidateCommand {
    const NAME: &'static CStr = c"semcache.invalidate";
    const SUMMARY: &'static str =
        "Removes entries, and declines the answers for them that were begun before now.";
    const COMPLEXITY: &'static str = "O(N/64) for tags, groups and scopes, and O(N/8) for a question";
    const ACCESS: CommandAccess = CommandAccess::Write;
    type Arguments<'a> = InvalidateArguments<'a>;

    fn execute(
        arguments: &mut InvalidateArguments,
        session: &mut CacheSession,
        reply: ReplyWriter,
    ) -> CommandResult<()> {
        let CacheSession { cache, operation, .. } = session;
        let selector = Selector {
            tags: arguments.tags.iter().copied().map(Bytes::new).collect(),
            groups: arguments.groups.iter().copied().map(Bytes::new).collect(),
            ids: std::mem::take(&mut arguments.ids),
            question: arguments.question,
            scope: Scope::new(&mut arguments.scope)?,
        };
        let embedding = arguments.vector.parse_embedding(cache)?;
        let removed_count = if !arguments.selects_all {
            cache.invalidate(selector, embedding, operation)?
        } else if selector.is_empty() && embedding.is_none() {
            cache.invalidate_all(operation)
        } else {
            return Err(ArgumentError::AllWithSelector.into());
        };
        reply.write_integer(removed_count as i64);
        Ok(())
    }
}
