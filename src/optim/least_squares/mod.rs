//! Nonlinear least squares: the options, and the fit that a search's last point makes.

mod search;

use self::search::Search;
use super::bounds::Bounds;
use crate::error::ensure;
use crate::solve::on_one_rank;
use crate::solve::{Linear, Map, Status, check_relative, epsilon};
use crate::{Array, DType, IntoTree, Mode, Result, TracedFn, Tree, grad, ravel};

/// Minimises half the sum of squared residuals, by Levenberg and Marquardt's method.
///
/// The function is traced, so a fit works under every transform. Under [`vmap`](crate::vmap) each
/// member takes its own steps. Each step forms the Jacobian by dual numbers, which suits up to some
/// hundreds of parameters. A complex number counts as two real ones.
///
/// ```
/// use dualcast::*;
///
/// let (t, seen) = (Array::new([0.0, 1.0, 2.0, 3.0], [4]), Array::new([8.1, 3.9, 2.0, 1.0], [4]));
/// let residuals = |(height, rate): &(Array, Array)| height * (-rate * &t).exp() - &seen;
/// let fit = optim::LeastSquares::default().minimize(residuals, &(1.0.into(), 0.0.into()))?;
/// fit.status.check()?;
/// let (rate, error) = (fit.point.1.item::<f64>()?, fit.standard_errors.1.item::<f64>()?);
/// assert!((rate - 2.0_f64.ln()).abs() < 2.0 * error && error < 0.02);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct LeastSquares {
    tolerance: Option<f64>,
    max_evaluations: Option<usize>,
    robust: Option<Robust>,
    bounds: Option<Bounds>,
}

/// A loss that is `r²/2` for a residual `r` well below the given scale `s`, and grows less beyond it.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Robust {
    /// `s·|r| − s²/2` beyond `s`.
    Huber(f64),
    /// `s²·(√(1 + r²/s²) − 1)`.
    SoftL1(f64),
    /// `s²/2 · ln(1 + r²/s²)`, which is not convex.
    Cauchy(f64),
}

/// What [`LeastSquares::minimize`] found. If it failed, all floats but [`best`](Self::best) are NaN.
#[derive(Clone, Debug, Tree)]
#[non_exhaustive]
pub struct Fit<P> {
    /// The minimum. It is [differentiable](crate::solve::implicit) in what the function captured, and
    /// in the bounds.
    pub point: P,
    /// The loss there.
    pub loss: Array,
    /// `variance·(JᵀJ)⁻¹` over the numbers of [`ravel`], where `J` has the weights of a robust loss.
    /// It ignores the bounds, and is NaN or huge if the residuals do not determine the parameters.
    pub covariance: Array,
    /// The roots of that matrix's diagonal.
    pub standard_errors: P,
    /// The residuals' estimated variance: twice the loss, over their count less the parameters'. If you
    /// divided them by known deviations, divide the covariance by this.
    pub variance: Array,
    /// How the search ended.
    pub status: Status,
    /// The best point that it saw, as a constant.
    pub best: P,
    /// How often it evaluated the residuals with their Jacobian, as an `I64`.
    pub evaluations: Array,
}

impl LeastSquares {
    /// Ends once a step would change the loss, or the parameters, by less than this share. The
    /// default is 1e-10 in `F64`, and 1e-6 in `F32`.
    pub fn tolerance(self, relative: f64) -> Self {
        Self { tolerance: Some(relative), ..self }
    }

    /// The default is 200, and 100 more for each parameter.
    pub fn max_evaluations(self, count: usize) -> Self {
        Self { max_evaluations: Some(count), ..self }
    }

    /// Gives outliers less weight.
    pub fn robust(self, loss: Robust) -> Self {
        Self { robust: Some(loss), ..self }
    }

    /// Keeps the parameters within two trees like the start, whose leaves broadcast to its own and may
    /// be infinite. A start outside is moved in.
    pub fn bounds<P: Tree>(self, lower: &P, upper: &P) -> Self {
        Self { bounds: Some(Bounds::new(lower, upper)), ..self }
    }

    /// Fits from `start`. `residuals` may return any tree, and NaN away from the start.
    #[track_caller]
    pub fn minimize<P: Tree, R: IntoTree>(
        &self,
        residuals: impl FnMut(&P) -> R,
        start: &P,
    ) -> Result<Fit<P>> {
        on_one_rank("LeastSquares::minimize", || self.fit(residuals, start))
    }

