//! Contractions

use std::ffi::c_char;

use dualcast::Array;

use crate::argument::{self, position};
use crate::array::{self, operation, operations};
use crate::handle::dc_array;

/// A sum of products in Einstein's notation, such as "ij,jk->ik", as by NumPy's `einsum`. It takes
/// "...", repeated labels and an implicit result, and chooses the order of the products.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_einsum(
    subscripts: *const c_char,
    operands: *const dc_array,
    n_operands: usize,
) -> dc_array {
    operation("dc_einsum", || {
        // SAFETY: the pointer rule.
        let subscripts = unsafe { argument::text(subscripts, "subscripts") }?;
        // SAFETY: the pointer rule.
        let operands = unsafe { array::list(operands, n_operands, "operands") }?;
        Ok(Array::einsum(&subscripts, operands))
    })
}

/// The sum of products over `axes` of `x` and `other_axes`, which pair up. The result has the
/// remaining axes of `x`, and then those of `other`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_tensordot(
    x: dc_array,
    other: dc_array,
    axes: *const i64,
    n_axes: usize,
    other_axes: *const i64,
    n_other_axes: usize,
) -> dc_array {
    operation("dc_tensordot", || {
        // SAFETY: the pointer rule.
        let axes = unsafe { argument::list(axes, n_axes, "axes") }?;
        // SAFETY: the pointer rule.
        let other_axes = unsafe { argument::list(other_axes, n_other_axes, "other_axes") }?;
        Ok(x.get()?.tensordot(other.get()?, axes, other_axes))
    })
}

operations! {
    /// The inner products of the vectors along an axis of each array. `x` is conjugated.
    dc_vecdot(x: dc_array, other: dc_array, axis: i64) =>
        x.get()?.vecdot(other.get()?, position(axis));
    /// The outer products of the vectors along the last axes. Leading axes broadcast.
    dc_outer(x: dc_array, other: dc_array) => x.get()?.outer(other.get()?);
    /// The cross products of the vectors of length 3 along an axis of each array.
    dc_cross(x: dc_array, other: dc_array, axis: i64) =>
        x.get()?.cross(other.get()?, position(axis));
    /// The sum of each matrix's diagonal that lies `offset` places above the main one.
    dc_trace(x: dc_array, offset: i64) => x.get()?.trace(position(offset));
}
