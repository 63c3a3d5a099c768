//! What the formulas need of a lane, so that each is written once: for `f32` and `f64`, and for
//! the traced lanes from which machine code is made.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Sub};

use num_traits::Float;

use crate::scalar::real::{Compare, Real};

/// Numbers that differ by precision.
pub(in crate::backend::cpu) struct Series {
    pub(super) single: &'static [f32],
    pub(super) double: &'static [f64],
}

/// A float, whose bits can also be worked on as an unsigned integer.
pub(in crate::backend::cpu) trait Lane:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    type Truth: Copy + BitAnd<Output = Self::Truth> + BitOr<Output = Self::Truth>;

    const BITS: u8;
    /// The bits of the significand that are stored.
    const FRACTION: u8 = if Self::BITS == 32 { 23 } else { 52 };
    /// What the exponent's field holds for 1.
    const BIAS: f64 = if Self::BITS == 32 { 127.0 } else { 1023.0 };
    /// Adding this rounds a small number to an integer, and leaves that in the sum's low bits.
    const ROUNDER: f64 = (3u64 << (Self::FRACTION - 1)) as f64;

    fn of(value: f64) -> Self;
    fn fma(self, factor: Self, term: Self) -> Self;
    fn root(self) -> Self;
    fn round_down(self) -> Self;
    /// The smaller of the two, or NaN if `self` is.
    fn at_most(self, limit: Self) -> Self;
    /// The larger of the two, or NaN if `self` is.
    fn at_least(self, limit: Self) -> Self;
    fn is(self, comparison: Compare, other: Self) -> Self::Truth;
    fn select(truth: Self::Truth, then: Self, otherwise: Self) -> Self;

    fn with_bits(bits: u64) -> Self;
    fn and(self, other: Self) -> Self;
    fn xor(self, other: Self) -> Self;
    fn add_bits(self, other: Self) -> Self;
    fn sub_bits(self, other: Self) -> Self;
    fn shift_left(self, by: u8) -> Self;
    fn shift_right(self, by: u8) -> Self;

    /// `single` for `f32`, and `double` for `f64`.
    #[inline(always)]
    fn either(single: f64, double: f64) -> Self {
        Self::of(if Self::BITS == 32 { single } else { double })
    }

    /// The smallest normal number.
    #[inline(always)]
    fn tiny() -> Self {
        Self::with_bits(1 << Self::FRACTION)
    }

    /// The absolute value.
    #[inline(always)]
    fn size(self) -> Self {
        self.and(Self::with_bits(u64::MAX >> (65 - Self::BITS)))
    }

    /// This, negated if the sign bit of `sign` is set.
    #[inline(always)]
    fn times_sign(self, sign: Self) -> Self {
        self.xor(sign.and(Self::of(-0.0)))
    }

    #[inline(always)]
    fn with_sign(self, sign: Self) -> Self {
        self.size().times_sign(sign)
    }

    #[inline(always)]
    fn has_sign_bit(self) -> Self::Truth {
        Self::of(1.0).times_sign(self).is(Compare::Lt, Self::of(0.0))
    }

    #[inline(always)]
    fn polynomial(self, series: &Series) -> Self {
        let len = if Self::BITS == 32 { series.single.len() } else { series.double.len() };
        let term = |at: usize| match Self::BITS {
            32 => Self::of(series.single[at].into()),
            _ => Self::of(series.double[at]),
        };
        let mut sum = term(0);
        for at in 1..len {
            sum = sum.fma(self, term(at));
        }
        sum
    }

    /// The nearest number within `±single` or `±double`, or NaN if `self` is.
    #[inline(always)]
    fn within(self, single: f64, double: f64) -> Self {
        self.at_least(Self::either(-single, -double)).at_most(Self::either(single, double))
    }

    /// This, or NaN where a formula does not hold.
    #[inline(always)]
    fn only_if(self, holds: Self::Truth) -> Self {
        Self::select(holds, self, Self::with_bits(u64::MAX))
    }
}

/// A lane that holds an actual number.
pub(in crate::backend::cpu) trait Number:
    Lane<Truth = bool> + Float + Real + Default + Into<f64> + Send + Sync + 'static
{
}

macro_rules! methods {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($($argument: $type),*) -> $result {
            $body
        }
    )*};
}
pub(in crate::backend::cpu) use methods;

macro_rules! numbers {
    ($($float:ty: $bits:ty),*) => {$(
        impl Number for $float {}

        impl Lane for $float {
            type Truth = bool;
            const BITS: u8 = <$bits>::BITS as u8;

            methods! {
                fn of(value: f64) -> Self = value as Self;
                fn fma(self: Self, factor: Self, term: Self) -> Self = self.mul_add(factor, term);
                fn root(self: Self) -> Self = self.sqrt();
                fn round_down(self: Self) -> Self = self.floor();
                fn at_most(self: Self, limit: Self) -> Self =
                    if limit < self { limit } else { self };
                fn at_least(self: Self, limit: Self) -> Self =
                    if limit > self { limit } else { self };
                fn is(self: Self, comparison: Compare, other: Self) -> bool =
                    comparison.holds(self, other);
                fn select(truth: bool, then: Self, otherwise: Self) -> Self =
                    if truth { then } else { otherwise };
                fn with_bits(bits: u64) -> Self = Self::from_bits(bits as $bits);
                fn and(self: Self, other: Self) -> Self =
                    Self::from_bits(self.to_bits() & other.to_bits());
                fn xor(self: Self, other: Self) -> Self =
                    Self::from_bits(self.to_bits() ^ other.to_bits());
                fn add_bits(self: Self, other: Self) -> Self =
                    Self::from_bits(self.to_bits().wrapping_add(other.to_bits()));
                fn sub_bits(self: Self, other: Self) -> Self =
                    Self::from_bits(self.to_bits().wrapping_sub(other.to_bits()));
                fn shift_left(self: Self, by: u8) -> Self = Self::from_bits(self.to_bits() << by);
                fn shift_right(self: Self, by: u8) -> Self = Self::from_bits(self.to_bits() >> by);
            }
        }
    )*};
}
numbers!(f32: u32, f64: u64);
