//! Losses with loops, each of a vector of `F64`s in `[-1, 1)`.

use dualcast::*;

use super::Flow;
use crate::common::{device, noise};

pub struct Program {
    pub name: &'static str,
    pub len: usize,
    pub loss: fn(&Flow, &Array) -> Result<Array>,
}

fn data(seed: u64, shape: impl AsRef<[usize]>) -> Array {
    noise(seed, shape, DType::F64)
}

fn zero() -> Array {
    Array::scalar(0.0)
}

fn counter() -> Array {
    Array::scalar(0)
}

pub fn decay(flow: &Flow, p: &Array) -> Result<Array> {
    let step = |x: &Array, u: &Array| Ok(((x * p.slice(0) + u).sin(), x * u));
    let (last, ys) = flow.scan(false, step, &p.slice(1), &data(1, [23]))?;
    Ok(last + ys.abs2().sum())
}

pub fn backwards(flow: &Flow, p: &Array) -> Result<Array> {
    let step = |(a, b): &(Array, Array), u: &Array| Ok(((b.clone(), (a + b * u).tanh()), a * u));
    let ((a, _), ys) = flow.scan(true, step, &(zero(), p.sum()), p)?;
    Ok(a + (ys * data(2, p.shape()?)).sum())
}

pub fn ensemble(flow: &Flow, p: &Array) -> Result<Array> {
    let [a, b] = p.split(0);
    let step = |(x, y): &(Array, Array)| Ok((x + 0.1 * x * (&a - y), y + 0.1 * y * (x - &b)));
    let (x, y) = flow.iterate(9, step, &(data(3, a.shape()?), data(4, a.shape()?)))?;
    Ok((x.abs2() + y).sum())
}

/// Members share their parameters, and each step sums over them.
pub fn shared(flow: &Flow, p: &Array) -> Result<Array> {
    let step = |(x, total): &(Array, Array), u: &Array| {
        let next = (x.matmul(p.reshape([2, 2])) + u).sin();
        Ok(((next.clone(), total + 0.5 * next.abs2().sum()), next.mean_axes(0)))
    };
    let ((_, total), means) =
        flow.scan(false, step, &(data(5, [11, 2]), zero()), &data(6, [7, 2]))?;
    Ok(total + means.abs2().sum())
}

/// A sum over all positions feeds back into each.
pub fn coupled(flow: &Flow, p: &Array) -> Result<Array> {
    let step = |x: &Array| Ok((x + p * x.mean() + x.cumsum(0).max()).sin());
    Ok(flow.iterate(5, step, &data(7, p.shape()?))?.abs2().sum())
}

pub fn filter(flow: &Flow, p: &Array) -> Result<Array> {
    let eye = Array::eye(3, DType::F64, &device());
    let (f, q, h) = (&eye + 0.1 * data(8, [3, 3]), &eye * p.slice(..3).exp(), data(9, [3]));
    let step = |(x, c): &(Array, Array), y: &Array| {
        let (x, c) = (f.matmul(x), f.matmul(c).matmul(f.transpose()) + &q);
        let (v, s) = (y - h.matmul(&x), h.matmul(&c).matmul(&h) + p.slice(3).exp());
        let gain = c.matmul(&h) / &s;
        let c = &c - gain.unsqueeze(1) * h.matmul(&c);
        Ok(((x + gain * &v, c), v.abs2() / &s + s.ln()))
    };
    Ok(flow.scan(false, step, &(h.zeros_like(), eye.clone()), &data(10, [8]))?.1.sum())
}

pub fn wave(flow: &Flow, p: &Array) -> Result<Array> {
    let speed = 0.2 + 0.05 * p.reshape([2, 1, 1]).broadcast_to([2, 9, 20]).reshape([18, 20]);
    let step = |(u, old): &(Array, Array), source: &Array| {
        let sides = u.roll(0, 1) + u.roll(0, -1) + u.roll(1, 1) + u.roll(1, -1);
        let next = (2.0 * u - old + &speed * (sides - 4.0 * u)).add_slice((3, 4), source);
        Ok(((next, u.clone()), u.slice(7)))
    };
    let start = data(11, [18, 20]);
    Ok(flow.scan(false, step, &(start.clone(), start), &data(12, [10]))?.1.abs2().sum())
}

pub fn spectral(flow: &Flow, p: &Array) -> Result<Array> {
    let step = |z: &Array| Ok((z.fft(0) * p.cis()).ifft(0) * z.abs2().cis());
    let z = flow.iterate(4, step, &noise(13, p.shape()?, DType::C128))?;
    Ok((z.re() * data(14, p.shape()?)).sum())
}

pub fn complex(flow: &Flow, p: &Array) -> Result<Array> {
    let (c, m) = (0.3 * p.slice(0).with_im(p.slice(1)), 0.5 * noise(15, [2, 2], DType::C128));
    let z = flow.iterate(6, |z| Ok(m.matmul(z * z) + &c), &noise(16, [2], DType::C128))?;
    Ok(z.im().sum())
}

pub fn newton(flow: &Flow, p: &Array) -> Result<Array> {
    let a = (4.0 * p.sum()).exp();
    flow.while_loop(|x| (x * x - &a).abs().gt(1e-3 * &a), |x| Ok(0.5 * (x + &a / x)), &a)
}

