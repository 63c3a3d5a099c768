//! Random orders and choices.

use super::random::Key;
use crate::array::Array;
use crate::backend::Device;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::graph::Meta;

impl Key {
    /// The `I64` numbers of `0..len` in a random order. [`take`](Array::take) them to shuffle an array,
    /// or [slice](Array::slice) them to choose evenly without replacement.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let order = Key::new(0).permutation(4, &Device::cpu());
    /// assert_eq!(order.sort(0).to_vec::<i64>()?, [0, 1, 2, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn permutation(&self, len: usize, device: &Device) -> Array {
        // Two elements tie, and so keep their order, with a probability of 2⁻⁶⁴.
        Array::operation("permutation", [&self.0], |_| {
            Ok(self.words(0, &[len], device.0)?.argsort(0))
        })
    }

    /// `count` independent `I64` positions along the last axis of `weights`, with probabilities in
    /// proportion to them. They replace that axis.
    ///
    /// A line whose weights are negative, not finite or all zero gives its length, which is out of
    /// range wherever it is used.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let weights = Array::new([0.0, 5.0, 0.0, 1.0], [4]);
    /// assert_eq!(weights.take(0, Key::new(0).choice(&weights, 100)).min().item::<f64>()?, 1.0);
    /// let both = Key::new(0).choice_distinct(&weights, 2);
    /// assert_eq!(both.sort(0).to_vec::<i64>()?, [1, 3]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn choice(&self, weights: &Array, count: usize) -> Array {
        Array::operation("choice", [&self.0, weights], |[_, meta]| {
            let (shares, len) = shares(weights, meta)?;
            // A parallel running sum may step by a rounding error where a share is zero. Integers do not.
            let totals = (shares * (2.0_f64.powi(62) / len as f64)).cast(DType::I64).cumsum(-1);
            let shape = [&meta.shape[..meta.shape.len() - 1], &[count]].concat();
            let (fractions, all) = (
                self.uniform(shape, DType::F64, &Device(meta.device)),
                totals.slice_axis(-1, -1..),
            );
            let draws = (fractions * &all).cast(DType::I64).minimum((all - 1).maximum(0));
            Ok(totals.searchsorted_right(draws))
        })
    }

    /// [`choice`](Self::choice) without replacement. Once no positive weight is left, the draws are out
    /// of range too.
    #[track_caller]
    pub fn choice_distinct(&self, weights: &Array, count: usize) -> Array {
        Array::operation("choice_distinct", [&self.0, weights], |[_, meta]| {
            let (shares, len) = shares(weights, meta)?;
            // The order in which exponential clocks with these rates ring.
            let fractions = self.uniform(&meta.shape, DType::F64, &Device(meta.device));
            let waits = -(-fractions).ln_1p() + f64::MIN_POSITIVE;
            let (speeds, positions) = (shares / waits).top_k(-1, count);
            Ok(speeds.gt(0.0).select(positions, len))
        })
    }
}

/// The weights over their largest, or zeros for a bad line, and the length of a line.
fn shares(weights: &Array, Meta { shape, ty, .. }: &Meta) -> Result<(Array, usize)> {
    let (dtype, len) = (ty.dtype, shape.last().copied().unwrap_or(0));
    ensure!(!dtype.is_complex(), Type, "weights must be real, but are {dtype}");
    ensure!(len > 0, Shape, "weights of shape {shape:?} leave nothing to choose");
    let weights = weights.stop_gradient().cast(DType::F64);
    let peak = weights.ge(0.0).select(&weights, f64::NAN).max_axes(super::Keep(-1));
    Ok(((weights / &peak).masked(&(peak.is_finite() & peak.gt(0.0))), len))
}
