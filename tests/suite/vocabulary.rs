//! Contractions, arrays of indices, repeats and the FFT's relatives: their values against NumPy,
//! SciPy and plain loops, and their behaviour under every transform.

mod arranging;
mod contractions;
mod errors;
mod indexing;
mod scatters;
mod spectral;

use dualcast::*;

use crate::checks::assert_transforms;
use crate::common::{array, assert_close, device};

const BOUNDARIES: [Boundary; 5] =
    [Boundary::Fill(0.0), Boundary::Clamp, Boundary::Wrap, Boundary::Reflect, Boundary::Symmetric];

/// The inputs of vocabulary/reference.py.
fn real(seed: usize, shape: impl AsRef<[usize]>) -> Array {
    let value = |index: usize| (seed as f64 + 0.75 * (index * index) as f64).sin();
    array((0..shape.as_ref().iter().product()).map(value).collect::<Vec<_>>(), shape)
}

fn both(seed: usize, shape: impl AsRef<[usize]>) -> Array {
    real(seed, &shape).with_im(real(seed + 10, &shape))
}

fn integers(elements: impl AsRef<[i64]>, shape: impl AsRef<[usize]>) -> Array {
    Array::new(elements, shape).to(&device())
}

/// Asserts that `found` is what vocabulary/reference.py wrote for the case `name`.
#[track_caller]
fn assert_reference(name: &str, found: &Array) {
    let mut lines = include_str!("vocabulary/reference.txt").lines();
    let line = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix('|')?.split_once('|'));
    let (shape, parts) = line.unwrap_or_else(|| panic!("there is no case {name:?}"));
    let shape: Vec<usize> = shape.split_whitespace().map(|len| len.parse().unwrap()).collect();
    let parts: Vec<f64> = parts.split_whitespace().map(|part| part.parse().unwrap()).collect();
    println!("{name}");
    assert_eq!(found.shape().unwrap(), shape);
    if found.dtype().unwrap().is_complex() {
        let numbers: Vec<_> = parts.chunks(2).map(|z| Complex64::new(z[0], z[1])).collect();
        assert_close(found, numbers, 1e-13);
    } else {
        assert_close(found, parts, 1e-13);
    }
}