/// Too many numbers for duals, and with a small budget more steps than checkpoints.
pub fn relaxation(flow: &Flow, p: &Array) -> Result<Array> {
    let step = |(x, t): &(Array, Array)| {
        Ok((x + 0.1 * (x.roll(0, 1) * p).cos(), t + 0.2 + 0.1 * x.slice(0).sin()))
    };
    let end = 2.0 + p.slice(1);
    let (x, t) = flow.while_loop(|(_, t)| t.lt(&end), step, &(p.clone(), zero()))?;
    Ok(x.abs2().sum() * t)
}

pub fn branches(flow: &Flow, p: &Array) -> Result<Array> {
    let step = |x: &Array, u: &Array| {
        let v = x * p.slice(0) + u;
        let next = flow.cond(&v.gt(0.0), |v: &Array| Ok(v.sqrt()), |v| Ok((-v).ln() * 0.1), &v)?;
        let y = flow.cond(&u.gt(p.slice(1)), |()| Ok(p * &next), |()| Ok(p.sin()), &())?;
        Ok((next, y))
    };
    Ok(flow.scan(false, step, &p.sum(), &data(17, [9]))?.1.abs2().sum())
}

/// A descent whose loss holds another.
pub fn descents(flow: &Flow, p: &Array) -> Result<Array> {
    let descend = |f: &dyn Fn(&Array) -> Result<Array>, start: &Array| {
        let step = |(x, _): &(Array, Array)| {
            let slope = grad(f, x)?;
            Ok((x - 0.3 * &slope, slope.abs2().sum()))
        };
        Ok(flow
            .while_loop(|(_, size)| size.gt(1e-2), step, &(start.clone(), Array::scalar(1.0)))?
            .0)
    };
    let inner = |x: &Array| descend(&|y| Ok((y - x.sin()).abs2().sum()), &x.zeros_like());
    descend(&|x| Ok((x - p + 0.3 * inner(x)?).abs2().sum()), &p.ones_like())
        .map(|x: Array| x.abs2().sum())
}

pub fn scans_within(flow: &Flow, p: &Array) -> Result<Array> {
    let step = |x: &Array, row: &Array| {
        let (last, ys) =
            flow.scan(true, |s: &Array, u| Ok(((s + u).sin(), s * u)), x, &(row * p))?;
        Ok((last, ys.abs2().sum()))
    };
    Ok(flow.scan(false, step, &zero(), &data(18, [4, p.size()?]))?.1.sum())
}

pub fn windows(flow: &Flow, p: &Array) -> Result<Array> {
    let step = |(i, b): &(Array, Array)| {
        let pair = (b.slice_at(0, i, 2) * p.take(0, i % 3)).sin() + b.take(0, -1);
        Ok((i + 1, b.set_slice_at(0, i + 1, pair)))
    };
    let (_, b) = flow.iterate(6, step, &(counter(), data(19, [8, 2]) * p.sum()))?;
    Ok((b * data(20, [8, 2])).sum())
}

/// Each member of a batch stops elsewhere, and would soon read past the end.
pub fn histogram(flow: &Flow, p: &Array) -> Result<Array> {
    let table = data(21, [6]) * p.slice(0);
    let end = (3.5 + 3.0 * p.slice(1)).cast(DType::I64);
    let step = |(i, bins): &(Array, Array)| {
        let value = table.take(0, i + 6 - &end) * p.slice(2);
        Ok((i + 1, bins.scatter_add(0, (i * 7 % 300).to(&device()).reshape([1]), value.exp())))
    };
    let (_, bins) = flow.while_loop(|(i, _)| i.lt(&end), step, &(counter(), data(22, [300])))?;
    Ok(bins.abs2().sum())
}

pub fn random_walk(flow: &Flow, p: &Array) -> Result<Array> {
    let step = |(x, key): &(Array, Key)| {
        let [next, own] = key.split();
        Ok(((x * p).cos() + 0.1 * own.normal(p.shape()?, DType::F64, &device()), next))
    };
    Ok(flow.iterate(5, step, &(p.clone(), Key::new(1)))?.0.sum())
}

pub fn own_rules(flow: &Flow, p: &Array) -> Result<Array> {
    let on_host = |x: &Array| {
        Ok(Array::new(Vec::from_iter(x.to_vec()?.into_iter().map(f64::sin)), x.shape()?))
    };
    let opaque = Opaque::new(Array::zeros_like, on_host);
    let sine =
        Custom::new(move |x: &Array| opaque.call(x)).tangent(|saved, t| saved.argument.cos() * t);
    let step = |(x, i): &(Array, Array)| Ok((checkpoint(|x| sine.call(&(x + p)), x)?, i + 0.3));
    Ok(flow.while_loop(|(_, i)| i.lt(1.1 + p.slice(0)), step, &(p.clone(), zero()))?.0.sum())
}

macro_rules! catalogue {
    ($then:ident) => {
        $then! {
            decay 2, backwards 7, ensemble 22, shared 4, coupled 6, filter 4, wave 2, spectral 6,
            complex 2, newton 1, relaxation 10, branches 2, descents 2, scans_within 5, windows 3,
            histogram 3, random_walk 3, own_rules 2
        }
    };
}
pub(super) use catalogue;

macro_rules! listed {
    ($($name:ident $len:literal),*) => {
        pub const PROGRAMS: &[Program] = &[$(Program { name: stringify!($name), len: $len, loss: $name }),*];
    };
}
catalogue!(listed);
