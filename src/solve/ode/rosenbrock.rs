//! Rodas: Hairer and Wanner's L-stable Rosenbrock method of order 4 (Solving Ordinary Differential
//! Equations II, section IV.7). It solves linear systems with one matrix, and iterates nothing.

use super::stepper::{Step, Trial, combined};
use crate::{Array, Mode, Result, jvp};

const GAMMA: f64 = 0.25;

/// `(I/γh − J)·kᵢ = f(t + share·h, y + Σ aⱼkⱼ) + Σ cⱼkⱼ/h + drift·h·∂f/∂t`.
struct Stage {
    share: f64,
    drift: f64,
    a: &'static [f64],
    c: &'static [f64],
}

/// The first stage, which has a drift of γ, is not listed. The last is the error, and completes the step.
#[rustfmt::skip]
const STAGES: [Stage; 5] = [
    Stage { share: 0.386, drift: -0.1043, a: &[1.544], c: &[-5.6688] },
    Stage {
        share: 0.21, drift: 0.1035,
        a: &[0.9466785280815826, 0.2557011698983284],
        c: &[-2.430093356833875, -0.2063599157091915],
    },
    Stage {
        share: 0.63, drift: -0.0362,
        a: &[3.314825187068521, 2.896124015972201, 0.9986419139977817],
        c: &[-0.1073529058151375, -9.594562251023355, -20.47028614809616],
    },
    Stage {
        share: 1.0, drift: 0.0,
        a: &[1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895],
        c: &[7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616],
    },
    Stage {
        share: 1.0, drift: 0.0,
        a: &[1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895, 1.0],
        c: &[8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054],
    },
];

const BENDS: [[f64; 5]; 2] = [
    [
        10.12623508344586,
        -7.487995877610167,
        -34.80091861555747,
        -7.992771707568823,
        1.025137723295662,
    ],
    [
        -0.6762803392801253,
        6.087714651680015,
        16.43084320892478,
        24.76722511418386,
        -6.594389125716872,
    ],
];

pub(super) fn attempt(step: &Step<'_>) -> Result<Trial> {
    let (&Step { field, t, y: start, .. }, h) = (step, step.length.convert_like(step.y));
    let jacobian = Mode::Forward.jacobian(|y| field.call(&(t.clone(), y.clone())), start)?;
    let drift = &h * jvp(|t| field.call(&(t.clone(), start.clone())), t, &t.ones_like())?.1;
    // At the edge of a domain, as for a square root at 0, the error's estimate shortens the step instead.
    let [jacobian, drift] = [jacobian, drift].map(|slope| slope.is_finite().select(&slope, 0.0));
    let matrix = (start.ones_like() / (GAMMA * &h)).diag_embed(0) - jacobian;

    // A trial that leaves the field's domain is rejected, and must leave no NaN in a derivative.
    let mut is_sound = Array::scalar(true);
    let mut solve = |side: Array| {
        let is_finite = side.is_finite();
        is_sound = &is_sound & &is_finite;
        matrix.solve(is_finite.select(side, 0.0))
    };
    let (mut k, mut y) = (vec![solve(step.slope + GAMMA * &drift)], start.clone());
    for Stage { share, drift: weight, a, c } in STAGES {
        y = start + combined(a, &k);
        k.push(solve(step.field_at(share, &y)? + combined(c, &k) / &h + weight * &drift));
    }
    let y = y + &k[5];
    let slope = step.field_at(1.0, &y)?;
    let [first, second] = BENDS.map(|weights| combined(&weights, &k));
    let mut error = k[5].abs();
    // A stiff state can be right at both ends of a long step, and wrong between them. The matrix turns
    // the cubic's defect into its error, which is small halfway, and about largest a quarter of the way.
    if step.interpolates {
        let within = start + 0.25 * (&y - start + 0.75 * (&first + 0.25 * &second));
        let speed = (&y - start + 0.5 * &first + 0.3125 * &second) / &h;
        error = error.maximum(solve(step.field_at(0.25, &within)? - speed).abs());
    }
    let y = (is_sound & slope.is_finite()).select(y, f64::NAN);
    Ok(Trial { y, slope, error: Some((error, 4.0)), bends: vec![first, second] })
}
