//! Models that step through time, as in `benches/peers/workloads/loops.py`.

use dualcast::*;

use crate::workload::{Make, Workload, noise, pick};

pub const ALL: &[(&str, Make)] = &[
    ("kalman", |_| filters(1, 10_000)),
    ("kalman_batch", |gpu| filters(pick(gpu, 4096, 64), 500)),
    ("orbit", orbit),
    ("ensemble_loop", ensemble),
    ("wave_loop", |gpu| wave(pick(gpu, 1024, 192), 300)),
    ("long_lstm", long_lstm),
];

/// The Kalman likelihoods of some tracks: a state of 4, observations of 2, and 6 shared parameters.
fn filters(count: usize, steps: usize) -> Workload {
    let loss = move |p: &[Array], d: &[Array]| {
        let (f, h, start) = (&d[1], &d[2], &d[3]);
        let (q, r) = (start * p[0].slice(..4).exp(), h.slice((.., ..2)) * p[0].slice(4..).exp());
        let step = |(x, c): &(Array, Array), y: &Array| {
            let (x, c) = (f.matmul(x), f.matmul(c).matmul(f.transpose()) + &q);
            let (v, s) = (y - h.matmul(&x), h.matmul(&c).matmul(h.transpose()) + &r);
            let [s00, s01, s10, s11] = [(0, 0), (0, 1), (1, 0), (1, 1)].map(|at| s.slice(at));
            let det = &s00 * &s11 - &s01 * &s10;
            let inverse = Array::stack(&[s11, -s01, -s10, s00], 0).reshape([2, 2]) / &det;
            let gain = c.matmul(h.transpose()).matmul(&inverse);
            let surprise = 0.5 * (v.matmul(&inverse).matmul(&v) + det.ln());
            ((x + gain.matmul(&v), &c - gain.matmul(h).matmul(&c)), surprise)
        };
        let track =
            |ys: &Array| Ok(scan(step, &(start.slice(0).zeros_like(), start.clone()), ys)?.1.sum());
        if count == 1 { track(&d[0].slice(0)) } else { Ok(vmap(track, &d[0])?.sum()) }
    };
    let [drift, error] = [1, 2].map(|salt| noise(salt, [count, steps, 2]).cast(DType::F64));
    let eye = Array::eye(4, DType::F64, &Device::cpu());
    let motion = &eye + 0.1 * eye.slice(2..).pad(0, 0, 2, 0.0);
    let data = [drift.cumsum(1) * 0.1 + error, motion, eye.slice(..2), eye];
    Workload::new(loss, [Array::new([-4.0, -4.2, -6.0, -6.2, -1.0, -1.2], [6])], data)
}

/// One Lotka-Volterra trajectory, by 2,000 steps of RK4 on a vector of 2.
fn orbit(_: bool) -> Workload {
    let loss = |p: &[Array], d: &[Array]| {
        let (k, h) = ([0, 1, 2, 3].map(|at| p[0].slice(at)), 0.005);
        let f = |u: &Array| {
            let (x, y) = (u.slice(0), u.slice(1));
            Array::stack(&[&x * (&k[0] - &k[1] * &y), y * (&k[3] * x - &k[2])], 0)
        };
        let step = |u: &Array, seen: &Array| {
            let a = f(u);
            let b = f(&(u + h / 2.0 * &a));
            let c = f(&(u + h / 2.0 * &b));
            let u = u + h / 6.0 * (a + 2.0 * (b + &c) + f(&(u + h * &c)));
            (u.clone(), (u - seen).abs2().sum())
        };
        Ok(scan(step, &d[0].slice(0).ones_like(), &d[0])?.1.sum())
    };
    let seen = 2.0 + noise(1, [2000, 2]).cast(DType::F64);
    Workload::new(loss, [Array::new([1.4, 1.1, 2.9, 0.9], [4])], [seen])
}

/// 500 RK4 steps of many Lotka-Volterra systems, each with its own two rates.
fn ensemble(gpu: bool) -> Workload {
    let loss = |p: &[Array], d: &[Array]| {
        let (f, h) = (|x: &Array, y: &Array| (x * (&p[0] - y), y * (x - &p[1])), 0.01);
        let step = |(x, y): &(Array, Array)| {
            let a = f(x, y);
            let b = f(&(x + h / 2.0 * &a.0), &(y + h / 2.0 * &a.1));
            let c = f(&(x + h / 2.0 * &b.0), &(y + h / 2.0 * &b.1));
            let e = f(&(x + h * &c.0), &(y + h * &c.1));
            (
                x + h / 6.0 * (a.0 + 2.0 * (b.0 + c.0) + e.0),
                y + h / 6.0 * (a.1 + 2.0 * (b.1 + c.1) + e.1),
            )
        };
        let (x, y) = iterate(500, step, &(d[0].clone(), d[1].clone()))?;
        Ok((x.abs2() + y.abs2()).sum())
    };
    let near = |salt| 1.0 + 0.3 * noise(salt, [pick(gpu, 16384, 1024)]);
    Workload::new(loss, [near(1), near(2)], [near(3), near(4)])
}

/// Leapfrog steps of a periodic wave equation, differentiated in the wave speed.
pub fn wave(side: usize, steps: usize) -> Workload {
    let loss = move |p: &[Array], d: &[Array]| {
        let step = |(u, old): &(Array, Array)| {
            let lap = u.roll(0, 1) + u.roll(0, -1) + u.roll(1, 1) + u.roll(1, -1) - 4.0 * u;
            (2.0 * u - old + &p[0] * lap, u.clone())
        };
        Ok(iterate(steps, step, &(d[0].clone(), d[0].clone()))?.0.abs2().sum())
    };
    Workload::new(loss, [0.2 + 0.05 * noise(1, [side; 2])], [noise(2, [side; 2])])
}

/// An LSTM of width 128 over 10,000 steps of a batch of 16, with 16 inputs.
fn long_lstm(_: bool) -> Workload {
    let loss = |p: &[Array], d: &[Array]| {
        let [input_weight, hidden_weight, bias] = [0, 1, 2].map(|at| p[at].clone());
        let lstm = nn::Lstm { input_weight, hidden_weight, bias };
        Ok(lstm.apply(&d[0], &lstm.zero_state([16])).0.abs2().mean())
    };
    let params = [0.25 * noise(1, [16, 512]), 0.09 * noise(2, [128, 512]), noise(3, [512])];
    Workload::new(loss, params, [noise(4, [10_000, 16, 16])])
}
