//! The values of holomorphic functions, in real ones. Nothing here is differentiated.
//!
//! Each is finite wherever its result is, keeps a small part beside a large one, takes the side of
//! a cut from the sign of a zero, and gives the special values of C99's annex G. The inverse
//! functions follow Kahan, "Branch cuts for complex elementary functions" (1987).

use std::f64::consts::{FRAC_PI_2, LN_2};

use super::{Complex, Part, choose, is_zero, or_infinity, side};
use crate::scalar::builder::Traced;
use crate::scalar::program::Op;
use crate::scalar::real::Condition;

/// An exponential of more than this is taken as a product of two, which overflows later.
const STEEP: f64 = 80.0;

/// 2⁶⁰. Beside it 1 rounds away in both precisions, yet its square is finite.
const FAR: f64 = (1_u64 << 60) as f64;

type Test<'b> = Condition<Traced<'b>>;

fn exceeds(x: Part<'_>, bound: f64) -> Test<'_> {
    x.like(bound).lt(x)
}

fn is_below(x: Part<'_>, bound: f64) -> Test<'_> {
    x.lt(x.like(bound))
}

fn is_infinite(x: Part<'_>) -> Test<'_> {
    x.abs().eq(x.like(f64::INFINITY))
}

/// `x`, or `otherwise` if that is NaN.
fn or<'b>(x: Part<'b>, otherwise: Part<'b>) -> Part<'b> {
    x.eq(x).select(x, otherwise)
}

fn mul_add<'b>(a: Part<'b>, b: Part<'b>, c: Part<'b>) -> Part<'b> {
    let builder = a.0.builder;
    builder.term(builder.push(Op::MulAdd(a.0.id, b.0.id, c.0.id), builder.kind(a.0.id)))
}

/// The start of Smith's division, which squares nothing: whether to turn `w` by −i so that its real
/// part is the larger, `w` after that, and the ratio of its parts.
fn turned(w: Complex<'_>) -> (Test<'_>, Complex<'_>, Part<'_>) {
    let is_steep = or(w.re.abs(), w.re.like(0.0)).lt(w.im.abs());
    let w = choose(is_steep, w.over_i(), w);
    let zero = w.im.like(0.0).copysign(w.im) * side(w.re);
    (is_steep, w, is_zero(w.im).select(zero, is_infinite(w.re).select(zero, w.im / w.re)))
}

pub(super) fn div<'b>(z: Complex<'b>, w: Complex<'b>) -> Complex<'b> {
    let size = z.re.abs() + z.im.abs() + (w.re.abs() + w.im.abs());
    let room = is_infinite(size).select(size.like(0.5), size.like(1.0));
    let (is_steep, w, ratio) = turned(w);
    let [z, w] = [choose(is_steep, z.over_i(), z), w].map(|z| z.map(|part| part * room));
    let scale = w.re + w.im.chain(ratio);
    Complex { re: (z.re + z.im.chain(ratio)) / scale, im: (z.im - z.re.chain(ratio)) / scale }
}

pub(super) fn recip(z: Complex<'_>) -> Complex<'_> {
    let (is_steep, z, ratio) = turned(z);
    let larger = z.re.recip() / (1.0 + ratio * ratio);
    let smaller = is_zero(ratio).select(ratio * side(z.re), ratio * larger);
    let result = Complex { re: larger, im: -smaller };
    choose(is_steep, result.over_i(), result)
}

/// Finds the larger part first, which does not cancel, and the smaller by division.
pub(super) fn sqrt(z: Complex<'_>) -> Complex<'_> {
    let Complex { re: x, im: y } = z;
    let is_large = exceeds(x.abs() + y.abs(), 1.0);
    let factor = |large: f64, small: f64| is_large.select(x.like(large), x.like(small));
    let scaled = z.map(|part| part * factor(0.25, FAR));
    let larger = (0.5 * (scaled.re.abs() + scaled.abs())).sqrt() * factor(2.0, 1.0 / FAR.sqrt());
    let smaller = y.abs() / or_infinity(larger + larger);
    let [re, im] = [(smaller, larger), (larger, smaller)]
        .map(|(left, right)| is_infinite(y).select(y.abs(), is_below(x, 0.0).select(left, right)));
    Complex { re, im: im.copysign(y) }
}

/// The cosine of `angle`. At an infinite `x` any finite number serves for an undefined one.
fn cosine<'b>(x: Part<'b>, angle: Part<'b>) -> Part<'b> {
    or(angle.cos(), is_infinite(x).select(x.like(1.0), x.like(f64::NAN)))
}

/// `grow(x)` times the cosine and the sine of `angle`.
fn spiral<'b>(x: Part<'b>, angle: Part<'b>, grow: fn(Part<'b>) -> Part<'b>) -> Complex<'b> {
    let is_steep = exceeds(x, STEEP);
    let size = grow(is_steep.select(0.5 * x, x));
    let rest = is_steep.select(size, x.like(1.0));
    let im = is_zero(angle).select(angle, size.chain(angle.sin()) * rest);
    Complex { re: size * cosine(x, angle) * rest, im }
}

pub(super) fn exp(z: Complex<'_>) -> Complex<'_> {
    spiral(z.re, z.im, Part::exp)
}

pub(super) fn exp2(z: Complex<'_>) -> Complex<'_> {
    spiral(z.re, LN_2 * z.im, Part::exp2)
}

pub(super) fn exp_m1(z: Complex<'_>) -> Complex<'_> {
    let (Complex { re: x, im: y }, whole) = (z, exp(z));
    let near = x.exp_m1() * y.cos() - 2.0 * (0.5 * y).sin().abs2();
    Complex { re: is_below(x.abs(), 1.0).select(near, whole.re - 1.0), ..whole }
}

/// `ln |z|`, for a `z` that is not near the unit circle.
fn ln_abs(z: Complex<'_>) -> Part<'_> {
    let size = z.re.abs() + z.im.abs();
    let by_size = |large: f64, small: f64, otherwise: f64| {
        let [large, small, otherwise] = [large, small, otherwise].map(|value| size.like(value));
        exceeds(size, FAR).select(large, is_below(size, 1.0 / FAR).select(small, otherwise))
    };
    z.map(|part| part * by_size(0.5, FAR, 1.0)).abs().ln() + by_size(LN_2, -FAR.ln(), 0.0)
}

/// `ln z`, given also a `d` without rounding error for which `|1 + d| = |z|`.
fn logarithm<'b>(z: Complex<'b>, d: Complex<'b>) -> Complex<'b> {
    // |z|² − 1. The squares may cancel, so their rounding errors are added back.
    let [a, b] = [d.re, d.im].map(Part::abs2);
    let linear = d.re + d.re;
    let partial = linear + a;
    let errors = (a - (partial - linear)) + (mul_add(d.re, d.re, -a) + mul_add(d.im, d.im, -b));
    let excess = (partial + b) + errors;
    let re = is_below(excess.abs(), 0.5).select(0.5 * excess.ln_1p(), ln_abs(z));
    Complex { re, im: z.arg() }
}

pub(super) fn ln(z: Complex<'_>) -> Complex<'_> {
    let Complex { re: x, im: y } = z.map(Part::abs);
    logarithm(z, Complex { re: x.maximum(y) - 1.0, im: x.minimum(y) })
}

pub(super) fn ln_1p(z: Complex<'_>) -> Complex<'_> {
    logarithm(z + 1.0, z)
}

pub(super) fn sinh_cosh(Complex { re: x, im: y }: Complex<'_>) -> (Complex<'_>, Complex<'_>) {
    let is_steep = exceeds(x.abs(), STEEP);
    let near = is_steep.select(0.5 * x, x);
    let (odd, even, cos, sin) = (near.sinh(), near.cosh(), cosine(x, y), y.sin());
    let rest = is_steep.select(even + even, x.like(1.0));
    let sinh = Complex { re: odd.chain(cos) * rest, im: is_zero(y).select(y, even * sin * rest) };
    let im = is_zero(y).select(y * side(x), odd.chain(sin) * rest);
    (sinh, Complex { re: even * cos * rest, im })
}

/// What the quotients of hyperbolic functions of `x + iy` share. They are written in `e^−|x|`,
/// which cannot overflow, over a sum of squares, which vanishes only at their own poles.
pub(super) struct Tails<'b> {
    z: Complex<'b>,
    /// `e^−2|x|`, and 1 less that.
    decay: Part<'b>,
    rise: Part<'b>,
    turn: Complex<'b>,
    /// `4·decay·|cosh z|²`.
    divisor: Part<'b>,
}

impl<'b> Tails<'b> {
    pub fn of(z: Complex<'b>) -> Self {
        let Complex { re: x, im: y } = z;
        let (decay, rise) = ((-2.0 * x.abs()).exp(), -(-2.0 * x.abs()).exp_m1());
        let cos = cosine(x, y);
        let turn = Complex { re: cos, im: or(y.sin(), cos.copysign(y)) };
        Self { z, decay, rise, turn, divisor: rise.abs2() + 4.0 * decay * cos.abs2() }
    }

    pub fn tanh(&self) -> Complex<'b> {
        let Self { z: Complex { re: x, im: y }, decay, rise, turn, divisor } = *self;
        Complex {
            re: is_zero(x).select(x, (rise * (1.0 + decay) / divisor).copysign(x)),
            im: is_zero(y).select(y, 4.0 * turn.re * turn.im / divisor * decay),
        }
    }

    pub fn sech_squared(&self) -> Complex<'b> {
        let Self { z, decay, rise, turn, divisor } = *self;
        let root = Complex { re: (1.0 + decay) * turn.re, im: -rise.copysign(z.re) * turn.im };
        let root = root.map(|part| (part + part) / divisor);
        (root * root).map(|part| part * decay)
    }

    /// `(1 + tanh z) / 2`, without losing the left tail.
    pub fn sigmoid_of_twice(&self) -> Complex<'b> {
        let Self { z, decay, rise, turn, divisor } = *self;
        let crest = 2.0 * turn.re.abs2();
        let re = is_below(z.re, 0.0).select(decay * (crest - rise), rise + decay * crest);
        Complex { re: re / divisor, im: 0.5 * self.tanh().im }
    }
}

pub(super) fn asin_acos(z: Complex<'_>) -> (Complex<'_>, Complex<'_>) {
    let (Complex { re: x, im: y }, is_far) = (z, exceeds(z.abs(), FAR));
    let (a, b) = (sqrt(-z + 1.0), sqrt(z + 1.0));
    let height = is_far.select(ln_abs(z) + LN_2, (a.re * b.im - a.im * b.re).asinh()).copysign(y);
    let asin = x.atan2(is_far.select(y.abs(), (a * b).re));
    let acos = is_far.select(y.abs().atan2(x), 2.0 * a.re.atan2(b.re));
    let [asin, acos] =
        [(x, asin), (x.like(FRAC_PI_2), acos)].map(|(on, off)| is_zero(x).select(on, off));
    (Complex { re: asin, im: height }, Complex { re: acos, im: -height })
}

pub(super) fn atanh(z: Complex<'_>) -> Complex<'_> {
    let (x, y) = (z.re.abs(), z.im);
    let gap = (1.0 - x).hypot(y);
    let at_pole = 0.5 * (LN_2 - gap.ln());
    let re = is_below(gap, 1.0 / FAR).select(at_pole, 0.25 * (4.0 * x / gap / gap).ln_1p());
    let near = Complex { re, im: 0.5 * (y + y).atan2((1.0 - x) * (1.0 + x) - y * y) };
    let far = Complex { re: recip(z).re, im: y.eq(y).select(y.like(FRAC_PI_2).copysign(y), y) };
    let Complex { re, im } = choose(exceeds(z.abs(), FAR), far, near);
    Complex { re: is_zero(x).select(x, re).copysign(z.re), im }
}
