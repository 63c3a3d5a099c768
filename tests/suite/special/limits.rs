//! The special functions at their poles, zeros and ends, and at high orders.

use std::f64::consts::{LN_2, PI};

use dualcast::DType::{F32, F64};
use dualcast::scalar::Scalar;
use dualcast::*;

use super::derivative;
use crate::common::{MODES, assert_close, complex, epsilon, vector};

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

#[test]
fn poles_zeros_and_ends_are_exact() {
    type Case = (fn(&Array) -> Array, &'static [(f64, f64)]);
    let cases: [Case; 16] = [
        (Array::lgamma, &[(1.0, 0.0), (2.0, 0.0), (0.0, INF), (-3.0, INF), (-1e38, INF)]),
        (Array::lgamma, &[(INF, INF), (-INF, INF)]),
        (Array::digamma, &[(0.0, -INF), (-0.0, INF), (-2.0, NAN), (INF, INF), (-INF, NAN)]),
        (|x| x.polygamma(1), &[(0.0, INF), (-0.0, INF), (-2.0, INF), (INF, 0.0), (-INF, NAN)]),
        (|x| x.polygamma(2), &[(0.0, -INF), (-0.0, INF), (-2.0, NAN), (INF, 0.0)]),
        (Array::erfinv, &[(0.0, 0.0), (1.0, INF), (-1.0, -INF), (1.5, NAN), (-INF, NAN)]),
        (Array::erfcx, &[(0.0, 1.0), (INF, 0.0), (-28.0, INF), (-INF, INF)]),
        (Array::ndtr, &[(0.0, 0.5), (INF, 1.0), (-INF, 0.0), (-50.0, 0.0)]),
        (Array::log_ndtr, &[(INF, 0.0), (-INF, -INF)]),
        (Array::ndtri, &[(0.5, 0.0), (0.0, -INF), (1.0, INF), (-0.5, NAN), (1.5, NAN)]),
        (Array::bessel_i0, &[(0.0, 1.0), (INF, INF), (-800.0, INF)]),
        (Array::bessel_i1, &[(0.0, 0.0), (INF, INF), (-800.0, -INF)]),
        (|x| x.bessel_i0e() + x.bessel_i1e(), &[(0.0, 1.0), (INF, 0.0), (-INF, 0.0)]),
        (Array::bessel_j0, &[(0.0, 1.0), (INF, 0.0), (-INF, 0.0)]),
        (Array::bessel_j1, &[(0.0, 0.0), (INF, 0.0), (-INF, 0.0)]),
        (Array::sinc, &[(0.0, 1.0), (1.0, 0.0), (-6.0, 0.0), (1e38, 0.0), (-INF, 0.0)]),
    ];
    for (case, (f, points)) in cases.into_iter().enumerate() {
        let (x, y): (Vec<f64>, Vec<f64>) = points.iter().copied().chain([(NAN, NAN)]).unzip();
        for dtype in [F32, F64] {
            println!("case {case} in {dtype}");
            assert_close(&f(&vector(&x).cast(dtype)), &y, 0.0);
        }
    }
}

#[test]
fn derivatives_at_zero_are_those_of_the_taylor_series() {
    let even = |k: i32| PI.powi(k) / f64::from(k + 1);
    type Case = (fn(&Array) -> Array, [f64; 6]);
    let cases: [Case; 5] = [
        (Array::sinc, [0.0, -even(2), 0.0, even(4), 0.0, -even(6)]),
        (Array::bessel_j0, [0.0, -0.5, 0.0, 0.375, 0.0, -0.3125]),
        (Array::bessel_j1, [0.5, 0.0, -0.375, 0.0, 0.3125, 0.0]),
        // `abs` has slope 0 at 0, so these are the derivatives of I₀ and I₁.
        (Array::bessel_i0e, [0.0, 0.5, 0.0, 0.375, 0.0, 0.3125]),
        (Array::bessel_i1e, [0.5, 0.0, 0.375, 0.0, 0.3125, 0.0]),
    ];
    for (f, expected) in cases {
        for (order, expected) in (1..).zip(expected) {
            assert_close(&derivative(order, &f, &vector([0.0])), [expected], 1e-15);
        }
    }
}

/// The references are mpmath's.
#[test]
fn high_orders_stay_accurate_and_in_range() {
    let near = |found: Array, expected: f64, ulps: f64| {
        let tolerance = ulps * epsilon(found.dtype().unwrap());
        assert_close(&(found.cast(F64) / expected), [1.0], tolerance / 2.0);
    };
    // The power of n + 1 magnifies each rounding that much.
    near(vector([300.0]).polygamma(255), 4.210542984549241e-130, 256.0);
    near(vector([40.0]).cast(F32).polygamma(60), -2.0171001213402938e-16, 61.0);
    near(vector([-2.25]).polygamma(20), 1.0700016187896298e31, 42.0);
    type Case = (fn(&Array) -> Array, f64, f64);
    let cases: [Case; 5] = [
        (Array::bessel_j0, 7.0, 0.18994732838496856),
        (Array::bessel_i0, 9.0, 702.1761200207861),
        (Array::bessel_i0e, 50.0, 1.908542585745731e-14),
        (Array::erfcx, 3.0, 7.174335259425289),
        (Array::sinc, 2.25, 61082.384282318766),
    ];
    for (f, x, expected) in cases {
        near(derivative(12, &f, &vector([x])), expected, 64.0);
    }
}

#[test]
fn polygamma_is_the_same_on_duals_and_in_broadcasts() {
    // ψ′(1) = ζ(2), ψ″(1) = −2ζ(3) and ψ‴(1) = 6ζ(4).
    let [first, second, third] = [PI * PI / 6.0, -2.0 * 1.2020569031595942, PI.powi(4) / 15.0];
    let y = Dual::new(1.0, [1.0]).polygamma(2);
    let plain = [Scalar::polygamma(1.0, 1), y.value, y.partials[0]];
    assert_close(&vector(plain), [first, second, third], 1e-15);
    let fused = broadcast([&vector([1.0])], |[x]| x.polygamma(1) + Var::from(1).polygamma(3));
    assert_close(&fused, [first + third], 1e-15);
    assert_close(&vector([1.0]).polygamma(0), [-0.5772156649015329], 1e-15);
}

#[test]
fn a_zero_weight_hides_its_logarithm() -> Result<()> {
    let at = (vector([0.0, 0.0, 0.0, 2.0, 2.0]), vector([0.0, 2.0, INF, 0.0, 1e-308]));
    assert_close(&at.0.xlogy(&at.1).slice(..4), [0.0, 0.0, 0.0, -INF], 0.0);
    assert_close(&vector([0.0]).xlogy(vector([-1.0, NAN])), [0.0, NAN], 0.0);
    for mode in MODES {
        let (by_x, by_y) = mode.grad(|(x, y)| x.xlogy(y).sum(), &at)?;
        assert_close(&by_x.slice(..4), [-INF, LN_2, INF, -INF], 1e-15);
        assert_close(&by_y, [0.0, 0.0, 0.0, INF, INF], 0.0);
        let slope = mode.grad(|p| p.xlogy(p).sum(), &vector([1e-310]))?;
        assert_close(&slope, [1e-310_f64.ln() + 1.0], 1e-15);
    }
    Ok(())
}

#[test]
fn logaddexp_neither_overflows_nor_kinks_at_ties() -> Result<()> {
    let at = (vector([1e3, -INF, INF, -INF, 0.0]), vector([1e3, -INF, INF, 2.0, -1e3]));
    assert_close(&at.0.logaddexp(&at.1), [1e3 + LN_2, -INF, INF, 2.0, 0.0], 1e-16);
    assert_close(&vector([NAN, 1.0]).logaddexp(vector([INF, NAN])), [NAN, NAN], 0.0);
    assert_close(&(vector([0.0]).logaddexp(-50.0) * 50_f64.exp()), [1.0], 1e-15);
    for mode in MODES {
        let (by_a, by_b) = mode.grad(|(a, b)| a.logaddexp(b).sum(), &at)?;
        assert_close(&by_a, [0.5, 0.5, 0.5, 0.0, 1.0], 0.0);
        assert_close(&by_b, [0.5, 0.5, 0.5, 1.0, 0.0], 0.0);
    }
    assert_close(&derivative(2, &|a| a.logaddexp(3.0), &vector([3.0])), [0.25], 0.0);
    Ok(())
}

#[test]
fn complex_arguments_are_refused_by_name() {
    let error = complex([(1.0, 1.0)], [1]).polygamma(1).dtype().unwrap_err();
    assert_eq!((error.kind(), error.operation()), (ErrorKind::Type, Some("polygamma")));
}
