//! Lets a long chain of small changes to one array, as a Rust loop records it, share one slot.
//!
//! Before lowering, [`mark`] finds the chains. Lowering then copies out the small parts that are
//! read from each version, and *claims* the version for the next change. A claim is right whatever
//! reads the old version later, since it copies then. After scheduling, [`resolve_claims`] removes
//! those that are sure to need no copy.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::flatten::{Entry, Flat};
use super::schedule::Work;
use super::usage::{Usage, cuts_short_axes};
use super::{SlotId, Source, Step, Table};
use crate::graph::{Meta, Overlay, Primitive};
use crate::shape::{self, count};

/// A chain of up to this many changes is left to fuse with the work around it.
const MAX_FUSED_CHANGES: usize = 8;

/// Whether a call changes a small part of its first operand.
fn is_small_change(Entry { call, .. }: &Entry, metas: &[Meta]) -> bool {
    let whole = &call.results[0];
    match &call.primitive {
        Primitive::Overlay(Overlay(regions)) => {
            shape::dwarfs(&whole.shape, regions.iter().map(|region| count(&region.shape)).sum())
                && !regions.iter().all(|region| cuts_short_axes(&whole.shape, &region.shape))
        }
        Primitive::ScatterAdd(_) | Primitive::Update(_) => {
            shape::dwarfs(&whole.shape, metas[call.operands[2]].count())
        }
        _ => false,
    }
}

/// Sets [`Usage::overwritten_by`] along the long chains, and moves the slices of each version in
/// front of the change that ends it.
pub(super) fn mark(flat: &mut Flat, usage: &mut [Usage]) {
    let is_slice = |entry: &Entry| matches!(entry.call.primitive, Primitive::Slice(_));
    let mut last_uses = vec![usize::MAX; flat.metas.len()];
    for (position, entry) in flat.entries.iter().enumerate().filter(|x| !is_slice(x.1)) {
        entry.call.operands.iter().for_each(|&value| last_uses[value] = position);
    }
    flat.outputs.iter().for_each(|&value| last_uses[value] = usize::MAX);

    let (mut lengths, mut links) = (vec![0; flat.metas.len()], Vec::new());
    for (position, entry) in flat.entries.iter().enumerate() {
        if let Some(&old) = entry.call.operands.first()
            && last_uses[old] == position
            && is_small_change(entry, &flat.metas)
        {
            lengths[entry.first] = lengths[old] + 1;
            links.push((old, entry.first));
        }
    }
    if lengths.iter().all(|&length| length <= MAX_FUSED_CHANGES) {
        return;
    }
    for &(old, new) in links.iter().rev() {
        lengths[old] = lengths[new];
        usage[old].overwritten_by = (lengths[new] > MAX_FUSED_CHANGES).then_some(new);
    }

    let turn = |(position, entry): (usize, Entry)| {
        let whole = is_slice(&entry).then(|| entry.call.operands[0]);
        let change = whole.filter(|&whole| usage[whole].overwritten_by.is_some());
        let latest = change.map_or(position, |whole| position.min(last_uses[whole]));
        ((latest, whole.is_none()), entry)
    };
    let mut turns: Vec<_> = flat.entries.drain(..).enumerate().map(turn).collect();
    turns.sort_by_key(|turn| turn.0);
    flat.entries.extend(turns.into_iter().map(|turn| turn.1));
}

/// Drops each claim that is the last use of a slot which only the plan's own steps have seen, and
/// has the work behind it go on in that slot. The first `inputs` of the `slots` are the inputs.
pub(super) fn resolve_claims(
    work: &mut Vec<Work>,
    [inputs, slots]: [usize; 2],
    outputs: &mut [SlotId],
) {
    if !work.iter().any(|work| matches!(work, Work::Donate { .. })) {
        return;
    }
    let mut last_uses = vec![0; slots];
    let mut shared: FxHashSet<SlotId> = (0..inputs).chain(outputs.iter().copied()).collect();
    for (position, work) in work.iter().enumerate() {
        for slot in work.reads().into_iter().chain(work.writes()) {
            last_uses[slot] = position;
            shared.extend(matches!(work, Work::Opaque { .. } | Work::Loop(_)).then_some(slot));
        }
    }
    let (mut names, mut positions): (Vec<SlotId>, _) = ((0..slots).collect(), 0..);
    work.retain_mut(|work| {
        let position = positions.next();
        if let Work::Donate { from, to } = *work
            && Some(last_uses[from]) == position
            && !shared.contains(&from)
        {
            names[to] = names[from];
            return false;
        }
        work.slots_mut().into_iter().for_each(|slot| *slot = names[*slot]);
        true
    });
    outputs.iter_mut().for_each(|slot| *slot = names[*slot]);
}

impl Work {
    fn slots_mut(&mut self) -> Vec<&mut SlotId> {
        match self {
            Self::Step(_, step) => step.slots_mut(),
            Self::Copy { from, to } | Self::Donate { from, to } => vec![from, to],
            Self::Loop(replay) => replay.operands.iter_mut().chain(&mut replay.results).collect(),
            Self::Opaque { operands, results, .. } => operands.iter_mut().chain(results).collect(),
        }
    }
}

impl Step {
    fn slots_mut(&mut self) -> Vec<&mut SlotId> {
        match self {
            Self::Kernel(kernel) => {
                let read = kernel.sources.iter_mut().filter_map(Source::slot_mut);
                read.chain(kernel.sinks.iter_mut().map(|sink| &mut sink.view.slot)).collect()
            }
            Self::Serial(kernel) => {
                Arc::make_mut(kernel).ports.iter_mut().map(|port| &mut port.slot).collect()
            }
            Self::Update(step) => vec![&mut step.starts, &mut step.values, &mut step.table],
            Self::Matmul(step) => {
                vec![&mut step.left.slot, &mut step.right.slot, &mut step.output.slot]
            }
            Self::Convolve(step) => step.slots.iter_mut().collect(),
            Self::Fft(step) => vec![&mut step.input, &mut step.output],
            Self::Routines(step) => step.operands.iter_mut().chain(&mut step.results).collect(),
            Self::RunningSum(step) => vec![&mut step.input, &mut step.output],
        }
    }
}

impl Source {
    fn slot_mut(&mut self) -> Option<&mut SlotId> {
        match self {
            Self::Array(view) | Self::Lookup(Table { view, .. }) => Some(&mut view.slot),
            Self::Number(slot) => Some(slot),
            _ => None,
        }
    }
}
