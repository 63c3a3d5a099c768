//! Sums of exponentials: `logsumexp`, `softmax` and `log_softmax`.
//!
//! Each subtracts the largest element first. The results do not depend on that shift, so it is a
//! constant to derivatives, and they too see only the small differences. The largest term is then 1,
//! and is kept apart from the others, which could round away beside it.

use super::arguments::{Axes, Reduced};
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
    let peak = x.stop_gradient().retyped(meta.ty.float()).re().peak(&axes.kept);
    broadcast([&peak], |[peak]| peak.gt(f64::NEG_INFINITY).select(peak, 0.0))
}

/// Logits along an axis, as differences to the *leader* of their line: its largest element, unless
/// that is tied. A leader's slope is then a sum of the others' small ones, and not a difference of
/// two numbers near 1.
struct Margins {
    is_leader: Array,
    /// The logits less their largest as a constant, and the exponentials of those.
    shifted: Array,
    terms: Array,
    /// Zero, with the derivatives of the leader.
    drift: Array,
    /// The sum of a line's exponentials over the leader's, less 1.
    excess: Array,
}

impl Margins {
    fn of(x: &Array, meta: &Meta, axis: isize) -> Result<Self> {
        let axes = Reduced::new(axis, &meta.shape)?;
        let shifted = x - shift(x, meta, &axes);
        let own = Self::new(shifted.exp(), shifted, &axes);
        // All of a masked line's terms are 0, and so are their shares of 1.
        let excess = broadcast([&own.excess], |[excess]| excess.eq(-1.0).select(0.0, excess));
        Ok(Self { excess, ..own })
    }

    fn new(terms: Array, shifted: Array, axes: &Reduced) -> Self {
        let total = |terms: Array| terms.reduced(Reduction::Sum, &axes.kept);
        let real = shifted.re();
        let ones = shifted.eq(real.zeros_like()).select(real.ones_like(), real.zeros_like());
        let (rest, ties) = (total(&terms - &ones), total(ones));
        let is_leader = shifted.eq(ties.eq(1.0).select(ties.zeros_like(), f64::NAN));

        // Only the derivatives of these two sums are used, so they cost no pass.
        let drift = total(is_leader.select(&shifted, 0.0)).refined(&ties.zeros_like());
        let excess = total(is_leader.select(0.0, &terms)).refined(&(rest + (ties - 1.0)));
        Self { excess: excess * (-&drift).exp(), is_leader, shifted, terms, drift }
    }
}

fn logsumexp(x: &Array, meta: &Meta, axes: &Reduced) -> Result<Array> {
    // An element of +∞ goes round the exponential and the logarithm, where ∞ − ∞ would be NaN.
    let shift = shift(x, meta, axes);
    let shifted = x - &shift;
    let terms = broadcast([x, &shifted], |[x, y]| x.eq(f64::INFINITY).select(x, y.exp()));
    let Margins { drift, excess, .. } = Margins::new(terms, shifted, axes);
    let result = broadcast([&excess, &drift, &shift], |[excess, drift, shift]| {
        shift.eq(f64::INFINITY).select(excess, excess.ln_1p() + drift + shift)
    });
    Ok(result.reshaped(&axes.result))
}

/// The constant softmax `shares` of `x`, with its derivatives, which then need neither `x` nor an
/// exponential. `others` is what the leader of a line leaves to the rest.
///
/// The softmax of `x + δ` is `shares·e^δ`, normalised. Here δ is zero, and has the derivatives of `x`.
fn moving_with(
    x: &Array,
    shares: &Array,
    is_leader: &Array,
    others: &Array,
    axes: &Reduced,
) -> Array {
    let total = |terms: Array| terms.reduced(Reduction::Sum, &axes.kept);
    let change = x.convert_like(shares).refined(&shares.zeros_like());
    let against = (-total(is_leader.select(&change, 0.0)).refined(&others.zeros_like())).exp();
    let terms = is_leader.select(0.0, shares * change.exp());
    let sum = (total(terms.clone()).refined(others) * &against).refined(&others.ones_like());
    (is_leader.select(shares, terms * against) / sum).refined(shares)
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
        Self::operation("softmax", [self], |[meta]| {
            let Margins { is_leader, terms, excess, .. } =
                Margins::of(&self.stop_gradient(), meta, axis)?;
            let scale = broadcast([&excess], |[excess]| (excess + 1.0).recip());
            let shares = terms * &scale;
            // Only a leader near 1 needs care, and its share alone tells it.
            let is_leader = match meta.dtype().is_complex() {
                true => is_leader,
                false => broadcast([&shares], |[share]| share.gt(0.75)),
            };
            let axes = Reduced::new(axis, &meta.shape)?;
            Ok(moving_with(self, &shares, &is_leader, &(excess * scale), &axes))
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
            let Margins { is_leader, shifted, drift, excess, .. } = Margins::of(self, meta, axis)?;
            Ok(is_leader.select(0.0, shifted - drift) - excess.ln_1p())
        })
    }

    /// These logits less their largest along `axis`.
    pub(super) fn below_peak(&self, axis: isize) -> Result<Self> {
        let meta = self.meta()?;
        Ok(self - shift(self, meta, &Reduced::new(axis, &meta.shape)?))
    }
}
