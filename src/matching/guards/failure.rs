//! The result of a guard that rejects a pair.

use crate::matching::reason::MissReason;

/// The rejection of a pair by a guard.
#[derive(Clone, Copy)]
pub struct GuardFailure {
    pub reason: MissReason,
    /// Whether the verifier cannot override it. It can override a heuristic name match or a changed word.
    pub is_final: bool,
}
