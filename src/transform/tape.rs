//! Runs a function, and keeps the operations that link its results to its arguments.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::{custom, group, tree};
use crate::array::Array;
use crate::error::Result;
use crate::graph::{Level, Meta, Node, Primitive, Purpose, Visit, Walk};
use crate::ops::elementwise;
use crate::ops::rules::{Applied, rules};

/// How one transform differentiates elementwise work, as in `Mode::Reverse.grad(f, &x)`.
///
/// The modes agree up to rounding wherever all intermediate values and slopes are finite. The free
/// functions, such as [`grad`](crate::grad), use the default.
///
/// ```
/// use dualcast::*;
///
/// for mode in [Mode::Mixed, Mode::StoredDuals, Mode::Reverse, Mode::Forward] {
///     let slope = mode.grad(|x| x.powi(3), &Array::scalar(2.0))?;
///     assert_eq!(slope.item::<f64>()?, 12.0);
/// }
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// By dual numbers held in registers, and recomputed in the pullback where that saves memory
    /// traffic. All other operations go in reverse.
    #[default]
    Mixed,
    /// By dual numbers that the forward kernel writes to memory, and that the pullback reads.
    StoredDuals,
    /// By one adjoint for each scalar operation, without dual numbers.
    Reverse,
    /// By tangents through the whole program. A gradient takes one for each real number in the
    /// arguments, so this suits few of them.
    Forward,
}

/// One operation on a tape. Its values are named by number.
pub(super) struct Entry {
    pub call: Applied,
    /// For each operand, its number if derivatives flow through it.
    pub sources: SmallVec<[Option<usize>; 3]>,
    pub targets: SmallVec<[usize; 1]>,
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
pub(super) struct Ends {
    pub metas: Vec<Meta>,
    /// The number of each one that derivatives flow through.
    pub values: Vec<Option<usize>>,
}

pub(super) struct Tape {
    pub mode: Mode,
    pub arguments: Ends,
    pub results: Ends,
    /// Operands first. Each lies on a path from an argument to a result.
    pub entries: Vec<Entry>,
    /// Every value's number is below this.
    pub values: usize,
    /// What stored-duals mode writes in the forward pass.
    pub duals: Vec<Array>,
    /// The results that depend on an opaque call, which must [vouch](super::opaque::vouched_for)
    /// for every slope.
    pub witnesses: Vec<Array>,
}

impl Tape {
    /// Runs `body`, and returns the tape from the `active` arguments to the arrays that it returns.
    pub fn record(
        mode: Mode,
        arguments: &[Array],
        active: &[bool],
        body: impl FnOnce(Vec<Array>) -> Result<Vec<Array>>,
    ) -> Result<(Vec<Array>, Self)> {
        let level = Level::open(Purpose::Derivative);
        let mark =
            |(node, &is_active): (Node, &bool)| if is_active { node.marked(&level) } else { node };
        let inputs: Vec<Node> = tree::nodes(arguments)?.into_iter().zip(active).map(mark).collect();
        let results = body(inputs.iter().cloned().map(Array::of).collect())?;
        let outputs = tree::nodes(&results)?;

        let witnesses = outputs.iter().filter(|node| node.has_opaque_call_in(&level));
        let witnesses = witnesses.cloned().map(Array::of).collect();

        let marks: FxHashSet<usize> = inputs.iter().map(Node::key).collect();
        let walk = Walk::new(inputs.iter().chain(&outputs), |node| {
            node.has_level(&level) && !marks.contains(&node.key())
        });
        let number = |node: &Node| node.has_level(&level).then(|| walk.number(node));
        let ends = |nodes: &[Node]| Ends {
            metas: nodes.iter().map(|node| node.meta().clone()).collect(),
            values: nodes.iter().map(number).collect(),
        };
        let (arguments, outputs, values) = (ends(&inputs), ends(&outputs), walk.nodes().count());
        let entries = live_entries(&walk, number, &outputs, values)?;
        // Closing the level lets what follows count as constants, and frees what no entry needs.
        drop((walk, level));

        let duals = Vec::new();
        let mut tape =
            Self { mode, arguments, results: outputs, entries, values, duals, witnesses };
        if mode != Mode::Reverse {
            tape.entries = group::group(std::mem::take(&mut tape.entries), &tape.results, values);
        }
        if mode == Mode::StoredDuals {
            tape.store_duals()?;
        }
        Ok((results, tape))
    }

    /// Lets go of all else, so that evaluating keeps no intermediate value for the tape.
    pub fn into_witnesses(self) -> Vec<Array> {
        self.witnesses
    }

    fn store_duals(&mut self) -> Result<()> {
        for entry in &mut self.entries {
            let Primitive::Broadcast(program) = &entry.call.primitive else { continue };
            let stored = elementwise::rules::store_duals(program, &entry.call, &entry.active())?;
            *entry = Entry {
                call: stored.linear,
                sources: stored.operands.iter().map(|&operand| entry.sources[operand?]).collect(),
                targets: stored.results.iter().map(|&result| entry.targets[result]).collect(),
            };
            self.duals.extend(stored.duals);
        }
        Ok(())
    }
}

/// The walk's operations that some result's derivative depends on.
fn live_entries(
    walk: &Walk,
    number: impl Fn(&Node) -> Option<usize>,
    results: &Ends,
    values: usize,
) -> Result<Vec<Entry>> {
    let mut is_live = vec![false; values];
    results.values.iter().flatten().for_each(|&value| is_live[value] = true);
    let (mut entries, mut end) = (Vec::with_capacity(walk.visits.len()), values);
    for Visit { operation, .. } in walk.visits.iter().rev() {
        let targets = end - operation.results.len()..end;
        end = targets.start;
        if !is_live[targets.clone()].contains(&true) {
            continue;
        }
        let primitive = &operation.primitive;
        let mut sources: SmallVec<[Option<usize>; 3]> =
            operation.operands.iter().map(&number).collect();
        match primitive {
            Primitive::Barrier => sources[targets.len()..].fill(None),
            Primitive::Custom(rules) => custom::keep_arguments(rules, &mut sources)?,
            _ => {}
        }
        sources.iter().flatten().for_each(|&value| is_live[value] = true);
        let save = |(operand, node): (usize, &Node)| {
            let is_needed = rules(primitive).is_none_or(|rules| rules.needs(operand));
            Array::of(if is_needed {
                node.clone()
            } else {
                Node::placeholder(node.meta().clone(), None)
            })
        };
        let operands = operation.operands.iter().enumerate().map(save).collect();
        let call =
            Applied { primitive: primitive.clone(), operands, results: operation.results.clone() };
        entries.push(Entry { call, sources, targets: targets.collect() });
    }
    entries.reverse();
    Ok(entries)
}
