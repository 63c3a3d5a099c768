//! The rule table of holomorphic functions: each one's slope, in terms of the others.
//!
//! A slope that would cancel or overflow as a formula is a function of the table itself.

use std::f64::consts::LN_2;

use super::{Complex, Part, choose, formulas, is_zero};
use crate::scalar::builder::Builder;
use crate::scalar::program::{Id, Op};

/// A function of two complex numbers. All but `Div` and `Pow` ignore the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Holomorphic {
    Div,
    Pow,
    Recip,
    Sqrt,
    Exp,
    Exp2,
    ExpM1,
    Ln,
    Ln1p,
    Sinh,
    Cosh,
    Tanh,
    /// `sech² z`, which `1 − tanh² z` would lose in the tails.
    TanhSlope,
    Sigmoid,
    Asin,
    Acos,
    /// `1 / √(1 − z²)`, with the cuts of `Asin`.
    AsinSlope,
    Atanh,
    /// `1 / (1 − z²)`.
    AtanhSlope,
}

impl Holomorphic {
    /// The slope in argument `which` (0 or 1) at `(z, w)`. `None` stands for zero everywhere.
    fn slope<'b>(self, which: usize, [z, w]: [Complex<'b>; 2]) -> Option<Complex<'b>> {
        let y = self.of_pair(z, w);
        Some(match (self, which) {
            (Self::Div, 0) => Self::Recip.of(w),
            (Self::Div, _) => -y.chain(Self::Recip.of(w)),
            (Self::Pow, 0) => w.chain(z.pow(w + -1.0)),
            (Self::Pow, _) => {
                let is_origin = is_zero(z.re.abs() + z.im.abs() + w.re.abs() + w.im.abs());
                y.chain(Self::Ln.of(choose(is_origin, z + 1.0, z)))
            }
            (_, 1..) => return None,
            (Self::Recip, _) => -y.chain(y),
            (Self::Sqrt, _) => Self::Recip.of(y) * 0.5,
            (Self::Exp, _) => y,
            (Self::Exp2, _) => y * LN_2,
            (Self::ExpM1, _) => Self::Exp.of(z),
            (Self::Ln, _) => Self::Recip.of(z),
            (Self::Ln1p, _) => Self::Recip.of(z + 1.0),
            (Self::Sinh, _) => Self::Cosh.of(z),
            (Self::Cosh, _) => Self::Sinh.of(z),
            (Self::Tanh, _) => Self::TanhSlope.of(z),
            (Self::TanhSlope, _) => Self::Tanh.of(z) * y * -2.0,
            (Self::Sigmoid, _) => Self::TanhSlope.of(z * 0.5) * 0.25,
            (Self::Asin, _) => Self::AsinSlope.of(z),
            (Self::Acos, _) => -Self::AsinSlope.of(z),
            (Self::AsinSlope, _) => z.chain(y).chain(y).chain(y),
            (Self::Atanh, _) => Self::AtanhSlope.of(z),
            (Self::AtanhSlope, _) => z.chain(y).chain(y) * 2.0,
        })
    }

    /// The value in real functions.
    fn value<'b>(self, [z, w]: [Complex<'b>; 2]) -> Complex<'b> {
        use formulas::*;
        match self {
            Self::Div => div(z, w),
            Self::Pow => exp(w.chain(ln(z))),
            Self::Recip => recip(z),
            Self::Sqrt => sqrt(z),
            Self::Exp => exp(z),
            Self::Exp2 => exp2(z),
            Self::ExpM1 => exp_m1(z),
            Self::Ln => ln(z),
            Self::Ln1p => ln_1p(z),
            Self::Sinh => sinh_cosh(z).0,
            Self::Cosh => sinh_cosh(z).1,
            Self::Tanh => Tails::of(z).tanh(),
            Self::TanhSlope => Tails::of(z).sech_squared(),
            Self::Sigmoid => Tails::of(z * 0.5).sigmoid_of_twice(),
            Self::Asin => asin_acos(z).0,
            Self::Acos => asin_acos(z).1,
            Self::AsinSlope => recip(sqrt(-z + 1.0)).chain(recip(sqrt(z + 1.0))),
            Self::Atanh => atanh(z),
            Self::AtanhSlope => recip(-z + 1.0).chain(recip(z + 1.0)),
        }
    }

    pub(super) fn of(self, z: Complex<'_>) -> Complex<'_> {
        self.of_pair(z, z)
    }

    pub(super) fn of_pair<'b>(self, z: Complex<'b>, w: Complex<'b>) -> Complex<'b> {
        let (builder, operands) = (z.re.0.builder, [z.re, z.im, w.re, w.im].map(|x| x.0.id));
        let part = |part| {
            let op = Op::Complex { function: self, part, operands };
            builder.term(builder.push(op, builder.kind(operands[0])))
        };
        Complex { re: part(0), im: part(1) }
    }

    /// One part of the value, from the parts of the arguments, in machine functions.
    pub(in crate::scalar) fn definition(self, builder: &Builder, part: u8, of: [Id; 4]) -> Id {
        let Complex { re, im } = self.value(arguments(builder, of));
        [re, im][usize::from(part)].0.id
    }

    /// The slope of one part of the value in one of the four `operands`, by the Cauchy–Riemann
    /// equations.
    pub(in crate::scalar) fn partial(
        self,
        builder: &Builder,
        part: u8,
        operands: [Id; 4],
        which: usize,
    ) -> Option<Part<'_>> {
        let slope = self.slope(which / 2, arguments(builder, operands))?;
        let Complex { re, im } = if which.is_multiple_of(2) { slope } else { slope.times_i() };
        Some([re, im][usize::from(part)])
    }
}

fn arguments(builder: &Builder, parts: [Id; 4]) -> [Complex<'_>; 2] {
    let [a, b, c, d] = parts.map(|id| builder.term(id));
    [Complex { re: a, im: b }, Complex { re: c, im: d }]
}
