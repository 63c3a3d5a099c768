//! Inlines checkpoints, merges equal calls, drops dead ones, and counts how each value is used.

use std::convert::Infallible;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::graph::{Call, Graph, Meta, Primitive};
use crate::scalar::program::{Op, Program};
use crate::scalar::table::Binary;

/// A graph without identities, checkpoints or custom rules.
pub(super) struct Flat {
    pub inputs: usize,
    pub values: Vec<Value>,
    pub entries: Vec<Entry>,
    pub outputs: Vec<usize>,
}

pub(super) struct Value {
    pub meta: Meta,
    pub uses: usize,
    /// The elements that all its uses read together.
    pub demand: usize,
    /// Whether it will be needed in memory, so that it is best stored as soon as it is defined.
    pub is_stored: bool,
}

/// A call. A `Matmul` with a third operand adds its product into that operand's memory.
pub(super) struct Entry {
    pub call: Call,
    /// The number of its first result.
    pub first: usize,
    /// The call of the original graph that it came from.
    pub origin: usize,
    /// How many opaque functions came before it.
    pub opaque: usize,
}

pub(super) fn flatten(graph: &Graph) -> Flat {
    let mut inliner = Inliner::default();
    inliner.define(&graph.inputs);
    let outputs = inliner.inline(graph, (0..graph.inputs.len()).collect(), true);
    let Inliner { values, entries, .. } = inliner;
    let mut flat = Flat { inputs: graph.inputs.len(), values, entries, outputs };
    flat.count_uses();
    flat.accumulate_in_products();
    flat
}

#[derive(Default)]
struct Inliner {
    values: Vec<Value>,
    entries: Vec<Entry>,
    known: FxHashMap<Call, usize>,
    calls: usize,
    opaque: usize,
}

impl Inliner {
    fn define(&mut self, metas: &[Meta]) -> usize {
        let value =
            |meta: &Meta| Value { meta: meta.clone(), uses: 0, demand: 0, is_stored: false };
        self.values.extend(metas.iter().map(value));
        self.values.len() - metas.len()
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
            _ => {}
        }
        let is_opaque = matches!(call.primitive, Primitive::Opaque(_));
        let call = Call { operands, ..call.clone() };
        let first = self.known.get(&call).copied().filter(|_| !is_opaque).unwrap_or_else(|| {
            let first = self.define(&call.results);
            self.known.insert(call.clone(), first);
            self.entries.push(Entry { call, first, origin: self.calls, opaque: self.opaque });
            first
        });
        self.opaque += usize::from(is_opaque);
        (first..first + count).collect()
    }
}

impl Flat {
    fn count_uses(&mut self) {
        let values = &mut self.values;
        for &output in &self.outputs {
            values[output].uses += 1;
            values[output].is_stored = true;
        }
        self.entries.reverse();
        self.entries.retain(|Entry { call, first, .. }| {
            let is_live =
                values[*first..][..call.results.len()].iter().any(|result| result.uses > 0);
            for &operand in call.operands.iter().filter(|_| is_live) {
                let value = &mut values[operand];
                let read = if let Primitive::Slice(_) = call.primitive {
                    &call.results[0]
                } else {
                    &value.meta
                };
                value.demand = value.demand.saturating_add(read.count());
                value.uses += 1;
                value.is_stored |= call.primitive == Primitive::Barrier;
            }
            is_live
        });
        self.entries.reverse();
    }

    /// Rewrites `a·b + c·d`, where nothing else uses either product, so that the later product
    /// adds into the earlier. Longer sums follow, since the result is a product again.
    fn accumulate_in_products(&mut self) {
        let mut products: FxHashMap<usize, usize> = FxHashMap::default();
        let mut absorbed = vec![false; self.entries.len()];
        for position in 0..self.entries.len() {
            let Entry { call, first, .. } = &self.entries[position];
            let (first, result) = (*first, &call.results[0]);
            let product = |value: usize| {
                let is_private = self.values[value].uses == 1 && self.values[value].meta == *result;
                products.get(&value).copied().filter(|_| is_private)
            };
            if let (Primitive::Broadcast(program), &[a, b]) = (&call.primitive, &*call.operands)
                && is_sum(program)
                && let (Some(a), Some(b)) = (product(a), product(b))
                && let Some((fresh, total)) = [(a.max(b), a.min(b)), (a.min(b), a.max(b))]
                    .into_iter()
                    .find(|&(fresh, _)| self.entries[fresh].call.operands.len() == 2)
            {
                let mut call = self.entries[fresh].call.clone();
                call.operands.push(self.entries[total].first);
                self.entries[position].call = call;
                absorbed[fresh] = true;
            }
            if self.entries[position].call.primitive == Primitive::Matmul {
                products.insert(first, position);
            }
        }
        let mut absorbed = absorbed.into_iter();
        self.entries.retain(|_| absorbed.next() == Some(false));
    }
}

/// Whether `program` only adds its two inputs, part by part.
fn is_sum(program: &Program) -> bool {
    let op = |id: crate::scalar::program::Id| program.instructions[id.index()].op;
    let adds_part = |(part, &id): (usize, _)| {
        let input = |index| Op::Input { index, part: part as u8 };
        matches!(op(id), Op::Binary(Binary::Add, a, b) if [op(a), op(b)] == [input(0), input(1)])
    };
    matches!(&*program.outputs, [output] if output.parts.iter().enumerate().all(adds_part))
}
