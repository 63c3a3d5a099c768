//! Levenberg and Marquardt's method as a trust region, after Moré (1978).
//!
//! Each parameter is measured in the largest norm that its column of the Jacobian has had. A step
//! moves the parameters that no bound holds, and is then clamped.

use super::{Model, Quadratic};
use crate::optim::bounds::Limits;
use crate::solve::{Outcome, RUNNING, Status, dot, first_of};
use crate::{Array, DType, Result, Tree, while_loop};

/// The share of the promised gain that a step must bring.
const SUFFICIENT_GAIN: f64 = 1e-4;
/// The least damping, beside a diagonal of at most 1.
const LEAST_DAMPING: f64 = 1e-200;
/// The most dampings that are tried for one step.
const MAX_DAMPINGS: usize = 30;

pub(super) struct Search<'a> {
    pub model: &'a Model,
    pub limits: Option<&'a Limits>,
    pub tolerance: f64,
    pub rounding: f64,
    pub max_evaluations: usize,
}

#[derive(Tree)]
struct State {
    x: Array,
    near: Quadratic,
    scales: Array,
    radius: Array,
    evaluations: Array,
    code: Array,
}

impl Quadratic {
    fn is_finite(&self) -> Array {
        (&self.loss + self.curvature.diagonal(0).sum()).is_finite()
    }

    fn residual_norm(&self) -> Array {
        (2.0 * &self.loss).sqrt()
    }

    fn column_norms(&self) -> Array {
        self.curvature.diagonal(0).sqrt()
    }
}

/// A step from a state, and what it brought.
struct Trial {
    x: Array,
    near: Quadratic,
    /// The step before it was clamped, and after.
    planned: Array,
    change: Array,
    /// Whether the radius shortened it.
    is_damped: Array,
    is_singular: Array,
    /// The fall of the loss by its slope alone, by its model, and in truth.
    descent: Array,
    promised: Array,
    gained: Array,
}

