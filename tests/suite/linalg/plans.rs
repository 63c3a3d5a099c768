//! Tiny matrices fuse with the work around them, and large ones are factorised once.

use dualcast::*;

use super::{eye, positive};
use crate::common::*;

fn count(plan: &Plan, words: &str) -> usize {
    plan.to_string().lines().filter(|line| line.contains(words)).count()
}

#[test]
fn a_kalman_filter_with_solve_and_slogdet_is_one_kernel_each_way() -> Result<()> {
    let one = eye(4, DType::F64);
    let (f, h) = (&one + 0.1 * one.roll(1, 2).triu(0), one.slice(..2));
    let step = |p: &Array, (x, c): &(Array, Array), y: &Array| {
        let (x, c) = (f.matmul(x), f.matmul(c).matmul(f.transpose()) + p.slice(..4).diag_embed(0));
        let (v, s) =
            (y - h.matmul(&x), h.matmul(&c).matmul(h.transpose()) + p.slice(4..).diag_embed(0));
        let gain = s.solve(h.matmul(&c)).transpose();
        let surprise = 0.5 * (v.matmul(s.solve(&v)) + s.slogdet().1);
        ((x + gain.matmul(&v), &c - gain.matmul(&h).matmul(&c)), surprise)
    };
    let (ys, start) = (noise(1, [20, 2], DType::F64), (one.slice(0), one.clone()));
    let loss = |p: &Array| Ok(scan(|state, y| step(p, state, y), &start, &ys)?.1.sum());
    let p = noise(2, [6], DType::F64).exp();
    for (passes, plan) in [(1, plan(loss, &p)?), (2, plan(|p| value_and_grad(loss, p), &p)?)] {
        assert!(count(&plan, "serial") == passes && count(&plan, "loop ") == 0, "{plan}");
    }
    gradcheck(loss, &p)
}

#[test]
fn many_tiny_solves_and_their_gradient_are_a_kernel_each() -> Result<()> {
    let loss = |(a, b): &(Array, Array)| a.solve(b).abs2().sum();
    let inputs = (noise(1, [1000, 4, 4], DType::F32), noise(2, [1000, 4, 1], DType::F32));
    let plan = plan(|inputs| value_and_grad(loss, inputs), &inputs)?;
    assert!(plan.steps() <= 2 && plan.kernels().len() == plan.steps(), "{plan}");
    Ok(())
}

#[test]
fn a_gradient_uses_the_factors_of_its_value() -> Result<()> {
    let loss = |a: &Array| a.solve(a.sin()).sum() + a.slogdet().1.sum() + a.cholesky().sum();
    let plan = plan(|a| value_and_grad(loss, a), &positive(20, DType::F64))?;
    assert_eq!([count(&plan, "Lu of"), count(&plan, "Cholesky of")], [1, 1], "{plan}");
    Ok(())
}
