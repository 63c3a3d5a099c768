//! Steps of many operations, as users write them, which a planner should fuse. They take means and
//! bounded functions, so that they stay well conditioned along axes of any length.

use dualcast::*;

use super::kinds::Takes::{Floats, RealFloats};
use super::kinds::{Kind, kind};
use super::propose::{Proposer, Step, beside, step};
use crate::common::MODES;

pub fn stencils() -> Vec<Kind> {
    vec![
        kind("stencil by roll", Floats, |p| {
            step!(x = p.x, y = p.within(p.own)?; axes = p.filled_axes()?, times = 1 + p.dice.below(2) => {
                (0..times).fold(x.clone(), |u, _| {
                    let both = |&axis: &usize| u.roll(axis as isize, 1) + u.roll(axis as isize, -1) - 2.0 * &u;
                    0.1 * y * axes.iter().map(both).reduce(|a, b| a + b).unwrap() + &u
                })
            })
        }),
        kind("roll of a roll", Floats, |p| {
            step!(x = p.x, y = p.twin()?; a = p.axis()?, b = p.axis()?, n = p.dice.below(70) as isize - 35 => {
                (x.roll(a, n) * y).roll(b, -1) + x
            })
        }),
        kind("stencil by pad and slice", Floats, |p| {
            let (axes, reach) = (p.filled_axes()?, 1 + p.dice.below(2));
            let window = |p: &mut Proposer<'_>| -> Vec<Slice> {
                let along = |(axis, &len): (usize, &usize)| {
                    let start = if axes.contains(&axis) { p.dice.below(2 * reach + 1) } else { 0 };
                    (start..start + len).into()
                };
                p.own.iter().enumerate().map(along).collect()
            };
            step!(x = p.x; windows = [(); 3].map(|()| window(p)), axes, reach, fill = p.number() => {
                let padded = axes.iter().fold(x.clone(), |x, &axis| x.pad(axis as isize, reach, reach, fill));
                let [a, b, c] = windows.each_ref().map(|window| padded.slice(&**window));
                0.5 * (a * b - c) + x
            })
        }),
        kind("update of an interior", Floats, |p| {
            let axis = p.axis_where(|len| len >= 2)?;
            let (place, len) = (p.place(axis), p.len(axis));
            let part = |start: usize| {
                [vec![Slice::from(..); place], vec![(start..start + len - 2).into()]].concat()
            };
            step!(x = p.x; parts = [0, 1, 2].map(part) => {
                let [before, middle, after] = parts.each_ref().map(|part| x.slice(&**part));
                x.set_slice(&*parts[1], 0.5 * (before + after) * middle)
            })
        }),
        kind("differences, joined", Floats, |p| {
            step!(x = p.x, y = p.twin()?; axis = p.filled_axis()?, last = p.len(axis) - 1 => {
                let gaps = x.slice_axis(axis, 1..) - x.slice_axis(axis, ..last);
                Array::concat(&[y.slice_axis(axis, ..1), gaps], axis) * y
            })
        }),
    ]
}

