//! Which elements of each value matter to the loss: those outside a branch that was not taken, a
//! slice that was not used, and the like. Masks travel backwards as cotangents do, as counts.

use std::ops::Range;

use super::run::{Run, Step};
use crate::array::Array;
use crate::dtype::{DType, Type};
use crate::error::Result;
use crate::graph::{Fft, Meta, Primitive};
use crate::ops::rules::{Derivatives, Mode, Term, Terms};
use crate::scalar::integer::Bitwise;
use crate::scalar::program::{Id, Op};
use crate::scalar::table::{Binary, Unary};
use crate::transform::cotangent::Cotangent;
use crate::transform::evaluate::eval;
use crate::transform::rules::rules;

/// What an influence passes through.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Through {
    Values,
    Derivatives,
    /// Derivatives, even in branches that were not taken at this point.
    AnyBranch,
}

impl Run {
    /// Passes from the last step to the first, and adds up the terms that `pull` gives for each
    /// operand. `meta` describes a value's sum. Returns every value's.
    pub fn sweep(
        &self,
        seeds: &[usize],
        meta: impl Fn(&Meta) -> Meta,
        mut pull: impl FnMut(&Step, Derivatives) -> Result<Terms>,
    ) -> Result<Derivatives> {
        let metas = self.values.iter().map(|value| value.meta().map(&meta));
        let metas: Vec<Meta> = metas.collect::<Result<_>>()?;
        let mut sums: Vec<Cotangent> = metas.iter().map(|_| Cotangent::default()).collect();
        seeds.iter().for_each(|&seed| sums[seed].add(Array::filled(&metas[seed], 1.0)));
        let mut totals: Derivatives = vec![None; sums.len()];
        for step in self.steps.iter().rev() {
            step.results.clone().for_each(|result| totals[result] = sums[result].take());
            let own = totals[step.results.clone()].to_vec();
            if own.iter().any(Option::is_some) {
                eval(&own)?;
                for (&operand, term) in step.operands.iter().zip(pull(step, own)?) {
                    term.into_iter().for_each(|term| sums[operand].add_term(&metas[operand], term));
                }
            }
        }
        Ok(totals.into_iter().zip(&mut sums).map(|(total, rest)| total.or(rest.take())).collect())
    }

    /// For each value, a mask of the elements that the loss, or its gradient, depends on.
    pub fn influence(&self, through: Through) -> Result<Derivatives> {
        let guards = self.guards.iter().filter(|_| through == Through::Values);
        let seeds: Vec<usize> = guards.copied().chain([self.loss]).collect();
        let counts = self.sweep(&seeds, counter, |step, counts| {
            let masks = counts.iter().map(|count| Some(count.as_ref()?.ne(0.0))).collect();
            let follows = |operand: usize| through == Through::Values || step.active[operand];
            let terms = passed_on(step, masks, through)?.into_iter().enumerate();
            Ok(terms.map(|(operand, term)| term.filter(|_| follows(operand))).collect())
        })?;
        Ok(counts.into_iter().map(|count| Some(count?.ne(0.0))).collect())
    }
}

/// A value's own type if it is a float, so that the rules of its operations serve.
fn counter(meta: &Meta) -> Meta {
    if meta.dtype().is_float() { meta.clone() } else { meta.with_type(Type::strong(DType::F32)) }
}

pub(super) fn any(mask: &Array) -> Result<bool> {
    Ok(mask.sum().item::<i64>()? > 0)
}

/// Whether an instruction takes one of its operands, or a constant, and drops the others.
pub(super) fn is_branch(op: Op) -> bool {
    matches!(
        op,
        Op::Select(..)
            | Op::Unary(Unary::Relu, _)
            | Op::Binary(Binary::Minimum | Binary::Maximum, ..)
    )
}

/// The slope of a step of one real instruction in one operand. `None` stands for zero everywhere.
pub(super) fn slope(step: &Step, operand: usize) -> Result<Option<Array>> {
    let mut tangents = vec![None; step.operands.len()];
    tangents[operand] = Some(Array::filled(step.call.operand_meta(operand), 1.0));
    Ok(rules(&step.call.primitive).tangents(&step.call, Mode::Reverse, tangents)?.remove(0))
}

