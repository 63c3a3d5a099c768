//! A bad member gives NaN and spares the others. A bad shape is an error.

use dualcast::ErrorKind::{Argument, Shape};
use dualcast::*;

use super::{eye, positive};
use crate::checks::fails;
use crate::common::*;

type Operation = fn(&Array) -> Array;

/// Beside a sound matrix, `bad` gives only NaN, and changes neither its value nor its gradient.
#[track_caller]
fn assert_alone(f: Operation, bad: &Array) -> Result<()> {
    let sound = positive(bad.shape()?[0], DType::F64).slice(0);
    let both = Array::stack(&[bad.clone(), sound.clone()], 0);
    assert!(elements(&f(&both).slice(0)).iter().all(|z| z.is_nan()), "{}", f(&both));
    assert_alike(&f(&both).slice(1), &f(&sound), 1e-13);
    let alone = grad(|a| f(a).sin().sum(), &sound)?;
    let spared = grad(|a| f(a).slice(1).sin().sum(), &both)?;
    assert_alike(&spared, &Array::stack(&[alone.zeros_like(), alone.clone()], 0), 1e-12);
    let all = grad(|a| f(a).sum(), &both)?;
    assert!(all.slice(0).is_nan().any().item::<bool>()?, "{all}");
    assert!(all.slice(1).is_finite().all().item::<bool>()?, "{all}");
    Ok(())
}

#[test]
fn a_singular_member_gives_nan_alone() -> Result<()> {
    for len in [3, 9] {
        // The last row is the sum of the first two, but for rounding.
        let a = noise(1, [len, len], DType::F64);
        let dependent = a.set_slice(len - 1, a.slice(0) + a.slice(1));
        for bad in [&dependent, &a.zeros_like()] {
            assert_alone(Array::inv, bad)?;
            assert_alone(|a| a.solve(a.slice_axis(-1, ..1).ones_like()), bad)?;
            assert_close(&bad.det(), [0.0], 0.0);
            assert_close(&bad.slogdet().1, [f64::NEG_INFINITY], 0.0);
        }
        let gap = eye(len, DType::F64).set_slice((1, 1), 0.0);
        assert_alone(|a| a.solve_lower(a.ones_like()), &gap)?;
        assert_alone(|a| a.solve_upper(a.ones_like()), &gap)?;
        assert_alone(|a| a.cholesky_solve(a.ones_like()), &gap)?;
        assert_alone(Array::cholesky, &gap)?;
        assert_alone(Array::cholesky, &gap.set_slice((1, 1), -1.0))?;
    }
    Ok(())
}

#[test]
fn a_member_that_is_not_finite_gives_nan_alone() -> Result<()> {
    let all: [Operation; 12] = [
        |a| a.det().unsqueeze(-1),
        |a| a.slogdet().1.unsqueeze(-1),
        |a| a.solve_lower(a.ones_like()),
        |a| a.flip(-1).slice_axis(-2, 1..2).qr().1,
        Array::cholesky,
        Array::inv,
        |a| a.qr().0,
        |a| a.eigh().0,
        |a| a.svd().1,
        |a| a.map_eigenvalues(Array::sqrt),
        Array::pinv,
        Array::expm,
    ];
    for (len, bad) in [(2, f64::NAN), (2, f64::INFINITY), (8, f64::NAN), (8, f64::INFINITY)] {
        for (number, f) in all.into_iter().enumerate() {
            println!("operation {number} with {bad} among {len} rows");
            assert_alone(f, &eye(len, DType::F64).set_slice((1, 0), bad))?;
        }
    }
    Ok(())
}

