//! The numbers that a dual can be made of: `f32`, `f64` and other duals.

use std::fmt::{Debug, Display, LowerExp};
use std::iter::{Product, Sum};

use num_traits::{Float, FloatConst, FromPrimitive, NumAssign};

use super::real::Real;
use super::table::Binary;

/// `f32`, `f64`, or a [`Dual`](super::Dual) or [`Tagged`](super::Tagged) over one of them, to any
/// depth. Derivatives can be taken at any of these. The trait is sealed.
pub trait Number:
    Layered
    + Float
    + FloatConst
    + FromPrimitive
    + NumAssign
    + Sum
    + Product
    + Debug
    + Display
    + LowerExp
{
}

/// A number without partials.
pub trait Plain: Number + Into<f64> {}

/// A plain number under any count of layers of partials.
///
/// No function takes `self`, so that none shows up as a method of a [`Number`].
pub trait Layered: Real<Truth = bool> {
    type Precision: Plain;

    /// A constant, rounded to this precision.
    fn from_plain(value: f64) -> Self;
    /// The value under all the layers.
    fn plain(x: Self) -> Self::Precision;
    fn plain_mut(x: &mut Self) -> &mut Self::Precision;
    /// Whether all the partials, in all the layers, are zero.
    fn is_constant(x: Self) -> bool;
    /// `function` with `x` as argument `which` (0 or 1) and a constant as the other, whose
    /// partials then cost nothing.
    fn with_constant(function: Binary, which: usize, x: Self, constant: f64) -> Self;

    /// The chain rule's product of `slope` with each of `partials`.
    #[inline(always)]
    fn chain<const N: usize>(slope: Self, partials: [Self; N]) -> [Self; N] {
        guarded(slope, partials)
    }
}

#[inline(always)]
fn guarded<T: Real, const N: usize>(slope: T, mut partials: [T; N]) -> [T; N] {
    for partial in &mut partials {
        *partial = T::binary(Binary::Chain, slope, *partial);
    }
    partials
}

/// The arguments of a function that takes `x` in place `which`.
#[inline(always)]
pub(super) fn placed<T>(which: usize, x: T, other: T) -> [T; 2] {
    if which == 0 { [x, other] } else { [other, x] }
}

macro_rules! plain_numbers {
    ($($float:ty),*) => {$(
        impl Number for $float {}
        impl Plain for $float {}

        impl Layered for $float {
            type Precision = Self;

            #[inline(always)]
            fn from_plain(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn plain(x: Self) -> Self {
                x
            }
            #[inline(always)]
            fn plain_mut(x: &mut Self) -> &mut Self {
                x
            }
            #[inline(always)]
            fn is_constant(_: Self) -> bool {
                true
            }
            #[inline(always)]
            fn chain<const N: usize>(slope: Self, mut partials: [Self; N]) -> [Self; N] {
                // With a finite slope other than 0 the guard changes nothing, so one test of the
                // slope spares a test of each product. That pays for wide duals only.
                if N <= 4 || !slope.is_normal() {
                    return guarded(slope, partials);
                }
                for partial in &mut partials {
                    *partial *= slope;
                }
                partials
            }
            #[inline(always)]
            fn with_constant(function: Binary, which: usize, x: Self, constant: f64) -> Self {
                let [a, b] = placed(which, x, constant as Self);
                Self::binary(function, a, b)
            }
        }
    )*};
}
plain_numbers!(f32, f64);
