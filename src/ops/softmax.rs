//! Sums of exponentials: `logsumexp`, `softmax` and `log_softmax`.
//!
//! Each subtracts the largest element first, whose term is then 1. A logarithm leaves that 1 out of
//! its sum, where the others could round away. No result depends on the shift, yet the softmaxes
//! differentiate it: the largest element then gets its slope from the others' small ones, and not
//! as a difference of two numbers near 1.

use super::arguments::{Axes, Keep, Reduced};
use super::elementwise::broadcast;
use super::reduce::reductions;
use crate::array::Array;
use crate::error::Result;
use crate::graph::{Meta, Reduction};

reductions! {
    /// `ln Σ eˣ` over all elements, without overflow.
    ///
    /// An element of −∞ is masked: it adds nothing and has slope 0, even if all are masked and the
    /// result is −∞. An element of +∞ has slope 1.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1000.0, f64::NEG_INFINITY], [2]);
    /// assert_eq!(x.logsumexp().item::<f64>()?, 1000.0);
    /// # Ok::<(), Error>(())
    /// ```
    logsumexp, logsumexp_axes = logsumexp;
}

/// The largest real parts, or 0 where all elements are masked or one is NaN.
fn shift(x: &Array, meta: &Meta, axes: &Reduced) -> Array {
    let peak = x.retyped(meta.ty.float()).re().peak(&axes.kept);
    broadcast([&peak], |[peak]| peak.gt(f64::NEG_INFINITY).select(peak, 0.0))
}

/// `Σ terms − 1`, where the terms are the exponentials of `shifted`.
fn excess(terms: &Array, shifted: &Array, axes: &Reduced) -> Array {
    let ones = shifted.re().eq(0.0).select(shifted.re().ones_like(), 0.0);
    let total = |terms: Array| terms.reduced(Reduction::Sum, &axes.kept);
    total(terms - &ones) + (total(ones) - 1.0)
}

fn logsumexp(x: &Array, meta: &Meta, axes: &Reduced) -> Result<Array> {
    // An element of +∞ goes round the exponential and the logarithm, where ∞ − ∞ would be NaN.
    let shift = shift(&x.stop_gradient(), meta, axes);
    let shifted = x - &shift;
    let terms = broadcast([x, &shifted], |[x, y]| x.eq(f64::INFINITY).select(x, y.exp()));
    let result = broadcast([&excess(&terms, &shifted, axes), &shift], |[excess, shift]| {
        shift.eq(f64::INFINITY).select(excess, excess.ln_1p() + shift)
    });
    Ok(result.reshaped(&axes.result))
}

impl Array {
    /// `eˣ / Σ eˣ` along `axis`, without overflow.
    ///
    /// An element of −∞ is masked: it gives 0, even if the whole line is masked. One of +∞ makes
    /// its line NaN.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([1000.0, f64::NEG_INFINITY, 1000.0], [3]);
    /// assert_eq!(x.softmax(-1).to_vec::<f64>()?, [0.5, 0.0, 0.5]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn softmax(&self, axis: isize) -> Self {
        Self::operation("softmax", [self], |_| {
            let terms = self.below_peak(axis)?.exp();
            let total = terms.sum_axes(Keep(axis));
            Ok(&terms / broadcast([&total], |[total]| total.eq(0.0).select(1.0, total)))
        })
    }

    /// The logarithm of [`softmax`](Self::softmax), which stays finite where that underflows.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let x = Array::new([0.0, 1000.0], [2]);
    /// assert_eq!(x.log_softmax(-1).to_vec::<f64>()?, [-1000.0, 0.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn log_softmax(&self, axis: isize) -> Self {
        Self::operation("log_softmax", [self], |[meta]| {
            let shifted = self.below_peak(axis)?;
            let excess = excess(&shifted.exp(), &shifted, &Reduced::new(axis, &meta.shape)?);
            Ok(&shifted - broadcast([&excess], |[rest]| rest.eq(-1.0).select(0.0, rest).ln_1p()))
        })
    }

    /// These logits less their largest along `axis`.
    pub(super) fn below_peak(&self, axis: isize) -> Result<Self> {
        let meta = self.meta()?;
        Ok(self - shift(self, meta, &Reduced::new(axis, &meta.shape)?))
    }
}