#[test]
fn products_of_a_lower_rank_are_found_singular() -> Result<()> {
    for (len, dtype) in
        [3, 6, 7, 30].into_iter().flat_map(|len| super::FLOATS.map(|dtype| (len, dtype)))
    {
        let integers = |seed| (9.0 * noise(seed, [200, len, len - 1], dtype)).round_ties_even();
        let (b, c) = (integers(1), integers(2));
        for result in [b.matmul(c.adjoint()).inv(), b.matmul(b.adjoint()).cholesky()] {
            assert_eq!(
                result.slice((.., 0, 0)).is_finite().sum().item::<i64>()?,
                0,
                "{len} {dtype}"
            );
        }
    }
    Ok(())
}

#[test]
fn an_ill_conditioned_matrix_is_not_taken_for_a_singular_one() {
    for (len, dtype, smallest) in
        [(5, DType::F32, 1e-5_f64), (100, DType::F32, 1e-5), (100, DType::F64, 1e-13)]
    {
        let q = noise(1, [10, len, len], dtype).qr().0;
        let a = (&q * Array::linspace(0.0, smallest.ln(), len, dtype, &device()).exp())
            .matmul(q.adjoint());
        assert_alike(&a.slogdet().1, &(2.0 * a.cholesky().diagonal(0).ln().sum_axes(-1)), 1e-3);
        assert!(a.inv().is_finite().all().item::<bool>().unwrap());
    }
}

#[test]
fn a_badly_scaled_matrix_is_not_taken_for_a_singular_one() {
    for len in [3, 9] {
        let scales = vector(Vec::from_iter((0..len).map(|at| 1e-15_f64.powi(at as i32))));
        let a = positive(len, DType::F64).slice(0);
        let scaled = &a * &scales * scales.unsqueeze(1);
        assert_alike(&(scaled.cholesky() / scales.unsqueeze(1)), &a.cholesky(), 1e-14);
        assert_alike(&(scaled.inv() * &scales * scales.unsqueeze(1)), &a.inv(), 1e-13);
    }
}

#[test]
fn the_audit_names_the_cause() -> Result<()> {
    for len in [2, 8] {
        let ones = Array::ones([len, len], DType::F64, &device());
        let first =
            |f: Operation| audit(|a: &Array| f(a).sum(), &ones).map(|all| all[0].to_string());
        assert!(
            first(|a| a.cholesky())?.starts_with("cholesky: a matrix is not positive definite")
        );
        assert!(first(|a| a.inv())?.starts_with("inv: a matrix is singular"));
        let loss = |a: &Array| {
            (a.cholesky() + a.inv() + a.qr().0 + a.eigh().1 + a.svd().0 + a.expm()).sum()
        };
        let findings = audit(loss, &positive(len, DType::F64))?;
        assert!(findings.is_empty(), "{findings:#?}");
    }
    Ok(())
}

#[test]
fn wrong_shapes_are_named() {
    let (a, wide) = (positive(3, DType::F64), noise(1, [2, 3], DType::F64));
    fails(wide.cholesky(), Shape, "cholesky: square matrices, but got shape [2, 3]");
    fails(wide.det(), Shape, "det: square matrices");
    fails(wide.slogdet().1, Shape, "slogdet: square matrices");
    fails(wide.eigh().1, Shape, "eigh: square matrices");
    fails(wide.expm(), Shape, "expm: square matrices");
    fails(wide.slice(0).qr().0, Shape, "qr: shape [3]");
    fails(wide.slice(0).svd().2, Shape, "svd: shape [3]");
    fails(a.solve(&wide), Shape, "solve: of 3 rows, but got shape [2, 3]");
    fails(a.solve(1.0), Shape, "solve: of 3 rows, but got shape []");
    fails(a.solve(noise(1, [5, 3, 1], DType::F64)), Shape, "solve: [2] and [5] do not broadcast");
    fails(wide.lstsq(wide.slice(0)), Shape, "lstsq: of 2 rows");
    fails(a.map_eigenvalues(|x| x.sum()), Shape, "map_eigenvalues: made shape []");
    fails(a.matrix_norm(3.0), Argument, "matrix_norm: the order must be");
}
