//! The rule table: every real function, its value and its slope.
//!
//! Dual numbers, broadcasts in every mode, the methods of arrays and the C API all read this one
//! table. A function is either a *machine* function, which each back end spells, or has a
//! [definition](Unary::definition) in terms of machine functions. Slopes are written in the same
//! functions, so they can be differentiated again. Holomorphic functions have a
//! [table of their own](super::complex). The public functions are listed in [`rows`](super::rows).
//!
//! Inlined, a match on a known function folds to one arm. An unoptimised build would copy all of them,
//! and so take gigabytes to compile.

use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LOG2_E, LOG10_E};
use std::fmt;

use super::real::{Real, Term};
pub(crate) use super::rows::{binary_functions, unary_functions};
use super::special::{self, Family, Machine, gelu, normal_density, normal_distribution};

macro_rules! declare_unary {
    ($($(#[$doc:meta])* $variant:ident $method:ident,)*) => {
        /// A function of one real number.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Unary {
            Neg,
            /// The slope of the sigmoid, which `σ(1 − σ)` would lose in the right tail.
            Bell,
            /// A special function's derivative of some order.
            Derivative(Family, u16),
            $($variant,)*
        }

        impl Unary {
            pub fn name(self) -> &'static str {
                match self {
                    Self::Neg => "neg",
                    Self::Bell => "bell",
                    Self::Derivative(family, _) => family.name(),
                    $(Self::$variant => stringify!($method),)*
                }
            }

            /// The definition at one number. Definitions call [`Self::value`] again, and with a
            /// function for each variant that recursion does not stop them from being inlined.
            #[cfg_attr(not(debug_assertions), inline(always))]
            fn defined_value(self) -> fn(f64) -> Option<Term<f64>> {
                match self {
                    Self::Neg | Self::Derivative(..) => |_| None,
                    Self::Bell => |x| Self::Bell.definition(Term(x)),
                    $(Self::$variant => |x| Self::$variant.definition(Term(x)),)*
                }
            }
        }
    };
}
unary_functions!(declare_unary);

impl fmt::Display for Unary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Derivative(family, order) => write!(f, "{}_d{order}", family.name()),
            _ => f.write_str(self.name()),
        }
    }
}

macro_rules! declare_binary {
    ($($(#[$doc:meta])* $variant:ident $method:ident,)*) => {
        /// A function of two real numbers.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Binary {
            Add,
            Sub,
            Mul,
            Div,
            Rem,
            /// The product of the chain rule, in which an exact zero beats Inf and NaN.
            Chain,
            /// The second operand, which is the logarithm of a gamma draw, as a function of the first,
            /// which is its shape.
            GammaDraw,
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
                    Self::GammaDraw => "gamma_draw",
                    $(Self::$variant => stringify!($method),)*
                }
            }
        }
    };
}
binary_functions!(declare_binary);

impl Unary {
    /// The derivative of digamma of that order.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn polygamma(order: u8) -> Self {
        if order == 0 {
            Self::Digamma
        } else {
            Self::Derivative(Family::Lgamma, u16::from(order) + 1)
        }
    }

    /// The slope at `x`, where the value is `y`. `None` stands for zero everywhere.
    #[cfg_attr(not(debug_assertions), inline(always))]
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
            Self::Lgamma => x.digamma(),
            Self::Digamma => x.derivative(Family::Lgamma, 2),
            Self::Erfinv => special::erfinv_slope(y, 1.0 - x.abs()),
            Self::Erfcx => x.derivative(Family::Erfcx, 1),
            Self::Ndtr => normal_density(x),
            Self::LogNdtr => special::log_ndtr_slope(x),
            Self::Ndtri => special::ndtri_slope(x, y),
            Self::BesselI0 => x.bessel_i1(),
            Self::BesselI1 => x.derivative(Family::BesselI0, 2),
            Self::BesselI0e => x.derivative(Family::BesselI0e, 1),
            Self::BesselI1e => x.derivative(Family::BesselI1e, 1),
            Self::BesselJ0 => -x.bessel_j1(),
            Self::BesselJ1 => -x.derivative(Family::BesselJ0, 2),
            Self::Sinc => x.derivative(Family::Sinc, 1),
            Self::Derivative(family, order) => x.derivative(family, order + 1),
        })
    }

    /// The value in terms of other functions, or `None` for a machine function.
    ///
    /// Definitions are expanded after differentiating, so their kinks do no harm, and a value and
    /// its slope share their exponential.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn definition<R: Machine>(self, x: Term<R>) -> Option<Term<R>> {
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
            Self::Lgamma => Family::Lgamma.definition(0, x),
            Self::Digamma => Family::Lgamma.definition(1, x),
            Self::Erfinv => special::erfinv(x),
            Self::Erfcx => Family::Erfcx.definition(0, x),
            Self::Ndtr => special::ndtr(x),
            Self::LogNdtr => special::log_ndtr(x),
            Self::Ndtri => special::ndtri(x),
            Self::BesselI0 => Family::BesselI0.definition(0, x),
            Self::BesselI1 => Family::BesselI0.definition(1, x),
            Self::BesselI0e => Family::BesselI0e.definition(0, x),
            Self::BesselI1e => Family::BesselI1e.definition(0, x),
            Self::BesselJ0 => Family::BesselJ0.definition(0, x),
            Self::BesselJ1 => -Family::BesselJ0.definition(1, x),
            Self::Sinc => Family::Sinc.definition(0, x),
            Self::Derivative(family, order) => family.definition(order, x),
            _ => return None,
        })
    }

    /// The value at one number.
    #[cfg_attr(not(debug_assertions), inline(always))]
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
            Self::Derivative(family, order) => family.definition(order, Term(x)).0,
            _ => self.defined_value()(x).expect("a function has a spelling or a definition").0,
        }
    }
}

impl Binary {
    /// The slope in argument `which` (0 or 1) at `(a, b)`, where the value is `y`. `None` stands
    /// for zero everywhere.
    #[cfg_attr(not(debug_assertions), inline(always))]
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
            (Self::CopySign, _) | (Self::GammaDraw, 1) => return None,
            (Self::LogAddExp, _) => gap(this, other).sigmoid(),
            (Self::Xlogy, 0) => b.ln(),
            (Self::Xlogy, _) => b.eq(zero).select(a.chain(b.recip()), a / b),
            (Self::GammaDraw, _) => unreachable!("only programs hold draws, and have their slope"),
        })
    }

    /// The value in terms of other functions, or `None` for a machine function.
    pub(crate) fn definition<R: Machine>(self, a: Term<R>, b: Term<R>) -> Option<Term<R>> {
        Some(match self {
            Self::LogAddExp => a.maximum(b) + (-gap(a, b).abs()).exp().ln_1p(),
            Self::Xlogy => b.eq(b).select(a.eq(a.like(0.0)).select(a.like(0.0), a * b.ln()), b),
            Self::GammaDraw => b,
            _ => return None,
        })
    }

    /// The value at one pair of numbers.
    #[cfg_attr(not(debug_assertions), inline(always))]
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
            Self::LogAddExp | Self::Xlogy | Self::GammaDraw => {
                self.definition(Term(a), Term(b)).expect("these have definitions").0
            }
        }
    }
}

/// `a − b`, but 0 between equal infinities.
fn gap<R: Real>(a: Term<R>, b: Term<R>) -> Term<R> {
    let difference = a - b;
    difference.eq(difference).select(difference, a.eq(b).select(a.like(0.0), difference))
}
