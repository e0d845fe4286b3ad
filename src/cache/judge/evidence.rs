//! Counts the verdicts between the members of two groups, so that no single verdict joins them.

use arrayvec::ArrayVec;
use foldhash::HashMap;

use crate::cache::time::EntryId;

/// The net number of `SAME` verdicts that joins two groups.
const SMALL_GROUP_VERDICTS: i8 = 2;
const LARGE_GROUP_VERDICTS: i8 = 3;
const MAX_SMALL_GROUP_SIZE: usize = 5;
/// At this balance two groups count as different, and it falls no further, so that later verdicts can still join them.
const MIN_BALANCE: i8 = -2;

/// One entry of a verdict, and its group.
#[derive(Clone, Copy)]
pub struct GroupSide {
    pub entry_id: EntryId,
    /// A hash of the group's scope and name.
    pub group_hash: u64,
    pub group_size: usize,
}

#[derive(Default)]
struct VerdictTally {
    /// The `SAME` verdicts less the `DIFFERENT` ones.
    balance: i8,
    /// The entries of the latest counted `SAME` verdicts.
    counted_pairs: ArrayVec<[EntryId; 2], { LARGE_GROUP_VERDICTS as usize - 1 }>,
}

/// A tally for each recent pair of groups.
#[derive(Default)]
pub struct MergeEvidence {
    tallies: HashMap<u64, VerdictTally>,
}

impl MergeEvidence {
    const TALLY_BYTES: usize = size_of::<(u64, VerdictTally)>() + 1;

    /// Counts a verdict between two groups, and returns whether to join them. It keeps its size under `max_bytes`.
    pub fn record_verdict(&mut self, sides: [GroupSide; 2], is_same: bool, max_bytes: usize) -> bool {
        let min_size = sides[0].group_size.min(sides[1].group_size);
        let key = compute_key(sides);
        // A hash table allocates up to 2.3 times the size of its items.
        let max_count = (max_bytes / (3 * Self::TALLY_BYTES)).max(2);
        if self.tallies.len() >= max_count && !self.tallies.contains_key(&key) {
            let tallies = std::mem::take(&mut self.tallies).into_iter();
            self.tallies = tallies.filter(|(_, tally)| tally.balance > 0).take(max_count / 2).collect();
        }
        let tally = self.tallies.entry(key).or_default();
        if !is_same {
            tally.balance = (tally.balance - 1).max(MIN_BALANCE);
            return false;
        }
        // A judge repeats its mistakes, so another verdict on the same entry is no new evidence. A small group has
        // too few members to demand that.
        let pair = sides.map(|side| side.entry_id);
        let is_repeated = |counted: &[EntryId; 2]| {
            pair.iter().all(|id| counted.contains(id))
                || sides
                    .iter()
                    .any(|side| side.group_size > MAX_SMALL_GROUP_SIZE && counted.contains(&side.entry_id))
        };
        if !tally.counted_pairs.iter().any(is_repeated) {
            if tally.counted_pairs.is_full() {
                tally.counted_pairs.remove(0);
            }
            tally.counted_pairs.push(pair);
            tally.balance = (tally.balance + 1).min(LARGE_GROUP_VERDICTS);
        }
        tally.balance
            >= if min_size <= MAX_SMALL_GROUP_SIZE { SMALL_GROUP_VERDICTS } else { LARGE_GROUP_VERDICTS }
    }

    /// Whether enough verdicts have called the two groups different that the judge need not compare them again.
    pub fn are_known_different(&self, sides: [GroupSide; 2]) -> bool {
        self.tallies.get(&compute_key(sides)).is_some_and(|tally| tally.balance == MIN_BALANCE)
    }

    pub fn memory_usage(&self) -> usize {
        self.tallies.capacity() * 8 / 7 * Self::TALLY_BYTES
    }
}

fn compute_key(sides: [GroupSide; 2]) -> u64 {
    sides[0].group_hash ^ sides[1].group_hash
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record_verdicts(group_size: usize, verdicts: &[(u64, u64, bool)]) -> Vec<bool> {
        let mut evidence = MergeEvidence::default();
        let create_side = |id, group_hash| GroupSide { entry_id: EntryId(id), group_hash, group_size };
        let record = |&(a, b, is_same)| {
            evidence.record_verdict([create_side(a, 1), create_side(b, 2)], is_same, 1 << 20)
        };
        verdicts.iter().map(record).collect()
    }

    #[test]
    fn large_groups_join_after_three_verdicts_on_distinct_entries() {
        assert_eq!(record_verdicts(20, &[(1, 11, true), (2, 12, true), (3, 13, true)]), [false, false, true]);
    }

    #[test]
    fn verdicts_on_one_entry_count_once() {
        assert_eq!(
            record_verdicts(20, &[(1, 11, true), (1, 12, true), (11, 2, true), (1, 13, true)]),
            [false; 4]
        );
    }

    #[test]
    fn different_verdict_cancels_same_verdict() {
        let verdicts = [(1, 11, true), (2, 12, false), (2, 11, true), (1, 12, true)];
        assert_eq!(record_verdicts(3, &verdicts), [false, false, false, true]);
    }

    #[test]
    fn tallies_stay_within_limit() {
        let mut evidence = MergeEvidence::default();
        for index in 0..10_000 {
            let sides = [0, index].map(|group_hash| GroupSide {
                entry_id: EntryId(group_hash),
                group_hash,
                group_size: 9,
            });
            evidence.record_verdict(sides, index % 2 == 0, 16 << 10);
        }
        assert!(evidence.memory_usage() <= 16 << 10);
    }
}
