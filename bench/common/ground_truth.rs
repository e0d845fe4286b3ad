//! Exact nearest neighbors by brute force in float32, and the recall of an index against them.

use ndarray::Axis;

use super::Corpus;

/// A match within this margin of the best cosine counts as correct, because both backends store int8.
const TIE_MARGIN: f32 = 0.001;

/// The exact nearest stored vector of each query.
#[derive(Clone)]
pub struct GroundTruth {
    /// Each query's best cosine.
    pub scores: Vec<f32>,
    /// The stored row with that cosine.
    pub rows: Vec<usize>,
}

/// The `fraction` of `query_count` queries for which the nearest neighbor was found.
#[derive(Clone, Copy)]
pub struct Recall {
    pub fraction: f64,
    pub query_count: usize,
}

impl GroundTruth {
    pub fn from_corpora(stored: &Corpus, queries: &Corpus) -> Self {
        let mut best = vec![(-1.0, 0); queries.len()];
        for (batch, best) in queries.vectors.axis_chunks_iter(Axis(0), 1024).zip(best.chunks_mut(1024)) {
            for (block, first_row) in stored.vectors.axis_chunks_iter(Axis(0), 1024).zip((0..).step_by(1024))
            {
                for (cosines, best) in batch.dot(&block.t()).rows().into_iter().zip(&mut *best) {
                    for (&cosine, row) in cosines.iter().zip(first_row..) {
                        if cosine > best.0 {
                            *best = (cosine, row);
                        }
                    }
                }
            }
        }
        let (scores, rows) = best.into_iter().unzip();
        Self { scores, rows }
    }

    /// Returns the recall over the queries whose best cosine is in `range`. `result_cosines` has the exact
    /// cosine of each query's result.
    pub fn compute_recall(&self, result_cosines: &[Option<f32>], range: std::ops::Range<f32>) -> Recall {
        let in_range = self.scores.iter().zip(result_cosines).filter(|(best, _)| range.contains(best));
        let query_count = in_range.clone().count();
        let correct_count = in_range
            .filter(|&(best, cosine)| cosine.is_some_and(|cosine| cosine >= best - TIE_MARGIN))
            .count();
        Recall { fraction: correct_count as f64 / query_count as f64, query_count }
    }
}

impl Corpus {
    pub fn compute_cosine(&self, row: usize, other: &Self, other_row: usize) -> f32 {
        self.vectors.row(row).dot(&other.vectors.row(other_row))
    }
}

impl std::fmt::Display for Recall {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        if self.query_count == 0 {
            return formatter.write_str("no such queries");
        }
        write!(formatter, "{:.4} of {}", self.fraction, self.query_count)
    }
}
