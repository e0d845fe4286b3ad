//! An index with one space, called in the same way as by the cache.

use semcache::base::{Score, Slot};
use semcache::index::{SpaceId, Vector, VectorIndex};

use crate::common::Corpus;

pub fn quantize_corpus(corpus: &Corpus) -> Vec<Vector> {
    (0..corpus.len())
        .map(|row| Vector::from_floats(corpus.get_vector(row)).expect("corpus vectors have unit length"))
        .collect()
}

pub struct IndexFixture {
    pub index: VectorIndex,
    space: Option<SpaceId>,
}

impl IndexFixture {
    pub fn new(dimension: usize) -> Self {
        Self { index: VectorIndex::new(dimension), space: None }
    }

    /// Builds an index in which slot `n` has `vectors[n]`, and finishes its maintenance.
    pub fn from_vectors(vectors: &[Vector]) -> Self {
        let mut fixture = Self::new(vectors[0].dimension());
        fixture.replace_all(vectors);
        fixture.finish_maintenance();
        fixture
    }

    pub fn replace_vector(&mut self, slot: usize, vector: &Vector) {
        self.index.remove(Slot::from_index(slot));
        self.space = Some(self.index.insert(self.space, Slot::from_index(slot), vector));
    }

    pub fn replace_all(&mut self, vectors: &[Vector]) {
        vectors.iter().enumerate().for_each(|(slot, vector)| self.replace_vector(slot, vector));
    }

    pub fn finish_maintenance(&mut self) {
        while self.index.needs_maintenance() {
            self.index.run_maintenance_step();
        }
    }

    pub fn find_best_slot(&self, query: &Vector) -> Option<usize> {
        self.index.search(self.space?, query, Score(0.8), 8, |_| true).first().map(|(slot, _)| slot.index())
    }
}
