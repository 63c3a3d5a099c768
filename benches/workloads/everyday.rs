//! Losses with rows, stencils, lookups and short axes, as in `benches/peers/workloads/everyday.py`.

use dualcast::*;

use crate::workload::{Make, Workload, classes, noise, pick};

pub const ALL: &[(&str, Make)] = &[
    ("layernorm", layernorm),
    ("xent", xent),
    ("attention", attention),
    ("nbody", nbody),
    ("springs", springs),
    ("wave", wave),
    ("ensemble", ensemble),
    ("mixture", mixture),
    ("logistic", logistic),
    ("deblur", deblur),
    ("render", render),
    ("mlp", mlp),
];

/// Layer normalisation, with a scale and a bias for each column.
fn layernorm(gpu: bool) -> Workload {
    let (r, c) = (pick(gpu, 32768, 4096), 1024);
    let loss = |p: &[Array], d: &[Array]| {
        let x = &p[0] - p[0].mean_axes(Keep(-1));
        let y = &x / (x.abs2().mean_axes(Keep(-1)) + 1e-5).sqrt() * &p[1] + &p[2];
        Ok((y - &d[0]).abs2().sum())
    };
    Workload::new(loss, [noise(1, [r, c]), noise(2, [c]), noise(3, [c])], [noise(4, [r, c])])
}

/// Cross-entropy of logits against class indices.
fn xent(gpu: bool) -> Workload {
    let (r, c) = (pick(gpu, 4096, 256), pick(gpu, 16384, 8192));
    let loss = |p: &[Array], d: &[Array]| Ok(nn::logit_cross_entropy(&p[0], &d[0]));
    Workload::new(loss, [4.0 * noise(1, [r, c])], [classes(2, r, c)])
}

/// One head of scaled dot-product attention for each member of a batch.
fn attention(gpu: bool) -> Workload {
    let s = [pick(gpu, 64, 8), pick(gpu, 1024, 256), 64];
    let loss = |p: &[Array], _: &[Array]| {
        Ok((p[0].matmul(p[1].swap_axes(-1, -2)) * 0.125).softmax(-1).matmul(&p[2]).abs2().sum())
    };
    Workload::new(loss, [noise(1, s), noise(2, s), noise(3, s)], [])
}

/// The softened potential of all pairs of bodies.
fn nbody(gpu: bool) -> Workload {
    let loss = |p: &[Array], _: &[Array]| {
        let apart = p[0].unsqueeze(1) - p[0].unsqueeze(0);
        Ok((apart.abs2().sum_axes(-1) + 0.01).sqrt().recip().sum())
    };
    Workload::new(loss, [noise(1, [pick(gpu, 8192, 1024), 3])], [])
}

/// The energy of springs between randomly chosen nodes.
fn springs(gpu: bool) -> Workload {
    let (n, e) = (pick(gpu, 1 << 18, 1 << 14), pick(gpu, 1 << 23, 1 << 19));
    let loss = |p: &[Array], d: &[Array]| {
        let apart = p[0].take(0, &d[0]) - p[0].take(0, &d[1]);
        Ok(((apart.abs2().sum_axes(-1) + 0.01).sqrt() - 1.0).abs2().sum())
    };
    Workload::new(loss, [noise(1, [n, 3])], [classes(2, e, n), classes(3, e, n)])
}

/// 300 leapfrog steps of a periodic wave equation, differentiated in the wave speed.
fn wave(gpu: bool) -> Workload {
    let s = [pick(gpu, 1024, 192); 2];
    let loss = |p: &[Array], d: &[Array]| {
        let (mut old, mut u) = (d[0].clone(), d[0].clone());
        for _ in 0..300 {
            let lap = u.roll(0, 1) + u.roll(0, -1) + u.roll(1, 1) + u.roll(1, -1) - 4.0 * &u;
            (u, old) = (2.0 * &u - old + &p[0] * lap, u);
        }
        Ok(u.abs2().sum())
    };
    Workload::new(loss, [0.2 + 0.05 * noise(1, s)], [noise(2, s)])
}

