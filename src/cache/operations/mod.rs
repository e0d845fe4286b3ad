//! The methods of `Cache`, grouped by command. They coordinate its parts and hold no state of their own.

mod apply;
mod configure;
mod evict;
mod explain;
mod feedback;
mod fence;
mod fetch;
mod inspect;
mod invalidate;
mod judge;
mod labels;
mod lookup;
mod maintenance;
mod put;
mod regroup;
mod retention;
mod semantic;
mod snapshot;

pub use self::explain::Explanation;
pub use self::fetch::FetchOutcome;
pub use self::inspect::{CacheSummary, ScanRequest};
pub use self::judge::OfferedPair;
pub use self::put::{DeclineReason, Expiry, PutRequest};
