//! What every operation must do: agree with itself under each transform, and blame its caller.

use dualcast::*;

use crate::common::{MODES, array, assert_alike, assert_close, device, noise};

/// Checks the first two derivatives of `f` against differences, and that every mode, `vmap`,
/// `compile`, `scan` and single precision agree with the plain call. `x` has double precision.
pub fn assert_transforms(f: impl Fn(&Array) -> Array + Send + Sync, x: &Array) -> Result<()> {
    let y = f(x);
    let weights = noise(7, y.shape()?, y.dtype()?);
    let loss = |x: &Array| (f(x) + &weights).abs2().sum();
    gradcheck(&f, x)?;
    gradcheck(|x: &Array| grad(loss, x), x)?;
    let slope = grad(loss, x)?;
    for mode in MODES {
        assert_alike(&mode.grad(loss, x)?, &slope, 1e-12);
    }
    assert_alike(&compile(&f).call(x)?, &y, 1e-13);

    let other = x * 0.75;
    let pair = |a: &Array, b: Array| Array::stack(&[a.clone(), b], 0);
    let (batch, results) = (pair(x, other.clone()), pair(&y, f(&other)));
    assert_alike(&vmap(&f, &batch)?, &results, 1e-13);
    let summed = |batch: &Array| {
        let zero = Array::zeros([], DType::F64, &device());
        scan(|total: &Array, x: &Array| (total + loss(x), ()), &zero, batch).map(|ends| ends.0)
    };
    assert_alike(&grad(summed, &batch)?, &pair(&slope, grad(loss, &other)?), 1e-12);

    let single =
        |x: &Array| x.dtype().map(|d| if d.is_complex() { DType::C64 } else { DType::F32 });
    assert_alike(&f(&x.cast(single(x)?)), &y.cast(single(&y)?), 1e-5);
    Ok(())
}

/// Asserts that reading `array` gives an error from the caller's line that reads like `pattern`:
/// an operation's name, a colon, and some of the message's words.
#[track_caller]
pub fn fails(array: Array, kind: ErrorKind, pattern: &str) {
    let error = array.cast(DType::C128).to_vec::<Complex64>().unwrap_err();
    let (name, words) = pattern.split_once(": ").unwrap();
    assert!(error.operation() == Some(name) && error.message().contains(words), "{error}");
    let (blamed, caller) = (error.location().unwrap(), std::panic::Location::caller());
    assert_eq!((error.kind(), blamed.file(), blamed.line()), (kind, caller.file(), caller.line()));
}

/// The inputs of the reference scripts.
pub fn real(seed: usize, shape: impl AsRef<[usize]>) -> Array {
    let value = |index: usize| (seed as f64 + 0.75 * (index * index) as f64).sin();
    array((0..shape.as_ref().iter().product()).map(value).collect::<Vec<_>>(), shape)
}

/// Asserts that `found` is what a reference script has `listed` for the case `name`.
#[track_caller]
pub fn assert_listed(listed: &str, name: &str, found: &Array) {
    let mut lines = listed.lines();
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
