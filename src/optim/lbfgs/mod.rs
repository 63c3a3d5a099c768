//! L-BFGS: its options and its loop. Vectors stay on the device, and only inner products are read.

mod direction;
mod point;

use std::collections::VecDeque;
use std::fmt;
use std::ops::ControlFlow;

use self::direction::{Secant, direction};
use self::point::Point;
use super::bounds::Bounds;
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
    loss_tolerance: f64,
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
    /// A tolerance is met, or the loss is smooth and at its minimum to within rounding.
    Converged,
    /// No step down the gradient lowers the loss: it has a kink or a cliff, or the gradient is wrong.
    Stalled,
    /// The iterations ran out.
    Exhausted,
    /// The callback asked for that.
    Interrupted,
}

impl Default for Lbfgs {
    fn default() -> Self {
        Self { iterations: 1000, history: 10, tolerance: 1e-7, loss_tolerance: 0.0 }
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

    /// Also ends once a step lowers the loss by no more than this share of it. The default is 0.
    pub fn loss_tolerance(self, relative: f64) -> Self {
        Self { loss_tolerance: relative, ..self }
    }

    /// As for [`LbfgsFor::bounds`].
    pub fn bounds<'a, M: Tree>(self, lower: &M, upper: &M) -> LbfgsFor<'a, M> {
        self.descent().bounds(lower, upper)
    }

    /// As for [`LbfgsFor::callback`].
    pub fn callback<'a, M: Tree>(
        self,
        each: impl FnMut(&Minimum<M>) -> ControlFlow<()> + 'a,
    ) -> LbfgsFor<'a, M> {
        self.descent().callback(each)
    }

    fn descent<'a, M>(self) -> LbfgsFor<'a, M> {
        LbfgsFor { options: self, bounds: None, callback: None }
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
        self.descent().minimize(loss_and_gradient, start)
    }
}

type Callback<'a, M> = Box<dyn FnMut(&Minimum<M>) -> ControlFlow<()> + 'a>;

/// [`Lbfgs`] with the options that are for one type of model.
///
/// ```
/// use std::ops::ControlFlow;
/// use dualcast::optim::{Lbfgs, Minimum};
/// use dualcast::*;
///
/// let (target, mut losses) = (Array::new([-1.0, 0.5, 2.0], [3]), Vec::new());
/// let found = Lbfgs::default()
///     .bounds(&Array::scalar(0.0), &Array::scalar(1.0))
///     .callback(|now: &Minimum<Array>| ControlFlow::Continue(losses.push(now.loss)))
///     .minimize(|x| value_and_grad(|x| (x - &target).abs2().sum(), x), &target.zeros_like())?;
/// assert!((found.point - target.clamp(0.0, 1.0)).norm().item::<f64>()? < 1e-7);
/// assert_eq!(losses.len(), found.iterations);
/// # Ok::<(), Error>(())
/// ```
#[must_use]
pub struct LbfgsFor<'a, M> {
    options: Lbfgs,
    bounds: Option<Bounds>,
    callback: Option<Callback<'a, M>>,
}

impl<'a, M: Tree> LbfgsFor<'a, M> {
    /// Keeps the model within two trees like it, whose leaves broadcast to its own and may be infinite.
    /// A start outside is moved in. A slope that pushes against a bound counts as 0.
    pub fn bounds(self, lower: &M, upper: &M) -> Self {
        Self { bounds: Some(Bounds::new(lower, upper)), ..self }
    }

    /// Shows `each` what would be returned after every step, and stops there if it breaks.
    pub fn callback(self, each: impl FnMut(&Minimum<M>) -> ControlFlow<()> + 'a) -> Self {
        Self { callback: Some(Box::new(each)), ..self }
    }

    /// As for [`Lbfgs::minimize`].
    #[track_caller]
    pub fn minimize(
        self,
        loss_and_gradient: impl FnMut(&M) -> Result<(Array, M)>,
        start: &M,
    ) -> Result<Minimum<M>> {
        during("Lbfgs::minimize", || self.descend(loss_and_gradient, start))
    }

    fn descend(
        mut self,
        mut loss_and_gradient: impl FnMut(&M) -> Result<(Array, M)>,
        start: &M,
    ) -> Result<Minimum<M>> {
        let (options, (position, unravel)) = (self.options, ravel(start)?);
        for tolerance in [options.tolerance, options.loss_tolerance] {
            ensure!(
                tolerance >= 0.0,
                Argument,
                "the tolerance must be 0 or more, but is {tolerance}"
            );
        }
        ensure!(position.size()? > 0, Argument, "there is nothing to train: no unfrozen floats");
        let limits = self.bounds.map(|bounds| bounds.around(start)).transpose()?;
        let mut point_at = |position: Array| {
            let position =
                limits.as_ref().map_or(position.clone(), |limits| limits.clamp(&position));
            let model = unravel.call(&position)?;
            let (loss, gradient) = loss_and_gradient(&model)?;
            let (gradient, _) = ravel(&fitted(&gradient, &model)?)?;
            eval(&[position.clone(), loss.clone(), gradient.clone()])?;
            Ok(Point { position, loss: loss.item()?, gradient, limits: limits.as_ref() })
        };
        let report = |here: &Point<'_>, iterations, stop| -> Result<Minimum<M>> {
            Ok(Minimum { point: unravel.call(&here.position)?, loss: here.loss, iterations, stop })
        };

        let mut here = point_at(position)?;
        let (loss, steepest) = (here.loss, here.steepest()?);
        ensure!(
            loss.is_finite() && steepest.is_finite(),
            Argument,
            "the start must be finite, but its loss is {loss} and its largest slope {steepest}"
        );
        let (mut history, mut iterations, mut gain) = (VecDeque::new(), 0, f64::INFINITY);
        let stop = loop {
            let steepest = here.steepest()?;
            if steepest <= options.tolerance || gain <= options.loss_tolerance * here.loss.abs() {
                break Stop::Converged;
            } else if iterations == options.iterations {
                break Stop::Exhausted;
            }
            match here.downhill(&direction(&here, steepest, &history)?, &mut point_at)? {
                Some(next) => {
                    history.extend(Secant::between(&here, &next)?);
                    history.drain(..history.len().saturating_sub(options.history));
                    (gain, here, iterations) = (here.loss - next.loss, next, iterations + 1);
                    if let Some(each) = &mut self.callback
                        && each(&report(&here, iterations, Stop::Interrupted)?).is_break()
                    {
                        break Stop::Interrupted;
                    }
                }
                None if !history.is_empty() => history.clear(),
                None if here.is_smooth_minimum(&mut point_at)? => break Stop::Converged,
                None => break Stop::Stalled,
            }
        };
        report(&here, iterations, stop)
    }
}

impl<M> fmt::Debug for LbfgsFor<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LbfgsFor").field("options", &self.options).finish_non_exhaustive()
    }
}
