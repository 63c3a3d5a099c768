//! The layers that carry no state: dense, embedding and dropout.

use super::named;
use crate::error::ensure;
use crate::{Array, DType, Device, Key, Result, Tree};

/// The affine map `x·weight + bias`.
///
/// ```
/// use dualcast::{nn::Dense, *};
///
/// let layer = Dense { weight: Array::new([1.0, 2.0], [2, 1]), bias: Array::new([-4.0], [1]) };
/// let batch = Array::new([1.0, 1.0, 3.0, 2.0], [2, 2]);
/// assert_eq!(layer.apply(&batch).relu().to_vec::<f64>()?, [0.0, 3.0]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Tree)]
pub struct Dense {
    /// Of shape `[inputs, outputs]`: the transpose of PyTorch's, even when it is square.
    pub weight: Array,
    /// Of shape `[outputs]`.
    pub bias: Array,
}

impl Dense {
    /// A layer with a bias of zero, and weights uniform in `±√(6 / (inputs + outputs))`.
    #[track_caller]
    pub fn new(key: &Key, inputs: usize, outputs: usize, dtype: DType, device: &Device) -> Self {
        Self {
            weight: named("Dense::new", || Ok(glorot(key, [inputs, outputs], dtype, device))),
            bias: named("Dense::new", || Ok(Array::zeros([outputs], dtype, device))),
        }
    }

    /// Maps the shape `[.., inputs]` to `[.., outputs]`.
    #[track_caller]
    pub fn apply(&self, x: &Array) -> Array {
        named("Dense::apply", || Ok(x.matmul(&self.weight) + &self.bias))
    }
}

/// Weights that keep the variance of values and of cotangents about level from layer to layer.
pub(super) fn glorot(key: &Key, shape: [usize; 2], dtype: DType, device: &Device) -> Array {
    let bound = (6.0 / (shape[0] as f64 + shape[1] as f64)).sqrt();
    key.uniform(shape, dtype, device).mul_add(2.0 * bound, -bound)
}

/// A trained vector for each token.
///
/// ```
/// use dualcast::{nn::Embedding, *};
///
/// let letters = Embedding::new(&Key::new(0), 26, 8, DType::F32, &Device::cpu());
/// assert_eq!(letters.apply(&Array::new([2_i64, 0, 1], [3])).shape()?, [3, 8]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Tree)]
pub struct Embedding {
    /// Of shape `[tokens, width]`.
    pub table: Array,
}

impl Embedding {
    /// A table of standard normal draws.
    #[track_caller]
    pub fn new(key: &Key, tokens: usize, width: usize, dtype: DType, device: &Device) -> Self {
        Self { table: named("Embedding::new", || Ok(key.normal([tokens, width], dtype, device))) }
    }

    /// The rows that `I64` tokens name, as [`Array::take`] picks them: `[..]` gives `[.., width]`.
    #[track_caller]
    pub fn apply(&self, tokens: &Array) -> Array {
        named("Embedding::apply", || Ok(self.table.take(0, tokens)))
    }
}

/// Zeroes each element with the given probability, and scales the rest so that the mean is kept.
///
/// The key alone decides which, so give each step a new one. A probability of 0 returns `x`.
///
/// ```
/// use dualcast::*;
///
/// let thinned = nn::dropout(&Array::new([3.0; 8], [8]), 0.25, &Key::new(0));
/// assert!(thinned.to_vec::<f64>()?.iter().all(|&x| x == 0.0 || x == 4.0));
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn dropout(x: &Array, probability: f64, key: &Key) -> Array {
    named("dropout", || thinned(x, probability, key))
}

fn thinned(x: &Array, probability: f64, key: &Key) -> Result<Array> {
    ensure!(
        (0.0..=1.0).contains(&probability),
        Argument,
        "the probability must lie in [0, 1], but is {probability}"
    );
    if probability == 0.0 {
        return Ok(x.clone());
    }
    let kept = 1.0 - probability;
    Ok(key.bernoulli(kept, x.shape()?, &x.device()?).select(x * kept.recip(), 0.0))
}
