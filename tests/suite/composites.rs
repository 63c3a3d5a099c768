//! Operations that are composed from the primitives.

mod arranging;
mod errors;
mod random;
mod reductions;

use dualcast::{Array, Complex64, Result, vmap};

use crate::common::{assert_alike, elements};

/// `f` of each line of `x` along `axis`, by plain loops. The lines that it returns may have any
/// one length.
fn by_lines(x: &Array, axis: usize, f: impl Fn(&[Complex64]) -> Vec<Complex64>) -> Vec<Complex64> {
    let (values, shape) = (elements(x), x.shape().unwrap());
    let (len, inner) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
    let mut results = Vec::new();
    for block in values.chunks(len * inner) {
        let line = |start| f(&Vec::from_iter(block[start..].iter().step_by(inner).copied()));
        let lines: Vec<_> = (0..inner).map(line).collect();
        results.extend((0..lines[0].len()).flat_map(|n| lines.iter().map(move |line| line[n])));
    }
    results
}

/// Checks `vmap(f)` against `f` of each member.
#[track_caller]
fn assert_maps(f: impl Fn(&Array) -> Array, batch: &Array) -> Result<()> {
    let mapped = vmap(&f, batch)?;
    for member in 0..batch.shape()?[0] {
        assert_alike(&mapped.slice(member), &f(&batch.slice(member)), 1e-14);
    }
    Ok(())
}
