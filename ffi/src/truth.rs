//! Reductions of truth values
//!
//! An element is true unless it is zero. `keep` is as for the other reductions.

use crate::array::operations;
use crate::handle::dc_array;
use crate::reduce::along;

operations! {
    /// Whether every element is true. Without elements, it holds.
    dc_all(x: dc_array) => x.get()?.all();
    /// Whether some element is true.
    dc_any(x: dc_array) => x.get()?.any();
    /// How many elements are true, as `DC_I64`.
    dc_count_nonzero(x: dc_array) => x.get()?.count_nonzero();
    /// `dc_all` along some axes.
    unsafe dc_all_axes(x: dc_array, axes: *const i64, n_axes: usize, keep: bool) =>
        along!(x.all_axes(axes, n_axes, keep));
    /// `dc_any` along some axes.
    unsafe dc_any_axes(x: dc_array, axes: *const i64, n_axes: usize, keep: bool) =>
        along!(x.any_axes(axes, n_axes, keep));
    /// `dc_count_nonzero` along some axes.
    unsafe dc_count_nonzero_axes(x: dc_array, axes: *const i64, n_axes: usize, keep: bool) =>
        along!(x.count_nonzero_axes(axes, n_axes, keep));
}