/// The counts that a step hands to its operands, from the masks of its results.
fn passed_on(step: &Step, masks: Derivatives, through: Through) -> Result<Terms> {
    let (call, operands) = (&step.call, 0..step.operands.len());
    let is_float = |operand: usize| call.operand_meta(operand).dtype().is_float();
    let counted = |operand: usize, mask: &Array| {
        let meta = counter(call.operand_meta(operand));
        Term::Dense(mask.retyped(meta.ty).summed_to(&meta.shape).moved(meta.device))
    };
    if let (Some((op, program)), [Some(mask)]) = (step.instruction(), &masks[..]) {
        let term = |operand: usize| {
            let has_slope = is_float(operand) && call.results[0].dtype().is_float();
            Ok(match op {
                Op::Refined(plain, value) if plain != value && through == Through::Values => {
                    let is_value = program.instructions[value.index()].op.input() == Some(operand);
                    is_value.then(|| counted(operand, mask))
                }
                Op::Bitwise(function @ (Bitwise::And | Bitwise::Or), ..)
                    if call.results[0].dtype() == DType::Bool && step.operands.len() == 2 =>
                {
                    let other = call.operands[1 - operand].eq(function == Bitwise::And);
                    Some(counted(operand, &(mask & other)))
                }
                Op::Select(choice, a, b) if !has_slope && through == Through::Values => {
                    let place = |id: Id| program.instructions[id.index()].op.input();
                    let is_taken =
                        match (place(choice), [a, b].map(|arm| place(arm) == Some(operand))) {
                            (Some(choice), [true, false]) if choice != operand => {
                                mask & &call.operands[choice]
                            }
                            (Some(choice), [false, true]) if choice != operand => {
                                mask & !&call.operands[choice]
                            }
                            _ => mask.clone(),
                        };
                    Some(counted(operand, &is_taken))
                }
                _ if has_slope && is_branch(op) && through != Through::AnyBranch => {
                    slope(step, operand)?.map(|slope| counted(operand, &(mask & slope.ne(0.0))))
                }
                _ if through == Through::Values || op.input().is_some() => {
                    Some(counted(operand, mask))
                }
                _ if has_slope => slope(step, operand)?.map(|_| counted(operand, mask)),
                _ => None,
            })
        };
        return operands.map(term).collect();
    }

    let is_pairwise = match call.primitive {
        Primitive::Custom(_) => through == Through::Values,
        Primitive::Barrier | Primitive::After | Primitive::Detach => true,
        _ => false,
    };
    if is_pairwise {
        return Ok(operands.map(|at| Some(counted(at, masks.get(at)?.as_ref()?))).collect());
    }
    let mut is_any = false;
    for mask in masks.iter().flatten() {
        is_any |= any(mask)?;
    }
    let everywhere =
        |at| is_any.then(|| Term::Dense(Array::filled(&counter(call.operand_meta(at)), 1.0)));
    let is_closed = matches!(
        call.primitive,
        Primitive::Custom(_)
            | Primitive::Opaque(_)
            | Primitive::Routine(_)
            | Primitive::Convolution(_)
    );
    let (false, true, [Some(mask)]) = (is_closed, call.results[0].dtype().is_float(), &masks[..])
    else {
        return Ok(operands.map(everywhere).collect());
    };
    // These mix whole lines, with weights that could cancel.
    let lines = |operand: usize, mixed: Range<usize>| {
        let (mut kept, meta) = (call.results[0].shape.clone(), counter(call.operand_meta(operand)));
        kept[mixed].fill(1);
        Some(Term::Dense(mask.retyped(meta.ty).summed_to(&kept).expanded(&meta.shape)))
    };
    let rank = call.results[0].shape.len();
    match call.primitive {
        Primitive::Matmul(_) => {
            return Ok(vec![lines(0, rank - 1..rank), lines(1, rank - 2..rank - 1)]);
        }
        Primitive::Fft(Fft { axes, .. }) => return Ok(vec![lines(0, rank - axes..rank)]),
        _ => {}
    }
    let floats: Vec<bool> = operands.clone().map(is_float).collect();
    let counts = vec![Some(mask.retyped(call.results[0].ty))];
    let mut terms = rules(&call.primitive).adjoints(call, Mode::Reverse, &floats, counts)?;
    terms.resize_with(floats.len(), || None);
    Ok(operands
        .zip(terms)
        .map(|(at, term)| if floats[at] { term } else { everywhere(at) })
        .collect())
}
