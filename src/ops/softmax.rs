//! Sums of exponentials: `logsumexp`, `softmax` and `log_softmax`.
//!
//! Each subtracts the largest element first. The results do not depend on that shift, so it is a
//! constant to derivatives, and they too see only the small differences.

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

/// The largest real parts, or 0 where all elements are masked.
fn shift(x: &Array, meta: &Meta, axes: &Reduced) -> Array {
    let peak = x.retyped(meta.ty.float()).re().peak(&axes.kept, 0.0);
    broadcast([&peak], |[peak]| peak.eq(f64::NEG_INFINITY).select(0.0, peak))
}

fn logsumexp(x: &Array, meta: &Meta, axes: &Reduced) -> Result<Array> {
    // An element of +∞ goes round the exponential and the logarithm, where ∞ − ∞ would be NaN.
    let shift = shift(x, meta, axes);
    let terms =
        broadcast([x, &shift], |[x, shift]| x.eq(f64::INFINITY).select(x, (x - shift).exp()));
    let total = terms.reduced(Reduction::Sum, &axes.kept);
    let result = broadcast([&total, &shift], |[total, shift]| {
        shift.eq(f64::INFINITY).select(total, total.ln() + shift)
    });
    Ok(result.reshaped(&axes.result))
}

/// The sums of `terms` along `axis`, or 1 where all are masked.
fn normaliser(terms: &Array, axis: isize) -> Array {
    broadcast([&terms.sum_axes(Keep(axis))], |[total]| total.eq(0.0).select(1.0, total))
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
            Ok(&terms / normaliser(&terms, axis))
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
        Self::operation("log_softmax", [self], |_| {
            let shifted = self.below_peak(axis)?;
            Ok(&shifted - normaliser(&shifted.exp(), axis).ln())
        })
    }

    /// These logits less their largest along `axis`.
    pub(super) fn below_peak(&self, axis: isize) -> Result<Self> {
        let meta = self.meta()?;
        Ok(self - shift(self, meta, &Reduced::new(axis, &meta.shape)?))
    }
}
