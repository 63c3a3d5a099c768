//! Inlines checkpoints, merges equal calls, drops dead ones, and sums products in place.
//!
//! It also threads a *token* through the calls that communicate: each needs the first result of the one
//! before it, and the plan needs the last one's. So no later pass can drop or reorder them.

use std::convert::Infallible;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::unrolled::unrolled;
use super::usage::{self, Usage};
use super::{branches, in_place, twins};
use crate::graph::{Call, Graph, Loops, Meta, Primitive, Recurrence};

/// A graph without identities, checkpoints or custom rules.
pub(super) struct Flat {
    pub inputs: usize,
    /// Of each value.
    pub metas: Vec<Meta>,
    pub entries: Vec<Entry>,
    pub outputs: Vec<usize>,
    /// That of the last call that communicates.
    pub token: Option<usize>,
}

/// A call. A `Matmul` with a third operand adds its product into that operand's memory.
pub(super) struct Entry {
    pub call: Call,
    /// The number of its first result.
    pub first: usize,
    /// The call of the original graph that it came from.
    pub origin: usize,
    /// The value that it waits for, if it communicates and is not the first to.
    pub token: Option<usize>,
}

/// The graph's opaque functions must have their numbers, so that no two calls of them are merged.
pub(super) fn flatten(graph: &Graph, is_body: bool) -> (Flat, Vec<Usage>) {
    let mut flat = inlined(graph);
    let mut usage = usage::analyse(&mut flat);
    flat.accumulate_in_products(&usage, is_body);
    in_place::mark(&mut flat, &mut usage);
    (flat, usage)
}

/// The same loop with a flat body. Nothing is dropped from the loops within it before their twins
/// have been found.
pub(super) fn simplified(recurrence: &Recurrence) -> Recurrence {
    let Flat { inputs, metas, entries, outputs, .. } = inlined(&recurrence.body);
    let mut names: Vec<usize> = (0..metas.len()).collect();
    let (mut calls, mut next) = (Vec::new(), inputs);
    for Entry { mut call, first, .. } in entries {
        call.operands.iter_mut().for_each(|value| *value = names[*value]);
        names[first..][..call.results.len()]
            .iter_mut()
            .zip(next..)
            .for_each(|(name, new)| *name = new);
        next += call.results.len();
        calls.push(call);
    }
    let outputs: Vec<usize> = outputs.into_iter().map(|value| names[value]).collect();
    let body = Graph { inputs: recurrence.body.inputs.clone(), calls, outputs: outputs.clone() };
    let body = body.excerpt_with(&names[..inputs], &outputs, &body.exchanges(), Loops::Whole);
    Recurrence { body: Arc::new(body), ..recurrence.clone() }
}

fn inlined(graph: &Graph) -> Flat {
    let mut inliner = Inliner::default();
    inliner.define(&graph.inputs);
    let outputs = inliner.inline(graph, (0..graph.inputs.len()).collect(), true);
    let Inliner { metas, entries, token, .. } = inliner;
    let mut flat = Flat { inputs: graph.inputs.len(), metas, entries, outputs, token };
    twins::merge(&mut flat);
    flat
}

#[derive(Default)]
struct Inliner {
    metas: Vec<Meta>,
    entries: Vec<Entry>,
    known: FxHashMap<Call, usize>,
    calls: usize,
    token: Option<usize>,
}

impl Inliner {
    fn define(&mut self, metas: &[Meta]) -> usize {
        self.metas.extend_from_slice(metas);
        self.metas.len() - metas.len()
    }

    /// Recurses once for each level of nested checkpoints, which the transforms limit.
    fn inline(&mut self, graph: &Graph, inputs: Vec<usize>, is_outermost: bool) -> Vec<usize> {
        let Ok(outputs) = graph.interpret(inputs, |call, operands| {
            let results = self.add(call, operands);
            self.calls += usize::from(is_outermost);
            Ok::<_, Infallible>(results)
        });
        outputs
    }

    fn add(&mut self, call: &Call, mut operands: SmallVec<[usize; 3]>) -> SmallVec<[usize; 3]> {
        let count = call.results.len();
        match &call.primitive {
            Primitive::Identity | Primitive::Detach | Primitive::Custom(_) => {
                operands.truncate(count);
                return operands;
            }
            Primitive::Checkpoint(body) => {
                return self.inline(body, operands.into_vec(), false).into();
            }
            &Primitive::Routine(routine) => {
                let first @ (_, [_, rows]) = self.metas[operands[0]].member();
                operands.truncate(routine.operands(first).len());
                if routine.unrolls(rows) && call.results[0].count() > 0 {
                    let metas = operands.iter().map(|&value| self.metas[value].clone()).collect();
                    let body = unrolled(routine, metas, &call.results);
                    return self.inline(&body, operands.into_vec(), false).into();
                }
            }
            _ => {}
        }
        let mut call = Call { operands, ..call.clone() };
        if let Primitive::Loop(inner) = &mut call.primitive {
            let (before, hoisted) = simplified(inner).hoisted(true);
            let invariants = call.operands.drain(inner.sequence_places().end..).collect();
            call.operands.extend(self.inline(&before, invariants, false));
            if let Some(selects) = branches::as_selects(&hoisted) {
                return self.inline(&selects, call.operands.into_vec(), false).into();
            }
            *inner = Arc::new(hoisted);
        }
        let first = self.known.get(&call).copied().unwrap_or_else(|| {
            let first = self.define(&call.results);
            self.known.insert(call.clone(), first);
            let token = call.primitive.communicates().then(|| self.token.replace(first)).flatten();
            self.entries.push(Entry { call, first, origin: self.calls, token });
            first
        });
        (first..first + count).collect()
    }
}

impl Flat {
    /// Rewrites `a·b + c·d`, where nothing else uses either product, so that the later product
    /// adds into the earlier. Longer sums follow, since the result is a product again. In the body
    /// of a loop, a product also adds into an input, which may be a running total.
    fn accumulate_in_products(&mut self, usage: &[Usage], is_body: bool) {
        let mut products: FxHashMap<usize, usize> = FxHashMap::default();
        let mut absorbed = vec![false; self.entries.len()];
        for position in 0..self.entries.len() {
            let Entry { call, first, .. } = &self.entries[position];
            let (first, result) = (*first, &call.results[0]);
            let is_private = |value: usize| usage[value].uses == 1 && self.metas[value] == *result;
            let fresh = |(term, total): (usize, usize)| {
                let product = *products.get(&term)?;
                let can_take = products.contains_key(&total) || is_body && total < self.inputs;
                (can_take && self.entries[product].call.operands.len() == 2)
                    .then_some((product, total))
            };
            if let (Primitive::Broadcast(program), &[a, b]) = (&call.primitive, &*call.operands)
                && program.is_sum()
                && is_private(a)
                && is_private(b)
                && let Some((fresh, total)) =
                    fresh((a.max(b), a.min(b))).or_else(|| fresh((a.min(b), a.max(b))))
            {
                let mut call = self.entries[fresh].call.clone();
                call.operands.push(total);
                self.entries[position].call = call;
                absorbed[fresh] = true;
            }
            if let Primitive::Matmul(_) = self.entries[position].call.primitive {
                products.insert(first, position);
            }
        }
        let mut absorbed = absorbed.into_iter();
        self.entries.retain(|_| absorbed.next() == Some(false));
    }
}
