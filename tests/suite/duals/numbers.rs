//! `Dual` as a number: its layout, operators and traits, and inside `Complex`.

use dualcast::scalar::{Mask, Scalar};
use dualcast::{Complex64, Dual, derivative};
use num_complex::Complex;
use num_traits::{Float, FloatConst, FromPrimitive, Num, One, Signed, ToPrimitive, Zero};

use super::assert_near;

fn parts(x: Dual<f64, 1>) -> [f64; 2] {
    bytemuck::cast(x)
}

fn variable(value: f64) -> Dual<f64, 1> {
    Dual::new(value, [1.0])
}

#[test]
fn duals_are_packed_value_first() {
    let duals = [Dual::new(1.0_f32, [2.0, 3.0]), Dual::new(4.0, [5.0, 6.0])];
    assert_eq!(bytemuck::cast_slice::<_, f32>(&duals), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
}

#[test]
fn plain_numbers_go_on_either_side() {
    let x = variable(4.0);
    let right = [x + 3.0, x - 3.0, x * 3.0, x / 2.0, x % 3.0];
    assert_eq!(right.map(parts), [[7.0, 1.0], [1.0, 1.0], [12.0, 3.0], [2.0, 0.5], [1.0, 1.0]]);
    let left = [9.0 + x, 9.0 - x, 9.0 * x, 8.0 / x, 9.0 % x];
    assert_eq!(left.map(parts), [[13.0, 1.0], [5.0, -1.0], [36.0, 9.0], [2.0, -0.5], [1.0, -2.0]]);
    let mut y = x;
    y *= x;
    y -= 1.0_f32;
    y /= &variable(2.0);
    assert_eq!(parts(y), [7.5, 0.25]);
}

#[test]
fn literals_take_the_duals_precision_without_annotations() {
    let x = Dual::new(1.0_f32, [1.0]);
    assert_eq!(((0.1 * x).abs() + (x * 0.1).abs()).partials, [0.2_f32]);
    assert_eq!(derivative(|x| (2.0 * x).sin() + (x * 3.0).exp(), 0.0), 5.0);
}

#[test]
fn comparisons_look_at_values_only() {
    let (a, b) = (variable(1.0), Dual::new(1.0, [-5.0]));
    assert!(a == b && a <= b && a >= b && a == 1.0 && a < 1.5);
    assert_eq!([a.lt(b), a.le(b), a.gt(b), a.ge(b)], [false, true, false, true]);
    assert_eq!([a.lt(2.0), a.le(0.0), a.gt(0.0), a.ge(2.0)], [true, false, true, false]);
    assert_eq!([a.eq(b), a.ne(b)], [true, false]);
    assert_eq!(a.partial_cmp(&Dual::nan()), None);
    assert!(Dual::new(1.0, [f64::NAN]).is_finite() && !variable(f64::INFINITY).is_finite());
}

#[test]
fn only_constants_are_identities() {
    assert!(Dual::<f64, 1>::constant(0.0).is_zero() && !variable(0.0).is_zero());
    assert!(Dual::<f64, 1>::constant(1.0).is_one() && !variable(1.0).is_one());
    assert!(!Dual::<_, 1>::constant(variable(0.0)).is_zero());
}

#[test]
fn max_and_min_ignore_nan_but_maximum_and_minimum_keep_it() {
    let (x, nan) = (variable(2.0), variable(f64::NAN));
    for y in [x.max(nan), nan.max(x), x.min(nan), nan.min(x)] {
        assert_eq!(parts(y), [2.0, 1.0]);
    }
    assert_eq!([x.max(x * x), x.min(x * x)].map(parts), [[4.0, 4.0], [2.0, 1.0]]);
    assert!(x.maximum(nan).is_nan() && nan.minimum(x).is_nan());
}

#[test]
fn the_rest_of_float_has_its_values_and_slopes() {
    let x = variable(-2.25);
    assert_eq!(parts(x.fract()), [-0.25, 1.0]);
    assert_eq!(parts(variable(-0.0).signum()), [-1.0, 0.0]);
    assert_eq!(parts(x.to_degrees()), [(-2.25_f64).to_degrees(), 1.0_f64.to_degrees()]);
    assert_eq!(parts(x.to_radians()), [(-2.25_f64).to_radians(), 1.0_f64.to_radians()]);
    assert_eq!([x.abs_sub(-x), (-x).abs_sub(x)].map(parts), [[0.0, 0.0], [4.5, -2.0]]);
    assert_eq!(parts(Signed::abs(&x)), [2.25, -1.0]);
    assert_eq!(<[_; 2]>::from(variable(0.0).sin_cos()).map(parts), [[0.0, 1.0], [1.0, 0.0]]);
    let slope = variable(8.0).log(Dual::constant(2.0)).partials[0];
    assert_near(slope, f64::LOG2_E() / 8.0, 1e-15, "log");
}

#[test]
fn mul_add_rounds_its_value_once() {
    let tiny = 2.0_f64.powi(-30);
    let y = variable(1.0 + tiny).mul_add(1.0 - tiny, variable(-1.0));
    assert_eq!(parts(y), [-tiny * tiny, 2.0 - tiny]);
}

#[test]
fn constants_and_conversions_are_those_of_the_precision() {
    type Narrow = Dual<Dual<f32, 1>, 2>;
    assert_eq!(Narrow::epsilon().value.value, f32::EPSILON);
    assert_eq!(Narrow::max_value().value.value, f32::MAX);
    assert_eq!(Narrow::PI().value.value, std::f32::consts::PI);
    assert_eq!(Dual::from_usize(7).map(parts), Some([7.0, 0.0]));
    assert_eq!(num_traits::cast(7_u8).map(parts), Some([7.0, 0.0]));
    assert_eq!(parts(Dual::from_str_radix("1.5", 10).unwrap()), [1.5, 0.0]);
    assert!(Narrow::from_str_radix("x", 10).is_err());
    assert_eq!((variable(2.5).to_f64(), variable(-2.5).to_usize()), (Some(2.5), None));
}

#[test]
fn a_dual_prints_with_the_formatters_options() {
    assert_eq!(format!("{:.1}", Dual::new(3.0, [1.0, 0.5])), "(3.0; 1.0, 0.5)");
    assert_eq!(format!("{:e}", variable(1500.0)), "(1.5e3; 1e0)");
}

#[test]
fn one_scalar_function_serves_floats_duals_and_entry_points() {
    fn f<S: Scalar>(x: S) -> S {
        (x.gt(0.0) & !x.is_nan()).select(x.mul_add(x, 1.0), 0.0)
    }
    assert_eq!([f(3.0), f(-3.0)], [10.0, 0.0]);
    assert_eq!(parts(f(variable(3.0))), [10.0, 6.0]);
    assert_eq!(derivative(|x| f(x), 3.0_f32), 6.0);
}

/// A holomorphic function's partials along the two axes are f′ and i·f′. The points on the axes
/// meet the special cases in `num_complex`.
#[test]
fn complex_duals_give_holomorphic_derivatives() {
    type Z = Complex<Dual<f64, 2>>;
    type Case = (&'static str, fn(Z) -> Z, fn(Complex64) -> Complex64);
    let cases: [Case; 7] = [
        ("exp", |z| z.exp(), |z| z.exp()),
        ("ln", |z| z.ln(), |z| z.inv()),
        ("sqrt", |z| z.sqrt(), |z| 0.5 / z.sqrt()),
        ("cbrt", |z| z.cbrt(), |z| z.cbrt() / (3.0 * z)),
        ("sin", |z| z.sin(), |z| z.cos()),
        (
            "quotient",
            |z| z.powu(3) / (z + Z::one()),
            |z| z * z * (2.0 * z + 3.0) / (z + 1.0).powu(2),
        ),
        ("powc", |z| z.powc(z), |z| z.powc(z) * (z.ln() + 1.0)),
    ];
    for (name, f, slope) in cases {
        for (re, im) in [(0.5, -1.25), (4.0, 0.0), (0.0, 2.0)] {
            let [x, y] = Dual::variables([re, im]);
            let (w, expected) = (f(Complex::new(x, y)), slope(Complex::new(re, im)));
            for (k, expected) in [expected, expected * Complex::i()].into_iter().enumerate() {
                let actual = Complex::new(w.re.partials[k], w.im.partials[k]);
                let error = (actual - expected).norm() / expected.norm();
                assert!(error < 1e-14, "{name} at ({re}, {im}): {actual} is not {expected}");
            }
        }
    }
}

#[test]
fn a_real_input_to_complex_code_gets_a_real_derivative() {
    fn f<T: Float>(x: T) -> T {
        (Complex::new(T::from(2).unwrap(), T::from(3).unwrap()) * Complex::cis(x)).re
    }
    assert_eq!(derivative(|x| f(x), 0.0), -3.0);
}
