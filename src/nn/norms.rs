//! Layers that normalise. Their leaves have PyTorch's names.

use super::named;
use crate::error::ensure;
use crate::{Array, DType, Device, Keep, Result, Tree};

/// Broadcasting would hide a last axis of the wrong length.
fn check_features(x: &Array, weight: &Array) -> Result<()> {
    let (shape, own) = (x.shape()?, weight.shape()?);
    ensure!(
        own.len() == 1 && shape.ends_with(own),
        Shape,
        "the layer has {own:?} features, which must be last, but got shape {shape:?}"
    );
    Ok(())
}

/// Gives each sample's features a mean of 0 and a variance of 1, and then scales and shifts each.
///
/// ```
/// use dualcast::{nn::LayerNorm, *};
///
/// let layer = LayerNorm { epsilon: 0.0, ..LayerNorm::new(2, DType::F64, &Device::cpu()) };
/// assert_eq!(layer.apply(&Array::new([3.0, 7.0], [2])).to_vec::<f64>()?, [-1.0, 1.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Tree)]
pub struct LayerNorm {
    /// Of shape `[features]`.
    pub weight: Array,
    /// Of shape `[features]`, if it shifts.
    pub bias: Option<Array>,
    /// Is added to the variance.
    #[tree(constant)]
    pub epsilon: f64,
}

impl LayerNorm {
    /// With weights of 1, no shift, and an epsilon of 1e-5.
    #[track_caller]
    pub fn new(features: usize, dtype: DType, device: &Device) -> Self {
        let weight = named("LayerNorm::new", || Ok(Array::ones([features], dtype, device)));
        Self { bias: Some(weight.zeros_like()), weight, epsilon: 1e-5 }
    }

    /// Keeps the shape `[.., features]`.
    #[track_caller]
    pub fn apply(&self, x: &Array) -> Array {
        named("LayerNorm::apply", || {
            check_features(x, &self.weight)?;
            let centred = x - x.mean_axes(Keep(-1));
            let spread = (centred.abs2().mean_axes(Keep(-1)) + self.epsilon).sqrt();
            Ok(self.bias.iter().fold(centred * spread.recip() * &self.weight, |y, bias| y + bias))
        })
    }
}

/// Gives each sample's features a mean square of 1, and then scales each.
#[derive(Clone, Debug, Tree)]
pub struct RmsNorm {
    /// Of shape `[features]`.
    pub weight: Array,
    /// Is added to the mean square.
    #[tree(constant)]
    pub epsilon: f64,
}

impl RmsNorm {
    /// With weights of 1, and an epsilon of 1e-6.
    #[track_caller]
    pub fn new(features: usize, dtype: DType, device: &Device) -> Self {
        Self {
            weight: named("RmsNorm::new", || Ok(Array::ones([features], dtype, device))),
            epsilon: 1e-6,
        }
    }

    /// Keeps the shape `[.., features]`.
    #[track_caller]
    pub fn apply(&self, x: &Array) -> Array {
        named("RmsNorm::apply", || {
            check_features(x, &self.weight)?;
            Ok(x * (x.abs2().mean_axes(Keep(-1)) + self.epsilon).sqrt().recip() * &self.weight)
        })
    }
}

/// Gives each feature a mean of 0 and a variance of 1 over all other axes, and then scales and shifts it.
///
/// ```
/// use dualcast::{nn::BatchNorm, *};
///
/// let layer = BatchNorm::new(1, DType::F64, &Device::cpu());
/// let (y, layer) = layer.train(&Array::new([8.0, 12.0], [2, 1]));
/// assert_eq!((y.round().to_vec::<f64>()?, layer.running_mean.item::<f64>()?), (vec![-1.0, 1.0], 1.0));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Tree)]
pub struct BatchNorm {
    /// Of shape `[features]`, as are the other arrays.
    pub weight: Array,
    /// The shift.
    pub bias: Array,
    /// The mean of recent batches.
    #[tree(frozen)]
    pub running_mean: Array,
    /// Their unbiased variance.
    #[tree(frozen)]
    pub running_var: Array,
    /// A new batch's share in those two.
    #[tree(constant)]
    pub momentum: f64,
    /// Is added to the variance.
    #[tree(constant)]
    pub epsilon: f64,
}

impl BatchNorm {
    /// With weights of 1, no shift, a momentum of 0.1 and an epsilon of 1e-5.
    #[track_caller]
    pub fn new(features: usize, dtype: DType, device: &Device) -> Self {
        let ones = named("BatchNorm::new", || Ok(Array::ones([features], dtype, device)));
        let (bias, running_mean) = (ones.zeros_like(), ones.zeros_like());
        Self {
            weight: ones.clone(),
            bias,
            running_mean,
            running_var: ones,
            momentum: 0.1,
            epsilon: 1e-5,
        }
    }

    /// Normalises `[.., features]` by the running statistics.
    #[track_caller]
    pub fn apply(&self, x: &Array) -> Array {
        named("BatchNorm::apply", || {
            check_features(x, &self.weight)?;
            Ok(self.scaled(&(x - &self.running_mean), &self.running_var))
        })
    }

    /// Normalises by the batch's own statistics. Also returns the layer with those taken into its
    /// running ones: hand it out of a loss by [`value_and_grad_with_aux`](crate::value_and_grad_with_aux).
    #[track_caller]
    pub fn train(&self, x: &Array) -> (Array, Self) {
        let mut next = self.clone();
        let y = named("BatchNorm::train", || {
            check_features(x, &self.weight)?;
            let (shape, axes) = (x.shape()?, Vec::from_iter(0..x.shape()?.len() - 1));
            let count = shape[..axes.len()].iter().product::<usize>() as f64;
            ensure!(count > 1.0, Shape, "a variance needs two samples, but got shape {shape:?}");
            let mean = x.mean_axes(&axes);
            let centred = x - &mean;
            let variance = centred.abs2().mean_axes(&axes);
            let blend = |old: &Array, new: Array| {
                (old + self.momentum * (new - old)).stop_gradient().convert_like(old)
            };
            next.running_mean = blend(&self.running_mean, mean);
            next.running_var = blend(&self.running_var, &variance * (count / (count - 1.0)));
            Ok(self.scaled(&centred, &variance))
        });
        (y, next)
    }

    fn scaled(&self, centred: &Array, variance: &Array) -> Array {
        centred * (&self.weight / (variance + self.epsilon).sqrt()) + &self.bias
    }
}
