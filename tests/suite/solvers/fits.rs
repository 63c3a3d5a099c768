//! Least squares: error bars, bounds, robust losses, batches and derivatives.

use dualcast::ErrorKind::{Argument, Structure};
use dualcast::optim::{LeastSquares, Robust};
use dualcast::solve::Outcome::*;
use dualcast::*;

use super::{number, refused};
use crate::common::*;

fn design() -> (Array, Array) {
    (noise(1, [30, 3], DType::F64) * vector([1.0, 1e3, 1e-3]), noise(2, [30], DType::F64))
}

fn peak(p: &Array, t: &Array) -> Array {
    p.slice(0) * (-((t - p.slice(1)) / p.slice(2)).abs2()).exp() + p.slice(3)
}

#[test]
fn a_linear_fit_has_the_textbook_point_and_covariance() -> Result<()> {
    let (a, b) = design();
    let fit = LeastSquares::default().minimize(|x| a.matmul(x) - &b, &vector([0.0; 3]))?;
    let variance = (a.matmul(a.lstsq(&b)) - &b).abs2().sum() / 27.0;
    let covariance = &variance * a.pinv().matmul(a.pinv().transpose());
    assert_alike(&fit.point, &a.lstsq(&b), 1e-9);
    assert_alike(&fit.variance, &variance, 1e-12);
    assert_alike(&(&fit.covariance / &covariance), &covariance.ones_like(), 1e-8);
    assert_alike(&fit.standard_errors, &covariance.diagonal(0).sqrt(), 1e-9);

    let twice = LeastSquares::default().minimize(|x| x.sum() - &b, &vector([0.0; 2]))?;
    assert_alike(&twice.point.sum(), &b.mean(), 1e-9);
    assert_close(&twice.standard_errors, [f64::NAN; 2], 0.0);
    Ok(())
}

#[test]
fn a_fit_is_differentiable_in_its_data_and_its_bounds() -> Result<()> {
    let t = Array::linspace(-2.0, 2.0, 9, DType::F64, &device());
    let truth = vector([2.0, 0.3, 0.8, 0.1]);
    let fitted = |(seen, most): &(Array, Array)| {
        let solver = LeastSquares::default().tolerance(1e-15).bounds(&number(-9.0), most);
        let fit = solver.minimize(|p| peak(p, &t) - seen, &vector([1.0, 0.0, 1.0, 0.0]))?;
        Ok((fit.point, fit.loss, fit.standard_errors))
    };
    let inputs = (peak(&truth, &t) + 0.01 * noise(1, [9], DType::F64), number(1.99));
    assert_close(&fitted(&inputs)?.0.slice(0), [1.99], 0.0);
    // The step is long beside the error that a fit is left with.
    let (change, step) = ((noise(2, [9], DType::F64), number(0.7)), 1e-5);
    let moved = |by: f64| {
        Ok::<_, Error>(ravel(&fitted(&inputs.zip_leaves(&change, |x, dx| x + by * dx)?)?)?.0)
    };
    let expected = (moved(step)? - moved(-step)?) / (2.0 * step);
    assert_alike(&ravel(&jvp(fitted, &inputs, &change)?.1)?.0, &expected, 1e-5);
    assert_alike(
        &Mode::Reverse.jacobian(fitted, &inputs)?.matmul(ravel(&change)?.0),
        &expected,
        1e-5,
    );
    Ok(())
}

#[test]
fn a_bounded_fit_has_no_slope_but_against_its_bounds() -> Result<()> {
    for seed in 0..8 {
        let (a, b) = (noise(seed, [12, 8], DType::F64) + 1.0, noise(seed + 50, [12], DType::F64));
        let solver = LeastSquares::default().bounds(&number(-0.1), &number(0.2));
        let x = solver.minimize(|x| a.matmul(x.sinh()) - &b, &noise(seed, [8], DType::F64))?.point;
        let slope = grad(|x| (a.matmul(x.sinh()) - &b).abs2().sum(), &x)?;
        assert_alike(&(&x - slope).clamp(-0.1, 0.2), &x, 1e-4);
    }
    Ok(())
}

#[test]
fn a_robust_fit_is_the_minimum_of_its_own_loss() -> Result<()> {
    let seen = vector([1.0, 1.1, 0.9, 1.05, 0.95, 50.0]);
    let losses: [(_, fn(_) -> _); 3] = [
        (Robust::Huber(0.2), |z: Array| z.le(1.0).select(&z, 2.0 * z.sqrt() - 1.0)),
        (Robust::SoftL1(0.2), |z| 2.0 * ((1.0 + z).sqrt() - 1.0)),
        (Robust::Cauchy(0.2), |z| z.ln_1p()),
    ];
    for (robust, rho) in losses {
        let fit = LeastSquares::default().robust(robust).minimize(|x| x - &seen, &number(3.0))?;
        let (loss, slope) =
            value_and_grad(|x| 0.02 * rho((x - &seen).abs2() / 0.04).sum(), &fit.point)?;
        assert_alike(&fit.loss, &loss, 1e-14);
        assert_close(&slope, [0.0], 1e-4);
        assert_close(&fit.point, [1.0], 0.03);
    }
    Ok(())
}

