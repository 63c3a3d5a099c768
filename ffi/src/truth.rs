//! Reductions of truth values
//!
//! An element is true unless it is zero. `keep` is as for the other reductions.

use dualcast::Keep;

use crate::argument;
use crate::array::{operation, operations};
use crate::handle::dc_array;

operations! {
    /// Whether every element is true. Without elements, it holds.
    dc_all(x: dc_array) => x.get()?.all();
    /// Whether some element is true.
    dc_any(x: dc_array) => x.get()?.any();
    /// How many elements are true, as `DC_I64`.
    dc_count_nonzero(x: dc_array) => x.get()?.count_nonzero();
}

/// `dc_all` along some axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_all_axes(
    x: dc_array,
    axes: *const i64,
    n_axes: usize,
    keep: bool,
) -> dc_array {
    operation("dc_all_axes", || {
        // SAFETY: the pointer rule.
        let (x, axes) = (x.get()?, unsafe { argument::list(axes, n_axes, "axes") }?);
        Ok(if keep { x.all_axes(Keep(axes)) } else { x.all_axes(axes) })
    })
}

/// `dc_any` along some axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_any_axes(
    x: dc_array,
    axes: *const i64,
    n_axes: usize,
    keep: bool,
) -> dc_array {
    operation("dc_any_axes", || {
        // SAFETY: the pointer rule.
        let (x, axes) = (x.get()?, unsafe { argument::list(axes, n_axes, "axes") }?);
        Ok(if keep { x.any_axes(Keep(axes)) } else { x.any_axes(axes) })
    })
}

/// `dc_count_nonzero` along some axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_count_nonzero_axes(
    x: dc_array,
    axes: *const i64,
    n_axes: usize,
    keep: bool,
) -> dc_array {
    operation("dc_count_nonzero_axes", || {
        // SAFETY: the pointer rule.
        let (x, axes) = (x.get()?, unsafe { argument::list(axes, n_axes, "axes") }?);
        Ok(if keep { x.count_nonzero_axes(Keep(axes)) } else { x.count_nonzero_axes(axes) })
    })
}
