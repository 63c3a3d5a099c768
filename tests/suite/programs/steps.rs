//! The steps of one operation or a few, by family.

use std::sync::Arc;

use dualcast::*;

use super::kinds::Takes::{Any, Floats, Ordered};
use super::kinds::{Kind, kind};
use super::program::{Flow, block};
use super::propose::{Proposer, Step, beside, joint, step};
use crate::common::MODES;
use crate::functions::{Function, functions};

pub fn formulas() -> Vec<Kind> {
    vec![
        kind("x + y", Any, |p| step!(x = p.x, y = p.partner()? => x + y)),
        kind("x * y", Any, |p| step!(x = p.x, y = p.partner()? => x * y)),
        kind("x * y + z", Any, |p| step!(x = p.x, y = p.partner()?, z = p.partner()? => x * y + z)),
        kind("c * x - y", Any, |p| step!(x = p.x, y = p.partner()?; c = p.number() => c * x - y)),
        kind(
            "complex factor",
            Any,
            |p| step!(x = p.x; c = p.number() => x * Complex64::new(0.5, c)),
        ),
        kind("positive", Any, |p| step!(x = p.x; c = p.number() => 1.0 + c + 0.25 * x.re().sin())),
        kind(
            "branch",
            Any,
            |p| step!(x = p.x, y = p.partner()?, z = p.partner()?; c = p.number() => x.re().gt(c).select(y, z)),
        ),
        kind("broadcast", Any, |p| {
            step!(x = p.x, y = p.partner()?; c = p.number() => {
                broadcast([x, y], |[x, y]| x.tanh() * y / (y.abs2() + 2.0 + c))
            })
        }),
        kind("broadcast_many", Any, |p| {
            step!(x = p.x, y = p.partner()? => {
                let [p, q, _] = broadcast_many([x, y], |[x, y]| [x * y, x.cos(), y.exp()]);
                p + q.mean()
            })
        }),
        kind(
            "cast to real",
            Ordered,
            |p| step!(x = p.x; dtype = p.dice.pick(&[DType::F64, DType::I64]) => (2.5 * x).cast(dtype)),
        ),
        kind("cast to complex", Any, |p| step!(x = p.x => (2.5 * x).cast(DType::C128))),
        kind(
            "number from the host",
            Any,
            |p| step!(x = p.x, y = p.operand(|_| true)? => x * y.mean().to(&Device::cpu()).cos()),
        ),
        kind("uniform", Any, |p| {
            let other = p.partner()?;
            step!(x = p.x; seed = other as u64, shape = p.shape(other).to_vec() => {
                x + Key::new(seed).uniform(&shape, DType::F64, &x.device().unwrap())
            })
        }),
        kind("draws with parameters", Any, |p| {
            step!(x = p.x; seed = p.x as u64, c = p.number(), which = p.dice.below(4) => {
                // Differences of draws are not their slopes, so the parameters are constants.
                let (key, shape, device) = (Key::new(seed), x.shape().unwrap(), &x.device().unwrap());
                x + match which {
                    0 => key.gamma(1.0 + c.abs(), shape, DType::F64, device),
                    1 => key.log_gamma(1.0 + c.abs(), shape, DType::F64, device),
                    2 => key.beta(1.0 + c.abs(), 0.5, shape, DType::F64, device),
                    _ => key.poisson(30.0 * c.abs(), shape, device),
                }
            })
        }),
        kind(
            "shifts",
            Ordered,
            |p| step!(x = p.x; count = p.dice.below(4) => ((2.5 * x).cast(DType::I64) << count) >> 1_i64),
        ),
        kind("custom rule", Any, |p| {
            step!(x = p.x => {
                let sinh = Custom::new(|x: &Array| (x.exp() - (-x).exp()).stop_gradient() / 2.0);
                sinh.tangent(|saved, tangent| saved.argument.cosh() * tangent).call(x).into()
            })
        }),
    ]
}

/// A kind for each function of the rule table.
pub fn table_functions() -> Vec<Kind> {
    let all = functions();
    let one = |&Function { name, kinds, apply }: &Function| {
        let takes_complex = all.iter().any(|f| f.name == name && !f.kinds.contains('x'));
        kind(name, if takes_complex { Any } else { Ordered }, move |p| {
            let others = (1..kinds.len()).map(|_| p.partner()).collect::<Option<Vec<_>>>()?;
            let operands = [vec![p.x], others].concat();
            let (text, read) = (format!("{name} of the values {operands:?}"), operands.clone());
            let apply = move |values: &[Array], _: Flow<'_>| {
                apply(&read.iter().map(|&value| values[value].clone()).collect::<Vec<_>>())
            };
            Some(Step { text, apply: Arc::new(apply), operands, depth: 0 })
        })
    };
    all.iter().filter(|f| !f.kinds.contains('z')).map(one).collect()
}

