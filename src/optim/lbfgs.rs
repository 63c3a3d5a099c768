//! L-BFGS. Its vectors stay on the device, and only inner products are read.

use std::collections::VecDeque;

use super::line_search::{Probe, search};
use super::parameters::fitted;
use crate::error::{during, ensure};
use crate::{Array, Result, Tree, eval, ravel};

/// Minimises a smooth, deterministic loss by limited-memory BFGS, with a strong-Wolfe line search.
///
/// ```
/// use dualcast::optim::{Lbfgs, Stop};
/// use dualcast::*;
///
/// let valley = |(x, y): &(Array, Array)| (1.0 - x).abs2() + 100.0 * (y - x * x).abs2();
/// let start = (Array::scalar(-1.2), Array::scalar(1.0));
/// let found = Lbfgs::default().minimize(|point| value_and_grad(valley, point), &start)?;
/// assert_eq!(found.stop, Stop::Converged);
/// assert!((found.point.0.item::<f64>()? - 1.0).abs() < 1e-6);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Lbfgs {
    iterations: usize,
    history: usize,
    tolerance: f64,
}

/// Where [`Lbfgs::minimize`] ended. Check [`stop`](Self::stop) before you trust it as a minimum.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Minimum<M> {
    /// The last point that was accepted.
    pub point: M,
    /// The loss there.
    pub loss: f64,
    /// How many steps were taken.
    pub iterations: usize,
    /// Why no more were.
    pub stop: Stop,
}

/// Why [`Lbfgs::minimize`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// The gradient is within the tolerance.
    Converged,
    /// No step down the gradient lowers the loss: rounding hides the gain, or the loss has a kink.
    Stalled,
    /// The iterations ran out.
    Exhausted,
}

impl Default for Lbfgs {
    fn default() -> Self {
        Self { iterations: 1000, history: 10, tolerance: 1e-7 }
    }
}

impl Lbfgs {
    /// The most steps to take. The default is 1,000.
    pub fn iterations(self, iterations: usize) -> Self {
        Self { iterations, ..self }
    }

    /// How many steps to remember, each as two vectors of the model's size. The default is 10.
    pub fn history(self, history: usize) -> Self {
        Self { history, ..self }
    }

    /// Ends once no element of the gradient is larger than this. The default is 1e-7.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Descends from `start`. The closure returns the loss and its gradient, so it can call
    /// [`value_and_grad`](crate::value_and_grad) or a compiled function, and show progress.
    ///
    /// The loss may be infinite or NaN away from the start: such steps are shortened.
    #[track_caller]
    pub fn minimize<M: Tree>(
        self,
        loss_and_gradient: impl FnMut(&M) -> Result<(Array, M)>,
        start: &M,
    ) -> Result<Minimum<M>> {
        during("Lbfgs::minimize", || self.descend(loss_and_gradient, start))
    }

    fn descend<M: Tree>(
        self,
        mut loss_and_gradient: impl FnMut(&M) -> Result<(Array, M)>,
        start: &M,
    ) -> Result<Minimum<M>> {
        let (tolerance, (position, unravel)) = (self.tolerance, ravel(start)?);
        ensure!(tolerance >= 0.0, Argument, "the tolerance must be 0 or more, but is {tolerance}");
        ensure!(position.size()? > 0, Argument, "there is nothing to train: no unfrozen floats");
        let mut point_at = |position: Array| {
            let model = unravel.call(&position)?;
            let (loss, gradient) = loss_and_gradient(&model)?;
            let (gradient, _) = ravel(&fitted(&gradient, &model)?)?;
            eval(&[position.clone(), loss.clone(), gradient.clone()])?;
            Ok(Point { position, loss: loss.item()?, gradient })
        };

        let mut here = point_at(position)?;
        let (loss, steepest) = (here.loss, here.steepest()?);
        ensure!(
            loss.is_finite() && steepest.is_finite(),
            Argument,
            "the start must be finite, but its loss is {loss} and its largest slope {steepest}"
        );
        let (mut history, mut iterations) = (VecDeque::new(), 0);
        let stop = loop {
            let steepest = here.steepest()?;
            if steepest <= tolerance {
                break Stop::Converged;
            } else if iterations == self.iterations {
                break Stop::Exhausted;
            }
            match here.downhill(&direction(&here.gradient, steepest, &history)?, &mut point_at)? {
                Some(next) => {
                    history.extend(Secant::between(&here, &next)?);
                    history.drain(..history.len().saturating_sub(self.history));
                    (here, iterations) = (next, iterations + 1);
                }
                None if history.is_empty() => break Stop::Stalled,
                None => history.clear(),
            }
        };
        Ok(Minimum { point: unravel.call(&here.position)?, loss: here.loss, iterations, stop })
    }
}

/// A ravelled model, with its loss and its gradient.
struct Point {
    position: Array,
    loss: f64,
    gradient: Array,
}

impl Point {
    fn steepest(&self) -> Result<f64> {
        self.gradient.abs().max().item()
    }

    /// A lower point along `direction`, if one can be found.
    fn downhill(
        &self,
        direction: &Array,
        mut point_at: impl FnMut(Array) -> Result<Self>,
    ) -> Result<Option<Self>> {
        let probe = |step, point: &Self| -> Result<Probe> {
            Ok(Probe { step, value: point.loss, slope: dot(&point.gradient, direction).item()? })
        };
        let origin = probe(0.0, self)?;
        if origin.slope.is_nan() || origin.slope >= 0.0 {
            return Ok(None);
        }
        search(origin, 1.0, |step| {
            let point = point_at(direction.mul_add(step, &self.position))?;
            Ok((probe(step, &point)?, point))
        })
    }
}

/// A step `s`, and the change `y` of the gradient over it.
struct Secant {
    s: Array,
    y: Array,
    sy: f64,
    yy: f64,
}

impl Secant {
    /// None unless the loss curves upwards, which keeps the inverse Hessian positive definite.
    fn between(from: &Point, to: &Point) -> Result<Option<Self>> {
        let (s, y) = (&to.position - &from.position, &to.gradient - &from.gradient);
        let products = [dot(&s, &y), dot(&y, &y)];
        eval(&products)?;
        let (sy, yy): (f64, f64) = (products[0].item()?, products[1].item()?);
        Ok((sy > 0.0 && (sy / yy).is_normal()).then_some(Self { s, y, sy, yy }))
    }
}

/// `−H·gradient` by the two-loop recursion, where `H` estimates the inverse Hessian. With no
/// history, `H` is such that no parameter moves by more than 1.
fn direction(gradient: &Array, steepest: f64, history: &VecDeque<Secant>) -> Result<Array> {
    // Each stage runs by itself, so that the same few plans serve a history of any length.
    let shifted = |q: &Array, along: &Array, amount: &Array| {
        let q = along.mul_add(amount, q);
        eval(&q).map(|()| q)
    };
    let (mut q, mut shares) = (-gradient, Vec::new());
    for Secant { s, y, sy, .. } in history.iter().rev() {
        let share = dot(s, &q) / *sy;
        q = shifted(&q, y, &-&share)?;
        shares.push(share);
    }
    q *= history.back().map_or(steepest.recip(), |last| last.sy / last.yy);
    for (Secant { s, y, sy, .. }, share) in history.iter().zip(shares.iter().rev()) {
        q = shifted(&q, s, &(share - dot(y, &q) / *sy))?;
    }
    Ok(q)
}

fn dot(a: &Array, b: &Array) -> Array {
    (a * b).sum()
}
