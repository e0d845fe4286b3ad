//! Fits the models in `src/text/models` to the model-labelled rows in this directory. The result is deterministic.

use std::fs;
use std::path::Path;

use semcache::text::{
    FeatureGroup, WEIGHT_COUNT, WEIGHT_UNIT, extract_exchange_features, extract_live_features,
};

const EPOCH_COUNT: usize = 30;
const LEARNING_RATE: f32 = 0.5;
const L2_PENALTY: f32 = 5e-4;

struct Example {
    groups: Vec<FeatureGroup>,
    label: f32,
}

fn main() {
    train_model("live", |row| Some(extract_live_features(&row[0])));
    train_model("exchange", |row| extract_exchange_features(&row[0], &row[1]));
}

/// Reads `<name>.tsv`, whose last column is the label, and writes `<name>.bin`.
fn train_model(name: &str, extract_features: impl Fn(&[String]) -> Option<Vec<FeatureGroup>>) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let table =
        fs::read_to_string(root.join(format!("training/{name}.tsv"))).expect("the training file is readable");
    let parse_row = |line: &str| {
        let row: Vec<String> = line.split('\t').map(|cell| cell.replace("\\n", "\n")).collect();
        let label = row[row.len() - 1].parse().unwrap_or_else(|_| panic!("row {line:?} has no label"));
        Some(Example { groups: extract_features(&row)?, label })
    };
    let mut examples: Vec<Example> = table.lines().skip(1).filter_map(parse_row).collect();
    let quantize = |weight: f32| ((weight / WEIGHT_UNIT).round() as i8).cast_unsigned();
    let bytes: Vec<u8> = fit_weights(&mut examples).into_iter().map(quantize).collect();
    fs::write(root.join(format!("src/text/models/{name}.bin")), bytes).expect("the model file is writable");
    println!("{name}: {} rows", examples.len());
}

/// Stochastic gradient descent on the logistic loss, with a learning rate that decays linearly to zero.
fn fit_weights(examples: &mut [Example]) -> Vec<f32> {
    let (mut weights, mut rng) = (vec![0.0; WEIGHT_COUNT], fastrand::Rng::with_seed(1));
    for epoch in 0..EPOCH_COUNT {
        let learning_rate = LEARNING_RATE * (1.0 - epoch as f32 / EPOCH_COUNT as f32);
        rng.shuffle(examples);
        for Example { groups, label } in examples.iter() {
            let get_features = || {
                groups.iter().flat_map(|group| {
                    group.0.iter().map(|&index| (usize::from(index), group.get_feature_value()))
                })
            };
            let logit: f32 = get_features().map(|(index, value)| weights[index] * value).sum();
            let error = label - 1.0 / (1.0 + libm::expf(-logit));
            for (index, value) in get_features() {
                weights[index] += learning_rate * (error * value - L2_PENALTY * weights[index]);
            }
        }
    }
    weights
}
