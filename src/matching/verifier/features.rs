//! The feature vector of a pair of questions: dense measures, and groups of hashed features.

use arrayvec::ArrayVec;
use serde::{Deserialize, Serialize};

use crate::base::Score;
use crate::matching::document_frequencies::DocumentFrequencies;
use crate::matching::guards::failure::GuardFailure;
use crate::matching::neighborhood::AGREEMENT_MEASURE_COUNT;
use crate::matching::pair::{PairSide, QuestionPair};
use crate::matching::reason::MissReason;
use crate::text::{SegmentKind, Token, WordRole, combine_hashes};

/// The fixed-point scale of feature values: this integer represents 1.
pub const FEATURE_SCALE: f32 = 32.0;
pub const MEASURE_COUNT: usize = 20;
const COVERAGE_MEASURE_COUNT: usize = 3;
pub const NEIGHBORHOOD_MEASURE_COUNT: usize = AGREEMENT_MEASURE_COUNT + COVERAGE_MEASURE_COUNT;
pub const GROUP_COUNT: usize = 6;
/// The maximum number of hashed features in one group.
const MAX_GROUP_SIZE: usize = 20;
const MAX_SEGMENT_COUNT: usize = 96;
pub const MAX_HASH_COUNT: usize = GROUP_COUNT * MAX_GROUP_SIZE;

// The groups of hashed features, in the order in which they are filled. Saved verdicts depend on the indexes.
const UNIQUE_TOKEN_GROUP: usize = 0;
const UNIQUE_UNIGRAM_GROUP: usize = 1;
const SHARED_UNIGRAM_GROUP: usize = 2;
const SHARED_BIGRAM_GROUP: usize = 3;
const QUESTION_HASH_GROUP: usize = 4;
const BINNED_MEASURE_GROUP: usize = 5;

/// The part of the features that has a fixed size.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct FeatureSummary {
    pub measures: [i8; MEASURE_COUNT],
    /// The number of hashes in each group. Every group has the same norm, whatever its size.
    pub group_sizes: [u8; GROUP_COUNT],
}

/// The features of a neighborhood.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct GroupMeasures {
    pub measures: [i8; NEIGHBORHOOD_MEASURE_COUNT],
    /// A hash of the name of the best group.
    pub group_hash: u16,
}

/// The input of the verifier's model for one pair.
#[derive(Clone)]
pub struct PairFeatures {
    pub summary: FeatureSummary,
    /// Present if the pair is a question and the member that its neighborhood selects.
    pub group_measures: Option<GroupMeasures>,
    hashes: [u16; MAX_HASH_COUNT + 1],
    length: usize,
}

impl FeatureSummary {
    /// Splits `hashes` into groups, and yields each with the value that gives its features the length `norm`.
    pub fn iter_groups<'a>(
        &self,
        mut hashes: &'a [u16],
        norm: f32,
    ) -> impl Iterator<Item = (&'a [u16], i32)> {
        self.group_sizes.into_iter().map(move |size| {
            let (group, rest) = hashes.split_at(hashes.len().min(size.into()));
            hashes = rest;
            (group, (norm * FEATURE_SCALE / f32::from(size.max(1)).sqrt()) as i32)
        })
    }
}

impl PairFeatures {
    pub fn new(
        pair: &QuestionPair,
        score: Score,
        failure: Option<GuardFailure>,
        frequencies: &DocumentFrequencies,
    ) -> Self {
        let summary = FeatureSummary { measures: [0; MEASURE_COUNT], group_sizes: [0; GROUP_COUNT] };
        let mut features = Self { summary, group_measures: None, hashes: [0; MAX_HASH_COUNT + 1], length: 0 };
        let jaccard_indexes = features.push_lexical_features(pair);
        let (unique_a, unique_b) = (
            IdfStatistics::from_tokens(&pair.a.unique_tokens, frequencies),
            IdfStatistics::from_tokens(&pair.b.unique_tokens, frequencies),
        );
        let shared = IdfStatistics::from_tokens(&pair.a.shared_tokens, frequencies);
        features.push_binned_measures(pair, score, [&unique_a, &unique_b, &shared], frequencies);
        let lengths = [pair.a.get_tokens().len() as f32, pair.b.get_tokens().len() as f32];
        let get_failure_indicator =
            |reason| f32::from(failure.is_some_and(|failure| failure.reason == reason));
        let distance = (1.0 - score.0).clamp(0.0, 1.0);
        let measures = [
            1.0,
            1.0 - 10.0 * distance,
            1.5 - 5.0 * distance.sqrt(),
            shared.idf_sum.sqrt() - 1.0,
            unique_a.idf_sum.min(unique_b.idf_sum).sqrt(),
            unique_a.idf_sum.max(unique_b.idf_sum).sqrt() - 0.5,
            2.0 * shared.idf_sum / (shared.idf_sum + unique_a.idf_sum + unique_b.idf_sum + 0.01) - 1.0,
            2.0 * unique_a.max_content_idf.min(unique_b.max_content_idf) - 0.5,
            2.0 * unique_a.max_content_idf.max(unique_b.max_content_idf) - 1.0,
            2.0 * shared.max_content_idf - 1.0,
            2.0 * shared.content_idf_sum / (shared.content_count + 0.01) - 1.0,
            measure_reordering(&pair.a, &pair.b),
            (lengths[0] + lengths[1]).sqrt() / 2.0 - 2.0,
            3.0 * (lengths[0] - lengths[1]).abs() / (lengths[0] + lengths[1] + 1.0),
            2.0 * jaccard_indexes[0] - 1.0,
            2.0 * jaccard_indexes[1] - 1.0,
            f32::from(unique_a.content_count + unique_b.content_count == 0.0),
            get_failure_indicator(MissReason::Name) + get_failure_indicator(MissReason::Word),
            get_failure_indicator(MissReason::Number) + get_failure_indicator(MissReason::Negation),
            get_failure_indicator(MissReason::Opposite) + get_failure_indicator(MissReason::Direction),
        ];
        features.summary.measures = measures.map(|measure| (measure * FEATURE_SCALE) as i8);
        features
    }

