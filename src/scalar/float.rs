//! The traits of `num_traits` for [`Dual`] and [`Tagged`], so that generic code takes them.

use std::num::FpCategory;

use num_traits::{Float, FloatConst, FromPrimitive, Inv, MulAdd, Num, NumCast, Signed};
use num_traits::{One, ToPrimitive, Zero};

use super::arithmetic::for_each_dual;
use super::dual::Dual;
use super::generic::Scalar;
use super::number::{Layered, Number};
use super::tagged::{Over, Tagged};

type Precision<D> = <D as Layered>::Precision;

#[inline(always)]
fn constant<D: Layered>(value: Precision<D>) -> D {
    D::from_plain(value.into())
}

/// Whether `U` is laid out as a primitive number is. A dual is at least twice its alignment, and
/// stable Rust has no other way to single out a generic argument.
const fn is_primitive<U>() -> bool {
    size_of::<U>() <= align_of::<U>()
        || align_of::<U>() == align_of::<u64>() && size_of::<U>() == size_of::<u64>()
}

/// Constants, as the plain precision has them.
macro_rules! constants {
    ($($name:ident)*) => {$(
        #[inline]
        fn $name() -> Self {
            constant(Precision::<Self>::$name())
        }
    )*};
}

/// Questions that the value answers.
macro_rules! queries {
    ($($name:ident -> $answer:ty,)*) => {$(
        #[inline]
        fn $name(self) -> $answer {
            Self::plain(self).$name()
        }
    )*};
}

/// Functions that [`Scalar`] has under the same name.
macro_rules! functions {
    ($($name:ident($($argument:ident)*))*) => {$(
        #[inline]
        fn $name(self, $($argument: Self),*) -> Self {
            Scalar::$name(self, $($argument),*)
        }
    )*};
}

macro_rules! to_primitives {
    ($($name:ident $primitive:ty,)*) => {$(
        #[inline]
        fn $name(&self) -> Option<$primitive> {
            Self::plain(*self).$name()
        }
    )*};
}

macro_rules! from_primitives {
    ($($name:ident $primitive:ty,)*) => {$(
        #[inline]
        fn $name(number: $primitive) -> Option<Self> {
            Precision::<Self>::$name(number).map(constant)
        }
    )*};
}

macro_rules! float {
    ([$($g:tt)*] $dual:ty) => {
        impl<$($g)*> Float for $dual {
            constants!(nan infinity neg_infinity neg_zero);
            constants!(min_value min_positive_value epsilon max_value);
            queries! {
                is_nan -> bool,
                is_infinite -> bool,
                is_finite -> bool,
                is_normal -> bool,
                is_sign_positive -> bool,
                is_sign_negative -> bool,
                classify -> FpCategory,
                integer_decode -> (u64, i16, i8),
            }
            functions! {
                floor() ceil() round() trunc() abs() recip() sqrt() cbrt()
                exp() exp2() exp_m1() ln() log2() log10() ln_1p()
                sin() cos() tan() asin() acos() atan() sinh() cosh() tanh() asinh() acosh() atanh()
                powf(exponent) atan2(other) hypot(other) copysign(sign)
                mul_add(factor addend) clamp(low high)
            }

            #[inline(always)]
            fn powi(self, exponent: i32) -> Self {
                Scalar::powi(self, exponent)
            }
            #[inline]
            fn fract(self) -> Self {
                self - self.trunc()
            }
            #[inline]
            fn signum(self) -> Self {
                constant(Self::plain(self).signum())
            }
            #[inline]
            fn log(self, base: Self) -> Self {
                self.ln() / base.ln()
            }
            #[inline]
            fn sin_cos(self) -> (Self, Self) {
                (self.sin(), self.cos())
            }
            #[inline]
            fn to_degrees(self) -> Self {
                self * Precision::<Self>::one().to_degrees()
            }
            #[inline]
            fn to_radians(self) -> Self {
                self * Precision::<Self>::one().to_radians()
            }
            #[inline]
            fn abs_sub(self, other: Self) -> Self {
                if self <= other { Self::zero() } else { self - other }
            }
            #[inline]
            fn max(self, other: Self) -> Self {
                ignoring_nan(self, other, Self::maximum)
            }
            #[inline]
            fn min(self, other: Self) -> Self {
                ignoring_nan(self, other, Self::minimum)
            }
        }

        impl<$($g)*> FloatConst for $dual {
            constants!(E LN_2 LN_10 LOG2_E LOG10_E LOG2_10 LOG10_2 SQRT_2 FRAC_1_SQRT_2);
            constants!(PI TAU FRAC_1_PI FRAC_2_PI FRAC_2_SQRT_PI);
            constants!(FRAC_PI_2 FRAC_PI_3 FRAC_PI_4 FRAC_PI_6 FRAC_PI_8);
        }

        impl<$($g)*> Zero for $dual {
            constants!(zero);

            #[inline]
            fn is_zero(&self) -> bool {
                *self == 0.0 && Self::is_constant(*self)
            }
        }

        impl<$($g)*> One for $dual {
            constants!(one);

            #[inline]
            fn is_one(&self) -> bool {
                *self == 1.0 && Self::is_constant(*self)
            }
        }

        impl<$($g)*> Num for $dual {
            type FromStrRadixErr = <Precision<Self> as Num>::FromStrRadixErr;

            fn from_str_radix(text: &str, radix: u32) -> Result<Self, Self::FromStrRadixErr> {
                Precision::<Self>::from_str_radix(text, radix).map(constant)
            }
        }

        impl<$($g)*> Signed for $dual {
            #[inline]
            fn abs(&self) -> Self {
                Float::abs(*self)
            }
            #[inline]
            fn abs_sub(&self, other: &Self) -> Self {
                Float::abs_sub(*self, *other)
            }
            #[inline]
            fn signum(&self) -> Self {
                Float::signum(*self)
            }
            #[inline]
            fn is_positive(&self) -> bool {
                self.is_sign_positive()
            }
            #[inline]
            fn is_negative(&self) -> bool {
                self.is_sign_negative()
            }
        }

        impl<$($g)*> Inv for $dual {
            type Output = Self;

            #[inline]
            fn inv(self) -> Self {
                self.recip()
            }
        }

        impl<$($g)*> MulAdd for $dual {
            type Output = Self;

            functions!(mul_add(factor addend));
        }

        impl<$($g)*> ToPrimitive for $dual {
            to_primitives!(to_i64 i64, to_u64 u64, to_i128 i128, to_u128 u128, to_f64 f64,);
        }

        impl<$($g)*> FromPrimitive for $dual {
            from_primitives! {
                from_i64 i64, from_u64 u64, from_i128 i128, from_u128 u128, from_f64 f64,
            }
        }

        impl<$($g)*> NumCast for $dual {
            #[inline]
            fn from<U: ToPrimitive>(number: U) -> Option<Self> {
                const {
                    assert!(
                        is_primitive::<U>(),
                        "a cast would drop a dual's partials: use `Tagged::lift` or \
                         `Dual::constant` to keep them, or `to_f64` to drop them"
                    );
                }
                <Precision<Self> as NumCast>::from(number).map(constant)
            }
        }
    };
}
for_each_dual!(float);

/// `extreme(a, b)`, unless one of the two is NaN: then the other.
#[inline(always)]
fn ignoring_nan<D: Float>(a: D, b: D, extreme: impl Fn(D, D) -> D) -> D {
    match (a.is_nan(), b.is_nan()) {
        (true, _) => b,
        (_, true) => a,
        _ => extreme(a, b),
    }
}
