//! Gamma and Poisson draws as straight-line formulas of uniform numbers, and a gamma draw's slope.
//!
//! Nothing branches or repeats, so a draw fuses like any elementwise function. All work in `F64`.

use std::f64::consts::TAU;

use super::fits::{NODES, WEIGHTS};
use crate::scalar::builder::Traced;
use crate::scalar::program::{Kind, Op};
use crate::scalar::real::Term;

type Value<'b> = Term<Traced<'b>>;

/// The uniform numbers of one gamma draw: one, and then four for each two attempts. An attempt fails
/// with a probability below 0.05, so all eight do with one below 2⁻³⁴.
pub(crate) const GAMMA_UNIFORMS: usize = 17;

/// The logarithm of a gamma draw of shape `a`, from uniform numbers in `(0, 1]`.
///
/// It is a draw of shape `a + 1` by Marsaglia and Tsang's method (2000), times `u^(1/a)`.
pub(crate) fn log_gamma<'b>(a: Value<'b>, uniforms: &[Value<'b>]) -> Value<'b> {
    let d = a + 2.0 / 3.0;
    let spread = 1.0 / (3.0 * d.sqrt());
    // The proposal is d·(1 + w)³. Going backwards leaves the first that is accepted.
    let mut accepted = a.like(0.0);
    for pair in uniforms[1..].chunks(4).rev() {
        let (radius, angle) = ((-2.0 * pair[0].ln()).sqrt(), TAU * pair[1]);
        for (normal, u) in [(radius * angle.sin(), pair[3]), (radius * angle.cos(), pair[2])] {
            let w = spread * normal;
            let log = w.maximum(a.like(-1.0)).ln_1p();
            let bound = 0.5 * normal * normal + d * (3.0 * (log - w) - w * w * (3.0 + w));
            accepted = u.ln().lt(bound).select(log, accepted);
        }
    }
    let draw = d.ln() + 3.0 * accepted + uniforms[0].ln() / a.abs();
    a.below(0.0).select(a.like(f64::NAN), draw)
}

/// The slope in the shape `a` of the logarithm `y` of a gamma draw, at a fixed quantile.
///
/// With the distribution function F and the density f of y, that is `−(∂F/∂a) / f`. Each formula
/// is smooth and exact over its region, so that its own derivatives are right too.
pub(crate) fn log_gamma_slope<'b>(a: Value<'b>, y: Value<'b>) -> Value<'b> {
    const SMALL_DRAW: f64 = 3.0;
    const LARGE_SHAPE: f64 = 1e7;

    let (draw, raised) = (y.exp(), (a + 1.0).digamma());
    let is_small = draw.below(SMALL_DRAW);

    // Σ gⁿ·(ψ(a + n + 1) − y) / a(a + 1)…(a + n), from the power series of F.
    let small = is_small.select(draw, a.like(0.0));
    let (mut term, mut gap, mut sum) = (a.like(1.0), raised - y, raised - y);
    for n in 1..=28 {
        let inverse = 1.0 / (a + f64::from(n));
        (term, gap) = (term * (small * inverse), gap + inverse);
        sum = term.fma(gap, sum);
    }

    let excess = y - (raised - 1.0 / a);
    let integral = tail(a, is_small.select(a.like(SMALL_DRAW), draw), |s| excess + s);

    // r / (eʳ − 1), which is the leading term of Temme's expansion, and the next at r = 0.
    let r = y - a.ln();
    let limit = r.horner([-1.0 / 720.0, 0.0, 1.0 / 12.0, -0.5, 1.0]) * (1.0 + 1.0 / 6.0 / a) / a;
    a.below(LARGE_SHAPE).select(is_small.select(sum / a, integral), limit)
}

/// `∫ weight(s)·f(y + s) / f(y) ds` from 0 outwards, over the tail that `y = ln draw` cuts off. Here
/// f is the density of a log-gamma draw of shape `a`, and `draw` is at least 3.
fn tail<'b>(a: Value<'b>, draw: Value<'b>, weight: impl Fn(Value<'b>) -> Value<'b>) -> Value<'b> {
    /// How far the logarithm of the density falls before the integral ends.
    const DEPTH: f64 = 34.0;

    let gap = a - draw;
    let exponent = |s: Value<'b>| gap * s - draw * (s.exp_m1() - s);
    // The end where the exponent is a parabola, improved on each side by what converges there.
    let rough = 2.0 * DEPTH / (gap.abs() + (gap * gap + 2.0 * DEPTH * draw).sqrt());
    let left = (0..2).fold(-rough, |s, _| s - (exponent(s) + DEPTH) / (gap - draw * s.exp_m1()));
    let right = (0..3).fold(rough, |s, _| ((DEPTH + a * s) / draw).ln_1p());
    let end = constant(draw.lt(a).select(left, right));
    let add = |sum, (node, share): (f64, f64)| {
        (share * weight(node * end)).fma(exponent(node * end).exp(), sum)
    };
    end * NODES.into_iter().zip(WEIGHTS).rev().fold(a.like(0.0), add)
}

