//! The Bessel functions I₀ and J₀ with their derivatives, the first of which are I₁ and −J₁.

use super::fits::{I0_TAIL, I1_TAIL, J0, J0_COS, J0_SIN, J1, J1_COS, J1_SIN};
use super::machine::Machine;
use super::taylor;
use crate::scalar::real::Term;

/// Where the fits of I₀ and I₁ in 1/x start.
const I_TAIL: f64 = 8.0;
/// The same for J₀ and J₁.
const J_TAIL: f64 = 4.0;

/// The ratio of I₀'s derivatives of orders `n + 2` and `n` at 0.
fn step(n: f64) -> f64 {
    (n + 1.0) / (n + 2.0)
}

/// A derivative of a solution of `x·y″ + y′ = sign·x·y`, from its value and its slope.
fn recur<R: Machine>(order: u16, x: Term<R>, sign: f64, [value, slope]: [Term<R>; 2]) -> Term<R> {
    let next = |[before, last, y]: [Term<R>; 3], k: u16| {
        let lower = if k == 1 { -y } else { sign * f64::from(k - 1) * before - f64::from(k) * y };
        [last, y, sign * last + lower / x]
    };
    if order == 0 { value } else { (1..order).fold([value, value, slope], next)[2] }
}

/// `e^−|x|` times I₀ (`kind` 0) or I₁ (`kind` 1), for large `|x|`.
fn i_tail<R: Machine>(kind: u16, x: Term<R>) -> Term<R> {
    let size = (1.0 / x.abs()).fitted([&I0_TAIL, &I1_TAIL][usize::from(kind)]) / x.abs().sqrt();
    if kind == 1 { size.copysign(x) } else { size }
}

pub(super) fn i0_derivative<R: Machine>(order: u16, x: Term<R>) -> Term<R> {
    let limit = I_TAIL.max(0.5 * f64::from(order));
    let far = || {
        // The exponential alone overflows before the product does, and all have by this bound.
        let x = x.maximum(x.like(-1e3)).minimum(x.like(1e3));
        let half = (0.5 * x.abs()).exp();
        recur(order, x, 1.0, [0, 1].map(|kind| i_tail(kind, x))) * half * half
    };
    x.abs().below(limit).branch(|| taylor::derivative(order, x, limit, step), far)
}

/// A derivative of `e^−|x|` times I₀ (`kind` 0) or I₁ (`kind` 1).
///
/// At 0, where `|x|` has slope 0 by convention, it is the derivative of the unscaled function.
pub(super) fn scaled_derivative<R: Machine>(kind: u16, order: u16, x: Term<R>) -> Term<R> {
    let (z, total) = (x.abs(), order + kind);
    if order == 0 {
        let near = || taylor::derivative(kind, x, I_TAIL, step) * (-z).exp();
        return z.below(I_TAIL).branch(near, || i_tail(kind, x));
    }
    // On the right, i1e = i0e + i0e′.
    let right = (order..=total).map(|order| i0e_right(order, z)).reduce(|a, b| a + b);
    let right = right.expect("there are one or two terms");
    if total % 2 == 1 {
        return x.sign() * right;
    }
    let at_zero = (0..total).step_by(2).map(|n| step(n.into())).product();
    x.is(0.0).select(x.like(at_zero), right)
}

/// A derivative of `e⁻ᶻ·I₀(z)` for z > 0. The product rule would cancel, and neither Kummer's
/// series `e⁻²ᶻ·₁F₁(½; k + 1; 2z)` nor the asymptotic one does.
fn i0e_right<R: Machine>(order: u16, z: Term<R>) -> Term<R> {
    let k = f64::from(order);
    let limit = z.either((9.0 + 1.5 * k).min(40.0), (19.0 + 1.75 * k).min(340.0));
    let near = || {
        let first = (0..order).map(|j| 2.0 * step(2.0 * f64::from(j))).product();
        let ratios = (0..).map(f64::from).map(|j| (2.0 * j + 1.0) / ((j + k + 1.0) * (j + 1.0)));
        z.series(limit, first, ratios) * (-2.0 * z).exp()
    };
    let far = || {
        let ratios = (0..(2.0 * limit - k) as u32).map(f64::from);
        let ratios = ratios.map(|j| (j + 0.5) * (j + k + 0.5) / (2.0 * (j + 1.0)));
        let series = (1.0 / z).series(limit.recip(), std::f64::consts::TAU.sqrt().recip(), ratios);
        (0..order).fold(series / z.sqrt(), |y, j| y * ((f64::from(j) + 0.5) / z))
    };
    z.below(limit).branch(near, far).alternated(order)
}

/// J₀ (`kind` 0) or J₁ (`kind` 1).
fn j<R: Machine>(kind: u16, x: Term<R>) -> Term<R> {
    let (z, square) = (x.abs(), x * x);
    let near = || match kind {
        0 => square.fma(square.fitted(&J0), x.like(1.0)),
        _ => x * square.fma(square.fitted(&J1), x.like(0.5)),
    };
    // No phase is added to the angle, since rounding their sum would lose it.
    let far = || {
        let fits = [[&J0_COS, &J0_SIN], [&J1_COS, &J1_SIN]][usize::from(kind)];
        let [even, odd] = fits.map(|fit| (1.0 / z).fitted(fit));
        let y = even.fma(z.cos(), odd * z.sin()) / z.sqrt();
        let y = z.is(f64::INFINITY).select(x.like(0.0), y);
        if kind == 1 { x.sign() * y } else { y }
    };
    z.below(J_TAIL).branch(near, far)
}

pub(super) fn j0_derivative<R: Machine>(order: u16, x: Term<R>) -> Term<R> {
    if order < 2 {
        return j(order, x).alternated(order);
    }
    let limit = taylor::reach(order);
    x.abs().below(limit).branch(
        || taylor::derivative(order, x, limit, |n| -step(n)),
        || recur(order, x, -1.0, [j(0, x), -j(1, x)]),
    )
}