    /// Adds the features of the neighborhood whose best group is called `group_name`.
    pub fn add_group_measures(
        &mut self,
        agreement_measures: [f32; AGREEMENT_MEASURE_COUNT],
        coverage_measures: [f32; COVERAGE_MEASURE_COUNT],
        group_name: &[u8],
    ) {
        let mut values = agreement_measures.into_iter().chain(coverage_measures);
        let measures = std::array::from_fn(|_| (values.next().unwrap_or(0.0) * FEATURE_SCALE) as i8);
        let group_hash = crc32fast::hash(group_name) as u16;
        // The asked question will not be looked up again, so the group's hash replaces its hash.
        let sizes_before = self.summary.group_sizes[..QUESTION_HASH_GROUP].iter();
        self.hashes[sizes_before.map(|&size| usize::from(size)).sum::<usize>()] = group_hash;
        self.group_measures = Some(GroupMeasures { measures, group_hash });
    }

    /// Adds the features from which the model learns the words that matter in this cache. Returns the Jaccard
    /// indexes of the unigrams and of the bigrams.
    fn push_lexical_features(&mut self, pair: &QuestionPair) -> [f32; 2] {
        let (a, b) = (SegmentNgrams::from_side(&pair.a), SegmentNgrams::from_side(&pair.b));
        for token in pair.a.unique_tokens.iter().chain(&pair.b.unique_tokens) {
            self.push(UNIQUE_TOKEN_GROUP, token.id);
        }
        self.push_filtered(UNIQUE_UNIGRAM_GROUP, &a.unigrams.hashes, |hash| !b.unigrams.contains(hash));
        self.push_filtered(UNIQUE_UNIGRAM_GROUP, &b.unigrams.hashes, |hash| !a.unigrams.contains(hash));
        self.push_filtered(SHARED_UNIGRAM_GROUP, &a.unigrams.hashes, |hash| b.unigrams.contains(hash));
        self.push_filtered(SHARED_BIGRAM_GROUP, &a.bigrams.hashes, |hash| b.bigrams.contains(hash));
        self.push(QUESTION_HASH_GROUP, pair.a.parsed.question_hash as u32);
        self.push(QUESTION_HASH_GROUP, pair.b.parsed.question_hash as u32);
        [a.unigrams.compute_jaccard(&b.unigrams), a.bigrams.compute_jaccard(&b.bigrams)]
    }

    /// Adds binned measures, alone and crossed, since their effect is not linear.
    fn push_binned_measures(
        &mut self,
        pair: &QuestionPair,
        score: Score,
        [a, b, shared]: [&IdfStatistics; 3],
        frequencies: &DocumentFrequencies,
    ) {
        let mut push = |bins: [u8; 4]| self.push(BINNED_MEASURE_GROUP, u32::from_le_bytes(bins));
        push([
            0,
            a.content_count.min(b.content_count).min(3.0) as u8,
            a.content_count.max(b.content_count).min(4.0) as u8,
            0,
        ]);
        push([1, (a.content_count + b.content_count).min(3.0) as u8, (score.0 * 25.0) as u8, 0]);
        push([2, (shared.max_content_idf * 10.0) as u8, 0, 0]);
        push([3, shared.content_count.min(8.0) as u8, 0, 0]);
        for (side, other) in [(&pair.a, b), (&pair.b, a)] {
            let is_replaced = u8::from(other.content_count > 0.0);
            for token in side.unique_tokens.iter().take(4) {
                push([4, is_replaced, token.role as u8, token.flags.bits()]);
                push([
                    5,
                    is_replaced,
                    token.is_content().into(),
                    (frequencies.get_idf(token.id) * 6.0) as u8,
                ]);
            }
        }
    }

