//! Checks a finished plan for all that the back ends' memory safety rests on: every access lies
//! within its slot, nothing is read before it is written, and no two live slots overlap.
//!
//! It takes time in proportion to the plan's length. So it counts the bytes that a slot's sinks
//! write, and takes on trust that different sinks write different ones.

mod kernel;
mod product;
mod serial;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use super::memory::can_overwrite;
use super::{Fft, Plan, Replay, RunningSum, Segment, Slot, SlotId, Step, Update};
use crate::device_id::DeviceId;
use crate::graph::FftKind;
use crate::shape::count;

/// What is wrong, in words.
type Verdict<T = ()> = Result<T, String>;

macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(format!($($message)+));
        }
    };
}
use require;

/// One use of a slot.
struct Access {
    slot: SlotId,
    device: DeviceId,
    /// The bytes from the slot's start that it may touch.
    reach: usize,
    reads: bool,
    /// How many bytes it writes, if it writes.
    writes: Option<usize>,
}

impl Access {
    fn read(slot: SlotId, device: DeviceId, reach: usize) -> Self {
        Self { slot, device, reach, reads: true, writes: None }
    }

    fn write(slot: SlotId, device: DeviceId, bytes: usize) -> Self {
        Self { slot, device, reach: bytes, reads: false, writes: Some(bytes) }
    }
}

/// The first `inputs` slots hold the graph's inputs.
pub(super) fn verify(plan: &Plan, inputs: usize) -> Verdict {
    let whole =
        |&slot: &SlotId| (slot, plan.bases[plan.slots[slot].base].device, plan.slots[slot].bytes);
    let read = |(slot, device, bytes)| Access::read(slot, device, bytes);
    let write = |(slot, device, bytes)| Access::write(slot, device, bytes);
    let mut events: Vec<(Option<&Step>, Vec<Access>)> = Vec::new();
    for segment in &plan.segments {
        match segment {
            Segment::Steps { device, steps, .. } => {
                for step in steps {
                    let accesses =
                        accesses(step, *device).map_err(|why| format!("{why}: {step}"))?;
                    events.push((Some(step), accesses));
                }
            }
            Segment::Loop(replay) => {
                check_loop(plan, replay)?;
                let reads = replay.operands.iter().map(whole).map(read);
                events.push((
                    None,
                    reads.chain(replay.results.iter().map(whole).map(write)).collect(),
                ));
            }
            Segment::Copy { from, to } | Segment::Donate { from, to } => {
                let (source, target) = (whole(from), whole(to));
                events.push((None, vec![read(source), write((*to, target.1, source.2))]));
            }
            Segment::Opaque { operands, results, .. } => {
                let reads = operands.iter().map(whole).map(read);
                events.push((None, reads.chain(results.iter().map(whole).map(write)).collect()));
            }
        }
    }

    check_temporaries(plan)?;
    let mut last_use = vec![0; plan.slots.len()];
    for (time, (_, accesses)) in events.iter().enumerate() {
        accesses.iter().for_each(|access| last_use[access.slot] = time);
    }
    let mut memory = Memory {
        plan,
        inputs,
        last_use,
        written: vec![0; plan.slots.len()],
        live: BTreeMap::new(),
    };
    memory.written[..inputs].fill(usize::MAX);
    for (time, (step, accesses)) in events.iter().enumerate() {
        let checked = memory.run(time, *step, accesses);
        checked.map_err(|why| step.map_or(why.clone(), |step| format!("{why}: {step}")))?;
    }
    for &base in &plan.outputs {
        let filler = memory.live.get(&(base, 0)).map(|&slot| memory.written[slot]);
        let is_filled = base < inputs || filler.unwrap_or(0) >= plan.bases[base].bytes;
        require!(is_filled, "the output in base {base} is not written in full");
    }
    Ok(())
}

/// Each operand and result must have the size and the device that the body's plan expects.
fn check_loop(plan: &Plan, replay: &Replay) -> Verdict {
    let Replay { body, carries, sequences, control, operands, results, .. } = replay;
    let fits = |slot: SlotId, base: usize, is_stacked: bool| {
        let (outer, inner) = (plan.bases[plan.slots[slot].base], body.bases[base]);
        let steps = if is_stacked { control.steps } else { 1 };
        outer.device == inner.device && Some(outer.bytes) == inner.bytes.checked_mul(steps)
    };
    let is_sequence = |at| (*carries..carries + sequences).contains(&at);
    require!(
        results.len() == body.outputs.len()
            && operands.iter().enumerate().all(|(at, &slot)| fits(slot, at, is_sequence(at)))
            && results.iter().enumerate().all(|(at, &slot)| fits(
                slot,
                body.outputs[at],
                at >= *carries
            ))
            && (0..*carries).all(|at| fits(results[at], at, false)),
        "a loop's arrays are not its body's"
    );
    Ok(())
}

/// A back end may move a temporary, so only one segment of steps may know of it.
fn check_temporaries(plan: &Plan) -> Verdict {
    let mut first_user = vec![None; plan.slots.len()];
    for (number, segment) in plan.segments.iter().enumerate() {
        for slot in segment.slots().into_iter().filter(|&slot| plan.slots[slot].temporary) {
            let base = plan.slots[slot].base;
            let is_private = *first_user[slot].get_or_insert(number) == number
                && !plan.bases[base].is_given
                && !plan.outputs.contains(&base);
            require!(is_private, "slot {slot} is a temporary that outlives its segment");
        }
    }
    Ok(())
}

