//! Looks ahead at how each value will be used, so that lowering can choose when to store it.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use smallvec::{SmallVec, smallvec};

use super::flatten::{Entry, Flat};
use super::fusion::is_short;
use crate::graph::{Call, Cost, Loops, Permutation, Primitive, Region};

/// More contexts or slices of one value than this are not told apart.
const MAX_TRACKED: usize = 32;

/// A value that lazy evaluation would compute more often than this is worth a decision.
const ONCE: f32 = 1.5;

#[derive(Clone, Default)]
pub(super) struct Usage {
    pub uses: usize,
    /// Whether it will be needed in a slot, so that it is best stored as soon as it is defined.
    pub is_stored: bool,
    /// Whether some use reads it from memory, under whatever layout.
    pub needs_memory: bool,
    /// The order in which its axes are used, if its only use permutes them.
    pub order: Option<Box<[usize]>>,
    /// Whether it leads, through elementwise work, to anything but slices and totals, which could
    /// take it piece by piece.
    pub is_needed_whole: bool,
    /// Whether a scatter adds into it, or an update overwrites some of it.
    pub is_scattered_into: bool,
    /// The value that takes its memory over, in a [long chain](super::in_place) of small changes.
    pub overwritten_by: Option<usize>,
    /// Whether disjoint slices of it, which are all used, make up the whole.
    pub is_tiled: bool,
    /// How many more times than once it would be computed, if it stayed lazy under all its shifts.
    /// Zero if that is for the values behind it to decide.
    pub repeats: f32,
}

/// The shifts under which a value is evaluated: a hash of each, and the share of the elements that
/// it reads. Evaluations under one shift share their work.
type Contexts = SmallVec<[(u64, f32); 2]>;

const UNSHIFTED: (u64, f32) = (0, 1.0);

fn extend(contexts: &mut Contexts, more: impl IntoIterator<Item = (u64, f32)>) {
    for context in more {
        if contexts.len() < MAX_TRACKED && contexts.iter().all(|known| known.0 != context.0) {
            contexts.push(context);
        }
    }
}

/// The usage of each value. Drops the entries that no output needs.
pub(super) fn analyse(flat: &mut Flat) -> Vec<Usage> {
    let Flat { metas, entries, outputs, token, .. } = flat;
    let mut usage = vec![Usage::default(); metas.len()];
    let mut contexts = vec![Contexts::new(); metas.len()];
    let mut slices: Vec<Vec<&Region>> = vec![Vec::new(); metas.len()];
    for &output in &*outputs {
        let own = &mut usage[output];
        own.uses += 1;
        (own.is_stored, own.needs_memory, own.is_needed_whole) = (true, true, true);
    }
    token.iter().for_each(|&token| usage[token].uses += 1);
    for Entry { call, first, token, .. } in entries.iter().rev() {
        let results = *first..first + call.results.len();
        if usage[results.clone()].iter().all(|result| result.uses == 0) {
            continue;
        }
        token.iter().for_each(|&token| usage[token].uses += 1);
        let is_needed_whole = usage[results.clone()].iter().any(|result| result.is_needed_whole);
        let used: SmallVec<[bool; 4]> = usage[results.clone()].iter().map(|x| x.uses > 0).collect();
        let needs = call.needs(&used, Loops::Pruned);
        let mut inherited = Contexts::new();
        for result in results {
            let own = std::mem::take(&mut contexts[result]);
            let copies: f32 = own.iter().map(|context| context.1).sum();
            let decides = copies > ONCE && !only_moves(&call.primitive);
            usage[result].repeats = if decides { copies - 1.0 } else { 0.0 };
            let is_cut = decides || usage[result].is_stored;
            extend(&mut inherited, if is_cut { smallvec![UNSHIFTED] } else { own });
        }
        // An overlay's hash takes time for each of its operands.
        let movement = only_moves(&call.primitive).then(|| FxBuildHasher.hash_one(&call.primitive));
        for (place, &operand) in call.operands.iter().enumerate().filter(|&(place, _)| needs[place])
        {
            let from = &metas[operand].shape;
            extend(
                &mut contexts[operand],
                operand_contexts(call, (movement, place), from, &inherited),
            );
            let needs_memory = reads_memory(&call.primitive, place, usage[*first].needs_memory);
            let order = operand_order(&call.primitive, usage[*first].order.as_deref());
            let own = &mut usage[operand];
            own.order = order.filter(|_| own.uses == 0);
            own.uses += 1;
            own.needs_memory |= needs_memory;
            own.is_needed_whole |= match call.primitive {
                Primitive::Slice(_) => false,
                Primitive::Reduce(_) => call.results[0].count() > 1,
                Primitive::Broadcast(_) => is_needed_whole || *from != call.results[0].shape,
                _ => true,
            };
            own.is_stored |= call.primitive == Primitive::Barrier;
            own.is_scattered_into |=
                matches!(call.primitive, Primitive::ScatterAdd(_) | Primitive::Update(_))
                    && place == 0;
            if let Primitive::Slice(region) = &call.primitive
                && let known = &mut slices[operand]
                && known.len() < MAX_TRACKED
                && known.iter().all(|other| other.avoids(region))
            {
                known.push(region);
                let covered: usize =
                    known.iter().map(|region| region.shape.iter().product::<usize>()).sum();
                own.is_tiled = covered == metas[operand].count();
            }
        }
    }
    entries.retain(|Entry { call, first, .. }| {
        usage[*first..][..call.results.len()].iter().any(|result| result.uses > 0)
    });
    usage
}

