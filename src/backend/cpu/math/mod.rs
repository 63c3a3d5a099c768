//! Elementary functions of one lane, within 4 ulp and without branches, so that loops over them
//! vectorise, and tracing them gives straight-line code.
//!
//! A *partial* formula leaves out rare arguments, such as a huge angle, and gives NaN there. Its
//! docs say so, and its routine passes those lanes to the C library.

mod circular;
mod exponential;
mod lane;
mod logarithm;
mod series;
#[cfg(test)]
pub(super) mod tests;

pub(super) use circular::{atan, atan2, cos, hypot, sin, tan};
pub(super) use exponential::{cosh, erf, erfc, exp, exp_m1, exp2, pow, sinh, tanh};
pub(super) use lane::{Lane, Number, methods};
pub(super) use logarithm::{acosh, asinh, atanh, ln, ln_1p, log2, log10};

use crate::scalar::real::Compare::{Lt, Ne};

/// Calls `$then!` with the formula for each `Unary` that has one.
macro_rules! unary_formulas {
    ($then:ident) => {
        $then! {
            complete: Neg => std::ops::Neg::neg, Abs => Lane::size, Sign => math::sign,
                Floor => Lane::round_down, Ceil => math::ceil, Round => math::round,
                Trunc => math::trunc, Sqrt => Lane::root, Exp => math::exp, Exp2 => math::exp2,
                Ln => math::ln, Log2 => math::log2, Log10 => math::log10, Ln1p => math::ln_1p,
                Atan => math::atan, Tanh => math::tanh, Atanh => math::atanh, Erf => math::erf,
                Erfc => math::erfc;
            partial: ExpM1 => math::exp_m1, Sin => math::sin, Cos => math::cos, Tan => math::tan,
                Sinh => math::sinh, Cosh => math::cosh, Asinh => math::asinh, Acosh => math::acosh;
        }
    };
}

/// Calls `$then!` with the formula for each `Binary` that has one.
macro_rules! binary_formulas {
    ($then:ident) => {
        $then! {
            complete: Add => std::ops::Add::add, Sub => std::ops::Sub::sub,
                Mul => std::ops::Mul::mul, Div => std::ops::Div::div, Minimum => math::minimum,
                Maximum => math::maximum, CopySign => Lane::with_sign;
            partial: Atan2 => math::atan2, Hypot => math::hypot;
        }
    };
}
pub(super) use {binary_formulas, unary_formulas};

#[inline(always)]
pub(super) fn sign<T: Lane>(x: T) -> T {
    T::select(T::of(0.0).is(Lt, x.size()), T::of(1.0).times_sign(x), x)
}

#[inline(always)]
pub(super) fn ceil<T: Lane>(x: T) -> T {
    -(-x).round_down()
}

#[inline(always)]
pub(super) fn trunc<T: Lane>(x: T) -> T {
    x.size().round_down().times_sign(x)
}

/// Adding a whole half would carry the number just below it up to 1.
#[inline(always)]
pub(super) fn round<T: Lane>(x: T) -> T {
    (x.size() + T::either(0.49999997, 0.49999999999999994)).round_down().times_sign(x)
}

#[inline(always)]
pub(super) fn minimum<T: Lane>(a: T, b: T) -> T {
    T::select(a.is(Ne, a), a, b.at_most(a))
}

#[inline(always)]
pub(super) fn maximum<T: Lane>(a: T, b: T) -> T {
    T::select(a.is(Ne, a), a, b.at_least(a))
}

/// A product in which an exact zero beats Inf and NaN.
#[inline(always)]
pub(super) fn chain<T: Number>(a: T, b: T) -> T {
    let (product, zero) = (a * b, T::zero());
    if product.is_nan() & ((a == zero) | (b == zero)) { zero } else { product }
}
