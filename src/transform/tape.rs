//! Runs a function, and keeps the operations that link its results to its arguments.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::rules::rules;
use super::trace::Body;
use super::{group, tree};
use crate::array::{Array, collectives};
use crate::error::Result;
use crate::graph::{Level, Meta, Node, Primitive, Purpose, Visit, Walk};
use crate::ops::elementwise;
use crate::ops::rules::{Applied, Mode};

/// One operation on a tape. Its values are named by number.
pub(super) struct Entry {
    pub call: Applied,
    /// For each operand, its number if derivatives flow through it.
    pub sources: SmallVec<[Option<usize>; 3]>,
    pub targets: SmallVec<[usize; 1]>,
    /// Whether other ranks need its rules to run, even on derivatives that are all zero.
    pub communicates: bool,
}

impl Entry {
    pub fn active(&self) -> SmallVec<[bool; 16]> {
        self.sources.iter().map(Option::is_some).collect()
    }

    /// Whether this is a broadcast whose slopes do not depend on its active operands.
    pub fn is_linear(&self) -> bool {
        matches!(&self.call.primitive, Primitive::Broadcast(program) if elementwise::rules::is_linear(program, &self.active()))
    }
}

/// One side of a tape: its arguments, or its results.
pub(super) struct Endpoints {
    pub metas: Vec<Meta>,
    /// The number of each one that derivatives flow through.
    pub values: Vec<Option<usize>>,
}

pub(super) struct Tape {
    pub mode: Mode,
    pub arguments: Endpoints,
    pub results: Endpoints,
    /// Operands first. Each lies on a path from an argument to a result.
    pub entries: Vec<Entry>,
    /// Every value's number is below this.
    pub values: usize,
    /// What stored-duals mode writes in the forward pass.
    pub duals: Vec<Array>,
    /// The results that depend on an opaque call, which every derivative must be
    /// [checked against](super::opaque::checked_against).
    pub opaque_results: Vec<Array>,
}

impl Tape {
    /// Runs `body`, and returns the tape from the `active` arguments to the arrays that it returns.
    pub fn record(
        mode: Mode,
        arguments: &[Array],
        active: &[bool],
        body: impl FnOnce(Vec<Array>) -> Result<Vec<Array>>,
    ) -> Result<(Vec<Array>, Self)> {
        Self::of_body(mode, arguments, active, Box::new(body))
    }

    fn of_body(
        mode: Mode,
        arguments: &[Array],
        active: &[bool],
        body: Body<'_>,
    ) -> Result<(Vec<Array>, Self)> {
        let level = Level::open(Purpose::Derivative);
        let mark =
            |(node, &is_active): (Node, &bool)| if is_active { node.marked(&level) } else { node };
        let inputs: Vec<Node> = tree::nodes(arguments)?.into_iter().zip(active).map(mark).collect();
        let run = || body(inputs.iter().cloned().map(Array::of).collect());
        let (results, exchanges) = collectives::gathered(&level, run);
        let results = results?;
        let outputs = tree::nodes(&results)?;

        let opaque_results = outputs.iter().filter(|node| node.has_opaque_call_in(&level));
        let opaque_results = opaque_results.cloned().map(Array::of).collect();

        let marks: FxHashSet<usize> = inputs.iter().map(Node::key).collect();
        let walk = Walk::new(inputs.iter().chain(&outputs).chain(&exchanges), |node| {
            node.has_level(&level) && !marks.contains(&node.key())
        });
        let number = |node: &Node| node.has_level(&level).then(|| walk.number(node));
        let ends = |nodes: &[Node]| Endpoints {
            metas: nodes.iter().map(|node| node.meta().clone()).collect(),
            values: nodes.iter().map(number).collect(),
        };
        let (arguments, outputs, values) = (ends(&inputs), ends(&outputs), walk.nodes().count());
        let exchanges: Vec<usize> =
            exchanges.into_iter().filter_map(|node| number(&node)).collect();
        let entries = live_entries(&walk, number, &outputs, &exchanges, values)?;
        // Closing the level lets what follows count as constants, and frees what no entry needs.
        drop((walk, level));

        let duals = Vec::new();
        let mut tape =
            Self { mode, arguments, results: outputs, entries, values, duals, opaque_results };
        if mode != Mode::Reverse {
            tape.entries = group::group(std::mem::take(&mut tape.entries), &tape.results, values);
        }
        if mode == Mode::StoredDuals {
            tape.store_duals()?;
        }
        Ok((results, tape))
    }

    /// Whether it has collectives. A gradient then needs a pullback, since a tangent would be that of a
    /// change on all ranks at once.
    pub fn communicates(&self) -> bool {
        self.entries.iter().any(|entry| entry.communicates)
    }

    /// Drops the entries, so that evaluating keeps no intermediate value for them.
    pub fn into_opaque_results(self) -> Vec<Array> {
        self.opaque_results
    }

    fn store_duals(&mut self) -> Result<()> {
        for entry in &mut self.entries {
            let Primitive::Broadcast(program) = &entry.call.primitive else { continue };
            let stored = elementwise::rules::store_duals(program, &entry.call, &entry.active())?;
            *entry = Entry {
                call: stored.linear,
                sources: stored.operands.iter().map(|&operand| entry.sources[operand?]).collect(),
                targets: stored.results.iter().map(|&result| entry.targets[result]).collect(),
                communicates: false,
            };
            self.duals.extend(stored.duals);
        }
        Ok(())
    }
}

/// The walk's operations that some result's derivative depends on, here or on another rank.
fn live_entries(
    walk: &Walk,
    number: impl Fn(&Node) -> Option<usize>,
    results: &Endpoints,
    exchanges: &[usize],
    values: usize,
) -> Result<Vec<Entry>> {
    let mut is_live = vec![false; values];
    results.values.iter().flatten().chain(exchanges).for_each(|&value| is_live[value] = true);
    let followed: FxHashSet<usize> = exchanges.iter().copied().collect();
    let (mut entries, mut end) = (Vec::with_capacity(walk.visits.len()), values);
    for Visit { operation, results } in walk.visits.iter().rev() {
        let targets = end - operation.results.len()..end;
        end = targets.start;
        if !is_live[targets.clone()].contains(&true) {
            continue;
        }
        let primitive = &operation.primitive;
        let (rules, flow) = (rules(primitive), primitive.traits().flow);
        let source = |(operand, node): (usize, &Node)| {
            number(node).filter(|_| (0..results.len()).any(|result| flow.links(operand, result)))
        };
        let mut sources: SmallVec<[Option<usize>; 3]> =
            operation.operands.iter().enumerate().map(source).collect();
        rules.restrict_sources(&mut sources)?;
        sources.iter().flatten().for_each(|&value| is_live[value] = true);
        let save = |(operand, node): (usize, &Node)| {
            Array::of(if rules.needs_operand(operand) {
                node.clone()
            } else {
                Node::placeholder(node.meta().clone(), None)
            })
        };
        let operands = operation.operands.iter().enumerate().map(save).collect();
        let keep = |(position, node): (usize, &Option<Node>)| {
            let node = node.as_ref().filter(|node| rules.keeps_result(position, node))?;
            Some((position, Array::of(node.clone())))
        };
        let kept = results.iter().enumerate().filter_map(keep).collect();
        let call = Applied {
            primitive: primitive.clone(),
            operands,
            results: operation.results.clone(),
            kept,
        };
        let communicates = targets.clone().any(|value| followed.contains(&value));
        entries.push(Entry { call, sources, targets: targets.collect(), communicates });
    }
    entries.reverse();
    Ok(entries)
}
