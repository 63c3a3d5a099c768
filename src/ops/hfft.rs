//! Fourier transforms of signals with Hermitian symmetry, whose spectra are real.

use super::fft::{FftAxes, Norm};
use crate::array::Array;
use crate::error::ensure;

/// The options under which the opposite transform has the scale that `axes` ask for.
fn opposite(axes: FftAxes) -> FftAxes {
    let norm = match axes.norm {
        Norm::Backward => Norm::Forward,
        Norm::Ortho => Norm::Ortho,
        Norm::Forward => Norm::Backward,
    };
    axes.norm(norm)
}

impl Array {
    /// The real [`fft`](Self::fft) of a signal with Hermitian symmetry, which has length `len` on
    /// the last of `axes`. This array holds its first `len / 2 + 1` samples there.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// // The whole signal is 1, 2, 3, 2.
    /// let spectrum = Array::new([1.0, 2.0, 3.0], [3]).hfft(4, -1);
    /// assert_eq!(spectrum.to_vec::<f64>()?, [8.0, -2.0, 0.0, -2.0]);
    /// assert_eq!(spectrum.ihfft(-1).re().to_vec::<f64>()?, [1.0, 2.0, 3.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn hfft(&self, len: usize, axes: impl Into<FftAxes>) -> Self {
        Self::operation("hfft", [self], |_| Ok(self.conj().irfft(len, opposite(axes.into()))))
    }

    /// The inverse of [`hfft`](Self::hfft), from a real spectrum.
    #[track_caller]
    pub fn ihfft(&self, axes: impl Into<FftAxes>) -> Self {
        Self::operation("ihfft", [self], |[meta]| {
            let dtype = meta.dtype();
            ensure!(!dtype.is_complex(), Type, "takes real numbers, but got {dtype}: use ifft");
            Ok(self.rfft(opposite(axes.into())).conj())
        })
    }
}