pub fn rows() -> Vec<Kind> {
    vec![
        kind("normalisation", Floats, |p| {
            step!(x = p.x, y = p.partner()?; axes = p.filled_axes()? => {
                let centred = x - x.mean_axes(Keep(&axes));
                &centred / (centred.abs2().mean_axes(Keep(&axes)) + 0.3).sqrt() * y
            })
        }),
        kind("gains along a row", Floats, |p| {
            let axis = p.axis_where(|len| len > 16).or_else(|| p.filled_axis())?;
            let along =
                |(n, &len): (usize, &usize)| if n == p.place(axis) { len } else { len.min(1) };
            let first: Vec<Slice> = p.own.iter().enumerate().map(|n| (..along(n)).into()).collect();
            step!(x = p.x, y = p.twin()?; axis, first => {
                x / (x.abs2().mean_axes(Keep(axis)) + 0.3).sqrt() * y.slice(&*first)
            })
        }),
        kind("weights from a maximum", RealFloats, |p| {
            step!(x = p.x, y = p.twin()?; axes = p.filled_axes()? => {
                let shares = (x - x.max_axes(Keep(&axes)).stop_gradient()).exp();
                &shares / shares.sum_axes(Keep(&axes)) * y + x
            })
        }),
        kind("means along and across", Floats, |p| {
            let along = p.filled_axes()?;
            let across: Vec<usize> =
                (0..p.own.len()).filter(|axis| !along.contains(axis)).collect();
            step!(x = p.x; along, across => {
                let scaled = x / (1.0 + x.abs2().mean_axes(Keep(&along)));
                scaled.mean_axes(Keep(&across)) * scaled.abs2().mean_axes(Keep(&along)) + scaled.mean()
            })
        }),
        kind("transmittance", Floats, |p| {
            step!(x = p.x, y = p.twin()?; axis = p.filled_axis()?, len = p.len(axis) => {
                let depth = x.abs2() / len;
                (&depth - depth.cumsum(axis)).exp() * y
            })
        }),
        kind("running mean from the end", Floats, |p| {
            step!(x = p.x; axis = p.filled_axis()?, len = p.len(axis) => {
                let sums = (x - x.mean_axes(Keep(axis))).flip(axis).cumsum(axis).flip(axis) / len;
                (sums * x).mean_axes(Keep(axis)) + x
            })
        }),
    ]
}

/// The squared distances between the points of `x` along `axis` and the first `count` of `y`, which
/// run along the next axis. Coordinates lie along the last axis, unless that is `axis`.
fn distances(x: &Array, y: &Array, axis: isize, count: usize) -> Array {
    let apart = x.unsqueeze(axis + 1) - (0.7 * y + 0.3).slice_axis(axis, ..count).unsqueeze(axis);
    let has_coordinates = x.shape().is_ok_and(|shape| axis as usize + 1 < shape.len());
    if has_coordinates { apart.abs2().mean_axes(-1) } else { apart.abs2() }
}

/// An axis of points, how many of them the other side has, and the axis of the pairs to reduce.
fn pairs(p: &mut Proposer<'_>) -> Option<(isize, usize, isize)> {
    let axis = p.filled_axis()?;
    let most = (p.scale.elements.max(20_000) / p.size().max(1)).clamp(1, p.len(axis));
    let axis = p.place(axis) as isize;
    Some((axis, most - p.dice.below(most.min(3)), axis + p.dice.below(2) as isize))
}

/// The first elements of `x`, in this shape.
fn leading<const N: usize>(x: &Array, shape: [usize; N]) -> Array {
    x.flatten().slice(..shape.iter().product::<usize>()).reshape(shape)
}

