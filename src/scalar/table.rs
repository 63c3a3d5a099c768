//! The rule table: every real function, its value and its slope.
//!
//! Dual numbers, broadcasts in every mode, the methods of arrays and the C API all read this one
//! table. A function is either a *machine* function, which each back end spells, or has a
//! [definition](Unary::definition) in terms of machine functions. Slopes are written in the same
//! functions, so they can be differentiated again. Holomorphic functions have a
//! [table of their own](super::complex).

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LOG2_E, LOG10_E};

use super::real::{Real, Term};

/// Calls `$then!` with a `Variant method,` row, under its docs, for each function of one argument.
#[doc(hidden)]
#[macro_export]
macro_rules! __unary_functions {
    ($then:ident $($prefix:tt)*) => {
        $then! {
            $($prefix)*
            /// The absolute value, or the modulus of a complex number. Its slope at 0 is 0.
            Abs abs,
            /// The squared absolute value.
            Abs2 abs2,
            /// −1, 0 or 1 by the sign, and NaN for NaN. For a complex number, `z / |z|`.
            Sign sign,
            /// Rounds down.
            Floor floor,
            /// Rounds up.
            Ceil ceil,
            /// Rounds to the nearest integer, with halves away from zero.
            Round round,
            /// Rounds towards zero.
            Trunc trunc,
            /// `1 / x`.
            Recip recip,
            /// The square root.
            Sqrt sqrt,
            /// The cube root.
            Cbrt cbrt,
            /// `eˣ`.
            Exp exp,
            /// `2ˣ`.
            Exp2 exp2,
            /// `eˣ − 1`, accurate near 0.
            ExpM1 exp_m1,
            /// The natural logarithm.
            Ln ln,
            /// The logarithm to base 2.
            Log2 log2,
            /// The logarithm to base 10.
            Log10 log10,
            /// `ln(1 + x)`, accurate near 0.
            Ln1p ln_1p,
            /// The sine.
            Sin sin,
            /// The cosine.
            Cos cos,
            /// The tangent.
            Tan tan,
            /// The inverse sine.
            Asin asin,
            /// The inverse cosine.
            Acos acos,
            /// The inverse tangent.
            Atan atan,
            /// The hyperbolic sine.
            Sinh sinh,
            /// The hyperbolic cosine.
            Cosh cosh,
            /// The hyperbolic tangent.
            Tanh tanh,
            /// The inverse hyperbolic sine.
            Asinh asinh,
            /// The inverse hyperbolic cosine.
            Acosh acosh,
            /// The inverse hyperbolic tangent.
            Atanh atanh,
            /// The error function.
            Erf erf,
            /// `1 − erf(x)`, accurate in the tail.
            Erfc erfc,
            /// The logistic function, `1 / (1 + e⁻ˣ)`.
            Sigmoid sigmoid,
            /// `ln(1 + eˣ)`.
            Softplus softplus,
            /// `x · sigmoid(x)`, also known as SiLU.
            ///
            /// Where the sigmoid is subnormal (below −87 in `f32`, and −708 in `f64`), the error
            /// grows from 4 ulp to about `|x|` ulp.
            Swish swish,
            /// `x · Φ(x)` with the exact normal distribution function Φ.
            ///
            /// Where Φ is subnormal (below −12.9 in `f32`, and −37.5 in `f64`), the error grows
            /// from 4 ulp to about `|x|` ulp.
            Gelu gelu,
            /// `max(x, 0)`. Its slope at 0 is 0.
            Relu relu,
        }
    };
}

/// Calls `$then!` with a `Variant method,` row for each function of two arguments that is not an
/// operator.
#[doc(hidden)]
#[macro_export]
macro_rules! __binary_functions {
    ($then:ident $($prefix:tt)*) => {
        $then! {
            $($prefix)*
            /// Raises this to the power `other`.
            Pow powf,
            /// The angle of the point whose y is this and whose x is `other`.
            Atan2 atan2,
            /// `√(self² + other²)`, without overflow. Its slopes at the origin are 0.
            Hypot hypot,
            /// The smaller of the two, or NaN if either is. A tie splits the slope evenly.
            Minimum minimum,
            /// The larger of the two, or NaN if either is. A tie splits the slope evenly.
            Maximum maximum,
            /// The size of this with the sign of `other`.
            CopySign copysign,
        }
    };
}

pub(crate) use {__binary_functions as binary_functions, __unary_functions as unary_functions};

macro_rules! declare_unary {
    ($($(#[$doc:meta])* $variant:ident $method:ident,)*) => {
        /// A function of one real number.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Unary {
            Neg,
            /// The slope of the sigmoid, which `σ(1 − σ)` would lose in the right tail.
            Bell,
            $($variant,)*
        }

        impl Unary {
            pub fn name(self) -> &'static str {
                match self {
                    Self::Neg => "neg",
                    Self::Bell => "bell",
                    $(Self::$variant => stringify!($method),)*
                }
            }

            /// The definition at one number. Definitions call [`Self::value`] again, and with a
            /// function for each variant that recursion does not stop them from being inlined.
            #[inline(always)]
            fn defined_value(self) -> fn(f64) -> Option<Term<f64>> {
                match self {
                    Self::Neg => |_| None,
                    Self::Bell => |x| Self::Bell.definition(Term(x)),
                    $(Self::$variant => |x| Self::$variant.definition(Term(x)),)*
                }
            }
        }
    };
}
unary_functions!(declare_unary);

