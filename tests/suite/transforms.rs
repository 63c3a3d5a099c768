//! The transforms that trace a function, and users' own rules.

mod checkpoint;
mod compile;
mod custom;
mod nesting;
mod opaque;
mod vmap;

use dualcast::*;

type Function<'f> = &'f dyn Fn(&Array) -> Result<Array>;

#[track_caller]
fn assert_fails<T>(result: Result<T>, kind: ErrorKind, cause: &str) {
    let error = result.err().expect("it must fail");
    assert!(error.kind() == kind && error.message().contains(cause), "{:?}: {error}", error.kind());
}

/// The derivative of a function of one number, of the order that `modes` is long.
fn nth_derivative(f: Function, x: &Array, modes: &[Mode]) -> Result<Array> {
    match modes {
        [] => f(x),
        [mode, inner @ ..] => mode.grad(|x| nth_derivative(f, x, inner), x),
    }
}