impl Search<'_> {
    /// The best point, where bounds hold it, the status and the count of evaluations.
    pub fn run(&self, start: &Array) -> Result<(Array, Array, Status, Array)> {
        let x = self.clamp(start);
        let near = self.model.around(&x)?;
        let scales = near.column_norms().gt(0.0).select(near.column_norms(), 1.0);
        let code = first_of([
            (self.limits.map_or(false.into(), |limits| !&limits.are_ordered), Outcome::Invalid),
            (!near.is_finite(), Outcome::NotFinite),
            (near.loss.eq(0.0), Outcome::Solved),
        ]);
        let radius = length(&(&scales * &x)).maximum(0.1 * near.residual_norm());
        let first = State { x, near, scales, radius, evaluations: Array::scalar(1), code };
        let last = while_loop(|now| now.code.eq(RUNNING), |now| self.step(now, &first), &first)?;
        let is_held = self.held(&last.x, &last.near);
        Ok((last.x.stop_gradient(), is_held, Status { code: last.code }, last.evaluations))
    }

    fn clamp(&self, x: &Array) -> Array {
        self.limits.map_or_else(|| x.clone(), |limits| limits.clamp(x))
    }

    fn held(&self, x: &Array, near: &Quadratic) -> Array {
        self.limits.map_or(false.into(), |limits| limits.blocks(x, &-&near.gradient))
    }

    fn attempt(&self, State { x, near, scales, radius, .. }: &State) -> Result<Trial> {
        let is_held = self.held(x, near);
        let (units, fixed) = (is_held.select(0.0, scales.recip()), is_held * scales.ones_like());
        let matrix = &near.curvature * &units * units.unsqueeze(1) + fixed.diag_embed(0);
        let [direction, is_damped, is_singular] =
            within(&matrix, &(&near.gradient * &units), radius)?;
        let planned = direction * units;
        let reached = self.clamp(&(x + planned.convert_like(x)));
        let (far, change) = (self.model.around(&reached)?, reached.cast(DType::F64) - x);
        let descent = -dot(&near.gradient, &change);
        let promised = &descent - 0.5 * dot(&change, &near.curvature.matmul(&change));
        let gained = far.is_finite().select(&near.loss - &far.loss, f64::NEG_INFINITY);
        Ok(Trial {
            x: reached,
            near: far,
            planned,
            change,
            is_damped,
            is_singular,
            descent,
            promised,
            gained,
        })
    }

    fn step(&self, now: &State, first: &State) -> Result<State> {
        let trial = self.attempt(now)?;
        let (Trial { descent, promised, gained, .. }, stride) =
            (&trial, length(&(&now.scales * &trial.planned)));
        let ratio = promised.gt(0.0).select(gained / promised, 0.0);
        // A poor step shrinks to the minimum of the parabola through what was seen.
        let shrunk =
            promised.gt(0.0).select(0.5 * descent / (descent - gained), 0.5).clamp(0.1, 0.5);
        let grown = ratio.gt(0.75).select(2.0 * &stride, 0.0).maximum(&now.radius);

        let is_kept = ratio.gt(SUFFICIENT_GAIN);
        let near = trial.near.zip_leaves(&now.near, |far, near| is_kept.select(far, near))?;
        let next = State {
            x: is_kept.select(&trial.x, &now.x),
            scales: now.scales.maximum(near.column_norms()),
            near,
            radius: ratio.lt(0.25).select(shrunk * stride, grown),
            evaluations: &now.evaluations + 1,
            code: now.code.clone(),
        };
        Ok(State { code: self.verdict(&next, &trial, first), ..next })
    }

    /// The code of the state that `trial` has led to.
    fn verdict(&self, now: &State, trial: &Trial, first: &State) -> Array {
        let (State { x, near, scales, .. }, Trial { planned, promised, gained, .. }) = (now, trial);
        let size = |x: &Array| length(&(near.column_norms() * x));
        let noise = 4.0 * self.rounding * size(x);
        let is_short = (planned.abs().le(self.tolerance * x.abs())
            | (near.column_norms() * planned).abs().le(noise))
        .all();
        let is_idle = promised.abs().maximum(gained.abs()).le(self.tolerance * &near.loss)
            & size(&trial.change).ge(0.5 * size(planned));
        // Residuals and parameters that all tend to 0 never stop changing, relative to themselves.
        // They come slowly only where the Jacobian is singular.
        let has_vanished = near.residual_norm().le(self.rounding * first.near.residual_norm())
            & x.abs().max().le(self.tolerance.sqrt() * first.x.abs().max())
            & &trial.is_singular;
        let is_settled = is_short | is_idle | has_vanished;

        // Little change shows a minimum only if the step was whole, or the slope is flat.
        let cosines = near.gradient.abs() / (near.column_norms() * near.residual_norm());
        let is_flat = !(cosines.gt(self.tolerance.powf(0.25)) & !self.held(x, near)).any();
        let is_stuck =
            !now.radius.gt(self.rounding * (length(&(scales * x)) + near.residual_norm()));
        let is_minimum = (&is_settled & !&trial.is_damped) | (is_settled | &is_stuck) & is_flat;
        first_of([
            (is_minimum | near.loss.eq(0.0), Outcome::Solved),
            (&is_stuck & !trial.near.is_finite(), Outcome::NotFinite),
            (is_stuck, Outcome::Stalled),
            (now.evaluations.ge(self.max_evaluations), Outcome::Exhausted),
        ])
    }
}

fn length(x: &Array) -> Array {
    dot(x, x).sqrt()
}

/// `−(matrix + λ·I)⁻¹·gradient` for about the least λ that keeps it within `radius`, and whether the
/// radius or else a singular matrix set that λ. The step's reciprocal length is nearly linear in λ, which suits Newton's method.
fn within(matrix: &Array, gradient: &Array, radius: &Array) -> Result<[Array; 3]> {
    let attempt = |[_, damping, was_long, count]: &[Array; 4]| {
        let factor = (matrix + (damping * gradient.ones_like()).diag_embed(0)).cholesky();
        let step = -factor.cholesky_solve(gradient);
        let (size, inner) = (length(&step), length(&factor.solve_lower(&step)));
        let raised = damping + (&size / inner).abs2() * (&size / radius - 1.0);
        let next = size.is_nan().select((10.0 * damping).maximum(1e-15), raised);
        [step, next, size.gt(1.1 * radius) | was_long, count + 1]
    };
    let first = [gradient * f64::NAN, LEAST_DAMPING.into(), false.into(), Array::scalar(0)];
    let goes_on =
        |[step, .., count]: &[Array; 4]| !length(step).le(1.1 * radius) & count.lt(MAX_DAMPINGS);
    let [step, _, is_damped, count] = while_loop(goes_on, attempt, &first)?;
    Ok([step, is_damped.clone(), !is_damped & count.gt(1)])
}
