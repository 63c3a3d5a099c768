//! Reductions and products
//!
//! With `keep`, the axes that are reduced stay with length 1, so that the result broadcasts against
//! its operand.

use crate::argument::position;
use crate::array::operations;
use crate::handle::dc_array;

/// A reduction along a list of axes, by the pointer rule.
macro_rules! along {
    ($x:ident.$method:ident($axes:ident, $len:ident, $keep:ident)) => {{
        let (x, axes) = ($x.get()?, $crate::argument::list($axes, $len, "axes")?);
        if $keep { x.$method(dualcast::Keep(axes)) } else { x.$method(axes) }
    }};
}
pub(crate) use along;

operations! {
    /// The sum of all elements. A boolean counts as 0 or 1.
    dc_sum(x: dc_array) => x.get()?.sum();
    /// The mean of all elements.
    dc_mean(x: dc_array) => x.get()?.mean();
    /// The largest element, or NaN if there is one. Ties share the slope evenly.
    dc_max(x: dc_array) => x.get()?.max();
    /// The smallest element, or NaN if there is one. Ties share the slope evenly.
    dc_min(x: dc_array) => x.get()?.min();
    /// The product of all elements, or 1 if there are none. Its derivatives are right at zeros.
    dc_prod(x: dc_array) => x.get()?.prod();
    /// The Euclidean norm of all elements, without overflow. Its slope at 0 is 0.
    dc_norm(x: dc_array) => x.get()?.norm();
    /// The variance of all n elements, with the divisor n.
    dc_var(x: dc_array) => x.get()?.var();
    /// The unbiased variance of all n elements, with the divisor n - 1.
    dc_sample_var(x: dc_array) => x.get()?.sample_var();
    /// The square root of `dc_var`.
    dc_std(x: dc_array) => x.get()?.std();
    /// The square root of `dc_sample_var`.
    dc_sample_std(x: dc_array) => x.get()?.sample_std();
    /// The logarithm of the sum of all exponentials, without overflow. An element of minus infinity is
    /// masked: it adds nothing and has slope 0.
    dc_logsumexp(x: dc_array) => x.get()?.logsumexp();
    /// The position of the first largest element along an axis, as `DC_I64`.
    dc_argmax(x: dc_array, axis: i64) => x.get()?.argmax(position(axis));
    /// The position of the first smallest element along an axis, as `DC_I64`.
    dc_argmin(x: dc_array, axis: i64) => x.get()?.argmin(position(axis));
    /// Exponentials, scaled to add up to 1 along an axis, without overflow. Minus infinity gives 0.
    dc_softmax(x: dc_array, axis: i64) => x.get()?.softmax(position(axis));
    /// The logarithm of `dc_softmax`, which stays finite where that underflows.
    dc_log_softmax(x: dc_array, axis: i64) => x.get()?.log_softmax(position(axis));
    /// The running products along an axis.
    dc_cumprod(x: dc_array, axis: i64) => x.get()?.cumprod(position(axis));
    /// The running sums along an axis.
    dc_cumsum(x: dc_array, axis: i64) => x.get()?.cumsum(position(axis));
    /// The matrix product, by NumPy's rules for vectors and for batches.
    dc_matmul(x: dc_array, other: dc_array) => x.get()?.matmul(other.get()?);
    /// `dc_sum` along some axes.
    unsafe dc_sum_axes(x: dc_array, axes: *const i64, n_axes: usize, keep: bool) =>
        along!(x.sum_axes(axes, n_axes, keep));
    /// `dc_mean` along some axes.
    unsafe dc_mean_axes(x: dc_array, axes: *const i64, n_axes: usize, keep: bool) =>
        along!(x.mean_axes(axes, n_axes, keep));
    /// `dc_max` along some axes.
    unsafe dc_max_axes(x: dc_array, axes: *const i64, n_axes: usize, keep: bool) =>
        along!(x.max_axes(axes, n_axes, keep));
    /// `dc_min` along some axes.
    unsafe dc_min_axes(x: dc_array, axes: *const i64, n_axes: usize, keep: bool) =>
        along!(x.min_axes(axes, n_axes, keep));
    /// `dc_prod` along some axes.
    unsafe dc_prod_axes(x: dc_array, axes: *const i64, n_axes: usize, keep: bool) =>
        along!(x.prod_axes(axes, n_axes, keep));
    /// `dc_norm` along some axes.
    unsafe dc_norm_axes(x: dc_array, axes: *const i64, n_axes: usize, keep: bool) =>
        along!(x.norm_axes(axes, n_axes, keep));
    /// `dc_var` along some axes.
    unsafe dc_var_axes(x: dc_array, axes: *const i64, n_axes: usize, keep: bool) =>
        along!(x.var_axes(axes, n_axes, keep));
    /// `dc_sample_var` along some axes.
    unsafe dc_sample_var_axes(x: dc_array, axes: *const i64, n_axes: usize, keep: bool) =>
        along!(x.sample_var_axes(axes, n_axes, keep));
    /// `dc_std` along some axes.
    unsafe dc_std_axes(x: dc_array, axes: *const i64, n_axes: usize, keep: bool) =>
        along!(x.std_axes(axes, n_axes, keep));
    /// `dc_sample_std` along some axes.
    unsafe dc_sample_std_axes(x: dc_array, axes: *const i64, n_axes: usize, keep: bool) =>
        along!(x.sample_std_axes(axes, n_axes, keep));
    /// `dc_logsumexp` along some axes.
    unsafe dc_logsumexp_axes(x: dc_array, axes: *const i64, n_axes: usize, keep: bool) =>
        along!(x.logsumexp_axes(axes, n_axes, keep));
}
