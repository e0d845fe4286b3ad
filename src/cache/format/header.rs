//! The format version, and the header that holds all saved state except entries and vectors.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::base::codec::{self, ensure};
use crate::cache::config::SettingOverrides;
use crate::cache::consistency::{EpochHistory, FenceFormat2, SavedConsistency};
use crate::cache::embedding::VectorSchema;
use crate::cache::error::{CacheError, Result};
use crate::cache::stats::{Counter, Stats};
use crate::cache::time::Timestamp;
use crate::matching::{MatchValidator, MatchValidatorFormat1};

/// The version of the snapshots and journals that this build writes.
pub const FORMAT: u8 = 3;

/// Fails unless this build can read `format`.
pub fn check_format(format: i64) -> Result<()> {
    if !(1..=i64::from(FORMAT)).contains(&format) {
        return Err(CacheError::UnsupportedFormat { format, max_format: FORMAT });
    }
    Ok(())
}

/// The saved state of a cache, except its entries and vectors.
#[derive(Serialize, Deserialize)]
pub struct CacheHeader<'a> {
    pub normalizer_version: u32,
    pub schema: Cow<'a, VectorSchema>,
    /// The value of `schema.has_partial_name`, which is not serialized with the schema.
    pub has_partial_embedder_name: bool,
    #[serde(borrow)]
    pub overrides: Vec<(&'a str, &'a str)>,
    pub consistency: SavedConsistency,
    pub validator: Cow<'a, MatchValidator>,
    pub stats: Cow<'a, Stats>,
}

impl CacheHeader<'_> {
    pub fn validate(&self) -> Result<()> {
        ensure!(self.consistency.history.has_epoch(), "header has no epoch");
        SettingOverrides::from_pairs(&self.overrides)?;
        self.schema.validate()?;
        self.consistency.fence.validate()?;
        Ok(self.validator.validate()?)
    }
}

/// The layout of [`CacheHeader`] in format 1.
#[derive(Serialize, Deserialize)]
pub struct CacheHeaderFormat1<'a> {
    normalizer_version: u32,
    schema: VectorSchema,
    #[serde(borrow)]
    overrides: Vec<(&'a str, &'a str)>,
    history: EpochHistory,
    fence: FenceFormat2,
    validator: MatchValidatorFormat1,
    stats: [u64; 21],
}

impl<'a> From<CacheHeaderFormat1<'a>> for CacheHeader<'a> {
    fn from(header: CacheHeaderFormat1<'a>) -> Self {
        let CacheHeaderFormat1 { normalizer_version, schema, overrides, history, fence, validator, stats } =
            header;
        let (validator, stats) = (validator.into(), stats.to_vec().into());
        CacheHeaderFormat2 {
            normalizer_version,
            schema,
            has_partial_embedder_name: true,
            overrides,
            history,
            fence,
            validator,
            stats,
        }
        .into()
    }
}

/// The layout of [`CacheHeader`] in format 2.
#[derive(Serialize, Deserialize)]
pub struct CacheHeaderFormat2<'a> {
    normalizer_version: u32,
    schema: VectorSchema,
    has_partial_embedder_name: bool,
    #[serde(borrow)]
    overrides: Vec<(&'a str, &'a str)>,
    history: EpochHistory,
    fence: FenceFormat2,
    validator: MatchValidator,
    stats: Stats,
}

impl<'a> From<CacheHeaderFormat2<'a>> for CacheHeader<'a> {
    fn from(header: CacheHeaderFormat2<'a>) -> Self {
        // The deadlines of evicted entries were not saved.
        let archive_deadline =
            if header.stats.get(Counter::Evicted) > 0 { Timestamp::NEVER } else { Timestamp(0) };
        let (history, fence) = (header.history, header.fence.into());
        Self {
            normalizer_version: header.normalizer_version,
            schema: Cow::Owned(header.schema),
            has_partial_embedder_name: header.has_partial_embedder_name,
            overrides: header.overrides,
            consistency: SavedConsistency {
                history,
                fence,
                clock_offsets: Default::default(),
                archive_deadline,
            },
            validator: Cow::Owned(header.validator),
            stats: Cow::Owned(header.stats),
        }
    }
}

/// Describes the frames that follow the first frame of a snapshot.
#[derive(Serialize, Deserialize)]
pub struct SnapshotLayout {
    pub entry_count: usize,
    pub has_index: bool,
    /// The time at which each entry had the heat in its record.
    pub heat_time: Timestamp,
}

/// Decodes and validates the first frame of a snapshot in `format`.
pub fn decode_snapshot_header(format: i64, frame: &[u8]) -> Result<(CacheHeader<'_>, SnapshotLayout)> {
    let (header, layout): (CacheHeader, SnapshotLayout) = if format == 1 {
        let (header, layout): (CacheHeaderFormat1, SnapshotLayout) = codec::decode(frame)?;
        (header.into(), layout)
    } else if format == 2 {
        let (header, layout): (CacheHeaderFormat2, SnapshotLayout) = codec::decode(frame)?;
        (header.into(), layout)
    } else {
        codec::decode(frame)?
    };
    header.validate()?;
    Ok((header, layout))
}
