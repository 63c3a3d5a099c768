//! Turns a short branch on a card into selects. Computing it in any case costs less than a wait for
//! its condition does, and it then fuses with the work around it.

use std::sync::Arc;

use super::Members;
use super::unrolled::Number;
use crate::device_id::DeviceId;
use crate::dtype::DType;
use crate::graph::{Call, Exit, Graph, Meta, Primitive, Recurrence};
use crate::scalar::builder::Builder;

/// The most elements that all of a branch's calls may read and write. A wait takes about as long.
const MAX_ELEMENTS: usize = 1 << 24;

/// How many of a product's terms count as an element.
const TERMS: usize = 16;

/// The same function without a loop. `None` unless the loop is such a branch, and cannot be one kernel.
pub(super) fn as_selects(recurrence: &Recurrence) -> Option<Graph> {
    let Recurrence { body, carries, control, .. } = recurrence;
    let guard = body.inputs.first()?;
    let is_branch = control.exit == Exit::Guard && control.steps == 1 && control.progress.is_none();
    if !is_branch || guard.device == DeviceId::Cpu || !guard.shape.is_empty() {
        return None;
    }
    let metas = body.metas();
    let work: Option<Vec<usize>> = body.calls.iter().map(|call| elements(call, &metas)).collect();
    if work?.into_iter().fold(0, usize::saturating_add) > MAX_ELEMENTS
        || body.inputs[..*carries].iter().any(|carry| carry.device != guard.device)
        || Members::of(recurrence).is_some()
    {
        return None;
    }
    let mut graph = Graph::clone(body);
    for (carry, meta) in body.inputs[..*carries].iter().enumerate() {
        let (builder, dtypes) = (Builder::default(), [DType::Bool, meta.dtype(), meta.dtype()]);
        let [mask, new, old] = [0, 1, 2].map(|at| Number::input(&builder, at, dtypes[at]));
        let chosen = mask.select(new, old).output();
        let (program, kept) = builder.finish(&dtypes, vec![chosen]);
        let operands: Vec<usize> =
            kept.iter().map(|&at| [0, body.outputs[carry], carry][at]).collect();
        graph.outputs[carry] =
            graph.add(Primitive::Broadcast(Arc::new(program)), &operands, vec![meta.clone()]);
    }
    Some(graph)
}

/// What a call costs, if it is sure to end, cannot fail, and has no effect.
fn elements(call: &Call, metas: &[&Meta]) -> Option<usize> {
    let operands = call.operands.iter().map(|&value| metas[value]);
    let touched = operands.chain(&call.results).map(Meta::count).fold(0, usize::saturating_add);
    match call.primitive {
        Primitive::Identity
        | Primitive::Detach
        | Primitive::Reshape
        | Primitive::Expand
        | Primitive::Permute(_)
        | Primitive::Slice(_)
        | Primitive::Roll(_) => Some(0),
        Primitive::Broadcast(_)
        | Primitive::Iota
        | Primitive::Overlay(_)
        | Primitive::Pack
        | Primitive::Reduce(_)
        | Primitive::RunningSum(_)
        | Primitive::Fft(_) => Some(touched),
        Primitive::Matmul(_) => {
            let depth = *metas[call.operands[0]].shape.last()?;
            Some(touched.max(call.results[0].count().saturating_mul(depth) / TERMS))
        }
        _ => None,
    }
}
