//! Transforms built on the FFT
//!
//! `lengths` and `norm` are as for `dc_fft_axes`.

use dualcast::{ConvolveMode, DctKind, Result, Stft};

use crate::argument::{self, length};
use crate::array::{operation, operations};
use crate::at::{self, dc_boundary};
use crate::fft::{dc_fft_norm, fft_axes};
use crate::handle::dc_array;

/// Which part of a convolution of n elements with m to keep.
pub type dc_convolve_mode = i32;

/// All n + m - 1 sums.
pub const DC_CONVOLVE_FULL: dc_convolve_mode = 0;
/// The n in the middle, from sum (m - 1) / 2 on.
pub const DC_CONVOLVE_SAME: dc_convolve_mode = 1;
/// The |n - m| + 1 in which the shorter operand lies wholly within the longer.
pub const DC_CONVOLVE_VALID: dc_convolve_mode = 2;

operations! {
    /// The real FFT of a signal with Hermitian symmetry, which has length `len` on the last of `axes`.
    /// `x` holds its first len / 2 + 1 samples there.
    unsafe dc_hfft_axes(
        x: dc_array, len: i64, axes: *const i64, n_axes: usize, lengths: *const i64,
        norm: dc_fft_norm
    ) => x.get()?.hfft(length(len, "len")?, fft_axes(axes, n_axes, lengths, norm)?);
    /// The inverse of `dc_hfft_axes`, from a real spectrum.
    unsafe dc_ihfft_axes(
        x: dc_array, axes: *const i64, n_axes: usize, lengths: *const i64, norm: dc_fft_norm
    ) => x.get()?.ihfft(fft_axes(axes, n_axes, lengths, norm)?);
    /// The discrete cosine transform of type `kind`, from 1 to 4, as by SciPy's `dctn`.
    unsafe dc_dct_axes(
        x: dc_array, kind: i32, axes: *const i64, n_axes: usize, lengths: *const i64,
        norm: dc_fft_norm
    ) => x.get()?.dct(dct(kind)?, fft_axes(axes, n_axes, lengths, norm)?);
    /// The inverse of `dc_dct_axes` with the same type and norm.
    unsafe dc_idct_axes(
        x: dc_array, kind: i32, axes: *const i64, n_axes: usize, lengths: *const i64,
        norm: dc_fft_norm
    ) => x.get()?.idct(dct(kind)?, fft_axes(axes, n_axes, lengths, norm)?);
}

/// The convolution of `x` with `kernel` along some axes, as by SciPy's `fftconvolve`. The operand
/// with fewer axes gets leading ones, and the other axes broadcast.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_fft_convolve(
    x: dc_array,
    kernel: dc_array,
    axes: *const i64,
    n_axes: usize,
    mode: dc_convolve_mode,
) -> dc_array {
    const EXTENTS: [(dc_convolve_mode, ConvolveMode); 3] = [
        (DC_CONVOLVE_FULL, ConvolveMode::Full),
        (DC_CONVOLVE_SAME, ConvolveMode::Same),
        (DC_CONVOLVE_VALID, ConvolveMode::Valid),
    ];
    operation("dc_fft_convolve", || {
        // SAFETY: the pointer rule.
        let axes = unsafe { argument::list(axes, n_axes, "axes") }?;
        let mode = argument::constant(mode, &EXTENTS, "dc_convolve_mode")?;
        Ok(x.get()?.fft_convolve(kernel.get()?, axes, mode))
    })
}

operations! {
    /// The short-time Fourier transform of the last axis, with shape [.., bins, frames]. Frame t is
    /// centred on sample t * `hop`, multiplied by `window`, and padded with zeros to `fft_len`.
    /// `boundary` extends the signal by half a window at each end, and then zeros do until the last
    /// frame is whole. Without `two_sided`, signal and window are real, and bins are as for `dc_rfft`.
    dc_stft(
        x: dc_array,
        window: dc_array,
        hop: i64,
        fft_len: i64,
        two_sided: bool,
        boundary: dc_boundary,
        fill: f64
    ) => x.get()?.stft(
        &frames(window, hop, fft_len, two_sided)?.boundary(at::required(boundary, fill)?),
    );
    /// The inverse of `dc_stft`: the first `len` samples of the signal whose frames come nearest to
    /// these, in least squares. A sample at which all windows are 0 is NaN.
    dc_istft(x: dc_array, len: i64, window: dc_array, hop: i64, fft_len: i64, two_sided: bool) =>
        x.get()?.istft(length(len, "len")?, &frames(window, hop, fft_len, two_sided)?);
}

fn dct(kind: i32) -> Result<DctKind> {
    argument::constant(
        kind,
        &[(1, DctKind::I), (2, DctKind::II), (3, DctKind::III), (4, DctKind::IV)],
        "type of DCT",
    )
}

fn frames(window: dc_array, hop: i64, fft_len: i64, two_sided: bool) -> Result<Stft> {
    let frames = Stft::new(window.get()?, length(hop, "hop")?).fft_len(length(fft_len, "fft_len")?);
    Ok(if two_sided { frames.two_sided() } else { frames })
}
