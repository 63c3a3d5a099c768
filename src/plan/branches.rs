//! Turns a short branch on a card into selects. Computing it in any case costs less than a wait for
//! its condition does, and it then fuses with the work around it.

use std::convert::Infallible;
use std::sync::Arc;

use super::graph_builder::GraphBuilder;
use super::scalarize::scalarize;
use super::unrolled::Number;
use crate::device_id::DeviceId;
use crate::dtype::DType;
use crate::graph::{Call, Exit, Gather, Graph, Meta, Primitive, Recurrence};
use crate::scalar::builder::Builder;

/// The most elements that all of a branch's calls may read and write. A wait takes about as long.
const MAX_ELEMENTS: usize = 1 << 24;

/// How many of a product's terms count as an element.
const TERMS: usize = 16;

/// The same function without a loop, whose body is flat. `None` unless the loop is such a branch, and cannot be one kernel.
pub(super) fn as_selects(recurrence: &Recurrence) -> Option<Graph> {
    let Recurrence { body, carries, control, .. } = recurrence;
    let guard = body.inputs.first()?;
    let is_branch = control.exit == Exit::Guard && control.steps == 1 && control.progress.is_none();
    if !is_branch || guard.device == DeviceId::Cpu || !guard.shape.is_empty() {
        return None;
    }
    let metas = body.metas();
    let work: Option<Vec<usize>> = body.calls.iter().map(|call| elements(call, &metas)).collect();
    let switches = body.calls.iter().filter_map(|call| Some(metas[call.operands[switch(call)?]]));
    if work?.into_iter().fold(0, usize::saturating_add) > MAX_ELEMENTS
        || body.inputs[..*carries].iter().chain(switches).any(|meta| meta.device != guard.device)
        || scalarize(recurrence).is_some()
    {
        return None;
    }
    let mut graph = GraphBuilder::new(body.inputs.clone());
    let Ok(mut outputs) = body.interpret((0..body.inputs.len()).collect(), |call, mut operands| {
        if let Some(at) = switch(call) {
            operands[at] = select(&mut graph, operands[at], None, metas[call.operands[at]]);
        }
        let first = graph.add(call.primitive.clone(), &operands, call.results.to_vec());
        Ok::<_, Infallible>(first..first + call.results.len())
    });
    for (carry, meta) in body.inputs[..*carries].iter().enumerate() {
        outputs[carry] = select(&mut graph, outputs[carry], Some(carry), meta);
    }
    Some(graph.finish(outputs))
}

/// Appends `then` if the graph's first input holds, and else `otherwise` or zeros.
fn select(graph: &mut GraphBuilder, then: usize, otherwise: Option<usize>, meta: &Meta) -> usize {
    let (builder, dtypes) = (Builder::default(), [DType::Bool, meta.dtype(), meta.dtype()]);
    let [mask, new, old] = [0, 1, 2].map(|at| Number::input(&builder, at, dtypes[at]));
    let old = otherwise.map_or_else(|| Number::constant(&builder, 0.0, meta.dtype()), |_| old);
    let chosen = mask.select(new, old).output();
    let (program, kept) = builder.finish(&dtypes, vec![chosen]);
    let operands: Vec<usize> =
        kept.iter().map(|&at| [0, then, otherwise.unwrap_or(0)][at]).collect();
    graph.add(Primitive::Broadcast(Arc::new(program)), &operands, vec![meta.clone()])
}

/// The operand with which a call could fail or never end, and cannot if it is zero: indices, or a guard.
fn switch(call: &Call) -> Option<usize> {
    match call.primitive {
        Primitive::Gather(_) | Primitive::ScatterAdd(_) | Primitive::Update(_) => Some(1),
        Primitive::Loop(_) => Some(0),
        _ => None,
    }
}

/// What a call costs in a branch that is not taken, if it is then sure to end, cannot fail, and has no effect.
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
        Primitive::Gather(Gather { axis, .. }) => {
            let has_room = metas[call.operands[0]].shape[axis] > 0;
            has_room.then(|| call.results[0].count().saturating_mul(3))
        }
        Primitive::ScatterAdd(_) | Primitive::Update(_) => {
            (call.results[0].count() > 0).then_some(touched)
        }
        Primitive::Loop(ref inner) => {
            (inner.control.is_guarded() && !call.primitive.has_effects()).then_some(touched)
        }
        Primitive::Matmul(_) => {
            let depth = *metas[call.operands[0]].shape.last()?;
            Some(touched.max(call.results[0].count().saturating_mul(depth) / TERMS))
        }
        _ => None,
    }
}
