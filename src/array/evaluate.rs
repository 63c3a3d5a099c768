//! Runs pending work.

use super::keep::Values;
use super::{captures, unasked};
use crate::backend::{Fault, Prepared};
use crate::error::{Error, Result, ensure, error};
use crate::graph::{Buffer, Graph, Node, Walk};
use crate::plan::Fusion;

/// A graph of more calls than this runs in stretches, which bounds the planner's memory.
const MAX_CALLS: usize = 1 << 15;
const STRETCH: usize = MAX_CALLS / 4;

/// The most that a run stores for pending work, which joins it instead if it needs more.
const MAX_AWAITED: usize = 1 << 20;

/// A node's elements, once the work behind them has been submitted.
pub(crate) fn buffer(node: &Node) -> Result<&Buffer> {
    captures::check([node])?;
    if node.outcome().is_none() {
        ensure!(
            !node.is_traced(),
            Tracing,
            "this array has no value while compile, vmap, checkpoint or a loop traces its closure: \
             branch with select or cond, or return the array and read it afterwards"
        );
        evaluate(std::slice::from_ref(node))?;
    }
    node.outcome().expect("evaluating settles a node").as_ref().map_err(Error::clone)
}

/// Gives each of `roots`, none of which is traced, its value or its fault. An error is one that
/// another try might not meet, such as a lack of memory.
pub(crate) fn evaluate(roots: &[Node]) -> Result<()> {
    captures::check(roots)?;
    materialize(&|| roots.to_vec(), roots, 0)
}

pub(super) fn pending(roots: &[Node]) -> Walk {
    let is_pending = |node: &Node| node.outcome().is_none();
    Walk::new(roots.iter().filter(|root| is_pending(root)), is_pending)
}

/// Runs the work behind `roots`, and stores those of its values that are `requested` or worth
/// keeping. They count as `depth` deep from then on.
///
/// `roots` is a closure because a live handle would make `keep` store that value.
pub(super) fn materialize(
    roots: &dyn Fn() -> Vec<Node>,
    requested: &[Node],
    depth: usize,
) -> Result<()> {
    let walk = pending(&roots());
    if walk.visits.len() <= MAX_CALLS {
        return materialize_whole(walk, roots, requested, depth);
    }
    let lasts = walk.visits.chunks_exact(STRETCH).map(|stretch| &stretch[STRETCH - 1]);
    let milestones: Vec<Node> =
        lasts.filter_map(|visit| visit.results.iter().flatten().next().cloned()).collect();
    drop(walk);
    for milestone in milestones {
        let roots = || vec![milestone.clone()];
        materialize_whole(pending(&roots()), &roots, &[], 0)?;
    }
    materialize_whole(pending(&roots()), roots, requested, depth)
}

/// Runs `walk`. After a fault, runs again whatever does not descend from it.
fn materialize_whole(
    mut walk: Walk,
    roots: &dyn Fn() -> Vec<Node>,
    requested: &[Node],
    depth: usize,
) -> Result<()> {
    let mut may_widen = true;
    loop {
        let graph = walk.graph(Vec::new());
        let values = Values::new(&walk, &graph);
        // Running totals and probes join the run, if what they await would take much memory.
        if std::mem::take(&mut may_widen) && is_much_awaited(&values, &graph, requested) {
            let wider = pending(&[roots(), unasked::readers(&walk)].concat());
            if wider.visits.len() <= MAX_CALLS {
                walk = wider;
                continue;
            }
        }
        let inputs: Option<Vec<&Buffer>> =
            walk.leaves.iter().map(|leaf| leaf.outcome()?.as_ref().ok()).collect();
        match inputs.map(|inputs| run(&values, graph, &inputs, requested, depth)) {
            Some(Ok(())) => return Ok(()),
            Some(Err(Fault { error, call: None })) => return Err(error),
            Some(Err(Fault { error, call: Some(call) })) => {
                walk.visits[call]
                    .results
                    .iter()
                    .flatten()
                    .for_each(|node| node.settle(Err(error.clone())));
            }
            None => spread_faults(&walk),
        }
        drop(walk);
        walk = pending(&roots());
    }
}

/// Whether a run would store more than [`MAX_AWAITED`] bytes just for work outside it.
fn is_much_awaited(values: &Values<'_>, graph: &Graph, requested: &[Node]) -> bool {
    let computed = graph.inputs.len()..values.nodes.len();
    // The first test is the cheaper, but counts views too.
    values.unheld_bytes(computed.filter(|&value| values.is_awaited(value))) > MAX_AWAITED
        && values.unheld_bytes(values.to_store(graph, requested).0.into_iter()) > MAX_AWAITED
}

fn run(
    values: &Values<'_>,
    mut graph: Graph,
    inputs: &[&Buffer],
    requested: &[Node],
    depth: usize,
) -> Result<(), Fault> {
    let (stored, is_computed) = values.to_store(&graph, requested);
    if stored.is_empty() {
        return Ok(());
    }
    let bytes = stored.iter().map(|&value| values.bytes(value)).fold(0, usize::saturating_add);

    graph.outputs.clone_from(&stored);
    let opaque = graph.opaque_functions();
    // This plans, compiles and runs.
    let buffers = Prepared::of(graph, Fusion::On)?.run(inputs, &opaque)?;
    for (node, &is_computed) in values.nodes.iter().zip(&is_computed).skip(inputs.len()) {
        node.iter().filter(|_| is_computed).for_each(|node| node.note_computed(depth));
    }
    for (node, buffer) in stored.into_iter().filter_map(|value| values.nodes[value]).zip(buffers) {
        node.settle(Ok(buffer));
    }
    unasked::add_stored(bytes);
    Ok(())
}

/// Hands the leaves' faults down to their descendants.
fn spread_faults(walk: &Walk) {
    for placeholder in walk.leaves.iter().filter(|leaf| leaf.outcome().is_none()) {
        placeholder.settle(Err(error!(
            Tracing,
            "an array escaped from a closure that compile, vmap, checkpoint or a loop traced, so it \
             has no value: return it from the closure instead"
        )));
    }
    for visit in &walk.visits {
        let fault =
            visit.operation.operands.iter().find_map(|operand| operand.outcome()?.as_ref().err());
        if let Some(error) = fault {
            visit.results.iter().flatten().for_each(|node| node.settle(Err(error.clone())));
        }
    }
}
