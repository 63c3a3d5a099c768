//! Differential equations and fits, as in `benches/peers/workloads/solvers.py`.

use dualcast::*;

use crate::workload::{Make, Workload, noise, pick};

pub const ALL: &[(&str, Make)] = &[
    ("lorenz", |_| lorenz(1)),
    ("lorenz_batch", |gpu| lorenz(pick(gpu, 65_536, 1024))),
    ("peaks", peaks),
];

/// The squared end states of Lorenz systems, each with its own ρ of up to 21.
fn lorenz(count: usize) -> Workload {
    let loss = move |p: &[Array], d: &[Array]| {
        let end = |rho: &Array| {
            let field = |_: &Array, u: &Array| {
                let [x, y, z] = [0, 1, 2].map(|at| u.slice(at));
                Array::stack(&[10.0 * (&y - &x), &x * (rho - &z) - &y, x * y - 8.0 / 3.0 * z], 0)
            };
            Ok(solve::Ode::default().tolerances(1e-8, 1e-8).solve(field, &d[0], &d[1])?.slice(1))
        };
        Ok(if count == 1 { end(&p[0].slice(0)) } else { vmap(end, &p[0]) }?.abs2().sum())
    };
    let rho = Array::linspace(21.0, 0.0, count, DType::F64, &Device::cpu());
    Workload::new(loss, [rho], [Array::new([1.0, 0.0, 0.0], [3]), Array::new([0.0, 1.0], [2])])
}

/// Fits of a peak to 64 noisy points each. The gradient, in the results' weights, only sums them.
fn peaks(gpu: bool) -> Workload {
    let peak = |p: &Array, t: &Array| {
        p.slice(0) * (-((t - p.slice(1)) / p.slice(2)).abs2()).exp() + p.slice(3)
    };
    let loss = move |p: &[Array], d: &[Array]| {
        let solver = optim::LeastSquares::default().tolerance(1e-6);
        let fit = |seen: &Array| Ok(solver.minimize(|p| peak(p, &d[1]) - seen, &d[2])?.point);
        Ok((vmap(fit, &d[0])?.abs2() * &p[0]).sum())
    };
    let (count, start) = (pick(gpu, 100_000, 10_000), Array::new([1.0_f32, 0.0, 1.0, 0.0], [4]));
    let t = Array::linspace(-3.0, 3.0, 64, DType::F32, &Device::cpu());
    let clean = Array::from(vmap(|p| peak(p, &t), &(&start + 0.4 * noise(1, [count, 4]))));
    Workload::new(loss, [start.ones_like()], [clean + 0.05 * noise(2, [count, 64]), t, start])
}
