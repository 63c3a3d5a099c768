//! Trades memory for time: a pullback recomputes a function's intermediate values.

use std::sync::Arc;

use super::nesting::transform;
use super::tape::Tape;
use super::trace::{ClosedGraph, replay};
use super::tree::{self, IntoTree, Tree, refill};
use super::vmap::batch_graph;
use crate::array::Array;
use crate::error::Result;
use crate::graph::{Graph, Primitive};
use crate::ops::rules::{Applied, Batch, Derivatives, Mode, Rules, Terms, dense};

/// `f(x)`, for which a pullback keeps only `x` and what `f` captures, and recomputes the rest.
///
/// Cut a loop of n steps into about √n checkpoints, and its gradient takes memory for about 2√n
/// steps. The closure is traced, so it cannot read values. Arrays that it captures get their gradients.
///
/// ```
/// use dualcast::*;
///
/// let ten_steps = |x: &Array| (0..10).fold(x.clone(), |x, _| x.sin());
/// let loss = |x: &Array| (0..10).try_fold(x.clone(), |x, _| checkpoint(ten_steps, &x));
/// assert_eq!(grad(loss, &Array::scalar(0.0))?.item::<f64>()?, 1.0);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn checkpoint<X: Tree, R: IntoTree>(f: impl FnOnce(&X) -> R, x: &X) -> Result<R::Tree> {
    transform("checkpoint", || {
        let arguments = x.leaves();
        let (traced, result) =
            ClosedGraph::of_tree(|x| f(x).into_tree(), x, &tree::metas(&arguments)?)?;
        refill(&result, record(traced, &arguments)?)
    })
}

fn record(traced: ClosedGraph, arguments: &[Array]) -> Result<Vec<Array>> {
    let (operands, metas) = (traced.inputs(arguments), traced.graph.metas());
    let results: Vec<_> =
        traced.graph.outputs.iter().map(|&output| metas[output].clone()).collect();
    Array::record_many(Primitive::Checkpoint(Arc::new(traced.graph)), &operands, results)
}

/// The rules of a checkpoint with this body.
impl Rules for Graph {
    fn needs_operand(&self, _: usize) -> bool {
        true
    }

    fn tangents(&self, call: &Applied, mode: Mode, tangents: Derivatives) -> Result<Derivatives> {
        let active: Vec<bool> = tangents.iter().map(Option::is_some).collect();
        Tape::record(mode, &call.operands, &active, |inputs| replay(self, inputs))?
            .1
            .push_once(tangents)
    }

    fn adjoints(
        &self,
        call: &Applied,
        mode: Mode,
        active: &[bool],
        cotangents: Derivatives,
    ) -> Result<Terms> {
        // Behind a barrier that waits for the cotangents, the planner can neither merge the
        // recomputation with the forward pass nor run it early.
        let operands = call.operands.iter().chain(cotangents.iter().flatten());
        let inputs = Array::record_many(Primitive::Barrier, operands, self.inputs.iter().cloned())?;
        let tape = Tape::record(mode, &inputs, active, |inputs| replay(self, inputs))?.1;
        together(tape.pull(cotangents)?).map(dense)
    }

    fn batch(&self, batch: &Batch<'_>) -> Result<Vec<Array>> {
        let (arguments, flags): (Vec<Array>, Vec<bool>) = batch.operands.iter().cloned().unzip();
        let batched = |inputs: Vec<Array>| {
            batch_graph(self, inputs.into_iter().zip(flags).collect(), batch.size, batch.active)
        };
        record(ClosedGraph::new(&tree::metas(&arguments)?, batched)?, &arguments)
    }
}

/// The same cotangents, of which none exists before all do. One that stayed pending, as a parameter's
/// does while the state's goes on to earlier checkpoints, would keep the recomputed values alive.
fn together(mut cotangents: Derivatives) -> Result<Derivatives> {
    let pending: Vec<Array> = cotangents.iter().flatten().cloned().collect();
    let tied = Array::record_many(Primitive::Barrier, &pending, tree::metas(&pending)?)?;
    cotangents.iter_mut().flatten().zip(tied).for_each(|(cotangent, tied)| *cotangent = tied);
    Ok(cotangents)
}

/// The rules of an identity whose further operands only say what must run first.
pub(super) struct Barrier;

impl Rules for Barrier {
    fn needs_operand(&self, _: usize) -> bool {
        false
    }

    fn tangents(&self, call: &Applied, _: Mode, mut tangents: Derivatives) -> Result<Derivatives> {
        tangents.truncate(call.results.len());
        Ok(tangents)
    }

    fn adjoints(&self, _: &Applied, _: Mode, _: &[bool], cotangents: Derivatives) -> Result<Terms> {
        Ok(dense(cotangents))
    }

    fn batch(&self, batch: &Batch<'_>) -> Result<Vec<Array>> {
        Array::record_many(batch.primitive.clone(), &batch.all_operands(), batch.batched_results())
    }
}