/// What a run has done to memory so far.
struct Memory<'p> {
    plan: &'p Plan,
    inputs: usize,
    last_use: Vec<usize>,
    /// The bytes written to each slot.
    written: Vec<usize>,
    /// The slots whose contents are intact, by base and offset.
    live: BTreeMap<(usize, usize), SlotId>,
}

impl Memory<'_> {
    fn run(&mut self, time: usize, step: Option<&Step>, accesses: &[Access]) -> Verdict {
        for &Access { slot, device, reach, reads, .. } in accesses {
            let Slot { base, offset, bytes, .. } = self.plan.slots[slot];
            require!(reach <= bytes, "an access reaches {reach} bytes into slot {slot} of {bytes}");
            let fits = offset.saturating_add(bytes) <= self.plan.bases[base].bytes;
            require!(fits && offset % 16 == 0, "slot {slot} is misplaced in its base");
            require!(self.plan.bases[base].device == device, "slot {slot} is not on {device}");
            require!(
                !reads || self.written[slot] >= bytes,
                "slot {slot} is read before it is written"
            );
        }
        for &Access { slot, writes, .. } in accesses {
            let Some(bytes) = writes else { continue };
            let base = self.plan.slots[slot].base;
            let is_given = base < self.inputs || step.is_some() && self.plan.bases[base].is_given;
            require!(!is_given, "an input is written, as slot {slot}");
            self.occupy(time, step, slot)?;
            self.written[slot] = self.written[slot].saturating_add(bytes);
        }
        Ok(())
    }

    /// Gives `slot` its memory, which other slots may hold only if they are dead.
    fn occupy(&mut self, time: usize, step: Option<&Step>, slot: SlotId) -> Verdict {
        let Slot { base, offset, bytes, .. } = self.plan.slots[slot];
        let below = self.live.range((base, 0)..(base, offset.saturating_add(bytes))).rev();
        let overlaps = |&(&(_, start), &other): &(&(usize, usize), &SlotId)| {
            start.saturating_add(self.plan.slots[other].bytes) > offset
        };
        let others: Vec<_> =
            below.take_while(overlaps).map(|(&key, &other)| (key, other)).collect();
        for (key, other) in others.into_iter().filter(|&(_, other)| other != slot) {
            let is_in_place = self.last_use[other] == time
                && key.1 == offset
                && step.is_some_and(|step| can_overwrite(step, other, slot));
            let is_free = self.last_use[other] < time || is_in_place;
            require!(
                is_free && !self.plan.outputs.contains(&base),
                "slot {slot} overlaps slot {other}, which is live"
            );
            self.live.remove(&key);
        }
        self.live.insert((base, offset), slot);
        Ok(())
    }
}

fn accesses(step: &Step, device: DeviceId) -> Verdict<Vec<Access>> {
    let (read, write) = (
        |slot, bytes| Access::read(slot, device, bytes),
        |slot, bytes| Access::write(slot, device, bytes),
    );
    Ok(match *step {
        Step::Kernel(ref kernel) => kernel::accesses(kernel, device)?,
        Step::Serial(ref kernel) => serial::accesses(kernel, device)?,
        Step::Update(Update { dtype, groups, outer, len, width, inner, starts, values, table }) => {
            require!(width <= len && table != values, "an update does not fit its table");
            let line = groups * outer * inner * dtype.size();
            let table = Access { reads: true, ..write(table, line * len) };
            vec![read(starts, groups * size_of::<i64>()), read(values, line * width), table]
        }
        Step::Matmul(ref product) => product::accesses(product, device)?,
        Step::Convolve(ref step) => {
            let [a, b, result] = step.slots;
            let fits = step.kind.fits(step.shapes.each_ref().map(|shape| &shape[..]));
            require!(fits && result != a && result != b, "a convolution's arrays do not fit");
            let bytes = |at: usize| count(&step.shapes[at]) * step.dtype.size();
            vec![read(a, bytes(0)), read(b, bytes(1)), write(result, bytes(2))]
        }
        Step::Fft(Fft { kind, dtype, batch, ref lengths, input, output }) => {
            let (whole, last) = (batch * count(lengths) * dtype.size(), lengths[lengths.len() - 1]);
            let (real, half) = (whole / 2, whole / last * (last / 2 + 1));
            match kind {
                FftKind::Forward | FftKind::Inverse => {
                    vec![read(input, whole), write(output, whole)]
                }
                FftKind::RealToComplex => vec![read(input, real), write(output, half)],
                FftKind::ComplexToReal => {
                    vec![Access { reads: true, ..write(input, half) }, write(output, real)]
                }
            }
        }
        Step::Routines(ref step) => {
            let ([operands, results], is_in_place) =
                (step.member_bytes(), step.routine.is_in_place());
            let is_apart = |&(slot, _): &(SlotId, usize)| {
                step.operands.iter().skip(is_in_place.into()).all(|&other| other != slot)
            };
            let fits = results.iter().all(is_apart) && (operands[0] == results[0]) == is_in_place;
            require!(fits, "a routine overwrites the wrong operand");
            let reads = operands.into_iter().map(|(slot, bytes)| read(slot, step.batch * bytes));
            let writes = results.into_iter().map(|(slot, bytes)| write(slot, step.batch * bytes));
            reads.chain(writes).collect()
        }
        Step::RunningSum(RunningSum { dtype, outer, len, inner, input, output, .. }) => {
            require!(input != output, "a running sum overwrites its terms");
            let bytes = outer * len * inner * dtype.size();
            vec![read(input, bytes), write(output, bytes)]
        }
    })
}
