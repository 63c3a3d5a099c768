//! Linear convolution, as a product of spectra.

use super::arguments::Integers;
use super::fft::FftAxes;
use super::transfer::common_meta;
use crate::array::Array;
use crate::error::ensure;
use crate::graph::Region;
use crate::shape::{self, Shape};

/// Which part of a convolution of n elements with m to keep, by SciPy's names for its `mode`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ConvolveMode {
    /// All n + m − 1 sums.
    #[default]
    Full,
    /// The n in the middle, from sum (m − 1) / 2 on.
    Same,
    /// The |n − m| + 1 in which the shorter operand lies wholly within the longer.
    Valid,
}

/// The least even length from `least` on that has no prime factor above 5.
fn fast_len(least: usize) -> usize {
    let best = least.max(2).next_power_of_two();
    let powers = |first: usize, base: usize| {
        std::iter::successors(Some(first), move |n| n.checked_mul(base))
            .take_while(move |&n| n < best)
    };
    let odd = powers(1, 5).flat_map(|fives| powers(fives, 3));
    odd.map(|odd| odd * least.div_ceil(odd).max(2).next_power_of_two()).fold(best, usize::min)
}

impl Array {
    /// The convolution `Σ self[i]·kernel[k − i]` along one axis or several, by FFTs, as SciPy's
    /// `fftconvolve`. The operand with fewer axes gets leading ones, and the other axes broadcast.
    ///
    /// Rounding errors are relative to the largest results, and an infinity or a NaN spoils all
    /// of its member's.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let (x, kernel) = (Array::new([1.0, 2.0, 3.0], [3]), Array::new([1.0, 10.0], [2]));
    /// let sums = |mode| x.fft_convolve(&kernel, -1, mode).round().to_vec::<f64>();
    /// assert_eq!(sums(ConvolveMode::Full)?, [1.0, 12.0, 23.0, 30.0]);
    /// assert_eq!(sums(ConvolveMode::Same)?, [1.0, 12.0, 23.0]);
    /// assert_eq!(sums(ConvolveMode::Valid)?, [12.0, 23.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[doc(alias = "fftconvolve")]
    #[track_caller]
    pub fn fft_convolve(
        &self,
        kernel: impl Into<Self>,
        axes: impl Integers,
        mode: ConvolveMode,
    ) -> Self {
        let kernel = kernel.into();
        Self::operation("fft_convolve", [self, &kernel], |metas| {
            let [own, given] = metas.map(|meta| &meta.shape);
            let [a, b] = [own, given].map(|shape| -> Shape {
                let missing = own.len().max(given.len()) - shape.len();
                std::iter::repeat_n(1, missing).chain(shape.iter().copied()).collect()
            });
            let axes = shape::axes(&axes.into_list(), &a)?;
            ensure!(!axes.is_empty(), Axis, "needs at least one axis");
            let broadcasts = |at: usize| a[at] == b[at] || a[at] == 1 || b[at] == 1;
            ensure!(
                (0..a.len()).all(|axis| axes.contains(&axis) || broadcasts(axis)),
                Shape,
                "shapes {own:?} and {given:?} do not broadcast outside axes {axes:?}"
            );
            ensure!(
                axes.iter().all(|&axis| a[axis] > 0 && b[axis] > 0),
                Shape,
                "shapes {own:?} and {given:?} must have elements along axes {axes:?}"
            );
            let holds = |a: &Shape, b: &Shape| axes.iter().all(|&axis| a[axis] >= b[axis]);
            ensure!(
                mode != ConvolveMode::Valid || holds(&a, &b) || holds(&b, &a),
                Shape,
                "no sum is valid: neither of shapes {own:?} and {given:?} holds the other"
            );

            let kept = |axis: usize| match (mode, a[axis], b[axis]) {
                (ConvolveMode::Full, n, m) => 0..n + m - 1,
                (ConvolveMode::Same, n, m) => (m - 1) / 2..(m - 1) / 2 + n,
                (ConvolveMode::Valid, n, m) => n.min(m) - 1..n.max(m),
            };
            // The sums that wrap around may land on those that are cut off at the start.
            let points = |&axis: &usize| fast_len(a[axis] + b[axis] - 1 - kept(axis).start);
            let lengths: Shape = axes.iter().map(points).collect();
            let options = || FftAxes::new(&axes[..]).lengths(&lengths);
            let common = common_meta(&metas)?;
            let common = common.with_type(common.ty.float());
            let [x, kernel] = [(self, &a), (&kernel, &b)]
                .map(|(x, shape)| x.converted_like(&common).reshaped(shape));
            let sums = if common.dtype().is_complex() {
                (x.fft(options()) * kernel.fft(options())).ifft(&axes[..])
            } else {
                (x.rfft(options()) * kernel.rfft(options()))
                    .irfft(lengths[axes.len() - 1], &axes[..])
            };
            let mut region = Region::whole(sums.shape()?);
            for &axis in &axes {
                (region.start[axis], region.shape[axis]) = (kept(axis).start, kept(axis).len());
            }
            Ok(sums.region(region))
        })
    }
}
