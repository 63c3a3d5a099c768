//! L-BFGS, on problems whose minima are known.

use dualcast::optim::{Lbfgs, Minimum, Stop};
use dualcast::*;

use super::assert_refused;
use crate::common::{assert_close, device, noise, vector};

fn minimize<M: Tree>(lbfgs: Lbfgs, loss: impl Fn(&M) -> Array, start: &M) -> Result<Minimum<M>> {
    lbfgs.minimize(|point| value_and_grad(&loss, point), start)
}

fn rosenbrock(x: &Array) -> Array {
    let (head, tail) = (x.slice(..-1), x.slice(1..));
    (100.0 * (tail - head.abs2()).abs2() + (1.0 - head).abs2()).sum()
}

#[test]
fn rosenbrocks_valley_takes_few_evaluations() -> Result<()> {
    let (compiled, mut evaluations) = (compile(|x| value_and_grad(rosenbrock, x)), 0);
    let counted = |x: &Array| {
        evaluations += 1;
        compiled.call(x)
    };
    let found = Lbfgs::default().minimize(counted, &vector([-1.2, 1.0].repeat(5)))?;
    assert_eq!(found.stop, Stop::Converged);
    assert_close(&found.point, [1.0; 10], 1e-6);
    // SciPy's L-BFGS-B takes 95 from this start, with the same history and tolerance.
    assert!(evaluations < 120, "{evaluations}");
    Ok(())
}

#[test]
fn a_step_meets_the_strong_wolfe_conditions() -> Result<()> {
    // The first trial is far too short for the one, and far too long for the other.
    for (steepness, start) in [(0.001, 300.0), (50.0, 0.01)] {
        let loss = |x: &Array| (steepness * x).cosh().sum();
        let probe = |x: &Array| -> Result<[f64; 3]> {
            let (value, slope) = value_and_grad(loss, x)?;
            Ok([x.item()?, value.item()?, slope.item()?])
        };
        let found = minimize(Lbfgs::default().iterations(1), loss, &vector([start]))?;
        let ([x0, f0, g0], [x1, f1, g1]) = (probe(&vector([start]))?, probe(&found.point)?);
        assert!(f1 <= f0 + 1e-4 * g0 * (x1 - x0) && g1.abs() <= 0.9 * g0.abs(), "{x0} to {x1}");
        assert_eq!((found.iterations, found.loss), (1, f1));
    }
    Ok(())
}

#[test]
fn a_tree_keeps_its_types_and_its_frozen_leaves() -> Result<()> {
    let start = (noise(1, [2], DType::C64), Array::scalar(5.0), Frozen(noise(2, [2], DType::F32)));
    let loss = |(z, a, Frozen(t)): &(Array, Array, Frozen<Array>)| {
        (z - t * Complex64::new(1.0, 2.0)).abs2().sum() + 7.0 * (a - 2.0).abs2()
    };
    let (z, a, Frozen(t)) = minimize(Lbfgs::default(), loss, &start)?.point;
    let targets = start.2.0.to_vec::<f64>()?;
    assert_close(&t, &targets, 0.0);
    assert_close(&z, Vec::from_iter(targets.iter().map(|&t| Complex64::new(t, 2.0 * t))), 1e-5);
    assert_close(&a, [2.0], 1e-5);
    assert_eq!((z.dtype()?, z.device()?), (DType::C64, device()));
    assert_eq!((a.device()?, (a * t).dtype()?), (Device::cpu(), DType::F32));
    Ok(())
}

#[test]
fn a_step_out_of_the_domain_is_shortened() -> Result<()> {
    let loss = |x: &Array| (100.0 * x - x.ln()).sum();
    assert_close(&minimize(Lbfgs::default(), loss, &vector([0.5]))?.point, [0.01], 1e-9);
    Ok(())
}

#[test]
fn it_says_why_it_stopped_short() -> Result<()> {
    let start = vector([-1.2, 1.0]);
    let found = minimize(Lbfgs::default().iterations(3), rosenbrock, &start)?;
    assert_eq!((found.stop, found.iterations), (Stop::Exhausted, 3));

    let uphill = |x: &Array| Ok((x.abs2().sum(), -x));
    let found = Lbfgs::default().minimize(uphill, &start)?;
    assert_eq!((found.stop, found.iterations), (Stop::Stalled, 0));
    assert_close(&found.point, [-1.2, 1.0], 0.0);
    Ok(())
}

#[test]
fn a_bad_start_is_refused_and_the_closures_error_passes_through() {
    let (lbfgs, start) = (Lbfgs::default(), vector([-1.0]));
    let error = minimize(lbfgs, |x| x.ln().sum(), &start).err();
    assert_refused(error, ErrorKind::Argument, "Lbfgs::minimize: the start must be finite");
    let error = minimize(lbfgs, |Frozen(x)| x.sum(), &Frozen(start.clone())).err();
    assert_refused(error, ErrorKind::Argument, "Lbfgs::minimize: there is nothing to train");
    let error = lbfgs.minimize(|_| Err(Error::user("cancelled")), &start).err();
    assert_refused(error, ErrorKind::User, "Lbfgs::minimize: cancelled");
}
