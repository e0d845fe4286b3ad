//! The stored questions nearest to a lookup, and the measures of how well they agree on one answer group.

use arrayvec::ArrayVec;

use crate::base::Score;

/// The number of nearest entries that a lookup weighs.
pub const NEIGHBOR_COUNT: usize = 16;
/// The similarity below which an entry is no neighbor. See [`Neighborhood::new`] for its scale.
const MIN_SIMILARITY: f32 = 0.6;
/// The softmax temperatures: the first favors the nearest neighbors, and the second counts nearly all.
const TEMPERATURES: [f32; 2] = [0.05, 0.15];
/// The newest neighbor within this of the best similarity shows the group that such questions get now.
const RECENCY_RANGE: f32 = 0.1;
pub const AGREEMENT_MEASURE_COUNT: usize = 12;

/// One entry near a question.
#[derive(Clone, Copy, Debug)]
pub struct Neighbor {
    pub score: Score,
    /// Equal for the members of one group. An entry without a group is a group by itself.
    pub group_id: Option<u32>,
    /// Greater for a newer entry.
    pub version: u64,
}

/// How strongly the neighbors support their best group.
#[derive(Clone, Copy, Debug)]
pub struct Agreement {
    pub neighbor_count: usize,
    /// The number of nearest neighbors that are in the group, before the first that is not.
    pub agreeing_count: usize,
    /// The group's fraction of the neighbors' weight.
    pub share: f32,
    /// The similarity of the nearest member, less that of the nearest other neighbor.
    pub margin: f32,
}

/// The neighbors of a question, nearest first, and the group with the most weight among them.
pub struct Neighborhood {
    /// It has capacity for one more than a search returns: the question of a lease.
    neighbors: ArrayVec<Neighbor, { NEIGHBOR_COUNT + 1 }>,
    distance_scale: f32,
    /// The index of the nearest member of the best group.
    leader_index: usize,
}

impl Neighborhood {
    /// Returns the lowest score of a neighbor.
    pub fn get_min_score(distance_scale: f32) -> Score {
        Score(1.0 - (1.0 - MIN_SIMILARITY) / distance_scale)
    }

    /// `neighbors` must be in descending order of score. `distance_scale` converts the embedder's cosine distances to
    /// those of a typical embedder. Returns `None` if no neighbor is near enough.
    pub fn new(neighbors: impl Iterator<Item = Neighbor>, distance_scale: f32) -> Option<Self> {
        let min_score = Self::get_min_score(distance_scale);
        let neighbors = neighbors.take_while(|neighbor| neighbor.score >= min_score);
        let mut neighborhood =
            Self { neighbors: neighbors.take(NEIGHBOR_COUNT + 1).collect(), distance_scale, leader_index: 0 };
        let weights = neighborhood.compute_weights(TEMPERATURES[0]);
        let get_group_weight =
            |&index: &usize| neighborhood.iter_group(index).map(|member| weights[member]).sum::<f32>();
        // `min_by` returns the first of equal items, which is the nearest member.
        let indexes = 0..neighborhood.neighbors.len();
        let leader =
            indexes.map(|index| (index, get_group_weight(&index))).min_by(|a, b| b.1.total_cmp(&a.1))?;
        neighborhood.leader_index = leader.0;
        Some(neighborhood)
    }

    pub fn get_leader_index(&self) -> usize {
        self.leader_index
    }

    pub fn get_score(&self, index: usize) -> Score {
        self.neighbors[index].score
    }

    /// Iterates over the indexes of the best group's members, nearest first.
    pub fn iter_members(&self) -> impl Iterator<Item = usize> {
        self.iter_group(self.leader_index)
    }

    /// Iterates over the indexes of the neighbors outside the best group, nearest first.
    pub fn iter_non_members(&self) -> impl Iterator<Item = usize> {
        (0..self.neighbors.len()).filter(|&index| !self.is_same_group(index, self.leader_index))
    }

    pub fn measure_agreement(&self) -> Agreement {
        let nearest_other = self.iter_non_members().next();
        let other_similarity = nearest_other.map_or(MIN_SIMILARITY, |index| self.get_similarity(index));
        let [member_weight, other_weight] = self.sum_weights(TEMPERATURES[0]);
        Agreement {
            neighbor_count: self.neighbors.len(),
            agreeing_count: nearest_other.unwrap_or(self.neighbors.len()),
            share: member_weight / (member_weight + other_weight),
            margin: self.get_similarity(self.leader_index) - other_similarity,
        }
    }

