//! A tournament tree that finds the minimum items of a column under several orderings, in less than 3 bytes
//! for each item.
//!
//! The column stores the keys. For each ordering, a node stores the minimum key in its subtree.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::{ChunkedVec, estimate_buffer_bytes};

const FANOUT: usize = 16;

/// The maximum number of nodes that `iter_ascending` visits only to find that their minimum item is hidden.
const MAX_WASTED_VISITS: usize = 600;

/// The key of an item that is excluded from an ordering.
pub const UNRANKED: u64 = u64::MAX;

/// An item that has a sort key for each ordering.
pub trait Ranked<const ORDERINGS: usize> {
    /// Returns the key for `ordering`, or [`UNRANKED`].
    fn key(&self, ordering: usize) -> u64;

    /// Returns the keys for all orderings.
    #[inline]
    fn keys(&self) -> [u64; ORDERINGS] {
        std::array::from_fn(|ordering| self.key(ordering))
    }
}

impl<const ORDERINGS: usize> Ranked<ORDERINGS> for [u64; ORDERINGS] {
    #[inline]
    fn key(&self, ordering: usize) -> u64 {
        self[ordering]
    }
}

/// The tree over a column of items. The owner calls an `on_` method after each change to the column.
///
/// Level 0 is the column itself and level `n` is `levels[n - 1]`. The top level has at most `FANOUT` nodes.
#[derive(Debug, Default)]
pub struct MinTree<const ORDERINGS: usize> {
    levels: Vec<ChunkedVec<[u64; ORDERINGS]>>,
}

impl<const ORDERINGS: usize> MinTree<ORDERINGS> {
    /// Updates the tree after an item was pushed to `items`.
    pub fn on_push(&mut self, items: &ChunkedVec<impl Ranked<ORDERINGS>>) {
        let mut level = 0;
        while self.count_nodes(items, level) > FANOUT {
            if level == self.levels.len() {
                let min_keys = self.compute_min_keys(items, level + 1, 0);
                self.levels.push(ChunkedVec::new());
                self.levels[level].push(min_keys);
            }
            if self.levels[level].len() < self.count_nodes(items, level).div_ceil(FANOUT) {
                self.levels[level].push([UNRANKED; ORDERINGS]);
            }
            level += 1;
        }
        self.on_change(items, items.len() - 1, [UNRANKED; ORDERINGS]);
    }

    /// Updates the tree after an item with `old_keys` was popped from `items`.
    pub fn on_pop(&mut self, items: &ChunkedVec<impl Ranked<ORDERINGS>>, old_keys: [u64; ORDERINGS]) {
        self.propagate_change(items, items.len(), old_keys, [UNRANKED; ORDERINGS]);
        for level in 0..self.levels.len() {
            let child_count = self.count_nodes(items, level);
            if child_count <= FANOUT {
                self.levels.truncate(level);
                self.levels.shrink_to_fit();
                break;
            }
            if self.levels[level].len() > child_count.div_ceil(FANOUT) {
                self.levels[level].pop();
            }
        }
    }

    /// Updates the tree after the keys of `items[index]` changed from `old_keys`.
    #[inline]
    pub fn on_change(
        &mut self,
        items: &ChunkedVec<impl Ranked<ORDERINGS>>,
        index: usize,
        old_keys: [u64; ORDERINGS],
    ) {
        self.propagate_change(items, index, old_keys, items[index].keys());
    }

    /// Returns the node that `on_change` reads first for the item at `index`, for prefetching.
    #[inline]
    pub fn get_parent_node(&self, index: usize) -> Option<&[u64; ORDERINGS]> {
        self.levels.first()?.get(index / FANOUT)
    }

    /// Returns the minimum key of each ordering.
    pub fn get_min_keys(&self, items: &ChunkedVec<impl Ranked<ORDERINGS>>) -> [u64; ORDERINGS] {
        self.compute_min_keys(items, self.levels.len() + 1, 0)
    }

    /// Returns the index of the item with the minimum key in `ordering`, or `None` if all are unranked.
    pub fn find_min_index(
        &self,
        items: &ChunkedVec<impl Ranked<ORDERINGS>>,
        ordering: usize,
    ) -> Option<usize> {
        (0..=self.levels.len()).rev().try_fold(0, |node, level| {
            let keyed_children = self
                .get_child_range(items, level + 1, node)
                .map(|child| (self.get_node_key(items, level, child, ordering), child));
            keyed_children.min().filter(|&(key, _)| key != UNRANKED).map(|(_, child)| child)
        })
    }

