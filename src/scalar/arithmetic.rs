//! The operators, comparisons and methods of [`Dual`] and [`Tagged`], written once for both.
//!
//! A plain number on the right goes through one generic impl, and only `f64` goes on the left. With
//! an impl for each float, the type of `x * 2.0` or `2.0 * x` would not be inferred.

use std::cmp::Ordering;
use std::iter::{Product, Sum};
use std::ops::{Add, Div, Mul, Neg, Rem, Sub};
use std::ops::{AddAssign, DivAssign, MulAssign, RemAssign, SubAssign};

use num_traits::Float;

use super::dual::Dual;
use super::generic::Scalar;
use super::number::{Layered, Number, Plain};
use super::real::Real;
use super::table::{Binary, Unary, binary_functions, unary_functions};
use super::tagged::{Over, Tagged};

/// Calls `$then!` with the generic parameters and the name of each type of dual, then `$rest`.
macro_rules! for_each_dual {
    ($then:ident $($rest:tt)*) => {
        $then!([T: Number, const N: usize] Dual<T, N> $($rest)*);
        $then!(['t, T: Number, D: Over<T>] Tagged<'t, T, D> $($rest)*);
    };
}
pub(super) use for_each_dual;

/// One impl of an operator, whose operands are matched by the patterns `$a` and `$b`.
macro_rules! operator_form {
    (
        [$($generics:tt)*] $operator:ident $method:ident -> $output:ty,
        |$a:pat_param in $left:ty, $b:pat_param in $right:ty| $body:expr
    ) => {
        impl<$($generics)*> $operator<$right> for $left {
            type Output = $output;

            #[inline(always)]
            fn $method(self, $b: $right) -> $output {
                let $a = self;
                $body
            }
        }
    };
}

macro_rules! operator {
    ([$($g:tt)*] $dual:ty, $op:ident $method:ident, $assign:ident $assign_method:ident) => {
        operator_form!([$($g)*] $op $method -> $dual,
            |a in $dual, b in $dual| Real::binary(Binary::$op, a, b));
        operator_form!([$($g)*, P: Plain] $op $method -> $dual,
            |a in $dual, b in P| Layered::with_constant(Binary::$op, 0, a, b.into()));
        operator_form!([$($g)*] $op $method -> $dual,
            |a in f64, b in $dual| Layered::with_constant(Binary::$op, 1, b, a));

        operator_form!([$($g)*] $op $method -> $dual, |a in $dual, &b in &$dual| a.$method(b));
        operator_form!([$($g)*] $op $method -> $dual, |&a in &$dual, b in $dual| a.$method(b));
        operator_form!([$($g)*] $op $method -> $dual, |&a in &$dual, &b in &$dual| a.$method(b));
        operator_form!([$($g)*, P: Plain] $op $method -> $dual,
            |&a in &$dual, b in P| a.$method(b));
        operator_form!([$($g)*] $op $method -> $dual, |a in f64, &b in &$dual| a.$method(b));

        impl<$($g)*, Other> $assign<Other> for $dual
        where
            Self: $op<Other, Output = Self>,
        {
            #[inline(always)]
            fn $assign_method(&mut self, other: Other) {
                *self = (*self).$method(other);
            }
        }
    };
}
for_each_dual!(operator, Add add, AddAssign add_assign);
for_each_dual!(operator, Sub sub, SubAssign sub_assign);
for_each_dual!(operator, Mul mul, MulAssign mul_assign);
for_each_dual!(operator, Div div, DivAssign div_assign);
for_each_dual!(operator, Rem rem, RemAssign rem_assign);

macro_rules! reduction {
    ([$($g:tt)*] $dual:ty, $reduction:ident $method:ident, $step:path, $empty:literal) => {
        impl<$($g)*> $reduction for $dual {
            #[inline]
            fn $method<I: Iterator<Item = Self>>(items: I) -> Self {
                items.reduce($step).unwrap_or(Self::from_plain($empty))
            }
        }

        impl<'a, $($g)*> $reduction<&'a Self> for $dual {
            #[inline]
            fn $method<I: Iterator<Item = &'a Self>>(items: I) -> Self {
                items.copied().$method()
            }
        }
    };
}
for_each_dual!(reduction, Sum sum, Add::add, 0.0);
for_each_dual!(reduction, Product product, Mul::mul, 1.0);

