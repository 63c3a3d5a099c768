//! Fourier transforms
//!
//! The short forms take one axis, with `DC_NORM_BACKWARD`. In the forms for several axes, `lengths`
//! is null, or has a length for each axis to be cropped or padded with zeros to.

use dualcast::{Array, FftAxes, Norm, Result};

use crate::argument;
use crate::array::{self, dc_dtype, operation, operations};
use crate::device::dc_device;
use crate::handle::dc_array;

/// Where a transform of n points in all puts its scale, by NumPy's names.
pub type dc_fft_norm = i32;

/// The inverse transform divides by n.
pub const DC_NORM_BACKWARD: dc_fft_norm = 0;
/// Both directions divide by the square root of n.
pub const DC_NORM_ORTHO: dc_fft_norm = 1;
/// The forward transform divides by n.
pub const DC_NORM_FORWARD: dc_fft_norm = 2;

operations! {
    /// The discrete Fourier transform.
    dc_fft(x: dc_array, axis: i64) => x.get()?.fft(axis);
    /// The inverse of `dc_fft`.
    dc_ifft(x: dc_array, axis: i64) => x.get()?.ifft(axis);
    /// The transform of a real array, without the frequencies that symmetry gives: a length n becomes
    /// n / 2 + 1.
    dc_rfft(x: dc_array, axis: i64) => x.get()?.rfft(axis);
    /// The inverse of `dc_rfft`, for a real array of this `length`.
    dc_irfft(x: dc_array, length: i64, axis: i64) =>
        x.get()?.irfft(argument::length(length, "length")?, axis);
    /// `dc_fft` along several axes.
    unsafe dc_fft_axes(
        x: dc_array, axes: *const i64, n_axes: usize, lengths: *const i64, norm: dc_fft_norm
    ) => x.get()?.fft(fft_axes(axes, n_axes, lengths, norm)?);
    /// `dc_ifft` along several axes.
    unsafe dc_ifft_axes(
        x: dc_array, axes: *const i64, n_axes: usize, lengths: *const i64, norm: dc_fft_norm
    ) => x.get()?.ifft(fft_axes(axes, n_axes, lengths, norm)?);
    /// `dc_rfft` along several axes, of which the last is halved.
    unsafe dc_rfft_axes(
        x: dc_array, axes: *const i64, n_axes: usize, lengths: *const i64, norm: dc_fft_norm
    ) => x.get()?.rfft(fft_axes(axes, n_axes, lengths, norm)?);
    /// `dc_irfft` along several axes, of which the last gets `length`.
    unsafe dc_irfft_axes(
        x: dc_array, length: i64, axes: *const i64, n_axes: usize, lengths: *const i64,
        norm: dc_fft_norm
    ) =>
        x.get()?.irfft(argument::length(length, "length")?, fft_axes(axes, n_axes, lengths, norm)?);
    /// Rolls some axes so that the bin of frequency 0 lies at their centre.
    unsafe dc_fftshift(x: dc_array, axes: *const i64, n_axes: usize) =>
        x.get()?.fftshift(argument::list(axes, n_axes, "axes")?);
    /// Undoes `dc_fftshift`, from which it differs on axes of odd length.
    unsafe dc_ifftshift(x: dc_array, axes: *const i64, n_axes: usize) =>
        x.get()?.ifftshift(argument::list(axes, n_axes, "axes")?);
}

/// The frequency of each bin of `dc_fft`, for `length` samples that lie `spacing` apart.
#[unsafe(no_mangle)]
pub extern "C" fn dc_fftfreq(
    length: i64,
    spacing: f64,
    dtype: dc_dtype,
    device: dc_device,
) -> dc_array {
    operation("dc_fftfreq", || {
        Ok(Array::fftfreq(
            argument::length(length, "length")?,
            spacing,
            array::dtype(dtype)?,
            &device.get()?,
        ))
    })
}

/// The frequency of each bin of `dc_rfft`, for `length` samples that lie `spacing` apart.
#[unsafe(no_mangle)]
pub extern "C" fn dc_rfftfreq(
    length: i64,
    spacing: f64,
    dtype: dc_dtype,
    device: dc_device,
) -> dc_array {
    operation("dc_rfftfreq", || {
        Ok(Array::rfftfreq(
            argument::length(length, "length")?,
            spacing,
            array::dtype(dtype)?,
            &device.get()?,
        ))
    })
}

pub(crate) unsafe fn fft_axes(
    axes: *const i64,
    len: usize,
    lengths: *const i64,
    norm: dc_fft_norm,
) -> Result<FftAxes> {
    const NORMS: [(dc_fft_norm, Norm); 3] = [
        (DC_NORM_BACKWARD, Norm::Backward),
        (DC_NORM_ORTHO, Norm::Ortho),
        (DC_NORM_FORWARD, Norm::Forward),
    ];

    // SAFETY: the pointer rule.
    let axes = FftAxes::new(unsafe { argument::list(axes, len, "axes") }?);
    let axes = axes.norm(argument::constant(norm, &NORMS, "dc_fft_norm")?);
    if lengths.is_null() {
        return Ok(axes);
    }
    // SAFETY: the pointer rule.
    Ok(axes.lengths(unsafe { argument::lengths(lengths, len, "lengths") }?))
}
