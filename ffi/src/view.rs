//! Shapes and axes

use dualcast::Array;

use crate::argument::{self, length, position};
use crate::array::{self, operation, operation_many, operations};
use crate::handle::dc_array;
use crate::status::{dc_status, ensure};

operations! {
    /// The same elements in another shape, in which one length may be -1 for whatever fits.
    unsafe dc_reshape(x: dc_array, shape: *const i64, rank: usize) =>
        x.get()?.reshape(argument::list(shape, rank, "shape")?);
    /// The elements as one vector.
    dc_flatten(x: dc_array) => x.get()?.flatten();
    /// Inserts an axis of length 1, which is the result's `axis`.
    dc_unsqueeze(x: dc_array, axis: i64) => x.get()?.unsqueeze(position(axis));
    /// Removes an axis of length 1.
    dc_squeeze(x: dc_array, axis: i64) => x.get()?.squeeze(position(axis));
    /// Exchanges two axes.
    dc_swap_axes(x: dc_array, first: i64, second: i64) =>
        x.get()?.swap_axes(position(first), position(second));
    /// Exchanges the last two axes, without conjugating.
    dc_transpose(x: dc_array) => x.get()?.transpose();
    /// The same values, as a constant to every transform that differentiates.
    dc_stop_gradient(x: dc_array) => x.get()?.stop_gradient();
    /// Moves each element `shift` places up an axis. Those that leave one end enter at the other.
    dc_roll(x: dc_array, axis: i64, shift: i64) => x.get()?.roll(position(axis), position(shift));
    /// Reorders all axes: the result's axis i is `axes[i]` of `x`.
    unsafe dc_permute(x: dc_array, axes: *const i64, n_axes: usize) =>
        x.get()?.permute(argument::list(axes, n_axes, "axes")?);
    /// Repeats `x` to fill a shape that it broadcasts to.
    unsafe dc_broadcast_to(x: dc_array, shape: *const i64, rank: usize) =>
        x.get()?.broadcast_to(argument::lengths(shape, rank, "shape")?);
    /// Reverses the order of the elements along some axes.
    unsafe dc_flip(x: dc_array, axes: *const i64, n_axes: usize) =>
        x.get()?.flip(argument::list(axes, n_axes, "axes")?);
}

/// Lengthens an axis by `before` and `after` copies of the 0-d array `value`.
#[unsafe(no_mangle)]
pub extern "C" fn dc_pad(
    x: dc_array,
    axis: i64,
    before: i64,
    after: i64,
    value: dc_array,
) -> dc_array {
    operation("dc_pad", || {
        let (before, after) = (length(before, "before")?, length(after, "after")?);
        Ok(x.get()?.pad(position(axis), before, after, value.get()?))
    })
}

operations! {
    /// Joins arrays along an axis, the only one in whose length they may differ.
    unsafe dc_concat(arrays: *const dc_array, n_arrays: usize, axis: i64) =>
        Array::concat(&array::list(arrays, n_arrays, "arrays")?, position(axis));
    /// Joins arrays of one shape along a new axis, which is the result's `axis`.
    unsafe dc_stack(arrays: *const dc_array, n_arrays: usize, axis: i64) =>
        Array::stack(&array::list(arrays, n_arrays, "arrays")?, position(axis));
}

/// Cuts an axis into `n_outputs` parts. `lengths` has a length for each, or is null for equal ones.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_split(
    x: dc_array,
    axis: i64,
    lengths: *const i64,
    outputs: *mut dc_array,
    n_outputs: usize,
) -> dc_status {
    let parts = || {
        let (x, axis) = (x.get()?, position(axis));
        if !lengths.is_null() {
            // SAFETY: the pointer rule.
            return x
                .split_lengths(axis, unsafe { argument::lengths(lengths, n_outputs, "lengths") }?);
        }
        let shape = x.shape()?;
        let place =
            if axis < 0 { shape.len().checked_add_signed(axis) } else { Some(axis as usize) };
        // An axis that is out of range is left for `split_lengths` to refuse.
        let total = place.and_then(|place| shape.get(place)).map_or(0, |&total| total);
        let is_even = total.checked_rem(n_outputs) == Some(0);
        ensure!(is_even, Shape, "cannot cut a length of {total} into {n_outputs} equal parts");
        x.split_lengths(axis, vec![total / n_outputs; n_outputs])
    };
    // SAFETY: the pointer rule.
    unsafe { operation_many("dc_split", outputs, n_outputs, parts) }
}

operations! {
    /// The numbers of some arrays as one real vector: each array in row-major order, and each complex
    /// number as its two parts. Integer and boolean arrays are left out.
    unsafe dc_ravel(arrays: *const dc_array, n_arrays: usize) =>
        dualcast::ravel(&array::list(arrays, n_arrays, "arrays")?)?.0;
}

/// Undoes `dc_ravel`: writes `n_arrays` outputs like `arrays`, with the numbers of `vector`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_unravel(
    vector: dc_array,
    arrays: *const dc_array,
    n_arrays: usize,
    outputs: *mut dc_array,
) -> dc_status {
    // SAFETY: the pointer rule.
    unsafe {
        operation_many("dc_unravel", outputs, n_arrays, || {
            dualcast::ravel(&array::list(arrays, n_arrays, "arrays")?)?.1.call(&vector.get()?)
        })
    }
}
