//! Norms, variances and standard deviations.

use super::arguments::{Axes, Keep, Reduced};
use super::elementwise::broadcast;
use super::reduce::{average, reductions};
use crate::array::Array;
use crate::error::Result;
use crate::graph::{Meta, Reduction};

reductions! {
    /// The Euclidean norm of all elements, `√Σ|x|²`. The squares neither overflow nor underflow,
    /// and the slope is 0 at 0, and NaN at ∞. Second derivatives are right for norms from 10⁻¹⁹⁰ to
    /// 10¹⁹⁰, and in single precision from 10⁻²³ to 10²³.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([3.0, 4.0, 5.0, 12.0], [2, 2]);
    /// assert_eq!(x.norm_axes(-1).to_vec::<f64>()?, [5.0, 13.0]);
    /// # Ok::<(), Error>(())
    /// ```
    norm, norm_axes = |x: &Array, meta: &Meta, axes| root(&x.retyped(meta.ty.float()), axes, 1);
    /// The variance of all `n` elements, `Σ|x − mean|² / n`. For Bessel's correction, see
    /// [`sample_var`](Self::sample_var).
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1.0, 5.0], [2]);
    /// assert_eq!((x.var().item::<f64>()?, x.sample_var().item::<f64>()?), (4.0, 8.0));
    /// # Ok::<(), Error>(())
    /// ```
    var, var_axes = |x, meta, axes| variance(x, meta, axes, 0);
    /// The unbiased variance of all `n` elements, `Σ|x − mean|² / (n − 1)`, or NaN if `n < 2`.
    sample_var, sample_var_axes = |x, meta, axes| variance(x, meta, axes, 1);
    /// The square root of [`var`](Self::var), computed as a [`norm`](Self::norm).
    std, std_axes = |x, meta, axes| deviation(x, meta, axes, 0);
    /// The square root of [`sample_var`](Self::sample_var), computed as a [`norm`](Self::norm).
    sample_std, sample_std_axes = |x, meta, axes| deviation(x, meta, axes, 1);
}

fn centre(x: &Array, axes: &Reduced) -> Array {
    x.mean_axes(Keep(&axes.axes[..]))
}

fn variance(x: &Array, meta: &Meta, axes: &Reduced, correction: usize) -> Result<Array> {
    let (gaps, divisor) = (x - centre(x, axes), axes.count(&meta.shape).saturating_sub(correction));
    Ok(average(&gaps.abs2(), |scale| (&gaps * scale).abs2(), axes, divisor))
}

fn deviation(x: &Array, meta: &Meta, axes: &Reduced, correction: usize) -> Result<Array> {
    // A whole gap to the mean may overflow.
    let halves = 0.5 * x - 0.5 * centre(x, axes);
    Ok(2.0 * root(&halves, axes, axes.count(&meta.shape).saturating_sub(correction))?)
}

/// `√(Σ|x|² / divisor)`, as `s·√(Σ|x/s|² / divisor)`. That holds for any constant `s`, so its
/// derivatives do too. A power of two adds no rounding error.
fn root(x: &Array, axes: &Reduced, divisor: usize) -> Result<Array> {
    // Second derivatives pass through s⁻² and (x/s)⁻³, which s near |x|^0.6 makes equally large.
    // The squares are then near |x|^0.8, which always fits.
    let scale = broadcast([&x.stop_gradient().abs().peak(&axes.kept)], |[peak]| {
        let exponent = (0.6 * peak.log2()).round();
        exponent.is_finite().select(exponent.exp2(), 1.0)
    });
    let squares = (x / &scale).abs2().reduced(Reduction::Sum, &axes.kept) / divisor;
    let root = broadcast([&squares, &scale], |[squares, scale]| {
        // At ∞ the slope of `sqrt` is a zero, which would beat all others. That of `hypot` is NaN.
        let root = squares.is_finite().select(squares.sqrt(), squares.hypot(0.0));
        squares.le(0.0).select(0.0, scale * root)
    });
    Ok(root.reshaped(&axes.result))
}
