//! Constructors

use dualcast::Array;

use crate::argument;
use crate::array::{self, dc_dtype, operation, operations};
use crate::device::dc_device;
use crate::handle::dc_array;

/// An array of zeros.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_zeros(
    shape: *const i64,
    rank: usize,
    dtype: dc_dtype,
    device: dc_device,
) -> dc_array {
    operation("dc_zeros", || {
        // SAFETY: the pointer rule.
        let shape = unsafe { argument::lengths(shape, rank, "shape") }?;
        Ok(Array::zeros(shape, array::dtype(dtype)?, &device.get()?))
    })
}

operations! {
    /// An array of ones.
    unsafe dc_ones(shape: *const i64, rank: usize, dtype: dc_dtype, device: dc_device) =>
        Array::ones(argument::lengths(shape, rank, "shape")?, array::dtype(dtype)?, &device.get()?);
}

/// `value`, converted to `dtype` and repeated to fill a shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_full(
    shape: *const i64,
    rank: usize,
    value: dc_array,
    dtype: dc_dtype,
    device: dc_device,
) -> dc_array {
    operation("dc_full", || {
        // SAFETY: the pointer rule.
        let shape = unsafe { argument::lengths(shape, rank, "shape") }?;
        Ok(Array::full(shape, value.get()?, array::dtype(dtype)?, &device.get()?))
    })
}

operations! {
    /// Zeros with the shape, type and device of `x`.
    dc_zeros_like(x: dc_array) => x.get()?.zeros_like();
    /// Ones with the shape, type and device of `x`.
    dc_ones_like(x: dc_array) => x.get()?.ones_like();
    /// The vector 0, 1, ..., `length` - 1.
    dc_arange(length: i64, dtype: dc_dtype, device: dc_device) =>
        Array::arange(argument::length(length, "length")?, array::dtype(dtype)?, &device.get()?);
}

/// `length` evenly spaced numbers from `start` to `end`, with both ends.
#[unsafe(no_mangle)]
pub extern "C" fn dc_linspace(
    start: f64,
    end: f64,
    length: i64,
    dtype: dc_dtype,
    device: dc_device,
) -> dc_array {
    operation("dc_linspace", || {
        Ok(Array::linspace(
            start,
            end,
            argument::length(length, "length")?,
            array::dtype(dtype)?,
            &device.get()?,
        ))
    })
}

operations! {
    /// The identity matrix with `length` rows.
    dc_eye(length: i64, dtype: dc_dtype, device: dc_device) =>
        Array::eye(argument::length(length, "length")?, array::dtype(dtype)?, &device.get()?);
}
