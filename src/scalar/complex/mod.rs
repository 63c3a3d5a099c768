//! Complex numbers, as pairs of real values.
//!
//! Sums and products are differentiated as written. Every other holomorphic function is a row of
//! the complex rule [`table`], or an exact change of variables in one, so that the real [`formulas`]
//! which compute it are never differentiated.

mod formulas;
mod table;

use std::f64::consts::{LOG2_E, LOG10_E};
use std::ops::{Add, Div, Mul, Neg, Sub};

pub(crate) use self::table::Holomorphic;
use super::builder::Traced;
use super::real::{Condition, Term};
use super::table::Unary;

type Part<'b> = Term<Traced<'b>>;

#[derive(Clone, Copy)]
pub(super) struct Complex<'b> {
    pub re: Part<'b>,
    pub im: Part<'b>,
}

impl<'b> Complex<'b> {
    pub fn cis(angle: Part<'b>) -> Self {
        Self { re: angle.cos(), im: angle.sin() }
    }

    pub fn map(self, f: impl Fn(Part<'b>) -> Part<'b>) -> Self {
        Self { re: f(self.re), im: f(self.im) }
    }

    pub fn abs(self) -> Part<'b> {
        self.re.hypot(self.im)
    }

    pub fn abs2(self) -> Part<'b> {
        self.re.abs2() + self.im.abs2()
    }

    pub fn arg(self) -> Part<'b> {
        self.im.atan2(self.re)
    }

    /// A function whose value is complex, or `None` if it is for real numbers only.
    pub fn apply(self, function: Unary) -> Option<Self> {
        use Holomorphic as H;
        Some(match function {
            Unary::Neg => -self,
            Unary::Sign => self.map(|part| part / or_infinity(self.abs())),
            Unary::Recip => H::Recip.of(self),
            Unary::Sqrt => H::Sqrt.of(self),
            Unary::Exp => H::Exp.of(self),
            Unary::Exp2 => H::Exp2.of(self),
            Unary::ExpM1 => H::ExpM1.of(self),
            Unary::Ln => H::Ln.of(self),
            Unary::Log2 => H::Ln.of(self) * LOG2_E,
            Unary::Log10 => H::Ln.of(self) * LOG10_E,
            Unary::Ln1p => H::Ln1p.of(self),
            Unary::Sinh => H::Sinh.of(self),
            Unary::Cosh => H::Cosh.of(self),
            Unary::Tanh => H::Tanh.of(self),
            Unary::Sin => H::Sinh.of(self.times_i()).over_i(),
            Unary::Cos => H::Cosh.of(self.times_i()),
            Unary::Tan => H::Tanh.of(self.times_i()).over_i(),
            Unary::Asin => H::Asin.of(self),
            Unary::Acos => H::Acos.of(self),
            Unary::Atan => H::Atanh.of(self.times_i()).over_i(),
            Unary::Asinh => H::Asin.of(self.times_i()).over_i(),
            Unary::Acosh => H::Acos.of(self).times_i().map(|part| part * side(self.im)),
            Unary::Atanh => H::Atanh.of(self),
            Unary::Sigmoid => H::Sigmoid.of(self),
            _ => return None,
        })
    }

    /// The principal value.
    pub fn pow(self, exponent: Self) -> Self {
        Holomorphic::Pow.of_pair(self, exponent)
    }

    /// The product in which an exact zero beats Inf and NaN.
    fn chain(self, other: Self) -> Self {
        Self {
            re: self.re.chain(other.re) - self.im.chain(other.im),
            im: self.re.chain(other.im) + self.im.chain(other.re),
        }
    }

    fn times_i(self) -> Self {
        Self { re: -self.im, im: self.re }
    }

    fn over_i(self) -> Self {
        Self { re: self.im, im: -self.re }
    }
}

/// 1 or −1, by the sign bit.
fn side(x: Part<'_>) -> Part<'_> {
    x.like(1.0).copysign(x)
}

fn is_zero(x: Part<'_>) -> Condition<Traced<'_>> {
    x.eq(x.like(0.0))
}

/// A divisor that turns 0 / 0 into 0.
fn or_infinity(x: Part<'_>) -> Part<'_> {
    is_zero(x).select(x.like(f64::INFINITY), x)
}

fn choose<'b>(condition: Condition<Traced<'b>>, a: Complex<'b>, b: Complex<'b>) -> Complex<'b> {
    Complex { re: condition.select(a.re, b.re), im: condition.select(a.im, b.im) }
}

impl Neg for Complex<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.map(|part| -part)
    }
}

impl Add for Complex<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

/// Keeps the sign of a zero imaginary part, and so the side of a cut.
impl Add<f64> for Complex<'_> {
    type Output = Self;

    fn add(self, real: f64) -> Self {
        Self { re: self.re + real, ..self }
    }
}

impl Sub for Complex<'_> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl Mul for Complex<'_> {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self {
            re: self.re * other.re - self.im * other.im,
            im: self.re * other.im + self.im * other.re,
        }
    }
}

impl Mul<f64> for Complex<'_> {
    type Output = Self;

    fn mul(self, real: f64) -> Self {
        self.map(|part| part * real)
    }
}

impl Div for Complex<'_> {
    type Output = Self;

    fn div(self, divisor: Self) -> Self {
        Holomorphic::Div.of_pair(self, divisor)
    }
}
