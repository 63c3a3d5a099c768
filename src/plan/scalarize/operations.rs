//! Carries out a graph's calls on one member's values.

use smallvec::{SmallVec, smallvec};

use super::Scalarizer;
use super::axes::Scope;
use super::values::{Backing, Form, MAX_ELEMENTS, Mask, Value, positions};
use crate::graph::{Graph, Primitive, Reduction, Region, Roll, RunningSum, ScatterAdd};
use crate::plan::Layout;
use crate::plan::reindex::{Movement, Reindex};
use crate::plan::serial::Role;
use crate::scalar::program::{Id, Kind, Op, Parts, Program};
use crate::scalar::table::{Binary, Unary};
use crate::shape::{self, Shape};

/// The number of a position, in row-major order.
fn number(position: &[usize], shape: &[usize]) -> usize {
    position.iter().zip(shape).fold(0, |number, (at, len)| number * len + at)
}

/// The axes over which some of `values` is a sum. `None` if `form` has one of those, since each member
/// would then need the whole sum.
pub(super) fn joint_sums<'v>(
    values: impl IntoIterator<Item = &'v Value>,
    form: &Form,
) -> Option<Mask> {
    let summed = values.into_iter().fold(0, |mask, value| mask | value.summed);
    (summed & form.members() == 0).then_some(summed)
}

