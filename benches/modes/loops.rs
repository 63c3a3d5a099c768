//! Loops whose members share more and more parameters, and a descent within a descent.

use std::ops::Mul;

use dualcast::scalar::Number;
use dualcast::*;

use crate::workload::{Workload, noise};

pub const KINDS: [&str; 4] = ["scan", "iterate", "while_loop", "cond"];
pub const PARAMETERS: [usize; 8] = [1, 2, 3, 4, 6, 8, 12, 16];
const STEPS: usize = 200;

/// Oscillators whose force is a polynomial with these coefficients. The `cond` is within a scan.
pub fn oscillators(kind: &'static str, parameters: usize, members: usize) -> Workload {
    let loss = move |p: &[Array], d: &[Array]| {
        let step = |(x, v): &(Array, Array)| {
            let force =
                (0..parameters).fold(Array::scalar(0.0), |sum, at| (sum + p[0].slice(at)) * x);
            let v = v + 0.02 * (force.tanh() - x);
            (x + 0.02 * &v, v)
        };
        let member = |x: &Array| {
            let start = (x.clone(), x.zeros_like());
            let driven = |(x, v): &(Array, Array), push: &Array| step(&(x.clone(), v + push));
            let counted = |(state, i): &(_, Array)| (step(state), i + 1);
            let either = |state: &(Array, Array), push: &Array| {
                Ok((cond(&state.0.gt(0.0), step, |state| driven(state, push), state)?, ()))
            };
            let (x, _) = match kind {
                "scan" => scan(|state, push| (driven(state, push), ()), &start, &d[1])?.0,
                "iterate" => iterate(STEPS, step, &start)?,
                "cond" => scan(either, &start, &d[1])?.0,
                _ => while_loop(|(_, i)| i.lt(x + STEPS), counted, &(start, Array::scalar(0)))?.0,
            };
            Ok(x.abs2())
        };
        Ok(vmap(member, &d[0])?.sum())
    };
    Workload::new(
        loss,
        [0.3 * noise(1, [parameters])],
        [noise(2, [members]), 0.01 * noise(3, [STEPS])],
    )
}

const RATE: f64 = 0.01;
const TOLERANCE: f64 = 1e-10;

/// Where a descent from `start` ends, whose loss holds the end of another descent.
pub fn descents(start: &Array) -> Result<Array> {
    let descend = |f: &dyn Fn(&Array) -> Result<Array>, start: &Array| {
        let step = |(x, _): &(Array, Array)| {
            let slope = grad(f, x)?;
            Ok((x - RATE * &slope, slope.abs2().sum()))
        };
        let start = (start.clone(), Array::scalar(1.0));
        Ok(while_loop(|(_, size)| size.gt(TOLERANCE), step, &start)?.0)
    };
    let outer = |x: &Array| {
        let inner = |y: &Array| Ok((y - x).abs2().sum() + y.slice(0) * y.slice(1) * x.slice(0));
        let y: Array = descend(&inner, start)?;
        Ok((x - 0.5).abs2().sum() + y.abs2().sum())
    };
    descend(&outer, start)
}

/// The same on dual numbers, which rustc compiles.
pub fn scalar_descents(start: [f64; 2]) -> [f64; 2] {
    fn descend<T: Number + From<f64> + Mul<f64, Output = T>>(
        slope: impl Fn([T; 2]) -> [T; 2],
        start: [f64; 2],
    ) -> [T; 2] {
        let (mut x, mut size) = (start.map(Into::into), T::one());
        while size > TOLERANCE.into() {
            let [a, b] = slope(x);
            (x, size) = ([x[0] - a * RATE, x[1] - b * RATE], a * a + b * b);
        }
        x
    }
    let outer = |x: [Dual<f64, 2>; 2]| {
        let inner = |y: [Dual<Dual<f64, 2>, 2>; 2]| {
            let [a, b] = x.map(Dual::constant);
            (y[0] - a) * (y[0] - a) + (y[1] - b) * (y[1] - b) + y[0] * y[1] * a
        };
        let y = descend(|y| inner(Dual::variables(y)).partials, start);
        (x[0] - 0.5) * (x[0] - 0.5) + (x[1] - 0.5) * (x[1] - 0.5) + y[0] * y[0] + y[1] * y[1]
    };
    descend(|x| outer(Dual::variables(x)).partials, start)
}
