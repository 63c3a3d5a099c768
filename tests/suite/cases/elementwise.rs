//! Zeros against infinities, kinks, ties and tails.

use std::f64::consts::LN_2;

use dualcast::*;

use super::{assert_relative, check, derived};
use crate::common::{MODES, complex, vector};

const INF: f64 = f64::INFINITY;

fn single(x: f64) -> Array {
    vector([x]).cast(DType::F32)
}

/// A function of the elements of a vector, which reach one closure as separate inputs.
fn of_elements<const N: usize>(
    f: impl for<'t> Fn([Var<'t>; N]) -> Var<'t>,
) -> impl Fn(&Array) -> Array {
    move |x| broadcast(std::array::from_fn(|n| x.slice(n)).each_ref(), &f)
}

#[test]
fn an_infinite_slope_spoils_no_other_partial() {
    check(|x| x.slice(0) + x.slice(1).sqrt(), &vector([2.0, 0.0]), 2.0, &[1.0, INF]);
    check(of_elements(|[a, b]| a + b.sqrt()), &vector([2.0, 0.0]), 2.0, &[1.0, INF]);
}

#[test]
fn an_inner_slope_that_is_zero_at_run_time_wins() {
    check(|t| vector([0.0]).powf(t).sqrt(), &vector([3.0]), 0.0, &[0.0]);
    check(|x| x.relu().sqrt(), &vector([-1.0]), 0.0, &[0.0]);
}

#[test]
fn an_untaken_branch_may_overflow() {
    check(|x| x.gt(0.0).select(2.0 * x, x.exp()), &single(200.0), 400.0, &[2.0]);
}

#[test]
fn a_masked_element_may_divide_by_zero() {
    check(|x| (x / vector([0.0, 4.0])).slice(1), &vector([1.0, 2.0]), 0.5, &[0.0, 0.25]);
}

#[test]
fn abs_has_slope_zero_at_the_origin() {
    check(|x| x.abs(), &vector([0.0]), 0.0, &[0.0]);
    check(|z| z.abs(), &complex([(0.0, 0.0)], [1]), 0.0, &[0.0]);
    check(|z| z.arg(), &complex([(0.0, 0.0)], [1]), 0.0, &[0.0]);
}

#[test]
fn a_squared_norm_is_smooth_at_the_origin() {
    let origin = vector([0.0, 0.0]);
    check(|x| x.abs2(), &origin, 0.0, &[0.0, 0.0]);
    for mode in MODES {
        let slope = derived(mode, |x| x.abs2());
        check(|x| slope(x).slice(0), &origin, 0.0, &[2.0, 0.0]);
        check(|x| slope(x).slice(1), &origin, 0.0, &[0.0, 2.0]);
    }
}

#[test]
fn squares_do_not_underflow() {
    check(of_elements(|[a, b]| a.hypot(b)), &vector([3e-200, 4e-200]), 5e-200, &[0.6, 0.8]);
    let z = complex([(3e-25, 4e-25)], [1]).cast(DType::C64);
    check(|z| z.arg(), &z, 0.92729522, &[Complex64::new(-1.6e24, 1.2e24)]);
}

#[test]
fn the_power_rule_holds_at_zero_to_third_order() {
    let polynomial = |x: &Array| (vector([5.0, 3.0, 2.0]) * x.powf(vector([0.0, 1.0, 2.0]))).sum();
    let zero = vector([0.0]);
    check(polynomial, &zero, 5.0, &[3.0]);
    for mode in MODES {
        check(derived(mode, polynomial), &zero, 3.0, &[4.0]);
        check(derived(mode, derived(mode, polynomial)), &zero, 4.0, &[0.0]);
    }
}

#[test]
fn the_logarithm_in_an_exponents_slope_does_not_spread() -> Result<()> {
    check(of_elements(|[x, p]| x.powf(p)), &vector([0.0, 2.0]), 0.0, &[0.0, 0.0]);
    for mode in MODES {
        let at = (vector([-2.0]), vector([3.0]));
        let (y, (dx, _)) = mode.value_and_grad(|(x, p)| x.powf(p).sum(), &at)?;
        assert_relative(&y, &[-8.0], 1e-15);
        assert_relative(&dx, &[12.0], 1e-15);
    }
    Ok(())
}

#[test]
fn ties_split_the_slope_evenly() {
    check(|x| x.maximum(x), &vector([7.0]), 7.0, &[1.0]);
    check(|x| x.max(), &vector([2.0, 2.0, 1.0]), 2.0, &[0.5, 0.5, 0.0]);
}

#[test]
fn a_recomputed_operand_rounds_alike() {
    let (at, slopes) = (vector([1.0 / 3.0, 3.0, 0.5]), [3.0, 1.0 / 3.0, 1.0]);
    check(of_elements(|[a, b, c]| (a * b + c).maximum(0.1)), &at, 1.5, &slopes);
    // The pullback finds the largest element by equality with the forward pass's.
    let others = vector([1.0, 0.5]);
    check(|x| ((x.slice(0) * x.slice(1) + x.slice(2)) * &others).max(), &at, 1.5, &slopes);
}

#[test]
fn the_tail_of_the_sigmoid_does_not_cancel() {
    check(|x| x.sigmoid(), &single(20.0), 1.0, &[2.0611536e-9]);
}

#[test]
fn softplus_neither_overflows_nor_has_a_kink() {
    check(|x| x.softplus(), &single(120.0), 120.0, &[1.0]);
    check(|x| x.softplus(), &vector([0.0]), LN_2, &[0.5]);
    for mode in MODES {
        check(derived(mode, |x| x.softplus()), &vector([0.0]), 0.5, &[0.25]);
    }
}

#[test]
fn a_real_input_gets_a_real_gradient() {
    check(|x| (Complex64::new(2.0, 3.0) * x.cis()).re(), &vector([0.0]), 2.0, &[-3.0]);
    let by_exp = |x: &Array| (Complex64::new(2.0, 3.0) * (Complex64::I * x).exp()).re();
    check(by_exp, &vector([0.0]), 2.0, &[-3.0]);
}

#[test]
fn constants_keep_their_bits() -> Result<()> {
    let bits = |x: f32| if x.is_nan() { None } else { Some(x.to_bits()) };
    for c in [1.0 / 3.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, -0.0] {
        for mode in MODES {
            for by_closure in [false, true] {
                let f = |x: &Array| if by_closure { broadcast([x], |[x]| x * c) } else { x * c };
                let (y, slope) = mode.value_and_grad(f, &single(1.0).squeeze(0))?;
                assert_eq!(bits(y.item()?), bits(c), "{c} in {mode:?}");
                // Forward mode sums over the result's elements, and a sum of zeros is +0.
                let expected = if mode == Mode::Forward { c + 0.0 } else { c };
                assert_eq!(bits(slope.item()?), bits(expected), "the slope {c} in {mode:?}");
            }
        }
    }
    Ok(())
}
