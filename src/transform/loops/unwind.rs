//! The pullback of a loop with a guard, whose steps are not known before it has run.
//!
//! A first pass counts them. They are then undone from the last to the first, each from its carries.
//! Those are computed again from the nearest of a fixed number of checkpoints, which form a stack.

use super::pullback::Pullback;
use super::record::{Operands, repeat};
use crate::array::Array;
use crate::device_id::DeviceId;
use crate::dtype::{DType, Type};
use crate::error::Result;
use crate::graph::{Control, Exit, Meta, UNBOUNDED, Update};
use crate::shape::Shape;
use crate::transform::trace::replay;

/// With this many checkpoints, a million steps run forwards about seven times.
const MAX_SLOTS: usize = 64;

pub(super) fn pull(pullback: &Pullback<'_>) -> Result<Vec<Option<Array>>> {
    let Pullback { recurrence, call, .. } = pullback;
    let (control, operands) = (&recurrence.control, Operands::of(recurrence, &call.operands));
    let backwards = |state: &[Array], totals: &[Array]| {
        let inputs = [state, &operands.invariants].concat();
        pullback.step(&inputs, totals, Vec::new()).map(|(_, totals)| totals)
    };
    let totals = pullback.first_totals();

    let state: usize = pullback.weighed(call.results.iter().map(Meta::bytes).sum())?;
    let slots = (control.budget / state.max(1)).clamp(2, MAX_SLOTS).min(control.steps.max(1));
    let unwinder = Unwinder { pullback, invariants: &operands.invariants, slots };
    let last = unwinder.count(&operands)? - 1;
    let first = [&[index(0.0)][..], &operands.carries].concat();
    let repeated =
        |array: &Array| array.then(|meta| array.expanded(&[&[slots], &*meta.shape].concat()));
    let stacks: Vec<Array> = first.iter().map(repeated).collect();

    let carries = [vec![last.ge(0), last, index(0.0)], stacks, totals].concat();
    let results = repeat(&unwinder.control(), &Operands::carrying(carries), |step| {
        let [_, target, top, rest @ ..] = &step.carries[..] else {
            unreachable!("they are listed")
        };
        let (stacks, totals) = rest.split_at(first.len());
        let (top, stacks, state) = unwinder.seek(target, top, stacks)?;
        Ok([vec![target.gt(0), target - 1, top - 1], stacks, backwards(&state, totals)?].concat())
    })?;
    Ok(pullback.finish(results.into_iter().skip(3 + first.len())))
}

/// A constant `I64`. Such numbers stay on the CPU, so that a GPU need not be asked for them.
fn index(value: f64) -> Array {
    let meta = Meta { shape: Shape::new(), ty: Type::strong(DType::I64), device: DeviceId::Cpu };
    Array::filled(&meta, value)
}

struct Unwinder<'a> {
    pullback: &'a Pullback<'a>,
    invariants: &'a [Array],
    slots: usize,
}

impl Unwinder<'_> {
    fn control(&self) -> Control {
        self.pullback.recurrence.control.helper(UNBOUNDED, Exit::Guard)
    }

    fn forwards(&self, state: &[Array]) -> Result<Vec<Array>> {
        replay(&self.pullback.recurrence.body, [state, self.invariants].concat())
    }

    /// The steps that the loop takes. This loop has all its results, so the planner can drop that.
    fn count(&self, operands: &Operands) -> Result<Array> {
        let (mut counting, carries) = (operands.clone(), operands.carries.len());
        counting.carries.push(operands.carries[0].cast(DType::I64).zeros_like());
        let recurrence = self.pullback.recurrence;
        let results = repeat(&recurrence.control, &counting, |mut step| {
            let count = step.carries.remove(carries) + step.carries[0].cast(DType::I64);
            Ok([replay(&recurrence.body, step.all())?, vec![count]].concat())
        })?;
        let counts = &results[carries];
        Ok(if counts.size()? == 0 { index(0.0) } else { counts.max().moved(DeviceId::Cpu) })
    }

    /// Takes the checkpoint at `top` off the stacks, of which the first has each one's step, and goes
    /// on to the step `target`. Returns the checkpoints' new number, the stacks, and the carries.
    fn seek(
        &self,
        target: &Array,
        top: &Array,
        stacks: &[Array],
    ) -> Result<(Array, Vec<Array>, Vec<Array>)> {
        let update = Update { axis: 0, site: self.pullback.recurrence.control.site };
        let entry: Vec<Array> =
            stacks.iter().map(|stack| stack.window(update, top, 1).squeeze(0)).collect();
        let carries = [&[entry[0].lt(target), top.clone()][..], stacks, &entry].concat();
        let mut results = repeat(&self.control(), &Operands::carrying(carries), |step| {
            let [_, top, rest @ ..] = &step.carries[..] else { unreachable!("they are listed") };
            let (stacks, entry) = rest.split_at(stacks.len());
            let push =
                |(stack, value): (&Array, &Array)| stack.updated(update, top, &value.unsqueeze(0));
            let stride = stride(&(target - &entry[0]), &(-top + (self.slots - 1)));
            let (reached, state) = (&entry[0] + &stride, self.advance(&entry[1..], stride)?);
            let stacks = stacks.iter().zip(entry).map(push).collect();
            Ok([vec![reached.lt(target), top + 1], stacks, vec![reached], state].concat())
        })?;
        let state = results.split_off(stacks.len() + 3);
        Ok((results[1].clone(), results[2..][..stacks.len()].to_vec(), state))
    }

    fn advance(&self, state: &[Array], steps: Array) -> Result<Vec<Array>> {
        let carries = [&[steps.gt(0), steps][..], state].concat();
        let mut results = repeat(&self.control(), &Operands::carrying(carries), |step| {
            let left = &step.carries[1];
            Ok([vec![left.gt(1), left - 1], self.forwards(&step.carries[2..])?].concat())
        })?;
        Ok(results.split_off(2))
    }
}

/// How far to go before the next checkpoint. Covering a share `s` of the distance `d` each time
/// takes about `ln d / s` slots. With none free, this is the whole distance.
fn stride(distance: &Array, free: &Array) -> Array {
    let (d, f) = (distance.cast(DType::F64), free.cast(DType::F64));
    let spread = (1.25 * d.ln_1p() * &d / f).clamp(1.0, &d).cast(DType::I64);
    distance.le(free + 1).select(1, spread)
}
