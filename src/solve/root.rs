//! Roots and fixed points.

use super::{
    Linear, Map, Outcome, RUNNING, Solution, System, check_absolute, check_relative, epsilon,
    first_of, scrambled,
};
use crate::solve::on_one_rank;
use crate::{Array, IntoTree, Result, TracedFn, Tree, jvp, while_loop};

/// The share of the promised gain that a step must bring, and the shortest that is tried.
const SUFFICIENT_GAIN: f64 = 1e-4;
const SHORTEST: f64 = 1e-10;

/// Finds a root by Newton's method with a line search, or a fixed point by iterating.
///
/// Both are differentiated [implicitly](super::implicit), so the start gets no gradient.
///
/// ```
/// use dualcast::*;
///
/// // Kepler's equation, for the anomaly at this eccentricity.
/// let anomaly = |e: &Array| solve::Root::default().solve(|x| x - e * x.sin() - 1.0, &Array::scalar(1.0));
/// let (x, slope) = value_and_grad(anomaly, &Array::scalar(0.5))?;
/// assert!((slope - x.sin() / (1.0 - 0.5 * x.cos())).abs().item::<f64>()? < 1e-14);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct Root {
    tolerances: Option<[f64; 2]>,
    max_steps: Option<usize>,
    linear: Linear,
}

/// Where an iteration stands.
#[derive(Tree)]
struct Progress {
    point: Array,
    /// The last step, and the largest size that each element has had.
    stride: Array,
    peak: Array,
    steps: Array,
    code: Array,
}

/// One step of an iteration.
struct Move {
    point: Array,
    /// The whole step, before any line search.
    stride: Array,
    is_solved: Array,
    is_stuck: Array,
}

/// The tolerance of each element of a point.
type Tolerance<'a> = &'a dyn Fn(&Array) -> Array;

impl Root {
    /// Ends once each element's estimated error is within `absolute` plus `relative` times its size. The
    /// defaults are `√ε`, and `ε^¾` times the largest size that the element has had. Newton's last step
    /// then usually brings a simple root to within rounding.
    pub fn tolerances(self, relative: f64, absolute: f64) -> Self {
        Self { tolerances: Some([relative, absolute]), ..self }
    }

    /// The most steps. The default is 100 for a root, and 10,000 for a fixed point.
    pub fn max_steps(self, steps: usize) -> Self {
        Self { max_steps: Some(steps), ..self }
    }

    /// The solver for Newton's steps, and for derivatives.
    pub fn linear(self, linear: Linear) -> Self {
        Self { linear, ..self }
    }

    /// A point near `start` at which `residual` is zero.
    #[track_caller]
    pub fn solve<Y: Tree, R: IntoTree<Tree = Y>>(
        self,
        residual: impl FnMut(&Y) -> R,
        start: &Y,
    ) -> Result<Y> {
        on_one_rank("Root::solve", || self.root(residual, start)?.into_value())
    }

    /// [`solve`](Self::solve), with its status.
    #[track_caller]
    pub fn run<Y: Tree, R: IntoTree<Tree = Y>>(
        self,
        residual: impl FnMut(&Y) -> R,
        start: &Y,
    ) -> Result<Solution<Y>> {
        on_one_rank("Root::run", || self.root(residual, start))
    }

    /// The point that applying `map` again and again to `start` tends to.
    #[track_caller]
    pub fn fixed_point<Y: Tree, R: IntoTree<Tree = Y>>(
        self,
        map: impl FnMut(&Y) -> R,
        start: &Y,
    ) -> Result<Y> {
        on_one_rank("Root::fixed_point", || self.limit(map, start)?.into_value())
    }

    /// [`fixed_point`](Self::fixed_point), with its status.
    #[track_caller]
    pub fn run_fixed_point<Y: Tree, R: IntoTree<Tree = Y>>(
        self,
        map: impl FnMut(&Y) -> R,
        start: &Y,
    ) -> Result<Solution<Y>> {
        on_one_rank("Root::run_fixed_point", || self.limit(map, start))
    }

    fn root<Y: Tree, R: IntoTree<Tree = Y>>(
        self,
        residual: impl FnMut(&Y) -> R,
        start: &Y,
    ) -> Result<Solution<Y>> {
        let System { map, vector, unravel } = System::new(residual, start)?;
        let step =
            |now: &Progress, tolerance: Tolerance<'_>| self.newton(&map, &now.point, tolerance);
        self.converge(&map, &vector, 100, step)?.unravelled(&unravel)
    }

