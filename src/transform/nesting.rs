//! The frame that every transform runs in.

use std::cell::Cell;

use crate::error::{Result, Site, error};
use crate::graph::notes;
use crate::scoped;

/// The most transforms that may be running inside each other on one thread. Each takes stack, and
/// a rule that calls itself without end must meet an error first.
const MAX_NESTING: usize = 32;

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// Whether the transform that is running is the only one on this thread.
pub(super) fn is_outermost() -> bool {
    DEPTH.get() == 1
}

/// Whether any transform is running on this thread.
pub(crate) fn is_transforming() -> bool {
    DEPTH.get() > 0
}

/// Runs `body` as the transform `name`, which is blamed for errors that name no operation.
#[track_caller]
pub(super) fn transform<T>(name: &'static str, body: impl FnOnce() -> Result<T>) -> Result<T> {
    let site = Site::here(name);
    let _entered = enter(site)?;
    body().map_err(|error| error.at(site))
}

/// Counts a transform as running until the result is dropped.
fn enter(site: Site) -> Result<impl Sized> {
    if DEPTH.get() == MAX_NESTING {
        return Err(error!(Limit, "transforms nest at most {MAX_NESTING} deep").at(site));
    }
    Ok((scoped::set(&DEPTH, DEPTH.get() + 1), notes::enter(site)))
}
