//! Runs a function on placeholders to learn its graph, and replays such graphs.

use super::tree::{self, Tree, refill, template};
use crate::array::Array;
use crate::error::Result;
use crate::graph::{Graph, Level, Meta, Node, Operation, Primitive, Purpose, Walk};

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
        let (start, level) = (Operation::next_serial(), Level::open(Purpose::Trace));
        let inputs: Vec<Node> =
            arguments.iter().map(|meta| Node::placeholder(meta.clone(), Some(&level))).collect();
        let outputs = tree::nodes(&body(inputs.iter().cloned().map(Array::of).collect())?)?;

        // What the function builds from constants and captured arrays alone is part of it too, so
        // that it fuses, and a checkpoint recomputes it. Only the mark that a running transform put
        // on its argument must stay outside, since a replay would lose it, and so must the layout of
        // imported memory, which has no rules.
        let is_built_here = |node: &Node| {
            node.outcome().is_none()
                && node.origin().is_some_and(|(operation, _)| {
                    let is_mark = operation.primitive == Primitive::Identity && node.is_watched();
                    let is_import = matches!(operation.primitive, Primitive::Strided(_));
                    operation.serial >= start && !is_mark && !is_import
                })
        };
        let walk = Walk::new(inputs.iter().chain(&outputs), |node| {
            node.has_level(&level) || is_built_here(node)
        });
        let graph = walk.graph(outputs.iter().map(|output| walk.number(output)).collect());
        Ok(Self {
            graph,
            captured: walk.leaves[inputs.len()..].iter().cloned().map(Array::of).collect(),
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

/// Records a graph's calls again, on other inputs.
pub(super) fn replay(graph: &Graph, inputs: Vec<Array>) -> Result<Vec<Array>> {
    graph.interpret(inputs, |call, operands| {
        Array::record_many(call.primitive.clone(), &operands, call.results.clone())
    })
}