/// `x` without its derivatives.
fn constant(x: Value<'_>) -> Value<'_> {
    let Traced { builder, id } = x.0;
    builder.term(builder.push(Op::Refined(x.like(0.0).0.id, id), Kind::F64))
}

/// The least count whose Poisson distribution function is at least `u`, which is in `(0, 1)`. It is
/// −1 for a rate that is negative, NaN, or too large for counts to fit `I64`.
pub(crate) fn poisson<'b>(rate: Value<'b>, u: Value<'b>) -> Value<'b> {
    const SMALL_RATE: f64 = 20.0;
    const LARGE_RATE: f64 = 1e6;
    const MAX_RATE: f64 = 9e18;

    // At a small rate, counts over 60 have a probability below 2⁻⁴².
    let mut mass = (-rate).exp();
    let (mut total, mut count) = (mass, rate.like(0.0));
    for k in (1..=60).map(f64::from) {
        count = total.lt(u).select(rate.like(k), count);
        mass = mass * (rate * k.recip());
        total = total + mass;
    }

    // The count is the floor of the x at which the regularised Γ(x, rate) is u. This is the normal
    // expansion of x (Giles, 2016), and one value of that function settles which side of the
    // nearest integer it is on. At a large rate the expansion is close enough by itself.
    let large = rate.maximum(rate.like(SMALL_RATE));
    let (z, root) = (u.ndtri(), large.sqrt());
    let polynomial = |coefficients: &[f64]| (z * z).horner(coefficients.iter().copied());
    let last = polynomial(&[1.0 / 270.0, 7.0 / 810.0, -8.0 / 405.0]) / root;
    let rest = (last - z * polynomial(&[1.0 / 72.0, 1.0 / 36.0])) / root;
    let x = large + (root * z + polynomial(&[1.0 / 6.0, 1.0 / 3.0]) + rest);

    let n = x.round().maximum(rate.like(1.0));
    let (t, v) = ((large - n) / n, 1.0 / n);
    let stirling = v * (v * v).horner([-1.0 / 1680.0, 1.0 / 1260.0, -1.0 / 360.0, 1.0 / 12.0]);
    // The series is too rough at 1 alone, beside the probabilities that it is used for.
    let stirling = n.is(1.0).select(n.like(1.0 - 0.5 * TAU.ln()), stirling);
    let density = (n * (t.ln_1p() - t) - stirling).exp() * (n / TAU).sqrt();
    // The probability of a count below n, or that less 1.
    let signed = density * tail(n, large, |s| s.like(1.0));
    let settled = signed.lt(large.lt(n).select(u - 1.0, u)).select(n, n - 1.0);

    let large = rate.below(LARGE_RATE).select(settled, x.floor());
    let count = rate.below(SMALL_RATE).select(count, large);
    let invalid = rate.like(-1.0);
    rate.below(MAX_RATE).select(rate.below(0.0).select(invalid, count), invalid)
}

#[cfg(test)]
mod tests;