#[test]
fn each_member_of_a_batch_has_its_own_fit_and_outcome() -> Result<()> {
    for (dtype, tolerance) in [(DType::F64, 1e-9), (DType::F32, 1e-4)] {
        let t = Array::linspace(-3.0, 3.0, 64, dtype, &device());
        let start = vector([1.0, 0.0, 1.0, 0.0]).cast(dtype);
        let truths = &start + 0.4 * noise(1, [200, 4], dtype);
        let seen = vmap(|p| peak(p, &t), &truths)?.set_slice((7, 3), f64::NAN);
        let fits =
            vmap(|seen| LeastSquares::default().minimize(|p| peak(p, &t) - seen, &start), &seen)?;
        let expected = Vec::from_iter((0..200).map(|at| if at == 7 { NotFinite } else { Solved }));
        assert_eq!(fits.status.outcomes()?, expected);
        assert_alike(&fits.point, &truths.set_slice(7, f64::NAN), tolerance);
    }
    Ok(())
}

#[test]
fn each_parameter_is_fitted_on_its_own_scale() -> Result<()> {
    for (dtype, height) in [(DType::F32, 1e-8), (DType::F64, 1e-20)] {
        let t = Array::linspace(0.0, 4.0, 40, dtype, &device());
        let residuals =
            |p: &Array| p.slice(0) * (-p.slice(1) * &t).exp() - height * (-0.7 * &t).exp();
        let fit = LeastSquares::default().minimize(residuals, &vector([1.0, 1.0]).cast(dtype))?;
        assert_close(&(fit.point / vector([height, 0.7])), [1.0; 2], 1e-5);
    }
    let (now, t) = (
        vector([0.0, 1.7e9, 0.0, 0.0]),
        Array::linspace(1.7e9, 1.7e9 + 4.0, 40, DType::F64, &device()),
    );
    let seen = peak(&(&now + vector([1.0, 2.0, 0.5, 0.0])), &t);
    let fit = LeastSquares::default()
        .minimize(|p| peak(p, &t) - &seen, &(&now + vector([0.5, 1.6, 1.0, 0.0])))?;
    assert_close(&(fit.point - now).abs(), [1.0, 2.0, 0.5, 0.0], 1e-5);
    Ok(())
}

#[test]
fn a_tree_of_weak_and_complex_numbers_is_fitted() -> Result<()> {
    let (z, target) = (noise(1, [5], DType::C64), Complex64::new(2.0, -1.0));
    let residuals =
        |(a, b, Frozen(c)): &(Array, Array, Frozen<Array>)| ((a - target) * &z, b.exp() - c);
    let start = (Array::scalar(Complex64::ONE), Array::scalar(0.0), Frozen(Array::scalar(3.0)));
    let (a, b, Frozen(c)) = LeastSquares::default().minimize(residuals, &start)?.point;
    assert_close(&Array::stack(&[a, b.exp() / c], 0), [target, Complex64::ONE], 1e-6);
    Ok(())
}

#[test]
fn a_fit_that_fails_is_nan_and_keeps_its_last_point() -> Result<()> {
    let (solver, one) = (LeastSquares::default(), number(1.0));
    let fit = solver.clone().max_evaluations(3).minimize(|x| (9.0 * x).exp(), &one)?;
    assert!(fit.status.outcomes()? == [Exhausted] && fit.best.item::<f64>()? < 1.0);
    assert_close(&Array::stack(&[fit.point, fit.loss, fit.standard_errors], 0), [f64::NAN; 3], 0.0);
    // The loss still falls at the edge of its domain, and at a cliff.
    let edge = solver.minimize(|x| x.gt(0.5).select(x, f64::NAN), &one)?;
    let cliff = solver.minimize(|x| x.gt(0.5).select(x, 9.0), &one)?;
    assert!(!(edge.status.succeeded() | cliff.status.succeeded()).item::<bool>()?);
    let crossed = |low: &Array| solver.clone().bounds(low, &one).minimize(Array::sin, &one);
    assert_eq!(vmap(crossed, &vector([0.5, 2.0]))?.status.outcomes()?, [Solved, Invalid]);
    Ok(())
}

#[test]
fn a_bad_argument_is_an_error() {
    let (solver, x) = (LeastSquares::default, vector([1.0, 2.0]));
    let crossed = solver().bounds(&x, &number(1.5));
    refused(crossed.minimize(Array::sin, &x), Argument, "number 1 leave it no room: 2 to 1.5");
    let pair = solver().bounds(&(x.clone(),), &(x.clone(),));
    refused(pair.minimize(Array::sin, &x), Structure, "the bounds have the leaves");
    refused(solver().tolerance(-1.0).minimize(Array::sin, &x), Argument, "relative tolerance");
    refused(solver().robust(Robust::Huber(0.0)).minimize(Array::sin, &x), Argument, "scale");
    refused(solver().minimize(|x| x.gt(0.0), &x), Argument, "nothing to fit");
}
