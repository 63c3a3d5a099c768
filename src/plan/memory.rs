//! Gives every slot its place: a buffer of its own, or a stretch of an arena while it is live.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::schedule::{Extent, Work};
use super::{Base, Plan, Segment};
use super::{Kernel, SinkKind, Slot, SlotId, Source, Step, View};
use crate::device_id::DeviceId;
use crate::graph::FftKind;

/// Temporaries start at multiples of this, which suits vector loads, cuBLAS and cuFFT.
const ALIGNMENT: usize = 256;

/// `work` is in order. The first `inputs` slots are the inputs.
pub(super) fn assign(
    work: Vec<Work>,
    extents: &[Extent],
    inputs: usize,
    outputs: &[SlotId],
) -> Plan {
    let mut places = Places {
        extents,
        bases: Vec::new(),
        slots: vec![None; extents.len()],
        arenas: FxHashMap::default(),
    };
    for input in 0..inputs {
        places.own_base(input, true);
    }
    let mut last_use = vec![0; extents.len()];
    for (position, work) in work.iter().enumerate() {
        work.reads().into_iter().chain(work.writes()).for_each(|slot| last_use[slot] = position);
        // Such work may keep its operands, or take them over. All but a claim bring their own results.
        if let Work::Opaque { .. } | Work::Loop(_) | Work::Donate { .. } = work {
            let is_given = !matches!(work, Work::Donate { .. });
            work.reads().into_iter().for_each(|slot| _ = places.own_base(slot, false));
            work.writes().into_iter().for_each(|slot| _ = places.own_base(slot, is_given));
        }
    }
    let outputs = outputs.iter().map(|&slot| places.own_base(slot, false)).collect();

    for (position, work) in work.iter().enumerate() {
        let mut dying: Vec<SlotId> = work.reads().into_iter().chain(work.writes()).collect();
        dying.retain(|&slot| last_use[slot] == position);
        dying.sort_unstable();
        dying.dedup();
        for slot in work.writes() {
            if places.slots[slot].is_none() {
                let is_donor = |&donor: &SlotId| {
                    let fits = places.slots[donor]
                        .is_some_and(|place| place.temporary && place.bytes == extents[slot].bytes);
                    fits && matches!(work, Work::Step(_, step) if can_overwrite(step, donor, slot))
                };
                let donor = dying.iter().position(is_donor).map(|index| dying.swap_remove(index));
                places.slots[slot] = Some(
                    donor
                        .and_then(|donor| places.slots[donor])
                        .unwrap_or_else(|| places.temporary(slot)),
                );
            }
        }
        // An empty operand is never written, so it has no place yet.
        for slot in work.reads() {
            if places.slots[slot].is_none() {
                places.own_base(slot, false);
            }
        }
        dying.into_iter().for_each(|slot| places.release(slot));
    }

    let unused = Slot { base: 0, offset: 0, bytes: 0, temporary: false };
    let mut slots: Vec<Slot> =
        places.slots.into_iter().map(|slot| slot.unwrap_or(unused)).collect();
    let segments = into_stages(work);
    pin_between_stages(&segments, &mut slots);
    Plan { bases: places.bases, slots, segments, outputs }
}

/// A slot that two segments use is no temporary to either, so that neither moves it.
fn pin_between_stages(segments: &[Segment], slots: &mut [Slot]) {
    let mut first_user = vec![None; slots.len()];
    for (number, segment) in segments.iter().enumerate() {
        for slot in segment.slots() {
            slots[slot].temporary &= *first_user[slot].get_or_insert(number) == number;
        }
    }
}

/// Whether `step` may write `slot` over `donor`, which it reads.
pub(super) fn can_overwrite(step: &Step, donor: SlotId, slot: SlotId) -> bool {
    match step {
        Step::Fft(fft) => matches!(fft.kind, FftKind::Forward | FftKind::Inverse),
        Step::Kernel(kernel) => !kernel.has_rows() && is_read_where_written(kernel, donor, slot),
        _ => false,
    }
}