pub fn views() -> Vec<Kind> {
    vec![
        kind(
            "permute",
            Any,
            |p| step!(x = p.x; order = p.dice.shuffled(p.own.len()) => x.permute(&order)),
        ),
        kind(
            "swap_axes",
            Any,
            |p| step!(x = p.x; a = p.axis()?, b = p.axis()? => x.swap_axes(a, b)),
        ),
        kind("slice", Any, |p| step!(x = p.x; slices = p.slices() => x.slice(&*slices))),
        kind("slice_axis", Any, |p| {
            step!(x = p.x; axis = p.filled_axis()?, start = p.dice.below(p.len(axis).min(3)) => {
                x.slice_axis(axis, start..)
            })
        }),
        kind(
            "unsqueeze",
            Any,
            |p| step!(x = p.x; axis = p.axis().unwrap_or(0) => x.unsqueeze(axis)),
        ),
        kind(
            "reshape to a matrix",
            Any,
            |p| step!(x = p.x; len = p.filled_axis().map_or(1, |axis| p.len(axis)) => x.reshape([len as isize, -1])),
        ),
        kind("reshape", Any, |p| {
            let shape: Vec<usize> =
                p.dice.shuffled(p.own.len()).iter().map(|&axis| p.own[axis]).collect();
            step!(x = p.x; shape => x.reshape(&shape))
        }),
        kind("broadcast_to", Any, |p| {
            let stretch = |&len: &usize| if len == 1 { p.dice.pick(&[1, 2, 3]) } else { len };
            let shape: Vec<usize> = [1].iter().chain(p.own).map(stretch).collect();
            step!(x = p.x; shape => x.broadcast_to(&shape))
        }),
        kind("flip", Any, |p| step!(x = p.x; axis = p.axis()? => x.flip(axis))),
        kind(
            "through the host",
            Any,
            |p| step!(x = p.x => beside(&x.to(&Device::cpu()).flatten(), x)),
        ),
    ]
}

pub fn reductions() -> Vec<Kind> {
    vec![
        kind("sum_axes", Any, |p| step!(x = p.x; axes = p.axes() => x.sum_axes(&axes))),
        kind("mean_axes", Any, |p| step!(x = p.x; axes = p.axes() => x.mean_axes(Keep(&axes)))),
        kind("mean", Any, |p| step!(x = p.x => x.mean())),
        kind(
            "max_axes",
            Ordered,
            |p| step!(x = p.x; axes = p.filled_axes()? => x.max_axes(Keep(&axes))),
        ),
        kind("min_axes", Ordered, |p| step!(x = p.x; axes = p.filled_axes()? => x.min_axes(&axes))),
        kind("cumsum", Any, |p| step!(x = p.x; axis = p.axis()? => x.cumsum(axis))),
        kind("cumprod", Any, |p| step!(x = p.x; axis = p.axis()? => x.cumprod(axis))),
        kind("prod_axes", Any, |p| step!(x = p.x; axes = p.axes() => x.prod_axes(&axes))),
        kind("var_axes", Any, |p| step!(x = p.x; axes = p.axes() => x.var_axes(Keep(&axes)))),
        kind("std_axes", Any, |p| step!(x = p.x; axes = p.axes() => x.std_axes(&axes))),
        kind("norm_axes", Any, |p| step!(x = p.x; axes = p.axes() => x.norm_axes(Keep(&axes)))),
        kind(
            "logsumexp_axes",
            Ordered,
            |p| step!(x = p.x; axes = p.axes() => x.logsumexp_axes(&axes)),
        ),
        kind("softmax", Ordered, |p| step!(x = p.x; axis = p.axis()? => x.softmax(axis))),
        kind("log_softmax", Ordered, |p| step!(x = p.x; axis = p.axis()? => x.log_softmax(axis))),
        kind("argmax", Ordered, |p| step!(x = p.x; axis = p.filled_axis()? => x.argmax(axis))),
        kind(
            "argmin",
            Ordered,
            |p| step!(x = p.x; axis = p.filled_axis()? => x.gather(axis, x.argmin(axis).unsqueeze(axis))),
        ),
    ]
}

