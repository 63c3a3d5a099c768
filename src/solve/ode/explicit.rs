//! Explicit Runge-Kutta methods, whose last stage is the next step's first.

use super::stepper::{Step, Trial, combined};
use crate::Result;

pub(super) struct Tableau {
    /// For each stage but the first, its share of the step, and the weights of the earlier stages.
    stages: &'static [(f64, &'static [f64])],
    /// The weights of an error estimate of order 5, and of the quartic term between a step's ends.
    extras: Option<[[f64; 7]; 2]>,
}

pub(super) const RUNGE_KUTTA: Tableau = Tableau {
    stages: &[
        (0.5, &[0.5]),
        (0.5, &[0.0, 0.5]),
        (1.0, &[0.0, 0.0, 1.0]),
        (1.0, &[1.0 / 6.0, 1.0 / 3.0, 1.0 / 3.0, 1.0 / 6.0]),
    ],
    extras: None,
};

/// Dormand and Prince (1980), with Shampine's interpolant (1986).
#[rustfmt::skip]
pub(super) const DORMAND_PRINCE: Tableau = Tableau {
    stages: &[
        (0.2, &[0.2]),
        (0.3, &[3.0 / 40.0, 9.0 / 40.0]),
        (0.8, &[44.0 / 45.0, -56.0 / 15.0, 32.0 / 9.0]),
        (8.0 / 9.0, &[19372.0 / 6561.0, -25360.0 / 2187.0, 64448.0 / 6561.0, -212.0 / 729.0]),
        (1.0, &[9017.0 / 3168.0, -355.0 / 33.0, 46732.0 / 5247.0, 49.0 / 176.0, -5103.0 / 18656.0]),
        (1.0, &[35.0 / 384.0, 0.0, 500.0 / 1113.0, 125.0 / 192.0, -2187.0 / 6784.0, 11.0 / 84.0]),
    ],
    extras: Some([
        [71.0 / 57600.0, 0.0, -71.0 / 16695.0, 71.0 / 1920.0, -17253.0 / 339200.0, 22.0 / 525.0, -0.025],
        [
            -12715105075.0 / 11282082432.0, 0.0, 87487479700.0 / 32700410799.0,
            -10690763975.0 / 1880347072.0, 701980252875.0 / 199316789632.0,
            -1453857185.0 / 822651844.0, 69997945.0 / 29380423.0,
        ],
    ]),
};

impl Tableau {
    pub fn attempt(&self, step: &Step<'_>) -> Result<Trial> {
        let h = step.length.convert_like(step.y);
        let (mut slopes, mut y) = (vec![step.slope.clone()], step.y.clone());
        for &(share, weights) in self.stages {
            y = step.y + &h * combined(weights, &slopes);
            slopes.push(step.field_at(share, &y)?);
        }
        // Hermite's cubic has the slopes at both ends.
        let slope = slopes[self.stages.len()].clone();
        let change = &y - step.y;
        let first = &h * step.slope - &change;
        let mut bends = vec![first.clone(), change - &h * &slope - first];
        let extras = self.extras.map(|rows| rows.map(|weights| &h * combined(&weights, &slopes)));
        let (error, quartic) = extras.map(|[error, quartic]| ((error, 5.0), quartic)).unzip();
        bends.extend(quartic);
        Ok(Trial { y, slope, error, bends })
    }
}
