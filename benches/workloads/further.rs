//! Losses that were held out from tuning, as in `benches/peers/workloads/further.py`.

use dualcast::*;

use crate::workload::{Make, Workload, noise, pick};

pub const ALL: &[(&str, Make)] = &[
    ("batchnorm", batchnorm),
    ("dice", dice),
    ("distil", distil),
    ("cosine", cosine),
    ("beams", beams),
    ("heat", heat),
    ("features", features),
    ("mmd", mmd),
    ("chamfer", chamfer),
    ("warp", warp),
    ("strain", strain),
    ("camera", camera),
];

/// Batch normalisation, whose statistics run over the first axis and the last.
fn batchnorm(gpu: bool) -> Workload {
    let s = [pick(gpu, 256, 32), 96, 784];
    let loss = |p: &[Array], d: &[Array]| {
        let x = &p[0] - p[0].mean_axes(Keep([0, 2]));
        let y = &x / (x.abs2().mean_axes(Keep([0, 2])) + 1e-5).sqrt() * &p[1] + &p[2];
        Ok((y.relu() - &d[0]).abs2().sum())
    };
    Workload::new(loss, [noise(1, s), noise(2, [96, 1]), noise(3, [96, 1])], [noise(4, s)])
}

/// The soft Dice score of a segmentation, with a softmax along the middle axis of 21 classes.
fn dice(gpu: bool) -> Workload {
    let s = [pick(gpu, 16, 4), 21, pick(gpu, 1 << 16, 1 << 14)];
    let loss = |p: &[Array], d: &[Array]| {
        let shares = p[0].softmax(1);
        Ok(((&shares * &d[0]).sum_axes(-1) / (shares + &d[0]).sum_axes(-1)).sum())
    };
    Workload::new(loss, [3.0 * noise(1, s)], [noise(2, s).abs2()])
}

/// The divergence of a student from a teacher, over a few very long rows of odd length.
fn distil(gpu: bool) -> Workload {
    let s = [pick(gpu, 128, 12), 200_003];
    let loss = |p: &[Array], d: &[Array]| {
        let teacher = d[0].log_softmax(-1);
        Ok((teacher.exp() * (teacher - p[0].log_softmax(-1))).sum())
    };
    Workload::new(loss, [3.0 * noise(1, s)], [3.0 * noise(2, s)])
}

/// Cosine similarities of rows of 77, in `F64`.
fn cosine(gpu: bool) -> Workload {
    let n = pick(gpu, 200_001, 15_001);
    let loss = |p: &[Array], d: &[Array]| {
        let lengths = (p[0].abs2().sum_axes(-1) * p[1].abs2().sum_axes(-1)).sqrt();
        Ok(((&p[0] * &p[1]).sum_axes(-1) / lengths - &d[0]).abs2().sum())
    };
    let [a, b, targets] =
        [noise(1, [n, 77]), noise(2, [n, 77]), noise(3, [n])].map(|x| x.cast(DType::F64));
    Workload::new(loss, [a, b], [targets])
}

/// Complex signals of 300 antennas, each with a gain and a phase, less their mean over antennas.
fn beams(gpu: bool) -> Workload {
    let s = [pick(gpu, 1 << 16, 1 << 12), 300];
    let loss = |p: &[Array], d: &[Array]| {
        let field = (&d[0] + &p[0]).cis() * &p[1] * &p[2];
        Ok(((&field - field.mean_axes(Keep(-1))).abs2() - &d[1]).abs2().sum())
    };
    let params = [noise(1, [300]), 1.0 + 0.3 * noise(2, [300]), noise(3, s)];
    Workload::new(loss, params, [2.0 * noise(4, s), noise(5, s).abs()])
}

/// Eight steps of diffusion in a cube with cold walls, by padding and slicing.
fn heat(gpu: bool) -> Workload {
    let n = pick(gpu, 200, 72);
    let loss = move |p: &[Array], d: &[Array]| {
        let mut u = p[1].clone();
        for _ in 0..8 {
            let padded = u.pad(0, 1, 1, 0.0).pad(1, 1, 1, 0.0).pad(2, 1, 1, 0.0);
            let at = |i, j, k| padded.slice((i..i + n, j..j + n, k..k + n));
            let around =
                at(0, 1, 1) + at(2, 1, 1) + at(1, 0, 1) + at(1, 2, 1) + at(1, 1, 0) + at(1, 1, 2);
            u = &u + &p[0] * (around - 6.0 * &u);
        }
        Ok((u - &d[0]).abs2().sum())
    };
    let s = [n; 3];
    Workload::new(loss, [0.08 + 0.04 * noise(1, s), noise(2, s)], [0.1 * noise(3, s)])
}