/// A value that broadcasts to the part of `x` that `slices` name.
fn filling(p: &mut Proposer<'_>, slices: &[Slice]) -> Option<usize> {
    p.within(p.values[p.x].slice(slices).shape().unwrap())
}

pub fn rearrangements() -> Vec<Kind> {
    vec![
        kind(
            "set_slice",
            Any,
            |p| step!(x = p.x, y = filling(p, &slices)?; slices = p.slices() => x.set_slice(&*slices, y)),
        ),
        kind(
            "set_slice from a slice",
            Any,
            |p| step!(x = p.x, y = p.twin()?; slices = p.slices() => x.set_slice(&*slices, y.slice(&*slices).sin())),
        ),
        kind(
            "add_slice",
            Any,
            |p| step!(x = p.x, y = filling(p, &slices)?; slices = p.slices() => x.add_slice(&*slices, y)),
        ),
        kind(
            "gather",
            Any,
            |p| step!(x = p.x; axis = p.filled_axis()?, indices = p.indices(axis) => x.gather(axis, beside(&indices, x))),
        ),
        kind("scatter_add", Any, |p| {
            let axis = p.filled_axis()?;
            let (indices, mut updates) = (p.indices(axis), p.own.to_vec());
            updates[p.place(axis)] = indices.shape().unwrap()[p.place(axis)];
            step!(x = p.x, y = p.within(&updates)?; axis, indices => {
                x.scatter_add(axis, beside(&indices, x), y)
            })
        }),
        kind("take", Any, |p| {
            step!(x = p.x; axis = p.filled_axis()?, count = p.new_len(axis), list = p.list(axis, count) => {
                x.take(axis, beside(&list, x))
            })
        }),
        kind("concat", Any, |p| {
            let axis = p.axis()?;
            let (own, place) = (p.own, p.place(axis));
            let joins = |shape: &[usize]| {
                shape.len() == own.len() && (0..own.len()).all(|n| n == place || shape[n] == own[n])
            };
            step!(x = p.x, y = p.operand(joins)?; axis => Array::concat(&[x.clone(), y.clone(), -x], axis))
        }),
        kind(
            "stack",
            Any,
            |p| step!(x = p.x, y = p.twin()?; axis = p.axis().unwrap_or(0) => Array::stack(&[x.clone(), y.clone()], axis)),
        ),
        kind(
            "pad",
            Any,
            |p| step!(x = p.x; axis = p.axis()?, n = p.dice.below(4) => x.pad(axis, n, 1, 0.5)),
        ),
        kind(
            "roll",
            Any,
            |p| step!(x = p.x; axis = p.axis()?, n = p.dice.pick(&[-37, -2, -1, 0, 1, 19]) => x.roll(axis, n)),
        ),
        kind(
            "fftshift",
            Any,
            |p| step!(x = p.x; axis = p.axis()? => x.fftshift(axis) - x.ifftshift(axis).conj()),
        ),
        kind(
            "one_hot",
            Ordered,
            |p| step!(x = p.x; axis = p.filled_axis()?, len = p.len(axis) => x.argmax(axis).one_hot(len, DType::F64)),
        ),
        kind("split", Any, |p| {
            step!(x = p.x; axis = p.axis_where(|len| len % 2 == 0)? => {
                let [front, back] = x.split(axis);
                front * back
            })
        }),
    ]
}

/// Axes to transform, at lengths that may cut or pad them, and the last of those lengths.
fn fft_axes(p: &mut Proposer<'_>) -> Option<(FftAxes, usize)> {
    let axes = p.filled_axes()?;
    let resize = |&axis: &usize| p.dice.pick(&[p.own[axis], p.own[axis], p.own[axis] + 1, 2]);
    let lengths: Vec<usize> = axes.iter().map(resize).collect();
    let norm = p.dice.pick(&[Norm::Backward, Norm::Ortho, Norm::Ortho, Norm::Forward]);
    Some((FftAxes::new(axes).lengths(&lengths).norm(norm), *lengths.last()?))
}

/// The shape of a product of matrices, or of batches of them.
fn product(a: &[usize], b: &[usize]) -> Option<Vec<usize>> {
    let ((a, [rows, depth]), (b, [inner, columns])) =
        (a.split_last_chunk()?, b.split_last_chunk()?);
    (depth == inner).then_some([joint(a, b)?, vec![*rows, *columns]].concat())
}

fn transposed(shape: &[usize]) -> Option<Vec<usize>> {
    let (batch, &[rows, columns]) = shape.split_last_chunk()?;
    Some([batch, &[columns, rows]].concat())
}

