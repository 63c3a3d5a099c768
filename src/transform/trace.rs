//! Runs a function on placeholders to learn its graph, and replays such graphs.

use rustc_hash::FxHashMap;

use super::tree::{self, Tree, refill, template};
use crate::array::{Array, collectives};
use crate::backend::memory;
use crate::dtype::DType;
use crate::error::Result;
use crate::graph::{Graph, Level, Meta, Node, Operation, Primitive, Purpose, Walk};

/// Fewer equal numbers than this stay apart, so that chance does not change a function's kernels.
const MIN_COPIES: usize = 32;

/// A transform's closure, whose type is erased so that a program with many compiles the transform once.
pub(super) type Body<'f> = Box<dyn FnOnce(Vec<Array>) -> Result<Vec<Array>> + 'f>;

/// A function as a graph, whose inputs are the arguments and then the arrays that it captured.
pub(super) struct ClosedGraph {
    pub graph: Graph,
    pub captured: Vec<Array>,
}

impl ClosedGraph {
    pub fn new(
        arguments: &[Meta],
        body: impl FnOnce(Vec<Array>) -> Result<Vec<Array>>,
    ) -> Result<Self> {
        Self::of_body(arguments, Box::new(body))
    }

    fn of_body(arguments: &[Meta], body: Body<'_>) -> Result<Self> {
        let (start, level) = (Operation::next_serial(), Level::open(Purpose::Trace));
        let inputs: Vec<Node> =
            arguments.iter().map(|meta| Node::placeholder(meta.clone(), Some(&level))).collect();
        let run = || body(inputs.iter().cloned().map(Array::of).collect());
        let (outputs, exchanges) = collectives::gathered(&level, run);
        let outputs = tree::nodes(&outputs?)?;

        // What the function builds from constants and captured arrays alone is part of it too, so
        // that it fuses, and a checkpoint recomputes it. Only the mark that a running transform put
        // on its argument must stay outside, since a replay would lose it, and so must the layout of
        // imported memory, which has no rules.
        let is_built_here = |node: &Node| {
            node.outcome().is_none()
                && node.origin().is_some_and(|(operation, _)| {
                    let is_mark = operation.primitive == Primitive::Identity
                        && node.is_watched_unlike(&operation.operands[0]);
                    let is_import = matches!(operation.primitive, Primitive::Strided(_));
                    operation.serial >= start && !is_mark && !is_import
                })
        };
        let walk = Walk::new(inputs.iter().chain(&outputs).chain(&exchanges), |node| {
            node.has_level(&level) || is_built_here(node)
        });
        let graph = walk.graph(outputs.iter().map(|output| walk.number(output)).collect());
        let (leaves, places) = merge_repeated_numbers(&walk.leaves);
        Ok(Self {
            graph: graph
                .with_inputs(leaves.iter().map(|leaf| leaf.meta().clone()).collect(), &places),
            captured: leaves.into_iter().skip(inputs.len()).map(Array::of).collect(),
        })
    }

    /// Traces a function over trees, and also returns a [`template`] of its result.
    pub fn of_tree<X: Tree, Y: Tree>(
        f: impl FnOnce(&X) -> Result<Y>,
        x: &X,
        arguments: &[Meta],
    ) -> Result<(Self, Y)> {
        let mut result = None;
        let traced = Self::new(arguments, |placeholders| {
            let y = f(&refill(x, placeholders)?)?;
            result = Some(template(&y));
            Ok(y.leaves())
        })?;
        Ok((traced, result.expect("tracing runs the function")))
    }

    pub fn inputs(&self, arguments: &[Array]) -> Vec<Array> {
        [arguments, &self.captured].concat()
    }
}

/// The leaves without the copies of a number that a loop has made, and the place of each old one.
fn merge_repeated_numbers(leaves: &[Node]) -> (Vec<Node>, Vec<usize>) {
    let bits = |leaf: &Node| {
        let is_constant = leaf.outcome().is_some() && !leaf.is_watched();
        (is_constant
            && leaf.meta().is_number()
            && leaf.meta().ty.weak
            && leaf.meta().dtype() == DType::F64)
            .then_some(())?;
        Some(memory::download::<f64>(leaf).ok()?[0].to_bits())
    };
    let numbers: Vec<Option<u64>> = leaves.iter().map(bits).collect();
    let mut copies: FxHashMap<u64, usize> = FxHashMap::default();
    numbers.iter().flatten().for_each(|&bits| *copies.entry(bits).or_default() += 1);

    let (mut kept, mut firsts) = (Vec::new(), FxHashMap::default());
    let place = |(leaf, bits): (&Node, Option<u64>)| {
        let mut keep = || {
            kept.push(leaf.clone());
            kept.len() - 1
        };
        match bits.filter(|bits| copies[bits] >= MIN_COPIES) {
            Some(bits) => *firsts.entry(bits).or_insert_with(keep),
            None => keep(),
        }
    };
    let places = leaves.iter().zip(numbers).map(place).collect();
    (kept, places)
}

/// Records a graph's calls again, on other inputs.
pub(super) fn replay(graph: &Graph, inputs: Vec<Array>) -> Result<Vec<Array>> {
    graph.interpret(inputs, |call, operands| {
        Array::record_many(call.primitive.clone(), &operands, call.results.clone())
    })
}
