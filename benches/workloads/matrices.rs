//! Factorisations and sorts, as in `benches/peers/workloads/matrices.py`.

use dualcast::*;

use crate::workload::{Make, Workload, noise, pick};

pub const ALL: &[(&str, Make)] =
    &[("gp", gp), ("solves", solves), ("eigh", eigh), ("svd", svd), ("sort", sort)];

fn doubles(salt: u32, shape: impl AsRef<[usize]>) -> Array {
    noise(salt, shape).cast(DType::F64)
}

/// A Gaussian process's marginal likelihood.
fn gp(gpu: bool) -> Workload {
    let len = pick(gpu, 4096, 1024);
    let loss = move |p: &[Array], d: &[Array]| {
        let (x, s) = (&d[0], p[0].exp());
        let distances = (x.unsqueeze(1) - x).abs2().sum_axes(-1);
        let nugget = s.slice(2) * Array::eye(len, DType::F64, &x.device()?);
        let l = (s.slice(0) * (-s.slice(1) * distances).exp() + nugget).cholesky();
        Ok(0.5 * l.solve_lower(&d[1]).abs2().sum() + l.diagonal(0).ln().sum())
    };
    Workload::new(
        loss,
        [Array::new([0.1, 0.5, -2.0], [3])],
        [doubles(1, [len, 3]), doubles(2, [len])],
    )
}

/// A million systems of 4 equations, differentiated in both sides.
fn solves(_: bool) -> Workload {
    let a = noise(1, [1_000_000, 4, 4]) + 4.0 * Array::eye(4, DType::F32, &Device::cpu());
    Workload::new(|p, _| Ok(p[0].solve(&p[1]).abs2().sum()), [a, noise(2, [1_000_000, 4, 1])], [])
}

/// A loss of all the values and vectors of a symmetric 512 × 512 matrix.
fn eigh(_: bool) -> Workload {
    let loss = |p: &[Array], d: &[Array]| {
        let (values, vectors) = p[0].eigh();
        Ok((vectors.abs2() * values * &d[0]).sum())
    };
    Workload::new(loss, [doubles(1, [512, 512])], [doubles(2, [512, 512])])
}

/// The same for singular values and vectors.
fn svd(_: bool) -> Workload {
    let loss = |p: &[Array], d: &[Array]| {
        let (u, s, vh) = p[0].svd();
        Ok(((u.abs2() * s + vh.abs2()) * &d[0]).sum())
    };
    Workload::new(loss, [doubles(1, [512, 512])], [doubles(2, [512, 512])])
}

/// A weighted sum of 2²⁴ sorted numbers.
fn sort(_: bool) -> Workload {
    Workload::new(
        |p, d| Ok((p[0].sort(0) * &d[0]).sum()),
        [noise(1, [1 << 24])],
        [1.0 + noise(2, [1 << 24])],
    )
}
