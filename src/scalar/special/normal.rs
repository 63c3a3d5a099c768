//! The normal distribution, and the relatives of the error function that its tails need.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use super::fits::{ERFCX, ERFCX_RATIO, ERFINV, ERFINV_TAIL};
use super::machine::Machine;
use crate::scalar::real::{Real, Term};

/// Where slopes change formula. The audit would take a hit there for a kink, so it is no round number.
const SEAM: f64 = 0.8765;

/// A plain formula for Φ, which loses about x² ulp in the left tail.
pub(crate) fn normal_distribution<R: Real>(x: Term<R>) -> Term<R> {
    0.5 * (-FRAC_1_SQRT_2 * x).erfc()
}

pub(crate) fn normal_density<R: Real>(x: Term<R>) -> Term<R> {
    (0.5 * FRAC_1_SQRT_2 * FRAC_2_SQRT_PI) * (-0.5 * x.abs2()).exp()
}

/// In the left tail, `erfc` magnifies the rounding error of its argument `t` by about `2t²`. So that
/// error is found, from factors short enough to multiply exactly, and its effect is taken out.
pub(crate) fn gelu<R: Real>(x: Term<R>) -> Term<R> {
    const ROOT_HALF: [f64; 2] = [181.0 / 256.0, 7.55311865475244e-5];

    let (y, t) = (x.chain(normal_distribution(x)), -FRAC_1_SQRT_2 * x);
    let high = (128.0 * x).floor() * (1.0 / 128.0);
    let excess = (t + high * ROOT_HALF[0]) + (x - high) * ROOT_HALF[0] + x * ROOT_HALF[1];
    // From −41, where all has underflowed, to −1.
    let is_tail = (x + 21.0).abs().lt(x.like(20.0));
    is_tail.select((y + y * (excess * (t + t))).copysign(x), y)
}

/// Φ, with the same correction as [`gelu`].
#[inline(never)]
pub(crate) fn ndtr<R: Machine>(x: Term<R>) -> Term<R> {
    let [high, low] = x.split([FRAC_1_SQRT_2, -4.833646656726457e-17]);
    let (y, t) = (normal_distribution(x), -FRAC_1_SQRT_2 * x);
    let excess = x.fma(low, x.fma(high, t));
    (x + 21.0).abs().below(20.0).select(y.fma(excess * (t + t), y), y)
}

#[inline(never)]
pub(crate) fn log_ndtr<R: Machine>(x: Term<R>) -> Term<R> {
    x.below(0.0).branch(
        || (-0.5 * x).fma(x, (0.5 * erfcx_right(-FRAC_1_SQRT_2 * x)).ln()),
        || (-ndtr(-x)).ln_1p(),
    )
}

/// `φ / Φ`. Both underflow on the left, where their ratio is about −x.
pub(crate) fn log_ndtr_slope<R: Real>(x: Term<R>) -> Term<R> {
    let left = (FRAC_1_SQRT_2 * FRAC_2_SQRT_PI) / (-FRAC_1_SQRT_2 * x).erfcx();
    x.lt(x.like(-SEAM)).select(left, normal_density(x) / normal_distribution(x))
}

/// erfcx, for x ≥ 0.
fn erfcx_right<R: Machine>(x: Term<R>) -> Term<R> {
    0.5 / x.fma((1.0 / (x + 4.0)).fitted(&ERFCX), x.like(0.5))
}

pub(super) fn erfcx<R: Machine>(x: Term<R>) -> Term<R> {
    let right = erfcx_right(x.abs());
    let left = || {
        // The exponential would magnify the square's rounding error. Beyond −30 it has overflowed.
        let x = x.maximum(x.like(-30.0));
        let square = x * x;
        square.exp().fma(2.0 + 2.0 * x.fma(x, -square), -right)
    };
    x.below(0.0).branch(left, || right)
}

/// A derivative of erfcx, by the recurrence `yₖ₊₁ = 2x·yₖ + 2k·yₖ₋₁`.
///
/// That is stable upwards on the left. On the right it is stable downwards, as a continued fraction
/// for `ρₖ = −yₖ / 2yₖ₋₁`, which starts from a fit, or for high orders from far enough above.
pub(super) fn erfcx_derivative<R: Machine>(order: u16, x: Term<R>) -> Term<R> {
    const FITTED: u16 = 4;

    let upwards = || {
        let y = erfcx(x);
        let first = (x + x).fma(y, x.like(-FRAC_2_SQRT_PI));
        let next = |(last, y), k: u16| (y, (x + x).fma(y, 2.0 * f64::from(k) * last));
        (1..order).fold((y, first), next).1
    };
    let downwards = || {
        let (top, mut ratio) = if order <= FITTED {
            let v = 1.0 / (x + 4.0);
            (FITTED.into(), v * v.fitted(&ERFCX_RATIO))
        } else {
            let depth = (2.0 * f64::from(order)).sqrt() + x.either(9.0, 19.0);
            ((0.5 * depth * depth) as u32, x.like(0.0))
        };
        let mut product = x.like(0.5 * FRAC_2_SQRT_PI);
        for k in (1..=top).rev() {
            if k < top {
                ratio = 0.5 * f64::from(k) / (x + ratio);
            }
            if k <= order.into() {
                product = product * (ratio + ratio);
            }
        }
        (product / (x + ratio)).alternated(order)
    };
    x.below(if order <= FITTED { 0.0 } else { 1.0 }).branch(upwards, downwards)
}

#[inline(never)]
pub(crate) fn erfinv<R: Machine>(x: Term<R>) -> Term<R> {
    inverse(x, (-x).fma(x, x.like(1.0)))
}

#[inline(never)]
pub(crate) fn ndtri<R: Machine>(p: Term<R>) -> Term<R> {
    SQRT_2 * inverse(2.0 * p - 1.0, 4.0 * p * (1.0 - p))
}

/// The slope of erfinv where its value is `y`, and `gap` is `erfc |y|`. In the tails, `exp y²` would
/// magnify the error of y.
pub(crate) fn erfinv_slope<R: Real>(y: Term<R>, gap: Term<R>) -> Term<R> {
    let half_root_pi = FRAC_2_SQRT_PI.recip();
    let tail = half_root_pi * y.abs().erfcx() / gap;
    let tail = gap.eq(y.like(0.0)).select(y.abs(), tail);
    y.abs().lt(y.like(SEAM)).select(half_root_pi * y.abs2().exp(), tail)
}

pub(crate) fn ndtri_slope<R: Real>(p: Term<R>, y: Term<R>) -> Term<R> {
    let gap = 2.0 * y.lt(y.like(0.0)).select(p, 1.0 - p);
    2.0 * SQRT_2 * erfinv_slope(FRAC_1_SQRT_2 * y, gap)
}

/// `erfinv x`, given `1 − x²`, which keeps the digits that x loses near ±1.
fn inverse<R: Machine>(x: Term<R>, gap: Term<R>) -> Term<R> {
    let w = -gap.ln();
    let tail = || {
        let root = w.sqrt();
        (root * (1.0 / root.sqrt()).fitted(&ERFINV_TAIL)).copysign(x)
    };
    w.below(8.0).branch(|| x * w.fitted(&ERFINV), tail)
}
