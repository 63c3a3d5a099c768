//! Which values of a graph depend on which, and the part of it that lies between some.

use std::ops::Range;
use std::sync::Arc;

use super::primitive::Primitive;
use super::structure::{Call, Graph};

/// What a dependence is followed through.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Through {
    Values,
    Derivatives,
}

/// Whether a loop is one call like any other, or is looked into, result by result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Loops {
    Whole,
    Pruned,
}

impl Call {
    /// For each operand, whether the results that are `used` need it.
    pub fn needs(&self, used: &[bool], loops: Loops) -> Vec<bool> {
        match &self.primitive {
            Primitive::Loop(inner) if loops == Loops::Pruned => inner.needed(used).0,
            _ => vec![true; self.operands.len()],
        }
    }
}

impl Graph {
    /// Each call, with the numbers of its results.
    pub fn numbered_calls(&self) -> Vec<(&Call, Range<usize>)> {
        let mut end = self.inputs.len();
        let numbers = self.calls.iter().map(|Call { results, .. }| {
            end += results.len();
            end - results.len()..end
        });
        self.calls.iter().zip(numbers).collect()
    }

    /// The first result of each call that communicates. These are needed even if no output is.
    pub fn exchanges(&self) -> Vec<usize> {
        let calls = self.numbered_calls().into_iter();
        calls.filter(|(call, _)| call.primitive.communicates()).map(|(_, own)| own.start).collect()
    }

    /// For each value, whether it depends on the inputs that are flagged, here or on another rank.
    pub fn reached(&self, inputs: &[bool], through: Through, loops: Loops) -> Vec<bool> {
        let mut values = inputs.to_vec();
        for Call { primitive, operands, results, .. } in &self.calls {
            let given: Vec<bool> = operands.iter().map(|&operand| values[operand]).collect();
            let flow = primitive.traits().flow;
            let derives = |result: usize| {
                let links = |operand: usize| given[operand] && flow.links(operand, result);
                results[result].dtype().is_float() && (0..given.len()).any(links)
            };
            match (primitive, through) {
                (_, Through::Values) if primitive.communicates() => {
                    values.extend(results.iter().map(|_| true))
                }
                (_, Through::Derivatives) if primitive.communicates() => {
                    values.extend(results.iter().map(|meta| meta.dtype().is_float()));
                }
                _ if !given.contains(&true) => values.extend(results.iter().map(|_| false)),
                (Primitive::Loop(inner), _) if loops == Loops::Pruned => {
                    values.extend(inner.reached(&given, through).1);
                }
                (_, Through::Values) => values.extend(results.iter().map(|_| true)),
                (_, Through::Derivatives) => values.extend((0..results.len()).map(derives)),
            }
        }
        values
    }

    /// For each value, whether computing `outputs` uses it, when those that are `given` are known.
    pub fn needed(&self, outputs: &[usize], given: &[usize], loops: Loops) -> Vec<bool> {
        let calls = self.numbered_calls();
        let count = calls.last().map_or(self.inputs.len(), |(_, results)| results.end);
        let (mut needed, mut is_given) = (vec![false; count], vec![false; count]);
        outputs.iter().for_each(|&value| needed[value] = true);
        given.iter().for_each(|&value| is_given[value] = true);
        for (call, results) in calls.into_iter().rev() {
            let used: Vec<bool> = results.map(|value| needed[value] && !is_given[value]).collect();
            if used.contains(&true) {
                let operands = call.operands.iter().zip(call.needs(&used, loops));
                operands.for_each(|(&operand, is_needed)| needed[operand] |= is_needed);
            }
        }
        needed
    }

    /// The input that an output is, but for updates and scatters, which touch few elements.
    pub fn updated_input(&self, output: usize) -> Option<usize> {
        let mut value = self.outputs[output];
        for (call, results) in self.numbered_calls().into_iter().rev() {
            let Some(place) = results.clone().position(|result| result == value) else { continue };
            value = call.operands[match &call.primitive {
                Primitive::Identity | Primitive::Update(_) | Primitive::ScatterAdd(_) => 0,
                Primitive::Loop(inner) if place < inner.carries && inner.only_updates(place) => {
                    place
                }
                _ => return None,
            }];
        }
        Some(value)
    }

    /// An [excerpt](Self::excerpt) that also makes these [exchanges](Self::exchanges).
    pub fn excerpt_with(
        &self,
        inputs: &[usize],
        outputs: &[usize],
        exchanges: &[usize],
        loops: Loops,
    ) -> Self {
        let mut graph = self.excerpt(inputs, &[outputs, exchanges].concat(), loops);
        graph.outputs.truncate(outputs.len());
        graph
    }

    /// The function from some values to others, which they must suffice to compute.
    pub fn excerpt(&self, inputs: &[usize], outputs: &[usize], loops: Loops) -> Self {
        let (metas, needed) = (self.metas(), self.needed(outputs, inputs, loops));
        let mut names = vec![None; metas.len()];
        inputs.iter().enumerate().for_each(|(name, &value)| names[value] = Some(name));
        let name = |names: &[Option<usize>], value: usize| {
            names[value].expect("an excerpt has all the inputs that it needs")
        };

        let (mut calls, mut next) = (Vec::new(), inputs.len());
        for (call, results) in self.numbered_calls() {
            let used: Vec<bool> =
                results.clone().map(|value| needed[value] && names[value].is_none()).collect();
            if !used.contains(&true) {
                continue;
            }
            let (primitive, operands, kept) = match &call.primitive {
                Primitive::Loop(inner) if loops == Loops::Pruned => {
                    let (inner, operands, kept) = inner.pruned(&used);
                    (Primitive::Loop(Arc::new(inner)), operands, kept)
                }
                whole => {
                    (whole.clone(), (0..call.operands.len()).collect(), (0..used.len()).collect())
                }
            };
            calls.push(Call {
                site: call.site,
                primitive,
                operands: operands.iter().map(|&at| name(&names, call.operands[at])).collect(),
                results: kept.iter().map(|&at| call.results[at].clone()).collect(),
            });
            for at in kept {
                names[results.start + at].get_or_insert(next);
                next += 1;
            }
        }
        Self {
            inputs: inputs.iter().map(|&value| metas[value].clone()).collect(),
            outputs: outputs.iter().map(|&value| name(&names, value)).collect(),
            calls,
        }
    }
}