/// Inputs joined with their sines and cosines, scaled to a unit root mean square, and weighted.
fn features(gpu: bool) -> Workload {
    let (n, w) = (pick(gpu, 1 << 18, 1 << 14), 40);
    let loss = |p: &[Array], d: &[Array]| {
        let angles = &p[0] * &p[1];
        let joined = Array::concat(&[p[0].clone(), angles.sin(), angles.cos()], -1);
        let scaled = &joined / joined.abs2().mean_axes(Keep(-1)).sqrt();
        Ok(((scaled * &p[2]).tanh().sum_axes(-1) - &d[0]).abs2().sum())
    };
    let params = [noise(1, [n, w]), 3.0 * noise(2, [w]), noise(3, [3 * w])];
    Workload::new(loss, params, [noise(4, [n])])
}

/// The squared distances between all points of `a` and all of `b`.
fn distances(a: &Array, b: &Array) -> Array {
    (a.unsqueeze(1) - b.unsqueeze(0)).abs2().sum_axes(-1)
}

/// The maximum mean discrepancy of two samples in 6 dimensions, with a length for each.
fn mmd(gpu: bool) -> Workload {
    let (n, m) = (pick(gpu, 5000, 700), pick(gpu, 6000, 900));
    let loss = |p: &[Array], d: &[Array]| {
        let (x, y) = (&p[0] / &p[1], &d[0] / &p[1]);
        let kernel = |a, b| (-0.5 * distances(a, b)).exp().mean();
        Ok(kernel(&x, &x) - 2.0 * kernel(&x, &y) + kernel(&y, &y))
    };
    let params = [0.5 * noise(1, [n, 6]) + 0.4, 1.0 + 0.2 * noise(2, [6])];
    Workload::new(loss, params, [noise(3, [m, 6])])
}

/// The distance from each point of a cloud to the nearest of another, both ways.
fn chamfer(gpu: bool) -> Workload {
    let (n, m) = (pick(gpu, 8000, 1000), pick(gpu, 10_000, 1500));
    let loss = |p: &[Array], d: &[Array]| {
        let pairs = distances(&p[0], &d[0]);
        Ok(pairs.min_axes(1).sum() + pairs.min_axes(0).sum())
    };
    Workload::new(loss, [noise(1, [n, 3])], [noise(2, [m, 3])])
}

/// A colour image, read bilinearly along a flow of a few pixels.
fn warp(gpu: bool) -> Workload {
    let n = pick(gpu, 2048, 512);
    let loss = move |p: &[Array], d: &[Array]| {
        let (y, x) = (&d[0] + &p[1], d[0].transpose() + &p[2]);
        let (down, right) = ((&y - y.floor()).unsqueeze(-1), (&x - x.floor()).unsqueeze(-1));
        let corner = y.floor().cast(DType::I64) * n + x.floor().cast(DType::I64);
        let at = |offset: usize| p[0].take(0, &corner + offset);
        let line = |start: usize| at(start) * (1.0 - &right) + at(start + 1) * &right;
        Ok((line(0) * (1.0 - &down) + line(n) * down - &d[1]).abs2().sum())
    };
    let inner = [n - 8; 2];
    let rows = Array::arange(n - 8, DType::F32, &Device::cpu()).unsqueeze(1) + 4.0;
    let params = [noise(1, [n * n, 3]), 2.5 * noise(2, inner), 2.5 * noise(3, inner)];
    Workload::new(loss, params, [rows, noise(4, [n - 8, n - 8, 3])])
}

/// The St Venant-Kirchhoff energy of tetrahedra, from products of 3×3 matrices.
fn strain(gpu: bool) -> Workload {
    let s = [pick(gpu, 1 << 21, 1 << 17), 3, 3];
    let loss = |p: &[Array], d: &[Array]| {
        let deformation = p[0].matmul(&d[0]);
        let green = 0.5 * (deformation.transpose().matmul(&deformation) - &d[1]);
        Ok(green.abs2().sum() + 0.5 * (green * &d[1]).sum_axes([1, 2]).abs2().sum())
    };
    let eye = Array::eye(3, DType::F32, &Device::cpu());
    Workload::new(loss, [&eye + 0.3 * noise(1, s)], [&eye + 0.3 * noise(2, s), eye])
}

/// The Jacobian of a distorting camera's projection at each point, against a target.
fn camera(gpu: bool) -> Workload {
    let n = pick(gpu, 1 << 22, 1 << 17);
    let loss = |p: &[Array], d: &[Array]| {
        let project = |point: &Array| {
            let flat = point.slice(..2) / (point.slice(2) + 3.0);
            let radius = flat.abs2().sum();
            flat * (p[1].slice(0) + &radius * (p[1].slice(1) + &radius * p[1].slice(2)))
        };
        Ok((vmap(|point| jacobian(project, point), &p[0])? - &d[0]).abs2().sum())
    };
    let params = [noise(1, [n, 3]), 1.0 + 0.5 * noise(2, [3])];
    Workload::new(loss, params, [0.1 * noise(3, [n, 2, 3])])
}
