//! Runs a loop with a large state: the plan of its body, once for each step.
//!
//! Carries alternate between buffers from the pool. Slices of sequences and of stacked results are
//! used where they lie, if they are aligned.

use std::borrow::Cow;
use std::sync::Arc;

use super::ahead::Ahead;
use super::{Buffers, Prepared};
use crate::backend::dispatch::backend;
use crate::backend::interface::{Fault, Pending};
use crate::backend::memory;
use crate::device_id::DeviceId;
use crate::error::Result;
use crate::graph::{Buffer, Control, Exit, OpaqueFunction, Progress};
use crate::plan::{Base, Replay};

/// What every slot is aligned to.
const ALIGNMENT: usize = 16;

fn slice(whole: &Buffer, bytes: usize, index: usize) -> Buffer {
    Buffer { address: whole.address + index * bytes, owner: whole.owner.clone() }
}

pub(super) fn run(
    replay: &Replay,
    (body, ahead): &(Prepared, Option<Ahead>),
    mut operands: Vec<Buffer>,
    opaque: &[Arc<dyn OpaqueFunction>],
    pending: &mut Pending,
) -> Result<Vec<Buffer>, Fault> {
    let Replay { body: plan, control, .. } = replay;
    let (bases, (carried, stacked)) = (&plan.bases, plan.outputs.split_at(replay.carries));
    let invariants = operands.split_off(replay.carries + replay.sequences);
    let (sequences, mut carries) = (operands.split_off(replay.carries), operands);
    let stack =
        |&base: &usize| memory::allocate(bases[base].device, bases[base].bytes * control.steps);
    let stacks: Vec<Buffer> = stacked.iter().map(stack).collect::<Result<_>>()?;
    let index = |step: usize| if control.reverse { control.steps - 1 - step } else { step };

    let advance = |step: usize, carries: Vec<Buffer>, pending: &mut Pending| {
        let mut buffers: Buffers<'_> = carries.into_iter().map(|x| Some(Cow::Owned(x))).collect();
        for sequence in &sequences {
            let Base { device, bytes, .. } = bases[buffers.len()];
            let own = slice(sequence, bytes, index(step));
            let own = if bytes.is_multiple_of(ALIGNMENT) {
                own
            } else {
                memory::copy(device, &own, bytes)?
            };
            buffers.push(Some(Cow::Owned(own)));
        }
        buffers.extend(invariants.iter().map(|invariant| Some(Cow::Borrowed(invariant))));
        buffers.resize(bases.len(), None);
        for (&base, stack) in stacked.iter().zip(&stacks) {
            // A carry that is saved as the next step starts is best computed in its place there.
            let (base, step) = carried.get(base).map_or((base, step), |&next| (next, step + 1));
            let Base { bytes, is_given, .. } = bases[base];
            if !is_given && step < control.steps && bytes.is_multiple_of(ALIGNMENT) {
                buffers[base] = Some(Cow::Owned(slice(stack, bytes, index(step))));
            }
        }

        let mut carries = body.attempt(buffers, opaque, Some(pending))?;
        for ((output, &base), stack) in carries.drain(replay.carries..).zip(stacked).zip(&stacks) {
            let Base { device, bytes, .. } = bases[base];
            let place = stack.address + index(step) * bytes;
            if output.address != place && bytes > 0 {
                // SAFETY: both have that many bytes on the device, and no array holds the stack yet.
                unsafe { backend(device).copy(output.address, place, bytes)? };
            }
        }
        Ok(carries)
    };
    for step in 0..control.steps {
        let goes_on;
        (carries, goes_on) = match ahead {
            Some(ahead) if step >= ahead.first_step => {
                ahead.step(bases[0], carries, pending, |x, pending| advance(step, x, pending))?
            }
            _ if control.is_guarded() && !holds(bases[0], &carries[0], pending)? => break,
            _ => (advance(step, carries, pending)?, true),
        };
        if !goes_on {
            break;
        }
        report(control, step + 1, opaque, pending)?;
    }
    if let Exit::Limit(limit) = control.exit
        && holds(bases[0], &carries[0], pending)?
    {
        return Err(Fault::past_limit(limit, control.site, replay.call));
    }

    // A last carry must not keep alive the whole array that it is a slice of.
    for (carry, &Base { device, bytes, .. }) in carries.iter_mut().zip(bases) {
        if sequences.iter().chain(&stacks).any(|whole| Arc::ptr_eq(&whole.owner, &carry.owner)) {
            *carry = memory::copy(device, carry, bytes)?;
        }
    }
    carries.extend(stacks);
    Ok(carries)
}

/// Whether any of a guard is true. This waits for its device.
fn holds(
    Base { device, bytes, .. }: Base,
    guard: &Buffer,
    pending: &mut Pending,
) -> Result<bool, Fault> {
    let mut mask = smallvec::SmallVec::<[u8; 16]>::from_elem(0, bytes);
    // SAFETY: the buffer has the base's bytes.
    unsafe { backend(device).read(guard.address, &mut mask)? };
    if device != DeviceId::Cpu {
        pending.wait()?;
    }
    Ok(mask.contains(&1))
}

fn report(
    control: &Control,
    done: usize,
    opaque: &[Arc<dyn OpaqueFunction>],
    pending: &mut Pending,
) -> Result<(), Fault> {
    let Some(Progress { report, scale }) = &control.progress else { return Ok(()) };
    let period = if control.is_guarded() { 1 } else { (control.steps / Progress::REPORTS).max(1) };
    if done.is_multiple_of(period) || done == control.steps {
        pending.wait()?;
        let own = if scale.counts_down { control.steps - done } else { done };
        let steps = (scale.first + own * scale.stride) as i64;
        opaque[report.number].call(vec![memory::upload(DeviceId::Cpu, &steps.to_ne_bytes())?])?;
    }
    Ok(())
}
