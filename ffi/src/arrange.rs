//! Repeats, grids and differences

use dualcast::{Array, MeshIndexing};

use crate::argument::{self, length, position};
use crate::array::{self, operation, operation_many, operations};
use crate::handle::dc_array;
use crate::status::{dc_status, ensure};

/// Along which axes of a grid its vectors run, by NumPy's names.
pub type dc_mesh_indexing = i32;

/// Each vector runs along the axis of its own number.
pub const DC_MESH_INDEXING_IJ: dc_mesh_indexing = 0;
/// The first two change places.
pub const DC_MESH_INDEXING_XY: dc_mesh_indexing = 1;

operations! {
    /// `value`, converted to the type of `x` and repeated to fill its shape on its device.
    dc_full_like(x: dc_array, value: dc_array) => x.get()?.full_like(value.get()?);
    /// The differences x[i + 1] - x[i] along an axis, taken `order` times. For a mask, they say
    /// where neighbours differ.
    dc_diff(x: dc_array, axis: i64, order: i64) =>
        x.get()?.diff(position(axis), length(order, "order")?);
    /// Copies of `x` side by side, `counts` of them along its last axes. More counts than axes add
    /// leading axes.
    unsafe dc_tile(x: dc_array, counts: *const i64, n_counts: usize) =>
        x.get()?.tile(argument::list(counts, n_counts, "counts")?);
    /// Each slice along an axis several times in a row, by one count for all slices or one for each.
    unsafe dc_repeat(x: dc_array, axis: i64, counts: *const i64, n_counts: usize) =>
        x.get()?.repeat(position(axis), argument::list(counts, n_counts, "counts")?);
}

/// Moves some axes to as many `places`. The other axes keep their order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_move_axes(
    x: dc_array,
    axes: *const i64,
    n_axes: usize,
    places: *const i64,
    n_places: usize,
) -> dc_array {
    operation("dc_move_axes", || {
        // SAFETY: the pointer rule.
        let axes = unsafe { argument::list(axes, n_axes, "axes") }?;
        // SAFETY: the pointer rule.
        let places = unsafe { argument::list(places, n_places, "places") }?;
        Ok(x.get()?.move_axes(axes, places))
    })
}

/// Undoes `dc_stack`: writes the slices along an axis, whose length is `n_outputs`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_unstack(
    x: dc_array,
    axis: i64,
    outputs: *mut dc_array,
    n_outputs: usize,
) -> dc_status {
    let slices = || {
        let slices = x.get()?.unstack(position(axis))?;
        let len = slices.len();
        ensure!(
            len == n_outputs,
            Shape,
            "axis {axis} has {len} slices, but `n_outputs` is {n_outputs}"
        );
        Ok(slices)
    };
    // SAFETY: the pointer rule.
    unsafe { operation_many("dc_unstack", outputs, n_outputs, slices) }
}

/// Writes `n_vectors` outputs: each vector, repeated along the axes of the others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_meshgrid(
    vectors: *const dc_array,
    n_vectors: usize,
    indexing: dc_mesh_indexing,
    outputs: *mut dc_array,
) -> dc_status {
    const KNOWN: [(dc_mesh_indexing, MeshIndexing); 2] =
        [(DC_MESH_INDEXING_IJ, MeshIndexing::Ij), (DC_MESH_INDEXING_XY, MeshIndexing::Xy)];
    // SAFETY: the pointer rule.
    unsafe {
        operation_many("dc_meshgrid", outputs, n_vectors, || {
            let indexing = argument::constant(indexing, &KNOWN, "dc_mesh_indexing")?;
            Ok(Array::meshgrid(array::list(vectors, n_vectors, "vectors")?, indexing))
        })
    }
}

/// Writes `n_arrays` outputs: each array, repeated to fill the shape that they all broadcast to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_broadcast_arrays(
    arrays: *const dc_array,
    n_arrays: usize,
    outputs: *mut dc_array,
) -> dc_status {
    // SAFETY: the pointer rule.
    unsafe {
        operation_many("dc_broadcast_arrays", outputs, n_arrays, || {
            Ok(Array::broadcast_arrays(array::list(arrays, n_arrays, "arrays")?))
        })
    }
}
