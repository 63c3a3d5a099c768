//! Order and search
//!
//! Sorts are stable and ascending, with NaN last. Positions are `DC_I64`. A table or a set of knots lies
//! along the last axis: one serves queries of any shape, and a batch takes its queries along theirs.
//! `dc_nonzero`, `dc_filter` and `dc_unique` wait for the length of their result, so they cannot be
//! traced.

use dualcast::Unique;

use crate::argument::{length, position};
use crate::array::{operation_many, operations};
use crate::handle::dc_array;
use crate::status::dc_status;

operations! {
    /// The elements along an axis, sorted.
    dc_sort(x: dc_array, axis: i64) => x.get()?.sort(position(axis));
    /// The positions that sort the elements along an axis.
    dc_argsort(x: dc_array, axis: i64) => x.get()?.argsort(position(axis));
    /// The median along an axis, which is dropped.
    dc_median(x: dc_array, axis: i64) => x.get()?.median(position(axis));
    /// The quantiles along an axis, which the axes of `fractions` replace. They are linear between the
    /// sorted elements, and NaN for a line that has a NaN or a fraction outside [0, 1].
    dc_quantile(x: dc_array, axis: i64, fractions: dc_array) =>
        x.get()?.quantile(position(axis), fractions.get()?);
    /// The running maxima along an axis.
    dc_cummax(x: dc_array, axis: i64) => x.get()?.cummax(position(axis));
    /// The running minima along an axis.
    dc_cummin(x: dc_array, axis: i64) => x.get()?.cummin(position(axis));
    /// For each query, the first position at which it could enter a table and leave it sorted.
    dc_searchsorted(table: dc_array, queries: dc_array) => table.get()?.searchsorted(queries.get()?);
    /// `dc_searchsorted` for the last such position.
    dc_searchsorted_right(table: dc_array, queries: dc_array) =>
        table.get()?.searchsorted_right(queries.get()?);
    /// At the points `x`, the piecewise linear function that has `values` at the ascending `knots`,
    /// and is constant beyond them.
    dc_interp(x: dc_array, knots: dc_array, values: dc_array) =>
        x.get()?.interp(knots.get()?, values.get()?);
    /// The positions of the elements that are not zero: a row for each, and a column for each axis.
    dc_nonzero(x: dc_array) => x.get()?.nonzero();
    /// The elements, or slices, where a mask over the first axes of `x` is true.
    dc_filter(x: dc_array, mask: dc_array) => x.get()?.filter(mask.get()?);
}

/// Writes 2 outputs: the `count` largest elements along an axis in descending order, and their
/// positions.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_top_k(
    x: dc_array,
    axis: i64,
    count: i64,
    outputs: *mut dc_array,
) -> dc_status {
    let both =
        || Ok(<[_; 2]>::from(x.get()?.top_k(position(axis), length(count, "count")?)).into());
    // SAFETY: the pointer rule.
    unsafe { operation_many("dc_top_k", outputs, 2, both) }
}

/// Writes 4 outputs: the distinct elements in ascending order, the row-major position at which each
/// first occurs, how often it does, and for each element of `x` its position among them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_unique(x: dc_array, outputs: *mut dc_array) -> dc_status {
    let all = || {
        let Unique { values, positions, counts, inverse, .. } = x.get()?.unique();
        Ok(vec![values, positions, counts, inverse])
    };
    // SAFETY: the pointer rule.
    unsafe { operation_many("dc_unique", outputs, 4, all) }
}
