//! Losses made of long formulas, FFTs and dense layers, as in `benches/peers/workloads/basic.py`.

use dualcast::*;

use crate::workload::{Make, Workload, noise};

pub const ALL: &[(&str, Make)] = &[
    ("swish", |gpu| swish(if gpu { 1 << 26 } else { 1 << 22 })),
    ("tiny", |_| swish(1024)),
    ("hmlstm", |gpu| if gpu { hmlstm(4096, 4096) } else { hmlstm(1024, 1024) }),
    ("affine_gelu", |gpu| if gpu { affine_gelu(8192, 4096) } else { affine_gelu(2048, 1024) }),
    ("rfft_abs", |gpu| rfft_abs(if gpu { 8192 } else { 256 }, 4096)),
    ("phase", |gpu| phase(if gpu { [16, 1024, 1024] } else { [4, 256, 256] })),
    ("burgers", |_| burgers(32)),
    ("penalty", |gpu| penalty(if gpu { 65536 } else { 2048 })),
    ("lstm", |_| lstm()),
];

fn weights(salt: u32, rows: usize, columns: usize) -> Array {
    noise(salt, [rows, columns]) * (rows as f64).powf(-0.5)
}

pub fn swish(len: usize) -> Workload {
    Workload::new(|p, _| Ok(p[0].swish().sum()), [4.0 * noise(1, [len])], [])
}

/// The branching cell update of a hierarchical multiscale LSTM, with one pair of flags a row.
pub fn hmlstm(rows: usize, columns: usize) -> Workload {
    let loss = |p: &[Array], d: &[Array]| {
        let cell =
            broadcast([&p[0], &p[1], &p[2], &p[3], &d[0], &d[1]], |[c, f, i, g, flush, below]| {
                let fresh = i.sigmoid() * g.tanh();
                let kept = below.gt(0.0).select(f.sigmoid() * c + fresh, c);
                flush.gt(0.0).select(fresh, kept)
            });
        Ok((&d[2] * cell).sum())
    };
    let data = [noise(5, [rows, 1]), noise(6, [rows, 1]), noise(7, [rows, columns])];
    Workload::new(loss, [1, 2, 3, 4].map(|salt| noise(salt, [rows, columns])), data)
}

/// A scale and a bias for each column, whose gradients are sums over the rows.
pub fn affine_gelu(rows: usize, columns: usize) -> Workload {
    let loss = |p: &[Array], d: &[Array]| {
        let u = &p[0] * &p[1] + &p[2];
        Ok((&d[0] * 0.5 * &u * (1.0 + (0.7978845608 * (&u + 0.044715 * &u * &u * &u)).tanh()))
            .sum())
    };
    let params = [noise(1, [rows, columns]), noise(2, [columns]), noise(3, [columns])];
    Workload::new(loss, params, [noise(4, [rows, columns])])
}

pub fn rfft_abs(rows: usize, len: usize) -> Workload {
    Workload::new(|p, _| Ok(p[0].rfft(-1).abs().sum()), [noise(1, [rows, len])], [])
}

/// Fits the far-field magnitude of amplitude · exp(i · phase).
pub fn phase(shape: [usize; 3]) -> Workload {
    let loss = |p: &[Array], d: &[Array]| {
        let field = (&p[0] * p[1].cis()).fft(FftAxes::new([-2, -1]).norm(Norm::Ortho));
        Ok((field.abs() - &d[0]).abs2().sum())
    };
    Workload::new(loss, [noise(1, shape), 3.0 * noise(2, shape)], [noise(3, shape) + 1.0])
}

/// Pseudo-spectral steps of viscous Burgers flow, differentiated in the first state.
pub fn burgers(steps: usize) -> Workload {
    let (n, dt) = (1024, 1e-3);
    let loss = move |p: &[Array], d: &[Array]| {
        let (mut u, wave, decay, target) = (p[0].clone(), &d[0], &d[1], &d[2]);
        for _ in 0..steps {
            let spectrum = u.rfft(-1) - Complex64::new(0.0, 0.5 * dt) * wave * (&u * &u).rfft(-1);
            u = (decay * spectrum).irfft(n, -1);
        }
        Ok((u - target).abs2().sum())
    };
    let wave = Array::arange(n / 2 + 1, DType::F32, &Device::cpu());
    let decay = (-0.01 * dt * &wave * &wave).exp();
    Workload::new(loss, [noise(1, [16, n])], [wave, decay, noise(2, [16, n])])
}

/// A pullback inside a pullback: the squared input gradient of a swish network.
fn penalty(samples: usize) -> Workload {
    let loss = |p: &[Array], d: &[Array]| {
        let net = |x: &Array| {
            let hidden = (x.matmul(&p[0]) + &p[1]).swish();
            (hidden.matmul(&p[2]) + &p[3]).swish().matmul(&p[4]).sum()
        };
        Ok(grad(net, &d[0])?.abs2().sum())
    };
    let params = [
        weights(1, 32, 128),
        noise(2, [128]),
        weights(3, 128, 128),
        noise(4, [128]),
        weights(5, 128, 1),
    ];
    Workload::new(loss, params, [noise(6, [samples, 32])])
}

/// Dense(728, 128, sigmoid), LSTM(128, 256), LSTM(256, 128), Dense(128, 10) and cross-entropy.
fn lstm() -> Workload {
    let (steps, batch) = (8, 64);
    let cell = |x: &Array, (h, c): (Array, Array), p: &[Array]| {
        let (n, z) = (h.shape()?[1], x.matmul(&p[0]) + h.matmul(&p[1]) + &p[2]);
        let [i, f, g, o] = [0, 1, 2, 3].map(|gate| z.slice((.., gate * n..(gate + 1) * n)));
        let c = f.sigmoid() * c + i.sigmoid() * g.tanh();
        Ok::<_, Error>((o.sigmoid() * c.tanh(), c))
    };
    let loss = move |p: &[Array], d: &[Array]| {
        let (mut lower, mut upper) = ((d[2].clone(), d[2].clone()), (d[3].clone(), d[3].clone()));
        let mut total = Array::scalar(0.0);
        for t in 0..steps {
            lower = cell(&(d[0].slice(t).matmul(&p[0]) + &p[1]).sigmoid(), lower, &p[2..5])?;
            upper = cell(&lower.0, upper, &p[5..8])?;
            total -=
                (d[1].slice(t) * (upper.0.matmul(&p[8]) + &p[9]).log_softmax(-1)).sum() / batch;
        }
        Ok(total)
    };
    let params = [
        [weights(1, 728, 128), noise(2, [128])].to_vec(),
        [weights(3, 128, 1024), weights(4, 256, 1024), noise(5, [1024])].to_vec(),
        [weights(6, 256, 512), weights(7, 128, 512), noise(8, [512])].to_vec(),
        [weights(9, 128, 10), noise(10, [10])].to_vec(),
    ];
    let targets = (noise(12, [steps, batch, 10]) + 1.0) / 10.0;
    let data =
        [noise(11, [steps, batch, 728]), targets, noise(13, [batch, 256]), noise(14, [batch, 128])];
    Workload::new(loss, params.concat(), data)
}
