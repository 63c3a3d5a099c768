//! Contractions, arrays of indices, repeats and the FFT's relatives: their values against NumPy,
//! SciPy and plain loops, and their behaviour under every transform.

mod arranging;
mod contractions;
mod errors;
mod indexing;
mod scatters;
mod spectral;

use dualcast::*;

use crate::checks::{assert_listed, assert_transforms, real};
use crate::common::device;

const BOUNDARIES: [Boundary; 5] =
    [Boundary::Fill(0.0), Boundary::Clamp, Boundary::Wrap, Boundary::Reflect, Boundary::Symmetric];

fn both(seed: usize, shape: impl AsRef<[usize]>) -> Array {
    real(seed, &shape).with_im(real(seed + 10, &shape))
}

fn integers(elements: impl AsRef<[i64]>, shape: impl AsRef<[usize]>) -> Array {
    Array::new(elements, shape).to(&device())
}

#[track_caller]
fn assert_reference(name: &str, found: &Array) {
    assert_listed(include_str!("vocabulary/reference.txt"), name, found);
}
