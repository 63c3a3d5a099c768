//! Convolution and pooling
//!
//! An array has the shape [..., lengths..., channels], with `n_axes` of those lengths: 1, 2 or 3. A
//! weight has PyTorch's shape. Each list has one number for each of those axes. `stride`, `padding` and
//! `dilation` may be null, for 1 (in a pooling, the window), 0 and 1.

use dualcast::Result;
use dualcast::nn::{self, Resampling, Sliding};

use crate::argument;
use crate::array::operation;
use crate::handle::dc_array;

/// # Safety
/// The pointer rule, for each list that is not null.
unsafe fn sliding([stride, padding, dilation]: [*const i64; 3], len: usize) -> Result<Sliding> {
    type Setter = fn(Sliding, Vec<i64>) -> Sliding;
    let all: [(_, _, Setter); 3] = [
        (stride, "stride", Sliding::stride),
        (padding, "padding", Sliding::padding),
        (dilation, "dilation", Sliding::dilation),
    ];
    let mut given = all.into_iter().filter(|(list, ..)| !list.is_null());
    given.try_fold(Sliding::default(), |sliding, (list, name, set)| {
        // SAFETY: the caller's promise.
        Ok(set(sliding, unsafe { argument::list(list, len, name) }?))
    })
}

/// Slides `weight`, of shape [outputs, inputs / `groups`, sizes...], over `x` without flipping it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_conv(
    x: dc_array,
    weight: dc_array,
    stride: *const i64,
    padding: *const i64,
    dilation: *const i64,
    n_axes: usize,
    groups: i64,
) -> dc_array {
    operation("dc_conv", || {
        // SAFETY: the pointer rule.
        let sliding = unsafe { sliding([stride, padding, dilation], n_axes) }?;
        Ok(nn::conv(
            &x.get()?,
            &weight.get()?,
            &sliding.groups(argument::length(groups, "groups")?),
        ))
    })
}

/// The transpose of `dc_conv` with the same weight and options, from arrays that have these `lengths`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_conv_transpose(
    x: dc_array,
    weight: dc_array,
    lengths: *const i64,
    stride: *const i64,
    padding: *const i64,
    dilation: *const i64,
    n_axes: usize,
    groups: i64,
) -> dc_array {
    operation("dc_conv_transpose", || {
        // SAFETY: the pointer rule.
        let (sliding, lengths) = unsafe {
            (
                sliding([stride, padding, dilation], n_axes)?,
                argument::lengths(lengths, n_axes, "lengths")?,
            )
        };
        let sliding = sliding.groups(argument::length(groups, "groups")?);
        Ok(nn::conv_transpose(&x.get()?, &weight.get()?, lengths, &sliding))
    })
}

/// # Safety
/// As for [`sliding`], and the pointer rule for `sizes`.
unsafe fn window(
    sizes: *const i64,
    lists: [*const i64; 3],
    len: usize,
    overhangs: bool,
) -> Result<(Vec<usize>, Sliding)> {
    // SAFETY: the caller's promise.
    let (sliding, sizes) =
        unsafe { (sliding(lists, len)?, argument::lengths(sizes, len, "sizes")?) };
    Ok((sizes, if overhangs { sliding.overhanging() } else { sliding }))
}

/// The largest element in each window of these `sizes`. If it `overhangs`, a last window may reach beyond
/// the end, as with PyTorch's `ceil_mode`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_max_pool(
    x: dc_array,
    sizes: *const i64,
    stride: *const i64,
    padding: *const i64,
    dilation: *const i64,
    n_axes: usize,
    overhangs: bool,
) -> dc_array {
    operation("dc_max_pool", || {
        // SAFETY: the pointer rule.
        let (sizes, sliding) =
            unsafe { window(sizes, [stride, padding, dilation], n_axes, overhangs) }?;
        Ok(nn::max_pool(&x.get()?, sizes, &sliding))
    })
}

/// `dc_max_pool` for the mean, in which padding does not count.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_mean_pool(
    x: dc_array,
    sizes: *const i64,
    stride: *const i64,
    padding: *const i64,
    dilation: *const i64,
    n_axes: usize,
    overhangs: bool,
) -> dc_array {
    operation("dc_mean_pool", || {
        // SAFETY: the pointer rule.
        let (sizes, sliding) =
            unsafe { window(sizes, [stride, padding, dilation], n_axes, overhangs) }?;
        Ok(nn::mean_pool(&x.get()?, sizes, &sliding))
    })
}

/// How `dc_resize` finds a value between positions.
pub type dc_resampling = i32;

/// From the nearest position.
pub const DC_RESAMPLING_NEAREST: dc_resampling = 0;
/// By linear interpolation.
pub const DC_RESAMPLING_LINEAR: dc_resampling = 1;

/// Stretches `x` to these `lengths`. The outer edges of the first and last cells stay in place.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_resize(
    x: dc_array,
    lengths: *const i64,
    n_axes: usize,
    resampling: dc_resampling,
) -> dc_array {
    operation("dc_resize", || {
        // SAFETY: the pointer rule.
        let lengths = unsafe { argument::lengths(lengths, n_axes, "lengths") }?;
        let known = [
            (DC_RESAMPLING_NEAREST, Resampling::Nearest),
            (DC_RESAMPLING_LINEAR, Resampling::Linear),
        ];
        Ok(nn::resize(&x.get()?, lengths, argument::constant(resampling, &known, "dc_resampling")?))
    })
}
