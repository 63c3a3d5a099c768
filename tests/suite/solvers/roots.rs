//! Roots, fixed points, and users' own solvers.

use dualcast::ErrorKind::{Argument, Unsolved};
use dualcast::solve::Outcome::*;
use dualcast::solve::{Linear, Root, implicit};
use dualcast::*;

use super::{check, number, refused};
use crate::common::*;

fn methods() -> [Root; 2] {
    [Root::default(), Root::default().linear(Linear::gmres())]
}

fn cubic(p: &Array, y: &Array) -> Array {
    p.slice(0) * y.powi(3) + y - p.slice(1)
}

#[test]
fn a_root_has_two_derivatives_however_it_was_found() -> Result<()> {
    let own = |p: &Array| {
        let bisect = Opaque::new(
            |p: &Array| p.slice(0),
            |p: &Array| {
                let [a, c] = p.to_vec::<f64>()?[..] else { unreachable!() };
                let step = |y: f64, k| y - (a * y.powi(3) + y - c).signum() * 0.5_f64.powi(k);
                Ok(Array::scalar((-2..56).fold(0.0, step)))
            },
        );
        implicit(|y| cubic(p, y), &bisect.call(p)?)
    };
    let [dense, iterative] =
        methods().map(|root| move |p: &Array| root.solve(|y| cubic(p, y), &number(0.0)));
    let fixed = |p: &Array| {
        Root::default()
            .tolerances(1e-14, 1e-14)
            .fixed_point(|y| y - 0.1 * cubic(p, y), &number(0.0))
    };
    for root in [&own as &(dyn Fn(&Array) -> Result<Array> + Sync), &dense, &iterative, &fixed] {
        check(root, &[2.0, 3.0], 1.0, &[-1.0 / 7.0, 1.0 / 7.0], 1e-13);
        for mode in MODES {
            let second = mode.grad(|p| Ok(mode.grad(root, p)?.slice(1)), &vector([2.0, 3.0]))?;
            assert_close(&second, [-9.0 / 343.0, -12.0 / 343.0], 1e-13);
        }
    }
    Ok(())
}

#[test]
fn an_unsymmetric_jacobian_is_transposed() {
    for root in methods() {
        let first = |p: &Array| {
            let residual =
                |(u, v): &(Array, Array)| (u + 2.0 * v - p.slice(0), v.powi(3) + v - p.slice(1));
            Ok(root.solve(residual, &(0.0.into(), 0.0.into()))?.0)
        };
        check(first, &[5.0, 2.0], 3.0, &[1.0, -0.5], 1e-13);
    }
}

#[test]
fn newtons_method_finds_a_large_system_from_afar() -> Result<()> {
    let source = noise(1, [300], DType::F64);
    let residual = |y: &Array, source: &Array| {
        3.0 * y.atan() + 0.1 * (2.2 * y - y.roll(0, 1) - y.roll(0, -1)) - source
    };
    let root =
        |source: &Array| methods()[1].solve(|y| residual(y, source), &(source.ones_like() * 30.0));
    let y = root(&source)?;
    assert_close(&residual(&y, &source), [0.0; 300], 1e-13);
    let expected = jacobian(|y| residual(y, &source), &y)?.transpose().solve(y.cos());
    assert_alike(&grad(|source| Ok(root(source)?.sin().sum()), &source)?, &expected, 1e-9);
    Ok(())
}

