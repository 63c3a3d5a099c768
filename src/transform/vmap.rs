//! Maps a function over a batch, by rewriting its graph to act on all members at once.

use super::loops::neutralized;
use super::nesting::transform;
use super::rules::rules;
use super::trace::{Body, ClosedGraph};
use super::tree::{self, IntoTree, Tree, refill, template};
use crate::array::Array;
use crate::error::{Result, ensure, error};
use crate::graph::{Call, Graph, Meta, Primitive};
use crate::ops::rules::Batch;

/// Applies `f` to each index of the first axis that all leaves of `x` share, and stacks the results.
///
/// The closure is traced once, so it cannot read values. Arrays that it captures serve every member
/// of the batch.
///
/// ```
/// use dualcast::*;
///
/// let (weights, samples) = (Array::new([1.0, -1.0], [2]), Array::new([1.0, 2.0, 5.0, 3.0], [2, 2]));
/// let per_sample = vmap(|sample| grad(|w| w.matmul(sample).abs2(), &weights), &samples)?;
/// assert_eq!(per_sample.to_vec::<f64>()?, [-2.0, -4.0, 20.0, 12.0]);
/// # Ok::<(), Error>(())
/// ```
#[track_caller]
pub fn vmap<X: Tree, R: IntoTree>(f: impl FnOnce(&X) -> R, x: &X) -> Result<R::Tree> {
    transform("vmap", || {
        let mut result = None;
        let leaves = map_batch(&x.leaves(), |members| {
            let y = f(&refill(x, members)?).into_tree()?;
            result = Some(template(&y));
            Ok(y.leaves())
        })?;
        refill(&result.expect("tracing runs the function"), leaves)
    })
}

/// [`vmap`] over plain lists of arrays.
pub(super) fn map_batch(
    arguments: &[Array],
    body: impl FnOnce(Vec<Array>) -> Result<Vec<Array>>,
) -> Result<Vec<Array>> {
    map_active(arguments, None, body)
}

/// The same, where members that are not `active` compute something harmless.
pub(super) fn map_active(
    arguments: &[Array],
    active: Option<&Array>,
    body: impl FnOnce(Vec<Array>) -> Result<Vec<Array>>,
) -> Result<Vec<Array>> {
    map_body(arguments, active, Box::new(body))
}

fn map_body(arguments: &[Array], active: Option<&Array>, body: Body<'_>) -> Result<Vec<Array>> {
    let metas = tree::metas(arguments)?;
    let first =
        &metas.first().ok_or_else(|| error!(Structure, "there is no array to map over"))?.shape;
    for Meta { shape, .. } in &metas {
        ensure!(
            !shape.is_empty(),
            Shape,
            "a 0-d array has no axis to map over: capture it in the closure instead"
        );
        ensure!(
            shape[0] == first[0],
            Shape,
            "shapes {first:?} and {shape:?} differ in the length of their first axis"
        );
    }
    let members: Vec<Meta> = metas.iter().map(|meta| meta.with_shape(&meta.shape[1..])).collect();
    let ClosedGraph { graph, captured } = ClosedGraph::new(&members, body)?;
    let inputs = arguments
        .iter()
        .map(|array| (array.clone(), true))
        .chain(captured.into_iter().map(|array| (array, false)));
    batch_graph(&graph, inputs.collect(), first[0], active)
}

/// Replays `graph` on inputs of which some have a batch as their first axis. All outputs have it.
pub(super) fn batch_graph(
    graph: &Graph,
    inputs: Vec<(Array, bool)>,
    size: usize,
    active: Option<&Array>,
) -> Result<Vec<Array>> {
    let operands = &batch_values(graph, inputs, size, active)?;
    let outputs = Batch { primitive: &Primitive::Identity, results: &[], operands, size, active }
        .all_operands();
    tree::nodes(&outputs)?;
    Ok(outputs)
}

/// The same, but each output says whether it has the batch axis. Members that are not `active`
/// compute something harmless.
pub(super) fn batch_values(
    graph: &Graph,
    inputs: Vec<(Array, bool)>,
    size: usize,
    active: Option<&Array>,
) -> Result<Vec<(Array, bool)>> {
    graph.interpret(inputs, |Call { primitive, results, .. }, operands| {
        let batch = Batch { primitive, results, operands: &operands, size, active };
        // Another rank's operand may have the batch axis.
        let arrays =
            if primitive.communicates() || operands.iter().any(|(_, is_batched)| *is_batched) {
                let safe = active.map(|active| neutralized(&batch, active)).transpose()?;
                rules(primitive)
                    .batch(&Batch { operands: safe.as_deref().unwrap_or(&operands), ..batch })?
            } else {
                let operands = operands.iter().map(|(array, _)| array);
                Array::record_many(primitive.clone(), operands, results.clone())?
            };
        let flagged = |(array, member): (Array, &Meta)| {
            let is_batched = array.shape()?.len() > member.shape.len();
            Ok((array, is_batched))
        };
        arrays.into_iter().zip(results).map(flagged).collect::<Result<Vec<_>>>()
    })
}
