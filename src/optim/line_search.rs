//! Finds a step along a line that meets the strong Wolfe conditions: for φ(t) = f(x + t·d),
//! φ(t) ≤ φ(0) + c₁·t·φ′(0) and |φ′(t)| ≤ c₂·|φ′(0)|. See Nocedal and Wright, section 3.5.

use crate::Result;

const SUFFICIENT_DECREASE: f64 = 1e-4;
const CURVATURE: f64 = 0.9;
const MAX_PROBES: usize = 40;
const GROWTH: f64 = 4.0;

/// φ and φ′ at one step.
#[derive(Clone, Copy)]
pub(super) struct Probe {
    pub step: f64,
    pub value: f64,
    pub slope: f64,
}

/// Searches from `origin`, whose slope is negative, and returns what `probe` gave at the step that
/// it accepts. If none meets both conditions, that is the lowest that meets the first, if any.
pub(super) fn search<T>(
    origin: Probe,
    mut step: f64,
    mut probe: impl FnMut(f64) -> Result<(Probe, T)>,
) -> Result<Option<T>> {
    // `low` is the best step so far. Once there is a `high`, a good step lies between the two.
    let (mut low, mut high, mut best) = (origin, None::<Probe>, None);
    for _ in 0..MAX_PROBES {
        let (trial, found) = probe(step)?;
        let ceiling = origin.value + SUFFICIENT_DECREASE * step * origin.slope;
        // Outside the function's domain, the step counts as too long.
        let is_defined = trial.value.is_finite() && trial.slope.is_finite();
        if !is_defined || trial.value > ceiling || trial.value >= low.value {
            high = Some(trial);
        } else if trial.slope.abs() <= -CURVATURE * origin.slope {
            return Ok(Some(found));
        } else {
            if trial.slope * (step - low.step) >= 0.0 {
                high = Some(low);
            }
            (low, best) = (trial, Some(found));
        }
        step = high.map_or(GROWTH * step, |high| between(low, high));
        if low.value + (step - low.step) * low.slope == low.value && high.is_some() {
            // What is left to gain is lost in rounding.
            break;
        }
    }
    Ok(best)
}

/// The minimum of the cubic that fits both probes, kept off the ends; or else the midpoint.
fn between(a: Probe, b: Probe) -> f64 {
    let width = b.step - a.step;
    let bend = a.slope + b.slope - 3.0 * (b.value - a.value) / width;
    let root = (bend * bend - a.slope * b.slope).sqrt().copysign(width);
    let share = 1.0 - (b.slope + root - bend) / (b.slope - a.slope + 2.0 * root);
    a.step + width * if share.is_finite() { share.clamp(0.1, 0.9) } else { 0.5 }
}