    /// Returns the verifier's measures for serving the member at `candidate_index`, of a group of `group_size`.
    /// Each is scaled to a range of about -2 to 2.
    pub(super) fn compute_measures(
        &self,
        candidate_index: usize,
        group_size: usize,
    ) -> [f32; AGREEMENT_MEASURE_COUNT] {
        let Agreement { agreeing_count, share, margin, .. } = self.measure_agreement();
        let [member_weight, other_weight] = self.sum_weights(TEMPERATURES[1]);
        let best_similarity = self.get_similarity(self.leader_index);
        let member_similarities = self.iter_members().map(|index| self.get_similarity(index));
        let top_similarity_sum: f32 = member_similarities.chain([MIN_SIMILARITY; 2]).take(3).sum();
        let close_indexes = (0..self.neighbors.len())
            .take_while(|&index| self.get_similarity(index) >= best_similarity - RECENCY_RANGE);
        let newest_index = close_indexes.max_by_key(|&index| self.neighbors[index].version);
        [
            10.0 * (best_similarity - 0.8),
            10.0 * margin - 1.0,
            2.0 * share - 1.0,
            libm::logf(share / (1.0 - share).max(1e-4)) / 2.0 - 1.0,
            3.0 * member_weight / (member_weight + other_weight) - 1.5,
            (agreeing_count as f32).sqrt() - 1.5,
            10.0 * (top_similarity_sum / 3.0 - 0.75),
            (self.iter_members().count() as f32).sqrt() - 2.0,
            libm::logf(group_size as f32) / 2.0 - 1.5,
            10.0 * (best_similarity - self.get_similarity(candidate_index)),
            f32::from(candidate_index != self.leader_index),
            f32::from(newest_index.is_some_and(|index| !self.is_same_group(index, self.leader_index))),
        ]
    }

    fn is_same_group(&self, a: usize, b: usize) -> bool {
        a == b || self.neighbors[a].group_id.is_some_and(|id| Some(id) == self.neighbors[b].group_id)
    }

    fn iter_group(&self, member_index: usize) -> impl Iterator<Item = usize> {
        (0..self.neighbors.len()).filter(move |&index| self.is_same_group(index, member_index))
    }

    fn get_similarity(&self, index: usize) -> f32 {
        1.0 - (1.0 - self.neighbors[index].score.0) * self.distance_scale
    }

    fn compute_weights(&self, temperature: f32) -> ArrayVec<f32, { NEIGHBOR_COUNT + 1 }> {
        let compute_weight = |index| libm::expf((self.get_similarity(index) - MIN_SIMILARITY) / temperature);
        (0..self.neighbors.len()).map(compute_weight).collect()
    }

    /// Returns the weight of the best group and that of the other neighbors. The latter includes one notional
    /// neighbor at `MIN_SIMILARITY`, so that a single distant member does not get the whole share.
    fn sum_weights(&self, temperature: f32) -> [f32; 2] {
        let weights = self.compute_weights(temperature);
        let member_weight = self.iter_members().map(|index| weights[index]).sum();
        [member_weight, 1.0 + self.iter_non_members().map(|index| weights[index]).sum::<f32>()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_neighborhood(neighbors: &[(f32, Option<u32>)]) -> Option<Neighborhood> {
        let to_neighbor = |&(score, group_id)| Neighbor { score: Score(score), group_id, version: 0 };
        Neighborhood::new(neighbors.iter().map(to_neighbor), 1.0)
    }

    #[test]
    fn several_members_outweigh_one_nearer_neighbor() {
        let neighborhood =
            create_neighborhood(&[(0.9, Some(1)), (0.89, Some(2)), (0.88, Some(2)), (0.5, Some(1))]).unwrap();
        assert_eq!(neighborhood.iter_members().collect::<Vec<_>>(), [1, 2]);
        let agreement = neighborhood.measure_agreement();
        assert_eq!((agreement.neighbor_count, agreement.agreeing_count), (3, 0));
        assert!(agreement.margin < 0.0);
    }

    #[test]
    fn entries_without_group_are_separate_groups() {
        let neighborhood = create_neighborhood(&[(0.9, Some(1)), (0.89, None), (0.88, None)]).unwrap();
        assert_eq!(neighborhood.iter_members().collect::<Vec<_>>(), [0]);
    }

    #[test]
    fn distant_entries_form_no_neighborhood() {
        assert!(create_neighborhood(&[(0.59, Some(1))]).is_none());
    }
}
