//! The entries of a snapshot. Each distinct tag, scope and group name is written once, and then by its number.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use crate::base::codec::{self, CorruptionError};
use crate::cache::error::Result;
use crate::cache::scope::Scope;
use crate::cache::store::{EntryKeys, EntryRecord, GroupNames};

/// A tag, an encoded scope or a group name.
#[derive(Clone, Copy, Serialize, Deserialize)]
enum SavedName<'a> {
    /// The first use, which gets the next number.
    Literal(#[serde(borrow)] &'a Bytes),
    Number(u32),
}

/// The names of one entry. They follow its record, whose own scope and tags are empty.
#[derive(Serialize, Deserialize)]
struct SavedNames<'a> {
    #[serde(borrow)]
    scope: SavedName<'a>,
    tags: Vec<SavedName<'a>>,
    /// The declared and the assigned group.
    groups: [Option<SavedName<'a>>; 2],
}

/// Writes the entries of one snapshot.
#[derive(Default)]
pub struct EntryWriter<'a> {
    numbers: HashMap<&'a [u8], u32>,
}

impl<'a> EntryWriter<'a> {
    /// Appends one entry to `frame`. `encoded_scope` is that of `record`, borrowed for the whole snapshot.
    pub fn write_entry(
        &mut self,
        frame: &mut Vec<u8>,
        keys: EntryKeys,
        record: EntryRecord<'a>,
        encoded_scope: &'a [u8],
        group: GroupNames<'a>,
    ) {
        let names = SavedNames {
            scope: self.encode_name(encoded_scope),
            tags: record.tags.iter().map(|&tag| self.encode_name(tag)).collect(),
            groups: [group.declared, group.assigned].map(|name| Some(self.encode_name(name?))),
        };
        codec::encode_into(
            frame,
            &(keys, EntryRecord { scope: Scope::default(), tags: Vec::new(), ..record }, names),
        );
    }

    fn encode_name(&mut self, name: &'a [u8]) -> SavedName<'a> {
        let next_number = self.numbers.len() as u32;
        match *self.numbers.entry(name).or_insert(next_number) {
            number if number == next_number => SavedName::Literal(Bytes::new(name)),
            number => SavedName::Number(number),
        }
    }
}

/// Reads the entries of one snapshot.
pub struct EntryReader {
    format: i64,
    names: Vec<Box<[u8]>>,
}

impl EntryReader {
    pub fn new(format: i64) -> Self {
        Self { format, names: Vec::new() }
    }

    /// Decodes the first entry of `batch`, and advances `batch` past it.
    pub fn read_entry<'a, 'batch: 'a>(
        &'a mut self,
        batch: &mut &'batch [u8],
    ) -> Result<(EntryKeys, EntryRecord<'a>, GroupNames<'a>)> {
        let (keys, record): (EntryKeys, EntryRecord) = codec::decode_next(batch)?;
        if self.format < 3 {
            return Ok((keys, record, GroupNames::default()));
        }
        let SavedNames { scope, tags, groups } = codec::decode_next(batch)?;
        for name in [&scope].into_iter().chain(&tags).chain(groups.iter().flatten()) {
            if let SavedName::Literal(name) = name {
                self.names.push(name.to_vec().into());
            }
        }
        let [declared, assigned] = groups.map(|name| name.map(|name| self.decode_name(name)).transpose());
        let record = EntryRecord {
            scope: Scope::from_bytes(self.decode_name(scope)?)
                .ok_or_else(|| create_error("scope encoding is not canonical"))?,
            tags: tags
                .into_iter()
                .map(|name| self.decode_name(name))
                .collect::<std::result::Result<_, _>>()?,
            ..record
        };
        Ok((keys, record, GroupNames { declared: declared?, assigned: assigned? }))
    }

    fn decode_name<'a>(&'a self, name: SavedName<'a>) -> std::result::Result<&'a Bytes, CorruptionError> {
        match name {
            SavedName::Literal(name) => Ok(name),
            SavedName::Number(number) => {
                let name = self.names.get(number as usize);
                name.map(|name| Bytes::new(name))
                    .ok_or_else(|| create_error(&format!("name number {number} is not defined")))
            }
        }
    }
}

fn create_error(message: &str) -> CorruptionError {
    CorruptionError::MalformedValue(message.into())
}
