//! The logarithm of the gamma function, and its derivatives.
//!
//! Negative arguments are reflected, by `Γ(x)·Γ(1 − x) = π / sin πx`.

use std::f64::consts::PI;

use super::fits::{DIGAMMA, DIGAMMA_TAIL, LGAMMA, LGAMMA_TAIL};
use super::machine::Machine;
use crate::scalar::real::Term;

/// Arguments below this are raised by 1.
const RAISED: f64 = 0.5;
/// Where the asymptotic forms take over.
const TAIL: f64 = 4.0;

/// `B₂ₖ / (2k)!`, from k = 1.
const BERNOULLI: [f64; 9] = [
    1.0 / 12.0,
    -1.0 / 720.0,
    1.0 / 30240.0,
    -1.0 / 1209600.0,
    1.0 / 47900160.0,
    -691.0 / 1307674368000.0,
    1.0 / 74724249600.0,
    -3617.0 / 10670622842880000.0,
    43867.0 / 5109094217170944000.0,
];

pub(super) fn lgamma<R: Machine>(x: Term<R>) -> Term<R> {
    /// `ln √(2π) − ½`.
    const STIRLING: f64 = 0.4189385332046727;

    let (z, one, infinity) = (x.abs(), x.like(1.0), x.like(f64::INFINITY));
    let is_raised = z.below(RAISED);
    let main = z.below(TAIL).branch(
        || {
            // The two zeros are factors, which are exact. Adding 0 turns −0 into +0.
            let zeros = (z - 1.0) * is_raised.select(z, z - 2.0);
            let v = 1.0 / (z + is_raised.select(x.like(2.5), x.like(1.5)));
            zeros.fma(v.fitted(&LGAMMA), x.like(0.0))
        },
        || {
            let v = 1.0 / z;
            (z - 0.5).fma(z.ln() - 1.0, v.fma((v * v).fitted(&LGAMMA_TAIL), x.like(STIRLING)))
        },
    );
    let is_negative = x.below(0.0);
    let divisor = is_negative.branch(
        || {
            let rest = (z - z.round()).abs();
            let sine = rest.below(1e-9).select(rest, (PI * rest).sin() / PI);
            sine * is_raised.select(one, z)
        },
        || is_raised.select(z, one),
    );
    let value = is_negative.select(-main, main) - divisor.ln();
    z.is(f64::INFINITY).select(infinity, divisor.is(0.0).select(infinity, value))
}

pub(super) fn digamma<R: Machine>(x: Term<R>) -> Term<R> {
    const ROOT: [f64; 2] = [1.4616321449683622, 9.549995429965697e-17];

    let (z, zero) = (x.abs(), x.like(0.0));
    let (is_raised, inverse) = (z.below(RAISED), 1.0 / z);
    let main = z.below(TAIL).branch(
        || {
            let ([high, low], shift) = (x.split(ROOT), is_raised.select(x.like(1.0), zero));
            let v = 1.0 / (z + (shift + 1.5));
            (z - (high - shift) - low) * v.fitted(&DIGAMMA) / (z + shift)
        },
        || {
            let rest = inverse.fma((inverse * inverse).fitted(&DIGAMMA_TAIL), x.like(0.5));
            z.ln() - inverse * rest
        },
    );
    x.below(0.0).branch(
        || main + is_raised.select(zero, inverse) - cotangent(x),
        // Dividing by x gives the pole at −0 its sign.
        || main - is_raised.select(1.0 / x, zero),
    )
}

/// `π·cot πx`, or NaN at the poles, where it has no one sign.
fn cotangent<R: Machine>(x: Term<R>) -> Term<R> {
    let rest = x - x.round();
    let ratio = PI * (PI * (0.5 - rest.abs())).sin() / (PI * rest).sin();
    rest.is(0.0).select(x.like(f64::NAN), ratio)
}

/// The derivative of digamma of order n ≥ 1, which is `(−1)ⁿ⁺¹·n!·Σ (x + k)⁻ⁿ⁻¹` over k ≥ 0.
pub(super) fn polygamma<R: Machine>(n: u16, x: Term<R>) -> Term<R> {
    let is_negative = x.below(0.0);
    let sum = hurwitz(n, is_negative.select(1.0 - x, x));
    is_negative.branch(
        || {
            let value = lattice(n, cotangent(x)).alternated(n + 1) - sum;
            let pole = x.like(if n % 2 == 1 { f64::INFINITY } else { f64::NAN });
            x.eq(x.round()).select(x.is(f64::NEG_INFINITY).select(value, pole), value)
        },
        || sum.alternated(n + 1),
    )
}

/// `n!·Σ (z + k)⁻ⁿ⁻¹` over k ≥ 0: a few terms, and the rest by Euler and Maclaurin's formula.
fn hurwitz<R: Machine>(n: u16, z: Term<R>) -> Term<R> {
    let ((terms, corrections), order) = (z.either((4, 5), (9, 9)), f64::from(n));
    // Each power takes its share of n!, since the factorial or the power alone may be out of range.
    let root = f64::from((libm::lgamma(order + 1.0) / (order + 1.0)).exp() as f32);
    let leftover = (1..=n).fold(root.recip(), |product, k| product * (f64::from(k) / root));

    let inverse = 1.0 / (z + f64::from(terms));
    let (mut rising, mut coefficients) = (order + 1.0, BERNOULLI);
    for (coefficient, k) in coefficients.iter_mut().zip(1..) {
        *coefficient *= rising;
        rising *= (order + f64::from(2 * k)) * (order + f64::from(2 * k + 1));
    }
    let series = (inverse * inverse).horner(coefficients[..corrections].iter().rev().copied());
    let factor = inverse.fma(inverse.fma(series, z.like(0.5)), z.like(order.recip()));
    let rest = (root * inverse).power(n) * (root * factor);
    let term = |k: i32| (root / if k == 0 { z } else { z + f64::from(k) }).power(n + 1);
    leftover * (0..terms).rev().fold(rest, |sum, k| sum + term(k))
}

/// `n!·Σ (x + k)⁻ⁿ⁻¹` over all integers k, from `c = π·cot πx`.
///
/// That is c at n = 0, and each next one is minus the slope of the last. Since `c′ = −(π² + c²)`,
/// all are polynomials in c, either even or odd, with positive coefficients.
fn lattice<R: Machine>(n: u16, c: Term<R>) -> Term<R> {
    let mut coefficients = vec![0.0, 1.0];
    for _ in 0..n {
        let mut next = vec![0.0; coefficients.len() + 1];
        for (power, coefficient) in coefficients.iter().enumerate().skip(1) {
            next[power - 1] += PI * PI * power as f64 * coefficient;
            next[power + 1] += power as f64 * coefficient;
        }
        coefficients = next;
    }
    // Where a coefficient overflows so does the sum, but for its zeros at the half integers.
    let largest = c.either(f32::MAX.into(), f64::MAX);
    let even = (c * c).horner(coefficients.iter().rev().step_by(2).map(|x| x.min(largest)));
    if n % 2 == 1 { even } else { even * c }
}
