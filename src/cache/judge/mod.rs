//! The node-local state behind PAIRS and FEEDBACK: the pairs that await a verdict, and the evidence for joining groups.
//!
//! None of it is saved. After a restart, the entries that still have no group are found again by a sweep.

mod evidence;
mod queue;

pub use self::evidence::{GroupSide, MergeEvidence};
pub use self::queue::{AskedQuestion, JudgeQueue, PairPurpose, PairToken, PendingPair};

/// The state of a cache that has had a PAIRS command or a verdict between two groups.
#[derive(Default)]
pub struct JudgeState {
    pub queue: JudgeQueue,
    pub evidence: MergeEvidence,
}

impl JudgeState {
    pub fn memory_usage(&self) -> usize {
        size_of::<Self>() + self.queue.memory_usage() + self.evidence.memory_usage()
    }
}
