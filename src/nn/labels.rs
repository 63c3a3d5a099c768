//! Cross-entropies with options for their labels, and the binary one.

use super::losses::{class_mask, class_surprise};
use super::named;
use crate::error::ensure;
use crate::{Array, DType, Result};

/// The cross-entropy of `I64` classes, with labels that are ignored or smoothed, as in PyTorch.
///
/// ```
/// use dualcast::{nn::CrossEntropy, *};
///
/// let (logits, classes) = (Array::new([0.0, 0.0, 9.0, 1.0], [2, 2]), Array::new([1, -100], [2]));
/// let loss = CrossEntropy::default().ignore(-100).smoothing(0.1).of_logits(&logits, &classes);
/// assert!((loss.item::<f64>()? - 2.0_f64.ln()).abs() < 1e-15);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct CrossEntropy {
    ignored: Option<i64>,
    smoothing: f64,
}

impl CrossEntropy {
    /// Leaves samples with this label out of the mean. If that is all of them, the loss is 0.
    pub fn ignore(self, label: i64) -> Self {
        Self { ignored: Some(label), ..self }
    }

    /// Spreads this share of each target evenly over all classes.
    pub fn smoothing(self, share: f64) -> Self {
        Self { smoothing: share, ..self }
    }

    /// As [`logit_cross_entropy`](super::logit_cross_entropy).
    #[track_caller]
    pub fn of_logits(self, logits: &Array, classes: &Array) -> Array {
        let losses =
            |is_target: &Array| (class_surprise(logits, is_target), logits.log_softmax(-1));
        named("CrossEntropy::of_logits", || self.mean(logits, classes, losses))
    }

    /// As [`cross_entropy`](super::cross_entropy) with a weight of 1.
    #[track_caller]
    pub fn of_probabilities(self, probabilities: &Array, classes: &Array) -> Array {
        let logs = probabilities.ln();
        let losses = |is_target: &Array| (-is_target.select(&logs, 0.0).sum_axes(-1), logs.clone());
        named("CrossEntropy::of_probabilities", || self.mean(probabilities, classes, losses))
    }

    /// `losses` gives each sample's plain loss, and the logarithms of its probabilities.
    fn mean(
        self,
        predictions: &Array,
        classes: &Array,
        losses: impl FnOnce(&Array) -> (Array, Array),
    ) -> Result<Array> {
        let share = self.smoothing;
        ensure!(
            (0.0..=1.0).contains(&share),
            Argument,
            "the smoothing must lie in [0, 1], but is {share}"
        );
        let dtype = classes.dtype()?;
        ensure!(dtype == DType::I64, Type, "the labels must be I64 classes, but are {dtype}");
        let counts = self.ignored.map_or_else(|| classes.eq(classes), |label| classes.ne(label));
        let is_target = class_mask(predictions, &counts.select(classes, 0))?;
        let (plain, logs) = losses(&is_target.expect("these are classes"));
        let each =
            if share == 0.0 { plain } else { (1.0 - share) * plain - share * logs.mean_axes(-1) };
        Ok(counts.select(each / counts.sum().maximum(1), 0.0).sum())
    }
}

/// The mean of `−t·ln σ(x) − (1 − t)·ln σ(−x)` for logits x and targets t in `[0, 1]`, which must have
/// one shape. It is accurate for logits of any size.
///
/// ```
/// use dualcast::*;
///
/// let loss = nn::logit_binary_cross_entropy(&Array::new([1000.0, 1000.0], [2]), &Array::new([true, false], [2]));
/// assert_eq!(loss.item::<f64>()?, 500.0);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn logit_binary_cross_entropy(logits: &Array, targets: &Array) -> Array {
    named("logit_binary_cross_entropy", || {
        let (ours, theirs) = (logits.shape()?, targets.shape()?);
        ensure!(
            ours == theirs,
            Shape,
            "the logits have shape {ours:?}, but the targets {theirs:?}"
        );
        let [no, yes] = [logits.softplus(), (-logits).softplus()];
        let targets = targets.convert_like(&no);
        // A side with no share adds nothing, even if its logit is infinite.
        let term = |share: &Array, loss: &Array| {
            (share.eq(0.0) & loss.is_infinite()).select(0.0, share * loss)
        };
        Ok((term(&targets, &yes) + term(&(1.0 - &targets), &no)).mean())
    })
}