/// 500 RK4 steps of many Lotka-Volterra systems, each with its own two rates.
fn ensemble(gpu: bool) -> Workload {
    let n = pick(gpu, 16384, 1024);
    let loss = |p: &[Array], d: &[Array]| {
        let f = |x: &Array, y: &Array| (x * (&p[0] - y), y * (x - &p[1]));
        let (mut x, mut y, h) = (d[0].clone(), d[1].clone(), 0.01);
        for _ in 0..500 {
            let a = f(&x, &y);
            let b = f(&(&x + h / 2.0 * &a.0), &(&y + h / 2.0 * &a.1));
            let c = f(&(&x + h / 2.0 * &b.0), &(&y + h / 2.0 * &b.1));
            let e = f(&(&x + h * &c.0), &(&y + h * &c.1));
            x += h / 6.0 * (a.0 + 2.0 * (b.0 + c.0) + e.0);
            y += h / 6.0 * (a.1 + 2.0 * (b.1 + c.1) + e.1);
        }
        Ok((x.abs2() + y.abs2()).sum())
    };
    let near = |salt| 1.0 + 0.3 * noise(salt, [n]);
    Workload::new(loss, [near(1), near(2)], [near(3), near(4)])
}

/// The log-likelihood of a mixture of 32 diagonal Gaussians in 16 dimensions.
fn mixture(gpu: bool) -> Workload {
    let (n, k, w) = (pick(gpu, 1 << 18, 1 << 13), 32, 16);
    let loss = |p: &[Array], d: &[Array]| {
        let z = (d[0].unsqueeze(1) - &p[0]) * (-&p[1]).exp();
        Ok((-0.5 * z.abs2().sum_axes(-1) - p[1].sum_axes(-1) + &p[2]).logsumexp_axes(-1).sum())
    };
    Workload::new(
        loss,
        [noise(1, [k, w]), 0.2 * noise(2, [k, w]), noise(3, [k])],
        [noise(4, [n, w])],
    )
}

/// Logistic regression with a ridge penalty, so small that overhead decides.
fn logistic(_: bool) -> Workload {
    let loss = |p: &[Array], d: &[Array]| {
        Ok((-&d[1] * d[0].matmul(&p[0])).softplus().sum() + 0.5 * p[0].abs2().sum())
    };
    Workload::new(loss, [noise(1, [25])], [noise(2, [1000, 25]), noise(3, [1000]).sign()])
}

/// A blur by FFT, with a total-variation penalty.
fn deblur(gpu: bool) -> Workload {
    let n = pick(gpu, 4096, 768);
    let loss = move |p: &[Array], d: &[Array]| {
        let x = &p[0];
        let blurred = (x.rfft([-2, -1]) * &d[0]).irfft(n, [-2, -1]);
        let inner = x.slice((..n - 1, ..n - 1));
        let (down, right) = (x.slice((1.., ..n - 1)) - &inner, x.slice((..n - 1, 1..)) - &inner);
        Ok((blurred - &d[1]).abs2().sum() + 0.1 * (down.abs2() + right.abs2() + 1e-3).sqrt().sum())
    };
    let gain = noise(2, [n / 2 + 1]).abs();
    Workload::new(loss, [noise(1, [n, n])], [gain, noise(3, [n, n])])
}

/// Volume rendering of rays of 128 samples.
fn render(gpu: bool) -> Workload {
    let (r, s) = (pick(gpu, 1 << 17, 1 << 12), 128);
    let loss = |p: &[Array], d: &[Array]| {
        let depth = 0.05 * p[0].softplus();
        let weight = (&depth - depth.cumsum(-1)).exp() * (1.0 - (-&depth).exp());
        Ok(((weight.unsqueeze(-1) * p[1].sigmoid()).sum_axes(1) - &d[0]).abs2().sum())
    };
    Workload::new(loss, [noise(1, [r, s]), noise(2, [r, s, 3])], [noise(3, [r, 3])])
}

/// An autoencoder with one hidden layer.
fn mlp(gpu: bool) -> Workload {
    mlp_in(Precision::Full, gpu)
}

pub fn mlp_in(precision: Precision, gpu: bool) -> Workload {
    let (b, w, h) = (pick(gpu, 8192, 512), pick(gpu, 1024, 256), pick(gpu, 4096, 1024));
    let loss = move |p: &[Array], d: &[Array]| {
        let output = precision.allow(|| (d[0].matmul(&p[0]) + &p[1]).relu().matmul(&p[2]));
        Ok((output - &d[0]).abs2().sum())
    };
    Workload::new(
        loss,
        [0.03 * noise(1, [w, h]), noise(2, [h]), 0.03 * noise(3, [h, w])],
        [noise(4, [b, w])],
    )
}
