//! The parts of a training loop around an optimiser: decay, clipping, schedules and batches.

use std::f64::consts::PI;

use super::Optimizer;
use crate::error::{composite, during, ensure};
use crate::{Array, Device, Key, Result, Tree};

/// An optimiser with decoupled weight decay: each step first shrinks the trained leaves by `rate·decay`.
/// Around [`Adam`](super::Adam) it is AdamW, and its state has the same leaves.
///
/// ```
/// use dualcast::optim::{Decayed, Optimizer, Sgd};
/// use dualcast::*;
///
/// let (sgd, x) = (Decayed::new(Sgd::default(), 0.5)?, Array::scalar(8.0));
/// assert_eq!(sgd.update(&x, &Array::scalar(2.0), &sgd.init(&x)?, 0.5)?.0.item::<f64>()?, 5.0);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decayed<O> {
    optimizer: O,
    decay: f64,
    least_rank: usize,
}

impl<O: Optimizer> Decayed<O> {
    /// With a decay that is not negative.
    pub fn new(optimizer: O, decay: f64) -> Result<Self> {
        ensure!(
            decay >= 0.0 && decay.is_finite(),
            Argument,
            "the decay must be 0 or more, but is {decay}"
        );
        Ok(Self { optimizer, decay, least_rank: 0 })
    }

    /// Spares leaves of fewer than two axes: biases, and the scales of normalisations.
    #[must_use]
    pub fn matrices_only(self) -> Self {
        Self { least_rank: 2, ..self }
    }
}

impl<O: Optimizer> Optimizer for Decayed<O> {
    type Memory = O::Memory;

    fn blank(&self, parameter: &Array) -> Self::Memory {
        self.optimizer.blank(parameter)
    }

    fn rule(
        &self,
        rate: Array,
        step: Array,
    ) -> impl Fn(&Array, &Array, &Self::Memory) -> (Array, Self::Memory) {
        let (loss, rule) = (&rate * self.decay, self.optimizer.rule(rate, step));
        move |parameter, gradient, memory| match parameter.shape() {
            Ok(shape) if shape.len() < self.least_rank => rule(parameter, gradient, memory),
            _ => rule(&(parameter - &loss * parameter), gradient, memory),
        }
    }
}

/// `gradient` scaled down so that the norm of all its trained leaves together is at most `limit`, and
/// that norm before. If it is not finite, those leaves are NaN.
///
/// ```
/// use dualcast::*;
///
/// let ((a, _), norm) = optim::clip_by_norm(&(Array::scalar(6.0), Array::scalar(8.0)), 5.0)?;
/// assert_eq!((a.item::<f64>()?, norm.item::<f64>()?), (3.0, 10.0));
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn clip_by_norm<M: Tree>(gradient: &M, limit: f64) -> Result<(M, Array)> {
    during("clip_by_norm", || {
        ensure!(limit > 0.0, Argument, "the limit must be positive, but is {limit}");
        let trained =
            gradient.leaves().into_iter().zip(gradient.trained_leaves()).filter(|pair| pair.1);
        let norms: Vec<Array> = trained.map(|(leaf, _)| leaf.norm()).collect();
        let norm = norms.into_iter().reduce(|a, b| a.hypot(b)).unwrap_or(Array::scalar(0.0));
        norm.shape()?;
        let share = norm.is_finite().select(norm.gt(limit).select(limit / &norm, 1.0), f64::NAN);
        Ok((gradient.map_trained(|leaf| leaf * share.convert_like(&leaf.re())), norm))
    })
}

/// A rate for each step: a linear warm-up, and then a constant or half a cosine.
///
/// ```
/// use dualcast::{optim::Schedule, *};
///
/// let schedule = Schedule::constant(0.4).warm_up(4).cosine(104, 0.0);
/// let rates = schedule.at(Array::new([0, 3, 54, 999], [4]));
/// assert_eq!(rates.to_string(), "[0.1 0.4 0.2 0. ]");
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Schedule {
    peak: f64,
    warm_up: usize,
    end: Option<(usize, f64)>,
}

impl Schedule {
    /// This rate throughout, which is the peak of the other forms.
    pub fn constant(rate: f64) -> Self {
        Self { peak: rate, warm_up: 0, end: None }
    }

    /// Rises to the peak in so many equal steps, of which the first is not zero.
    pub fn warm_up(self, steps: usize) -> Self {
        Self { warm_up: steps, ..self }
    }

    /// Falls from the end of the warm-up to `last` after `steps` steps in all, and stays there.
    pub fn cosine(self, steps: usize, last: f64) -> Self {
        Self { end: Some((steps, last)), ..self }
    }

    /// The rate after so many steps, such as a state's [`steps`](super::State::steps).
    #[track_caller]
    pub fn at(self, steps: impl Into<Array>) -> Array {
        let (Self { peak, warm_up, end }, steps) = (self, steps.into());
        let rate = composite("Schedule::at", || {
            let rising = peak * ((&steps + 1) / warm_up.max(1)).minimum(1.0);
            let Some((total, last)) = end else { return Ok(rising) };
            ensure!(
                total > warm_up,
                Argument,
                "a warm-up of {warm_up} steps leaves none of the {total}"
            );
            let share = ((&steps - warm_up) / (total - warm_up)).minimum(1.0);
            Ok(steps
                .lt(warm_up)
                .select(rising, last + 0.5 * (peak - last) * (1.0 + (PI * share).cos())))
        });
        rate.into()
    }
}

/// One pass over `data` in a random order, in batches of `size` along the first axis that its leaves
/// share. The last batch holds the rest, and may be shorter. Give each pass a new key.
///
/// ```
/// use dualcast::*;
///
/// let data = (Array::new([1.0, 2.0, 3.0], [3]), Array::new([10.0, 20.0, 30.0], [3]));
/// for (x, y) in optim::batches(&Key::new(0), &data, 2)? {
///     assert_eq!((10.0 * x).to_vec::<f64>()?, y.to_vec::<f64>()?);
/// }
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn batches<'a, D: Tree>(
    key: &Key,
    data: &'a D,
    size: usize,
) -> Result<impl ExactSizeIterator<Item = D> + use<'a, D>> {
    during("batches", || {
        let count = |leaf: &Array| Ok(leaf.shape()?.first().copied());
        let counts = data.leaves().iter().map(count).collect::<Result<Vec<_>>>()?;
        let len = counts.first().copied().flatten();
        ensure!(
            len.is_some() && counts.iter().all(|&own| own == len),
            Shape,
            "the leaves must share a first axis, but theirs are {counts:?}"
        );
        ensure!(size > 0, Argument, "a batch cannot be empty");
        let order =
            key.to(&Device::cpu()).permutation(len.unwrap_or(0), &Device::cpu()).to_vec::<i64>()?;
        Ok((0..order.len()).step_by(size).map(move |start| {
            let own = &order[start..order.len().min(start.saturating_add(size))];
            let positions = Array::new(own, [own.len()]);
            data.map_leaves(|leaf| {
                leaf.device().map(|device| leaf.take(0, positions.to(&device))).into()
            })
        }))
    })
}