macro_rules! declare_binary {
    ($($(#[$doc:meta])* $variant:ident $method:ident,)*) => {
        /// A function of two real numbers. All are machine functions.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Binary {
            Add,
            Sub,
            Mul,
            Div,
            Rem,
            /// The product of the chain rule, in which an exact zero beats Inf and NaN.
            Chain,
            $($variant,)*
        }

        impl Binary {
            pub fn name(self) -> &'static str {
                match self {
                    Self::Add => "add",
                    Self::Sub => "sub",
                    Self::Mul => "mul",
                    Self::Div => "div",
                    Self::Rem => "rem",
                    Self::Chain => "chain",
                    $(Self::$variant => stringify!($method),)*
                }
            }
        }
    };
}
binary_functions!(declare_binary);

impl Unary {
    /// The slope at `x`, where the value is `y`. `None` stands for zero everywhere.
    #[inline(always)]
    pub(crate) fn slope<R: Real>(self, x: Term<R>, y: Term<R>) -> Option<Term<R>> {
        Some(match self {
            Self::Sign | Self::Floor | Self::Ceil | Self::Round | Self::Trunc => return None,
            Self::Neg => x.like(-1.0),
            Self::Abs => x.sign(),
            Self::Abs2 => x + x,
            Self::Recip => -(y * y),
            // Adding 0 turns −0 into +0. `abs` would too, but its kink zeroes the next derivative.
            Self::Sqrt => 0.5 / (y + 0.0),
            Self::Cbrt => 1.0 / (3.0 * y * y),
            Self::Exp => y,
            Self::Exp2 => LN_2 * y,
            Self::ExpM1 => x.exp(),
            Self::Ln => x.recip(),
            Self::Log2 => LOG2_E / x,
            Self::Log10 => LOG10_E / x,
            Self::Ln1p => (1.0 + x).recip(),
            Self::Sin => x.cos(),
            Self::Cos => -x.sin(),
            Self::Tan => 1.0 + y * y,
            Self::Asin => 1.0 / ((1.0 - x) * (1.0 + x)).sqrt(),
            Self::Acos => -1.0 / ((1.0 - x) * (1.0 + x)).sqrt(),
            Self::Atan => (1.0 + x * x).recip(),
            Self::Sinh => x.cosh(),
            Self::Cosh => x.sinh(),
            Self::Tanh => 4.0 * (x + x).bell(),
            Self::Asinh => x.hypot(x.like(1.0)).recip(),
            Self::Acosh => ((x - 1.0).sqrt() * (x + 1.0).sqrt()).recip(),
            Self::Atanh => ((1.0 - x) * (1.0 + x)).recip(),
            Self::Erf => FRAC_2_SQRT_PI * (-x.abs2()).exp(),
            Self::Erfc => -FRAC_2_SQRT_PI * (-x.abs2()).exp(),
            Self::Sigmoid => x.bell(),
            Self::Bell => y * (1.0 - 2.0 * x.sigmoid()),
            Self::Softplus => x.sigmoid(),
            Self::Swish => x.sigmoid() + x.chain(x.bell()),
            Self::Gelu => normal_distribution(x) + x.chain(normal_density(x)),
            Self::Relu => x.le(x.like(0.0)).select(x.like(0.0), x.like(1.0)),
        })
    }

    /// The value in terms of other functions, or `None` for a machine function.
    ///
    /// Definitions are expanded after differentiating, so their kinks do no harm, and a value and
    /// its slope share their exponential.
    #[inline(always)]
    pub(crate) fn definition<R: Real>(self, x: Term<R>) -> Option<Term<R>> {
        // σ(|x|) and σ(−|x|), neither of which overflows or cancels.
        let halves = || {
            let decay = (-x.abs()).exp();
            let upper = (1.0 + decay).recip();
            (upper, decay * upper)
        };
        Some(match self {
            Self::Abs2 => x * x,
            Self::Recip => 1.0 / x,
            Self::Sigmoid => {
                let (upper, lower) = halves();
                x.lt(x.like(0.0)).select(lower, upper)
            }
            Self::Bell => {
                let (upper, lower) = halves();
                upper * lower
            }
            Self::Softplus => x.relu() + (-x.abs()).exp().ln_1p(),
            Self::Swish => x.chain(x.sigmoid()),
            Self::Gelu => gelu(x),
            Self::Relu => x.le(x.like(0.0)).select(x.like(0.0), x),
            _ => return None,
        })
    }

