//! Taylor series of the derivatives of I₀, J₀ and sinc, and sinc itself.
//!
//! Each of the three is the mean of `cosh sx` or `cos sx` under some distribution of s. So its
//! derivatives at 0 are that distribution's even moments, up to their signs.

use std::f64::consts::PI;

use super::machine::Machine;
use crate::scalar::real::Term;

/// The derivative of that order, for `|x| ≤ reach`, of an even function that is 1 at 0. There its
/// derivative of an even order `n + 2` is `step(n)` times that of order n.
pub(super) fn derivative<R: Machine>(
    order: u16,
    x: Term<R>,
    reach: f64,
    step: impl Fn(f64) -> f64,
) -> Term<R> {
    let (order, lowest) = (u32::from(order), u32::from(order % 2));
    let first = (0..order).step_by(2).map(|n| step(n.into())).product();
    let ratio = |power: u32| step((order + power).into()) / f64::from((power + 1) * (power + 2));
    let even = (x * x).series(reach * reach, first, (lowest..).step_by(2).map(ratio));
    if lowest == 1 { x * even } else { even }
}

/// The angle at which an alternating series cancels about as much as the recurrence over orders.
pub(super) fn reach(order: u16) -> f64 {
    1.5 + 0.4 * f64::from(order)
}

/// Away from 0, by the derivatives of `x·y = sin(πx) / π`.
pub(super) fn sinc_derivative<R: Machine>(order: u16, x: Term<R>) -> Term<R> {
    let limit = reach(order) / PI;
    let near = || derivative(order, x, limit, |n| -PI * PI * (n + 1.0) / (n + 3.0));
    let far = || {
        let waves = x.half_turns();
        let next = |y: Term<R>, k: u16| {
            let wave = waves[usize::from(k % 2)].alternated(k / 2) * PI.powi(i32::from(k) - 1);
            y.fma(x.like(-f64::from(k)), wave) / x
        };
        let y = (1..=order).fold(waves[0] / PI / x, next);
        x.abs().is(f64::INFINITY).select(x.like(0.0), y)
    };
    x.abs().below(limit).branch(near, far)
}