#[test]
fn each_unknown_is_found_on_its_own_scale() -> Result<()> {
    let (root, single) = (Root::default(), |x: [f64; 2]| vector(x).cast(DType::F32));
    let beside = |f: fn(Array) -> Array| {
        root.run(
            |x| Array::stack(&[x.slice(0) - 101325.0, f(x.slice(1))], 0),
            &single([101325.0, 10.0]),
        )
    };
    assert_close(&beside(|y| y.powi(3) - 8.0)?.value, [101325.0, 2.0], 1e-6);
    assert!(!beside(|y| y.abs2() + 1.0)?.status.succeeded().item::<bool>()?);
    for (start, target) in [(1e-14, 1.0), (1e-22, -46.0_f64)] {
        assert_close(&root.solve(|x| x.ln() - target, &number(start))?.ln(), [target], 1e-14);
    }
    assert_close(&root.solve(|x| x.exp() - 1.0 + x * x, &number(1.0))?, [0.0], 1e-15);
    let slow = |x: &Array| single([0.0, 0.99]) * x + single([300.0, 0.05]);
    assert_close(&root.fixed_point(slow, &single([0.0; 2]))?, [300.0, 5.0], 1e-3);
    Ok(())
}

#[test]
fn the_defaults_solve_a_boundary_value_problem_in_both_precisions() -> Result<()> {
    for (dtype, tolerance) in [(DType::F64, 1e-4), (DType::F32, 3e-3)] {
        let bend = |u: &Array| -u.pad(0, 1, 1, 0.0).diff(0, 2) * 40_000.0;
        let ones = Array::ones([199], dtype, &device());
        // Bratu's problem at λ = 1 has this height, and a loaded string ⅛.
        assert_close(
            &Root::default().solve(|u| bend(u) - u.exp(), &ones.zeros_like())?.max(),
            [0.140539214],
            tolerance,
        );
        for linear in [Linear::default(), Linear::cg()] {
            assert_close(&linear.solve(bend, &ones)?.max(), [0.125], tolerance);
        }
    }
    Ok(())
}

#[test]
fn a_slow_iteration_is_not_taken_for_a_finished_one() -> Result<()> {
    let root = Root::default().tolerances(1e-3, 1e-9).max_steps(100_000);
    assert_close(&root.fixed_point(|y| 0.9999 * y + 0.0001, &number(2.0))?, [1.0], 1e-3);
    Ok(())
}

#[test]
fn roots_nest_in_a_loop_and_a_batch_as_one_kernel() -> Result<()> {
    // Backward Euler for y′ = −k·y².
    let steps =
        |k: &Array| iterate(5, |y| Root::default().solve(|z| z + k * z * z - y, y), &number(1.0));
    let exact = |k: &Array| {
        (0..5).fold(k.ones_like(), |y, _| ((1.0 + 4.0 * k * y).sqrt() - 1.0) / (2.0 * k))
    };
    let (k, loss) = (noise(1, [50], DType::F64).exp(), |k: &Array| Ok(vmap(steps, k)?.sum()));
    assert_alike(&grad(loss, &k)?, &grad(|k| exact(k).sum(), &k)?, 1e-12);
    let steps = plan(|k| value_and_grad(loss, k), &k)?.to_string();
    assert!(steps.matches("serial").count() == 1 && !steps.contains("loop "), "{steps}");
    Ok(())
}

#[test]
fn each_member_says_how_it_failed() -> Result<()> {
    let (root, one) = (Root::default(), number(1.0));
    let all = |c: &Array| vmap(|c| root.run(|y| y * y - c, &number(1.3)), c);
    let c = vector([4.0, -1.0, f64::NAN]);
    assert_eq!(all(&c)?.status.outcomes()?, [Solved, Stalled, NotFinite]);
    assert_close(&grad(|c| Ok(all(c)?.value.slice(0)), &c)?, [0.25, 0.0, 0.0], 1e-15);
    assert_close(&all(&c)?.value, [2.0, f64::NAN, f64::NAN], 1e-15);
    refused(root.solve(|y| y.exp(), &one), Unsolved, "Root::solve: the solver ran out of steps");
    refused(root.solve(|y| y.abs() + 1e-6, &one), Unsolved, "the solver");
    refused(root.fixed_point(|y| y + 1.0, &one), Unsolved, "ran out of steps");
    refused(root.fixed_point(|y| y * y + 1.0, &one), Unsolved, "met NaN");
    refused(root.tolerances(f64::NAN, 1.0).solve(Array::sin, &one), Argument, "relative tolerance");
    Ok(())
}
