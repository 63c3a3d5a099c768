//! What every operation must do: agree with itself under each transform, and blame its caller.

use dualcast::*;

use crate::common::{MODES, assert_alike, device, noise};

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
