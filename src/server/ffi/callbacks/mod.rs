//! The entry points that the server calls. Each converts its C arguments, catches panics and calls a handler.
//!
//! `load.rs` registers all the others. `ffi/lock.rs` lists which of them run with the server's lock held.

mod blocking;
mod commands;
mod config;
mod data_type;
mod defragment;
mod hooks;
mod load;
