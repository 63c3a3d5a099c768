//! The exponential, and the functions that are built on it.

use std::f64::consts::{LN_2, LOG2_E};

use super::lane::{Lane, Number};
use super::logarithm::{LN_2_REST, log2};
use super::series::{ERF, ERFC, EXP};
use crate::scalar::real::Compare::{Le, Lt};

/// The largest argument of `moderate_exp_m1`, in each precision.
const MODERATE: [f64; 2] = [87.0, 708.0];

/// The number `2ᵏ·(1 + excess)`.
struct Exponential<T> {
    /// `k` plus `Self::shift()`, whose low bits are `k` plus twice the exponent's bias.
    shifted: T,
    excess: T,
}

impl<T: Lane> Exponential<T> {
    #[inline(always)]
    fn shift() -> T {
        T::of(T::ROUNDER + 2.0 * T::BIAS)
    }

    /// `2ᵏ·eʳ`, where `|r| ≤ ln 2 / 2`.
    #[inline(always)]
    fn reduced(shifted: T, r: T) -> Self {
        Self { shifted, excess: (r * r).fma(r.polynomial(&EXP), r) }
    }

    /// `exp(x + rest)`, where `rest` is tiny and `|k|` stays below twice the bias.
    #[inline(always)]
    fn new(x: T, rest: Option<T>) -> Self {
        let shifted = x.fma(T::of(LOG2_E), Self::shift());
        let k = shifted - Self::shift();
        let r = k.fma(T::either(-LN_2_REST[0], -LN_2_REST[1]), k.fma(T::of(-LN_2), x));
        Self::reduced(shifted, if let Some(rest) = rest { r + rest } else { r })
    }

    /// `2ᵏ` as two factors, each a normal number even where their product is not.
    #[inline(always)]
    fn powers(&self) -> [T; 2] {
        let half = self.shifted.shift_right(1);
        let rest = self.shifted.sub_bits(half);
        [half.shift_left(T::FRACTION), rest.shift_left(T::FRACTION)]
    }

    #[inline(always)]
    fn value(&self) -> T {
        let [low, high] = self.powers();
        self.excess.fma(low, low) * high
    }
}

#[inline(always)]
pub fn exp<T: Lane>(x: T) -> T {
    Exponential::new(x.within(110.0, 750.0), None).value()
}

#[inline(always)]
pub fn exp2<T: Lane>(x: T) -> T {
    let (x, shift) = (x.within(160.0, 1080.0), Exponential::<T>::shift());
    let shifted = x + shift;
    Exponential::reduced(shifted, (x - (shifted - shift)) * T::of(LN_2)).value()
}

/// `eˣ − 1`, where `2ᵏ` is a normal number.
#[inline(always)]
fn moderate_exp_m1<T: Lane>(x: T) -> T {
    let Exponential { shifted, excess } = Exponential::new(x, None);
    let power = (shifted - T::of(T::BIAS)).shift_left(T::FRACTION);
    excess.fma(power, power - T::of(1.0))
}

#[inline(always)]
fn is_moderate<T: Lane>(x: T) -> T::Truth {
    x.is(Le, T::either(MODERATE[0], MODERATE[1]))
}

/// Leaves out arguments near overflow and beyond.
#[inline(always)]
pub fn exp_m1<T: Lane>(x: T) -> T {
    moderate_exp_m1(x.within(MODERATE[0], MODERATE[1])).with_sign(x).only_if(is_moderate(x))
}

#[inline(always)]
pub fn tanh<T: Lane>(x: T) -> T {
    let grown = moderate_exp_m1((x + x).size().at_most(T::of(40.0)));
    (grown / (grown + T::of(2.0))).times_sign(x)
}

/// Leaves out arguments near overflow and beyond.
#[inline(always)]
pub fn sinh<T: Lane>(x: T) -> T {
    let grown = moderate_exp_m1(x.size());
    let twice = grown + grown / (grown + T::of(1.0));
    (T::of(0.5) * twice).times_sign(x).only_if(is_moderate(x.size()))
}

/// Leaves out arguments near overflow and beyond.
#[inline(always)]
pub fn cosh<T: Lane>(x: T) -> T {
    let (grown, half) = (exp(x.size()), T::of(0.5));
    half.fma(grown, half / grown).only_if(is_moderate(x.size()))
}

/// For `f32` only, since it works in `f64`. Leaves out an infinite base, and the cases that `0·∞`
/// and NaN would spoil.
#[inline(always)]
pub fn pow<T: Number>(base: T, exponent: T) -> T {
    let size = T::of(exp2(exponent.into() * log2::<f64>(base.abs().into())));
    let (is_whole, half) = (exponent.floor() == exponent, exponent * T::of(0.5));
    let power = if is_whole & (half.floor() != half) { size.copysign(base) } else { size };
    power.only_if(is_whole | (base >= T::zero()))
}

/// `erfc |x|`: a Gaussian times a factor that varies slowly.
#[inline(always)]
fn tail<T: Lane>(x: T) -> T {
    let (x, one, three) = (x.size().at_most(T::either(10.5, 27.5)), T::of(1.0), T::of(3.0));
    let excess = ((x - three) / (x + three)).polynomial(&ERFC);
    // (1 + excess) / (1 + 2x), corrected by its residual.
    let inverse = one / (one + (x + x));
    let rough = excess.fma(inverse, inverse);
    let residual = (rough.fma(-(x + x), one) - rough) + excess;
    let factor = residual.fma(inverse, rough);
    // The exponential would magnify the square's rounding error, so that is passed along.
    let square = x * x;
    let gaussian = Exponential::new(-square, Some((-x).fma(x, square)));
    let [low, high] = gaussian.powers();
    gaussian.excess.fma(factor, factor) * low * high
}

/// `erf x`, where `|x| ≤ 1`.
#[inline(always)]
fn core<T: Lane>(x: T) -> T {
    x.fma((x * x).polynomial(&ERF), x)
}

#[inline(always)]
pub fn erfc<T: Lane>(x: T) -> T {
    let (near, tail) = (T::of(1.0) - core(x), tail(x));
    let far = T::select(x.is(Lt, T::of(0.0)), T::of(2.0) - tail, tail);
    T::select(x.size().is(Lt, T::of(0.5)), near, far)
}

#[inline(always)]
pub fn erf<T: Lane>(x: T) -> T {
    let (near, far) = (core(x), (T::of(1.0) - tail(x)).times_sign(x));
    T::select(x.size().is(Lt, T::of(1.0)), near, far)
}
