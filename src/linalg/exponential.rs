//! Powers and exponentials of matrices.

use super::{Failures, identity, largest, square};
use crate::array::Array;
use crate::dtype::DType;
use crate::error::Result;
use crate::ops::Keep;
use crate::shape;
use crate::transform::{vmap, while_loop};

/// `exp(A) − I` by its series to a degree of `4·blocks`, with Horner's rule in `A⁴`.
fn series(a: &Array, blocks: usize) -> Array {
    let second = a.matmul(a);
    let powers = [a.clone(), second.clone(), second.matmul(a), second.matmul(&second)];
    let factorial = |n: usize| (1..=n).map(|k| k as f64).product::<f64>();
    let block = |at: usize| {
        let term = |k: usize| &powers[k] / factorial(4 * at + k + 1);
        term(3) + term(2) + term(1) + term(0)
    };
    (0..blocks - 1).rev().fold(block(blocks - 1), |sum, at| powers[3].matmul(sum) + block(at))
}

/// `I + excess`, squared so many times.
///
/// A 1 on the diagonal is kept apart from its element until that has shrunk. So an element near 1
/// keeps its digits however often it is squared, and one that decays keeps its own.
fn squared((excess, times): &(Array, Array)) -> Result<Array> {
    let step = |(rest, ones, times): &(Array, Array, Array)| {
        let rest = (ones.unsqueeze(1) + ones) * rest + rest.matmul(rest);
        let kept = ones.masked(&(rest.stop_gradient().diagonal(0) + 1.0).abs2().gt(0.25));
        (rest + (ones - &kept).diag_embed(0), kept, times - 1.0)
    };
    let start = (excess.clone(), excess.diagonal(0).re().ones_like(), times.clone());
    let (rest, ones, _) = while_loop(|(.., times)| times.gt(0.0), step, &start)?;
    Ok(rest + ones.diag_embed(0))
}

impl Array {
    /// The exponential of each matrix, by scaling and squaring as often as that matrix needs. One that
    /// is not finite gives NaN.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let shear = Array::new([0.0, 8.0, 0.0, 0.0], [2, 2]);
    /// assert_eq!(shear.expm().to_vec::<f64>()?, [1.0, 8.0, 0.0, 1.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn expm(&self) -> Self {
        Self::operation("expm", [self], |[meta]| {
            let ((a, len), (batch, ..)) = (square(self)?, meta.matrices()?);
            if meta.count() == 0 {
                return Ok(a);
            }
            // Up to this norm, the first term that the series leaves out is below a rounding error.
            let (blocks, reach) =
                if a.dtype()?.real() == DType::F32 { (2, 0.5) } else { (4, 0.75) };
            let norm = largest(&a.stop_gradient().abs().sum_axes(Keep(-2))) / reach;
            let failures = Failures(!norm.is_finite());
            let times = norm.log2().ceil().maximum(0.0).masked(&!&failures.0);
            // Unlike a select alone, this lets a spoilt cotangent through.
            let scale = (-&times).exp2();
            let scaled = (&a * &scale).refined(&(a * scale).masked(&!&failures.0));
            let (excess, members) = (series(&scaled, blocks), shape::count(batch));
            let power = match members {
                1 => squared(&(excess.reshaped(&[len, len]), times.reshaped(&[]))),
                _ => vmap(squared, &(excess.reshaped(&[members, len, len]), times.flatten())),
            };
            Ok(failures.spoil(&power?.reshaped(&meta.shape)))
        })
    }

    /// Each matrix to an integer power, by repeated squaring. A negative power is one of the
    /// [inverse](Self::inv).
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let fibonacci = Array::new([1.0, 1.0, 1.0, 0.0], [2, 2]).matrix_power(10);
    /// assert_eq!(fibonacci.to_vec::<f64>()?, [89.0, 55.0, 55.0, 34.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn matrix_power(&self, exponent: i64) -> Self {
        Self::operation("matrix_power", [self], |[meta]| {
            let ((a, _), bits) = (square(self)?, exponent.unsigned_abs());
            let Some(highest) = bits.checked_ilog2() else {
                return Ok(identity(&a).expanded(&meta.shape));
            };
            let base = if exponent < 0 { a.inv() } else { a };
            Ok((0..highest).rev().fold(base.clone(), |power, bit| {
                let power = power.matmul(&power);
                if bits >> bit & 1 == 1 { power.matmul(&base) } else { power }
            }))
        })
    }
}
