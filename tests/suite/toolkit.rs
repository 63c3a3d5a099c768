//! Layers, losses and optimisers.

mod layers;
mod lbfgs;
mod optimizers;

use dualcast::{Error, ErrorKind};

/// Asserts that an error has this kind, starts with these words, and blames a line of the tests.
#[track_caller]
fn assert_refused(error: Option<Error>, kind: ErrorKind, opening: &str) {
    let error = error.expect("this should fail");
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().starts_with(opening), "{error}");
    assert!(error.location().is_some_and(|line| line.file().contains("toolkit")), "{error}");
}
