//! Detects from recent lookups that a cache's embedder cannot read non-Latin text.

/// An embedder that reads a script almost never gives two unrelated questions the same vector, so one collision
/// outweighs many ordinary lookups.
const COLLISION_WEIGHT: u16 = 32;
const MIN_UNREADABLE_EVIDENCE: u16 = 3 * COLLISION_WEIGHT;
/// Bounds the number of ordinary lookups that it takes to recover.
const MAX_EVIDENCE: u16 = 32 * COLLISION_WEIGHT;

/// A decaying count of vector collisions. It is node-local and is not saved.
#[derive(Clone, Copy, Default)]
pub struct CollisionMonitor {
    evidence: u16,
}

impl CollisionMonitor {
    /// Records one semantic lookup of a non-Latin question.
    pub fn record_lookup(&mut self, is_collision: bool) {
        self.evidence = if is_collision {
            (self.evidence + COLLISION_WEIGHT).min(MAX_EVIDENCE)
        } else {
            self.evidence.saturating_sub(1)
        };
    }

    /// Whether non-Latin questions must be exact-only.
    pub fn has_unreadable_embedder(self) -> bool {
        self.evidence >= MIN_UNREADABLE_EVIDENCE
    }
}
