//! Gamma, beta and Poisson draws
//!
//! Parameters broadcast to the shape of the draw. Gamma and beta draws are `DC_F32` or `DC_F64`, are
//! NaN where a parameter is negative, and are differentiable in their parameters.

use crate::argument;
use crate::array::{self, dc_dtype, operation};
use crate::device::dc_device;
use crate::handle::dc_array;
use crate::random;

/// Gamma numbers of scale 1 and mean `a`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_random_gamma(
    key: dc_array,
    a: dc_array,
    shape: *const i64,
    rank: usize,
    dtype: dc_dtype,
    device: dc_device,
) -> dc_array {
    operation("dc_random_gamma", || {
        // SAFETY: the pointer rule.
        let shape = unsafe { argument::lengths(shape, rank, "shape") }?;
        Ok(random::key(key)?.gamma(a.get()?, shape, array::dtype(dtype)?, &device.get()?))
    })
}

/// The logarithms of the draws of `dc_random_gamma`, found without underflow.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_random_log_gamma(
    key: dc_array,
    a: dc_array,
    shape: *const i64,
    rank: usize,
    dtype: dc_dtype,
    device: dc_device,
) -> dc_array {
    operation("dc_random_log_gamma", || {
        // SAFETY: the pointer rule.
        let shape = unsafe { argument::lengths(shape, rank, "shape") }?;
        Ok(random::key(key)?.log_gamma(a.get()?, shape, array::dtype(dtype)?, &device.get()?))
    })
}

/// Beta numbers of mean `a / (a + b)`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_random_beta(
    key: dc_array,
    a: dc_array,
    b: dc_array,
    shape: *const i64,
    rank: usize,
    dtype: dc_dtype,
    device: dc_device,
) -> dc_array {
    operation("dc_random_beta", || {
        // SAFETY: the pointer rule.
        let shape = unsafe { argument::lengths(shape, rank, "shape") }?;
        Ok(random::key(key)?.beta(a.get()?, b.get()?, shape, array::dtype(dtype)?, &device.get()?))
    })
}

/// `DC_I64` Poisson counts of mean `rate`, or -1 where that is negative, NaN, or at least 9e18.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_random_poisson(
    key: dc_array,
    rate: dc_array,
    shape: *const i64,
    rank: usize,
    device: dc_device,
) -> dc_array {
    operation("dc_random_poisson", || {
        // SAFETY: the pointer rule.
        let shape = unsafe { argument::lengths(shape, rank, "shape") }?;
        Ok(random::key(key)?.poisson(rate.get()?, shape, &device.get()?))
    })
}