macro_rules! unary_methods {
    ($($(#[$doc:meta])* $variant:ident $method:ident,)*) => {$(
        $(#[$doc])*
        #[inline]
        #[must_use]
        pub fn $method(self) -> Self {
            Scalar::$method(self)
        }
    )*};
}

macro_rules! binary_methods {
    ($($(#[$doc:meta])* $variant:ident $method:ident,)*) => {$(
        $(#[$doc])*
        #[inline]
        #[must_use]
        pub fn $method(self, other: impl Into<Self>) -> Self {
            Scalar::$method(self, other)
        }
    )*};
}

macro_rules! arithmetic {
    ([$($g:tt)*] $dual:ty) => {
        /// These take precedence over the methods of `Float` and [`Scalar`], so a call is not
        /// ambiguous with both in scope.
        impl<$($g)*> $dual {
            unary_functions!(unary_methods);
            binary_functions!(binary_methods);

            /// Raises this to an integer power.
            #[inline(always)]
            #[must_use]
            pub fn powi(self, exponent: i32) -> Self {
                Scalar::powi(self, exponent)
            }

            /// The derivative of digamma of that order: see [`Scalar::polygamma`].
            #[inline]
            #[must_use]
            pub fn polygamma(self, order: u8) -> Self {
                Scalar::polygamma(self, order)
            }

            /// `self · factor + addend`, with the value rounded once.
            #[inline]
            #[must_use]
            pub fn mul_add(self, factor: impl Into<Self>, addend: impl Into<Self>) -> Self {
                Scalar::mul_add(self, factor, addend)
            }

            /// `self.maximum(low).minimum(high)`.
            #[inline]
            #[must_use]
            pub fn clamp(self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
                Scalar::clamp(self, low, high)
            }

            /// Whether the value is NaN.
            #[inline]
            pub fn is_nan(self) -> bool {
                Scalar::is_nan(self)
            }

            /// Whether the value is neither infinite nor NaN.
            #[inline]
            pub fn is_finite(self) -> bool {
                Self::plain(self).is_finite()
            }
        }

        impl<$($g)*> Number for $dual {}

        impl<$($g)*> Scalar for $dual {
            type Mask = bool;

            #[inline(always)]
            fn mul_add(self, factor: impl Into<Self>, addend: impl Into<Self>) -> Self {
                let (factor, addend): (Self, Self) = (factor.into(), addend.into());
                let mut result = self * factor + addend;
                *Self::plain_mut(&mut result) =
                    Self::plain(self).mul_add(Self::plain(factor), Self::plain(addend));
                result
            }
        }

        impl<$($g)*, P: Plain> From<P> for $dual {
            #[inline(always)]
            fn from(constant: P) -> Self {
                Self::from_plain(constant.into())
            }
        }

        impl<$($g)*> Default for $dual {
            #[inline]
            fn default() -> Self {
                Self::from_plain(0.0)
            }
        }

        impl<$($g)*> Neg for $dual {
            type Output = Self;

            #[inline(always)]
            fn neg(self) -> Self {
                Self::unary(Unary::Neg, self)
            }
        }

        impl<$($g)*> Neg for &$dual {
            type Output = $dual;

            #[inline(always)]
            fn neg(self) -> $dual {
                -*self
            }
        }
    };
}
for_each_dual!(arithmetic);

macro_rules! comparison {
    ([$($generics:tt)*] $dual:ty, $other:ty) => {
        impl<$($generics)*> PartialEq<$other> for $dual {
            #[inline(always)]
            fn eq(&self, other: &$other) -> bool {
                Self::plain(*self) == Self::plain(Into::<Self>::into(*other))
            }
        }

        impl<$($generics)*> PartialOrd<$other> for $dual {
            #[inline(always)]
            fn partial_cmp(&self, other: &$other) -> Option<Ordering> {
                Self::plain(*self).partial_cmp(&Self::plain(Into::<Self>::into(*other)))
            }
        }
    };
}

macro_rules! comparisons {
    ([$($g:tt)*] $dual:ty) => {
        comparison!([$($g)*] $dual, Self);
        comparison!([$($g)*, P: Plain] $dual, P);
    };
}
for_each_dual!(comparisons);
