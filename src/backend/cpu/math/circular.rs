//! The functions of circles and angles.

use num_traits::{One, WrappingAdd, Zero};

use super::lane::Lane;
use super::series::{ATAN, COS, SIN};

/// An angle as a number of quarter turns, and the sine and cosine of what remains.
struct Angle<T: Lane> {
    quarters: T::Bits,
    sin: T,
    cos: T,
    /// Whether three terms of π/2 were enough to find the remainder.
    is_accurate: bool,
}

impl<T: Lane> Angle<T> {
    /// The angle `|x|`.
    #[inline(always)]
    fn new(x: T) -> Self {
        let x = x.abs();
        let shifted = x.mul_add(T::FRAC_2_PI(), T::rounder());
        let k = T::rounder() - shifted;
        let r = k.mul_add(T::FRAC_PI_2(), x);
        let r = k.mul_add(T::either(-4.371139e-8, 6.123233995736766e-17), r);
        let r = k.mul_add(T::either(-1.7151245e-15, -1.4973849048591698e-33), r);
        let square = r * r;
        Self {
            quarters: shifted.bits(),
            sin: (r * square).mul_add(square.polynomial(&SIN), r),
            cos: square.mul_add(square.polynomial(&COS), T::one()),
            is_accurate: x < T::either(1e5, 1e9),
        }
    }

    /// The sine of this angle plus `more` quarter turns.
    #[inline(always)]
    fn sine(&self, more: T::Bits) -> T {
        let quarters = self.quarters.wrapping_add(&more);
        let size = if (quarters & T::Bits::one()).is_zero() { self.sin } else { self.cos };
        let sign = T::with_bits(quarters << (8 * size_of::<T>() - 2));
        times_sign(size, sign).only_if(self.is_accurate)
    }
}

/// `x`, negated if the sign bit of `sign` is set.
#[inline(always)]
fn times_sign<T: Lane>(x: T, sign: T) -> T {
    T::with_bits(x.bits() ^ (sign.bits() & T::neg_zero().bits()))
}

/// Leaves out huge angles.
#[inline(always)]
pub fn sin<T: Lane>(x: T) -> T {
    times_sign(Angle::new(x).sine(T::Bits::zero()), x)
}

/// Leaves out huge angles.
#[inline(always)]
pub fn cos<T: Lane>(x: T) -> T {
    Angle::new(x).sine(T::Bits::one())
}

/// Leaves out huge angles.
#[inline(always)]
pub fn tan<T: Lane>(x: T) -> T {
    sin(x) / cos(x)
}

/// The angle of the point `(x, y)`, where neither is negative.
#[inline(always)]
fn first_quadrant<T: Lane>(y: T, x: T) -> T {
    let is_steep = y > x;
    let slope = (if is_steep { x } else { y }) / if is_steep { y } else { x };
    let square = slope * slope;
    let angle = (slope * square).mul_add(square.polynomial(&ATAN), slope);
    if is_steep { T::FRAC_PI_2() - angle } else { angle }
}

#[inline(always)]
pub fn atan<T: Lane>(x: T) -> T {
    first_quadrant(x.abs(), T::one()).copysign(x)
}

/// Leaves out two zeros and two infinities.
#[inline(always)]
pub fn atan2<T: Lane>(y: T, x: T) -> T {
    let angle = first_quadrant(y.abs(), x.abs());
    (if x.is_sign_negative() { T::PI() - angle } else { angle }).copysign(y)
}

/// Leaves out sides whose squares overflow or underflow.
#[inline(always)]
pub fn hypot<T: Lane>(a: T, b: T) -> T {
    let square = a.mul_add(a, b * b);
    let is_normal = (square >= T::min_positive_value()) & (square < T::infinity());
    square.sqrt().only_if(is_normal | (a.abs() + b.abs() == T::zero()))
}