/// Whether a primitive computes nothing, so that its operands are better stored than its result.
fn only_moves(primitive: &Primitive) -> bool {
    matches!(primitive.traits().cost, Cost::View | Cost::Excerpt)
        || matches!(primitive, Primitive::Overlay(_))
}

/// The order in which a permutation uses its operand's axes, given that in which its result's are used.
fn operand_order(primitive: &Primitive, result: Option<&[usize]>) -> Option<Box<[usize]>> {
    let Primitive::Permute(Permutation(axes)) = primitive else { return None };
    Some(result.map_or_else(|| axes[..].into(), |order| order.iter().map(|&at| axes[at]).collect()))
}

fn reads_memory(primitive: &Primitive, operand: usize, result_needs_memory: bool) -> bool {
    match primitive {
        Primitive::Reshape | Primitive::Permute(_) => result_needs_memory,
        Primitive::Gather(_) => operand == 0,
        Primitive::After => operand > 0 || result_needs_memory,
        Primitive::Matmul(_)
        | Primitive::Convolution(_)
        | Primitive::Fft(_)
        | Primitive::Routine(_)
        | Primitive::Transfer
        | Primitive::Barrier
        | Primitive::Loop(_)
        | Primitive::Update(_)
        | Primitive::Collective(_)
        | Primitive::Opaque(_) => true,
        _ => false,
    }
}

/// The contexts of an operand of shape `from`, given those of the call's results. `route` tells how
/// the call moves that operand's elements.
fn operand_contexts(
    call: &Call,
    route: (Option<u64>, usize),
    from: &[usize],
    results: &Contexts,
) -> Contexts {
    let to = &call.results[0].shape;
    let shifted = |share: f32| {
        let shift = |&(context, own): &(u64, f32)| {
            (FxBuildHasher.hash_one((context, route, to)), own * share)
        };
        results.iter().map(shift).collect()
    };
    let long = |shape: &[usize]| shape.iter().copied().filter(|&n| n != 1).collect::<Vec<_>>();
    match &call.primitive {
        Primitive::Broadcast(_) | Primitive::Expand => results.clone(),
        Primitive::Reshape if long(from) == long(to) => results.clone(),
        // Along a short axis, equal scalars meet again once it is unrolled.
        Primitive::Slice(_) if cuts_short_axes(from, to) => results.clone(),
        Primitive::Overlay(_) if cuts_short_axes(to, from) => results.clone(),
        Primitive::Slice(_) => {
            let share = |(&part, &whole): (&usize, &usize)| part as f32 / whole.max(1) as f32;
            shifted(to.iter().zip(from).map(share).product())
        }
        Primitive::Reshape | Primitive::Permute(_) | Primitive::Roll(_) | Primitive::Overlay(_) => {
            shifted(1.0)
        }
        _ => smallvec![UNSHIFTED],
    }
}

/// Whether `part` is all of `whole` along every axis that is not short.
pub(super) fn cuts_short_axes(whole: &[usize], part: &[usize]) -> bool {
    (0..whole.len()).all(|axis| part[axis] == whole[axis] || is_short(whole, axis))
}
