//! Linear systems that are given as functions.

use dualcast::ErrorKind::{Argument, Shape, Unsolved};
use dualcast::solve::Linear;
use dualcast::solve::Outcome::*;
use dualcast::*;

use super::{number, refused};
use crate::common::*;

fn matrix(len: usize, dtype: DType, is_hermitian: bool) -> Array {
    let a = noise(1, [len, len], dtype) / (len as f64).sqrt();
    2.0 * Array::eye(len, dtype, &device()) + if is_hermitian { 0.5 * (a.adjoint() + a) } else { a }
}

#[test]
fn each_method_agrees_with_elimination_to_third_order() -> Result<()> {
    let methods =
        [(Linear::cg(), true), (Linear::gmres().restart(4), false), (Linear::dense(), false)];
    for ((method, is_hermitian), dtype) in
        methods.into_iter().zip([DType::C128, DType::F64, DType::C128])
    {
        let (a, b) = (matrix(9, dtype, is_hermitian), noise(2, [9], dtype));
        let by_function = |a: &Array, b: &Array| method.solve(|x| a.matmul(x), b);
        let by_matrix = |a: &Array, b: &Array| Ok(a.solve(b));
        let orders = |solve: &dyn Fn(&Array, &Array) -> Result<Array>| {
            let loss = |(a, b): &(Array, Array)| Ok(solve(a, b)?.abs2().sin().sum());
            let both = (a.clone(), b.clone());
            let line = |t: &Array| loss(&(&a + t * a.matmul(&a), &b * t.exp()));
            let third = grad(|t| Ok(jvp(|t| grad(line, t), t, &number(1.0))?.1), &number(0.1))?;
            let slopes = (grad(loss, &both)?, jvp(loss, &both, &(a.sin(), b.cos()))?, third);
            Ok::<_, Error>(ravel(&slopes)?.0)
        };
        assert_alike(&orders(&by_function)?, &orders(&by_matrix)?, 1e-9);
    }
    Ok(())
}

#[test]
fn a_tiny_cotangent_does_not_underflow() -> Result<()> {
    let [a, b] =
        [array([4.0, 1.0, 1.0, 3.0], [2, 2]), vector([1.0, 2.0])].map(|x| x.cast(DType::F32));
    for (mode, method) in
        MODES.into_iter().flat_map(|mode| [Linear::cg(), Linear::gmres()].map(|m| (mode, m)))
    {
        let (value, slope) =
            mode.value_and_grad(|b| Ok(1e-25 * method.solve(|x| a.matmul(x), b)?.sum()), &b)?;
        assert_close(&(value * 1e26), [7.27272727273], 1e-6);
        assert_close(&(slope * 1e26), [1.81818181818, 2.72727272727], 1e-6);
    }
    Ok(())
}

#[test]
fn a_preconditioner_saves_steps_in_the_value_and_in_the_gradient() -> Result<()> {
    let scales = Array::linspace(0.0, 12.0, 200, DType::F64, &device()).exp();
    for (method, skew) in [(Linear::cg(), 1.0), (Linear::gmres(), 0.5)] {
        let apply = |x: &Array| (2.0 + &scales) * x - x.roll(0, 1) - skew * x.roll(0, -1);
        let (method, b) = (method.max_steps(40), noise(1, [200], DType::F64));
        assert_eq!(method.run(apply, &b)?.status.outcomes()?, [Exhausted]);
        let solve = |b: &Array| {
            method.run_preconditioned(apply, |r| r / (2.0 + &scales), b).map(|x| x.value)
        };
        assert_alike(&apply(&solve(&b)?), &b, 1e-9);
        // The solution of A·x = b is what Aᵀ makes a gradient of.
        assert_alike(&grad(|x| Ok(solve(&apply(x))?.sum()), &b)?, &b.ones_like(), 1e-8);
    }
    Ok(())
}

#[test]
fn a_gradients_memory_does_not_grow_with_the_steps() {
    alone(|| {
        let b = noise(1, [20_000], DType::F64);
        let [(few, small), (many, large)] = [1.0, 1e-3].map(|shift| {
            let run =
                |s: &Array| Linear::cg().run(|x| (2.0 + s) * x - x.roll(0, 1) - x.roll(0, -1), &b);
            let steps = run(&number(shift)).unwrap().steps.item::<i64>().unwrap();
            (steps, with_peak(|| grad(|s| Ok(run(s)?.value.sum()), &number(shift)).unwrap()).1)
        });
        assert!(
            many > 10 * few && large <= small && small < 20 * 160_000,
            "{few} {small}, {many} {large}"
        );
    });
}

#[test]
fn a_failed_member_is_nan_and_spares_the_others_gradients() -> Result<()> {
    for method in [Linear::cg(), Linear::gmres(), Linear::dense()] {
        let (diagonals, b) =
            (array([1.0, 2.0, 1.0, 0.0, 1.0, f64::NAN], [3, 2]), vector([1.0, 1.0]));
        let all = |b: &Array| vmap(|d| method.run(|x| d * x, b), &diagonals);
        assert_eq!(all(&b)?.status.succeeded().to_vec::<bool>()?, [true, false, false]);
        assert_close(&all(&b)?.value, [1.0, 0.5, f64::NAN, f64::NAN, f64::NAN, f64::NAN], 1e-14);
        assert_close(&grad(|b| Ok(all(b)?.value.slice(0).sum()), &b)?, [1.0, 0.5], 1e-14);
        assert_close(&method.solve(|x| 2.0 * x, &b.zeros_like())?, [0.0; 2], 0.0);
    }
    Ok(())
}

#[test]
fn a_failure_or_a_bad_argument_is_an_error() {
    let (cg, b) = (Linear::cg(), vector([1.0, 2.0]));
    refused(cg.solve(|x| x + 1.0, &b), Unsolved, "Linear::solve: the solver");
    refused(Linear::dense().solve(|x| x + 1.0, &b), Unsolved, "Linear::solve: the solver");
    refused(Linear::dense().solve(|x| x + 0.5 * x.abs(), &b), Unsolved, "not linear");
    refused(cg.solve(|x| x.slice(..1), &b), Shape, "maps shape [2] to [1]");
    refused(cg.tolerance(0.0).solve(Array::clone, &b), Argument, "relative tolerance");
    refused(Linear::gmres().restart(0).solve(Array::clone, &b), Argument, "before it restarts");
}
