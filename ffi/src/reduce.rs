//! Reductions and products
//!
//! With `keep`, the axes that are reduced stay with length 1, so that the result broadcasts against
//! its operand.

use dualcast::Keep;

use crate::argument::{self, position};
use crate::array::{operation, operations};
use crate::handle::dc_array;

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
}

/// `dc_sum` along some axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_sum_axes(
    x: dc_array,
    axes: *const i64,
    n_axes: usize,
    keep: bool,
) -> dc_array {
    operation("dc_sum_axes", || {
        // SAFETY: the pointer rule.
        let (x, axes) = (x.get()?, unsafe { argument::list(axes, n_axes, "axes") }?);
        Ok(if keep { x.sum_axes(Keep(axes)) } else { x.sum_axes(axes) })
    })
}

/// `dc_mean` along some axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_mean_axes(
    x: dc_array,
    axes: *const i64,
    n_axes: usize,
    keep: bool,
) -> dc_array {
    operation("dc_mean_axes", || {
        // SAFETY: the pointer rule.
        let (x, axes) = (x.get()?, unsafe { argument::list(axes, n_axes, "axes") }?);
        Ok(if keep { x.mean_axes(Keep(axes)) } else { x.mean_axes(axes) })
    })
}

/// `dc_max` along some axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_max_axes(
    x: dc_array,
    axes: *const i64,
    n_axes: usize,
    keep: bool,
) -> dc_array {
    operation("dc_max_axes", || {
        // SAFETY: the pointer rule.
        let (x, axes) = (x.get()?, unsafe { argument::list(axes, n_axes, "axes") }?);
        Ok(if keep { x.max_axes(Keep(axes)) } else { x.max_axes(axes) })
    })
}

/// `dc_min` along some axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_min_axes(
    x: dc_array,
    axes: *const i64,
    n_axes: usize,
    keep: bool,
) -> dc_array {
    operation("dc_min_axes", || {
        // SAFETY: the pointer rule.
        let (x, axes) = (x.get()?, unsafe { argument::list(axes, n_axes, "axes") }?);
        Ok(if keep { x.min_axes(Keep(axes)) } else { x.min_axes(axes) })
    })
}

/// `dc_prod` along some axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_prod_axes(
    x: dc_array,
    axes: *const i64,
    n_axes: usize,
    keep: bool,
) -> dc_array {
    operation("dc_prod_axes", || {
        // SAFETY: the pointer rule.
        let (x, axes) = (x.get()?, unsafe { argument::list(axes, n_axes, "axes") }?);
        Ok(if keep { x.prod_axes(Keep(axes)) } else { x.prod_axes(axes) })
    })
}

/// `dc_norm` along some axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_norm_axes(
    x: dc_array,
    axes: *const i64,
    n_axes: usize,
    keep: bool,
) -> dc_array {
    operation("dc_norm_axes", || {
        // SAFETY: the pointer rule.
        let (x, axes) = (x.get()?, unsafe { argument::list(axes, n_axes, "axes") }?);
        Ok(if keep { x.norm_axes(Keep(axes)) } else { x.norm_axes(axes) })
    })
}

/// `dc_var` along some axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_var_axes(
    x: dc_array,
    axes: *const i64,
    n_axes: usize,
    keep: bool,
) -> dc_array {
    operation("dc_var_axes", || {
        // SAFETY: the pointer rule.
        let (x, axes) = (x.get()?, unsafe { argument::list(axes, n_axes, "axes") }?);
        Ok(if keep { x.var_axes(Keep(axes)) } else { x.var_axes(axes) })
    })
}

/// `dc_sample_var` along some axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_sample_var_axes(
    x: dc_array,
    axes: *const i64,
    n_axes: usize,
    keep: bool,
) -> dc_array {
    operation("dc_sample_var_axes", || {
        // SAFETY: the pointer rule.
        let (x, axes) = (x.get()?, unsafe { argument::list(axes, n_axes, "axes") }?);
        Ok(if keep { x.sample_var_axes(Keep(axes)) } else { x.sample_var_axes(axes) })
    })
}

/// `dc_std` along some axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_std_axes(
    x: dc_array,
    axes: *const i64,
    n_axes: usize,
    keep: bool,
) -> dc_array {
    operation("dc_std_axes", || {
        // SAFETY: the pointer rule.
        let (x, axes) = (x.get()?, unsafe { argument::list(axes, n_axes, "axes") }?);
        Ok(if keep { x.std_axes(Keep(axes)) } else { x.std_axes(axes) })
    })
}

/// `dc_sample_std` along some axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_sample_std_axes(
    x: dc_array,
    axes: *const i64,
    n_axes: usize,
    keep: bool,
) -> dc_array {
    operation("dc_sample_std_axes", || {
        // SAFETY: the pointer rule.
        let (x, axes) = (x.get()?, unsafe { argument::list(axes, n_axes, "axes") }?);
        Ok(if keep { x.sample_std_axes(Keep(axes)) } else { x.sample_std_axes(axes) })
    })
}

/// `dc_logsumexp` along some axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_logsumexp_axes(
    x: dc_array,
    axes: *const i64,
    n_axes: usize,
    keep: bool,
) -> dc_array {
    operation("dc_logsumexp_axes", || {
        // SAFETY: the pointer rule.
        let (x, axes) = (x.get()?, unsafe { argument::list(axes, n_axes, "axes") }?);
        Ok(if keep { x.logsumexp_axes(Keep(axes)) } else { x.logsumexp_axes(axes) })
    })
}
