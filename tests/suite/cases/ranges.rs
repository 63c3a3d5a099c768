//! Results that are representable, though a plain formula overflows or loses a tail on the way.

use std::f64::consts::FRAC_PI_2;

use dualcast::*;

use super::{assert_relative, check, derived};
use crate::common::*;

const INF: f64 = f64::INFINITY;

fn single(elements: impl AsRef<[f64]>) -> Array {
    vector(elements).cast(DType::F32)
}

/// The largest number of each precision, with a function that makes vectors of it.
fn ranges() -> [(f64, impl Fn(&[f64]) -> Array); 2] {
    let all = [(f32::MAX.into(), DType::F32), (f64::MAX, DType::F64)];
    all.map(|(most, dtype)| (most, move |x: &[f64]| vector(x).cast(dtype)))
}

#[test]
fn tan_has_its_slopes_where_its_real_parts_have_poles() {
    for mode in MODES {
        let first = derived(mode, |z| z.tan().re());
        let second = derived(mode, |z| first(z).re());
        let z = complex([(FRAC_PI_2, 1.0)], [1]);
        assert_close(&first(&z), [-0.724_061_660_966_310_6], 1e-14);
        assert_close(&second(&z), [Complex64::new(0.0, 1.901_437_019_452_039)], 1e-6);

        let found = second(&complex([(4.7123, -5.26886)], [1]).cast(DType::C64));
        assert_relative(&found.re(), &[-3.8e-8], 0.02);
        assert_relative(&found.im(), &[-2.1e-4], 0.02);
    }
}

#[test]
fn complex_values_keep_small_parts_and_overflow_late() {
    let narrow = |re, im| complex([(re, im)], [1]).cast(DType::C64);
    assert_relative(&narrow(9.0, 1.0).tanh().im(), &[2.77e-8], 1e-3);
    assert_relative(&narrow(89.0, 0.75).exp(), &[Complex64::new(3.2850e38, 3.0603e38)], 1e-4);
    assert_relative(&narrow(1.0, INF).sqrt(), &[Complex64::new(INF, INF)], 0.0);
    assert_relative(&narrow(INF, INF).tanh(), &[1.0], 0.0);
    assert_relative(&(narrow(3e38, 3e38) / narrow(3e38, -3e38)), &[Complex64::I], 1e-7);
    assert_relative(&(narrow(1.0, 2.0) / narrow(INF, -INF)), &[0.0], 0.0);
}

#[test]
fn zero_to_the_zero_has_no_slope_in_its_exponent() {
    check(|p| vector([0.0, 0.0, 0.0]).powf(p), &vector([0.0, 2.0, -1.0]), INF, &[0.0, 0.0, -INF]);
    check(|p| complex([(0.0, 0.0)], [1]).powf(p).re(), &complex([(0.0, 0.0)], [1]), 1.0, &[0.0]);
    assert_eq!(derivative(|p| (p * 0.0).powf(p), 0.0), 0.0);
}

#[test]
fn a_complex_power_has_every_derivative_at_zero() {
    for mode in MODES {
        let first = derived(mode, |z| z.powf(Complex64::new(3.0, 0.0)).re());
        let second = derived(mode, |z| first(z).re());
        let z = complex([(0.0, 0.0)], [1]);
        assert_relative(&second(&z), &[0.0], 0.0);
        assert_relative(&derived(mode, |z| second(z).re())(&z), &[6.0], 0.0);
    }
}

#[test]
fn means_and_spreads_overflow_only_if_their_results_do() {
    check(Array::var, &single([1.5e19, -1.5e19]), 2.25e38, &[1.5e19, -1.5e19]);
    for (most, array) in ranges() {
        let (big, root) = (0.75 * most, most.sqrt());
        check(Array::mean, &array(&[big; 4]), big, &[0.25; 4]);
        check(Array::mean, &array(&[big, big, -big, -big]), 0.0, &[0.25; 4]);
        let slopes = [0.75 * root, -0.25 * root, -0.25 * root, -0.25 * root];
        let lopsided = array(&[2.0 * root, 0.0, 0.0, 0.0]);
        check(Array::var, &lopsided, big, &slopes);
        assert_relative(&(0.75 * &lopsided).sample_var(), &[0.5625 * most], 1e-6);
        assert_relative(&array(&[big, -big, -big, -big]).std(), &[0.75_f64.sqrt() * big], 1e-6);
        let loss = |x: &Array| nn::mean_squared_error(x, &x.zeros_like());
        let slopes = [0.75 * root, 0.0, 0.0, 0.0];
        check(loss, &array(&[1.5 * root, 0.0, 0.0, 0.0]), 0.5625 * most, &slopes);

        let logits = array(&[big, 0.0, big, 0.0]).reshape([2, 2]);
        let classes = Array::new([1, 1], [2]).to(&device());
        assert_relative(&nn::logit_cross_entropy(&logits, &classes), &[big], 1e-6);
    }
}

