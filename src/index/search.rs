//! One search: ranks the centroids, scans the nearest lists' codes, and scores the best candidates in int8.
//!
//! The higher the best score so far, the fewer lists and rows can contain a better match, so that score
//! bounds both. `distance_estimator.rs` defines *chord*.

use smallvec::SmallVec;

use super::distance_estimator::DistanceEstimator;
use super::partition::Partition;
use super::rows::{RowId, RowStore};
use super::sign_code::DistanceTable;
use super::space::{MAX_FLAT_LEN, SearchSpace};
use super::top_k::{RowDistance, TopK};
use super::vector::Vector;
use crate::base::{Score, Slot};

/// Matching slots with their scores, in descending order of score.
pub type SearchResults = SmallVec<(Slot, Score), 8>;

type ListIndices = SmallVec<usize, 32>;

/// The number of nearest lists in the first round, if that many are within the centroid margin.
const FIRST_ROUND_LISTS: usize = 5;
/// The maximum number of lists that a search selects by centroid distance.
const MAX_SCANNED_LISTS: usize = 48;

/// The number of standard deviations by which a code distance may overestimate the true distance.
const ERROR_STD_DEVS: f32 = 3.0;

/// A vector beyond this chord is not a paraphrase, so the order among such matches is unimportant.
const MAX_PARAPHRASE_CHORD: f32 = 0.7;

/// The number of rows that one round may score in addition to `limit`.
const EXTRA_SCORED_ROWS: usize = 24;

/// Codes are too coarse to rank vectors within this chord of each other.
const NEAR_DUPLICATE_CHORD: f32 = 0.35;
/// The number of additional rows that one round may score among near-duplicates.
const NEAR_DUPLICATE_SCORED_ROWS: usize = 512;

/// Scores above this differ only by int8 rounding error.
const MAX_DISTINGUISHABLE_SCORE: Score = Score(0.9998);

/// The maximum number of ineligible rows that one search skips.
const MAX_INELIGIBLE_ROWS: usize = 4096;

/// The number of rows that are prefetched together.
const PREFETCH_BATCH_LEN: usize = 6;

/// The state of one search. `Index::search` documents the parameters.
pub struct VectorSearch<'a, Filter> {
    rows: &'a RowStore,
    query: &'a Vector,
    min_score: Score,
    limit: usize,
    is_eligible: Filter,
    matches: SearchResults,
    scored_count: usize,
    ineligible_count: usize,
}

impl<'a, Filter: Fn(Slot) -> bool> VectorSearch<'a, Filter> {
    /// `limit` must be at least 1.
    pub fn new(
        rows: &'a RowStore,
        query: &'a Vector,
        min_score: Score,
        limit: usize,
        is_eligible: Filter,
    ) -> Self {
        Self {
            rows,
            query,
            min_score,
            limit,
            is_eligible,
            matches: SearchResults::new(),
            scored_count: 0,
            ineligible_count: 0,
        }
    }

    pub fn search_space(mut self, space: &SearchSpace) -> SearchResults {
        match space {
            SearchSpace::Flat(members) => self.score_rows(members),
            SearchSpace::Ivf(ivf) if ivf.len() <= MAX_FLAT_LEN => self.score_rows(&ivf.collect_rows()),
            SearchSpace::Ivf(ivf) => ivf
                .iter_partitions()
                .filter(|partition| !partition.get_lists().is_empty())
                .for_each(|partition| self.search_partition(partition)),
        }
        self.matches
    }

    fn score_rows(&mut self, members: &[RowId]) {
        for (row, values) in self.rows.iter_prefetched(members) {
            self.record_match(row, self.query.compute_score(values));
        }
    }

    /// Inserts `row` into `matches` if it is eligible and `score` is among the best `limit`.
    fn record_match(&mut self, row: RowId, score: Score) {
        let rank = self.matches.partition_point(|&(_, existing_score)| existing_score >= score);
        if score >= self.min_score && rank < self.limit {
            let slot = self.rows.get_metadata(row).slot;
            if (self.is_eligible)(slot) {
                self.matches.truncate(self.limit - 1);
                self.matches.insert(rank, (slot, score));
            } else {
                self.ineligible_count += 1;
            }
        }
    }

    fn search_partition(&mut self, partition: &Partition) {
        let projection = partition.mean_vector.project_vector(self.query.get_values());
        let table = DistanceTable::new(&projection);
        let estimator = DistanceEstimator::new(&table, &projection);
        if !partition.is_clustered {
            return self.scan_lists(partition, &[0], &estimator);
        }
        let ranked_lists = partition.centroids.find_within_margin(
            estimator.table,
            estimator.estimate_centroid_margin(self.min_score),
            MAX_SCANNED_LISTS,
        );
        // The first round scans the nearest lists and the graph neighbors of the nearest one. Later rounds
        // double in size, because a match in an early round excludes most of the remaining lists.
        let nearest = ranked_lists[0];
        let (initial_lists, remaining_lists) =
            ranked_lists.split_at(ranked_lists.len().min(FIRST_ROUND_LISTS));
        let mut round_lists: ListIndices =
            initial_lists.iter().map(|candidate| candidate.list_index()).collect();
        let neighbor_lists: ListIndices = partition
            .graph
            .iter_neighbors(nearest.list_index())
            .filter(|list_index| !round_lists.contains(list_index))
            .collect();
        round_lists.extend(&neighbor_lists);
        let mut remaining_lists =
            remaining_lists.iter().filter(|candidate| !neighbor_lists.contains(&candidate.list_index()));
        while !round_lists.is_empty() {
            self.scan_lists(partition, &round_lists, &estimator);
            let max_distance =
                nearest.distance().saturating_add(estimator.estimate_centroid_margin(self.get_best_score()));
            let next_lists = remaining_lists
                .by_ref()
                .take(2 * round_lists.len() + 2)
                .take_while(|candidate| candidate.distance() <= max_distance);
            round_lists = next_lists.map(|candidate| candidate.list_index()).collect();
        }
    }

