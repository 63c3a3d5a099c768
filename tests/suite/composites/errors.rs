//! Bad input to a composite operation blames that operation, and the line that called it.

use dualcast::DType::{C128, F32, F64, I64};
use dualcast::ErrorKind::{Argument, Axis, Index, Limit, Shape, Type};
use dualcast::*;

use crate::common::{MODES, array, assert_close, device, noise, vector};

/// Asserts that reading `array` gives an error from the operation `name` on the caller's line.
#[track_caller]
fn assert_fails(array: Array, kind: ErrorKind, name: &str) {
    let error = array.cast(C128).to_vec::<Complex64>().unwrap_err();
    let (blamed, caller) = (error.location().unwrap(), std::panic::Location::caller());
    assert!(error.to_string().starts_with(&format!("{name}: ")), "{error}");
    assert_eq!((error.kind(), blamed.file(), blamed.line()), (kind, file!(), caller.line()));
}

#[test]
fn bad_axes_are_refused() {
    let x = noise(1, [2, 3], F64);
    assert_fails(x.prod_axes(2), Axis, "prod_axes");
    assert_fails(x.var_axes([0, -2]), Axis, "var_axes");
    assert_fails(x.cumprod(-3), Axis, "cumprod");
    assert_fails(x.sum().softmax(0), Axis, "softmax");
    assert_fails(x.log_softmax(2), Axis, "log_softmax");
    assert_fails(x.argmin(2), Axis, "argmin");
    assert_fails(Array::concat(&[x.sum()], 0), Axis, "concat");
    assert_fails(Array::stack(&[x.sin()], 3), Axis, "stack");
    assert_fails(x.split::<2>(2)[1].clone(), Axis, "split");
    assert_fails(x.pad(2, 1, 1, 0.0), Axis, "pad");
    assert_fails(x.flip([1, 1]), Axis, "flip");
    assert_fails(x.roll(2, 1), Axis, "roll");
    assert_fails(x.take(2, 0), Axis, "take");
    assert_fails(x.fftshift(2), Axis, "fftshift");
    assert_fails(Key::new(0).categorical(&x, 2), Axis, "categorical");
}

#[test]
fn bad_shapes_types_and_arguments_are_refused() {
    let (x, device) = (noise(1, [2, 3], F64), device());
    assert_fails(array([], [2, 0]).argmax(1), Shape, "argmax");
    assert_fails(x.cis().argmax(0), Type, "argmax");
    assert_fails(Array::concat(&[], 0), Argument, "concat");
    assert_fails(Array::concat(&[x.clone(), x.transpose()], 0), Shape, "concat");
    assert_fails(Array::concat(&[x.clone(), x.slice(0)], 1), Shape, "concat");
    assert_fails(Array::stack(&[x.clone(), x.slice(..1)], 0), Shape, "stack");
    assert_fails(x.split::<2>(1)[0].clone(), Shape, "split");
    assert_fails(x.split_lengths(1, [1, 1]).map(|_| x.clone()).into(), Shape, "split_lengths");
    assert_fails(x.pad(0, 1, 1, &x), Shape, "pad");
    assert_fails(x.pad(0, usize::MAX, 1, 0.0), Limit, "pad");
    assert_fails(x.take(0, 1.0), Type, "take");
    assert_fails(x.one_hot(3, F32), Type, "one_hot");
    assert_fails(Array::scalar(0).one_hot(usize::MAX, F32), Limit, "one_hot");
    assert_fails(Array::fftfreq(0, 1.0, F64, &device), Argument, "fftfreq");
    assert_fails(Array::fftfreq(4, 1.0, I64, &device), Type, "fftfreq");
    assert_fails(Array::rfftfreq(4, 0.0, F64, &device), Argument, "rfftfreq");
}

#[test]
fn bad_draws_are_refused() {
    let (key, device, row) = (Key::new(0), device(), vector([0.5; 2]));
    let (batch, spoilt) = (key.fold_in(row.cast(I64)), key.map_leaves(|leaf| leaf * 0.5));
    assert_fails(key.uniform([2], I64, &device), Type, "uniform");
    assert_fails(key.uniform([usize::MAX, 2], F32, &device), Limit, "uniform");
    assert_fails(key.normal([2], I64, &device), Type, "normal");
    assert_fails(key.bernoulli(&row, [1], &device), Shape, "bernoulli");
    assert_fails(key.integers(3..3, [2], &device), Argument, "integers");
    assert_fails(key.integers(-1..i64::MAX, [2], &device), Limit, "integers");
    assert_fails(key.categorical(&row.cis(), 0), Type, "categorical");
    assert_fails(key.categorical(&vector([]), 0), Shape, "categorical");
    assert_fails(key.fold_in(0.5).uniform([2], F32, &device), Type, "fold_in");
    assert_fails(batch.normal([2], F32, &device), Shape, "normal");
    assert_fails(spoilt.split::<2>()[0].normal([2], F32, &device), Type, "split");
}

#[test]
fn an_index_or_class_out_of_range_is_an_error_and_the_device_goes_on() {
    let x = vector([1.0, 2.0, 4.0]);
    let indices = |last: i64| Array::new([0, last], [2]).to(&device());
    for bad in [3, -4, i64::MAX, i64::MIN] {
        assert_fails(x.take(0, indices(bad)), Index, "take");
    }
    for bad in [3, -1, -3, i64::MAX, i64::MIN, i64::MIN + 2] {
        assert_fails(indices(bad).one_hot(3, F32), Index, "one_hot");
    }
    assert_fails(indices(0).one_hot(0, F32), Index, "one_hot");
    for mode in MODES {
        assert_fails(mode.grad(|x| x.take(0, indices(3)).sum(), &x).into(), Index, "take");
    }
    assert_close(&x.take(0, indices(-1)), [1.0, 4.0], 0.0);
}
