//! What the rule table computes with: plain floats, dual numbers and traced values alike.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::special::Family;
use super::table::{Binary, Unary, binary_functions, unary_functions};

/// A comparison of values. `>` and `≥` swap their operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compare {
    Lt,
    Le,
    Eq,
    Ne,
}

impl Compare {
    #[inline(always)]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        match self {
            Self::Lt => a < b,
            Self::Le => a <= b,
            Self::Eq => a == b,
            Self::Ne => a != b,
        }
    }
}

/// A real number, or something that stands for one.
///
/// No function takes `self`, so that none shows up as a method where this seals a public trait.
pub trait Real: Copy {
    /// What a comparison yields.
    type Truth: Copy;

    /// A constant of the same precision as `like`.
    fn literal(like: Self, value: f64) -> Self;
    fn unary(function: Unary, x: Self) -> Self;
    fn binary(function: Binary, a: Self, b: Self) -> Self;
    fn compare(comparison: Compare, a: Self, b: Self) -> Self::Truth;
    fn choose(truth: Self::Truth, then: Self, otherwise: Self) -> Self;
}

macro_rules! real_float {
    ($($float:ty),*) => {$(
        impl Real for $float {
            type Truth = bool;

            #[inline(always)]
            fn literal(_: Self, value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn unary(function: Unary, x: Self) -> Self {
                function.value(x.into()) as Self
            }
            #[inline(always)]
            fn binary(function: Binary, a: Self, b: Self) -> Self {
                function.value(a.into(), b.into()) as Self
            }
            #[inline(always)]
            fn compare(comparison: Compare, a: Self, b: Self) -> bool {
                comparison.holds(a, b)
            }
            #[inline(always)]
            fn choose(truth: bool, then: Self, otherwise: Self) -> Self {
                if truth { then } else { otherwise }
            }
        }
    )*};
}
real_float!(f32, f64);

/// Gives any [`Real`] operators and methods, so that rules read as formulas.
#[derive(Clone, Copy)]
pub(crate) struct Term<R>(pub R);

/// The outcome of comparing two [`Term`]s.
#[derive(Clone, Copy)]
pub(crate) struct Condition<R: Real>(pub R::Truth);

impl<R: Real> Condition<R> {
    #[inline(always)]
    pub fn select(self, then: Term<R>, otherwise: Term<R>) -> Term<R> {
        Term(R::choose(self.0, then.0, otherwise.0))
    }
}

macro_rules! unary_methods {
    ($($(#[$doc:meta])* $variant:ident $method:ident,)*) => {$(
        #[inline(always)]
        #[allow(dead_code, reason = "the table lists more functions than its formulas use")]
        pub fn $method(self) -> Self {
            Self(R::unary(Unary::$variant, self.0))
        }
    )*};
}

macro_rules! binary_methods {
    ($($(#[$doc:meta])* $variant:ident $method:ident,)*) => {$(
        #[inline(always)]
        #[allow(dead_code, reason = "the table lists more functions than its formulas use")]
        pub fn $method(self, other: Self) -> Self {
            Self(R::binary(Binary::$variant, self.0, other.0))
        }
    )*};
}

macro_rules! comparison_methods {
    ($($variant:ident $method:ident,)*) => {$(
        #[inline(always)]
        pub fn $method(self, other: Self) -> Condition<R> {
            Condition(R::compare(Compare::$variant, self.0, other.0))
        }
    )*};
}

impl<R: Real> Term<R> {
    /// A constant of the same precision.
    #[inline(always)]
    pub fn like(self, value: f64) -> Self {
        Self(R::literal(self.0, value))
    }

    /// The derivative of that order of a special function, at this number.
    #[inline(always)]
    pub fn derivative(self, family: Family, order: u16) -> Self {
        Self(R::unary(Unary::Derivative(family, order), self.0))
    }

    unary_functions!(unary_methods);
    unary_methods!(Bell bell,);
    binary_functions!(binary_methods);
    binary_methods!(Chain chain,);
    comparison_methods!(Lt lt, Le le, Eq eq,);
}

impl<R: Real> Neg for Term<R> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self(R::unary(Unary::Neg, self.0))
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<R: Real> $operator for Term<R> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(R::binary(Binary::$operator, self.0, other.0))
            }
        }

        impl<R: Real> $operator<f64> for Term<R> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(self.like(other))
            }
        }

        impl<R: Real> $operator<Term<R>> for f64 {
            type Output = Term<R>;

            #[inline(always)]
            fn $method(self, other: Term<R>) -> Term<R> {
                other.like(self).$method(other)
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);
