//! Complex functions, written in real ones.
//!
//! They are differentiated as written. So each branch of a `select` here is a smooth formula for
//! the whole function, and nothing leans on `abs`, whose slope at 0 would be wrong.

use std::f64::consts::{LN_2, LOG2_E, LOG10_E};
use std::ops::{Add, Div, Mul, Sub};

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
        Some(match function {
            Unary::Neg => self.map(|part| -part),
            Unary::Sign => self.map(|part| part / or_infinity(self.abs())),
            Unary::Recip => self.real(1.0) / self,
            Unary::Sqrt => self.sqrt(),
            Unary::Exp => self.exp(),
            Unary::Exp2 => self.map(|part| LN_2 * part).exp(),
            Unary::Ln => self.ln(),
            Unary::Log2 => self.ln().map(|part| LOG2_E * part),
            Unary::Log10 => self.ln().map(|part| LOG10_E * part),
            Unary::Sinh => self.sinh(),
            Unary::Cosh => self.cosh(),
            Unary::Tanh => self.tanh(),
            Unary::Sin => self.times_i().sinh().over_i(),
            Unary::Cos => self.times_i().cosh(),
            Unary::Tan => self.times_i().tanh().over_i(),
            _ => return None,
        })
    }

    /// The principal value. At 0, where the logarithm fails, the powers 0, 1 and 2 are written
    /// out, so that the first two derivatives are right there.
    pub fn pow(self, exponent: Self) -> Self {
        let zero = self.re.like(0.0);
        let general = (exponent * self.ln()).exp();
        let mut at_zero = choose(zero.lt(exponent.re), self.real(0.0), general);
        for (power, value) in [(0.0, self.real(1.0)), (1.0, self), (2.0, self * self)] {
            at_zero = choose((exponent - self.real(power)).abs().eq(zero), value, at_zero);
        }
        choose(self.abs().eq(zero), at_zero, general)
    }

    fn real(self, value: f64) -> Self {
        Self { re: self.re.like(value), im: self.re.like(0.0) }
    }

    fn times_i(self) -> Self {
        Self { re: -self.im, im: self.re }
    }

    fn over_i(self) -> Self {
        Self { re: self.im, im: -self.re }
    }

    fn exp(self) -> Self {
        Self::cis(self.im).map(|part| self.re.exp().chain(part))
    }

    fn ln(self) -> Self {
        Self { re: self.abs().ln(), im: self.arg() }
    }

    /// Finds the larger part first, which does not cancel, and the smaller by division.
    fn sqrt(self) -> Self {
        let is_left = self.re.lt(self.re.like(0.0));
        let larger = (0.5 * is_left.select(-self.re, self.re) + 0.5 * self.abs()).sqrt();
        let smaller = self.im / or_infinity(larger + larger);
        let side = larger.like(1.0).copysign(self.im);
        choose(
            is_left,
            Self { re: side * smaller, im: side * larger },
            Self { re: larger, im: smaller },
        )
    }

    fn sinh(self) -> Self {
        Self { re: self.re.sinh().chain(self.im.cos()), im: self.re.cosh().chain(self.im.sin()) }
    }

    fn cosh(self) -> Self {
        Self { re: self.re.cosh().chain(self.im.cos()), im: self.re.sinh().chain(self.im.sin()) }
    }

    /// The addition formula, which does not overflow as sinh over cosh does.
    fn tanh(self) -> Self {
        let (re, im) = (self.re.tanh(), self.im.tan());
        Self { re, im } / Self { re: re.like(1.0), im: re * im }
    }
}

/// A divisor that turns 0 / 0 into 0.
fn or_infinity(x: Part<'_>) -> Part<'_> {
    x.eq(x.like(0.0)).select(x.like(f64::INFINITY), x)
}

fn choose<'b>(condition: Condition<Traced<'b>>, a: Complex<'b>, b: Complex<'b>) -> Complex<'b> {
    Complex { re: condition.select(a.re, b.re), im: condition.select(a.im, b.im) }
}

impl Add for Complex<'_> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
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

impl Div for Complex<'_> {
    type Output = Self;

    /// Smith's method, which squares nothing: turn both by −i if need be, so that the divisor's
    /// real part is its larger, and scale by that part.
    fn div(self, divisor: Self) -> Self {
        let is_steep = divisor.re.abs().lt(divisor.im.abs());
        let [z, w] = [self, divisor].map(|z| choose(is_steep, z.over_i(), z));
        let ratio = w.im / w.re;
        let scale = w.re + w.im * ratio;
        Self { re: (z.re + z.im * ratio) / scale, im: (z.im - z.re * ratio) / scale }
    }
}
