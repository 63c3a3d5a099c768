//! Floored division, shifts and neighbouring floats, composed from machine functions.

use super::builder::{Builder, Traced};
use super::integer::Bitwise;
use super::program::{Id, Kind, Op};
use super::real::{Compare, Term};
use super::table::Binary;

type Value<'b> = Term<Traced<'b>>;

/// A function of two real numbers of one type, whose result has that type too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Discrete {
    FloorDivide,
    Remainder,
    RemEuclid,
    /// Of floats only.
    NextAfter,
    /// Of integers only.
    ShiftLeft,
    /// Of integers only. It keeps the sign.
    ShiftRight,
}

impl Discrete {
    pub fn apply(self, builder: &Builder, a: Id, b: Id) -> Id {
        let is_float = builder.kind(a).is_float();
        let (a, b) = (builder.term(a), builder.term(b));
        let (zero, one) = (a.like(0.0), a.like(1.0));
        let bitwise =
            |f, a: Value<'_>, b: Value<'_>| builder.term(builder.bitwise(f, a.0.id, b.0.id));
        let rest = || builder.term(builder.binary(Binary::Rem, a.0.id, b.0.id));
        // Chooses `then` where rounding the quotient towards zero has raised it.
        let if_raised = |then, otherwise| {
            let differs = b.lt(zero).select(zero - rest(), rest()).lt(zero);
            differs.select(then, otherwise)
        };
        let if_count = |then, otherwise| {
            b.lt(zero).select(otherwise, b.lt(a.like(64.0)).select(then, otherwise))
        };
        let result = match self {
            Self::FloorDivide if is_float => {
                let (whole, quotient) = (((a - rest()) / b).round(), a / b);
                let floored = if_raised(whole - one, whole).copysign(quotient);
                quotient.abs().lt(a.like(f64::INFINITY)).select(floored, quotient.floor())
            }
            Self::FloorDivide => {
                let whole = bitwise(Bitwise::Quotient, a, b);
                if_raised(whole - one, whole)
            }
            Self::Remainder => {
                let plain = if_raised(rest() + b, rest());
                if is_float { refined(plain, plain.copysign(b)) } else { plain }
            }
            Self::RemEuclid => rest().lt(zero).select(rest() + b.abs(), rest()),
            Self::NextAfter => refined(a, next_after(a, b)),
            Self::ShiftLeft => {
                let power = bitwise(Bitwise::ShiftRight, a.like(i64::MIN as f64), 63.0 - b);
                if_count(a * power, zero)
            }
            Self::ShiftRight => {
                let fill = a.lt(zero).select(a.like(-1.0), zero);
                let shifted = bitwise(Bitwise::ShiftRight, bitwise(Bitwise::Xor, a, fill), b);
                if_count(bitwise(Bitwise::Xor, shifted, fill), fill)
            }
        };
        result.0.id
    }
}

/// `value` with the derivatives of `plain`.
fn refined<'b>(plain: Value<'b>, value: Value<'b>) -> Value<'b> {
    let Traced { builder, id } = plain.0;
    builder.term(builder.push(Op::Refined(id, value.0.id), builder.kind(id)))
}

/// A normal number moves by one float if just over half an epsilon of it is added, with one rounding.
fn next_after<'b>(x: Value<'b>, target: Value<'b>) -> Value<'b> {
    let (builder, kind) = (x.0.builder, x.0.builder.kind(x.0.id));
    let [epsilon, least, most] = match kind {
        Kind::F32 => [f32::EPSILON, f32::MIN_POSITIVE, f32::MAX].map(f64::from),
        _ => [f64::EPSILON, f64::MIN_POSITIVE, f64::MAX],
    };
    let signed = |size: f64| x.lt(target).select(x.like(size), x.like(-size));
    let share = signed(0.5 * epsilon * (1.0 + epsilon));
    let normal = builder.term(builder.push(Op::MulAdd(x.abs().0.id, share.0.id, x.0.id), kind));
    let moved = x.abs().lt(x.like(least)).select(x + signed(epsilon * least), normal);
    let moved = x.abs().eq(x.like(f64::INFINITY)).select(x.like(most), moved);
    let moved = x.eq(x.like(0.0)).select(moved, moved.copysign(x));
    let unmoved = x.eq(target).select(target, x + target);
    x.lt(target).select(moved, target.lt(x).select(moved, unmoved))
}

/// The nearest integer to a float, or of two the even one.
pub(super) fn round_ties_even(x: Value<'_>) -> Value<'_> {
    let nearest = x.round();
    (nearest - x).abs().eq(x.like(0.5)).select(2.0 * (0.5 * x).round(), nearest)
}

/// Whether the sign bit of a float or an integer is set.
pub(super) fn is_sign_negative(builder: &Builder, x: Id) -> Id {
    let x = builder.term(x);
    let signed = if builder.kind(x.0.id).is_float() { x.like(1.0).copysign(x) } else { x };
    builder.compare(Compare::Lt, signed.0.id, x.like(0.0).0.id)
}
