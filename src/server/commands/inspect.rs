//! SEMCACHE.SCAN, TOP and INFO, which list a cache's entries and statistics.

use std::ffi::CStr;

use super::command::Command;
use super::options::{BelowOption, CountOption, TagOption};
use super::query::{ScopeArguments, ScopeOptions};
use crate::base::Slot;
use crate::cache::{Cache, EntryFlags, Heat, LeaseTable, ScanRequest, Scope, Timestamp};
use crate::server::error::{ArgumentError, ArgumentResult, CommandResult};
use crate::server::ffi::{CommandAccess, ReplyWriter};
use crate::server::replies::{ReplyValue, list_entry_fields, list_scope_fields, write_map, write_merged_map};
use crate::server::session::CacheSession;
use crate::server::syntax::{
    ArgumentReader, Operand, PositionalParser, PositionalSyntax, ValueType, define_arguments, define_options,
};

const DEFAULT_SCAN_COUNT: usize = 100;
const DEFAULT_TOP_COUNT: usize = 10;

define_arguments! {
    pub struct ScanArguments<'a> {
        positional {
            cursor: u64 = CursorOperand,
        }
        options {
            count: Option<usize> = CountOption,
            /// More than one is an error.
            tags: Vec<&'a [u8]> = TagOption,
            scope: ScopeArguments<'a> = ScopeOptions,
            heat_limit: Option<Heat> = BelowOption,
            with_vector: bool = WithVectorFlag,
            includes_private: bool = PrivateFlag,
        }
    }
}

/// The `cursor` operand.
struct CursorOperand;

impl PositionalParser<'_> for CursorOperand {
    type Value = u64;
    const SYNTAX: PositionalSyntax =
        PositionalSyntax::from_required(&[Operand::new("cursor", ValueType::Integer)]);

    fn parse(reader: &mut ArgumentReader) -> ArgumentResult<Self::Value> {
        reader.set_name("cursor").read_integer(0..=u64::MAX)
    }
}

define_options! {
    /// Adds each entry's vector and embedder to the reply.
    WithVectorFlag(is_set: bool, _) { [WITHVECTOR() => *is_set = true] }

    /// Also lists the entries in `USER` scopes.
    PrivateFlag(is_set: bool, _) { [PRIVATE() => *is_set = true] }
}

pub struct ScanCommand;

impl Command for ScanCommand {
    const NAME: &'static CStr = c"semcache.scan";
    const SUMMARY: &'static str = "Lists entries a page at a time, with all that PUT needs to restore them.";
    const COMPLEXITY: &'static str = "O(1) for each call, and O(N) for a full walk";
    const ACCESS: CommandAccess = CommandAccess::AdminRead;
    type Arguments<'a> = ScanArguments<'a>;

    fn execute(
        arguments: &mut ScanArguments,
        session: &mut CacheSession,
        reply: ReplyWriter,
    ) -> CommandResult<()> {
        if arguments.tags.len() > 1 {
            return Err(ArgumentError::RepeatedOption { keyword: "TAG" }.into());
        }
        let request = ScanRequest {
            cursor: arguments.cursor,
            max_count: arguments.count.unwrap_or(DEFAULT_SCAN_COUNT),
            tag: arguments.tags.first().copied(),
            scope: Scope::new(&mut arguments.scope)?,
            heat_limit: arguments.heat_limit,
            with_vector: arguments.with_vector,
            include_private: arguments.includes_private,
        };
        let (cache, now) = (&*session.cache, session.operation.now);
        let (next_cursor, slots) = cache.scan(&request, now);
        reply.write_array_header(2);
        reply.write_bytes(next_cursor.to_string().as_bytes());
        reply.write_array_header(slots.len());
        for slot in slots {
            write_scan_item(reply, cache, slot, arguments.with_vector, now);
        }
        Ok(())
    }
}