pub fn library_calls() -> Vec<Kind> {
    vec![
        kind("fft", Any, |p| step!(x = p.x; axes = fft_axes(p)?.0 => x.fft(axes.clone()))),
        kind("ifft", Any, |p| step!(x = p.x; axes = fft_axes(p)?.0 => x.ifft(axes.clone()))),
        kind("rfft", Any, |p| step!(x = p.x; axes = fft_axes(p)?.0 => x.re().rfft(axes.clone()))),
        kind(
            "irfft",
            Any,
            |p| step!(x = p.x; axes = fft_axes(p)? => x.irfft(axes.1, axes.0.clone())),
        ),
        kind("matmul", Floats, |p| {
            let (own, depth) = (p.own, *p.own.last()?);
            let rows = if own.len() == 1 { &[1, depth] } else { own };
            step!(x = p.x, y = p.operand(|shape| shape == [depth] || product(rows, shape).is_some())? => x.matmul(y))
        }),
        kind("matmul by a transpose", Floats, |p| {
            let own = p.own;
            let fits = |shape: &[usize]| {
                transposed(shape).and_then(|shape| product(own, &shape)).is_some()
            };
            step!(x = p.x, y = p.operand(fits)? => x.matmul(y.transpose()))
        }),
        kind("matmul of a transpose, plus", Floats, |p| {
            let left = transposed(p.own)?;
            let right = p.operand(|shape| product(&left, shape).is_some())?;
            let result = product(&left, p.shape(right))?;
            let term = p.operand(|shape| joint(shape, &result).is_some())?;
            step!(x = p.x, y = right, z = term => x.transpose().matmul(y) + z)
        }),
        kind("sum of matmuls", Floats, |p| {
            transposed(p.own)?;
            step!(x = p.x, y = p.twin()? => x.matmul(y.transpose()) + y.matmul(x.transpose()))
        }),
    ]
}

type Body<'a> = &'a (dyn Fn(&Array) -> Array + Sync);
type Transform = fn(Mode, Body<'_>, &Array) -> Result<Array>;

pub fn transforms() -> Vec<Kind> {
    let one =
        |name, takes, transform: Transform| kind(name, takes, move |p| nested(p, name, transform));
    vec![
        one("grad", Floats, |mode, f, x| mode.grad(|x| f(x).re().sin().sum(), x)),
        one("jvp", Floats, |mode, f, x| Ok(mode.jvp(f, x, &(x * x))?.1)),
        one("vjp", Floats, |mode, f, x| mode.vjp(f, x).and_then(|(y, back)| back.call(&y))),
        one("checkpoint", Any, |_, f, x| checkpoint(f, x)),
        one("compile", Any, |_, f, x| compile(f).call(x)),
        one("vmap", Any, |_, f, x| vmap(f, &Array::stack(&[x.clone(), x * x], 0))),
    ]
}

/// A transform of the last few steps, as a function of one value that captures the others.
fn nested(p: &mut Proposer<'_>, name: &str, transform: Transform) -> Option<Step> {
    let len = (1 + p.dice.below(4)).min(p.steps.len());
    let (steps, first) = (p.steps[p.steps.len() - len..].to_vec(), p.values.len() - len);
    let mut operands: Vec<usize> = steps.iter().flat_map(|step| step.operands.clone()).collect();
    operands.retain(|&value| value < first);
    let depth = 1 + steps.iter().map(|step| step.depth).max()?;
    let is_fit = |value: &usize| p.takes.allows(p.values[*value].dtype().unwrap());
    let arguments: Vec<usize> = operands.iter().copied().filter(is_fit).collect();
    if arguments.is_empty() || depth > 2 {
        return None;
    }
    let argument = p.dice.pick(&arguments);
    let is_small = p.values[argument].size().unwrap() <= 8;
    let mode = p.dice.pick(&MODES[..if is_small { 4 } else { 3 }]);
    let lines = steps.iter().zip(first..).map(|(step, value)| format!("v{value} = {}", step.text));
    let text = block(&format!("{name} in {mode:?} at v{argument} of"), lines);
    let apply = move |values: &[Array], flow: Flow<'_>| {
        let body = |x: &Array| {
            let mut values = values[..first].to_vec();
            values[argument] = x.clone();
            steps.iter().for_each(|step| values.push((step.apply)(&values, flow.traceable())));
            values.pop().unwrap()
        };
        transform(mode, &body, &values[argument]).into()
    };
    Some(Step { text, apply: Arc::new(apply), operands, depth })
}
