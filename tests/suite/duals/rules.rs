//! The rule table on duals: against mpmath where it is smooth, and by hand at kinks and extremes.

use std::f64::consts::LN_2;

use dualcast::scalar::{Mask, Number, Scalar, hessian};
use dualcast::{Dual, derivative, gradient};
use num_complex::Complex;

use super::assert_near;

const INF: f64 = f64::INFINITY;

type Second<T, const N: usize> = Dual<Dual<T, N>, N>;

/// Checks `f` against each row of the reference that has its name.
fn check<T: Number, const N: usize>(name: &str, f: fn([Second<T, N>; N]) -> Second<T, N>) {
    let wide = |x: T| x.to_f64().unwrap();
    let rows = include_str!("reference.txt").lines().filter_map(|line| line.split_once(' '));
    let rows: Vec<_> = rows.filter(|row| row.0 == name).collect();
    assert!(!rows.is_empty(), "reference.py has no entry for {name}");
    for (_, row) in rows {
        let numbers: Vec<f64> = row.split(' ').map(|word| word.parse().unwrap()).collect();
        let point = std::array::from_fn(|i| T::from_f64(numbers[i]).unwrap());
        let y = f(Dual::variables(Dual::variables(point)));
        let mut actual = vec![y.value.value];
        actual.extend(y.partials.map(|slope| slope.value));
        actual.extend(y.partials.iter().flat_map(|slope| slope.partials));
        assert_eq!(actual.len(), numbers.len() - N);
        for (index, (actual, &expected)) in actual.into_iter().zip(&numbers[N..]).enumerate() {
            let what = format!("{name} at {point:?}, entry {index}");
            assert_near(wide(actual), expected, 32.0 * wide(T::epsilon()), &what);
        }
    }
}

macro_rules! check_both_precisions {
    ($name:expr, $f:expr) => {
        check::<f32, _>($name, $f);
        check::<f64, _>($name, $f);
    };
}

