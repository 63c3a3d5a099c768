//! Logarithms, and the functions that are built on them.

use num_traits::{WrappingAdd, WrappingSub};

use super::lane::Lane;
use super::series::ATANH;

/// What rounding takes from ln 2.
#[inline(always)]
pub(super) fn ln_2_rest<T: Lane>() -> T {
    T::either(-1.9046542e-9, 2.3190468138462996e-17)
}

/// For a positive `x = 2ᵏ·m` with `m` between √½ and √2: `k` and `ln m`.
#[inline(always)]
fn split<T: Lane>(x: T) -> (T, T) {
    let (one, two) = (T::one(), T::of(2.0));
    let is_subnormal = x < T::min_positive_value();
    let bits = (x * if is_subnormal { T::epsilon().recip() } else { one }).bits();
    let bias = if is_subnormal { T::of(T::BIAS + T::FRACTION as f64) } else { T::of(T::BIAS) };
    let field = bits.wrapping_add(&(one.bits() - T::FRAC_1_SQRT_2().bits())) >> T::FRACTION;
    let k = T::with_bits(field | T::rounder().bits()) - (T::rounder() + bias);
    let m = T::with_bits(bits.wrapping_sub(&(field << T::FRACTION)).wrapping_add(&one.bits()));
    // ln(1 + f) = 2·atanh s with s = f / (2 + f), and 2s = f − s·f, whose larger term is exact.
    let f = m - one;
    let s = f / (two + f);
    let square = s * s;
    (k, s.mul_add((two * square).mul_add(square.polynomial(&ATANH), -f), f))
}

/// `y` where `x` is positive and finite, and elsewhere what any logarithm of `x` is.
#[inline(always)]
fn in_domain<T: Lane>(x: T, y: T) -> T {
    let y = if x == T::zero() { T::neg_infinity() } else { y };
    (if x == T::infinity() { x } else { y }).only_if(x >= T::zero())
}

/// `ln x + rest`, where `rest` is tiny.
#[inline(always)]
fn ln_plus<T: Lane>(x: T, rest: T) -> T {
    let (k, ln_m) = split(x);
    in_domain(x, k.mul_add(T::LN_2(), ln_m + k.mul_add(ln_2_rest(), rest)))
}

#[inline(always)]
pub fn ln<T: Lane>(x: T) -> T {
    ln_plus(x, T::zero())
}

#[inline(always)]
pub fn ln_1p<T: Lane>(x: T) -> T {
    let sum = T::one() + x;
    ln_plus(sum, (x - (sum - T::one())) / sum).copysign(x)
}

#[inline(always)]
pub fn log2<T: Lane>(x: T) -> T {
    let (k, ln_m) = split(x);
    in_domain(x, ln_m.mul_add(T::LOG2_E(), k))
}

#[inline(always)]
pub fn log10<T: Lane>(x: T) -> T {
    let (k, ln_m) = split(x);
    let rest = k * T::either(-1.4320989e-8, -2.8037281277851704e-18);
    in_domain(x, k.mul_add(T::LOG10_2(), ln_m.mul_add(T::LOG10_E(), rest)))
}

/// Leaves out arguments whose squares overflow.
#[inline(always)]
pub fn asinh<T: Lane>(x: T) -> T {
    let one = T::one();
    ln_1p(x.abs() + x * x / (one + x.mul_add(x, one).sqrt())).copysign(x)
}

/// Leaves out arguments whose squares overflow.
#[inline(always)]
pub fn acosh<T: Lane>(x: T) -> T {
    let above = x - T::one();
    let square = above.mul_add(above, above + above);
    ln_1p(above + square.sqrt()).only_if((above >= T::zero()) & (square < T::infinity()))
}

#[inline(always)]
pub fn atanh<T: Lane>(x: T) -> T {
    let size = x.abs();
    (T::of(0.5) * ln_1p((size + size) / (T::one() - size))).copysign(x)
}
