//! Gamma, beta and Poisson draws: elementwise functions of their parameters and of uniform numbers.

use super::random::{Key, positive};
use crate::array::Array;
use crate::backend::Device;
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::scalar::function::Function;
use crate::scalar::special::draws::GAMMA_UNIFORMS;
use crate::scalar::table::Binary;
use crate::shape;

impl Key {
    /// Gamma numbers of scale 1, as `F32` or `F64`. Their shape parameter `a` is a number or an array
    /// that broadcasts to `shape`. They are NaN where it is negative.
    ///
    /// They are differentiable in `a` to any order, as the quantile of a fixed probability, so the
    /// derivatives of a sample's mean are unbiased. Draws are made by rejection, so differences
    /// between draws from one key do not tend to those slopes.
    ///
    /// Draws of a small shape often underflow to 0, and [`log_gamma`](Self::log_gamma) does not.
    /// The probability of any event is right to within 2⁻³², up to rounding.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let mean = |a: &Array| Key::new(0).gamma(a, [10_000], DType::F64, &Device::cpu()).mean();
    /// let (value, slope) = value_and_grad(mean, &Array::scalar(2.5))?;
    /// assert!((value.item::<f64>()? - 2.5).abs() < 0.1 && (slope.item::<f64>()? - 1.0).abs() < 0.02);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn gamma(
        &self,
        a: impl Into<Array>,
        shape: impl AsRef<[usize]>,
        dtype: DType,
        device: &Device,
    ) -> Array {
        let a = a.into();
        Array::operation("gamma", [&self.0, &a], |_| {
            rounded(self.log_draws(0, &a, shape.as_ref(), device)?.exp(), dtype)
        })
    }

    /// The logarithms of the draws that [`gamma`](Self::gamma) makes from this key, found without
    /// underflow. Their [`softmax`](Array::softmax) is a Dirichlet draw.
    #[track_caller]
    pub fn log_gamma(
        &self,
        a: impl Into<Array>,
        shape: impl AsRef<[usize]>,
        dtype: DType,
        device: &Device,
    ) -> Array {
        let a = a.into();
        Array::operation("log_gamma", [&self.0, &a], |_| {
            rounded(self.log_draws(0, &a, shape.as_ref(), device)?, dtype)
        })
    }

    /// Beta numbers in `[0, 1]`, as `F32` or `F64`, whose mean is `a / (a + b)`.
    ///
    /// Each is the share of one [`gamma`](Self::gamma) draw in the sum of two, and is differentiable
    /// in both shapes as those are. It is right even where both draws underflow.
    #[track_caller]
    pub fn beta(
        &self,
        a: impl Into<Array>,
        b: impl Into<Array>,
        shape: impl AsRef<[usize]>,
        dtype: DType,
        device: &Device,
    ) -> Array {
        let (a, b) = (a.into(), b.into());
        Array::operation("beta", [&self.0, &a, &b], |_| {
            let draws = |word, a| self.log_draws(word, a, shape.as_ref(), device);
            rounded((draws(0, &a)? - draws(GAMMA_UNIFORMS, &b)?).sigmoid(), dtype)
        })
    }

    /// `I64` Poisson counts whose mean is `rate`, a number or an array that broadcasts to `shape`.
    ///
    /// A count is −1 where the rate is negative, NaN, or at least 9·10¹⁸. Each is the quantile of
    /// one uniform number, so for one key it grows with the rate. The probability of any event is
    /// right to within 2⁻³², up to the rounding of large counts to `F64`.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let counts = Key::new(0).poisson(Array::new([0.0, 1e4], [2]), [2], &Device::cpu());
    /// assert!(matches!(counts.to_vec::<i64>()?[..], [0, 9_500..10_500]));
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn poisson(
        &self,
        rate: impl Into<Array>,
        shape: impl AsRef<[usize]>,
        device: &Device,
    ) -> Array {
        let (rate, shape) = (rate.into(), shape.as_ref());
        Array::operation("poisson", [&self.0, &rate], |_| {
            let rate = parameter(&rate, shape)?.stop_gradient();
            // The middles of 2⁵² equal steps, none of which is 0 or 1.
            let u = positive(&self.words(0, shape, device.0)?, 52, DType::F64) - 0.5_f64.powi(53);
            Ok(Array::elementwise("poisson", Function::Poisson, [rate, u]))
        })
    }

    /// Logarithms of gamma draws in `F64`, from the words that start at `first`.
    fn log_draws(
        &self,
        first: usize,
        a: &Array,
        shape: &[usize],
        device: &Device,
    ) -> Result<Array> {
        let a = parameter(a, shape)?;
        let mut operands: [Array; 1 + GAMMA_UNIFORMS] = std::array::from_fn(|_| a.stop_gradient());
        for (operand, word) in operands[1..].iter_mut().zip(first as i64..) {
            *operand = positive(&self.words(word, shape, device.0)?, 53, DType::F64);
        }
        let draws = Array::elementwise("log_gamma", Function::LogGamma, operands);
        Ok(Array::elementwise("log_gamma", Function::Binary(Binary::GammaDraw), [a, draws]))
    }
}

/// A distribution's parameter, which must suit draws of `shape`.
fn parameter(values: &Array, shape: &[usize]) -> Result<Array> {
    let (own, dtype) = (values.shape()?, values.dtype()?);
    ensure!(!dtype.is_complex(), Type, "parameters must be real, but are {dtype}");
    let fits = shape::broadcast(own, shape).is_ok_and(|both| *both == *shape);
    ensure!(fits, Shape, "parameters of shape {own:?} do not broadcast to {shape:?}");
    Ok(values.cast(DType::F64))
}

fn rounded(draws: Array, dtype: DType) -> Result<Array> {
    let is_real = matches!(dtype, DType::F32 | DType::F64);
    ensure!(is_real, Type, "draws F32 or F64, but {dtype} was asked for");
    Ok(draws.cast(dtype))
}
