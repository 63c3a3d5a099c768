//! The exponential, and the functions that are built on it.

use num_traits::WrappingSub;

use super::lane::Lane;
use super::logarithm::{ln_2_rest, log2};
use super::series::{ERF, ERFC, EXP};

/// The number `2ᵏ·(1 + excess)`.
struct Exponential<T> {
    /// `k` plus `Self::shift()`, whose low bits are `k` plus twice the exponent's bias.
    shifted: T,
    excess: T,
}

impl<T: Lane> Exponential<T> {
    #[inline(always)]
    fn shift() -> T {
        T::rounder() + T::of(2.0 * T::BIAS)
    }

    /// `2ᵏ·eʳ`, where `|r| ≤ ln 2 / 2`.
    #[inline(always)]
    fn reduced(shifted: T, r: T) -> Self {
        Self { shifted, excess: (r * r).mul_add(r.polynomial(&EXP), r) }
    }

    /// `exp(x + rest)`, where `rest` is tiny and `|k|` stays below twice the bias.
    #[inline(always)]
    fn new(x: T, rest: Option<T>) -> Self {
        let shifted = x.mul_add(T::LOG2_E(), Self::shift());
        let k = shifted - Self::shift();
        let r = k.mul_add(-ln_2_rest::<T>(), k.mul_add(-T::LN_2(), x));
        Self::reduced(shifted, if let Some(rest) = rest { r + rest } else { r })
    }

    /// `2ᵏ` as two factors, each a normal number even where their product is not.
    #[inline(always)]
    fn powers(&self) -> [T; 2] {
        let half = self.shifted.bits() >> 1;
        let rest = self.shifted.bits().wrapping_sub(&half);
        [T::with_bits(half << T::FRACTION), T::with_bits(rest << T::FRACTION)]
    }

    #[inline(always)]
    fn value(&self) -> T {
        let [low, high] = self.powers();
        self.excess.mul_add(low, low) * high
    }
}

#[inline(always)]
pub fn exp<T: Lane>(x: T) -> T {
    Exponential::new(x.within(T::either(110.0, 750.0)), None).value()
}

#[inline(always)]
pub fn exp2<T: Lane>(x: T) -> T {
    let (x, shift) = (x.within(T::either(160.0, 1080.0)), Exponential::<T>::shift());
    let shifted = x + shift;
    Exponential::reduced(shifted, (x - (shifted - shift)) * T::LN_2()).value()
}

/// `eˣ − 1`, where `2ᵏ` is a normal number.
#[inline(always)]
fn moderate_exp_m1<T: Lane>(x: T) -> T {
    let Exponential { shifted, excess } = Exponential::new(x, None);
    let power = T::with_bits((shifted - T::of(T::BIAS)).bits() << T::FRACTION);
    excess.mul_add(power, power - T::one())
}

/// The largest argument of `moderate_exp_m1`.
#[inline(always)]
fn moderate<T: Lane>() -> T {
    T::either(87.0, 708.0)
}

/// Leaves out arguments near overflow and beyond.
#[inline(always)]
pub fn exp_m1<T: Lane>(x: T) -> T {
    moderate_exp_m1(x.within(moderate())).copysign(x).only_if(x <= moderate())
}

#[inline(always)]
pub fn tanh<T: Lane>(x: T) -> T {
    let grown = moderate_exp_m1((x + x).abs().at_most(T::of(40.0)));
    (grown / (grown + T::of(2.0))).copysign(x)
}

/// Leaves out arguments near overflow and beyond.
#[inline(always)]
pub fn sinh<T: Lane>(x: T) -> T {
    let grown = moderate_exp_m1(x.abs());
    let twice = grown + grown / (grown + T::one());
    (T::of(0.5) * twice).copysign(x).only_if(x.abs() <= moderate())
}

/// Leaves out arguments near overflow and beyond.
#[inline(always)]
pub fn cosh<T: Lane>(x: T) -> T {
    let (grown, half) = (exp(x.abs()), T::of(0.5));
    half.mul_add(grown, half / grown).only_if(x.abs() <= moderate())
}

/// For `f32` only, since it works in `f64`. Leaves out an infinite base, and the cases that `0·∞`
/// and NaN would spoil.
#[inline(always)]
pub fn pow<T: Lane>(base: T, exponent: T) -> T {
    let size = T::of(exp2(exponent.wide() * log2(base.abs().wide())));
    let (is_whole, half) = (exponent.floor() == exponent, exponent * T::of(0.5));
    let power = if is_whole & (half.floor() != half) { size.copysign(base) } else { size };
    power.only_if(is_whole | (base >= T::zero()))
}

/// `erfc |x|`: a Gaussian times a factor that varies slowly.
#[inline(always)]
fn tail<T: Lane>(x: T) -> T {
    let (x, one, three) = (x.abs().at_most(T::either(10.5, 27.5)), T::one(), T::of(3.0));
    let excess = ((x - three) / (x + three)).polynomial(&ERFC);
    // (1 + excess) / (1 + 2x), corrected by its residual.
    let inverse = (one + (x + x)).recip();
    let rough = excess.mul_add(inverse, inverse);
    let residual = (rough.mul_add(-(x + x), one) - rough) + excess;
    let factor = residual.mul_add(inverse, rough);
    // The exponential would magnify the square's rounding error, so that is passed along.
    let square = x * x;
    let gaussian = Exponential::new(-square, Some((-x).mul_add(x, square)));
    let [low, high] = gaussian.powers();
    gaussian.excess.mul_add(factor, factor) * low * high
}

/// `erf x`, where `|x| ≤ 1`.
#[inline(always)]
fn core<T: Lane>(x: T) -> T {
    x.mul_add((x * x).polynomial(&ERF), x)
}

#[inline(always)]
pub fn erfc<T: Lane>(x: T) -> T {
    let (near, tail) = (T::one() - core(x), tail(x));
    let far = if x < T::zero() { T::of(2.0) - tail } else { tail };
    if x.abs() < T::of(0.5) { near } else { far }
}

#[inline(always)]
pub fn erf<T: Lane>(x: T) -> T {
    let (near, far) = (core(x), (T::one() - tail(x)).copysign(x));
    if x.abs() < T::one() { near } else { far }
}
