//! Derivatives against differences, and under every transform.

use dualcast::*;

use super::eye;
use crate::checks::assert_transforms;
use crate::common::*;

/// Matrices whose eigenvalues and singular values are well apart.
fn spread(rows: usize, columns: usize, dtype: DType) -> Array {
    let len = rows.max(columns);
    let steps = eye(len, dtype) * (1.0 + eye(len, DType::F64).slice(0).ones_like().cumsum(0));
    (steps.slice((..rows, ..columns)) + 0.3 * noise(1, [rows, columns], dtype)) / len as f64
}

fn check(shapes: &[[usize; 2]], f: impl Fn(&Array) -> Array + Send + Sync) -> Result<()> {
    for &[rows, columns] in shapes {
        // Differences of large complex matrices take long, and reach no other rule.
        let dtypes =
            if rows * columns > 30 { &[DType::F64][..] } else { &[DType::F64, DType::C128] };
        for &dtype in dtypes {
            println!("{rows} × {columns} {dtype}");
            assert_transforms(&f, &spread(rows, columns, dtype))?;
        }
    }
    Ok(())
}

const SQUARE: &[[usize; 2]] = &[[2, 2], [7, 7]];
const ANY: &[[usize; 2]] = &[[2, 2], [3, 2], [2, 3], [7, 2]];

fn joined(parts: &[Array]) -> Array {
    Array::concat(&Vec::from_iter(parts.iter().map(Array::flatten)), 0)
}

fn sides(a: &Array) -> Array {
    a.slice((.., ..2)).sin()
}

#[test]
fn cholesky_and_triangular_solves() -> Result<()> {
    check(SQUARE, Array::cholesky)?;
    check(SQUARE, |a| a.solve_lower(sides(a)) + a.solve_upper(sides(a)))?;
    check(SQUARE, |a| 0.1 * a.cholesky_solve(sides(a).slice((.., 0))))
}

#[test]
fn solves_and_determinants() -> Result<()> {
    check(SQUARE, |a| a.flip(0).solve(sides(a)))?;
    check(SQUARE, Array::inv)?;
    check(&[[1, 1], [3, 3], [5, 5]], |a| a.flip(0).det())?;
    check(SQUARE, |a| joined(&<[_; 2]>::from(a.flip(0).slogdet())))
}

#[test]
fn qr() -> Result<()> {
    check(ANY, |a| joined(&<[_; 2]>::from(a.qr())))
}

#[test]
fn eigenvalues_and_vectors() -> Result<()> {
    check(&[[3, 3]], |a| joined(&<[_; 2]>::from(a.eigh())))?;
    check(&[[3, 3]], |a| a.map_eigenvalues(|x| (x * a.slice((0, 1)).re()).exp() + x.sqrt()))
}

#[test]
fn a_function_of_a_matrix_has_its_slopes_where_rounding_parts_a_tie() -> Result<()> {
    type Function = fn(&Array) -> Array;
    let functions: [(Function, f64); 3] = [
        (|x| (-100.0 * x).exp(), -100.0 * (-30.0_f64).exp()),
        (|x| (x / 0.3).ln(), 1.0 / 0.3),
        (|x| x - 3.0 * x * x, -0.8),
    ];
    for ((f, slope), dtype) in
        functions.into_iter().flat_map(|f| [(f, DType::F64), (f, DType::F32)])
    {
        let q = noise(1, [20, 8, 8], dtype).qr().0;
        let (a, weights) = (0.3 * q.matmul(q.transpose()), super::positive(8, dtype).slice(0));
        let found = grad(|a| (a.map_eigenvalues(f) * &weights).sum(), &a)? / slope;
        assert_alike(&found, &weights.broadcast_to([20, 8, 8]), 500.0 * epsilon(dtype));
    }
    let (a, direction) =
        (vector([1.0, 1.0 + 1e-9]).diag_embed(0), array([1.0, 1.0, 1.0, 0.0], [2, 2]));
    let second = |f: fn(&Array) -> Array| {
        hvp(|a| f(&(0.5 * (a + a.transpose()))).slice((0, 1)), &a, &direction)
    };
    assert_alike(&second(|a| a.map_eigenvalues(Array::exp))?, &second(Array::expm)?, 1e-5);
    Ok(())
}

#[test]
fn singular_values_and_vectors() -> Result<()> {
    check(ANY, |a| joined(&<[_; 3]>::from(a.svd())))
}

#[test]
fn pseudo_inverses_and_least_squares() -> Result<()> {
    check(&ANY[1..3], Array::pinv)?;
    check(&ANY[1..3], |a| a.lstsq(sides(a)))?;
    // Its rank is 1 all around.
    check(&[[3, 2]], |a| a.slice((.., ..1)).matmul(a.slice(..1)).pinv() * 0.1)
}

#[test]
fn exponentials_powers_and_norms() -> Result<()> {
    check(&[[2, 2]], |a| (-3.0 * a).expm())?;
    check(&[[2, 2]], |a| a.matrix_power(-2) + a.matrix_power(3))?;
    check(&[[3, 2]], |a| joined(&[a.matrix_norm(2.0), a.matrix_norm(-1.0), a.vector_norm(3.0, 0)]))
}

#[test]
fn a_singular_determinants_slope_is_right_or_else_nan() -> Result<()> {
    assert_close(&grad(|a| a.det(), &eye(5, DType::F64).triu(1))?, [f64::NAN; 25], 0.0);
    for len in [2, 3, 4] {
        let scales = Vec::from_iter((0..len).map(|at| at as f64));
        let cofactor: f64 = scales[1..].iter().product();
        let expected = vector(&scales).eq(0.0).cast(DType::F64).diag_embed(0) * cofactor;
        assert_alike(&grad(|a| a.det(), &vector(&scales).diag_embed(0))?, &expected, 1e-14);
    }
    Ok(())
}

/// From this size on, the rule multiplies by blocks. `tr(L·Lᵀ·W)` is linear in the matrix.
#[test]
fn a_large_cholesky_factor_has_its_slopes() -> Result<()> {
    let (len, draw) = (1027, |seed| noise(seed, [1027, 1027], DType::F64));
    let a = draw(1) + Array::eye(len, DType::F64, &device()) * len;
    let weights = draw(2) + draw(2).transpose();
    let loss = |a: &Array| {
        let l = a.cholesky();
        (l.matmul(l.transpose()) * &weights).sum()
    };
    assert_alike(&grad(loss, &a)?, &weights, 1e-10);
    assert_alike(&jvp(loss, &a, &weights)?.1, &weights.abs2().sum(), 1e-10);
    Ok(())
}
