//! Boundaries, and arrays of indices
//!
//! A function that reads beyond a `boundary` also takes the number `fill`, which only
//! `DC_BOUNDARY_FILL` reads.

use dualcast::{Array, At, Boundary, Result};

use crate::argument::{self, length, position};
use crate::array::{self, operation, operations};
use crate::handle::dc_array;
use crate::status::error;

/// How an axis goes on beyond its ends, here for the elements a b c.
pub type dc_boundary = i32;

/// It does not: an index beyond it is an error, and a negative one counts from its end. This is only
/// for `dc_at_get` and its relatives.
pub const DC_BOUNDARY_NONE: dc_boundary = 0;
/// k k | a b c | k k, where k is `fill` in the array's type. What is written there is dropped.
pub const DC_BOUNDARY_FILL: dc_boundary = 1;
/// a a | a b c | c c
pub const DC_BOUNDARY_CLAMP: dc_boundary = 2;
/// b c | a b c | a b
pub const DC_BOUNDARY_WRAP: dc_boundary = 3;
/// c b | a b c | b a
pub const DC_BOUNDARY_REFLECT: dc_boundary = 4;
/// b a | a b c | c b
pub const DC_BOUNDARY_SYMMETRIC: dc_boundary = 5;

/// What an update makes of an element and the values for its position.
pub type dc_update = i32;

/// The last value in row-major order, on every device. What is overwritten gets no slope.
pub const DC_UPDATE_SET: dc_update = 0;
/// Their sum; on a GPU, in an order that may vary.
pub const DC_UPDATE_ADD: dc_update = 1;
/// The largest, or NaN if there is one. Ties share the slope evenly.
pub const DC_UPDATE_MAX: dc_update = 2;
/// The smallest, or NaN if there is one. Ties share the slope evenly.
pub const DC_UPDATE_MIN: dc_update = 3;

/// The elements that NumPy writes x[i, j] if `axis` is 0, and x[:, i, j] if it is 1. There is a
/// `DC_I64` array of `indices` for each axis from `axis` on. Those broadcast together, and their
/// shape replaces the axes that they index.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_at_get(
    x: dc_array,
    axis: i64,
    indices: *const dc_array,
    n_indices: usize,
    boundary: dc_boundary,
    fill: f64,
) -> dc_array {
    operation("dc_at_get", || {
        // SAFETY: the pointer rule.
        let indices = unsafe { array::list(indices, n_indices, "indices") }?;
        Ok(bounded(x.get()?.at(position(axis), indices), boundary, fill)?.get())
    })
}

/// A copy of `x` in which `values` update the elements that `dc_at_get` would read, to whose shape
/// they broadcast.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_at_update(
    x: dc_array,
    axis: i64,
    indices: *const dc_array,
    n_indices: usize,
    boundary: dc_boundary,
    update: dc_update,
    values: dc_array,
) -> dc_array {
    operation("dc_at_update", || {
        // SAFETY: the pointer rule.
        let indices = unsafe { array::list(indices, n_indices, "indices") }?;
        updated(x.get()?.at(position(axis), indices), boundary, update, values)
    })
}

operations! {
    /// `dc_gather` with a boundary.
    dc_at_along_get(x: dc_array, axis: i64, indices: dc_array, boundary: dc_boundary, fill: f64) =>
        bounded(x.get()?.at_along(position(axis), indices.get()?), boundary, fill)?.get();
    /// A copy of `x` in which `values` update the elements that `dc_at_along_get` would read.
    dc_at_along_update(
        x: dc_array,
        axis: i64,
        indices: dc_array,
        boundary: dc_boundary,
        update: dc_update,
        values: dc_array
    ) => updated(x.get()?.at_along(position(axis), indices.get()?), boundary, update, values)?;
    /// The sums of the slices along an axis that have the same one of the `DC_I64` `ids`, which are
    /// in any order and below `segments`. In the result that axis has length `segments`.
    dc_segment_sum(x: dc_array, axis: i64, ids: dc_array, segments: i64) =>
        x.get()?.segment_sum(position(axis), ids.get()?, length(segments, "segments")?);
    /// The windows of `len` slices along an axis that start `step` apart. That axis then counts the
    /// windows, and a new last one runs along each.
    dc_windows(x: dc_array, axis: i64, len: i64, step: i64) =>
        x.get()?.windows(position(axis), length(len, "len")?, length(step, "step")?);
    /// Lengthens an axis by the `before` and `after` elements that `boundary` puts beyond its ends.
    dc_pad_with(
        x: dc_array,
        axis: i64,
        before: i64,
        after: i64,
        boundary: dc_boundary,
        fill: f64
    ) => {
        x.get()?.pad_with(
            position(axis),
            length(before, "before")?,
            length(after, "after")?,
            required(boundary, fill)?,
        )
    };
    /// The grid `x` at `points`, linear along each axis between its nodes. `points` have shape
    /// [.., count, d], and hold positions along the last d axes of `x`, on which node i lies at i.
    /// The axes before those broadcast, and the result has shape [.., count].
    dc_sample_linear(x: dc_array, points: dc_array, boundary: dc_boundary, fill: f64) =>
        x.get()?.sample_linear(points.get()?, required(boundary, fill)?);
}

fn optional(boundary: dc_boundary, fill: f64) -> Result<Option<Boundary>> {
    let known = [
        (DC_BOUNDARY_NONE, None),
        (DC_BOUNDARY_FILL, Some(Boundary::Fill(fill))),
        (DC_BOUNDARY_CLAMP, Some(Boundary::Clamp)),
        (DC_BOUNDARY_WRAP, Some(Boundary::Wrap)),
        (DC_BOUNDARY_REFLECT, Some(Boundary::Reflect)),
        (DC_BOUNDARY_SYMMETRIC, Some(Boundary::Symmetric)),
    ];
    argument::constant(boundary, &known, "dc_boundary")
}

pub(crate) fn required(boundary: dc_boundary, fill: f64) -> Result<Boundary> {
    optional(boundary, fill)?
        .ok_or_else(|| error!(Argument, "needs a boundary other than DC_BOUNDARY_NONE"))
}

fn bounded(at: At, boundary: dc_boundary, fill: f64) -> Result<At> {
    Ok(optional(boundary, fill)?.into_iter().fold(at, At::boundary))
}

fn updated(at: At, boundary: dc_boundary, update: dc_update, values: dc_array) -> Result<Array> {
    type Method = fn(&At, Array) -> Array;
    const UPDATES: [(dc_update, Method); 4] = [
        (DC_UPDATE_SET, At::set),
        (DC_UPDATE_ADD, At::add),
        (DC_UPDATE_MAX, At::max),
        (DC_UPDATE_MIN, At::min),
    ];
    let method = argument::constant(update, &UPDATES, "dc_update")?;
    Ok(method(&bounded(at, boundary, 0.0)?, values.get()?))
}