fn is_read_where_written(kernel: &Kernel, donor: SlotId, slot: SlotId) -> bool {
    let mut sinks =
        kernel.sinks.iter().zip(&kernel.program.outputs).filter(|(sink, _)| sink.view.slot == slot);
    let (Some((sink, output)), None) = (sinks.next(), sinks.next()) else { return false };
    let size = output.dtype.real().size() * output.parts.len();
    let agrees = |(source, dtype): (&Source, &crate::dtype::DType)| match source {
        Source::Array(View { slot, layout }) if *slot == donor => {
            // A C++ compiler may move a load past a store of another type.
            let is_alike = dtype.real() == output.dtype.real() && dtype.size() == size;
            *layout == sink.view.layout && is_alike
        }
        _ => source.slot() != Some(donor),
    };
    sink.kind == SinkKind::Store
        && kernel.sinks.iter().all(|sink| sink.view.slot != donor)
        && kernel.sources.iter().zip(&kernel.program.inputs).all(agrees)
}

fn into_stages(work: Vec<Work>) -> Vec<Segment> {
    let mut segments = Vec::new();
    for work in work {
        match (work, segments.last_mut()) {
            (Work::Step(on, step), Some(Segment::Steps { device, steps, .. })) if on == *device => {
                steps.push(step);
            }
            (Work::Step(device, step), _) => {
                segments.push(Segment::Steps { device, steps: vec![step] })
            }
            (Work::Copy { from, to }, _) => segments.push(Segment::Copy { from, to }),
            (Work::Donate { from, to }, _) => segments.push(Segment::Donate { from, to }),
            (Work::Loop(replay), _) => segments.push(Segment::Loop(replay)),
            (Work::Opaque { function, operands, results, call }, _) => {
                segments.push(Segment::Opaque { function, operands, results, call });
            }
        }
    }
    segments
}

struct Places<'e> {
    extents: &'e [Extent],
    bases: Vec<Base>,
    slots: Vec<Option<Slot>>,
    /// Each device's arena, and the base that holds it.
    arenas: FxHashMap<DeviceId, (usize, Arena)>,
}

impl Places<'_> {
    fn own_base(&mut self, slot: SlotId, is_given: bool) -> usize {
        let Extent { device, bytes } = self.extents[slot];
        let place = self.slots[slot].get_or_insert_with(|| {
            self.bases.push(Base { device, bytes, is_given });
            Slot { base: self.bases.len() - 1, offset: 0, bytes, temporary: false }
        });
        place.base
    }

    fn temporary(&mut self, slot: SlotId) -> Slot {
        let Extent { device, bytes } = self.extents[slot];
        let (base, arena) = self.arenas.entry(device).or_insert_with(|| {
            self.bases.push(Base { device, bytes: 0, is_given: false });
            (self.bases.len() - 1, Arena::default())
        });
        let offset = arena.allocate(padded(bytes));
        self.bases[*base].bytes = arena.end;
        Slot { base: *base, offset, bytes, temporary: true }
    }

    fn release(&mut self, slot: SlotId) {
        if let Some(Slot { offset, bytes, temporary: true, .. }) = self.slots[slot]
            && let Some((_, arena)) = self.arenas.get_mut(&self.extents[slot].device)
        {
            arena.free(offset, padded(bytes));
        }
    }
}

fn padded(bytes: usize) -> usize {
    bytes.max(1).next_multiple_of(ALIGNMENT)
}

/// A best-fit allocator of offsets.
#[derive(Default)]
struct Arena {
    end: usize,
    /// The gaps: their lengths by offset, and their lengths and offsets in order of length.
    by_offset: BTreeMap<usize, usize>,
    by_length: BTreeSet<(usize, usize)>,
}

impl Arena {
    fn allocate(&mut self, bytes: usize) -> usize {
        let best = self.by_length.range((bytes, 0)..).next().map(|&(_, offset)| offset);
        let last =
            self.by_offset.last_key_value().filter(|&(offset, length)| offset + length == self.end);
        let offset = best.or(last.map(|(&offset, _)| offset)).unwrap_or(self.end);
        let length = self.take(offset);
        if length > bytes {
            self.free(offset + bytes, length - bytes);
        }
        // A size that saturates is refused by the allocator when the plan runs.
        self.end = self.end.max(offset.saturating_add(bytes));
        offset
    }

    fn free(&mut self, mut offset: usize, mut length: usize) {
        length += self.take(offset.saturating_add(length));
        if let Some((&before, &gap)) = self.by_offset.range(..offset).next_back()
            && before + gap == offset
        {
            (offset, length) = (before, length + self.take(before));
        }
        self.by_offset.insert(offset, length);
        self.by_length.insert((length, offset));
    }

    /// Removes the gap at `offset`, if there is one, and returns its length.
    fn take(&mut self, offset: usize) -> usize {
        let length = self.by_offset.remove(&offset).unwrap_or(0);
        self.by_length.remove(&(length, offset));
        length
    }
}
