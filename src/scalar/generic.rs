//! The traits that let one function serve `f64`, dual numbers and broadcasts.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Sub};
use std::ops::{AddAssign, DivAssign, MulAssign, RemAssign, SubAssign};

use super::real::{Compare, Real};
use super::table::{Binary, Unary, binary_functions, unary_functions};

macro_rules! unary_methods {
    ($($(#[$doc:meta])* $variant:ident $method:ident,)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        #[must_use]
        fn $method(self) -> Self {
            Self::unary(Unary::$variant, self)
        }
    )*};
}

macro_rules! binary_methods {
    ($($(#[$doc:meta])* $variant:ident $method:ident,)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        #[must_use]
        fn $method(self, other: impl Into<Self>) -> Self {
            Self::binary(Binary::$variant, self, other.into())
        }
    )*};
}

macro_rules! comparison_methods {
    ($($(#[$doc:meta])* $variant:ident $method:ident,)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        fn $method(self, other: impl Into<Self>) -> Self::Mask {
            Self::compare(Compare::$variant, self, other.into())
        }
    )*};
}

/// A real number that code can compute with but not branch on: an `f64`, a dual number, or a
/// value inside a broadcast. The trait is sealed.
///
/// Comparisons look at values only and yield a [`Mask`], whose [`select`](Mask::select) takes the
/// place of `if`. Plain numbers go to the right of an operator, or through `S::from`.
///
/// ```
/// use dualcast::scalar::{Mask, Scalar};
///
/// fn huber<S: Scalar>(x: S) -> S {
///     x.abs().le(1.0).select(x.abs2() * 0.5, x.abs() - 0.5)
/// }
///
/// assert_eq!(huber(3.0), 2.5);
/// ```
pub trait Scalar:
    Real<Truth = <Self as Scalar>::Mask>
    + Copy
    + From<f64>
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
    + Div<f64, Output = Self>
    + Rem<f64, Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
    + RemAssign
    + AddAssign<f64>
    + SubAssign<f64>
    + MulAssign<f64>
    + DivAssign<f64>
    + RemAssign<f64>
{
    /// What a comparison yields.
    type Mask: Mask<Self>;

    unary_functions!(unary_methods);
    binary_functions!(binary_methods);
    comparison_methods! {
        /// Whether `self < other`.
        Lt lt,
        /// Whether `self ≤ other`.
        Le le,
        /// Whether the two are equal. NaN equals nothing.
        Eq eq,
        /// Whether the two differ. NaN differs from everything.
        Ne ne,
    }

    /// Whether `self > other`.
    #[inline(always)]
    fn gt(self, other: impl Into<Self>) -> Self::Mask {
        Scalar::lt(other.into(), self)
    }

    /// Whether `self ≥ other`.
    #[inline(always)]
    fn ge(self, other: impl Into<Self>) -> Self::Mask {
        Scalar::le(other.into(), self)
    }

    /// Whether this is NaN.
    #[inline(always)]
    fn is_nan(self) -> Self::Mask {
        Scalar::ne(self, self)
    }

    /// Whether this is neither infinite nor NaN.
    #[inline(always)]
    fn is_finite(self) -> Self::Mask {
        Scalar::lt(self.abs(), f64::INFINITY)
    }

    /// `self.maximum(low).minimum(high)`, so a tie with a bound splits the slope evenly.
    #[inline(always)]
    #[must_use]
    fn clamp(self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.maximum(low).minimum(high)
    }

    /// Raises this to an integer power, by repeated squaring.
    #[inline(always)]
    #[must_use]
    fn powi(self, exponent: i32) -> Self {
        // Inverting last would form the slope from x⁻²ⁿ, which overflows long before x⁻ⁿ⁻¹ does.
        let base = if exponent < 0 { self.recip() } else { self };
        let bits = exponent.unsigned_abs();
        let Some(highest) = bits.checked_ilog2() else { return Self::literal(self, 1.0) };
        let mut power = base;
        for bit in (0..highest).rev() {
            power *= power;
            if bits >> bit & 1 == 1 {
                power *= base;
            }
        }
        power
    }

    /// The derivative of digamma of that order, so that order 1 is the trigamma function.
    ///
    /// At a pole it is +∞ for an odd order. For an even one it is ∓∞ at ±0, and NaN at the others.
    /// Up to order 5 it is within 12 ulp, but for `x < 0` only of the larger of the result and
    /// the value at `1 − x`.
    #[inline(always)]
    #[must_use]
    fn polygamma(self, order: u8) -> Self {
        Self::unary(Unary::polygamma(order), self)
    }

    /// `self · factor + addend`, with the value rounded once.
    #[inline(always)]
    #[must_use]
    fn mul_add(self, factor: impl Into<Self>, addend: impl Into<Self>) -> Self {
        self * factor.into() + addend.into()
    }
}

/// The outcome of comparing two [`Scalar`]s of type `S`. Masks combine by `&`, `|`, `^` and `!`.
/// The trait is sealed.
pub trait Mask<S: Real<Truth = Self>>:
    Copy + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> + Not<Output = Self>
{
    /// `then` where the mask holds, and `otherwise` elsewhere. The branch that is not taken adds
    /// nothing to a derivative, even if it is infinite or NaN.
    #[inline(always)]
    fn select(self, then: impl Into<S>, otherwise: impl Into<S>) -> S {
        S::choose(self, then.into(), otherwise.into())
    }
}

impl<S: Real<Truth = Self>> Mask<S> for bool {}

impl Scalar for f64 {
    type Mask = bool;

    #[inline(always)]
    fn mul_add(self, factor: impl Into<Self>, addend: impl Into<Self>) -> Self {
        self.mul_add(factor.into(), addend.into())
    }
}
