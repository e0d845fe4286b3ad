//! The Redis side of the module: commands, replies, the data type, blocked clients and the timer.
//!
//! The server enters through `ffi/callbacks`, and all `unsafe` code is in `ffi`. A command takes these steps:
//!
//! 1. `on_command` (`ffi/callbacks/commands.rs`) wraps the C arguments and catches panics.
//! 2. `run_command` (`commands/command.rs`) parses them into the command's arguments struct.
//! 3. `with_session` (`session.rs`) opens the key and borrows the cache.
//! 4. The command's `execute` (such as `commands/get.rs`) calls `Cache` and writes the reply.
//! 5. `with_session` schedules maintenance, then replicates and publishes the changes.
//!
//! The exports are for the fuzz targets, which parse arguments without a server.

mod blocking;
mod cache_value;
mod clock;
mod commands;
mod due_queue;
mod error;
mod events;
#[allow(unsafe_code)]
mod ffi;
mod identity;
mod info;
mod key_location;
mod propagation;
mod replies;
mod resets;
mod scheduler;
mod session;
mod state;
mod syntax;
mod tick;
mod tick_stats;
mod unlinked_values;
mod waiters;

pub use self::commands::{
    ConfigArguments, EvictColdArguments, FetchArguments, PutArguments, count_accepting_commands,
};
pub use self::syntax::CommandArguments;