    fn limit<Y: Tree, R: IntoTree<Tree = Y>>(
        self,
        map: impl FnMut(&Y) -> R,
        start: &Y,
    ) -> Result<Solution<Y>> {
        let System { map, vector, unravel } = System::new(map, start)?;
        let rounding = 4.0 * epsilon(&vector)?;
        let step = |now: &Progress, tolerance: Tolerance<'_>| {
            let point = map.call(&now.point)?;
            let (stride, sizes) = (&point - &now.point, point.abs());
            let unit = tolerance(&point) + rounding * sizes.max() + f64::from(f32::MIN_POSITIVE);
            let [new, old] = [&stride, &now.stride].map(|stride| (stride / &unit).abs().max());
            // The strides that are still to come sum to this, if they shrink at the last rate.
            let error = &new * &old / (old - &new).relu();
            let is_solved = error.le(1.0) | stride.abs().le(rounding * sizes).all();
            Ok(Move { point, stride, is_solved, is_stuck: false.into() })
        };
        let residual = TracedFn::new(|y| Ok(y - map.call(y)?), &vector)?;
        self.converge(&residual, &vector, 10_000, step)?.unravelled(&unravel)
    }

    fn converge(
        self,
        residual: &Map,
        start: &Array,
        default_steps: usize,
        step: impl Fn(&Progress, Tolerance<'_>) -> Result<Move>,
    ) -> Result<Solution<Array>> {
        let (unit, max_steps) = (epsilon(start)?, self.max_steps.unwrap_or(default_steps));
        let relative = check_relative(self.tolerances.map_or(unit.sqrt(), |both| both[0]), start)?;
        let absolute = self.tolerances.map(|both| check_absolute(both[1])).transpose()?;
        let advance = |now: &Progress| {
            let floor = absolute.map_or_else(|| unit.powf(0.75) * &now.peak, Array::scalar);
            let Move { point, stride, is_solved, is_stuck } =
                step(now, &|y| relative * y.abs() + &floor)?;
            let steps = &now.steps + 1;
            let code = first_of([
                (!stride.is_finite().all(), Outcome::NotFinite),
                (is_solved, Outcome::Solved),
                (is_stuck, Outcome::Stalled),
                (steps.ge(max_steps), Outcome::Exhausted),
            ]);
            Ok(Progress { peak: now.peak.maximum(point.abs()), point, stride, steps, code })
        };
        let (point, steps, code) =
            (start.stop_gradient(), Array::scalar(0), Array::scalar(RUNNING));
        let first = Progress { stride: point.zeros_like(), peak: point.abs(), point, steps, code };
        let last = while_loop(|now| now.code.eq(RUNNING), advance, &first)?;
        let mut found = Solution::new(last.point, last.code, last.steps);
        let harmless = found.status.succeeded().select(&found.value, start);
        found.value = found.status.spoil(&self.linear.attach(residual.clone(), None, &harmless)?);
        Ok(found)
    }

    fn newton(self, f: &Map, point: &Array, tolerance: Tolerance<'_>) -> Result<Move> {
        let residual = f.call(point)?;
        let jacobian = TracedFn::new(|change| Ok(jvp(|y| f.call(y), point, change)?.1), point)?;
        let (found, size) = (self.linear.attempt(&jacobian, None, &-&residual)?, residual.norm());
        // A residual may be as small as rounding the point makes it. There the Jacobian may be singular.
        let rounding =
            jacobian.call(point)?.abs() + jacobian.call(&(point * scrambled(point)?))?.abs();
        let is_root = (residual.abs().le(8.0 * epsilon(point)? * &rounding) & rounding.is_finite())
            .all()
            | size.eq(0.0);
        let (is_exact, direction) = (found.status.succeeded(), found.value);
        let is_short = is_exact & direction.abs().le(tolerance(point)).all();
        let direction = (&is_root & !&is_short).select(0.0, direction);

        // A step as short as rounding gains nothing that can be seen, and is taken whole.
        let is_long = direction.abs().gt(epsilon(point)?.sqrt() * point.abs()).any() & !&is_short;
        let is_too_long = |length: &Array| {
            let gains = f
                .call(&(point + length * &direction))?
                .norm()
                .le((1.0 - SUFFICIENT_GAIN * length) * &size);
            Ok(!gains & length.gt(SHORTEST) & &is_long)
        };
        let length = while_loop(is_too_long, |length| 0.5 * length, &size.ones_like())?;
        let point = point + &length * &direction;
        Ok(Move {
            point,
            stride: direction,
            is_solved: is_root | is_short,
            is_stuck: length.le(SHORTEST),
        })
    }
}
