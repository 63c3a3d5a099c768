//! What programs rely on without calling it: auto traits, inference, and the forms of arguments.

use std::fmt::Debug;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use dualcast::*;

#[test]
fn handles_cross_threads_and_can_be_shown() {
    fn shared<T: Send + Sync + Debug + 'static>() {}
    shared::<(Array, Device, Key, Error, Plan, Kernel, FftAxes, Slice, Loop)>();
    shared::<(Compiled<'static, Array, Array>, Pullback<Array, Array>, Unravel<Array>)>();
    shared::<(Custom<Array, Array>, Opaque<Array, Array>, optim::State<optim::Adam>)>();
    shared::<(TracedFn<Array, Array>, solve::Ode, solve::Solution<Array>, optim::LeastSquares)>();
    shared::<(foreign::Memory, foreign::Loan, foreign::Stream)>();
}

#[test]
fn the_glob_import_leaves_results_with_other_errors_usable() {
    let parsed: Result<i32, std::num::ParseIntError> = "7".parse();
    assert_eq!(parsed, Ok(7));
}

/// An `Element` for `i32` would change the first of these in every program.
#[test]
fn bare_literals_make_i64_and_f64_arrays() -> Result<()> {
    assert_eq!(Array::new([1, 2], [2]).dtype()?, DType::I64);
    assert_eq!(Array::new([1.0, 2.0], [2]).dtype()?, DType::F64);
    Ok(())
}

#[test]
#[expect(clippy::needless_borrows_for_generic_args, reason = "the borrowed form is under test")]
fn lists_of_lengths_and_slices_come_in_every_form() -> Result<()> {
    let x = Array::new([0; 128], [128]).reshape(&[2; 7]);
    let slices = [Slice::from(1); 7];
    assert_eq!(x.slice(slices).shape()?, [0; 0]);
    assert_eq!(x.slice(&slices[..2]).shape()?, [2; 5]);
    assert_eq!(x.slice(slices[..6].to_vec()).shape()?, [2]);
    Ok(())
}

#[test]
fn a_scalar_is_never_made_of_several_numbers() {
    let error = Array::scalar(Array::new([1.0, 2.0], [2])).shape().unwrap_err();
    assert_eq!((error.kind(), error.operation()), (ErrorKind::Shape, Some("Array::scalar")));
}

#[test]
fn a_split_at_run_time_gives_the_keys_of_a_fixed_one_and_goes_on() -> Result<()> {
    let bits = |key: Key| key.leaves()[0].item::<i64>();
    let key = Key::new(3);
    let many = key.split_iter().take(100).map(bits).collect::<Result<Vec<_>>>()?;
    assert_eq!(many[..3], key.split::<3>().into_iter().map(bits).collect::<Result<Vec<_>>>()?);
    assert_eq!(many.into_iter().collect::<std::collections::BTreeSet<_>>().len(), 100);
    Ok(())
}

#[test]
fn clones_of_a_compiled_function_trace_once_between_them() -> Result<()> {
    let traces = AtomicUsize::new(0);
    let double = compile(|x: &Array| {
        traces.fetch_add(1, Relaxed);
        2.0 * x
    });
    for (function, x) in [(double.clone(), 1.0), (double, 3.0)] {
        assert_eq!(function.call(&Array::scalar(x))?.item::<f64>()?, 2.0 * x);
    }
    assert_eq!(traces.load(Relaxed), 1);
    Ok(())
}

#[test]
fn first_attempts_compile() -> Result<()> {
    let (a, b) = (Array::new([1.0, 2.0], [2]), Array::new([3.0, 4.0], [2]));
    let both = Array::stack_iter([&a, &b], 0);
    let rows = both.shape()?[0];
    assert_eq!(both.reshape((rows, -1)).shape()?, [2, 2]);
    assert_eq!(Array::concat_iter([&a, &b], 0).to_vec::<f64>()?, [1.0, 2.0, 3.0, 4.0]);
    assert_eq!([&a, &b].into_iter().sum::<Array>().to_vec::<f64>()?, [4.0, 6.0]);
    assert_eq!([a, b].into_iter().product::<Array>().to_vec::<f64>()?, [3.0, 8.0]);
    Ok(())
}
