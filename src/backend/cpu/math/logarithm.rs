//! Logarithms, and the functions that are built on them.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, LOG10_2, LOG10_E};

use super::lane::Lane;
use super::series::ATANH;
use crate::scalar::real::Compare::{Eq, Le, Lt};

/// What rounding takes from ln 2, in each precision.
pub(super) const LN_2_REST: [f64; 2] = [-1.9046542e-9, 2.3190468138462996e-17];

/// For a positive `x = 2ᵏ·m` with `m` between √½ and √2: `k` and `ln m`.
#[inline(always)]
fn split<T: Lane>(x: T) -> (T, T) {
    let (one, two) = (T::of(1.0), T::of(2.0));
    let is_subnormal = x.is(Lt, T::tiny());
    let x = x * T::select(is_subnormal, T::of((1u64 << T::FRACTION) as f64), one);
    let shift = T::ROUNDER + T::BIAS;
    let shift = T::select(is_subnormal, T::of(shift + f64::from(T::FRACTION)), T::of(shift));
    let field = x.add_bits(one).sub_bits(T::of(FRAC_1_SQRT_2)).shift_right(T::FRACTION);
    let k = field.add_bits(T::of(T::ROUNDER)) - shift;
    let m = x.add_bits(one).sub_bits(field.shift_left(T::FRACTION));
    // ln(1 + f) = 2·atanh s with s = f / (2 + f), and 2s = f − s·f, whose larger term is exact.
    let f = m - one;
    let s = f / (two + f);
    let square = s * s;
    (k, s.fma((two * square).fma(square.polynomial(&ATANH), -f), f))
}

/// `y` where `x` is positive and finite, and elsewhere what any logarithm of `x` is.
#[inline(always)]
fn in_domain<T: Lane>(x: T, y: T) -> T {
    let y = T::select(x.is(Eq, T::of(0.0)), T::of(f64::NEG_INFINITY), y);
    T::select(x.is(Eq, T::of(f64::INFINITY)), x, y).only_if(T::of(0.0).is(Le, x))
}

/// `ln x + rest`, where `rest` is tiny.
#[inline(always)]
fn ln_plus<T: Lane>(x: T, rest: T) -> T {
    let (k, ln_m) = split(x);
    let rest = k.fma(T::either(LN_2_REST[0], LN_2_REST[1]), rest);
    in_domain(x, k.fma(T::of(LN_2), ln_m + rest))
}

#[inline(always)]
pub fn ln<T: Lane>(x: T) -> T {
    ln_plus(x, T::of(0.0))
}

#[inline(always)]
pub fn ln_1p<T: Lane>(x: T) -> T {
    let sum = T::of(1.0) + x;
    ln_plus(sum, (x - (sum - T::of(1.0))) / sum).with_sign(x)
}

#[inline(always)]
pub fn log2<T: Lane>(x: T) -> T {
    let (k, ln_m) = split(x);
    in_domain(x, ln_m.fma(T::of(LOG2_E), k))
}

#[inline(always)]
pub fn log10<T: Lane>(x: T) -> T {
    let (k, ln_m) = split(x);
    let rest = k * T::either(-1.4320989e-8, -2.8037281277851704e-18);
    in_domain(x, k.fma(T::of(LOG10_2), ln_m.fma(T::of(LOG10_E), rest)))
}

/// Leaves out arguments whose squares overflow.
#[inline(always)]
pub fn asinh<T: Lane>(x: T) -> T {
    let one = T::of(1.0);
    ln_1p(x.size() + x * x / (one + x.fma(x, one).root())).with_sign(x)
}

/// Leaves out arguments whose squares overflow.
#[inline(always)]
pub fn acosh<T: Lane>(x: T) -> T {
    let above = x - T::of(1.0);
    let square = above.fma(above, above + above);
    let holds = T::of(0.0).is(Le, above) & square.is(Lt, T::of(f64::INFINITY));
    ln_1p(above + square.root()).only_if(holds)
}

#[inline(always)]
pub fn atanh<T: Lane>(x: T) -> T {
    let size = x.size();
    (T::of(0.5) * ln_1p((size + size) / (T::of(1.0) - size))).with_sign(x)
}
