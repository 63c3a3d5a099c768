//! Starts and finishes the work behind whole trees.

use super::tree::{self, Tree};
use crate::array::{Array, evaluate, unasked};
use crate::backend::memory;
use crate::error::{Error, Result};
use crate::graph::Node;

/// Starts the pending work behind every leaf, as one plan, without copying anything to the host.
///
/// The CPU finishes the work before this returns, and a GPU goes on with it. Leaves that are being
/// traced have no work to start.
///
/// ```
/// use dualcast::*;
///
/// let x = Array::ones([1000], DType::F32, &Device::best());
/// let both = (x.sin(), x.cos());
/// eval(&both)?;
/// wait(&both)?;
/// # Ok::<(), Error>(())
/// ```
pub fn eval(tree: &impl Tree) -> Result<()> {
    start(&untraced(tree)?)
}

/// [`eval`], and then waits until the devices have finished.
pub fn wait(tree: &impl Tree) -> Result<()> {
    let nodes = untraced(tree)?;
    start(&nodes)?;
    let mut devices = Vec::new();
    for device in nodes.iter().map(|node| node.meta().device) {
        if !devices.contains(&device) {
            devices.push(device);
            memory::synchronize(device)?;
        }
    }
    Ok(())
}

fn untraced(tree: &impl Tree) -> Result<Vec<Node>> {
    let mut nodes = tree::nodes(&tree.leaves())?;
    nodes.retain(|node| !node.is_traced());
    Ok(nodes)
}

/// Evaluates nodes that are not traced, and returns the first fault among them.
pub(super) fn start(nodes: &[Node]) -> Result<()> {
    if nodes.iter().any(|node| node.outcome().is_none()) {
        evaluate::evaluate(nodes)?;
    }
    nodes
        .iter()
        .filter_map(Node::outcome)
        .try_for_each(|outcome| outcome.as_ref().map(drop).map_err(Error::clone))
}

/// The arrays that are worth computing ahead. A fill, such as a frozen leaf's gradient, takes no
/// memory until it is read.
pub(super) fn without_fills(arrays: &[Array]) -> Vec<Array> {
    arrays.iter().filter(|array| !array.node().is_ok_and(is_pending_fill)).cloned().collect()
}

pub(super) fn is_pending_fill(node: &Node) -> bool {
    node.outcome().is_none() && node.origin().is_some_and(|origin| origin.0.primitive.is_fill())
}

/// Ends a transform: runs the work behind its results, unless an outer transform will build on them.
pub(super) fn evaluate_if_outermost(results: &[Array]) -> Result<()> {
    let nodes = tree::nodes(&without_fills(results))?;
    if unasked::may_start(&nodes) { start(&nodes) } else { Ok(()) }
}
