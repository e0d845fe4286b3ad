//! The adjacency graph of a partition's lists.
//!
//! A vector stays in its list when a split creates a nearer centroid, so a search also scans the neighbors of
//! the nearest list. Links are rebuilt in the background, and may be stale or missing.

use super::centroids::CentroidTable;
use super::graph_builder::{GraphBuilder, MAX_BATCH_LEN, MAX_LINKS};
use super::sign_code::DistanceTable;
use crate::base::{ChunkedVec, estimate_allocation_bytes, estimate_buffer_bytes};

/// With fewer lists than this, links do not improve recall.
const MIN_LISTS_FOR_LINKS: usize = 24;

/// The number of centroids that one maintenance step adds to a batch.
const CENTROIDS_PER_STEP: usize = 4;

/// Marks an unused link or a removed list.
const NO_LIST: u32 = u32::MAX;

#[derive(Clone, Copy, Debug)]
struct GraphNode {
    links: [u32; MAX_LINKS],
    /// Whether the current rebuild has not yet assigned this node to a batch.
    is_pending: bool,
}

/// A group of nearby lists whose links are being rebuilt.
#[derive(Debug)]
struct GraphBatch {
    builder: GraphBuilder,
    /// The list index of each node of `builder`, including the nodes that are not yet added.
    list_indices: Vec<u32>,
    are_links_copied: bool,
}

/// For each list, up to [`MAX_LINKS`] lists with nearby centroids.
#[derive(Debug, Default)]
pub struct NeighborGraph {
    nodes: ChunkedVec<GraphNode>,
    /// The number of lists added or removed since the last rebuild started.
    change_count: usize,
    is_rebuilding: bool,
    batch: Option<Box<GraphBatch>>,
}

impl NeighborGraph {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn iter_neighbors(&self, list_index: usize) -> impl Iterator<Item = usize> {
        self.nodes[list_index].links.into_iter().filter(|&link| link != NO_LIST).map(|link| link as usize)
    }

    pub fn push_node(&mut self) {
        self.nodes.push(GraphNode { links: [NO_LIST; MAX_LINKS], is_pending: false });
        self.change_count += 1;
    }

    /// Removes the node `list_index`, moves the last node to that index, and updates all links to both.
    pub fn swap_remove(&mut self, list_index: usize) {
        self.nodes.swap_remove(list_index);
        self.change_count += 1;
        let (removed_index, moved_index) = (list_index as u32, self.len() as u32);
        let update_link = |link: &mut u32| {
            *link = if *link == removed_index {
                NO_LIST
            } else if *link == moved_index {
                removed_index
            } else {
                *link
            };
        };
        for node in 0..self.len() {
            self.nodes[node].links.iter_mut().for_each(update_link);
        }
        self.batch.iter_mut().flat_map(|batch| &mut batch.list_indices).for_each(update_link);
        self.batch.take_if(|_| self.nodes.len() < MIN_LISTS_FOR_LINKS);
    }

    pub fn needs_maintenance(&self) -> bool {
        self.len() >= MIN_LISTS_FOR_LINKS && (self.is_rebuilding || self.change_count > self.len() / 4)
    }

    /// Runs one step of a rebuild: starts a batch, adds centroids to it, copies its links, or frees it.
    pub fn run_maintenance_step(&mut self, centroids: &CentroidTable) {
        let Some(batch) = &mut self.batch else { return self.start_batch(centroids) };
        if batch.builder.len() < batch.list_indices.len() {
            for _ in 0..CENTROIDS_PER_STEP {
                match batch.list_indices.get(batch.builder.len()) {
                    Some(&NO_LIST) => drop(batch.list_indices.swap_remove(batch.builder.len())),
                    Some(&list_index) => batch.builder.add_centroid(&centroids.get(list_index as usize)),
                    None => break,
                }
            }
        } else if !batch.are_links_copied && !batch.list_indices.is_empty() {
            for (node, neighbors) in
                batch.builder.iter_links().filter(|(node, _)| batch.list_indices[*node] != NO_LIST)
            {
                let mut links = neighbors.map(|neighbor| batch.list_indices[neighbor]);
                self.nodes[batch.list_indices[node] as usize].links =
                    [(); _].map(|()| links.next().unwrap_or(NO_LIST));
            }
            batch.are_links_copied = true;
        } else {
            self.batch = None;
        }
    }

    /// Starts a batch with the pending lists that are nearest to the first pending list.
    fn start_batch(&mut self, centroids: &CentroidTable) {
        if !self.is_rebuilding {
            (0..self.len()).for_each(|list_index| self.nodes[list_index].is_pending = true);
            self.change_count = 0;
        }
        let seed_index = self.nodes.iter().position(|node| node.is_pending);
        self.is_rebuilding = seed_index.is_some();
        let Some(seed_index) = seed_index else { return };
        let mut pending_lists =
            centroids.measure_all_lists(&DistanceTable::from_centroid(&centroids.get(seed_index)));
        pending_lists.retain(|candidate| self.nodes[candidate.list_index()].is_pending);
        // Batches have equal sizes, so that the last one is not a few distant lists.
        let batch_len = pending_lists.len().div_ceil(pending_lists.len().div_ceil(MAX_BATCH_LEN));
        pending_lists.select_nth_unstable(batch_len - 1);
        let list_indices: Vec<u32> =
            pending_lists[..batch_len].iter().map(|candidate| candidate.list_index() as u32).collect();
        list_indices.iter().for_each(|&list_index| self.nodes[list_index as usize].is_pending = false);
        self.batch = Some(Box::new(GraphBatch {
            builder: GraphBuilder::new(batch_len),
            list_indices,
            are_links_copied: false,
        }));
    }

    pub fn memory_usage(&self) -> usize {
        let get_batch_bytes = |batch: &GraphBatch| {
            estimate_allocation_bytes(size_of::<GraphBatch>())
                + estimate_buffer_bytes(&batch.list_indices)
                + batch.builder.memory_usage()
        };
        self.nodes.memory_usage() + self.batch.as_deref().map_or(0, get_batch_bytes)
    }
}
