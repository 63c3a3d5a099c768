//! Maps a function over a batch, by rewriting its graph to act on all members at once.

use super::nesting::transform;
use super::rules::rules;
use super::trace::ClosedGraph;
use super::tree::{self, IntoTree, Tree, refill, template};
use crate::array::Array;
use crate::error::{Error, Result, ensure, error};
use crate::graph::{Graph, Meta, Primitive};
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
    batch_graph(&graph, inputs.collect(), first[0])
}

/// Replays `graph` on inputs of which some have a batch as their first axis. All outputs have it.
pub(super) fn batch_graph(
    graph: &Graph,
    inputs: Vec<(Array, bool)>,
    size: usize,
) -> Result<Vec<Array>> {
    let outputs = graph.interpret(inputs, |call, operands| {
        let is_batched = operands.iter().any(|(_, is_batched)| *is_batched);
        let results = if is_batched {
            rules(&call.primitive).batch(&Batch {
                primitive: &call.primitive,
                results: &call.results,
                operands: &operands,
                size,
            })?
        } else {
            Array::record_many(
                call.primitive.clone(),
                operands.iter().map(|(array, _)| array),
                call.results.clone(),
            )?
        };
        Ok::<_, Error>(results.into_iter().map(move |result| (result, is_batched)))
    })?;
    let outputs = Batch { primitive: &Primitive::Identity, results: &[], operands: &outputs, size }
        .all_operands();
    tree::nodes(&outputs)?;
    Ok(outputs)
}
