//! Passes the allocations of a store to the server's active defragmentation, a few at a time.

use super::Store;
use crate::base::Relocator;

/// The number of entries, and of labels, in one step.
const BATCH_SIZE: usize = 64;

impl Store {
    /// Relocates the allocations of the batch `step`. Returns false if that is beyond the last one.
    ///
    /// Full chunks of columns have pages to themselves, so only the last chunk of each is passed.
    pub fn defragment_batch(&mut self, step: usize, relocator: &mut impl Relocator) -> bool {
        if step == 0 {
            self.entries.relocate(relocator);
            self.question_hashes.relocate(relocator);
            self.by_digest.relocate(relocator);
            self.by_id.relocate(relocator);
        }
        let start = step.saturating_mul(BATCH_SIZE);
        let indexes = start..start.saturating_add(BATCH_SIZE);
        for index in indexes.start..indexes.end.min(self.entries.len()) {
            let entry = &mut self.entries[index];
            relocator.relocate_slice(&mut entry.answer);
            relocator.relocate_slice(&mut entry.labels_and_question);
        }
        let has_spaces = self.index.as_mut().is_some_and(|index| index.relocate_spaces(step, relocator));
        self.labels.relocate_names(indexes, relocator) || has_spaces || start < self.entries.len()
    }
}
