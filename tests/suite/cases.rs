//! Kinds of fault that differentiation libraries are prone to, each with an answer derived by hand.

mod control_flow;
mod convolution;
mod elementwise;
mod linear_algebra;
mod order;
mod over_time;
mod ranges;
mod sizes;
mod special;
mod spectral;
mod structure;

use dualcast::*;

use crate::common::{MODES, elements};

/// Asserts that each part of each element is within `tolerance` of the expected one, relative to
/// that element. So zeros, infinities and NaN must be matched exactly.
#[track_caller]
fn assert_relative<T: Copy + Into<Complex64>>(found: &Array, expected: &[T], tolerance: f64) {
    let found = elements(found);
    assert_eq!(found.len(), expected.len());
    for (found, &expected) in found.into_iter().zip(expected) {
        let expected: Complex64 = expected.into();
        let is_near = |a: f64, b: f64| {
            let is_close = expected.is_finite() && (a - b).abs() <= tolerance * expected.norm();
            a == b || a.is_nan() && b.is_nan() || is_close
        };
        let are_near = is_near(found.re, expected.re) && is_near(found.im, expected.im);
        assert!(are_near, "{found:e} is not {expected:e}");
    }
}

/// Checks the value and the gradient of `loss` at `x`, to a few roundings, in every mode.
#[track_caller]
fn check<T: Copy + Into<Complex64>>(
    loss: impl Fn(&Array) -> Array,
    x: &Array,
    value: f64,
    gradient: &[T],
) {
    let tolerance = 8.0 * crate::common::epsilon(x.dtype().unwrap());
    for mode in MODES {
        println!("in {mode:?}");
        let (found, slope) = mode.value_and_grad(|x| loss(x).sum(), x).unwrap();
        assert_relative(&found, &[value], tolerance);
        assert_eq!(slope.shape().unwrap(), x.shape().unwrap());
        assert_eq!(slope.dtype().unwrap(), x.dtype().unwrap());
        assert_relative(&slope, gradient, tolerance);
    }
}

/// The derivative of the sum of `f`, which must not fail, as a function again.
fn derived(mode: Mode, f: impl Fn(&Array) -> Array) -> impl Fn(&Array) -> Array {
    move |x| mode.grad(|x| f(x).sum(), x).unwrap()
}