/// Writes the entry at `slot` with every field that PUT needs to restore it.
fn write_scan_item(reply: ReplyWriter, cache: &Cache, slot: Slot, with_vector: bool, now: Timestamp) {
    let record = cache.get_record(slot, now);
    let ticket = cache.issue_archive_ticket(record.id).encode();
    let group = cache.get_group_names(slot);
    let deadline =
        if record.deadline == Timestamp::NEVER { ReplyValue::Integer(-1) } else { record.deadline.into() };
    let restore_fields = [
        ("put-group", group.declared.map(|name| &**name).into()),
        ("pxat", deadline),
        ("pinned", record.flags.contains(EntryFlags::PINNED).into()),
        ("shared", record.flags.contains(EntryFlags::SHARED).into()),
        ("cost", ReplyValue::Integer(record.cost.into())),
        ("hits", ReplyValue::Integer(record.hit_count.into())),
        ("ticket", ticket.as_str().into()),
    ];
    let vector = if with_vector { cache.get_vector(slot) } else { None };
    let blob: Option<Vec<[u8; 4]>> =
        vector.map(|vector| vector.to_floats().into_iter().map(f32::to_le_bytes).collect());
    let vector_fields = [
        ("vector", blob.as_deref().map(<[[u8; 4]]>::as_flattened).into()),
        ("embedder", cache.get_embedder_name().filter(|_| blob.is_some()).into()),
    ];
    write_merged_map(
        reply,
        &[
            &list_entry_fields(cache, slot, &record, now),
            &list_scope_fields(&record.scope),
            &restore_fields,
            if with_vector { &vector_fields } else { &[] },
        ],
    );
}

define_arguments! {
    pub struct TopArguments {
        options {
            count: Option<usize> = CountOption,
        }
    }
}

pub struct TopCommand;

impl Command for TopCommand {
    const NAME: &'static CStr = c"semcache.top";
    const SUMMARY: &'static str = "Lists the most-hit shared entries.";
    const COMPLEXITY: &'static str = "O(log N) for each entry";
    const ACCESS: CommandAccess = CommandAccess::AdminRead;
    type Arguments<'a> = TopArguments;

    fn execute(
        arguments: &mut TopArguments,
        session: &mut CacheSession,
        reply: ReplyWriter,
    ) -> CommandResult<()> {
        let (cache, now) = (&*session.cache, session.operation.now);
        let top_entries = cache.list_top_entries(arguments.count.unwrap_or(DEFAULT_TOP_COUNT), now);
        reply.write_array_header(top_entries.len());
        for (slot, hit_fraction) in top_entries {
            let record = cache.get_record(slot, now);
            let fields = [
                ("id", record.id.into()),
                ("question", record.question.into()),
                ("scope", ReplyValue::ScopePairs(&record.scope)),
                ("hits", ReplyValue::Integer(record.hit_count.into())),
                ("share", hit_fraction.into()),
                ("heat", record.heat.into()),
            ];
            write_map(reply, &fields);
        }
        Ok(())
    }
}

define_arguments! {
    pub struct InfoArguments {}
}

pub struct InfoCommand;

impl Command for InfoCommand {
    const NAME: &'static CStr = c"semcache.info";
    const SUMMARY: &'static str = "Shows a cache's sizes and counts.";
    const ACCESS: CommandAccess = CommandAccess::Read;
    type Arguments<'a> = InfoArguments;

    fn execute(_: &mut InfoArguments, session: &mut CacheSession, reply: ReplyWriter) -> CommandResult<()> {
        let cache = &*session.cache;
        let summary = cache.get_summary();
        let summary_fields = [
            ("entries", cache.entry_count().into()),
            ("pinned", summary.pinned_count.into()),
            ("aliases", summary.alias_count.into()),
            ("scopes", summary.scope_count.into()),
            ("groups", summary.group_count.into()),
            ("grouped-entries", summary.grouped_count.into()),
            ("dimension", summary.dimension.into()),
            ("embedder", cache.get_embedder_name().into()),
            ("memory", if cache.exists() { cache.memory_usage() } else { 0 }.into()),
            ("fence-memory", summary.fence_bytes.into()),
            ("last-invalidation", ReplyValue::Integer(summary.last_invalidation as i64)),
            ("leases", session.get_leases().map_or(0, LeaseTable::len).into()),
            ("threshold", summary.threshold.into()),
            ("error-rate", summary.error_rate.map(f64::from).into()),
            ("error-samples", summary.error_sample_count.into()),
            ("labels", summary.label_count.into()),
            ("label-noise", summary.label_noise.map(f64::from).into()),
            ("judge-pending", summary.judge_pending_count.into()),
            ("hit-rate", summary.stats.compute_hit_rate().into()),
        ];
        let counters = summary.stats.list_named_counts();
        let counter_fields: Vec<_> =
            counters.iter().map(|(name, count)| (name.as_str(), (*count as usize).into())).collect();
        write_merged_map(reply, &[&summary_fields, &counter_fields]);
        Ok(())
    }
}
