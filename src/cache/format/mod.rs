//! The types that are saved and replicated. Their field and variant order is the format: see `docs/formats.md`.

mod effect;
mod entries;
mod header;
mod journal;
mod migration;

pub use self::effect::{Effect, EntryInsert};
pub use self::entries::{EntryReader, EntryWriter};
pub use self::header::{CacheHeader, FORMAT, SnapshotLayout, check_format, decode_snapshot_header};
pub use self::journal::{Journal, open_journal};
pub use self::migration::migrate_effect;