    /// Scores the rows with the nearest codes in the lists `list_indices`. Ineligible rows or near-duplicates
    /// can exhaust the candidates, in which case it rescans with a larger capacity.
    fn scan_lists(&mut self, partition: &Partition, list_indices: &[usize], estimator: &DistanceEstimator) {
        let (mut capacity, mut resume_after) = (self.limit + EXTRA_SCORED_ROWS, None);
        let scoring_budget = self.scored_count + capacity;
        while let Some(max_distance) = self.compute_max_distance(estimator, scoring_budget) {
            let mut top_k = TopK::new(capacity, max_distance, resume_after);
            for (index, &list_index) in list_indices.iter().enumerate() {
                let next_list =
                    list_indices.get(index + 1).map(|&next_index| &partition.get_lists()[next_index]);
                partition.get_lists()[list_index].scan_codes(estimator.table, next_list, &mut top_k);
            }
            let candidates = top_k.into_sorted();
            for batch in candidates.chunks(PREFETCH_BATCH_LEN) {
                if !self
                    .compute_max_distance(estimator, scoring_budget)
                    .is_some_and(|max_distance| self.score_candidates(batch, max_distance))
                {
                    return;
                }
            }
            let Some(&farthest) = candidates.get(capacity - 1) else { return };
            if self
                .compute_max_distance(estimator, scoring_budget)
                .is_some_and(|max_distance| max_distance < farthest.distance())
            {
                return;
            }
            (capacity, resume_after) = ((capacity * 4).min(MAX_INELIGIBLE_ROWS / 4), Some(farthest));
        }
    }

    /// Scores the `candidates` within `max_distance`, and returns whether all of them were within it.
    fn score_candidates(&mut self, candidates: &[RowDistance], max_distance: u16) -> bool {
        let within_count = candidates.partition_point(|candidate| candidate.distance() <= max_distance);
        let mut rows: SmallVec<RowId, PREFETCH_BATCH_LEN> =
            candidates[..within_count].iter().map(|candidate| candidate.row()).collect();
        // Ineligible rows often occur together, and filtering is cheaper than scoring.
        if self.ineligible_count > 0 {
            rows.retain(|row| (self.is_eligible)(self.rows.get_metadata(*row).slot));
            self.ineligible_count += within_count - rows.len();
        }
        rows.iter().for_each(|&row| self.rows.prefetch_row(row));
        let previous_ineligible_count = self.ineligible_count;
        rows.iter()
            .for_each(|&row| self.record_match(row, self.query.compute_score(self.rows.get_values(row))));
        self.scored_count += rows.len() - (self.ineligible_count - previous_ineligible_count);
        within_count == candidates.len()
    }

    fn get_best_score(&self) -> Score {
        self.matches.first().map_or(self.min_score, |&(_, score)| score)
    }

    /// Returns the maximum code distance of the next row to score, or `None` if scoring should stop.
    ///
    /// While `scored_count` is under `scoring_budget`, the bound includes rows that might exceed the best
    /// score or would probably enter `matches`. After that, it includes only near-duplicates that might
    /// exceed the best score.
    fn compute_max_distance(&self, estimator: &DistanceEstimator, scoring_budget: usize) -> Option<u16> {
        let chord = estimator.estimate_chord(self.get_best_score());
        if self.ineligible_count >= MAX_INELIGIBLE_ROWS {
            None
        } else if self.scored_count < scoring_budget {
            let worst_score = self.matches.get(self.limit - 1).map_or(self.min_score, |&(_, score)| score);
            let std_devs = if self.matches.is_empty() { ERROR_STD_DEVS } else { 0.0 };
            Some(
                estimator
                    .estimate_code_distance(chord.min(MAX_PARAPHRASE_CHORD), ERROR_STD_DEVS)
                    .max(estimator.estimate_code_distance(estimator.estimate_chord(worst_score), std_devs)),
            )
        } else {
            let has_near_duplicates = self.get_best_score() < MAX_DISTINGUISHABLE_SCORE
                && chord <= NEAR_DUPLICATE_CHORD
                && self.scored_count < scoring_budget + NEAR_DUPLICATE_SCORED_ROWS;
            has_near_duplicates.then(|| estimator.estimate_code_distance(chord, ERROR_STD_DEVS - 1.0))
        }
    }
}