#[test]
fn a_mean_of_tiny_numbers_keeps_its_digits() {
    let tiny = f64::from(1.234_567_8e-38_f32);
    assert_relative(&single([tiny; 1024]).mean(), &[tiny], 1e-6);
}

#[test]
fn a_product_overflows_only_if_its_result_does() {
    for (most, array) in ranges() {
        let big = (0.75 * most.log2()).round().exp2();
        let small = big.recip();
        let slopes = [3.0 * small, 3.0 * small, 3.0 * big, 3.0 * big, 1.0];
        check(Array::prod, &array(&[big, big, small, small, 3.0]), 3.0, &slopes);
        check(Array::prod, &array(&[small, small, 1.0]), 0.0, &[small, small, 0.0]);
        check(Array::prod, &array(&[small, small, big, big]), 1.0, &[big, big, small, small]);
        let (root, slope) = (small.sqrt(), big * big.sqrt());
        let slopes = [1.0, 1.0, slope, slope].map(|slope| if slope > most { INF } else { slope });
        check(Array::prod, &array(&[big, big, root, root]), big, &slopes);
        check(Array::prod, &array(&[big, big, 0.0, small]), 0.0, &[0.0, 0.0, big, 0.0]);
        assert_relative(&array(&[small, small, INF]).prod(), &[INF], 0.0);
        assert_relative(&array(&[big, big, 0.0]).prod(), &[0.0], 0.0);
        assert_relative(&array(&[big, -big, 2.0]).prod(), &[-INF], 0.0);
        let turned = array(&[big, big, small, small]) * Complex64::I;
        assert_relative(&turned.prod(), &[1.0], 0.0);
    }
}

#[test]
fn sums_of_exponentials_keep_their_tails() {
    let tail = (-20.0_f64).exp();
    let class = Array::scalar(0).to(&device());
    let logits = single([20.0, 0.0]);
    check(|x| nn::logit_cross_entropy(x, &class), &logits, tail, &[-tail, tail]);
    check(|x| nn::logit_cross_entropy(x, &single([1.0, 0.0])), &logits, tail, &[-tail, tail]);
    check(|x| x.log_softmax(0).slice(0), &logits, -tail, &[tail, -tail]);
    check(|x| x.softmax(0).slice(0), &logits, 1.0, &[tail, -tail]);
    check(Array::logsumexp, &single([0.0, -20.0]), tail, &[1.0, tail]);
    check(|x| nn::logit_cross_entropy(x, &class), &single([0.0, 20.0]), 20.0, &[-1.0, 1.0]);
    check(|x| nn::logit_cross_entropy(x, &class), &single([-INF, 20.0]), INF, &[-1.0, 1.0]);
    for mode in MODES {
        let curvature = mode.hessian(Array::logsumexp, &logits).unwrap();
        assert_relative(&curvature, &[tail, -tail, -tail, tail], 1e-6);
    }
    let soft = single([1.0, 1e-9]);
    let slopes = [1e-9 - tail, tail - 1e-9];
    check(|x| nn::logit_cross_entropy(x, &soft), &logits, tail + 2e-8, &slopes);
    let tied = single([3.0, 3.0, -INF]);
    check(|x| nn::logit_cross_entropy(x, &class), &tied, 2.0_f64.ln(), &[-0.5, 0.5, 0.0]);
    check(|x| x.softmax(0).slice(0), &tied, 0.5, &[0.25, -0.25, 0.0]);
    check(|x| x.log_softmax(0).slice(0), &tied, -(2.0_f64.ln()), &[0.5, -0.5, 0.0]);
}

#[test]
fn a_nan_logit_is_the_class_that_is_drawn() {
    for logits in [[-INF, 0.1, f64::NAN, 0.2], [INF, 0.1, f64::NAN, 0.2]] {
        assert_eq!(Key::new(0).categorical(&vector(logits), 0).item::<i64>().unwrap(), 2);
    }
}

#[test]
fn an_infinite_norm_has_no_plausible_slope() {
    check(Array::norm, &vector([INF, 1.0]), INF, &[f64::NAN; 2]);
}
