//! Chooses the lengths of steps, for the states and for the derivatives that go through them.
//!
//! The error is the states' alone, so that differentiating changes no value. Three more rules keep
//! such steps fit for derivatives: see [`BLIND`], [`Control::resolved`] and [`Control::lead`].

use super::Ode;
use super::probe::Probe;
use super::stepper::{Step, Trial};
use crate::solve::dot;
use crate::{Array, DType};

/// The next step is this share of what its error allows, and within these factors of the last.
const SAFETY: f64 = 0.9;
const GROWTH: [f64; 2] = [0.2, 10.0];

/// A state at rest has no error, though its derivatives may move. So below this squared error, steps
/// grow only up to this share of the span.
const BLIND: [f64; 2] = [1e-24, 1.0 / 256.0];

/// The most that an explicit step's length times a rate of decay may be.
const STABLE: f64 = 3.0;

/// A state jumps if it changes by its own size within this share of the time so far.
const SUDDEN: f64 = 1e-3;
/// The share of the way back to fixed times that each step after a jump takes.
const RETURN: f64 = 0.1;

pub(super) struct Control {
    pub options: Ode,
    pub start: Array,
    /// The sign and the size of the time from start to end, as constants.
    pub direction: Array,
    pub span: Array,
}

pub(super) struct Verdict {
    pub is_kept: Array,
    pub is_finite: Array,
    /// Without its sign.
    pub next_length: Array,
}

impl Control {
    /// A hundredth of the time in which the state would change by its own size.
    pub fn first(&self, y: &Array, slope: &Array) -> Array {
        if self.options.is_fixed {
            return self.options.longest.into();
        }
        let [size, speed] = [y, slope].map(|x| mean_square(&(x / self.tolerance(&y.abs()))));
        let is_telling = size.gt(1e-10) & speed.gt(1e-10) & speed.is_finite();
        let guess = is_telling.select(0.01 * (size / speed).sqrt(), 1e-6 * &self.span);
        guess.minimum(0.01 * &self.span).minimum(self.options.longest)
    }

    /// `peak` is the largest size that each element has had.
    pub fn judge(&self, step: &Step<'_>, trial: &Trial, peak: &Array) -> Verdict {
        let [before, after, length] = [step.y, &trial.y, step.length].map(Array::stop_gradient);
        let size = before.abs().maximum(after.abs());
        let Some((error, power)) = trial.error.as_ref().filter(|_| !self.options.is_fixed) else {
            let (is_finite, next_length) = (size.is_finite().all(), self.options.longest.into());
            return Verdict { is_kept: is_finite.clone(), is_finite, next_length };
        };
        let (tolerance, length) = (self.tolerance(&size), length.abs());
        let error =
            mean_square(&size.is_finite().select(error.stop_gradient() / &tolerance, f64::NAN));
        let growth = (SAFETY * (-0.5 / power * error.ln()).exp()).clamp(GROWTH[0], GROWTH[1]);
        let longest =
            error.lt(BLIND[0]).select((BLIND[1] * &self.span).maximum(&length), f64::INFINITY);
        let next = (&length * error.is_nan().select(GROWTH[0], growth)).minimum(longest);
        let speed = (after - before) / length.convert_like(peak);
        let (is_kept, lead) =
            (error.le(1.0), self.lead(&(step.t + step.length), &trial.y, &speed, peak));
        let next_length =
            next.minimum(self.options.longest) - (&is_kept & lead.is_finite()).select(lead, 0.0);
        Verdict { is_kept, is_finite: !error.is_nan(), next_length }
    }

    fn tolerance(&self, size: &Array) -> Array {
        self.options.absolute + self.options.relative * size
    }

    /// The longest step that follows the fastest mode, at this time since the start. One that decays
    /// need only be followed at first, and then be kept stable.
    pub fn resolved(&self, probe: &Probe, elapsed: &Array) -> Array {
        // About the angle at which a step's error is the tolerance.
        let angle = (2.0 * (1e3 * self.options.relative).powf(0.2)).min(1.0);
        let (rate, decays) = (probe.rate(), probe.points(&-&self.direction, 0.3));
        let (close, late) = (angle / &rate, (angle / &rate).maximum(0.4 * angle * elapsed));
        match self.options.is_stiff {
            true => probe.points(&self.direction, 0.95).select(close, late),
            false => decays.select(late.minimum(STABLE / rate), close),
        }
    }

    /// Zero, whose derivative is the time by which a jump has come earlier. At fixed times, a jump that
    /// moves has huge slopes, whose errors stay when it is over. Steps that move with it see none.
    /// After the jump they drift back, since the states between moving steps have rougher slopes.
    fn lead(&self, t: &Array, y: &Array, speed: &Array, peak: &Array) -> Array {
        let unit = self.options.absolute / self.options.relative + peak;
        let (speed, slowest) =
            (speed / &unit, (SUDDEN * (t - &self.start).stop_gradient().abs()).recip());
        let early = dot(&((y - y.stop_gradient()) / unit), &speed);
        let late = RETURN * slowest.abs2() * &self.direction * (t - t.stop_gradient());
        (early + late) / (dot(&speed, &speed) + slowest.abs2())
    }
}

/// In double precision. A sum that overflows only asks for a shorter step.
fn mean_square(x: &Array) -> Array {
    x.cast(DType::F64).abs2().sum() * x.size().map_or(1.0, |len| (len as f64).recip())
}
