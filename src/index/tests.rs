//! Tests the index against brute force, under churn, and on degenerate data.

use fastrand::Rng;

use super::space::MAX_FLAT_LEN;
use super::*;
use crate::base::codec;

fn generate_floats(rng: &mut Rng, dimension: usize) -> Vec<f32> {
    (0..dimension).map(|_| rng.f32() - 0.5).collect()
}

/// Returns `centroid` plus a random vector that is scaled by `noise`.
fn add_noise(rng: &mut Rng, centroid: &[f32], noise: f32) -> Vec<f32> {
    centroid.iter().map(|value| value + (rng.f32() - 0.5) * noise).collect()
}

fn build_vector(floats: &[f32]) -> Vector {
    Vector::from_floats(floats).unwrap()
}

/// Builds an index with one space, in which slot `n` has `vectors[n]`.
fn build_index(vectors: &[Vector]) -> (VectorIndex, SpaceId) {
    let (mut index, mut space) = (VectorIndex::new(vectors[0].dimension()), None);
    for (slot, vector) in vectors.iter().enumerate() {
        space = Some(index.insert(space, Slot::from_index(slot), vector));
    }
    (index, space.unwrap())
}

fn find_best(index: &VectorIndex, space: SpaceId, query: &Vector) -> Option<(Slot, Score)> {
    index.search(space, query, Score(0.8), 8, |_| true).first().copied()
}

fn save_frames(index: &VectorIndex, remap_slot: impl Fn(Slot) -> Option<Slot>) -> Vec<Vec<u8>> {
    let mut frames = Vec::new();
    index.save(remap_slot, |frame| frames.push(frame.to_vec()));
    frames
}

fn finish_maintenance(index: &mut VectorIndex) {
    while index.needs_maintenance() {
        index.run_maintenance_step();
    }
    index.check_invariants().unwrap();
}

#[test]
fn index_matches_brute_force_under_random_operations() {
    for (seed, dimension) in [(1, 2), (2, 24), (3, 100)] {
        let mut rng = Rng::with_seed(seed);
        let mut index = VectorIndex::new(dimension);
        let mut model: Vec<Option<(usize, Vector)>> = Vec::new();
        let mut spaces = [None; 4];
        let mut topic = generate_floats(&mut rng, dimension);
        for step in 0..24_000 {
            if step % 1500 == 0 {
                topic = generate_floats(&mut rng, dimension);
            }
            let new_vector = build_vector(&add_noise(&mut rng, &topic, 1.0));
            let scope = [0, 0, 0, 0, 0, 1, 1, 2, 3][rng.usize(..9)];
            if model.is_empty() || rng.f32() < if step % 16_000 < 8000 { 0.85 } else { 0.15 } {
                let entry = (rng.u8(..10) > 0).then(|| (scope, new_vector.clone()));
                if entry.is_some() {
                    spaces[scope] =
                        Some(index.insert(spaces[scope], Slot::from_index(model.len()), &new_vector));
                }
                model.push(entry);
            } else {
                let slot = rng.usize(..model.len());
                let removed_scope = model.swap_remove(slot).map(|entry| entry.0);
                let emptied_scope =
                    removed_scope.filter(|&scope| model.iter().flatten().all(|entry| entry.0 != scope));
                assert_eq!(index.remove(Slot::from_index(slot)), emptied_scope.is_some());
                index.move_slot(Slot::from_index(model.len()), Slot::from_index(slot));
                emptied_scope.into_iter().for_each(|scope| spaces[scope] = None);
            }
            if rng.u8(..20) == 0 {
                index.run_maintenance_step();
            }
            if step % 100 != 0 {
                continue;
            }
            index.check_invariants().unwrap();
            if step % 700 == 0 {
                index = VectorIndex::load(&mut save_frames(&index, Some).iter(), model.len()).unwrap();
                for (slot, entry) in model.iter().enumerate() {
                    assert_eq!(
                        index.get_vector(Slot::from_index(slot)).as_ref(),
                        entry.as_ref().map(|entry| &entry.1)
                    );
                    entry.iter().for_each(|entry| spaces[entry.0] = index.get_space(Slot::from_index(slot)));
                }
            }
            let Some(space) = spaces[scope] else { continue };
            let results = index.search(space, &new_vector, Score(0.3), 8, |slot| slot.0 % 3 != 0);
            let members = model
                .iter()
                .zip(0..)
                .filter(|(entry, _)| entry.as_ref().is_some_and(|entry| entry.0 == scope));
            let mut expected: Vec<_> = (members.clone().filter(|(_, slot)| slot % 3 != 0))
                .map(|(entry, slot)| (Slot(slot), entry.as_ref().unwrap().1.compute_cosine(&new_vector)))
                .filter(|&(_, score)| score >= Score(0.3))
                .collect();
            expected.sort_by(|a, b| b.1.0.total_cmp(&a.1.0));
            assert!(results.iter().all(|result| expected.contains(result)));
            if members.count() <= MAX_FLAT_LEN {
                assert!(
                    results
                        .iter()
                        .map(|(_, score)| score)
                        .eq(expected.iter().take(8).map(|(_, score)| score))
                );
            }
        }
    }
}

