//! Losses. Each is a mean over the batch, and none lets its targets broadcast: a column against a
//! row would give a plausible, wrong number.

use super::named;
use crate::error::ensure;
use crate::{Array, DType, Keep, Result, broadcast};

/// The mean of `|predictions − targets|²`. The two must have one shape.
///
/// ```
/// use dualcast::*;
///
/// let loss = nn::mean_squared_error(&Array::new([1.0, 5.0], [2]), &Array::new([2.0, 2.0], [2]));
/// assert_eq!(loss.item::<f64>()?, 5.0);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn mean_squared_error(predictions: &Array, targets: &Array) -> Array {
    named("mean_squared_error", || squared_error(predictions, targets))
}

#[track_caller]
fn squared_error(predictions: &Array, targets: &Array) -> Result<Array> {
    let (ours, theirs) = (predictions.shape()?, targets.shape()?);
    ensure!(ours == theirs, Shape, "predictions have shape {ours:?}, but targets {theirs:?}");
    // A square may overflow where the mean does not. Shrunk errors serve then.
    let (errors, count) = (predictions - targets, predictions.size()?);
    let scale = (count.isqrt() + 1).next_power_of_two() as f64;
    let plain = errors.abs2().sum() / count as f64;
    let safe = (errors * scale.recip()).abs2().sum() / (count as f64 / (scale * scale));
    Ok(plain.is_finite().select(&plain, safe))
}

/// `−Σ weight·targets·ln(probabilities)` along the last axis, averaged over the other axes.
///
/// The targets are either floats with the probabilities' shape, or `I64` classes with that shape
/// less its last axis, which stand for their [`Array::one_hot`] vectors. The weight broadcasts: pass
/// 1.0, one for each class, or a column with one for each sample. The mean divides by the number of
/// samples, whatever their weights. A class with no target or no weight adds nothing, even at
/// probability 0.
///
/// Where you have logits, [`logit_cross_entropy`] is safer: a softmax can underflow.
///
/// ```
/// use dualcast::*;
///
/// let probabilities = Array::new([0.5, 0.5, 0.0], [3]);
/// let loss = nn::cross_entropy(&probabilities, &Array::new([0.0, 1.0, 0.0], [3]), 3.0);
/// assert!((loss.item::<f64>()? - 8.0_f64.ln()).abs() < 1e-15);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn cross_entropy(probabilities: &Array, targets: &Array, weight: impl Into<Array>) -> Array {
    let weight = Some(weight.into());
    named("cross_entropy", || surprise(&probabilities.ln(), targets, weight))
}

/// The [`cross_entropy`] of `logits.softmax(-1)`, with weight 1, accurate for logits of any size.
///
/// For other weights, pass `weight * classes.one_hot(..)` as the targets.
///
/// ```
/// use dualcast::*;
///
/// let logits = Array::new([0.0, 1000.0], [1, 2]);
/// let loss = nn::logit_cross_entropy(&logits, &Array::new([0_i64], [1]));
/// assert_eq!(loss.item::<f64>()?, 1000.0);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn logit_cross_entropy(logits: &Array, targets: &Array) -> Array {
    named("logit_cross_entropy", || {
        let is_plain = matches!(logits.dtype()?, DType::F32 | DType::F64) && logits.size()? > 0;
        match class_mask(logits, targets)? {
            Some(is_target) if is_plain => Ok(class_surprise(logits, &is_target).mean()),
            _ => surprise(&logits.log_softmax(-1), targets, None),
        }
    })
}

/// Checks that `targets` fit `predictions`. If they are classes, returns their one-hot mask.
#[track_caller]
pub(super) fn class_mask(predictions: &Array, targets: &Array) -> Result<Option<Array>> {
    let (shape, given) = (predictions.shape()?, targets.shape()?);
    ensure!(!shape.is_empty(), Shape, "the predictions need a last axis, of classes");
    let (batch, are_classes) = (&shape[..shape.len() - 1], targets.dtype()? == DType::I64);
    ensure!(
        given == if are_classes { batch } else { shape },
        Shape,
        "the targets must be floats of shape {shape:?} or I64 classes of shape {batch:?}, but are \
         {} of shape {given:?}",
        targets.dtype()?
    );
    Ok(are_classes.then(|| targets.one_hot(shape[batch.len()], DType::Bool)))
}

/// Each sample's loss, from its target's logit and the other classes' exponentials. Kept apart, a
/// small sum of those does not round away beside the target's 1, in the loss or in its slopes.
pub(super) fn class_surprise(logits: &Array, is_target: &Array) -> Array {
    let peak = logits.stop_gradient().max_axes(Keep(-1));
    let shifted = logits - peak.gt(f64::NEG_INFINITY).select(&peak, 0.0);
    let own = is_target.select(&shifted, 0.0).sum_axes(-1);
    let others = is_target.select(0.0, shifted.exp()).sum_axes(-1);
    broadcast([&own, &others], |[own, others]| {
        let total = own.exp() + others;
        let trailing = total.eq(0.0).select(1.0, total).ln() - own;
        own.eq(0.0).select((others * (-own).exp()).ln_1p(), trailing)
    })
}

/// The cross-entropy of the probabilities whose logarithms are `logs`.
#[track_caller]
fn surprise(logs: &Array, targets: &Array, weight: Option<Array>) -> Result<Array> {
    let shape = logs.shape()?;
    // Selecting keeps out an Inf or NaN in another class, which multiplying would not.
    let terms = match (weight, class_mask(logs, targets)?) {
        (None, Some(is_target)) => is_target.select(logs, 0.0),
        (None, None) => weighted(logs, targets),
        (Some(weight), Some(is_target)) => {
            let weight = weight.convert_like(logs).broadcast_to(shape);
            weighted(&is_target.select(logs, 0.0), &is_target.select(weight, 0.0))
        }
        (Some(weight), None) => {
            weighted(logs, &(weight.convert_like(logs).broadcast_to(shape) * targets))
        }
    };
    Ok(0.0 - terms.sum_axes(-1).mean())
}

/// Only 0·ln 0 is masked, so that a share of 0 keeps its own slope, ln p.
#[track_caller]
fn weighted(logs: &Array, shares: &Array) -> Array {
    broadcast([logs, shares], |[log, share]| {
        (share.eq(0.0) & log.eq(f64::NEG_INFINITY)).select(0.0, share * log)
    })
}
