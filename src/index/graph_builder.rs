//! Finds the neighbors of centroids by building an `hnsw_rs` graph incrementally.
//!
//! `hnsw_rs` cannot delete nodes, and frees a graph in one call. Each graph therefore covers one batch of
//! nearby centroids, and is dropped after its links are copied.

use hnsw_rs::prelude::{Distance, Hnsw};

use super::sign_code::Centroid;

/// The maximum number of centroids in one graph, which bounds the time to free it.
pub const MAX_BATCH_LEN: usize = 384;

/// The maximum number of links from one centroid.
pub const MAX_LINKS: usize = 4;

const EF_CONSTRUCTION: usize = 24;
const LAYER_COUNT: usize = 3;

/// The approximate heap bytes that `hnsw_rs` uses for one centroid and its links.
const NODE_BYTES: usize = 1000;

struct HammingDistance;

impl Distance<u64> for HammingDistance {
    fn eval(&self, a: &[u64], b: &[u64]) -> f32 {
        a.iter().zip(b).map(|(a, b)| (a ^ b).count_ones()).sum::<u32>() as f32
    }
}

/// A temporary HNSW graph. Nodes are numbered in insertion order.
pub struct GraphBuilder(Hnsw<'static, u64, HammingDistance>);

impl GraphBuilder {
    pub fn new(node_count: usize) -> Self {
        Self(Hnsw::new(MAX_LINKS, node_count, LAYER_COUNT, EF_CONSTRUCTION, HammingDistance))
    }

    pub fn len(&self) -> usize {
        self.0.get_nb_point()
    }

    pub fn add_centroid(&mut self, centroid: &Centroid) {
        let words: Vec<u64> = centroid.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
        self.0.insert((&words, self.len()));
    }

    /// Iterates over the nodes, each with its neighbors, nearest first. The graph must not be empty.
    pub fn iter_links(&self) -> impl Iterator<Item = (usize, impl Iterator<Item = usize>)> {
        self.0.get_point_indexation().into_iter().map(|point| {
            let neighbors = point.get_neighborhood_id().swap_remove(0);
            (point.get_origin_id(), neighbors.into_iter().map(|neighbor| neighbor.d_id))
        })
    }

    pub fn memory_usage(&self) -> usize {
        self.len() * NODE_BYTES
    }
}

impl Drop for GraphBuilder {
    /// `hnsw_rs` drops through rayon, which starts its global pool unless this thread is in a pool already.
    fn drop(&mut self) {
        if rayon::current_thread_index().is_none() {
            // The current thread remains the only member of this pool permanently.
            std::mem::forget(rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build());
        }
    }
}

impl std::fmt::Debug for GraphBuilder {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_tuple("GraphBuilder").field(&self.len()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::GraphBuilder;

    #[test]
    fn graph_builder_links_nearest_centroid_and_starts_no_threads() {
        let mut builder = GraphBuilder::new(40);
        for step in 0..40 {
            builder.add_centroid(&std::array::from_fn(|byte| if byte < step { 0xff } else { 0 }));
        }
        for (node, mut neighbors) in builder.iter_links() {
            assert_eq!(neighbors.next().map(|nearest| nearest.abs_diff(node)), Some(1));
        }
        drop(builder);
        assert!(rayon::ThreadPoolBuilder::new().num_threads(1).build_global().is_ok());
    }
}
