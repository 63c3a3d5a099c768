//! Linear systems whose matrix is given as a function.

use super::krylov::{Problem, conjugate_gradients, gmres};
use super::{
    Map, Outcome, Solution, System, check_relative, dot, epsilon, first_of, flattened, scrambled,
};
use crate::error::ensure;
use crate::solve::on_one_rank;
use crate::{Array, IntoTree, Mode, Result, TracedFn, Tree};

/// Up to this many unknowns, the default is to form the matrix.
const MAX_DENSE: usize = 1000;

/// Solves `A·x = b`, where a linear function applies `A`.
///
/// The default is [`dense`](Self::dense) for up to 1,000 real unknowns, and [`gmres`](Self::gmres) for
/// more. Derivatives are solved for in the same way, in memory that does not grow with the steps.
///
/// ```
/// use dualcast::*;
///
/// // A spring between each pair of neighbours on a ring, and one to the ground.
/// let load = Array::arange(100, DType::F64, &Device::best());
/// let total = |ground: &Array| {
///     let forces = |x: &Array| (2.0 + ground) * x - x.roll(0, 1) - x.roll(0, -1);
///     Ok(solve::Linear::cg().solve(forces, &load)?.sum())
/// };
/// assert!((grad(total, &Array::scalar(1.0))?.item::<f64>()? + 4950.0).abs() < 1e-5);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Linear {
    method: Option<Method>,
    tolerance: Option<f64>,
    max_steps: Option<usize>,
    restart: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Method {
    Dense,
    Cg,
    Gmres,
}

impl Default for Linear {
    fn default() -> Self {
        Self { method: None, tolerance: None, max_steps: None, restart: 30 }
    }
}

impl Linear {
    /// Forms the matrix by dual numbers, and uses [`Array::solve`]. It needs no other option.
    pub fn dense() -> Self {
        Self { method: Some(Method::Dense), ..Self::default() }
    }

    /// Conjugate gradients, for a Hermitian and definite function and preconditioner.
    pub fn cg() -> Self {
        Self { method: Some(Method::Cg), ..Self::default() }
    }

    /// Restarted GMRES, for any regular function.
    pub fn gmres() -> Self {
        Self { method: Some(Method::Gmres), ..Self::default() }
    }

    /// Ends once `|b − A·x|` is this share of `|b|`. The default is `ε^⅔`: 4e-11 in `F64`, and 2e-5 in
    /// `F32`. Where rounding keeps the residual from that, a share of up to 3% passes.
    pub fn tolerance(self, relative: f64) -> Self {
        Self { tolerance: Some(relative), ..self }
    }

    /// The most steps, each of which applies the function once. The default is 100, and 10 more for
    /// each unknown.
    pub fn max_steps(self, steps: usize) -> Self {
        Self { max_steps: Some(steps), ..self }
    }

    /// The steps after which GMRES starts anew, and so the vectors that it keeps. The default is 30.
    pub fn restart(self, steps: usize) -> Self {
        Self { restart: steps, ..self }
    }

    /// The `x` for which `apply(x)` is `b`.
    #[track_caller]
    pub fn solve<Y: Tree, R: IntoTree<Tree = Y>>(
        self,
        apply: impl FnMut(&Y) -> R,
        b: &Y,
    ) -> Result<Y> {
        on_one_rank("Linear::solve", || self.on_trees(apply, None::<fn(&Y) -> Y>, b)?.into_value())
    }

    /// [`solve`](Self::solve), with its status.
    #[track_caller]
    pub fn run<Y: Tree, R: IntoTree<Tree = Y>>(
        self,
        apply: impl FnMut(&Y) -> R,
        b: &Y,
    ) -> Result<Solution<Y>> {
        on_one_rank("Linear::run", || self.on_trees(apply, None::<fn(&Y) -> Y>, b))
    }

    /// [`run`](Self::run) in fewer steps, given a linear function that is near the inverse of `apply`.
    #[track_caller]
    pub fn run_preconditioned<Y: Tree, R: IntoTree<Tree = Y>, P: IntoTree<Tree = Y>>(
        self,
        apply: impl FnMut(&Y) -> R,
        preconditioner: impl FnOnce(&Y) -> P,
        b: &Y,
    ) -> Result<Solution<Y>> {
        on_one_rank("Linear::run_preconditioned", || self.on_trees(apply, Some(preconditioner), b))
    }

