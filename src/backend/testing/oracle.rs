//! What a kernel means: each value at every position, one instruction after another, in `f64`.

use crate::graph::Reduction;
use crate::plan::{EdgeKind, Kernel, Layout, SinkKind, Source, Table};
use crate::scalar::integer::Bitwise;
use crate::scalar::program::{Id, Kind, Op};
use crate::scalar::table::Binary;
use crate::shape::count;

/// The real numbers that a slot holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Memory {
    pub kind: Kind,
    pub numbers: Vec<f64>,
}

/// The element that `layout` names at each position of the domain, or `None` outside its window.
fn elements(dims: &[usize], layout: &Layout) -> Vec<Option<isize>> {
    let element = |mut position: usize| {
        let mut offset = layout.offset;
        for (axis, len) in dims.iter().enumerate().rev() {
            let index = position % len;
            position /= len;
            offset += index as isize * layout.strides[axis];
            for edge in layout.edges.iter().filter(|edge| edge.axis == axis) {
                match (edge.kind, index >= edge.at) {
                    (EdgeKind::Start, false) | (EdgeKind::End, true) => return None,
                    (EdgeKind::Jump(by), true) => offset += by,
                    _ => {}
                }
            }
        }
        Some(offset)
    };
    (0..count(dims)).map(element).collect()
}

fn combine(reduction: Reduction, a: f64, b: f64) -> f64 {
    match reduction {
        Reduction::Sum => a + b,
        Reduction::Min => a.min(b),
        Reduction::Max => a.max(b),
    }
}

fn arithmetic(op: Op, x: impl Fn(Id) -> f64, kind: Kind) -> f64 {
    match op {
        Op::Literal(literal) if kind.is_float() => literal.float(),
        Op::Literal(literal) => literal.integer() as f64,
        Op::Binary(Binary::Add, a, b) => x(a) + x(b),
        Op::Binary(Binary::Sub, a, b) => x(a) - x(b),
        Op::Binary(Binary::Mul | Binary::Chain, a, b) => x(a) * x(b),
        Op::Binary(Binary::Minimum, a, b) => x(a).min(x(b)),
        Op::Binary(Binary::Maximum, a, b) => x(a).max(x(b)),
        Op::Bitwise(Bitwise::Xor, a, b) => (x(a) != x(b)).into(),
        Op::Compare(comparison, a, b) => comparison.holds(x(a), x(b)).into(),
        Op::Select(mask, a, b) => x(if x(mask) == 1.0 { a } else { b }),
        Op::Cast(a) => x(a),
        _ => unimplemented!("{op:?}"),
    }
}

/// Runs a kernel whose values are small whole numbers, and whose indices are in range.
pub fn run(kernel: &Kernel, slots: &mut [Memory]) {
    let Kernel { dims, reduced, program, sources, sinks } = kernel;
    let len = count(dims);
    let row: usize = dims.iter().zip(reduced).filter(|x| *x.1).map(|x| x.0).product();
    let mut values: Vec<Vec<f64>> = Vec::new();
    for instruction in &program.instructions {
        let op = instruction.op;
        let (Op::Input { index, part } | Op::Derived { index, part, .. }) = op else {
            let at = |at: usize| arithmetic(op, |id| values[id.index()][at], instruction.kind);
            values.push((0..len).map(at).collect());
            continue;
        };
        let (source, parts) = (&sources[index as usize], program.inputs[index as usize].parts());
        let read =
            |slot: usize, at: isize| slots[slot].numbers[at as usize * parts + part as usize];
        let mut from = op.operands().first().map_or(vec![], |id| values[id.index()].clone());
        let elements = source.layout().map_or(vec![], |layout| elements(dims, layout)).into_iter();
        values.push(match *source {
            Source::Array(ref view) => {
                elements.map(|x| x.map_or(0.0, |x| read(view.slot, x))).collect()
            }
            Source::Number(slot) => vec![read(slot, 0); len],
            Source::Index(_) => elements.map(|x| x.unwrap() as f64).collect(),
            Source::Inside(_) => elements.map(|x| x.is_some().into()).collect(),
            Source::Checked(check) => from.iter().map(|x| x.rem_euclid(check.len as f64)).collect(),
            Source::Lookup(Table { ref view, stride }) => {
                let shifted =
                    elements.zip(from).map(|(x, index)| x.unwrap() + index as isize * stride);
                shifted.map(|x| read(view.slot, x)).collect()
            }
            Source::Row(reduction) => {
                for row in from.chunks_mut(row) {
                    let result = row.iter().copied().reduce(|a, b| combine(reduction, a, b));
                    row.fill(result.unwrap());
                }
                from
            }
            Source::Running { reverse } => {
                for row in from.chunks_mut(row) {
                    match reverse {
                        true => (1..row.len()).rev().for_each(|at| row[at - 1] += row[at]),
                        false => (1..row.len()).for_each(|at| row[at] += row[at - 1]),
                    }
                }
                from
            }
        });
    }
    for (sink, output) in sinks.iter().zip(&program.outputs) {
        let (numbers, elements) =
            (&mut slots[sink.view.slot].numbers, elements(dims, &sink.view.layout));
        let mut is_started = vec![false; numbers.len()];
        for position in (0..len).step_by(if sink.per_row { row } else { 1 }) {
            let mut element = elements[position].unwrap();
            if let SinkKind::Scatter { stride, index } = sink.kind {
                element +=
                    values[program.outputs[index].parts[0].index()][position] as isize * stride;
            }
            for (part, id) in output.parts.iter().enumerate() {
                let (at, x) =
                    (element as usize * output.parts.len() + part, values[id.index()][position]);
                numbers[at] = match sink.kind {
                    SinkKind::Scatter { .. } => numbers[at] + x,
                    SinkKind::Reduce(how) | SinkKind::Across(how) | SinkKind::Total(how)
                        if is_started[at] =>
                    {
                        combine(how, numbers[at], x)
                    }
                    _ => x,
                };
                is_started[at] = true;
            }
        }
    }
}