    /// The value at one number.
    #[inline(always)]
    pub(crate) fn value(self, x: f64) -> f64 {
        match self {
            Self::Neg => -x,
            Self::Abs => x.abs(),
            Self::Sign if x == 0.0 => x,
            Self::Sign => x.signum(),
            Self::Floor => x.floor(),
            Self::Ceil => x.ceil(),
            Self::Round => x.round(),
            Self::Trunc => x.trunc(),
            Self::Sqrt => x.sqrt(),
            Self::Cbrt => x.cbrt(),
            Self::Exp => x.exp(),
            Self::Exp2 => x.exp2(),
            Self::ExpM1 => x.exp_m1(),
            Self::Ln => x.ln(),
            Self::Log2 => x.log2(),
            Self::Log10 => x.log10(),
            Self::Ln1p => x.ln_1p(),
            Self::Sin => x.sin(),
            Self::Cos => x.cos(),
            Self::Tan => x.tan(),
            Self::Asin => x.asin(),
            Self::Acos => x.acos(),
            Self::Atan => x.atan(),
            Self::Sinh => x.sinh(),
            Self::Cosh => x.cosh(),
            Self::Tanh => x.tanh(),
            Self::Asinh => libm::asinh(x),
            // `libm`'s formula cancels to a number for some large negative arguments.
            Self::Acosh if x < 1.0 => f64::NAN,
            Self::Acosh => libm::acosh(x),
            Self::Atanh => libm::atanh(x),
            Self::Erf => libm::erf(x),
            Self::Erfc => libm::erfc(x),
            _ => self.defined_value()(x).expect("a function has a spelling or a definition").0,
        }
    }
}

fn normal_distribution<R: Real>(x: Term<R>) -> Term<R> {
    0.5 * (-FRAC_1_SQRT_2 * x).erfc()
}

/// In the left tail, `erfc` magnifies the rounding error of its argument `t` by about `2t²`. So that
/// error is found, from factors short enough to multiply exactly, and its effect is taken out.
fn gelu<R: Real>(x: Term<R>) -> Term<R> {
    const ROOT_HALF: [f64; 2] = [181.0 / 256.0, 7.55311865475244e-5];

    let (y, t) = (x.chain(normal_distribution(x)), -FRAC_1_SQRT_2 * x);
    let high = (128.0 * x).floor() * (1.0 / 128.0);
    let excess = (t + high * ROOT_HALF[0]) + (x - high) * ROOT_HALF[0] + x * ROOT_HALF[1];
    // From −41, where all has underflowed, to −1.
    let is_tail = (x + 21.0).abs().lt(x.like(20.0));
    is_tail.select((y + y * (excess * (t + t))).copysign(x), y)
}

fn normal_density<R: Real>(x: Term<R>) -> Term<R> {
    (0.5 * FRAC_1_SQRT_2 * FRAC_2_SQRT_PI) * (-0.5 * x.abs2()).exp()
}

impl Binary {
    /// The slope in argument `which` (0 or 1) at `(a, b)`, where the value is `y`. `None` stands
    /// for zero everywhere.
    #[inline(always)]
    pub(crate) fn slope<R: Real>(
        self,
        which: usize,
        [a, b]: [Term<R>; 2],
        y: Term<R>,
    ) -> Option<Term<R>> {
        let (this, other) = if which == 0 { (a, b) } else { (b, a) };
        let (zero, one) = (a.like(0.0), a.like(1.0));
        // Dividing by this radius gives the slope 0 at the origin.
        let radius = |r: Term<R>| r.eq(zero).select(r.like(f64::INFINITY), r);
        let unless_tied = || a.eq(b).select(a.like(0.5), one);
        Some(match (self, which) {
            (Self::Add, _) | (Self::Sub | Self::Rem, 0) => one,
            (Self::Sub, _) => a.like(-1.0),
            (Self::Mul | Self::Chain, _) => other,
            (Self::Div, 0) => b.recip(),
            (Self::Div, _) => -(y / b),
            (Self::Rem, _) => ((y - a) / b).round(),
            (Self::Pow, 0) => b.chain(a.powf(b - 1.0)),
            (Self::Pow, _) => y.chain(a.eq(zero).select(b.eq(zero).select(one, a), a).ln()),
            (Self::Atan2, _) => {
                let r = radius(a.hypot(b));
                (if which == 0 { b } else { -a }) / r / r
            }
            (Self::Hypot, _) => this / radius(y),
            (Self::Minimum, _) => other.lt(this).select(zero, unless_tied()),
            (Self::Maximum, _) => this.lt(other).select(zero, unless_tied()),
            (Self::CopySign, 0) => a.sign() * one.copysign(b),
            (Self::CopySign, _) => return None,
        })
    }

    /// The value at one pair of numbers.
    #[inline(always)]
    pub(crate) fn value(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Sub => a - b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Rem => a % b,
            Self::Chain if (a * b).is_nan() && (a == 0.0 || b == 0.0) => 0.0,
            Self::Chain => a * b,
            Self::Pow => a.powf(b),
            Self::Atan2 => a.atan2(b),
            Self::Hypot => a.hypot(b),
            Self::Minimum if a < b || a.is_nan() => a,
            Self::Maximum if a > b || a.is_nan() => a,
            Self::Minimum | Self::Maximum => b,
            Self::CopySign => a.copysign(b),
        }
    }
}
