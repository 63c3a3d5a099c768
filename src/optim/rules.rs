//! Gradient descent and Adam. Both take the same steps as PyTorch's.

use super::Optimizer;
use crate::error::ensure;
use crate::{Array, Result, broadcast_many};

/// Gradient descent: `velocity = momentum·velocity + gradient`, then `parameter −= rate·velocity`.
///
/// The default has no momentum, and so remembers nothing.
///
/// ```
/// use dualcast::optim::{Optimizer, Sgd};
/// use dualcast::*;
///
/// let (sgd, x, gradient) = (Sgd::with_momentum(0.5)?, Array::scalar(9.0), Array::scalar(2.0));
/// let (x, state) = sgd.update(&x, &gradient, &sgd.init(&x)?, 1.0)?;
/// let (x, _) = sgd.update(&x, &gradient, &state, 1.0)?;
/// assert_eq!(x.item::<f64>()?, 9.0 - 2.0 - 3.0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sgd {
    momentum: f64,
}

impl Sgd {
    /// With a momentum in `[0, 1)`.
    pub fn with_momentum(momentum: f64) -> Result<Self> {
        Ok(Self { momentum: decay("the momentum", momentum)? })
    }
}

impl Optimizer for Sgd {
    /// The velocity, if there is momentum.
    type Memory = Option<Array>;

    fn blank(&self, parameter: &Array) -> Self::Memory {
        (self.momentum > 0.0).then(|| parameter.zeros_like())
    }

    fn rule(
        &self,
        rate: Array,
        _step: Array,
    ) -> impl Fn(&Array, &Array, &Self::Memory) -> (Array, Self::Memory) {
        move |parameter, gradient, velocity| {
            let velocity = velocity.as_ref().map(|velocity| self.momentum * velocity + gradient);
            (parameter - &rate * velocity.as_ref().unwrap_or(gradient), velocity)
        }
    }
}

/// Adam (Kingma and Ba, 2015): `parameter −= rate·m / (√v + epsilon)`, where `m` and `v` are running
/// means of the gradient and of its square, corrected for having started at zero.
///
/// The default has decays of 0.9 and 0.999, and an epsilon of 1e-8. The [module](super) has an
/// example.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Adam {
    beta1: f64,
    beta2: f64,
    epsilon: f64,
}

impl Adam {
    /// With the decays of `m` and of `v`, both in `[0, 1)`, and a positive epsilon.
    pub fn new(beta1: f64, beta2: f64, epsilon: f64) -> Result<Self> {
        ensure!(epsilon > 0.0, Argument, "epsilon must be positive, but is {epsilon}");
        Ok(Self { beta1: decay("beta1", beta1)?, beta2: decay("beta2", beta2)?, epsilon })
    }
}

impl Default for Adam {
    fn default() -> Self {
        Self { beta1: 0.9, beta2: 0.999, epsilon: 1e-8 }
    }
}

impl Optimizer for Adam {
    /// The running means of the gradient and of its square.
    type Memory = [Array; 2];

    fn blank(&self, parameter: &Array) -> Self::Memory {
        [parameter.zeros_like(), parameter.zeros_like()]
    }

    fn rule(
        &self,
        rate: Array,
        step: Array,
    ) -> impl Fn(&Array, &Array, &Self::Memory) -> (Array, Self::Memory) {
        let Self { beta1, beta2, epsilon } = *self;
        // 1 − βᵗ, without cancellation.
        let filled = |beta: f64| -(&step * beta.ln()).exp_m1();
        let (stride, gain) = (rate / filled(beta1), filled(beta2).sqrt().recip());
        move |parameter, gradient, [m, v]| {
            let operands = [parameter, gradient, m, v, &stride, &gain];
            let [parameter, m, v] = broadcast_many(operands, |[x, g, m, v, stride, gain]| {
                let (m, v) = (beta1 * m + (1.0 - beta1) * g, beta2 * v + (1.0 - beta2) * g * g);
                [x - stride * m / (v.sqrt() * gain + epsilon), m, v]
            });
            (parameter, [m, v])
        }
    }
}

fn decay(name: &str, value: f64) -> Result<f64> {
    ensure!((0.0..1.0).contains(&value), Argument, "{name} must lie in [0, 1), but is {value}");
    Ok(value)
}