impl Scalarizer<'_> {
    pub(super) fn graph(
        &mut self,
        graph: &Graph,
        scope: &Scope,
        mut values: Vec<Value>,
    ) -> Option<Vec<Value>> {
        let mut uses = vec![0; scope.values.len()];
        let operands = graph.calls.iter().flat_map(|call| &call.operands);
        operands.chain(&graph.outputs).for_each(|&value| uses[value] += 1);
        for (position, (call, results)) in graph.numbered_calls().into_iter().enumerate() {
            let form = |(meta, axes)| self.choice.form(meta, axes);
            let forms: Vec<Form> =
                call.results.iter().zip(&scope.values[results]).map(form).collect();
            let operands: Vec<Value> = call.operands.iter().map(|&at| values[at].clone()).collect();
            let is_last: Vec<bool> = call.operands.iter().map(|&at| uses[at] == 1).collect();
            call.operands.iter().for_each(|&at| uses[at] -= 1);
            values.extend(match &call.primitive {
                Primitive::Loop(inner) => {
                    self.repeat(inner, &scope.bodies[&position], operands, &is_last, &forms, None)?
                }
                Primitive::Broadcast(program) => self.broadcast(program, &operands, &forms)?,
                Primitive::Barrier | Primitive::After => operands[..forms.len()].to_vec(),
                single => {
                    vec![self.call(single, &operands, is_last.first() == Some(&true), &forms[0])?]
                }
            });
        }
        Some(graph.outputs.iter().map(|&at| values[at].clone()).collect())
    }

    fn call(
        &mut self,
        primitive: &Primitive,
        operands: &[Value],
        is_last_use: bool,
        form: &Form,
    ) -> Option<Value> {
        let summed = joint_sums(operands, form)?;
        let fit =
            |region: &Region, shape: &Shape| Region { shape: shape.clone(), ..region.clone() };
        let elements = match primitive {
            Primitive::Iota => return Some(self.iota(form)),
            Primitive::Transfer => {
                return Some(Value { form: form.clone(), ..operands[0].clone() });
            }
            Primitive::Expand => return Some(operands[0].expanded(form)),
            Primitive::Reshape => return self.moved(&operands[0], Movement::Reshape, form),
            Primitive::Permute(axes) => {
                return self.moved(&operands[0], Movement::Permute(axes.0.clone()), form);
            }
            Primitive::Slice(region) => {
                return self.moved(&operands[0], Movement::Slice(fit(region, &form.shape)), form);
            }
            Primitive::Reduce(reduction) => return self.reduce(*reduction, &operands[0], form),
            Primitive::Matmul(_) => return self.matmul(&operands[0], &operands[1], form),
            Primitive::Gather(gather) => return self.gather(gather, operands, form),
            Primitive::ScatterAdd(ScatterAdd(gather)) => {
                return self.scatter_add(gather, operands, is_last_use);
            }
            Primitive::Update(update) => return self.update(update, operands, is_last_use),
            &Primitive::Roll(Roll { axis, shift }) => {
                let (all, len) = (self.elements(&operands[0])?, form.shape[axis]);
                let source = |mut position: Shape| {
                    position[axis] = (position[axis] + len - shift) % len;
                    all[number(&position, &form.shape)].clone()
                };
                positions(&form.shape).map(source).collect()
            }
            Primitive::Overlay(overlay) => {
                let mut all = self.terms(&operands[0], summed)?;
                for (Region { start, step, .. }, piece) in overlay.0.iter().zip(&operands[1..]) {
                    for (mut position, term) in
                        positions(&piece.form.shape).zip(self.terms(piece, summed)?)
                    {
                        for (axis, at) in position.iter_mut().enumerate() {
                            *at = start[axis].wrapping_add_signed(*at as isize * step[axis]);
                        }
                        all[number(&position, &form.shape)] = term;
                    }
                }
                all
            }
            Primitive::Pack => {
                let fields: Vec<_> = operands
                    .iter()
                    .map(|field| self.terms(field, summed))
                    .collect::<Option<_>>()?;
                (0..form.count())
                    .map(|at| fields[at % fields.len()][at / fields.len()].clone())
                    .collect()
            }
            &Primitive::RunningSum(RunningSum { axis, reverse }) => {
                let mut all = self.elements(&operands[0])?;
                let (step, len) = (shape::row_major(&form.shape)[axis] as usize, form.shape[axis]);
                let last = all.len() - 1;
                for at in (0..=last).filter(|at| at / step % len > 0) {
                    let (own, before) =
                        if reverse { (last - at, last - at + step) } else { (at, at - step) };
                    all[own] = self.combine(Binary::Add, &all[before], &all[own]);
                }
                all
            }
            _ => unreachable!("the analysis of axes refuses the others"),
        };
        Some(Value::of(form, elements, summed))
    }

    pub(super) fn combine(&self, function: Binary, a: &[Id], b: &[Id]) -> Parts {
        a.iter().zip(b).map(|(&a, &b)| self.code.builder.binary(function, a, b)).collect()
    }

    fn iota(&mut self, form: &Form) -> Value {
        let position = form.axes[0].map(|axis| self.code.position(axis));
        let integer = |value: usize| self.code.builder.integer(value as i64, Kind::I64);
        let first = match position {
            Some(position) => {
                self.code.builder.binary(Binary::Mul, position, integer(form.shape[0]))
            }
            None => integer(0),
        };
        Value {
            form: form.clone(),
            layout: Layout::row_major(&form.shape),
            backing: Backing::Index(first),
            summed: 0,
        }
    }

    fn moved(&mut self, value: &Value, how: Movement, form: &Form) -> Option<Value> {
        let how = Reindex::new(&value.form.shape, &form.shape, how);
        let Some(layout) = how.apply(&value.layout, false).layout() else {
            return Some(Value::of(form, self.elements(value)?, value.summed));
        };
        // What is taken from memory that will change must be read now.
        let view = value.viewed(form, layout);
        let may_change =
            value.memory().is_some_and(|memory| self.ports[memory.port].role == Role::Written);
        if may_change && form.count() < value.form.count().min(MAX_ELEMENTS) {
            self.in_registers(&view)
        } else {
            Some(view)
        }
    }

    fn broadcast(
        &mut self,
        program: &Program,
        operands: &[Value],
        forms: &[Form],
    ) -> Option<Vec<Value>> {
        joint_sums(operands, &forms[0])?;
        // The program runs only along the axes on which some operand varies.
        let operands: Vec<Value> = operands
            .iter()
            .map(|operand| {
                operand.expanded(&Form { meta: operand.form.meta.clone(), ..forms[0].clone() })
            })
            .collect();
        let varies = |axis: usize| operands.iter().any(|operand| operand.layout.strides[axis] != 0);
        let lengths = forms[0].shape.iter().enumerate();
        let domain: Shape =
            lengths.map(|(axis, &len)| if varies(axis) { len } else { 1 }).collect();
        (shape::count(&domain) <= MAX_ELEMENTS).then_some(())?;

        let (mut results, mut sums) = (vec![Vec::new(); forms.len()], vec![0; forms.len()]);
        for position in positions(&domain) {
            let inputs: Vec<Parts> =
                operands.iter().map(|x| self.element(x, &position)).collect::<Option<_>>()?;
            let mut values: Vec<(Id, Mask)> = Vec::with_capacity(program.instructions.len());
            for instruction in &program.instructions {
                values.push(match instruction.op {
                    Op::Input { index, part } => {
                        (inputs[index as usize][usize::from(part)], operands[index as usize].summed)
                    }
                    op => self.instruction(op, instruction.kind, &values)?,
                });
            }
            for ((output, result), summed) in
                program.outputs.iter().zip(&mut results).zip(&mut sums)
            {
                let parts = output.parts.iter().map(|id| values[id.index()]);
                *summed = parts.clone().fold(0, |mask, part| mask | part.1);
                result.push(parts.map(|(id, own)| self.as_term(id, own, *summed)).collect());
            }
            self.has_room().then_some(())?;
        }
        let result = |((form, elements), summed): ((&Form, _), _)| {
            Value::of(&Form { shape: domain.clone(), ..form.clone() }, elements, summed)
                .expanded(form)
        };
        Some(forms.iter().zip(results).zip(sums).map(result).collect())
    }

    /// One instruction on values that may be terms of sums, if it is linear in those.
    fn instruction(&mut self, op: Op, kind: Kind, values: &[(Id, Mask)]) -> Option<(Id, Mask)> {
        let sums: SmallVec<[Mask; 3]> =
            op.operands().iter().map(|id| values[id.index()].1).collect();
        let summed = sums.iter().fold(0, |mask, own| mask | own);
        // What each operand must be a sum over.
        let wanted: SmallVec<[Mask; 3]> = match (op, &sums[..]) {
            _ if summed == 0 => sums.clone(),
            (Op::Unary(Unary::Neg, _) | Op::Binary(Binary::Add | Binary::Sub, ..), _) => {
                smallvec![summed; 2]
            }
            (Op::Cast(_), _) if kind == Kind::F64 => sums.clone(),
            (Op::Cast(x), _) if self.code.builder.kind(values[x.index()].0) == Kind::I64 => {
                sums.clone()
            }
            (Op::Binary(Binary::Mul | Binary::Chain, ..), [a, b]) if a & b == 0 => sums.clone(),
            (Op::Binary(Binary::Div, ..), [_, 0]) => sums.clone(),
            (Op::Select(..), [0, ..]) => smallvec![0, summed, summed],
            (Op::MulAdd(..), &[a, b, _]) if a & b == 0 => smallvec![summed & !b, b, summed],
            _ => return None,
        };
        let mut wanted = wanted.into_iter();
        let op = op.map(|id| {
            let (own, from) = values[id.index()];
            self.as_term(own, from, wanted.next().unwrap_or(from))
        });
        Some((self.code.builder.push(op, kind), summed))
    }

    fn reduce(&mut self, reduction: Reduction, value: &Value, form: &Form) -> Option<Value> {
        let function = match reduction {
            Reduction::Sum => Binary::Add,
            _ if value.summed != 0 => return None,
            Reduction::Min => Binary::Minimum,
            Reduction::Max => Binary::Maximum,
        };
        let mut totals: Vec<Parts> = vec![Parts::new(); form.count().min(MAX_ELEMENTS)];
        for (mut position, term) in positions(&value.form.shape).zip(self.elements(value)?) {
            position.iter_mut().zip(&form.shape).for_each(|(at, len)| *at %= len);
            let total = &mut totals[number(&position, &form.shape)];
            *total = if total.is_empty() { term } else { self.combine(function, total, &term) };
        }
        Some(Value::of(form, totals, value.summed | value.form.members() & !form.members()))
    }

    fn matmul(&mut self, left: &Value, right: &Value, form: &Form) -> Option<Value> {
        let inner = left.form.members() & !form.members();
        let summed = left.summed | right.summed;
        (left.summed & right.summed == 0 && summed & inner == 0 && form.count() <= MAX_ELEMENTS)
            .then_some(())?;
        let (a, b) = (self.elements(left)?, self.elements(right)?);
        let (&[.., m, k], &[.., n]) = (&*left.form.shape, &*form.shape) else { return None };

        let builder = &self.code.builder;
        let dot = |pairs: &mut dyn Iterator<Item = (Id, Id)>| {
            let first = pairs.next().map(|(x, y)| builder.binary(Binary::Mul, x, y));
            let add = |sum, (x, y)| builder.push(Op::MulAdd(x, y, sum), builder.kind(x));
            pairs.fold(first.expect("no axis is empty"), add)
        };
        let element = |at: usize| {
            let (row, matrix, column) = (at / n, at / (m * n), at % n);
            let pairs = (0..k).map(|i| (&a[row * k + i], &b[(matrix * k + i) * n + column]));
            if a[0].len() == 1 {
                return smallvec![dot(&mut pairs.map(|(x, y)| (x[0], y[0])))];
            }
            let negated = |id| builder.unary(Unary::Neg, id);
            smallvec![
                dot(&mut pairs.clone().flat_map(|(x, y)| [(x[0], y[0]), (negated(x[1]), y[1])])),
                dot(&mut pairs.flat_map(|(x, y)| [(x[0], y[1]), (x[1], y[0])]))
            ]
        };
        Some(Value::of(form, (0..form.count()).map(element).collect(), summed | inner))
    }
}
