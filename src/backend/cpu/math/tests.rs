//! Measures every machine function, as kernels run it, against a more precise reference.

use bytemuck::Pod;

use super::Number;
use crate::backend::cpu::tests::{at_each_level, program, run, view};
use crate::dtype::Element;
use crate::plan::{Kernel, Sink, SinkKind, Source, Step};
use crate::scalar::builder::Builder;
use crate::scalar::program::Id;
use crate::scalar::real::Term;
use crate::scalar::table::{Binary, Unary, binary_functions, unary_functions};

macro_rules! unary_list {
    ($($(#[$doc:meta])* $variant:ident $method:ident,)*) => { [Unary::Neg, $(Unary::$variant),*] };
}
macro_rules! binary_list {
    ($($(#[$doc:meta])* $variant:ident $method:ident,)*) => {
        [
            Binary::Add, Binary::Sub, Binary::Mul, Binary::Div, Binary::Rem, Binary::Chain,
            $(Binary::$variant),*
        ]
    };
}

pub fn machine_functions() -> (Vec<Unary>, Vec<Binary>) {
    let unary = unary_functions!(unary_list).into_iter();
    let unary = unary.filter(|f| f.definition(Term(0.0)).is_none());
    let binary = binary_functions!(binary_list).into_iter();
    let binary = binary.filter(|f| f.definition(Term(0.0), Term(0.0)).is_none());
    (unary.collect(), binary.collect())
}

/// The values at which formulas change or fail, with both signs.
pub fn edges<T: Number>() -> Vec<T> {
    let (tiny, huge) = (T::min_positive_value(), T::max_value());
    let limits = [tiny * T::epsilon(), tiny, tiny.sqrt(), huge.sqrt(), huge, huge.ln(), tiny.ln()];
    let plain = [0.0, 0.5, 1.0, 2.0, 2.5, 3.0, 10.0, 1e5, 1e9, f64::INFINITY, f64::NAN].map(T::of);
    limits.into_iter().chain(plain).flat_map(|x| [x, -x]).collect()
}

/// Arguments of every size, most of them where the functions vary, and those nearest to the zeros
/// of the sine and cosine.
pub fn arguments<T: Number>(seed: i64) -> impl Iterator<Item = T> {
    let draw = move |index: i64| {
        let bits = crate::scalar::integer::Bitwise::Threefry.value(seed, index);
        let unit = bits as f64 / i64::MAX as f64;
        T::of(match bits >> 1 & 7 {
            0 => (unit * (T::BIAS + f64::from(T::FRACTION))).exp2().copysign((bits << 63) as f64),
            1 => unit * T::BIAS * 1.1,
            2 => unit * 30.0,
            3 => (unit * 60000.0).round() * std::f64::consts::FRAC_PI_2,
            4 => 1.0 + unit.powi(9),
            5 => unit * 4.0,
            _ => unit,
        })
    };
    (0..60_000).map(draw)
}

fn evaluate<T: Pod + Element>(
    [mut a, mut b]: [Vec<T>; 2],
    body: impl FnOnce(&Builder, &[Id]) -> Id,
) -> Vec<T> {
    let program = program(T::DTYPE, 2, |builder, x| vec![vec![body(builder, x)]]);
    let kernel = Kernel {
        dims: [a.len()][..].into(),
        reduced: [false][..].into(),
        sources: (0..program.inputs.len()).map(|slot| Source::Array(view(slot, 0, &[1]))).collect(),
        sinks: vec![Sink::new(view(0, 0, &[1]), SinkKind::Store)],
        program,
    };
    run(Step::Kernel(kernel), &mut [&mut a, &mut b]);
    a
}

fn wide<T: Number>(x: T) -> f64 {
    x.into()
}

/// How far `actual` is from `exact`. Infinities, NaN and the sign of zero must match.
fn ulps<T: Number>(actual: T, exact: f64) -> f64 {
    let rounded = T::of(exact);
    if !rounded.is_finite() || !actual.is_finite() || exact == 0.0 && actual == rounded {
        let is_same =
            wide(actual).to_bits() == wide(rounded).to_bits() || actual.is_nan() && exact.is_nan();
        return if is_same { 0.0 } else { f64::INFINITY };
    }
    let binade = f64::from_bits(exact.to_bits() & f64::INFINITY.to_bits());
    (wide(actual) - exact).abs() / (binade.max(wide(T::min_positive_value())) * wide(T::epsilon()))
}

/// The reference is the C library in `f64`. That is as good as exact for `f32`, and within about
/// one ulp for `f64`, where the bound is tighter by as much.
fn check<T: Number + Pod + Element>(bound: f64) {
    let edges = edges::<T>();
    let pairs = edges.iter().flat_map(|&a| edges.iter().map(move |&b| (a, b)));
    let (a, b): (Vec<T>, Vec<T>) = pairs.chain(arguments(1).zip(arguments(2))).unzip();
    let verify = |name: &str, actual: Vec<T>, exact: &dyn Fn(f64, f64) -> f64| {
        for ((a, b), y) in a.iter().zip(&b).zip(actual) {
            let (a, b) = (wide(*a), wide(*b));
            let error = ulps(y, exact(a, b));
            assert!(error <= bound, "{name}({a:e}, {b:e}) = {:e}: {error} ulp", wide(y));
        }
    };
    let (unary, binary) = machine_functions();
    for f in unary {
        let actual = evaluate([a.clone(), b.clone()], |builder, x| builder.unary(f, x[0]));
        verify(f.name(), actual, &|a, _| f.value(a));
    }
    for f in binary {
        let actual = evaluate([a.clone(), b.clone()], |builder, x| builder.binary(f, x[0], x[1]));
        verify(f.name(), actual, &|a, b| f.value(a, b));
    }
}

#[test]
fn single_precision_is_within_4_ulp() {
    at_each_level(|| check::<f32>(4.0));
}

#[test]
fn double_precision_is_within_3_ulp_of_the_c_library() {
    at_each_level(|| check::<f64>(3.0));
}

#[test]
fn round_arguments_give_round_results() {
    fn check<T: Number + std::fmt::Debug>() {
        let (zero, one) = (T::zero(), T::one());
        assert_eq!(
            [super::exp(zero), super::cos(zero), super::cosh(zero), super::erfc(zero)],
            [one; 4]
        );
        for n in 0..=10 {
            let [n, two, ten] = [n.into(), 2f64.powi(n), 10f64.powi(n)].map(T::of);
            assert_eq!([super::exp2(n), super::log2(two), super::log10(ten)], [two, n, n]);
        }
    }
    check::<f32>();
    check::<f64>();
    assert_eq!(super::pow(-3f32, 5.0), -243.0);
}

#[test]
fn the_inverse_hyperbolic_cosine_is_nan_below_one() {
    for x in [0.5, -1.0, -3.0, -234761.3, -1e10, f64::NEG_INFINITY] {
        assert!(Unary::Acosh.value(x).is_nan(), "{x}");
    }
}

/// The references are plain formulas in `f64`.
#[test]
fn defined_functions_keep_the_bounds_that_their_docs_state() {
    let x: Vec<f32> =
        edges::<f32>().into_iter().chain(arguments(3)).filter(|x| x.is_finite()).collect();
    let check = |f: Unary, tail: f64, exact: fn(f64) -> f64| {
        let actual = evaluate([x.clone(), x.clone()], |builder, x| builder.unary(f, x[0]));
        for (x, y) in x.iter().map(|&x| wide(x)).zip(actual) {
            // In the tail, a subnormal factor's rounding error is multiplied by x.
            let (error, bound) = (ulps(y, exact(x)), if x < tail { 4.0 - x } else { 4.0 });
            assert!(error <= bound, "{}({x}) = {y:e}: {error} ulp", f.name());
        }
    };
    check(Unary::Sigmoid, f64::MIN, |x| 1.0 / (1.0 + (-x).exp()));
    check(Unary::Softplus, f64::MIN, |x| if x > 100.0 { x } else { x.exp().ln_1p() });
    check(Unary::Swish, -87.0, |x| x / (1.0 + (-x).exp()));
    check(Unary::Gelu, -12.9, |x| 0.5 * x * libm::erfc(-x / 2f64.sqrt()));
}

/// The references are mpmath's.
#[test]
fn gelu_is_accurate_far_into_its_tail_in_double_precision() {
    let cases = [
        (-1.3, -0.12584062996129342),
        (-4.7, -6.113795033411221e-06),
        (-12.6, -1.330210423191696e-35),
        (-25.3, -4.0407012795127655e-140),
        (-37.1, -5.2114813950124085e-300),
    ];
    let x: Vec<f64> = cases.iter().map(|case| case.0).collect();
    let actual = evaluate([x.clone(), x], |builder, x| builder.unary(Unary::Gelu, x[0]));
    for ((x, exact), y) in cases.into_iter().zip(actual) {
        assert!(ulps(y, exact) <= 4.0 && ulps(Unary::Gelu.value(x), exact) <= 4.0, "{x}: {y:e}");
    }
}
