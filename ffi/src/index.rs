//! Slices and indices
//!
//! Negative positions count from the end. A position beyond its axis is an error, not clipped. One
//! in an array of indices is found only when the work runs.

use dualcast::{Result, Slice};

use crate::argument::{self, position};
use crate::array::{self, dc_dtype, operations};
use crate::handle::dc_array;

/// Every `step`-th position from `start` up to `end`, without `end`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct dc_range {
    /// The lowest position.
    pub start: i64,
    /// One past the highest position, or `DC_END`.
    pub end: i64,
    /// Not 0. A negative step goes down from the highest position.
    pub step: i64,
}

/// The `end` of a range that goes to the end of its axis.
pub const DC_END: i64 = 0x7fff_ffff_ffff_ffff;

operations! {
    /// A range of each of the first `n_ranges` axes, and all of the others.
    unsafe dc_slice(x: dc_array, ranges: *const dc_range, n_ranges: usize) =>
        x.get()?.slice(&slices(ranges, n_ranges)?[..]);
    /// A range of one axis.
    dc_slice_axis(x: dc_array, axis: i64, range: dc_range) =>
        x.get()?.slice_axis(position(axis), range);
    /// One position on an axis, which is dropped.
    dc_at(x: dc_array, axis: i64, index: i64) =>
        x.get()?.slice_axis(position(axis), position(index));
    /// The elements at `DC_I64` `indices` along an axis, as by NumPy's `take_along_axis`.
    dc_gather(x: dc_array, axis: i64, indices: dc_array) =>
        x.get()?.gather(position(axis), indices.get()?);
    /// The slices along an axis that `DC_I64` `indices` name, as by NumPy's `take`. The axes of
    /// `indices` replace that axis.
    dc_take(x: dc_array, axis: i64, indices: dc_array) =>
        x.get()?.take(position(axis), indices.get()?);
    /// A copy of `x` with `values` broadcast into the part that `dc_slice` would take.
    unsafe dc_set_slice(x: dc_array, ranges: *const dc_range, n_ranges: usize, values: dc_array) =>
        x.get()?.set_slice(&slices(ranges, n_ranges)?[..], values.get()?);
    /// `dc_set_slice` that adds to what is there.
    unsafe dc_add_slice(x: dc_array, ranges: *const dc_range, n_ranges: usize, values: dc_array) =>
        x.get()?.add_slice(&slices(ranges, n_ranges)?[..], values.get()?);
    /// The `len` slices along an axis from `start` on. That is one `DC_I64` which may be known only
    /// when the work runs, such as a loop's counter. A window that is not within the axis is an error,
    /// and a negative `start` is never within it.
    dc_slice_at(x: dc_array, axis: i64, start: dc_array, len: i64) =>
        x.get()?.slice_at(position(axis), start.get()?, argument::length(len, "len")?);
    /// A copy of `x` in which `values` replace the window that `dc_slice_at` would read. Their length
    /// along the axis is the window's, and their other axes broadcast. If they have fewer axes than
    /// `x`, they are one slice. A loop that carries `x` updates it in place.
    dc_set_slice_at(x: dc_array, axis: i64, start: dc_array, values: dc_array) =>
        x.get()?.set_slice_at(position(axis), start.get()?, values.get()?);
    /// A copy of `x` with `updates` added where `dc_gather` would read. Updates to one position add up;
    /// on a GPU, in an order that may vary.
    dc_scatter_add(x: dc_array, axis: i64, indices: dc_array, updates: dc_array) =>
        x.get()?.scatter_add(position(axis), indices.get()?, updates.get()?);
    /// For each `DC_I64` class in `x`, a vector of length `classes` with 1 at that class and 0 elsewhere,
    /// along a new last axis.
    dc_one_hot(x: dc_array, classes: i64, dtype: dc_dtype) =>
        x.get()?.one_hot(argument::length(classes, "classes")?, array::dtype(dtype)?);
}

unsafe fn slices(ranges: *const dc_range, len: usize) -> Result<Vec<Slice>> {
    // SAFETY: the pointer rule.
    Ok(unsafe { argument::list(ranges, len, "ranges") }?.into_iter().map(Slice::from).collect())
}

impl From<dc_range> for Slice {
    fn from(dc_range { start, end, step }: dc_range) -> Self {
        let range = if end == DC_END { Self::from(start..) } else { Self::from(start..end) };
        Self::step(range, position(step))
    }
}
