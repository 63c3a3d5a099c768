//! Elementary functions of one lane.

use num_traits::Float;

use crate::scalar::real::Real;
use crate::scalar::table::Unary;

pub(super) trait Lane: Float + Real + Default + Send + Sync + 'static {}
impl Lane for f32 {}
impl Lane for f64 {}

/// The rule table's value, which comes from the C library in double precision.
pub(super) fn scalar<T: Lane>(function: Unary, x: T) -> T {
    T::unary(function, x)
}

/// A product in which an exact zero beats Inf and NaN.
#[inline(always)]
pub(super) fn chain<T: Lane>(a: T, b: T) -> T {
    let (product, zero) = (a * b, T::zero());
    if product.is_nan() & ((a == zero) | (b == zero)) { zero } else { product }
}
