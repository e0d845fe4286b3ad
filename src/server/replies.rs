//! Converts cache types to reply values, and writes the replies that several commands share.

use std::time::Duration;

use serde_bytes::Bytes;

use super::ffi::ReplyWriter;
use crate::base::{Score, Slot};
use crate::cache::{
    Cache, EntryId, EntryRecord, FetchOutcome, Heat, Hit, LeaseTable, Scope, Ticket, Timestamp,
};
use crate::matching::MissReason;

/// One value in a reply.
#[derive(Clone, Copy)]
pub enum ReplyValue<'a> {
    Nil,
    Bytes(&'a [u8]),
    Integer(i64),
    Double(f64),
    /// An array of strings.
    List(&'a [&'a Bytes]),
    /// A map of a scope's names and values, without its `USER` pair.
    ScopePairs(&'a Scope),
    Map(&'a [ReplyField<'a>]),
    /// The length of an array, whose items the caller writes next.
    ArrayHeader(usize),
}

/// A name and a value in a map reply.
type ReplyField<'a> = (&'a str, ReplyValue<'a>);

/// Implements `From<source>` for `ReplyValue`, once for each line.
macro_rules! impl_from_for_reply_value {
    ($(|$parameter:ident: $source:ty| $conversion:expr;)*) => {$(
        impl<'a> From<$source> for ReplyValue<'a> {
            fn from($parameter: $source) -> Self {
                $conversion
            }
        }
    )*};
}

impl_from_for_reply_value! {
    |bytes: &'a [u8]| Self::Bytes(bytes);
    |text: &'a str| Self::Bytes(text.as_bytes());
    |flag: bool| Self::Integer(flag.into());
    |count: usize| Self::Integer(count.min(i64::MAX as usize) as i64);
    |id: EntryId| Self::Integer(id.0 as i64);
    |time: Timestamp| Self::Integer(time.as_millis() as i64);
    // Milliseconds, rounded up. `None` is -1, as in PTTL.
    |duration: Option<Duration>| {
        Self::Integer(duration.map_or(-1, |duration| duration.as_micros().div_ceil(1000) as i64))
    };
    // Without rounding, a float32 0.9 would print as 0.89999997.
    |number: f64| Self::Double((number * 1e6).round() / 1e6);
    |score: Score| f64::from(score.0).into();
    |heat: Heat| Self::Double((heat.0 * 1e4).round() / 1e4);
}

impl<T: Into<Self>> From<Option<T>> for ReplyValue<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Nil, T::into)
    }
}

pub fn write_value(reply: ReplyWriter, value: ReplyValue) {
    match value {
        ReplyValue::Nil => reply.write_nil(),
        ReplyValue::Bytes(bytes) => reply.write_bytes(bytes),
        ReplyValue::Integer(integer) => reply.write_integer(integer),
        ReplyValue::Double(double) => reply.write_double(double),
        ReplyValue::ArrayHeader(item_count) => reply.write_array_header(item_count),
        ReplyValue::Map(fields) => write_map(reply, fields),
        ReplyValue::List(items) => {
            reply.write_array_header(items.len());
            items.iter().for_each(|item| reply.write_bytes(item));
        }
        ReplyValue::ScopePairs(scope) => {
            let list_named_pairs = || scope.iter_pairs().filter_map(|pair| Some([pair.name?, pair.value]));
            reply.write_map_header(list_named_pairs().count());
            list_named_pairs().flatten().for_each(|bytes| reply.write_bytes(bytes));
        }
    }
}

pub fn write_map(reply: ReplyWriter, fields: &[ReplyField]) {
    write_merged_map(reply, &[fields]);
}

/// Writes one map that has the fields of all `field_lists`, in order.
pub fn write_merged_map(reply: ReplyWriter, field_lists: &[&[ReplyField]]) {
    reply.write_map_header(field_lists.iter().map(|fields| fields.len()).sum());
    for &(name, value) in field_lists.iter().copied().flatten() {
        reply.write_bytes(name.as_bytes());
        write_value(reply, value);
    }
}

