//! What the formulas need of `f32` and `f64`, so that each is written once.

use num_traits::{Bounded, Float, FloatConst, PrimInt, WrappingAdd, WrappingSub};

use crate::scalar::real::Real;

/// Numbers that differ by precision.
pub(in crate::backend::cpu) struct Series {
    pub(super) single: &'static [f32],
    pub(super) double: &'static [f64],
}

pub(in crate::backend::cpu) trait Lane:
    Float + FloatConst + Real + Default + Send + Sync + 'static
{
    type Bits: PrimInt + WrappingAdd + WrappingSub;
    /// The bits of the significand that are stored.
    const FRACTION: usize;
    /// What the exponent's field holds for 1.
    const BIAS: f64;

    fn of(value: f64) -> Self;
    fn wide(self) -> f64;
    fn bits(self) -> Self::Bits;
    fn with_bits(bits: Self::Bits) -> Self;
    fn terms(series: &Series) -> &'static [Self];

    /// `single` for `f32`, and `double` for `f64`.
    #[inline(always)]
    fn either(single: f64, double: f64) -> Self {
        Self::of(if size_of::<Self>() == 4 { single } else { double })
    }

    /// Adding this rounds a small number to an integer, and leaves that in the sum's low bits.
    #[inline(always)]
    fn rounder() -> Self {
        Self::of((3u64 << (Self::FRACTION - 1)) as f64)
    }

    #[inline(always)]
    fn polynomial(self, series: &Series) -> Self {
        let terms = Self::terms(series);
        let mut sum = terms[0];
        for &term in &terms[1..] {
            sum = sum.mul_add(self, term);
        }
        sum
    }

    /// The smaller of the two, or NaN if `self` is.
    #[inline(always)]
    fn at_most(self, limit: Self) -> Self {
        if limit < self { limit } else { self }
    }

    /// The nearest number within `±limit`, or NaN if `self` is.
    #[inline(always)]
    fn within(self, limit: Self) -> Self {
        (if -limit > self { -limit } else { self }).at_most(limit)
    }

    /// This, or NaN where a formula does not hold.
    #[inline(always)]
    fn only_if(self, holds: bool) -> Self {
        if holds { self } else { Self::with_bits(Self::Bits::max_value()) }
    }
}

macro_rules! lanes {
    ($($float:ty: $bits:ty, $field:ident;)*) => {$(
        impl Lane for $float {
            type Bits = $bits;
            const FRACTION: usize = Self::MANTISSA_DIGITS as usize - 1;
            const BIAS: f64 = (Self::MAX_EXP - 1) as f64;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }
            #[inline(always)]
            fn bits(self) -> $bits {
                self.to_bits()
            }
            #[inline(always)]
            fn with_bits(bits: $bits) -> Self {
                Self::from_bits(bits)
            }
            #[inline(always)]
            fn terms(series: &Series) -> &'static [Self] {
                series.$field
            }
        }
    )*};
}
lanes! {
    f32: u32, single;
    f64: u64, double;
}
