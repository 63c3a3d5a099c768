//! Special functions near their poles, ends and removable singularities, and tiny gamma draws.

use dualcast::*;

use super::{assert_relative, check, derived};
use crate::common::{MODES, device, vector};

/// Checks a value and its slope, which are known to 12 digits, in every mode.
#[track_caller]
fn check_digits(f: fn(&Array) -> Array, x: f64, value: f64, slope: f64) {
    assert_relative(&f(&vector([x])), &[value], 5e-12);
    for mode in MODES {
        assert_relative(&derived(mode, f)(&vector([x])), &[slope], 5e-12);
    }
}

#[test]
fn digamma_is_accurate_beside_a_pole_and_not_finite_on_it() {
    let beside = vector([-3.0 + 0.5_f64.powi(20)]).cast(DType::F32);
    check(Array::digamma, &beside, -1048574.74388, &[1.09951162778e12]);
    check(Array::digamma, &vector([-4.0]).cast(DType::F32), f64::NAN, &[f64::INFINITY]);
}

#[test]
fn erfinv_keeps_tiny_arguments_and_grows_without_bound() {
    check_digits(Array::erfinv, 1e-25, 8.86226925453e-26, 0.886226925453);
    check_digits(Array::erfinv, 1.0 - 0.5_f64.powi(40), 5.05125408525, 1.06817285125e11);
    check(Array::erfinv, &vector([1.0]), f64::INFINITY, &[f64::INFINITY]);
}

#[test]
fn erfcx_has_no_gap_where_erfc_underflows() {
    check_digits(Array::erfcx, 26.625, 0.0211753045723, -7.94198622509e-4);
}

#[test]
fn bessel_functions_are_smooth_at_zero() {
    let zero = vector([0.0]);
    assert_relative(&zero.bessel_i0(), &[1.0], 0.0);
    assert_relative(&zero.bessel_i1(), &[0.0], 0.0);
    for mode in MODES {
        let orders = |f: fn(&Array) -> Array, expected: &[f64]| {
            let mut f: Box<dyn Fn(&Array) -> Array> = Box::new(f);
            for &expected in expected {
                f = Box::new(derived(mode, f));
                assert_relative(&f(&zero), &[expected], 0.0);
            }
        };
        orders(Array::bessel_i0, &[0.0, 0.5, 0.0, 0.375]);
        orders(Array::bessel_i1, &[0.5, 0.0, 0.375]);
    }
    check(Array::bessel_i0, &vector([1e-200]), 1.0, &[5e-201]);
}

/// The bounds are five standard errors. Both ln g and its slope deviate by about their own means.
#[test]
fn gamma_draws_of_a_small_shape_keep_their_logarithms_ratios_and_slopes() -> Result<()> {
    const DRAWS: usize = 1 << 14;
    let (key, a) = (Key::new(0), vector([0.002]).cast(DType::F32));
    let error = 5.0 / (DRAWS as f64).sqrt();
    for mode in MODES {
        let mean = |a: &Array| key.log_gamma(a, [DRAWS], DType::F32, &device()).mean();
        let (value, slope) = mode.value_and_grad(mean, &a)?;
        assert_relative(&value, &[-500.573930596], error);
        assert_relative(&slope, &[250001.640139], error);
    }

    let ratios = key.beta(&a, &a, [DRAWS], DType::F32, &device()).to_vec::<f32>()?;
    assert!(ratios.iter().all(|ratio| (0.0..=1.0).contains(ratio)));
    let middle = ratios.iter().filter(|&&ratio| 0.25 < ratio && ratio < 0.75).count() as f64;
    let expected = 0.00219072728 * DRAWS as f64;
    assert!((middle - expected).abs() < 5.0 * expected.sqrt(), "{middle} are in the middle");
    Ok(())
}

/// The slopes at given draws are checked beside their formula.
#[test]
fn a_gamma_draw_of_exactly_zero_has_a_finite_slope() -> Result<()> {
    let draw = |a: &Array| Key::new(0).gamma(a, [16], DType::F32, &device());
    let a = vector([0.002; 16]).cast(DType::F32);
    assert_eq!(draw(&a).min().item::<f32>()?, 0.0);
    for mode in MODES {
        let slopes = derived(mode, draw)(&a).to_vec::<f32>()?;
        assert!(slopes.iter().all(|slope| (0.0..f32::INFINITY).contains(slope)), "{slopes:?}");
    }
    Ok(())
}