/// Returns the fields that both a hit and a SCAN item have. `record` is that of the entry in `slot`.
pub fn list_entry_fields<'a>(
    cache: &'a Cache,
    slot: Slot,
    record: &'a EntryRecord,
    now: Timestamp,
) -> [ReplyField<'a>; 8] {
    [
        ("answer", record.answer.into()),
        ("id", record.id.into()),
        ("question", record.question.into()),
        ("tags", ReplyValue::List(&record.tags)),
        ("group", cache.get_group_names(slot).get_effective().into()),
        ("heat", record.heat.into()),
        ("created", cache.get_creation_time(record.id).into()),
        ("pttl", get_time_to_live(record, now).into()),
    ]
}

fn get_time_to_live(record: &EntryRecord, now: Timestamp) -> Option<Duration> {
    (record.deadline != Timestamp::NEVER).then(|| record.deadline.duration_since(now))
}

/// Returns the fields `scope` and `user`.
pub fn list_scope_fields(scope: &Scope) -> [ReplyField<'_>; 2] {
    let user = scope.iter_pairs().find(|pair| pair.name.is_none()).map(|pair| pair.value);
    [("scope", ReplyValue::ScopePairs(scope)), ("user", user.into())]
}

/// Writes the map for `hit`, with `extra_fields` at its end.
pub fn write_hit(reply: ReplyWriter, cache: &Cache, hit: Hit, extra_fields: &[ReplyField], now: Timestamp) {
    let record = cache.get_record(hit.slot, now);
    let match_fields = [
        ("layer", hit.layer.get_name().into()),
        ("score", hit.score.into()),
        ("hot", cache.is_hot(record.heat).into()),
    ];
    let entry_fields = list_entry_fields(cache, hit.slot, &record, now);
    let fallback_fields = hit.fallback_level.map(|level| {
        let [scope, user] = list_scope_fields(&record.scope);
        [("fallback", usize::from(level).into()), scope, user]
    });
    let fallback_fields = fallback_fields.as_slice().as_flattened();
    write_merged_map(
        reply,
        &[&[("status", "hit".into())], &entry_fields, &match_fields, fallback_fields, extra_fields],
    );
}

/// Writes the reply to a GET with `COMPACT` that hit.
pub fn write_compact_hit(
    reply: ReplyWriter,
    cache: &Cache,
    hit: Hit,
    refresh_delay: Option<Duration>,
    now: Timestamp,
) {
    let record = cache.get_record(hit.slot, now);
    let values: [ReplyValue; _] = [
        record.answer.into(),
        record.question.into(),
        record.id.into(),
        hit.layer.get_name().into(),
        hit.score.into(),
        cache.is_hot(record.heat).into(),
        get_time_to_live(&record, now).into(),
        refresh_delay.into(),
        usize::from(hit.fallback_level.unwrap_or(0)).into(),
    ];
    reply.write_array_header(values.len());
    values.into_iter().for_each(|value| write_value(reply, value));
}

pub fn write_miss(reply: ReplyWriter, reason: MissReason, ticket: Ticket) {
    write_map(
        reply,
        &[
            ("status", "miss".into()),
            ("reason", <&str>::from(reason).into()),
            ("ticket", ticket.encode().as_str().into()),
        ],
    );
}

/// Writes the reply that tells a client to send FETCH again.
pub fn write_busy(reply: ReplyWriter) {
    write_map(reply, &[("status", "busy".into())]);
}

/// Writes the reply to FETCH.
pub fn write_fetch_outcome(
    reply: ReplyWriter,
    cache: &Cache,
    leases: Option<&LeaseTable>,
    outcome: FetchOutcome,
    now: Timestamp,
) {
    match outcome {
        FetchOutcome::Hit(hit, refresh_ticket) => {
            // A refresh that is due has been leased by now, to this client or another, so it is reported
            // as -1.
            let refresh_delay =
                cache.get_time_until_refresh(hit, leases, now).filter(|delay| !delay.is_zero());
            let ticket = refresh_ticket.map(|ticket| ticket.encode());
            let fields = [
                ("refresh-in", refresh_delay.into()),
                ("refresh", ticket.is_some().into()),
                ("ticket", ticket.as_deref().into()),
            ];
            let field_count = fields.len() - usize::from(ticket.is_none());
            write_hit(reply, cache, hit, &fields[..field_count], now);
        }
        FetchOutcome::Miss(reason, ticket) => write_miss(reply, reason, ticket),
        FetchOutcome::Wait(_) => write_busy(reply),
    }
}
