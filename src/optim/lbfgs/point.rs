//! A point of a descent, and the searches from it. Within bounds, a line bends along them.

use crate::optim::bounds::Limits;
use crate::optim::line_search::{Probe, search};
use crate::solve::{dot, epsilon};
use crate::{Array, Result};

/// A ravelled model, with its loss and its gradient.
pub(super) struct Point<'a> {
    pub position: Array,
    pub loss: f64,
    pub gradient: Array,
    pub limits: Option<&'a Limits>,
}

impl Point<'_> {
    /// `direction` without what bounds block.
    pub fn allowed(&self, direction: &Array) -> Array {
        let masked =
            |limits: &Limits| limits.blocks(&self.position, direction).select(0.0, direction);
        self.limits.map_or_else(|| direction.clone(), masked)
    }

    pub fn steepest(&self) -> Result<f64> {
        self.allowed(&-&self.gradient).abs().max().item()
    }

    fn slope(&self, direction: &Array) -> Result<f64> {
        dot(&self.gradient, &self.allowed(direction)).item()
    }

    /// A lower point along `direction`, if one can be found.
    pub fn downhill(
        &self,
        direction: &Array,
        mut point_at: impl FnMut(Array) -> Result<Self>,
    ) -> Result<Option<Self>> {
        let probe = |step, point: &Self| -> Result<Probe> {
            Ok(Probe { step, value: point.loss, slope: point.slope(direction)? })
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

    /// Slopes see what rounding hides in the loss. Conjugate gradients on their differences give Newton's
    /// step, which must gain next to nothing. The differences must be linear, which they are not at a kink.
    pub fn is_smooth_minimum(
        &self,
        mut point_at: impl FnMut(Array) -> Result<Self>,
    ) -> Result<bool> {
        const MAX_STEPS: usize = 30;

        let (unit, size): (f64, f64) =
            (epsilon(&self.position)?, self.position.abs().max().item()?);
        let reach = unit.cbrt() * if size > 0.0 { size } else { 1.0 };
        let inner = |a: &Array, b: &Array| dot(a, b).item::<f64>();
        let mut residual = self.allowed(&-&self.gradient);
        let is_held = residual.eq(0.0) & self.gradient.ne(0.0);
        let (mut direction, mut newton, mut gain) = (residual.clone(), residual.zeros_like(), 0.0);
        let first = inner(&residual, &residual)?;
        let mut energy = first;
        for _ in 0..MAX_STEPS.min(self.position.size()? + 1) {
            let length = reach / direction.abs().max().item::<f64>()?;
            let mut bend = |length: f64| {
                let moved = point_at(direction.mul_add(length, &self.position))?;
                Ok::<_, crate::Error>(
                    is_held.select(0.0, (moved.gradient - &self.gradient) / length),
                )
            };
            let (image, farther) = (bend(length)?, bend(2.0 * length)?);
            let curvature = inner(&direction, &image)?;
            if !(curvature > 0.0 && inner(&direction, &farther)? > 0.75 * curvature) {
                return Ok(false);
            }
            let share = energy / curvature;
            (newton, residual) = (newton + share * &direction, residual - share * image);
            let next = inner(&residual, &residual)?;
            (direction, gain, energy) =
                (&residual + next / energy * direction, gain + 0.5 * share * energy, next);
            if energy <= unit * unit * first {
                break;
            }
        }
        let is_short = newton.abs().le(unit.sqrt() * self.position.abs()).all();
        Ok(gain <= unit.sqrt() * self.loss.abs() || is_short.item()?)
    }
}
