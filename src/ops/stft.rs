//! The short-time Fourier transform, and its inverse by weighted overlap-add.

use super::boundary::Boundary;
use super::fft::FftAxes;
use crate::array::Array;
use crate::error::{Result, Site, ensure};
use crate::graph::Meta;

/// The frames of a short-time Fourier transform, for [`Array::stft`] and [`Array::istft`].
///
/// ```
/// use dualcast::*;
///
/// let cpu = Device::cpu();
/// let hann = (Array::arange(8, DType::F64, &cpu) * (std::f64::consts::PI / 8.0)).sin().abs2();
/// let frames = Stft::new(hann, 2);
///
/// let signal = Array::linspace(0.0, 30.0, 100, DType::F64, &cpu).sin();
/// let spectra = signal.stft(&frames);
/// assert_eq!(spectra.shape()?, [5, 51]);
/// assert!((spectra.istft(100, &frames) - signal).norm().item::<f64>()? < 1e-13);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Stft {
    window: Array,
    hop: usize,
    fft_len: Option<usize>,
    is_two_sided: bool,
    boundary: Boundary,
}

impl Stft {
    /// Frames that start `hop` samples apart, and are multiplied by `window`. Its last axis gives
    /// their length, and any others broadcast against a signal's leading axes.
    pub fn new(window: impl Into<Array>, hop: usize) -> Self {
        let (window, boundary) = (window.into(), Boundary::Fill(0.0));
        Self { window, hop, fft_len: None, is_two_sided: false, boundary }
    }

    /// Pads each frame at its end with zeros to `len` samples, which gives finer bins.
    pub fn fft_len(self, len: usize) -> Self {
        Self { fft_len: Some(len), ..self }
    }

    /// Keeps the bins of negative frequency too, as complex signals and windows need. The inverse
    /// is then complex.
    pub fn two_sided(self) -> Self {
        Self { is_two_sided: true, ..self }
    }

    /// Extends the signal by `boundary` for half a window at each end, and not by zeros.
    pub fn boundary(self, boundary: Boundary) -> Self {
        Self { boundary, ..self }
    }

    /// The length of a frame, and that of its transform.
    fn lengths(&self, window: &Meta) -> Result<(usize, usize)> {
        let (shape, len) = (&window.shape, window.shape.last().copied().unwrap_or(0));
        ensure!(len > 0, Shape, "a window of shape {shape:?} has no samples along a last axis");
        ensure!(self.hop > 0, Argument, "the hop cannot be 0");
        let points = self.fft_len.unwrap_or(len);
        ensure!(points >= len, Argument, "an FFT of {points} is shorter than the window of {len}");
        self.check_sides(window).map(|()| (len, points))
    }

    fn check_sides(&self, meta: &Meta) -> Result<()> {
        let dtype = meta.dtype();
        ensure!(
            self.is_two_sided || !dtype.is_complex(),
            Type,
            "a one-sided transform takes real numbers, but got {dtype}: ask for two sides"
        );
        Ok(())
    }
}

impl Array {
    /// The short-time Fourier transform of the last axis, with shape `[.., bins, frames]`.
    ///
    /// Frame `t` is centred on sample `t·hop`. The signal is extended by half a window at each end,
    /// and then by zeros until the last frame is whole. A frame's bins are the
    /// [`rfft`](Self::rfft) of its product with the window. That is `scipy.signal.stft` without the
    /// division by the window's sum. See [`Stft`] for an example.
    #[track_caller]
    pub fn stft(&self, frames: &Stft) -> Self {
        Self::operation("stft", [self, &frames.window], |[meta, window]| {
            let ((len, points), hop) = (frames.lengths(window)?, frames.hop);
            frames.check_sides(meta)?;
            let (shape, samples) = (&meta.shape, meta.shape.last().copied().unwrap_or(0));
            ensure!(samples > 0, Shape, "shape {shape:?} has no samples along a last axis");
            let rest = (hop - (samples - len % 2) % hop) % hop;
            let signal = self.retyped(meta.ty.promote(window.ty).float());
            let padded = signal.pad_with(-1, len / 2, len / 2, frames.boundary).pad(-1, 0, rest, 0);
            let weighted = padded.windows(-1, len, hop) * frames.window.unsqueeze(-2);
            let axis = FftAxes::new(-1).lengths([points]);
            Ok(if frames.is_two_sided { weighted.fft(axis) } else { weighted.rfft(axis) }
                .transpose())
        })
    }

    /// The inverse of [`stft`](Self::stft): the first `len` samples of the signal whose frames come
    /// nearest to these, in least squares. A sample at which all windows are 0 is NaN.
    ///
    /// If windows are over 16 hops long, a GPU adds the frames in an order that may vary.
    #[track_caller]
    pub fn istft(&self, len: usize, frames: &Stft) -> Self {
        let site = Site::here("istft");
        Self::operation("istft", [self, &frames.window], |[meta, window]| {
            let ((width, points), hop) = (frames.lengths(window)?, frames.hop);
            ensure!(
                hop <= width,
                Argument,
                "a hop of {hop} leaves gaps between windows of {width}"
            );
            let (shape, bins) =
                (&meta.shape, if frames.is_two_sided { points } else { points / 2 + 1 });
            let count = match **shape {
                [.., rows, count] if rows == bins => count,
                _ => 0,
            };
            ensure!(count > 0, Shape, "shape {shape:?} does not end in {bins} bins by some frames");
            let (start, reach) = (width / 2, (count - 1).saturating_mul(hop).saturating_add(width));
            let most = reach - start;
            ensure!(len <= most, Shape, "{count} frames hold at most {most} samples, not {len}");

            let ty = meta.ty.promote(window.ty).float();
            let spectra = self.retyped(ty).transpose();
            let pieces =
                if frames.is_two_sided { spectra.ifft(-1) } else { spectra.irfft(points, -1) };
            let row = frames.window.retyped(window.ty.promote(ty.real())).unsqueeze(-2);
            let every = [&window.shape[..window.shape.len() - 1], &[count, width]].concat();
            let sum = |frames: Self| {
                frames.overlap_added(hop, site).map(|sum| sum.slice_axis(-1, start..start + len))
            };
            Ok(sum(pieces.slice_axis(-1, ..width) * row.conj())?
                / sum(row.abs2().expanded(&every))?)
        })
    }
}