#[test]
fn search_recalls_paraphrases_in_each_distribution() {
    // The distributions: well separated, anisotropic, four groups of near-duplicates, and low-dimensional.
    for (dimension, topics, spread, noise) in
        [(96, 200, 1.0, 0.5), (600, 1, 0.5, 0.2), (96, 4, 0.15, 0.05), (3, 200, 1.0, 0.01)]
    {
        let mut rng = Rng::with_seed(4);
        let topics: Vec<_> = (0..topics).map(|_| generate_floats(&mut rng, dimension)).collect();
        let stored: Vec<_> =
            (0..6000).map(|position| add_noise(&mut rng, &topics[position % topics.len()], spread)).collect();
        let vectors: Vec<_> = stored.iter().map(|floats| build_vector(floats)).collect();
        let (index, space) = build_index(&vectors);
        let recalled = (0..6000).step_by(20).filter(|&slot| {
            let query = build_vector(&add_noise(&mut rng, &stored[slot], noise));
            find_best(&index, space, &query)
                .is_some_and(|(_, score)| score >= vectors[slot].compute_cosine(&query))
        });
        assert!(recalled.count() >= 297, "{dimension} dimensions, spread {spread}");
    }
}

#[test]
fn search_finds_sparse_vectors() {
    let build_two_hot = |position: usize| {
        let mut floats = vec![0.0; 1536];
        floats[position % 1536] = 1.0;
        floats[position * 7 % 1531] += (position / 1536) as f32;
        build_vector(&floats)
    };
    let vectors: Vec<_> = (0..3000).map(build_two_hot).collect();
    let (index, space) = build_index(&vectors);
    for query in &vectors {
        assert_eq!(find_best(&index, space, query).map(|(_, score)| score), Some(Score(1.0)));
    }
}

#[test]
fn search_bounds_filter_calls_among_identical_vectors() {
    let duplicate = build_vector(&generate_floats(&mut Rng::with_seed(5), 16));
    let (mut index, space) = build_index(&vec![duplicate.clone(); 30_000]);
    finish_maintenance(&mut index);
    assert_eq!(index.search(space, &duplicate, Score(0.8), 8, |_| true).len(), 8);
    let filter_call_count = std::cell::Cell::new(0);
    let reject_slot = |_| {
        filter_call_count.set(filter_call_count.get() + 1);
        false
    };
    assert!(index.search(space, &duplicate, Score(0.8), 8, reject_slot).is_empty());
    assert!(filter_call_count.get() < 5000);
}

#[test]
fn search_finds_match_behind_ineligible_near_duplicates() {
    let mut rng = Rng::with_seed(6);
    let topic = generate_floats(&mut rng, 64);
    let mut vectors: Vec<_> = (0..2000).map(|_| build_vector(&generate_floats(&mut rng, 64))).collect();
    vectors[7] = build_vector(&add_noise(&mut rng, &topic, 0.3));
    vectors.extend((0..2000).map(|_| build_vector(&add_noise(&mut rng, &topic, 0.1))));
    let (index, space) = build_index(&vectors);
    let results = index.search(space, &build_vector(&topic), Score(0.8), 8, |slot| slot.0 < 2000);
    assert_eq!(results.iter().map(|&(slot, _)| slot).collect::<Vec<_>>(), [Slot(7)]);
}

#[test]
fn memory_usage_grows_incrementally_and_returns_to_zero() {
    let mut rng = Rng::with_seed(7);
    let (mut index, mut space) = (VectorIndex::new(384), None);
    for slot in 0..8000 {
        let before = index.memory_usage();
        space = Some(index.insert(space, Slot(slot), &build_vector(&generate_floats(&mut rng, 384))));
        assert!(index.memory_usage() <= before + 4096 + before / 6, "memory jumped at slot {slot}");
    }
    finish_maintenance(&mut index);
    assert!(index.memory_usage() <= 8000 * (384 + 58) + 48 * 1024);
    for slot in 0..8000 {
        assert!(index.memory_usage() <= index.len() * (384 + 400) + 4096);
        index.remove(Slot(slot));
    }
    assert_eq!(index.memory_usage(), 0);
}

