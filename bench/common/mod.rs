//! Questions with their embeddings, shared by all benchmarks. Include it with `#[path = "../common/mod.rs"]`.

// Each benchmark uses only part of this module.
#![allow(dead_code)]

mod ground_truth;
mod synthetic;

use std::path::Path;

use fastrand::Rng;
use ndarray::{Array1, Array2, Axis};
#[allow(unused_imports)]
pub use {
    ground_truth::{GroundTruth, Recall},
    synthetic::generate_word,
};

/// A set of questions, each with one embedding.
#[derive(Clone)]
pub struct Corpus {
    pub questions: Vec<String>,
    /// One unit vector for each question.
    vectors: Array2<f32>,
}

impl Corpus {
    /// Reads `questions.txt` (one a line) and `vectors.f32` (little-endian rows), as `bench/embed.py` writes them.
    pub fn load(directory: &Path) -> Result<Self, String> {
        let format_error =
            |name: &str, error: std::io::Error| format!("{}: {error}", directory.join(name).display());
        let text = std::fs::read_to_string(directory.join("questions.txt"))
            .map_err(|error| format_error("questions.txt", error))?;
        let bytes = std::fs::read(directory.join("vectors.f32"))
            .map_err(|error| format_error("vectors.f32", error))?;
        let questions: Vec<String> = text.lines().map(String::from).collect();
        if bytes.is_empty() || !bytes.len().is_multiple_of(4 * questions.len()) {
            return Err(format!(
                "{}: vectors.f32 does not hold one row for each question",
                directory.display()
            ));
        }
        let floats: Vec<f32> = bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect();
        Ok(Self::new(questions, floats))
    }

    pub fn new(questions: Vec<String>, floats: Vec<f32>) -> Self {
        let shape = (questions.len(), floats.len() / questions.len());
        let mut vectors =
            Array2::from_shape_vec(shape, floats).expect("floats has one row for each question");
        for mut row in vectors.rows_mut() {
            row /= row.dot(&row).sqrt();
        }
        Self { questions, vectors }
    }

    pub fn len(&self) -> usize {
        self.questions.len()
    }

    pub fn dimension(&self) -> usize {
        self.vectors.ncols()
    }

    pub fn get_vector(&self, row: usize) -> &[f32] {
        self.vectors.row(row).to_slice().expect("rows are contiguous")
    }

    /// Returns the vector of `row` as the argument of `FP32`.
    pub fn encode_vector(&self, row: usize) -> Vec<u8> {
        self.get_vector(row).iter().flat_map(|float| float.to_le_bytes()).collect()
    }

    pub fn select_rows(&self, rows: &[usize]) -> Self {
        let questions = rows.iter().map(|&row| self.questions[row].clone()).collect();
        Self { questions, vectors: self.vectors.select(Axis(0), rows) }
    }

    /// Returns `count` random questions in their original order, and the remaining ones in random order.
    pub fn split_randomly(&self, count: usize) -> (Self, Self) {
        let mut rows: Vec<usize> = (0..self.len()).collect();
        Rng::with_seed(1).shuffle(&mut rows);
        let (selected_rows, remaining_rows) = rows.split_at_mut(count.min(self.len()));
        selected_rows.sort_unstable();
        (self.select_rows(selected_rows), self.select_rows(remaining_rows))
    }

    /// Maps the vectors to a higher `dimension` with a fixed random orthonormal matrix, which preserves
    /// cosines.
    pub fn project_to(&self, dimension: usize) -> Self {
        assert!(
            dimension >= self.dimension(),
            "dimension is {dimension}, expected at least {}",
            self.dimension()
        );
        if dimension == self.dimension() {
            return self.clone();
        }
        let mut rng = Rng::with_seed(2);
        let mut basis = Array2::zeros((self.dimension(), dimension));
        for axis in 0..self.dimension() {
            let mut basis_vector =
                Array1::from_shape_simple_fn(dimension, || synthetic::sample_normal(&mut rng));
            for previous_vector in basis.rows().into_iter().take(axis) {
                let dot_product = basis_vector.dot(&previous_vector);
                basis_vector.scaled_add(-dot_product, &previous_vector);
            }
            basis.row_mut(axis).assign(&(&basis_vector / basis_vector.dot(&basis_vector).sqrt()));
        }
        Self { questions: self.questions.clone(), vectors: self.vectors.dot(&basis) }
    }

    /// Returns a copy with the same internal cosines that is unrelated to this corpus. `replica_index` seeds
    /// a permutation and sign flip of the axes, and a prefix for the questions. Replica 0 is this corpus.
    pub fn create_replica(&self, replica_index: usize) -> Self {
        if replica_index == 0 {
            return self.clone();
        }
        let mut rng = Rng::with_seed(replica_index as u64);
        let mut axes: Vec<(usize, f32)> =
            (0..self.dimension()).map(|axis| (axis, if rng.bool() { 1.0 } else { -1.0 })).collect();
        rng.shuffle(&mut axes);
        let prefix = synthetic::generate_word(replica_index);
        Self {
            questions: self.questions.iter().map(|question| format!("{prefix}: {question}")).collect(),
            vectors: Array2::from_shape_fn(self.vectors.dim(), |(row, axis)| {
                self.vectors[(row, axes[axis].0)] * axes[axis].1
            }),
        }
    }

    /// Keeps the questions that the semantic layer can match, without duplicates after normalization.
    pub fn filter_cacheable(&self) -> Self {
        let mut seen_questions = std::collections::HashSet::new();
        let is_cacheable = |row: &usize| {
            let question = semcache::text::Question::new(&self.questions[*row]);
            !question.is_long()
                && !question.is_personal()
                && seen_questions.insert(question.get_normalized().to_owned())
        };
        self.select_rows(&(0..self.len()).filter(is_cacheable).collect::<Vec<_>>())
    }
}