pub fn short_axes() -> Vec<Kind> {
    vec![
        kind("sum over pairs", Floats, |p| {
            let (axis, count, over) = pairs(p)?;
            step!(x = p.x, y = p.twin()?; axis, count, over => {
                (distances(x, y, axis, count) + 0.5).sqrt().recip().mean_axes(over)
            })
        }),
        kind("minimum over pairs", Floats, |p| {
            let (axis, count, over) = pairs(p)?;
            step!(x = p.x, y = p.twin()?; axis, count, over => {
                distances(x, y, axis, count).min_axes(over)
            })
        }),
        kind("components, stacked", Floats, |p| {
            let axis = p.axis_where(|len| (2..=16).contains(&len))?;
            step!(x = p.x, y = p.twin()?; axis, len = p.len(axis), to = p.axis()? => {
                let part = |x: &Array, n: usize| x.slice_axis(axis, n % len);
                let cross = |n| part(x, n + 1) * part(y, n + 2) - 0.5 * part(x, n + 2) * part(y, n);
                Array::stack(&(0..len.min(4)).map(cross).collect::<Vec<_>>(), to)
            })
        }),
        kind("batch of small products", Floats, |p| {
            let [m, k, n] = [(); 3].map(|()| p.dice.pick(&[1, 2, 3, 3, 4]));
            let batch = p.size() / (k * m.max(n));
            let others = if p.dice.one_in(3) { batch.min(1) } else { batch };
            step!(x = p.x, y = p.twin()?; left = [batch, m, k], right = [others, k, n] => {
                let (a, b) = (leading(x, left), leading(y, right));
                0.25 * a.matmul(&b).matmul(b.transpose()) + a
            })
        }),
        kind("vmap of a jacobian", RealFloats, |p| {
            let (width, mode) = (2 + p.dice.below(2), p.dice.pick(&MODES));
            let step = step!(x = p.x; shape = [p.size() / width, width], mode => {
                let project = |v: &Array| v.slice(1..) * v.slice(0).sin() / (1.0 + v.abs2().sum());
                vmap(|v| mode.jacobian(project, v), &leading(x, shape)).into()
            });
            Some(Step { depth: 2, ..step? })
        }),
    ]
}

/// Interpolates in the first `side`² elements of `table`, at points that `u` and `v` give.
fn bilinear(table: &Array, side: usize, u: &Array, v: &Array) -> Array {
    let [(row, down), (column, right)] = [u.sin(), v.cos()].map(|wave| {
        let place = (0.4871 * wave + 0.4937) * (side - 1);
        (place.floor().cast(DType::I64), &place - place.floor())
    });
    let at = |offset: usize| table.flatten().take(0, &row * side + &column + offset);
    let line = |start: usize| at(start) * (1.0 - &right) + at(start + 1) * &right;
    line(0) * (1.0 - &down) + line(side) * down
}

pub fn lookups() -> Vec<Kind> {
    vec![
        kind("differences along edges", Floats, |p| {
            let axis = p.filled_axis()?;
            let count = p.new_len(axis);
            step!(x = p.x; axis, from = p.list(axis, count), to = p.list(axis, count) => {
                let apart = x.take(axis, beside(&from, x)) - x.take(axis, beside(&to, x));
                &apart / (apart.abs2().mean_axes(Keep(-1)) + 0.5).sqrt()
            })
        }),
        kind("lookup at computed indices", Floats, |p| {
            let axis = p.filled_axis()?;
            step!(x = p.x; axis, len = p.len(axis), list = p.list(axis, len) => {
                let ramp = Array::arange(len, DType::I64, &x.device().unwrap());
                let list = beside(&list, x);
                x.sin().take(axis, (list.take(0, &list) * 3 + ramp) % len) * x
            })
        }),
        kind("lookup along two axes", Floats, |p| {
            let (a, b) = (p.filled_axis()?, p.filled_axis()?);
            step!(x = p.x; a, b, list = p.list(a, p.len(a)), indices = p.indices(b) => {
                x.take(a, beside(&list, x)).gather(b, beside(&indices, x))
            })
        }),
        kind("bilinear lookup", RealFloats, |p| {
            let table = p.operand(|shape| shape.iter().product::<usize>() >= 4)?;
            let side = p.values[table].size().unwrap().isqrt().min(2 + p.dice.below(4));
            step!(table = table, u = p.x, v = p.within(p.own)?; side => bilinear(table, side, u, v))
        }),
        kind("sums by segment", Floats, |p| {
            let axis = p.filled_axis()?;
            let (place, len) = (p.place(axis), p.len(axis));
            let (bins, mut shape) = (p.new_len(axis).min(len), vec![1; p.own.len()]);
            shape[place] = len;
            step!(x = p.x, y = p.within(p.own)?; axis, bins, segments = p.dice.indices(&shape, bins) => {
                x.slice_axis(axis, ..bins).scatter_add(axis, beside(&segments, x), x * y * bins / len)
            })
        }),
    ]
}
