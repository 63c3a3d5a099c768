//! A loop as a loop of loops. Its pullback then saves only the outer carries and one inner loop's
//! values, and it can report between inner loops that each run as one kernel.

use super::record::{Operands, repeat};
use crate::array::Array;
use crate::error::Result;
use crate::graph::{Control, Exit, Meta, Recurrence, Scale};
use crate::shape::Shape;
use crate::transform::trace::replay;
use crate::transform::tree;

/// Each level of checkpoints takes one more pass forwards, and more code.
const MAX_LEVELS: u32 = 4;

fn root(steps: usize, levels: u32) -> usize {
    (steps as f64).powf(f64::from(levels).recip()).ceil() as usize
}

/// The fewest levels at which a pullback fits its budget, or else those at which it needs least.
/// A checkpoint has `state` bytes, and a step of the innermost loop `saved`.
pub(super) fn levels(control: &Control, state: usize, saved: usize) -> u32 {
    let bytes = |levels: u32| {
        let each = state.saturating_mul(levels as usize - 1).saturating_add(saved);
        root(control.steps, levels).saturating_mul(each).max(control.budget)
    };
    (1..=MAX_LEVELS).min_by_key(|&levels| bytes(levels)).unwrap_or(1)
}

/// The loop's results, from this many loops within each other.
pub(super) fn nested(
    recurrence: &Recurrence,
    operands: &[Array],
    levels: u32,
) -> Result<Vec<Array>> {
    let control = Control { budget: usize::MAX, ..recurrence.control.clone() };
    let step = |step: Operands| replay(&recurrence.body, step.all());
    in_levels(&control, &Operands::of(recurrence, operands), levels, &step)
}

type Step<'s> = &'s dyn Fn(Operands) -> Result<Vec<Array>>;

fn in_levels(
    control: &Control,
    operands: &Operands,
    levels: u32,
    step: Step<'_>,
) -> Result<Vec<Array>> {
    let len = control.steps / root(control.steps, levels).max(1);
    if len <= 1 {
        return repeat(control, operands, step);
    }
    in_chunks(control, operands, len, step, |inner, chunk| {
        in_levels(inner, chunk, levels - 1, step)
    })
}

/// The results of a loop of `step`s, of which `chunk` takes `len` at a time. What does not fill a
/// chunk runs first.
pub(super) fn in_chunks(
    control: &Control,
    operands: &Operands,
    len: usize,
    step: Step<'_>,
    chunk: impl FnOnce(&Control, &Operands) -> Result<Vec<Array>>,
) -> Result<Vec<Array>> {
    let (chunks, rest, carries) =
        (control.steps / len, control.steps % len, operands.carries.len());
    let exit = if control.is_guarded() { Exit::Guard } else { Exit::Never };
    let inner = |steps| Control { reverse: control.reverse, ..control.helper(steps, exit) };
    let (early, late) = match control.reverse {
        false => (0..rest, rest..control.steps),
        true => (chunks * len..control.steps, 0..chunks * len),
    };
    let with_leading = |array: &Array, leading: &[usize], dropped: usize| {
        array.then(|meta| array.reshaped(&[leading, &meta.shape[dropped..]].concat()))
    };

    let sequences = operands.sequences.iter().map(|all| all.slice(early.clone())).collect();
    let mut first = repeat(&inner(rest), &Operands { sequences, ..operands.clone() }, step)?;
    let first_stacked = first.split_off(carries);

    let folded = |all: &Array| with_leading(&all.slice(late.clone()), &[chunks, len], 1);
    let sequences = operands.sequences.iter().map(folded).collect();
    let operands = Operands { carries: first, sequences, invariants: operands.invariants.clone() };
    let mut outer = Control { steps: chunks, ..control.clone() };
    if let Some(Scale { first, stride, counts_down }) =
        outer.progress.as_mut().map(|x| &mut x.scale)
    {
        *first += if *counts_down { 0 } else { rest * *stride };
        *stride *= len;
    }
    let mut results = repeat(&outer, &operands, |operands| chunk(&inner(len), &operands))?;

    let metas = tree::metas(&first_stacked)?;
    for ((stacked, early), meta) in results[carries..].iter_mut().zip(first_stacked).zip(metas) {
        *stacked = with_leading(stacked, &[chunks * len], 2);
        if rest > 0 {
            let shape: Shape = [control.steps].iter().chain(&meta.shape[1..]).copied().collect();
            let mut pieces = [early, stacked.clone()];
            pieces.rotate_left(control.reverse.into());
            *stacked = Array::joined(&Meta { shape, ..meta }, 0, pieces);
        }
    }
    Ok(results)
}
