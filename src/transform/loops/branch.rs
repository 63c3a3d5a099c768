//! A choice between two branches, as two loops of at most one step.
//!
//! A branch that is not taken hands its carries on. So a result can start out as the array that a
//! branch updates or returns as it is, and then needs no copy.

use super::record::{Operands, repeat};
use crate::array::Array;
use crate::error::Result;
use crate::graph::{Control, Meta};
use crate::transform::trace::{ClosedGraph, replay};

/// The results, which are like `metas`, of the first branch if `mask` holds and else of the second.
pub(super) fn either(
    control: &Control,
    mask: &Array,
    branches: [ClosedGraph; 2],
    arguments: &[Array],
    metas: &[Meta],
) -> Result<Vec<Array>> {
    let inputs = branches.each_ref().map(|branch| branch.inputs(arguments));
    let mut starts: Vec<Array> = Vec::new();
    for (result, meta) in metas.iter().enumerate() {
        let updated =
            (0..2).filter_map(|at| Some(&inputs[at][branches[at].graph.updated_input(result)?]));
        let suits = |array: &&Array| {
            array.meta().is_ok_and(|own| own == meta)
                && !starts.iter().any(|start| start.is_same(array))
        };
        let start = updated.chain(arguments.get(result)).find(suits).cloned();
        starts.push(start.unwrap_or_else(|| Array::filled(meta, 0.0)));
    }

    let mut results = starts.clone();
    for ((guard, branch), inputs) in [mask.clone(), !mask].into_iter().zip(branches).zip(inputs) {
        // Whenever a branch runs, its carries are still as they started.
        let step = |Operands { carries, .. }| {
            let carried = |input: Array| {
                let place = starts.iter().position(|start| start.is_same(&input));
                place.map_or(input, |place| carries[1 + place].clone())
            };
            let outputs = replay(&branch.graph, inputs.into_iter().map(carried).collect())?;
            Ok([vec![carries[0].zeros_like()], outputs].concat())
        };
        results = repeat(control, &Operands::carrying([vec![guard], results].concat()), step)?
            .split_off(1);
    }
    Ok(results)
}
