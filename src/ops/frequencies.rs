//! The frequencies of an FFT's bins, and their order.

use super::arguments::Integers;
use crate::array::Array;
use crate::backend::Device;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::shape;

/// The frequencies of waves that make these numbers of `cycles` in `len` samples.
fn frequencies(cycles: &Array, len: usize, spacing: f64, dtype: DType) -> Result<Array> {
    ensure!(len > 0, Argument, "an FFT needs at least one sample");
    ensure!(dtype.is_float(), Type, "frequencies are floats, but {dtype} was asked for");
    let is_valid = spacing.is_finite() && spacing != 0.0;
    ensure!(is_valid, Argument, "the spacing must be finite and not 0, but is {spacing}");
    Ok((cycles / (len as f64 * spacing)).cast(dtype))
}

impl Array {
    /// The frequency of each bin of an [`fft`](Self::fft) of `len` samples that lie `spacing`
    /// apart, in cycles for each unit of `spacing`.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let bins = Array::fftfreq(4, 0.25, DType::F64, &Device::cpu());
    /// assert_eq!(bins.to_vec::<f64>()?, [0.0, 1.0, -2.0, -1.0]);
    /// assert_eq!(bins.fftshift(0).to_vec::<f64>()?, [-2.0, -1.0, 0.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn fftfreq(len: usize, spacing: f64, dtype: DType, device: &Device) -> Self {
        Self::operation("fftfreq", [], |[]| {
            let bin = Self::iota(len, device.0);
            frequencies(&bin.lt(len.div_ceil(2)).select(&bin, &bin - len), len, spacing, dtype)
        })
    }

    /// [`fftfreq`](Self::fftfreq) for the `len / 2 + 1` bins of an [`rfft`](Self::rfft), of which
    /// none is negative.
    #[track_caller]
    pub fn rfftfreq(len: usize, spacing: f64, dtype: DType, device: &Device) -> Self {
        Self::operation("rfftfreq", [], |[]| {
            frequencies(&Self::iota(len / 2 + 1, device.0), len, spacing, dtype)
        })
    }

    /// Rolls each of `axes` so that the bin of frequency 0 lies at its centre, `len / 2`.
    #[track_caller]
    pub fn fftshift(&self, axes: impl Integers) -> Self {
        Self::operation("fftshift", [self], |_| self.rolled_by_half(axes, 1))
    }

    /// Undoes [`fftshift`](Self::fftshift), from which it differs on axes of odd length.
    #[track_caller]
    pub fn ifftshift(&self, axes: impl Integers) -> Self {
        Self::operation("ifftshift", [self], |_| self.rolled_by_half(axes, -1))
    }

    fn rolled_by_half(&self, axes: impl Integers, direction: isize) -> Result<Self> {
        let shape = self.shape()?;
        let roll = |x: Self, axis| x.roll(axis as isize, direction * (shape[axis] as isize / 2));
        Ok(shape::axes(&axes.into_list(), shape)?.into_iter().fold(self.clone(), roll))
    }
}
