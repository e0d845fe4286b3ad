//! Synthetic questions with clustered vectors, used when no real embeddings are given.
//!
//! Uniformly random vectors have no near neighbors, so they cannot measure recall. These are clustered by
//! topic, intent and paraphrase, with cosines similar to those of a sentence embedder.

use fastrand::Rng;

use super::Corpus;

pub fn sample_normal(rng: &mut Rng) -> f32 {
    // The sum of three uniform values approximates a normal distribution, and is faster to sample.
    (rng.f32() + rng.f32() + rng.f32() - 1.5) * 2.0
}

fn add_noise(rng: &mut Rng, center: &[f32], noise: f32) -> Vec<f32> {
    center.iter().map(|value| value + noise * sample_normal(rng)).collect()
}

/// Returns a distinct word for each `number`. It has no digits, which the number guard would compare.
pub fn generate_word(mut number: usize) -> String {
    let mut word = String::new();
    while number > 0 || word.len() < 6 {
        word.push(b"bdfgklmprstvz"[number % 13].into());
        word.push(b"aeiou"[number / 13 % 5].into());
        number /= 65;
    }
    word
}

const QUESTION_PREFIXES: [&str; 4] =
    ["How does", "How exactly does", "In what way does", "Please explain how does"];

impl Corpus {
    pub fn generate_clustered(count: usize, dimension: usize) -> Self {
        let mut rng = Rng::with_seed(3);

        let zero = vec![0.0; dimension];
        let topics: Vec<_> = (0..count.div_ceil(60)).map(|_| add_noise(&mut rng, &zero, 1.0)).collect();
        let (mut questions, mut floats) = (Vec::new(), Vec::new());
        while questions.len() < count {
            let topic = rng.usize(..topics.len());
            let intent = add_noise(&mut rng, &topics[topic], 1.0);
            let (subject, object) = (generate_word(topic), generate_word(questions.len()));
            let noise = 0.2 + 0.45 * rng.f32();
            for prefix in QUESTION_PREFIXES.iter().take(rng.usize(1..=4).min(count - questions.len())) {
                questions.push(format!("{prefix} the {subject} work together with the {object}?"));
                floats.extend(add_noise(&mut rng, &intent, noise));
            }
        }
        Self::new(questions, floats)
    }

    /// Returns 20 clusters with internal cosines of about 0.97, in which each vector has one neighbor at
    /// about 0.99.
    pub fn generate_near_duplicates(count: usize, dimension: usize) -> Self {
        let mut rng = Rng::with_seed(4);
        let cluster_centers: Vec<_> =
            (0..20).map(|_| add_noise(&mut rng, &vec![0.0; dimension], 1.0)).collect();
        let mut floats = Vec::new();
        for pair_index in 0..count.div_ceil(2) {
            let center = add_noise(&mut rng, &cluster_centers[pair_index % cluster_centers.len()], 0.15);
            (0..2).for_each(|_| floats.extend(add_noise(&mut rng, &center, 0.1)));
        }
        Self::new(
            (0..floats.len() / dimension).map(|row| format!("What is {}?", generate_word(row))).collect(),
            floats,
        )
    }
}