    /// Iterates in ascending key order over the indices of the items whose key in `ordering` is less than
    /// `bound`, skipping those for which `is_hidden` is true.
    ///
    /// Nodes still contain the keys of hidden items. After `MAX_WASTED_VISITS` visits to such nodes, the
    /// iterator yields only the items that it has already reached.
    pub fn iter_ascending<'a, T: Ranked<ORDERINGS>>(
        &'a self,
        items: &'a ChunkedVec<T>,
        ordering: usize,
        bound: u64,
        is_hidden: impl Fn(usize) -> bool + 'a,
    ) -> impl Iterator<Item = usize> + 'a {
        // Among equal keys the lowest level is first, so that ties do not expand the whole tree.
        let mut frontier = BinaryHeap::from([Reverse((0, self.levels.len() as u32 + 1, 0))]);
        let mut remaining_wasted_visits = MAX_WASTED_VISITS;
        std::iter::from_fn(move || {
            loop {
                let Reverse((min_key, level, node)) = frontier.pop()?;
                if level == 0 {
                    return Some(node as usize);
                }
                if remaining_wasted_visits == 0 {
                    continue;
                }
                let mut is_wasted = true;
                for child in self.get_child_range(items, level as usize, node as usize) {
                    if level > 1 || !is_hidden(child) {
                        let key = self.get_node_key(items, level as usize - 1, child, ordering);
                        is_wasted &= key != min_key;
                        if key < bound {
                            frontier.push(Reverse((key, level - 1, child as u32)));
                        }
                    }
                }
                remaining_wasted_visits -= usize::from(is_wasted);
            }
        })
    }

    /// Returns the heap bytes.
    pub fn memory_usage(&self) -> usize {
        estimate_buffer_bytes(&self.levels) + self.levels.iter().map(ChunkedVec::memory_usage).sum::<usize>()
    }

    /// Returns whether every node stores the minimum keys of its subtree.
    pub fn is_valid(&self, items: &ChunkedVec<impl Ranked<ORDERINGS>>) -> bool {
        self.count_nodes(items, self.levels.len()) <= FANOUT
            && self.levels.iter().enumerate().all(|(child_level, nodes)| {
                nodes.len() == self.count_nodes(items, child_level).div_ceil(FANOUT)
                    && (0..nodes.len())
                        .all(|node| nodes[node] == self.compute_min_keys(items, child_level + 1, node))
            })
    }

    #[inline]
    fn propagate_change(
        &mut self,
        items: &ChunkedVec<impl Ranked<ORDERINGS>>,
        mut node: usize,
        mut old_keys: [u64; ORDERINGS],
        mut new_keys: [u64; ORDERINGS],
    ) {
        for level in 0..self.levels.len() {
            node /= FANOUT;
            let old_minimums = self.levels[level][node];
            let mut new_minimums = min_elementwise(old_minimums, new_keys);
            for ordering in (0..ORDERINGS).filter(|&ordering| {
                old_keys[ordering] == old_minimums[ordering] && new_keys[ordering] > old_minimums[ordering]
            }) {
                let children = self.get_child_range(items, level + 1, node);
                new_minimums[ordering] = match level {
                    0 => find_min_key(items.get_range(children), ordering),
                    _ => find_min_key(self.levels[level - 1].get_range(children), ordering),
                };
            }
            if (0..ORDERINGS).all(|ordering| new_minimums[ordering] == old_minimums[ordering]) {
                return;
            }
            self.levels[level][node] = new_minimums;
            (old_keys, new_keys) = (old_minimums, new_minimums);
        }
    }

    fn count_nodes<T>(&self, items: &ChunkedVec<T>, level: usize) -> usize {
        if level == 0 { items.len() } else { self.levels[level - 1].len() }
    }

    fn get_child_range<T>(&self, items: &ChunkedVec<T>, level: usize, node: usize) -> Range<usize> {
        node * FANOUT..self.count_nodes(items, level - 1).min((node + 1) * FANOUT)
    }

    #[inline]
    fn get_node_key(
        &self,
        items: &ChunkedVec<impl Ranked<ORDERINGS>>,
        level: usize,
        node: usize,
        ordering: usize,
    ) -> u64 {
        if level == 0 { items[node].key(ordering) } else { self.levels[level - 1][node][ordering] }
    }

    fn compute_min_keys(
        &self,
        items: &ChunkedVec<impl Ranked<ORDERINGS>>,
        level: usize,
        node: usize,
    ) -> [u64; ORDERINGS] {
        let children = self.get_child_range(items, level, node);
        match level {
            1 => find_min_keys(items.get_range(children)),
            _ => find_min_keys(self.levels[level - 2].get_range(children)),
        }
    }
}

#[inline]
fn find_min_key<const ORDERINGS: usize>(slices: [&[impl Ranked<ORDERINGS>]; 2], ordering: usize) -> u64 {
    slices.into_iter().flatten().fold(UNRANKED, |min_key, item| min_key.min(item.key(ordering)))
}

#[inline]
fn find_min_keys<const ORDERINGS: usize>(slices: [&[impl Ranked<ORDERINGS>]; 2]) -> [u64; ORDERINGS] {
    slices.into_iter().flatten().map(Ranked::keys).fold([UNRANKED; ORDERINGS], min_elementwise)
}

#[inline]
fn min_elementwise<const ORDERINGS: usize>(a: [u64; ORDERINGS], b: [u64; ORDERINGS]) -> [u64; ORDERINGS] {
    std::array::from_fn(|ordering| a[ordering].min(b[ordering]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn min_tree_matches_sorting_during_growth_and_shrinkage() {
        let mut rng = fastrand::Rng::with_seed(3);
        let (mut items, mut tree) = (ChunkedVec::new(), MinTree::<2>::default());
        for step in 0..3000 {
            let keys =
                [rng.u64(..50), if rng.bool() { UNRANKED } else { rng.u64(..1000).saturating_sub(step / 4) }];
            if items.is_empty() || rng.u8(..10) < if step < 1200 { 7 } else { 1 } {
                items.push(keys);
                tree.on_push(&items);
            } else if step < 1200 || rng.bool() {
                let index = rng.usize(..items.len());
                let old_keys = std::mem::replace(&mut items[index], keys);
                tree.on_change(&items, index, old_keys);
            } else {
                let old_keys = items.pop().unwrap();
                tree.on_pop(&items, old_keys);
            }
            assert!(tree.is_valid(&items));
            let mut sorted: Vec<u64> =
                items.iter().map(|keys| keys[1]).filter(|&key| key != UNRANKED).collect();
            sorted.sort_unstable();
            assert_eq!(tree.find_min_index(&items, 1).map(|index| items[index][1]), sorted.first().copied());
            sorted.retain(|&key| key < 500);
            assert_eq!(
                tree.iter_ascending(&items, 1, 500, |_| false)
                    .map(|index| items[index][1])
                    .collect::<Vec<_>>(),
                sorted
            );
        }
    }
}