    fn fit<P: Tree, R: IntoTree>(
        &self,
        mut residuals: impl FnMut(&P) -> R,
        start: &P,
    ) -> Result<Fit<P>> {
        let mut flat = |p: &P| Ok(ravel(&residuals(p).into_tree()?)?.0);
        let sample = TracedFn::new(&mut flat, start)?.call(start)?;
        ensure!(sample.size()? > 0, Argument, "there is nothing to fit: no residual is a float");
        // Weak numbers take the residuals' type and device.
        let settle = |(leaf, is_trained): (Array, bool)| match is_trained {
            true => leaf.convert_like(&(&leaf + sample.sum())),
            false => leaf,
        };
        let start = start
            .with_leaves(start.leaves().into_iter().zip(start.trained_leaves()).map(settle))?;
        let (x, unravel) = ravel(&start)?;
        let (count, len) = (sample.size()?, x.size()?);
        ensure!(len > 0, Argument, "there is nothing to train: no unfrozen floats");
        if let Some(Robust::Huber(scale) | Robust::SoftL1(scale) | Robust::Cauchy(scale)) =
            self.robust
        {
            ensure!(
                scale > 0.0 && scale.is_finite(),
                Argument,
                "a robust loss needs a positive scale, but got {scale}"
            );
        }
        let default = if x.dtype()? == DType::F32 { 1e-6 } else { 1e-10 };
        let model = Model {
            residuals: TracedFn::new(|x| flat(&unravel.call(x)?), &x)?,
            robust: self.robust,
        };
        let limits = self.bounds.as_ref().map(|bounds| bounds.around(&start)).transpose()?;
        let search = Search {
            model: &model,
            limits: limits.as_ref(),
            tolerance: check_relative(self.tolerance.unwrap_or(default), &x)?,
            rounding: epsilon(&x)?,
            max_evaluations: self.max_evaluations.unwrap_or(200 + 100 * len),
        };
        let (last, is_held, status, evaluations) = search.run(&x.stop_gradient())?;

        // At a minimum, each parameter has no slope or is held by a bound.
        let optimality = |x: &Array| {
            let gradient = grad(|x| Ok(model.loss(&model.residuals.call(x)?).0), x)?;
            let Some(limits) = &limits else { return Ok(gradient) };
            Ok(is_held
                .select(x - last.le(&limits.lower).select(&limits.lower, &limits.upper), gradient))
        };
        let x = Linear::dense().attach(TracedFn::new(optimality, &last)?, None, &last)?;
        let Quadratic { loss, curvature, .. } = model.around(&x)?;
        let loss = status.spoil(&loss);
        let variance = &loss * if count > len { 2.0 / (count - len) as f64 } else { f64::NAN };
        let covariance = (&variance * curvature.inv()).convert_like(&x);
        Ok(Fit {
            point: unravel.call(&status.spoil(&x))?,
            loss: loss.convert_like(&x),
            standard_errors: unravel.call(&covariance.diagonal(0).sqrt())?,
            covariance,
            variance: variance.convert_like(&x),
            status,
            best: unravel.call(&last)?,
            evaluations,
        })
    }
}

struct Model {
    residuals: Map,
    robust: Option<Robust>,
}

/// Gauss and Newton's model of the loss near a point. It is `F64`, since `JᵀJ` squares the condition.
#[derive(Tree)]
struct Quadratic {
    loss: Array,
    gradient: Array,
    curvature: Array,
}

impl Model {
    /// The loss, and each residual's weight: its slope over itself.
    fn loss(&self, r: &Array) -> (Array, Array) {
        let (losses, weights) = match self.robust {
            None => (0.5 * r.abs2(), Array::scalar(1.0)),
            Some(Robust::Huber(s)) => {
                let is_near = r.abs().le(s);
                (
                    is_near.select(0.5 * r.abs2(), s * (r.abs() - 0.5 * s)),
                    is_near.select(1.0, s / r.abs()),
                )
            }
            Some(Robust::SoftL1(s)) => {
                let root = (r / s).hypot(1.0);
                (r * (r / (&root + 1.0)), root.recip())
            }
            Some(Robust::Cauchy(s)) => {
                (0.5 * s * s * (r / s).abs2().ln_1p(), (1.0 + (r / s).abs2()).recip())
            }
        };
        (losses.sum(), weights)
    }

    fn around(&self, x: &Array) -> Result<Quadratic> {
        let r = self.residuals.call(x)?.cast(DType::F64);
        let columns =
            Mode::Forward.jacobian(|x| self.residuals.call(x), x)?.transpose().cast(DType::F64);
        let (loss, weights) = self.loss(&r);
        let weighted = &columns * weights;
        Ok(Quadratic {
            loss,
            gradient: weighted.matmul(r),
            curvature: weighted.matmul(columns.transpose()),
        })
    }
}
