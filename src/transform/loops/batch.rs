//! One loop for a whole batch. It goes on while any member does, and the others are *inert*: they
//! keep their carries, and cannot fail, hang, or put a NaN into a derivative.

use super::record::{Operands, repeat};
use crate::array::Array;
use crate::error::Result;
use crate::graph::{Primitive, Recurrence, Through, Update};
use crate::ops::rules::Batch;
use crate::transform::vmap::batch_values;

pub(super) fn batched(recurrence: &Recurrence, batch: &Batch<'_>) -> Result<Vec<Array>> {
    let Recurrence { body, carries, control, .. } = recurrence;
    let given: Vec<bool> = batch.operands.iter().map(|(_, is_batched)| *is_batched).collect();
    let flags = recurrence.reached(&given, Through::Values).0;
    let is_ragged = control.is_guarded() && flags[0];
    let operand = |at: usize| match flags[at] {
        false => batch.operands[at].0.clone(),
        true if recurrence.sequence_places().contains(&at) => {
            batch.operand(at).with_axis_moved(0, 1)
        }
        true => batch.operand(at),
    };
    let mut operands = Operands::of(recurrence, &(0..flags.len()).map(operand).collect::<Vec<_>>());
    if let Some(active) = batch.active.filter(|_| is_ragged) {
        let guard = &mut operands.carries[0];
        *guard = chosen(active, guard, &guard.zeros_like());
    }

    let mut stacked = Vec::new();
    let mut results = repeat(control, &operands, |step| {
        // Under an inner batch the body has its masks already, but for what that batch shares.
        let is_nested = is_ragged && !body.inputs[0].shape.is_empty();
        let own = is_ragged.then(|| any_within(&step.carries[0]));
        let inputs = step.all().into_iter().zip(flags.iter().copied()).collect();
        let outputs = batch_values(body, inputs, batch.size, own.as_ref().or(batch.active))?;
        stacked.extend(outputs[*carries..].iter().map(|(_, is_batched)| *is_batched));

        let all = Batch { operands: &outputs, ..*batch };
        let next = |at: usize| match &own {
            _ if at >= *carries || !flags[at] => outputs[at].0.clone(),
            // Inert members leave updates out by themselves, which spares a pass over the carry.
            Some(active) if !is_nested && !recurrence.only_updates(at) => {
                chosen(active, &all.operand(at), &step.carries[at])
            }
            _ => all.operand(at),
        };
        Ok((0..outputs.len()).map(next).collect())
    })?;
    for (result, _) in results[*carries..].iter_mut().zip(stacked).filter(|(_, flag)| *flag) {
        *result = result.with_axis_moved(1, 0);
    }
    Ok(results)
}

/// For each index of a mask's first axis, whether anything there is true.
fn any_within(mask: &Array) -> Array {
    mask.then(|meta| match meta.shape[..] {
        [_] => mask.clone(),
        [len, ..] if meta.count() > 0 => mask.reshaped(&[len, meta.count() / len]).max_axes(1),
        _ => Array::filled(&meta.with_shape(&meta.shape[..1]), 0.0),
    })
}

/// `then` for the active members, on its own device.
fn chosen(active: &Array, then: &Array, otherwise: &Array) -> Array {
    then.then(|meta| {
        active.with_member_rank(meta.shape.len() - 1).moved(meta.device).select(then, otherwise)
    })
}

/// A call's operands, changed so that it is harmless for the members that are not `active`.
pub(in crate::transform) fn neutralized(
    batch: &Batch<'_>,
    active: &Array,
) -> Result<Vec<(Array, bool)>> {
    let mut operands = batch.operands.to_vec();
    let mut replace = |at: usize, other: &dyn Fn(&Array) -> Array| {
        let own = batch.operand(at);
        operands[at] = (chosen(active, &own, &other(&own)), true);
    };
    let mut batched = (0..batch.operands.len()).filter(|&at| batch.operands[at].1);
    match batch.primitive {
        Primitive::Gather(_) if batch.operands[1].1 => replace(1, &Array::zeros_like),
        Primitive::ScatterAdd(_) => {
            batched.find(|&at| at == 1).into_iter().for_each(|at| replace(at, &Array::zeros_like));
            replace(2, &Array::zeros_like);
        }
        &Primitive::Update(Update { axis, site }) => {
            let (starts, width) = (batch.operand(1), batch.operand(2).shape()?[axis + 1]);
            let starts = chosen(active, &starts, &starts.zeros_like());
            replace(2, &|_| {
                batch.operand(0).window(Update { axis: axis + 1, site }, &starts, width)
            });
            operands[1] = (starts, true);
        }
        // Here a cotangent of zero would not beat an infinite value.
        Primitive::Matmul(_) | Primitive::Convolution(_) => {
            batched.for_each(|at| replace(at, &Array::zeros_like))
        }
        Primitive::Custom(_) => {
            (0..batch.operands.len()).for_each(|at| replace(at, &Array::stop_gradient))
        }
        // An inert member repeats the call of an active one.
        Primitive::Opaque(_) if batch.size > 0 => {
            let first = active.argmax(0);
            batched.for_each(|at| {
                replace(at, &|own| own.then(|meta| own.take(0, first.moved(meta.device))))
            });
        }
        _ => {}
    }
    Ok(operands)
}
