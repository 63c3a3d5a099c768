//! Scaled dot-product attention, and a layer of several heads of it.

use super::{Dense, named};
use crate::error::ensure;
use crate::{Array, DType, Device, Key, Result, Tree};

/// For each query, the mean of the values under a softmax of its products with the keys, over `√width`.
///
/// The shapes are `[.., queries, width]`, `[.., keys, width]` and `[.., keys, outputs]`. The mask
/// broadcasts to `[.., queries, keys]`. It is true where a query may see a key, or else holds floats that
/// are added to the scores. A query that sees no key gives zeros.
///
/// ```
/// use dualcast::*;
///
/// let x = Array::new([0.0, 0.0], [2, 1]);
/// let causal = Array::ones([2, 2], DType::Bool, &Device::cpu()).tril(0);
/// let y = nn::attention(&x, &x, &Array::new([2.0, 4.0], [2, 1]), Some(&causal));
/// assert_eq!(y.to_vec::<f64>()?, [2.0, 3.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn attention(queries: &Array, keys: &Array, values: &Array, mask: Option<&Array>) -> Array {
    named("attention", || attended(queries, keys, values, mask))
}

fn attended(queries: &Array, keys: &Array, values: &Array, mask: Option<&Array>) -> Result<Array> {
    let [q, k, v] = [queries.shape()?, keys.shape()?, values.shape()?];
    let fits = matches!((q, k, v), ([.., _, a], [.., m, b], [.., n, _]) if a == b && m == n);
    ensure!(
        fits,
        Shape,
        "queries {q:?} and keys {k:?} need one width, and the keys and values {v:?} one count"
    );
    let scores = queries.matmul(keys.transpose()) * (q[q.len() - 1].max(1) as f64).sqrt().recip();
    let scores = match mask {
        Some(mask) => masked(scores, mask)?,
        None => scores,
    };
    Ok(scores.softmax(-1).matmul(values))
}

fn masked(scores: Array, mask: &Array) -> Result<Array> {
    let (spread, dtype) = (mask.broadcast_to(scores.shape()?), mask.dtype()?);
    if dtype == DType::Bool {
        return Ok(spread.select(scores, f64::NEG_INFINITY));
    }
    ensure!(
        dtype.is_float(),
        Type,
        "the mask must be Bool or a float, but is {dtype}: compare it with 0"
    );
    Ok(spread.convert_like(&scores) + scores)
}

/// Several heads of [`attention`], between four projections.
///
/// ```
/// use dualcast::{nn::Attention, *};
///
/// let device = Device::best();
/// let (layer, x) = (Attention::new(&Key::new(0), 8, 2, DType::F32, &device), Array::ones([3, 5, 8], DType::F32, &device));
/// assert_eq!(layer.apply(&x, &x, None).shape()?, [3, 5, 8]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Tree)]
pub struct Attention {
    /// Makes all heads' queries, side by side.
    pub query: Dense,
    /// Makes their keys.
    pub key: Dense,
    /// Makes their values.
    pub value: Dense,
    /// Mixes their results.
    pub output: Dense,
    /// How many there are. It must divide the width.
    #[tree(constant)]
    pub heads: usize,
}

impl Attention {
    /// A layer whose projections are as [`Dense::new`] makes them.
    #[track_caller]
    pub fn new(key: &Key, width: usize, heads: usize, dtype: DType, device: &Device) -> Self {
        let [query, key, value, output] =
            key.split().map(|key| Dense::new(&key, width, width, dtype, device));
        Self { query, key, value, output, heads }
    }

    /// Lets `x`, of shape `[.., queries, width]`, attend to `context`, which may be `x` itself. The mask
    /// broadcasts to `[.., queries, keys]`, and serves all heads. With one more axis, it broadcasts to
    /// `[.., heads, queries, keys]`.
    #[track_caller]
    pub fn apply(&self, x: &Array, context: &Array, mask: Option<&Array>) -> Array {
        named("Attention::apply", || {
            let heads = self.heads;
            let split = |layer: &Dense, x: &Array| {
                let y = layer.apply(x);
                let (shape, width) = (y.shape()?, y.shape()?.last().copied().unwrap_or(0));
                ensure!(
                    shape.len() > 1,
                    Shape,
                    "a sequence has two axes at least, but got {:?}",
                    x.shape()?
                );
                ensure!(
                    heads > 0 && width % heads == 0,
                    Shape,
                    "a width of {width} does not split into {heads} heads"
                );
                Ok(y.reshape([&shape[..shape.len() - 1], &[heads, width / heads]].concat())
                    .swap_axes(-3, -2))
            };
            let [q, k, v] =
                [split(&self.query, x)?, split(&self.key, context)?, split(&self.value, context)?];
            let rank = q.shape()?.len().max(k.shape()?.len());
            let mask = mask.map(|mask| {
                if mask.shape().is_ok_and(|own| (3..rank).contains(&own.len())) {
                    mask.unsqueeze(-3)
                } else {
                    mask.clone()
                }
            });
            let y = attended(&q, &k, &v, mask.as_ref())?.swap_axes(-3, -2);
            let (front, last) = y.shape()?.split_at(y.shape()?.len() - 2);
            Ok(self.output.apply(&y.reshape([front, &[last[0] * last[1]]].concat())))
        })
    }
}
