//! Factorisations at ties, at singular matrices and at the ends of the range.

use dualcast::*;

use crate::common::{MODES, array, assert_close, complex, elements, epsilon, vector};

/// Checks a value and a gradient that are known to 12 digits, or to the type's own, in every mode.
#[track_caller]
fn check<T: Copy + Into<Complex64>>(
    f: impl Fn(&Array) -> Array,
    x: &Array,
    value: f64,
    slope: &[T],
) {
    let tolerance = (16.0 * epsilon(x.dtype().unwrap())).max(5e-12);
    for mode in MODES {
        let found = mode.value_and_grad(|x| f(x).sum(), x).unwrap();
        assert_close(&found.0, [value], tolerance);
        assert_close(&found.1, slope, tolerance);
    }
}

fn square(elements: [f64; 4]) -> Array {
    array(elements, [2, 2])
}

fn diagonal(elements: &[f64]) -> Array {
    vector(elements).diag_embed(0)
}

#[test]
fn cholesky_has_a_symmetric_gradient() {
    let slope = [5.0 / 36.0, 1.0 / 12.0, 1.0 / 12.0, 0.25];
    check(Array::cholesky, &square([9.0, 3.0, 3.0, 5.0]), 6.0, &slope);
}

#[test]
fn a_solve_with_a_cholesky_factor_has_slopes_in_both() {
    // B·Bᵀ for an upper B is L·Lᵀ with the order of the unknowns reversed. Only L's triangle is read.
    let solve = |b: &Array, y: &Array| b.flip(0).flip(1).cholesky_solve(y.flip(0));
    let (b, y) = (square([2.0, 1.0, 0.0, 1.0]), vector([1.0, 3.0]));
    check(|b| solve(b, &y), &b, 3.0, &[0.0, 0.5, 0.0, -6.5]);
    check(|y| solve(&b, y), &y, 3.0, &[0.0, 1.0]);
    check(
        |b| b.matmul(b.transpose()).cholesky().cholesky_solve(&y),
        &b,
        3.0,
        &[0.0, 0.5, 1.0, -6.5],
    );
}

#[test]
fn a_singular_member_of_a_batched_solve_is_not_finite() {
    let (a, b) = (array([2.0, 1.0, 0.0, 4.0, 2.0, 1.0, 0.0, 0.0], [2, 2, 2]), vector([3.0, 4.0]));
    assert_close(&a.solve_upper(&b), [1.0, 1.0, f64::NAN, f64::NAN], 0.0);
    check(|a| a.solve_upper(&b).slice(0), &a, 2.0, &[-0.5, -0.5, 0.0, -0.125, 0.0, 0.0, 0.0, 0.0]);
    check(|b| a.solve_upper(b).slice(0), &b, 2.0, &[0.5, 0.125]);
}

#[test]
fn qr_has_slopes_for_square_wide_and_complex_matrices() {
    check(|a| a.qr().1, &square([3.0, 1.0, 4.0, 2.0]), 7.6, &[0.888, -0.2, 0.584, 1.4]);
    let wide = array([3.0, 1.0, 2.0, 4.0, 2.0, -1.0], [2, 3]);
    check(|a| a.qr().1, &wide, 5.8, &[1.304, -0.2, -0.2, 0.272, 1.4, 1.4]);
    let slope = elements(&complex([(0.0, 0.5), (0.0, 0.0), (0.0, 0.0), (0.0, 0.0)], [4]));
    check(|a| a.qr().0.slice((0, 0)).im(), &diagonal(&[2.0, 3.0]).cast(DType::C128), 0.0, &slope);
}

#[test]
fn a_tie_among_other_eigenvalues_spares_a_simple_vector() {
    let product = |a: &Array| a.eigh().1.slice((0, 2)) * a.eigh().1.slice((2, 2));
    check(
        product,
        &diagonal(&[2.0, 2.0, 7.0]),
        0.0,
        &[0.0, 0.0, 0.1, 0.0, 0.0, 0.0, 0.1, 0.0, 0.0],
    );
}

#[test]
fn a_function_of_a_matrix_is_smooth_through_tied_eigenvalues() {
    let corner = |a: &Array| a.map_eigenvalues(Array::sqrt).slice((0, 1));
    for gap in [0.0, 1e-15, 1e-12] {
        check(corner, &diagonal(&[4.0, 4.0 + gap]), 0.0, &[0.0, 0.125, 0.125, 0.0]);
    }
}

/// `U·S·Vᵀ` and `3·U·Vᵀ` give the factors the same cotangents here, so no rule can tell their slopes.
#[test]
fn equal_singular_values_give_the_right_slope_or_nan() -> Result<()> {
    let a = diagonal(&[3.0, 3.0]);
    let polar = |a: &Array| a.svd().0.matmul(a.svd().2).slice((0, 1));
    let whole = |a: &Array| (a.svd().0 * a.svd().1).matmul(a.svd().2).slice((0, 1));
    for mode in MODES {
        let slopes = (mode.grad(whole, &a)?, mode.grad(polar, &a)?);
        let (slopes, right) =
            (ravel(&slopes)?.0.to_vec::<f64>()?, [0.0, 6.0, 0.0, 0.0, 0.0, 1.0, -1.0, 0.0]);
        let is_right = |(found, right): (f64, f64)| found.is_nan() || (found - right).abs() < 1e-15;
        assert!(slopes.iter().copied().zip(right.map(|x| x / 6.0)).all(is_right), "{slopes:?}");
    }
    Ok(())
}

fn leading_term(a: &Array) -> Array {
    let (u, s, vh) = a.svd();
    s.slice(0) * u.slice((0, 0)) * vh.slice((0, 1))
}

#[test]
fn zero_singular_values_that_are_not_used_do_no_harm() {
    let slope = [0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0];
    check(leading_term, &diagonal(&[5.0, 0.0, 0.0]), 0.0, &slope);
}

#[test]
fn singular_values_whose_squares_are_out_of_range_have_slopes() {
    for scale in [1e-25, 1e25] {
        let a = diagonal(&[2.0 * scale, scale]).cast(DType::F32);
        check(leading_term, &a, 0.0, &[0.0, 4.0 / 3.0, 2.0 / 3.0, 0.0]);
    }
}

#[test]
fn expm_is_right_for_stiff_oscillating_and_badly_scaled_matrices() {
    let decay = 0.367879441171;
    check(|a| a.expm().slice((1, 1)), &diagonal(&[-1e7, -1.0]), decay, &[0.0, 0.0, 0.0, decay]);

    let turn =
        |t: &Array| (t * square([0.0, -1.0, 1.0, 0.0]).cast(DType::F32)).expm().slice((0, 0));
    for mode in MODES {
        let (value, slope) = mode.value_and_grad(turn, &vector([120.0]).cast(DType::F32)).unwrap();
        // One rounding of t moves both by 4e-6.
        assert_close(
            &Array::stack(&[value, slope.sum()], 0),
            [0.814180970527, -0.580611184212],
            1e-5,
        );
    }

    let corner = |p: &Array| {
        p.take(0, Array::new([0, 1, 0, 2], [2, 2]).to(&crate::common::device()))
            .triu(0)
            .expm()
            .slice((0, 1))
    };
    let slope = [1.35335283237e14, 0.232544157935, 9.72088746982e13];
    check(corner, &vector([-1.0, 1e15, -2.0]), 2.32544157935e14, &slope);
}
