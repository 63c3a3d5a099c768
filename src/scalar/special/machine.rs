//! What definitions compute with: numbers of a known precision, polynomials and power series.

use std::f64::consts::PI;

use smallvec::SmallVec;

use crate::scalar::builder::Traced;
use crate::scalar::program::{Kind, Op};
use crate::scalar::real::{Condition, Real, Term};

/// A number that a definition is evaluated on or traced with. It has no partials.
pub(crate) trait Machine: Real {
    fn is_single(x: Self) -> bool;
    /// `a·b + c`, rounded once.
    fn fused(a: Self, b: Self, c: Self) -> Self;
    /// The outcome of a comparison, unless it is left to run time.
    fn decided(truth: Self::Truth) -> Option<bool>;
}

impl Machine for f64 {
    fn is_single(_: Self) -> bool {
        false
    }

    fn fused(a: Self, b: Self, c: Self) -> Self {
        a.mul_add(b, c)
    }

    fn decided(truth: bool) -> Option<bool> {
        Some(truth)
    }
}

impl Machine for Traced<'_> {
    fn is_single(x: Self) -> bool {
        x.builder.kind(x.id) == Kind::F32
    }

    fn fused(a: Self, b: Self, c: Self) -> Self {
        Self { id: a.builder.push(Op::MulAdd(a.id, b.id, c.id), a.builder.kind(a.id)), ..a }
    }

    fn decided(_: Self::Truth) -> Option<bool> {
        None
    }
}

/// A polynomial for each precision, in the distance from `centre`.
pub(super) struct Fit {
    pub centre: f64,
    pub single: &'static [f64],
    pub double: &'static [f64],
}

impl<R: Machine> Condition<R> {
    /// [`select`](Self::select), in which a plain number computes only the branch that it takes.
    pub(super) fn branch(
        self,
        then: impl FnOnce() -> Term<R>,
        otherwise: impl FnOnce() -> Term<R>,
    ) -> Term<R> {
        match R::decided(self.0) {
            Some(true) => then(),
            Some(false) => otherwise(),
            None => self.select(then(), otherwise()),
        }
    }
}

impl<R: Machine> Term<R> {
    /// The one of two choices that is for this precision.
    pub(super) fn either<T>(self, single: T, double: T) -> T {
        if R::is_single(self.0) { single } else { double }
    }

    pub(super) fn fma(self, factor: Self, term: Self) -> Self {
        Self(R::fused(self.0, factor.0, term.0))
    }

    pub(super) fn below(self, limit: f64) -> Condition<R> {
        self.lt(self.like(limit))
    }

    pub(super) fn is(self, value: f64) -> Condition<R> {
        self.eq(self.like(value))
    }

    /// This, negated if `power` is odd.
    pub(super) fn alternated(self, power: u16) -> Self {
        if power % 2 == 1 { -self } else { self }
    }

    /// By repeated squaring. The exponent is positive.
    pub(super) fn power(self, exponent: u16) -> Self {
        (0..exponent.ilog2()).rev().fold(self, |power, bit| match exponent >> bit & 1 {
            1 => power * power * self,
            _ => power * power,
        })
    }

    /// The constant `high + low` as a number of this precision, and what rounding it lost.
    pub(super) fn split(self, [high, low]: [f64; 2]) -> [Self; 2] {
        let rounded = self.either(f64::from(high as f32), high);
        [self.like(rounded), self.like((high - rounded) + low)]
    }

    /// The polynomial with these coefficients, of which the highest power's comes first.
    pub(super) fn horner(self, coefficients: impl IntoIterator<Item = f64>) -> Self {
        let terms = coefficients.into_iter().map(|coefficient| self.like(coefficient));
        terms.reduce(|sum, term| sum.fma(self, term)).expect("a polynomial has a term")
    }

    pub(super) fn fitted(self, fit: &Fit) -> Self {
        (self - fit.centre).horner(self.either(fit.single, fit.double).iter().copied())
    }

    /// The power series in which coefficient `j + 1` is `ratios[j]` times coefficient `j`. It ends
    /// with the ratios, or where its terms no longer count for arguments up to `reach`.
    pub(super) fn series(self, reach: f64, first: f64, ratios: impl Iterator<Item = f64>) -> Self {
        // With the argument near 1, the coefficients are about as large as the terms, and in range.
        let scale = reach.log2().floor().exp2();
        let negligible = self.either(f32::EPSILON.into(), f64::EPSILON) / 16.0;
        let mut coefficients = SmallVec::<[f64; 32]>::from_elem(first, 1);
        let (mut coefficient, mut term, mut largest) = (first, 1.0, 1.0_f64);
        for ratio in ratios {
            (coefficient, term) = (coefficient * ratio * scale, term * ratio.abs() * reach);
            largest = largest.max(term);
            if term <= negligible * largest {
                break;
            }
            coefficients.push(coefficient);
        }
        (self * scale.recip()).horner(coefficients.into_iter().rev())
    }

    /// `sin πx` and `cos πx`, each with its exact zeros, and accurate beside them.
    pub(super) fn half_turns(self) -> [Self; 2] {
        let whole = self.round();
        let (rest, is_even) = (self - whole, (2.0 * (0.5 * whole).floor()).eq(whole));
        let sign = is_even.select(self.like(1.0), self.like(-1.0));
        [rest, 0.5 - rest.abs()].map(|turns| sign * (PI * turns).sin())
    }
}
