//! The boundary with the server's C API.
//!
//! `callbacks/` has the entry points that the server calls, which call the handlers in `server`. The
//! other files are safe wrappers that those handlers use. A wrapper never imports a handler or an entry
//! point.
//!
//! Only `redis_module::raw` is used. That crate's own wrappers abort on a key type that they do not know,
//! catch no panics, and add a tenth of the cost of a plain GET.

mod allocator;
mod api;
mod blocking;
mod callbacks;
mod command_info;
mod context;
mod detached;
mod key;
mod lock;
mod reply;
mod scan;
mod string;

pub use self::api::{catch_panic, log_warning};
pub use self::blocking::{BlockedClient, BlockedClientId, BlockingCallbacks};
pub use self::command_info::CommandAccess;
pub use self::context::RedisContext;
pub use self::detached::{RedisTimer, TimerCallback, publish_message};
pub use self::key::{KeyHandle, KeyMode};
pub use self::lock::{LockedCell, ServerLock};
pub use self::reply::ReplyWriter;
pub use self::scan::KeyScanCursor;
pub use self::string::{RedisStr, RedisString};