#[test]
fn unary_functions_match_mpmath_to_second_order() {
    macro_rules! check_all {
        ($($(#[$doc:meta])* $variant:ident $method:ident,)*) => {$(
            check_both_precisions!(stringify!($method), |[x]| x.$method());
        )*};
    }
    dualcast::__unary_functions!(check_all);
    check_both_precisions!("neg", |[x]| -x);
}

#[test]
fn binary_functions_match_mpmath_to_second_order() {
    use std::ops::{Add, Div, Mul, Rem, Sub};
    macro_rules! check_all {
        ($($(#[$doc:meta])* $variant:ident $method:ident,)*) => {$(
            check_both_precisions!(stringify!($method), |[a, b]| a.$method(b));
        )*};
    }
    dualcast::__binary_functions!(check_all);
    check_all!(Add add, Sub sub, Mul mul, Div div, Rem rem,);
}

#[test]
fn an_infinite_slope_leaves_the_other_partials_alone() {
    assert_eq!(gradient(|x| x[0] + x[1].sqrt(), &[2.0, 0.0]), [1.0, INF]);
    assert_eq!(derivative(|x| x.sqrt(), -0.0), INF);
    assert_eq!(hessian(|x| x[0] + x[1].sqrt(), &[2.0, 0.0]), [[0.0, 0.0], [0.0, -INF]]);
}

#[test]
fn a_slope_that_is_zero_at_run_time_beats_infinity() {
    let t = Dual::new(3.0, [1.0]);
    let y = Dual::constant(0.0).powf(t).sqrt();
    assert_eq!((y.value, y.partials), (0.0, [0.0]));
    assert_eq!(derivative(|x| x.relu().sqrt(), -1.0), 0.0);
    assert_eq!(gradient(|x| (x[0] / 0.0) * 0.0 + x[1] / 4.0, &[1.0, 2.0]), [0.0, 0.25]);
}

#[test]
fn an_untaken_branch_may_overflow() {
    fn f<S: Scalar>(x: S) -> S {
        x.gt(0.0).select(x * 2.0, x.exp())
    }
    let y = f(Dual::new(200.0_f32, [1.0]));
    assert_eq!((y.value, y.partials), (400.0, [2.0]));
}

#[test]
fn kinks_at_the_origin_have_slope_zero() {
    assert_eq!(gradient(|x| x[0].abs() + x[1].relu(), &[0.0, 0.0]), [0.0, 0.0]);
    assert_eq!(gradient(|x| Complex::new(x[0], x[1]).norm(), &[0.0, 0.0]), [0.0, 0.0]);
    assert_eq!(gradient(|x| Complex::new(x[0], x[1]).arg(), &[0.0, 0.0]), [0.0, 0.0]);
}

#[test]
fn a_squared_norm_is_smooth_at_the_origin() {
    assert_eq!(gradient(|x| x[0].abs2() + x[1].abs2(), &[0.0, 0.0]), [0.0, 0.0]);
    assert_eq!(hessian(|x| x[0].abs2() + x[1].abs2(), &[0.0, 0.0]), [[2.0, 0.0], [0.0, 2.0]]);
}

#[test]
fn squares_do_not_underflow() {
    let slopes = gradient(|x| x[0].hypot(x[1]), &[3e-200, 4e-200]);
    assert_near(slopes[0], 0.6, 1e-15, "hypot");
    assert_near(slopes[1], 0.8, 1e-15, "hypot");
    let slopes = gradient(|x| Complex::new(x[0], x[1]).arg(), &[3e-25_f32, 4e-25]);
    assert_near(slopes[0].into(), -1.6e24, 1e-6, "arg");
    assert_near(slopes[1].into(), 1.2e24, 1e-6, "arg");
}

#[test]
fn powers_of_zero_have_every_derivative() {
    fn by_powf<S: Scalar>(x: S) -> S {
        x.powf(0.0) * 5.0 + x.powf(1.0) * 3.0 + x.powf(2.0) * 2.0
    }
    fn by_powi<S: Scalar>(x: S) -> S {
        x.powi(0) * 5.0 + x.powi(1) * 3.0 + x.powi(2) * 2.0
    }
    let [x] = Dual::variables(Dual::variables(Dual::variables([0.0])));
    for y in [by_powf(x), by_powi(x)] {
        assert_eq!(bytemuck::cast::<_, [f64; 8]>(y), [5.0, 3.0, 3.0, 4.0, 3.0, 4.0, 4.0, 0.0]);
    }
}

#[test]
fn the_logarithm_in_an_exponents_slope_does_not_spread() {
    assert_eq!(gradient(|x| x[0].powf(x[1]), &[0.0, 2.0]), [0.0, 0.0]);
    assert_eq!(gradient(|x| x[0].powf(x[1]), &[-2.0, 3.0])[0], 12.0);
}

#[test]
fn integer_powers_follow_the_power_rule() {
    for n in -9..=9 {
        let expected = f64::from(n) * (-1.5_f64).powi(n - 1);
        assert_near(derivative(|x| x.powi(n), -1.5), expected, 1e-14, "powi");
    }
    assert_near(derivative(|x| x.powi(-2), 1e-100), -2e300, 1e-14, "a steep powi");
    assert_eq!(derivative(|x| x.powi(i32::MIN), 1.0), f64::from(i32::MIN));
}

#[test]
fn ties_split_the_slope_evenly() {
    assert_eq!(derivative(|x| x.maximum(x), 2.0), 1.0);
    assert_eq!(gradient(|x| x[0].minimum(x[1]), &[2.0, 2.0]), [0.5, 0.5]);
    assert_eq!([-1.0, 0.5, 1.0].map(|x| derivative(|x| x.clamp(0.0, 1.0), x)), [0.0, 1.0, 0.5]);
    let slopes = gradient(|x| (x[0] * x[1] + x[2]).maximum(0.1), &[1.0 / 3.0, 3.0, 0.5]);
    assert_eq!(slopes, [3.0, 1.0 / 3.0, 1.0]);
}

#[test]
fn activations_are_right_at_zero_and_in_the_tails() {
    assert_near(derivative(|x| x.sigmoid(), 20.0_f32).into(), 2.0611536e-9, 1e-6, "sigmoid");
    let y = Dual::new(120.0_f32, [1.0]).softplus();
    assert_eq!((y.value, y.partials), (120.0, [1.0]));
    let [x] = Dual::variables(Dual::variables([0.0]));
    assert_eq!(bytemuck::cast::<_, [f64; 4]>(x.softplus()), [LN_2, 0.5, 0.5, 0.25]);
}

#[test]
fn a_product_with_zeros_has_first_and_second_derivatives() {
    assert_eq!(gradient(|x| x.iter().product(), &[3.0, 0.0, 5.0]), [0.0, 15.0, 0.0]);
    assert_eq!(hessian(|x| x.iter().product(), &[0.0, 0.0, 5.0])[0], [0.0, 5.0, 0.0]);
}
