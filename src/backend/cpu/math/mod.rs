//! Elementary functions of one lane, within 4 ulp and without branches, so that loops over them
//! vectorise.
//!
//! Some formulas leave out rare arguments, such as a huge angle, and give NaN there. Their docs say
//! so, and their routines pass those lanes to the C library.

mod circular;
mod exponential;
mod lane;
mod logarithm;
mod series;
#[cfg(test)]
mod tests;

pub(super) use circular::{atan, atan2, cos, hypot, sin, tan};
pub(super) use exponential::{cosh, erf, erfc, exp, exp_m1, exp2, pow, sinh, tanh};
pub(super) use lane::Lane;
pub(super) use logarithm::{acosh, asinh, atanh, ln, ln_1p, log2, log10};

#[inline(always)]
pub(super) fn sign<T: Lane>(x: T) -> T {
    if x.abs() > T::zero() { T::one().copysign(x) } else { x }
}

/// A product in which an exact zero beats Inf and NaN.
#[inline(always)]
pub(super) fn chain<T: Lane>(a: T, b: T) -> T {
    let (product, zero) = (a * b, T::zero());
    if product.is_nan() & ((a == zero) | (b == zero)) { zero } else { product }
}
