//! The functions of circles and angles.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, PI};

use super::lane::Lane;
use super::series::{ATAN, COS, SIN};
use crate::scalar::real::Compare::{Eq, Le, Lt};

/// An angle as a number of quarter turns, and the sine and cosine of what remains.
struct Angle<T: Lane> {
    /// In the low bits.
    quarters: T,
    sin: T,
    cos: T,
    /// Whether three terms of π/2 were enough to find the remainder.
    is_accurate: T::Truth,
}

impl<T: Lane> Angle<T> {
    /// The angle `|x|`.
    #[inline(always)]
    fn new(x: T) -> Self {
        let x = x.size();
        let quarters = x.fma(T::of(FRAC_2_PI), T::of(T::ROUNDER));
        let k = T::of(T::ROUNDER) - quarters;
        let r = k.fma(T::of(FRAC_PI_2), x);
        let r = k.fma(T::either(-4.371139e-8, 6.123233995736766e-17), r);
        let r = k.fma(T::either(-1.7151245e-15, -1.4973849048591698e-33), r);
        let square = r * r;
        Self {
            quarters,
            sin: (r * square).fma(square.polynomial(&SIN), r),
            cos: square.fma(square.polynomial(&COS), T::of(1.0)),
            is_accurate: x.is(Lt, T::either(1e5, 1e9)),
        }
    }

    /// The sine of this angle plus `more` quarter turns.
    #[inline(always)]
    fn sine(&self, more: u64) -> T {
        let quarters = self.quarters.add_bits(T::with_bits(more));
        let is_odd = quarters.shift_left(T::BITS - 1).has_sign_bit();
        let size = T::select(is_odd, self.cos, self.sin);
        size.times_sign(quarters.shift_left(T::BITS - 2)).only_if(self.is_accurate)
    }
}

/// Leaves out huge angles.
#[inline(always)]
pub fn sin<T: Lane>(x: T) -> T {
    Angle::new(x).sine(0).times_sign(x)
}

/// Leaves out huge angles.
#[inline(always)]
pub fn cos<T: Lane>(x: T) -> T {
    Angle::new(x).sine(1)
}

/// Leaves out huge angles.
#[inline(always)]
pub fn tan<T: Lane>(x: T) -> T {
    sin(x) / cos(x)
}

/// The angle of the point `(x, y)`, where neither is negative.
#[inline(always)]
fn first_quadrant<T: Lane>(y: T, x: T) -> T {
    let is_steep = x.is(Lt, y);
    let slope = T::select(is_steep, x, y) / T::select(is_steep, y, x);
    let square = slope * slope;
    let angle = (slope * square).fma(square.polynomial(&ATAN), slope);
    T::select(is_steep, T::of(FRAC_PI_2) - angle, angle)
}

#[inline(always)]
pub fn atan<T: Lane>(x: T) -> T {
    first_quadrant(x.size(), T::of(1.0)).times_sign(x)
}

/// Leaves out two zeros and two infinities.
#[inline(always)]
pub fn atan2<T: Lane>(y: T, x: T) -> T {
    let angle = first_quadrant(y.size(), x.size());
    T::select(x.has_sign_bit(), T::of(PI) - angle, angle).times_sign(y)
}

/// Leaves out sides whose squares overflow or underflow.
#[inline(always)]
pub fn hypot<T: Lane>(a: T, b: T) -> T {
    let square = a.fma(a, b * b);
    let is_normal = T::tiny().is(Le, square) & square.is(Lt, T::of(f64::INFINITY));
    square.root().only_if(is_normal | (a.size() + b.size()).is(Eq, T::of(0.0)))
}
