//! Runs pending work, and decides which of its values to keep.

use std::cell::Cell;

use super::captures;
use crate::backend::{Fault, Prepared};
use crate::error::{Error, Result, ensure, error};
use crate::graph::{Buffer, Cost, Node, Walk};
use crate::plan::Fusion;

/// Pending work runs unasked when its longest chain reaches a multiple of this. A loop then cuts
/// its graph at the same places again and again, and so finds its plans in the cache.
const DEPTH_BUDGET: usize = 1024;

/// The budget while pending work keeps more than [`MEMORY_BUDGET`] bytes alive.
const TIGHT_DEPTH_BUDGET: usize = 32;
const MEMORY_BUDGET: usize = 256 << 20;

/// A graph of more calls than this runs in stretches, which bounds the planner's memory.
const MAX_CALLS: usize = 1 << 15;
const STRETCH: usize = MAX_CALLS / 4;

thread_local!(static IS_TENTATIVE: Cell<bool> = const { Cell::new(false) });

/// Records work that may never be due, as a branch's is. None of it runs unless it is read.
pub(crate) fn tentatively<T>(record: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_TENTATIVE.set(self.0);
        }
    }
    let _restore = Restore(IS_TENTATIVE.replace(true));
    record()
}

pub(crate) fn is_tentative() -> bool {
    IS_TENTATIVE.get()
}

/// Whether the work behind these nodes may run unasked: no transform will build on it, and it is
/// sure to be due.
pub(crate) fn may_start<'n>(nodes: impl IntoIterator<Item = &'n Node>) -> bool {
    !is_tentative() && !nodes.into_iter().any(Node::is_watched)
}

/// Evaluates one operation's new results if too much work is pending behind them.
pub(super) fn keep_within_budget(results: &[Node]) {
    let Some(node) = results.first() else { return };
    let budget =
        if node.pinned_bytes() > MEMORY_BUDGET { TIGHT_DEPTH_BUDGET } else { DEPTH_BUDGET };
    if node.depth().is_multiple_of(budget) && may_start(results) {
        // After a failure the work is still pending, so the read that needs it reports the error.
        _ = evaluate(results);
    }
}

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
    let walk = pending(roots);
    if walk.visits.len() <= MAX_CALLS {
        return settle(walk, roots);
    }
    let ends = walk.visits.chunks_exact(STRETCH).map(|stretch| &stretch[STRETCH - 1]);
    let milestones: Vec<Node> =
        ends.filter_map(|visit| visit.results.iter().flatten().next().cloned()).collect();
    drop(walk);
    for milestone in milestones {
        let milestone = [milestone];
        settle(pending(&milestone), &milestone)?;
    }
    settle(pending(roots), roots)
}

fn pending(roots: &[Node]) -> Walk {
    let is_pending = |node: &Node| node.outcome().is_none();
    Walk::new(roots.iter().filter(|root| is_pending(root)), is_pending)
}

/// Runs `walk`. After a fault, runs again whatever does not descend from it.
fn settle(mut walk: Walk, roots: &[Node]) -> Result<()> {
    loop {
        let inputs: Option<Vec<&Buffer>> =
            walk.leaves.iter().map(|leaf| leaf.outcome()?.as_ref().ok()).collect();
        match inputs.map(|inputs| run(&walk, &inputs, roots)) {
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
        walk = pending(roots);
    }
}

fn run(walk: &Walk, inputs: &[&Buffer], roots: &[Node]) -> Result<(), Fault> {
    if walk.visits.is_empty() {
        return Ok(());
    }
    let nodes: Vec<Option<&Node>> = walk.nodes().collect();
    let mut graph = walk.graph(Vec::new());
    let mut uses = vec![0; nodes.len()];
    graph.calls.iter().flat_map(|call| &call.operands).for_each(|&value| uses[value] += 1);

    // Keep what someone may ask for later. For a view, its operand will do, unless the view is a
    // small part of it and the rest need never be computed.
    let mut is_wanted = vec![false; nodes.len()];
    let mut is_root = is_wanted.clone();
    roots.iter().filter_map(|root| walk.find(root)).for_each(|value| is_root[value] = true);
    let mut end = nodes.len();
    for call in graph.calls.iter().rev() {
        let cost = call.primitive.traits().cost;
        let is_view = matches!(cost, Cost::View | Cost::Excerpt);
        let is_excerpt = cost == Cost::Excerpt
            && nodes[call.operands[0]].is_some_and(|whole| {
                let is_private = whole.outcome().is_none() && whole.holders() == 2;
                is_private && 2 * call.results[0].count() <= whole.meta().count()
            });
        let first = end - call.results.len();
        for value in (first..end).rev() {
            let Some(node) = nodes[value] else { continue };
            let is_held = node.holders() > uses[value] + 1;
            let is_wanted_here =
                is_wanted[value] || is_held || cost == Cost::Costly && node.is_watched();
            if is_root[value] || is_wanted_here && (is_excerpt || !is_view) {
                graph.outputs.push(value);
            } else if is_wanted_here {
                is_wanted[call.operands[0]] = true;
            }
        }
        end = first;
    }
    graph.outputs.reverse();

    let (kept, opaque) = (graph.outputs.clone(), graph.opaque_functions());
    let buffers = Prepared::of(graph, Fusion::On)?.run(inputs, &opaque)?;
    for (node, buffer) in kept.into_iter().filter_map(|value| nodes[value]).zip(buffers) {
        node.settle(Ok(buffer));
    }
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
