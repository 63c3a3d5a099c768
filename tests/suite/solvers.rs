//! The solvers, against closed forms and SciPy.

mod bounded;
mod fits;
mod linear;
mod odes;
mod problems;
mod roots;

use dualcast::*;

use crate::common::{MODES, assert_close, vector};

/// The lists of numbers that solvers/reference.py wrote for `name`.
fn reference<const N: usize>(name: &str) -> [Array; N] {
    let mut lines = include_str!("solvers/reference.txt").lines();
    let line = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix('|')).unwrap();
    let list =
        |text: &str| vector(Vec::from_iter(text.split_whitespace().map(|x| x.parse().unwrap())));
    Vec::from_iter(line.split('|').map(list)).try_into().unwrap()
}

/// Checks a value and its gradient in every mode, and compiled.
#[track_caller]
fn check(
    f: impl Fn(&Array) -> Result<Array> + Send + Sync,
    x: &[f64],
    value: f64,
    slope: &[f64],
    tolerance: f64,
) {
    let (loss, x) = (|x: &Array| Ok(f(x)?.sum()), vector(x));
    let compiled = compile(|x: &Array| value_and_grad(loss, x)).call(&x);
    for found in MODES.map(|mode| mode.value_and_grad(loss, &x)).into_iter().chain([compiled]) {
        let found = found.unwrap();
        assert_close(&found.0, [value], tolerance);
        assert_close(&found.1, slope, tolerance);
    }
}

/// Asserts an error of this kind that has these words, and blames the caller's line.
#[track_caller]
fn refused<T>(result: Result<T>, kind: ErrorKind, words: &str) {
    let (error, caller) = (result.err().expect("this should fail"), std::panic::Location::caller());
    assert!(error.kind() == kind && error.to_string().contains(words), "{error}");
    let blamed = error.location().unwrap();
    assert_eq!((blamed.file(), blamed.line()), (caller.file(), caller.line()), "{error}");
}

fn number(x: f64) -> Array {
    vector([x]).squeeze(0)
}
