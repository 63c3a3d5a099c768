//! L-BFGS within bounds, and its ways of ending.

use std::ops::ControlFlow;

use dualcast::optim::{Lbfgs, Minimum, Stop};
use dualcast::*;

use super::{number, reference, refused};
use crate::common::*;

fn valley(x: &Array) -> Result<(Array, Array)> {
    value_and_grad(
        |x| 1.0 + 100.0 * (x.slice(1) - x.slice(0).abs2()).abs2() + (1.0 - x.slice(0)).abs2(),
        x,
    )
}

#[test]
fn a_deblurring_comes_as_far_as_scipys_in_150_steps() -> Result<()> {
    let (side, device) = (256, device());
    let column = Array::arange(side, DType::F64, &device) / side;
    let row = column.unsqueeze(1);
    let waves = (17.0 * &row + 9.0 * column.abs2()).sin() * (23.0 * row * column).cos();
    let frequencies =
        [Array::fftfreq, Array::rfftfreq].map(|f| f(side, 1.0, DType::F64, &device).abs2());
    let spread = (-123.0 * (frequencies[0].unsqueeze(1) + &frequencies[1])).exp();
    let blur = |x: &Array| (x.rfft([0, 1]) * &spread).irfft(side, [0, 1]);
    let grain = (0.75 * Array::arange(side * side, DType::F64, &device).abs2()).sin();
    let seen = blur(&(0.5 + 1.5 * waves).clamp(0.0, 1.0)) + 0.01 * grain.reshape([side, side]);
    eval(&seen)?;

    let loss = compile(|x: &Array| value_and_grad(|x| 0.5 * (blur(x) - &seen).abs2().sum(), x));
    let (start, [scipy], mut count) = (seen.full_like(0.5), reference("deblur"), 0.0);
    assert_alike(&loss.call(&start)?.0, &scipy.slice(0), 1e-12);
    let counted = |x: &Array| {
        count += 1.0;
        loss.call(x)
    };
    let found = Lbfgs::default()
        .iterations(150)
        .bounds(&number(0.0), &number(1.0))
        .minimize(counted, &start)?;
    let scipy = scipy.to_vec::<f64>()?;
    println!("{} in {count} evaluations; SciPy {} in {}", found.loss, scipy[1], scipy[2]);
    assert!(found.loss <= 1.001 * scipy[1] && count <= 1.1 * scipy[2]);
    assert_alike(&found.point, &found.point.clamp(0.0, 1.0), 0.0);
    Ok(())
}

#[test]
fn a_minimum_on_a_bound_has_converged() -> Result<()> {
    let (lower, upper) = (number(f64::NEG_INFINITY), vector([0.5, f64::INFINITY]));
    for start in [[-1.2, 1.0], [3.0, -3.0]] {
        let found = Lbfgs::default().bounds(&lower, &upper).minimize(valley, &vector(start))?;
        assert_eq!(found.stop, Stop::Converged);
        assert_close(&found.point, [0.5, 0.25], 1e-7);
    }
    let crossed = Lbfgs::default().bounds(&upper, &lower);
    refused(crossed.minimize(valley, &upper), ErrorKind::Argument, "leave it no room");
    Ok(())
}

#[test]
fn a_loss_tolerance_or_a_callback_ends_it_early() -> Result<()> {
    let (start, mut losses) = (vector([-1.2, 1.0]), Vec::new());
    let record = |now: &Minimum<Array>| {
        losses.push(now.loss);
        ControlFlow::Continue(())
    };
    let found = Lbfgs::default().loss_tolerance(1e-4).callback(record).minimize(valley, &start)?;
    let is_small: Vec<bool> =
        losses.windows(2).map(|pair| pair[0] - pair[1] <= 1e-4 * pair[1]).collect();
    assert_eq!((found.stop, found.iterations), (Stop::Converged, losses.len()));
    assert_eq!(is_small.iter().position(|&is| is), Some(is_small.len() - 1));

    let third = |now: &Minimum<Array>| {
        if now.iterations == 3 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let found = Lbfgs::default().callback(third).minimize(valley, &start)?;
    assert_eq!((found.stop, found.loss), (Stop::Interrupted, losses[2]));
    Ok(())
}

#[test]
fn an_optimum_to_rounding_has_converged_but_a_kink_has_not() -> Result<()> {
    for dtype in [DType::F64, DType::F32] {
        let x = 3.0 * noise(1, [60], dtype);
        let y = x.sin() + 0.3 * noise(2, [60], dtype);
        let surprise = |p: &Array| {
            let near = (p.slice(0) - p.slice(1).exp() * (x.unsqueeze(1) - &x).abs2()).exp();
            let factor = (near + (p.slice(2).exp() * x.ones_like()).diag_embed(0)).cholesky();
            0.5 * factor.solve_lower(&y).abs2().sum() + factor.diagonal(0).ln().sum()
        };
        let (exact, start) = (Lbfgs::default().tolerance(0.0), vector([0.0; 3]).cast(dtype));
        let found = exact.minimize(|p| value_and_grad(surprise, p), &start)?;
        assert_eq!(found.stop, Stop::Converged);
        assert_close(&grad(surprise, &found.point)?, [0.0; 3], 100.0 * epsilon(dtype).sqrt());
    }
    let crease =
        |x: &Array| 1.0 + (x.slice(0) - 1.1 * x.slice(1)).abs() + 0.1 * (x.slice(0) - 0.3).abs();
    let found = Lbfgs::default().minimize(|x| value_and_grad(crease, x), &vector([1.0, 2.0]))?;
    assert_eq!(found.stop, Stop::Stalled);
    Ok(())
}

#[test]
fn a_narrow_valley_that_rounding_hides_is_no_minimum() -> Result<()> {
    let x = Array::linspace(0.0, 4.0, 40, DType::F32, &device());
    let steep = |p: &Array| {
        (1e4 * (p.slice(0) - 0.3)).abs2()
            + (1e4 * p.slice(0) - 3001.0).abs2()
            + (p.slice(1) - 5.0).abs2()
    };
    let years =
        |p: &Array| (p.slice(0) * (10.0 * &x + 1980.0) + p.slice(1) - 2.0 * &x).abs2().mean();
    for (loss, least) in [(&steep as &dyn Fn(&Array) -> Array, 0.5), (&years, 0.0)] {
        let found =
            Lbfgs::default().minimize(|p| value_and_grad(loss, p), &x.slice(..2).zeros_like())?;
        assert!(found.stop != Stop::Converged || found.loss < least + 0.01, "{found:?}");
    }
    Ok(())
}
