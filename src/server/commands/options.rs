//! The options that several commands share, other than those in `query.rs`.

use std::time::Duration;

use crate::cache::{EntryId, Heat, Ticket, TicketArgument, limits};
use crate::server::error::{ArgumentError, ArgumentResult};
use crate::server::syntax::{
    ArgumentReader, Operand, PositionalParser, PositionalSyntax, ValueType, define_options,
};

pub const SECOND: Duration = Duration::from_secs(1);
pub const MILLISECOND: Duration = Duration::from_millis(1);

define_options! {
    /// Asks for a map reply.
    WithInfoFlag(is_set: bool, _) { [WITHINFO() => *is_set = true] }

    /// Tags, without duplicates.
    TagOption(tags: Vec<&'a [u8]>, reader) {
        [TAG(tag: String) repeatable => {
            let tag = reader.read_bounded_bytes(limits::MAX_NAME_BYTES)?;
            reader.push_distinct(tags, tag, limits::MAX_TAGS)?;
        }]
    }

    /// The group of entries whose answers are interchangeable with this one.
    GroupOption(group: Option<&'a [u8]>, reader) { [GROUP(name: String) => *group = Some(reader.read_name()?)] }

    /// Entry ids.
    IdOption(ids: Vec<EntryId>, reader) {
        [ID(id: Integer) repeatable => ids.push(read_entry_id(reader, ids.len())?)]
    }

    /// The maximum number of entries to return or remove.
    CountOption(count: Option<usize>, reader) {
        [COUNT(count: Integer) => *count = Some(reader.read_count(1)? as usize)]
    }

    /// An exclusive upper bound on heat.
    BelowOption(heat_limit: Option<Heat>, reader) {
        [BELOW(heat: Double) => *heat_limit = Some(Heat(reader.read_double(0.0..=1e9)?))]
    }
}

/// Reads an entry id, unless `previous_id_count` has already reached `limits::IDS`.
pub fn read_entry_id(reader: &mut ArgumentReader, previous_id_count: usize) -> ArgumentResult<EntryId> {
    if previous_id_count == limits::MAX_IDS {
        return Err(ArgumentError::TooManyIds { limit: limits::MAX_IDS });
    }
    reader.read_integer(0..=u64::MAX).map(EntryId)
}

/// Reads a ticket or `NOW`. A malformed ticket is not an error: PUT declines it and RELEASE ignores it.
pub fn read_ticket(reader: &mut ArgumentReader) -> ArgumentResult<TicketArgument> {
    let bytes = reader.read_bytes()?;
    if bytes.eq_ignore_ascii_case(b"now") {
        return Ok(TicketArgument::Now);
    }
    Ok(Ticket::decode(bytes).map_or(TicketArgument::Malformed, TicketArgument::Ticket))
}

/// The `ticket` operand.
pub struct TicketOperand;

impl PositionalParser<'_> for TicketOperand {
    type Value = TicketArgument;
    const SYNTAX: PositionalSyntax =
        PositionalSyntax::from_required(&[Operand::new("ticket", ValueType::String)]);

    fn parse(reader: &mut ArgumentReader) -> ArgumentResult<Self::Value> {
        read_ticket(reader.set_name("ticket"))
    }
}