    fn push(&mut self, group: usize, hash: u32) {
        self.push_filtered(group, &[hash], |_| true);
    }

    /// Adds the `hashes` that satisfy `predicate` to `group`. Groups must be filled in order. A rejected hash is
    /// written and then overwritten, which is faster than an unpredictable branch.
    #[inline(always)]
    fn push_filtered(&mut self, group: usize, hashes: &[u32], predicate: impl Fn(u32) -> bool) {
        let (start, size) = (self.length, usize::from(self.summary.group_sizes[group]));
        let (mut length, limit) = (start, start + MAX_GROUP_SIZE - size);
        for &hash in hashes {
            self.hashes[length] = (combine_hashes(group as u64 + 1, hash) >> 48) as u16;
            length += usize::from(predicate(hash) & (length < limit));
        }
        (self.length, self.summary.group_sizes[group]) = (length, (size + length - start) as u8);
    }

    /// The hashed features of all groups, in group order.
    pub fn get_hashes(&self) -> &[u16] {
        &self.hashes[..self.length]
    }
}

/// The segment unigrams and bigrams of a question.
#[derive(Default)]
struct SegmentNgrams {
    unigrams: HashFilter,
    bigrams: HashFilter,
}

impl SegmentNgrams {
    #[inline(always)]
    fn from_side(side: &PairSide) -> Self {
        let (mut ngrams, mut previous_hash) = (Self::default(), 0u32);
        for segment in side
            .parsed
            .segments
            .iter()
            .take(MAX_SEGMENT_COUNT)
            .filter(|segment| segment.kind != SegmentKind::Punctuation)
        {
            ngrams.unigrams.insert(segment.hash);
            ngrams.bigrams.insert(previous_hash.wrapping_mul(0x9e37_79b1) ^ segment.hash);
            previous_hash = segment.hash;
        }
        ngrams
    }
}

/// A list of hashes with a Bloom filter. The model tolerates its false positives.
#[derive(Default)]
struct HashFilter {
    hashes: ArrayVec<u32, MAX_SEGMENT_COUNT>,
    bits: [u64; 16],
}

impl HashFilter {
    fn insert(&mut self, hash: u32) {
        let (word_index, bit) = Self::get_bit_position(hash);
        self.bits[word_index] |= bit;
        self.hashes.push(hash);
    }

    fn get_bit_position(hash: u32) -> (usize, u64) {
        let bit_index = hash >> 22;
        (bit_index as usize / 64, 1 << (bit_index % 64))
    }

    fn contains(&self, hash: u32) -> bool {
        let (word_index, bit) = Self::get_bit_position(hash);
        self.bits[word_index] & bit != 0
    }

    /// The size of the intersection divided by that of the union.
    fn compute_jaccard(&self, other: &Self) -> f32 {
        let intersection_size =
            self.hashes.iter().filter(|&&hash| other.contains(hash)).count().min(other.hashes.len());
        intersection_size as f32 / (self.hashes.len() + other.hashes.len() - intersection_size).max(1) as f32
    }
}

/// The inverse document frequencies of some tokens.
#[derive(Default)]
struct IdfStatistics {
    idf_sum: f32,
    content_count: f32,
    content_idf_sum: f32,
    max_content_idf: f32,
}

impl IdfStatistics {
    fn from_tokens(tokens: &[&Token], frequencies: &DocumentFrequencies) -> Self {
        let mut total = Self::default();
        for token in tokens.iter().filter(|token| token.role != WordRole::Punctuation) {
            let idf = frequencies.get_idf(token.id);
            total.idf_sum += idf;
            if token.is_content() {
                total.content_count += 1.0;
                total.content_idf_sum += idf;
                total.max_content_idf = total.max_content_idf.max(idf);
            }
        }
        total
    }
}

/// The fraction of shared content words whose position differs.
fn measure_reordering(a: &PairSide, b: &PairSide) -> f32 {
    fn iter_content_ids(side: &PairSide) -> impl Iterator<Item = u32> {
        side.shared_tokens.iter().filter(|token| token.is_content()).map(|token| token.id)
    }
    let (moved_count, total_count) =
        iter_content_ids(a).zip(iter_content_ids(b)).fold((0, 1), |(moved_count, total_count), (a, b)| {
            (moved_count + u32::from(a != b), total_count + 1)
        });
    moved_count as f32 / total_count as f32
}