#[test]
fn maintenance_updates_mean_and_gives_most_lists_a_link_after_drift() {
    let mut rng = Rng::with_seed(10);
    let topics = [generate_floats(&mut rng, 64), generate_floats(&mut rng, 64)];
    let mut generate_vectors = |topic: usize| {
        (0..6000).map(|_| build_vector(&add_noise(&mut rng, &topics[topic], 0.5))).collect::<Vec<_>>()
    };
    let (old_vectors, new_vectors) = (generate_vectors(0), generate_vectors(1));
    let (mut index, space) = build_index(&old_vectors);
    for (slot, vector) in new_vectors.iter().enumerate() {
        index.remove(Slot::from_index(slot));
        index.insert(Some(space), Slot::from_index(slot), vector);
        if slot % 20 == 0 {
            index.run_maintenance_step();
        }
    }
    finish_maintenance(&mut index);
    let Some(SearchSpace::Ivf(ivf)) = index.spaces.get(space.index()) else {
        panic!("expected an IVF space")
    };
    let partition = ivf.iter_partitions().last().unwrap();
    let mean = projection::MeanVector::from_vectors(new_vectors.iter().map(Vector::get_values));
    assert!(
        partition.mean_vector.compute_squared_distance(&mean) < 0.2,
        "mean_vector is stale: the old topic is at squared distance 1.6"
    );
    let list_count = partition.get_lists().len();
    assert!(
        (0..list_count).filter(|&list_index| partition.graph.iter_neighbors(list_index).count() > 0).count()
            >= list_count * 3 / 4
    );
    let recalled = new_vectors
        .iter()
        .step_by(10)
        .filter(|query| find_best(&index, space, query).unwrap().1 == Score(1.0));
    assert!(recalled.count() >= 597);
}

#[test]
fn save_omits_unmapped_slots() {
    let mut rng = Rng::with_seed(8);
    let vectors: Vec<_> = (0..2000).map(|_| build_vector(&generate_floats(&mut rng, 32))).collect();
    let (mut index, _) = build_index(&vectors);
    index.insert(None, Slot(2001), &vectors[0]);
    let frames = save_frames(&index, |slot| (slot.0 % 2 == 0).then_some(Slot(slot.0 / 2)));
    let loaded = VectorIndex::load(&mut frames.iter(), 1000).unwrap();
    loaded.check_invariants().unwrap();
    let space = loaded.get_space(Slot(0)).unwrap();
    for slot in 0..1000 {
        assert_eq!(find_best(&loaded, space, &vectors[slot * 2]), Some((Slot::from_index(slot), Score(1.0))));
    }
    assert!(VectorIndex::load(&mut frames.iter(), 999).is_err());
}

#[test]
fn load_rejects_corrupt_frames_or_returns_valid_index() {
    let mut rng = Rng::with_seed(9);
    let vectors: Vec<_> = (0..2400).map(|_| build_vector(&generate_floats(&mut rng, 3))).collect();
    let (mut index, _) = build_index(&vectors);
    index.insert(None, Slot(2400), &vectors[0]);
    // The space is migrating to a clustered partition, so every frame variant occurs.
    let frames = save_frames(&index, Some);
    let mut rejected_count = 0;
    for _ in 0..200 {
        let mut corrupted = frames.clone();
        let (frame_index, other_index) = (rng.usize(..frames.len()), rng.usize(..frames.len()));
        match rng.u8(..5) {
            0 => drop(corrupted.remove(frame_index)),
            1 => corrupted.insert(frame_index, frames[other_index].clone()),
            2 => corrupted.swap(frame_index, other_index),
            _ => {
                let frame = &mut corrupted[frame_index];
                frame.truncate(frame.len() - 4);
                let start = rng.usize(..frame.len());
                frame.iter_mut().skip(start).take(rng.usize(1..600)).for_each(|byte| *byte = rng.u8(..));
                codec::append_checksum(frame);
            }
        }
        let Ok(mut loaded) = VectorIndex::load(&mut corrupted.iter(), 2401) else {
            rejected_count += 1;
            continue;
        };
        for (slot, vector) in vectors.iter().enumerate().step_by(100) {
            if let Some(space) = loaded.get_space(Slot::from_index(slot)) {
                find_best(&loaded, space, vector);
                loaded.insert(Some(space), Slot::from_index(slot + 3000), vector);
                loaded.remove(Slot::from_index(slot));
            }
        }
        finish_maintenance(&mut loaded);
    }
    assert!(rejected_count > 100);
}
