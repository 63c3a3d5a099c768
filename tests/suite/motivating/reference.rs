//! Compares with PyTorch, through the inputs and the digests that reference.py shares.

use dualcast::{Array, Tree};

use crate::common::{elements, noise, noise_values};

const WHOLE: usize = 8;
const SAMPLES: usize = 4;
const PROBE_SEED: u64 = 999;

/// `tree` with noise in its leaves, of which the n-th has the seed `seed + n`.
pub fn seeded<T: Tree>(mut seed: u64, tree: &T) -> T {
    tree.map_leaves(|leaf| {
        let shape = leaf.shape().unwrap();
        let scale = if let [rows, _] = *shape { (3.0 / rows as f64).sqrt() } else { 1.0 };
        seed += 1;
        noise(seed - 1, shape, leaf.dtype().unwrap()) * scale
    })
}

/// A small array's elements. For a large one: its root mean square, its product with noise, which
/// every element bears on, and a few samples.
fn digest(array: &Array) -> Vec<f64> {
    let parts = if array.dtype().unwrap().is_complex() { 2 } else { 1 };
    let flat: Vec<f64> =
        elements(array).iter().flat_map(|z| [z.re, z.im].into_iter().take(parts)).collect();
    let size = flat.len();
    if size <= WHOLE {
        return flat;
    }
    let dot = |other: &[f64]| flat.iter().zip(other).map(|(a, b)| a * b).sum::<f64>();
    let totals = [dot(&flat).sqrt(), dot(&noise_values(PROBE_SEED, size))];
    let samples = (0..SAMPLES).map(|n| flat[n * (size - 1) / (SAMPLES - 1)]);
    totals.map(|total| total / (size as f64).sqrt()).into_iter().chain(samples).collect()
}

/// Asserts that each leaf has PyTorch's digest, to `tolerance` times that digest's largest number.
#[track_caller]
pub fn assert_as_in_pytorch(name: &str, tree: &impl Tree, tolerance: f64) {
    let rows = include_str!("reference.txt").lines();
    let rows: Vec<&str> =
        rows.filter_map(|row| row.strip_prefix(name)?.strip_prefix(' ')).collect();
    assert_eq!(tree.leaves().len(), rows.len(), "the number of leaves in {name}");
    for ((leaf, path), row) in tree.leaves().iter().zip(tree.leaf_names()).zip(rows) {
        let expected: Vec<f64> = row.split(' ').skip(1).map(|word| word.parse().unwrap()).collect();
        let (found, scale) = (digest(leaf), expected.iter().fold(0.0, |max, x| x.abs().max(max)));
        let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * scale;
        assert!(
            found.len() == expected.len() && found.iter().zip(&expected).all(is_close),
            "{name}, leaf {path}: found {found:?}, but PyTorch has {expected:?}"
        );
    }
}