    fn on_trees<Y: Tree, R: IntoTree<Tree = Y>, P: IntoTree<Tree = Y>>(
        self,
        apply: impl FnMut(&Y) -> R,
        preconditioner: Option<impl FnOnce(&Y) -> P>,
        b: &Y,
    ) -> Result<Solution<Y>> {
        let System { map, vector, unravel } = System::new(apply, b)?;
        let preconditioner = preconditioner.map(|f| flattened(f, &vector, &unravel)).transpose()?;
        let mut found = self.differentiable(&map, preconditioner, &vector)?;
        // An iteration sees this in its residual, but the matrix is only the function's slope at 0.
        if self.is_dense(&vector)? {
            let (once, twice) = (map.call(&vector)?, map.call(&(-2.0 * &vector))?);
            let is_bent =
                (twice + 2.0 * &once).abs().max().gt(epsilon(&once)?.sqrt() * once.abs().max());
            found.status.code = is_bent.select(Outcome::Invalid as i64, &found.status.code);
            found.value = found.status.spoil(&found.value);
        }
        found.unravelled(&unravel)
    }

    pub(super) fn is_dense(self, like: &Array) -> Result<bool> {
        Ok(self.method.map_or(like.size()? <= MAX_DENSE, |method| method == Method::Dense))
    }

    /// The tolerance, once the options are found sound.
    pub(super) fn goal(self, like: &Array) -> Result<f64> {
        ensure!(self.restart > 0, Argument, "GMRES needs at least one step before it restarts");
        check_relative(self.tolerance.unwrap_or(epsilon(like)?.powf(2.0 / 3.0)), like)
    }

    pub(super) fn differentiable(
        self,
        apply: &Map,
        preconditioner: Option<Map>,
        b: &Array,
    ) -> Result<Solution<Array>> {
        let mut found = self.attempt(apply, preconditioner.as_ref(), b)?;
        if !self.is_dense(b)? {
            let residual = TracedFn::new(|x| Ok(apply.call(x)? - b), b)?;
            let harmless = found.status.succeeded().select(&found.value, 0.0);
            found.value = found.status.spoil(&self.attach(residual, preconditioner, &harmless)?);
        }
        Ok(found)
    }

    /// An iteration's value is its last, even if it failed, and is not to be differentiated.
    pub(super) fn attempt(
        self,
        apply: &Map,
        preconditioner: Option<&Map>,
        b: &Array,
    ) -> Result<Solution<Array>> {
        let (tolerance, len) = (self.goal(b)?, b.size()?);
        if self.is_dense(b)? {
            let x = Mode::Forward.jacobian(|x| apply.call(x), &b.zeros_like())?.solve(b);
            let code =
                x.is_finite().all().select(Outcome::Solved as i64, Outcome::NotFinite as i64);
            return Ok(Solution::new(x, code, Array::scalar(1)));
        }
        // Near 1, no inner product underflows or overflows.
        let scale = b.stop_gradient().abs().max();
        let b = scale.eq(0.0).select(0.0, b.stop_gradient() / &scale);
        let (size, max_steps) = (dot(&b, &b), self.max_steps.unwrap_or(100 + 10 * len));
        let problem =
            Problem { apply, preconditioner, b: &b, goal: tolerance.powi(2) * &size, max_steps };
        let (x, steps) = match self.method {
            Some(Method::Cg) => conjugate_gradients(&problem)?,
            _ => gmres(&problem, self.restart.min(len))?,
        };
        // Both methods update their residual, which rounding, or a function that is not linear, can
        // part from the true one.
        let left = (&b - apply.call(&x)?).abs2().sum();
        let is_exhausted = steps.ge(max_steps);
        let slack =
            is_exhausted.select(tolerance.powi(2), (100.0 * tolerance.powi(2)).max(epsilon(&b)?));
        // Rounding `x` alone leaves a residual of about ε·|A|·|x|.
        let rounding =
            (32.0 * epsilon(&b)?).powi(2) * apply.call(&(&x * scrambled(&x)?))?.abs2().sum();
        let floor = is_exhausted.select(0.0, rounding.minimum(1e-3 * &size));
        let code = first_of([
            (!left.is_finite(), Outcome::NotFinite),
            (left.le((slack * size).maximum(floor)), Outcome::Solved),
            (is_exhausted, Outcome::Exhausted),
            (Array::scalar(true), Outcome::Stalled),
        ]);
        Ok(Solution::new(x * scale, code, steps))
    }
}
