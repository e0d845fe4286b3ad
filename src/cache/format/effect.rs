//! The changes that a primary sends to its replicas and to the AOF.

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use super::header::{CacheHeader, CacheHeaderFormat1, CacheHeaderFormat2};
use crate::base::Score;
use crate::base::codec::CorruptionError;
use crate::cache::config::SettingOverrides;
use crate::cache::embedding::VectorSchema;
use crate::cache::error::{Result, ensure_in_range};
use crate::cache::heat::Heat;
use crate::cache::notification::ChangeKind;
use crate::cache::store::{EntryRecord, GroupNames, Selector, Store};
use crate::cache::time::{EntryId, LogicalTimestamp, Timestamp};
use crate::index::Vector;
use crate::matching::{GroupSample, Verdict};

/// One deterministic change to a cache: ids are explicit and deadlines are absolute.
///
/// Variants are saved by index, so add new ones at the end.
#[derive(Serialize, Deserialize)]
pub enum Effect<'a> {
    StartEpoch {
        epoch_id: u64,
    },
    SetSchema(VectorSchema),
    Insert(#[serde(borrow)] EntryInsert<'a>),
    Expire(Vec<EntryId>),
    Evict(Vec<EntryId>),
    Invalidate(LogicalTimestamp, Selector<'a>),
    InvalidateAll(LogicalTimestamp),
    /// Replaces all setting overrides with these name-value pairs.
    Configure(Vec<(&'a str, &'a str)>),
    Pin(Vec<EntryId>),
    /// Each entry with its new deadline.
    Unpin(Vec<(EntryId, Timestamp)>),
    /// Each entry with its heat at `heat_time` and its hit count.
    SyncHeat {
        heat_time: Timestamp,
        entries: Vec<(EntryId, Heat, u32)>,
    },
    RecordVerdict(Verdict<'a>),
    ResetFeedback,
    /// Occurs only in format 1, and is migrated to `RestoreHeader`.
    RestoreHeaderFormat1(Box<CacheHeaderFormat1<'a>>),
    /// Occurs only in format 2, and is migrated to `RestoreHeader`.
    RestoreHeaderFormat2(Box<CacheHeaderFormat2<'a>>),
    /// Replaces the group names of one entry.
    SetGroup(EntryId, GroupNames<'a>),
    /// As `Invalidate`, with the groups of the selector.
    InvalidateGroups(LogicalTimestamp, Selector<'a>, Vec<&'a Bytes>),
    /// Trains the verifier. The primary computes the features, since they depend on the layout of its index.
    AddGroupSample(GroupSample),
    /// Ends a rewritten AOF with the state that inserts do not rebuild.
    RestoreHeader(Box<CacheHeader<'a>>),
    /// Merges the oldest rows of the fence into its summary.
    TrimFence {
        row_count: u16,
    },
    /// Drops the oldest verdicts and labels, until the rest fit.
    TrimFeedback {
        max_bytes: usize,
    },
}

/// The payload of [`Effect::Insert`].
#[derive(Serialize, Deserialize)]
pub struct EntryInsert<'a> {
    #[serde(borrow)]
    pub record: EntryRecord<'a>,
    /// The time at which the entry had `record.heat`.
    pub heat_time: Timestamp,
    pub vector: Option<Vector>,
    /// The cosine between `vector` and a random stored vector, from which the automatic threshold is estimated.
    pub random_pair_score: Option<Score>,
}

impl<'a> Effect<'a> {
    /// Returns the effect that invalidates `selector` at `timestamp`.
    pub fn from_selector(timestamp: LogicalTimestamp, mut selector: Selector<'a>) -> Self {
        match std::mem::take(&mut selector.groups) {
            groups if groups.is_empty() => Self::Invalidate(timestamp, selector),
            groups => Self::InvalidateGroups(timestamp, selector, groups),
        }
    }

    /// Returns the kind of change, if clients can observe it.
    pub fn get_change_kind(&self) -> Option<ChangeKind> {
        match self {
            Self::Insert(_) => Some(ChangeKind::Put),
            Self::Expire(_) => Some(ChangeKind::Expire),
            Self::Evict(_) => Some(ChangeKind::Evict),
            Self::Invalidate(..) | Self::InvalidateGroups(..) | Self::InvalidateAll(_) => {
                Some(ChangeKind::Invalidate)
            }
            Self::Configure(_) => Some(ChangeKind::Configure),
            Self::Pin(_) => Some(ChangeKind::Pin),
            Self::Unpin(_) => Some(ChangeKind::Unpin),
            Self::RecordVerdict(_) | Self::ResetFeedback => Some(ChangeKind::Feedback),
            Self::StartEpoch { .. }
            | Self::SetSchema(_)
            | Self::SetGroup(..)
            | Self::AddGroupSample(_)
            | Self::SyncHeat { .. }
            | Self::RestoreHeader(_)
            | Self::TrimFence { .. }
            | Self::TrimFeedback { .. }
            | Self::RestoreHeaderFormat1(_)
            | Self::RestoreHeaderFormat2(_) => None,
        }
    }

    /// Checks that a decoded effect can be applied to a cache with `store` and `schema`.
    pub fn validate(&self, store: &Store, schema: &VectorSchema) -> Result<()> {
        match self {
            Self::SetSchema(new_schema) => {
                new_schema.validate()?;
                match schema.get_dimension() {
                    Some(_) => schema.validate_dimension("new schema dimension", new_schema.get_dimension()),
                    None => Ok(()),
                }
            }
            Self::Insert(EntryInsert { record, vector, random_pair_score, .. }) => {
                store.validate_new_record(record)?;
                random_pair_score.map_or(Ok(()), validate_score)?;
                match vector {
                    Some(vector) => schema.validate_dimension("vector dimension", Some(vector.dimension())),
                    None => Ok(()),
                }
            }
            Self::AddGroupSample(sample) => Ok(sample.validate()?),
            Self::SetGroup(_, names) => names.validate(),
            Self::Configure(pairs) => SettingOverrides::from_pairs(pairs).map(drop),
            Self::SyncHeat { entries, .. } => entries.iter().try_for_each(|(_, heat, _)| heat.validate()),
            Self::RecordVerdict(verdict) => validate_score(verdict.score),
            Self::RestoreHeader(header) => {
                header.validate()?;
                schema.validate_dimension("header dimension", header.schema.get_dimension())
            }
            Self::RestoreHeaderFormat1(_) | Self::RestoreHeaderFormat2(_) => {
                Err(CorruptionError::InvariantViolation(
                    "journal contains the header of an earlier format".into(),
                )
                .into())
            }
            _ => Ok(()),
        }
    }
}

fn validate_score(score: Score) -> Result<()> {
    ensure_in_range("score", score.0.into(), -1.0, 1.0)
}
