//! L-BFGS. Its vectors stay on the device, and only inner products are read.

use std::collections::VecDeque;

use super::line_search::{Probe, search};
use super::parameters::{gradient_parts, real_parts, with_real_parts};
use crate::error::ensure;
use crate::{Array, Device, Result, Tree, eval};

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
        let problem = Problem::new(loss_and_gradient, start);
        match problem.and_then(|problem| self.descend(problem)) {
            Err(error) => Err(error.during("Lbfgs::minimize")),
            minimum => minimum,
        }
    }

    fn descend<M: Tree>(self, mut problem: Problem<'_, M>) -> Result<Minimum<M>> {
        let tolerance = self.tolerance;
        ensure!(tolerance >= 0.0, Argument, "the tolerance must be 0 or more, but is {tolerance}");
        let mut here = problem.at(problem.joined(&problem.parts))?;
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
            match problem.search(&here, &direction(&here.gradient, steepest, &history)?)? {
                Some(next) => {
                    history.extend(Secant::between(&here, &next)?);
                    history.drain(..history.len().saturating_sub(self.history));
                    (here, iterations) = (next, iterations + 1);
                }
                None if history.is_empty() => break Stop::Stalled,
                None => history.clear(),
            }
        };
        Ok(Minimum { point: problem.model(&here.position)?, loss: here.loss, iterations, stop })
    }
}

type Objective<'a, M> = Box<dyn FnMut(&M) -> Result<(Array, M)> + 'a>;

/// The loss as a function of one real vector.
struct Problem<'a, M> {
    objective: Objective<'a, M>,
    start: &'a M,
    parts: Vec<Array>,
    /// That of the largest parameter.
    device: Device,
}

struct Point {
    position: Array,
    loss: f64,
    gradient: Array,
}

impl Point {
    fn steepest(&self) -> Result<f64> {
        self.gradient.abs().max().item()
    }
}

impl<'a, M: Tree> Problem<'a, M> {
    fn new(objective: impl FnMut(&M) -> Result<(Array, M)> + 'a, start: &'a M) -> Result<Self> {
        let parts: Vec<Array> = real_parts(start)?.into_iter().map(|(_, part)| part).collect();
        let (mut largest, mut device) = (0, Device::cpu());
        for part in &parts {
            if part.size()? > largest {
                (largest, device) = (part.size()?, part.device()?);
            }
        }
        ensure!(largest > 0, Argument, "there is nothing to train: no leaf holds unfrozen floats");
        Ok(Self { objective: Box::new(objective), start, parts, device })
    }

    fn joined(&self, parts: &[Array]) -> Array {
        let flat: Vec<Array> = parts.iter().map(|part| part.flatten().to(&self.device)).collect();
        Array::concat(&flat, 0)
    }

    fn model(&self, position: &Array) -> Result<M> {
        let mut end = 0;
        let parts = self.parts.iter().map(|part| {
            let start = end;
            end += part.size()?;
            Ok(position.slice(start..end).reshape(part.shape()?))
        });
        with_real_parts(self.start, parts.collect::<Result<_>>()?)
    }

    fn at(&mut self, position: Array) -> Result<Point> {
        let model = self.model(&position)?;
        let (loss, gradient) = (self.objective)(&model)?;
        let gradient = self.joined(&gradient_parts(&model, &gradient)?);
        eval(&[position.clone(), loss.clone(), gradient.clone()])?;
        Ok(Point { position, loss: loss.item()?, gradient })
    }

    /// A lower point along `direction`, if one can be found.
    fn search(&mut self, from: &Point, direction: &Array) -> Result<Option<Point>> {
        let probe = |step, point: &Point| -> Result<Probe> {
            Ok(Probe { step, value: point.loss, slope: dot(&point.gradient, direction).item()? })
        };
        let origin = probe(0.0, from)?;
        if origin.slope.is_nan() || origin.slope >= 0.0 {
            return Ok(None);
        }
        search(origin, 1.0, |step| {
            let point = self.at(direction.mul_add(step, &from.position))?;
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
