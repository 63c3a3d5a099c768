//! Fourier transforms of an array that is split across the ranks, by one all-to-all.

use super::World;
use crate::error::ensure;
use crate::{Array, Result};

impl World {
    /// The transform over all axes of a 2-D or 3-D array of this `shape`. `x` is this rank's
    /// [share](Self::share) of the first axis, and the result is its share of the **second**.
    #[track_caller]
    pub fn fft(self, x: &Array, shape: impl AsRef<[usize]>) -> Result<Array> {
        self.together("fft over ranks", || self.forwards(x, shape.as_ref(), |x, axes| x.fft(axes)))
    }

    /// [`fft`](Self::fft) of a real array, with the first `n / 2 + 1` bins of the last axis.
    #[track_caller]
    pub fn rfft(self, x: &Array, shape: impl AsRef<[usize]>) -> Result<Array> {
        self.together("rfft over ranks", || {
            self.forwards(x, shape.as_ref(), |x, axes| x.rfft(axes))
        })
    }

    /// The inverse of [`fft`](Self::fft), from shares of the second axis to shares of the first.
    #[track_caller]
    pub fn ifft(self, x: &Array, shape: impl AsRef<[usize]>) -> Result<Array> {
        let shape = shape.as_ref();
        self.together("ifft over ranks", || Ok(self.backwards(x, shape)?.ifft(others(shape)?)))
    }

    /// The inverse of [`rfft`](Self::rfft). `shape` is the real array's.
    #[track_caller]
    pub fn irfft(self, x: &Array, shape: impl AsRef<[usize]>) -> Result<Array> {
        self.together("irfft over ranks", || {
            let (axes, mut bins) = (others(shape.as_ref())?, shape.as_ref().to_vec());
            let len = bins.remove(axes.len());
            bins.push(len / 2 + 1);
            Ok(self.backwards(x, &bins)?.irfft(len, axes))
        })
    }

    fn forwards(
        self,
        x: &Array,
        shape: &[usize],
        local: fn(&Array, Vec<usize>) -> Array,
    ) -> Result<Array> {
        self.expect_share(x, shape, 0)?;
        Ok(self.all_to_all(&local(x, others(shape)?), 0, shape[0], 1)?.fft(0))
    }

    fn backwards(self, x: &Array, bins: &[usize]) -> Result<Array> {
        self.expect_share(x, bins, 1)?;
        self.all_to_all(&x.ifft(0), 1, bins[1], 0)
    }

    fn expect_share(self, x: &Array, whole: &[usize], axis: usize) -> Result<()> {
        others(whole)?;
        let (mut due, given, rank) = (whole.to_vec(), x.shape()?, self.rank());
        due[axis] = self.share(whole[axis]).len();
        ensure!(
            due == given,
            Shape,
            "rank {rank}'s share of {whole:?} has shape {due:?}, but got {given:?}"
        );
        Ok(())
    }
}

/// The axes after the first.
fn others(shape: &[usize]) -> Result<Vec<usize>> {
    ensure!(matches!(shape.len(), 2 | 3), Shape, "takes 2 or 3 axes, but got shape {shape:?}");
    Ok((1..shape.len()).collect())
}
