//! Drops a loop whose results a later loop computes too.
//!
//! A derivative runs a loop's steps again, with tangents or to save values, and is recorded after
//! the loop itself. So a gradient would otherwise go forwards twice.

use rustc_hash::{FxHashMap, FxHashSet};

use super::flatten::{Entry, Flat};
use crate::graph::{Call, Control, Meta, Primitive, Recurrence};

/// How many earlier loops with the same start each one is compared with.
const MAX_CANDIDATES: usize = 4;

fn recurrence(entry: &Entry) -> Option<&Recurrence> {
    if let Primitive::Loop(inner) = &entry.call.primitive { Some(inner) } else { None }
}

pub(super) fn merge(flat: &mut Flat) {
    // Loops are known by their first results, since merging moves them.
    let start = |entry: &Entry| {
        let Control { site, steps, reverse, exit, .. } = recurrence(entry)?.control;
        Some((entry.first, (site, steps, reverse, exit, entry.call.operands.first().copied())))
    };
    let mut earlier: FxHashMap<_, Vec<usize>> = FxHashMap::default();
    for (late, start) in Vec::from_iter(flat.entries.iter().filter_map(start)) {
        let candidates = earlier.entry(start).or_default();
        let recent = candidates.len().saturating_sub(MAX_CANDIDATES)..;
        candidates.extract_if(recent, |early| replace(flat, *early, late)).for_each(drop);
        candidates.push(late);
    }
}

/// Moves the `late` loop in front of the `early` one, which it leaves unused, if it can.
fn replace(flat: &mut Flat, early: usize, late: usize) -> bool {
    let position = |first| flat.entries.iter().position(|entry| entry.first == first);
    let (Some(start), Some(end)) = (position(early), position(late)) else { return false };
    if start > end {
        return false;
    }
    let Some(twins) = same_results(&flat.entries[start], &flat.entries[end]) else { return false };

    let (mut needed, mut moved) = (FxHashSet::from_iter([late]), FxHashSet::default());
    for Entry { call, first, .. } in flat.entries[start..=end].iter().rev() {
        if (*first..first + call.results.len()).any(|value| needed.contains(&value)) {
            needed.extend(&call.operands);
            moved.insert(*first);
        }
    }
    if moved.contains(&early) {
        return false;
    }
    flat.entries[start..=end].sort_by_key(|entry| !moved.contains(&entry.first));
    let operands = flat.entries[start..].iter_mut().flat_map(|entry| &mut entry.call.operands);
    for value in operands.chain(&mut flat.outputs) {
        if let Some(twin) = value.checked_sub(early).and_then(|result| twins.get(result)) {
            *value = late + twin;
        }
    }
    true
}

/// For each result of `early`, an equal one of `late`.
///
/// Carries that start equal are taken to stay so. Numbering both bodies' values shows which do not,
/// and then they are numbered again.
fn same_results(early: &Entry, late: &Entry) -> Option<Vec<usize>> {
    #[derive(Clone, PartialEq, Eq, Hash)]
    enum Value<'c> {
        Carry(usize),
        Slice(usize),
        Invariant(usize),
        Result(&'c Primitive, Vec<usize>, usize, &'c Meta),
    }

    let loops =
        [(recurrence(early)?, &early.call.operands), (recurrence(late)?, &late.call.operands)];
    let mut classes = loops.map(|(own, operands)| operands[..own.carries].to_vec());
    let count =
        |classes: &[Vec<usize>; 2]| classes.iter().flatten().collect::<FxHashSet<_>>().len();
    loop {
        let mut numbers = FxHashMap::default();
        let mut number = |value| {
            let next = numbers.len();
            *numbers.entry(value).or_insert(next)
        };
        let outputs = [0, 1].map(|side| {
            let (own, operands) = loops[side];
            let input = |(at, &operand): (usize, &usize)| match at {
                _ if at < own.carries => Value::Carry(classes[side][at]),
                _ if at < own.sequence_places().end => Value::Slice(operand),
                _ => Value::Invariant(operand),
            };
            let mut values: Vec<usize> =
                operands.iter().enumerate().map(input).map(&mut number).collect();
            for Call { primitive, operands, results } in &own.body.calls {
                let operands: Vec<usize> = operands.iter().map(|&at| values[at]).collect();
                let result =
                    |(at, meta)| number(Value::Result(primitive, operands.clone(), at, meta));
                values.extend(results.iter().enumerate().map(result));
            }
            Vec::from_iter(own.body.outputs.iter().map(|&at| values[at]))
        });

        let mut names = FxHashMap::default();
        let refined = [0, 1].map(|side| {
            let name = |pair| {
                let next = names.len();
                *names.entry(pair).or_insert(next)
            };
            Vec::from_iter(classes[side].iter().copied().zip(outputs[side].clone()).map(name))
        });
        if count(&refined) > count(&classes) {
            classes = refined;
            continue;
        }
        let [ours, theirs] = loops.map(|(own, _)| own.carries);
        let find = |all: &[usize], own: &usize| all.iter().position(|other| other == own);
        let carried = classes[0].iter().map(|class| find(&classes[1], class));
        let stacked =
            outputs[0][ours..].iter().map(|y| Some(theirs + find(&outputs[1][theirs..], y)?));
        let same_guard = !loops[0].0.control.is_guarded() || classes[0][0] == classes[1][0];
        return carried.chain(stacked).collect::<Option<_>>().filter(|_| same_guard);
    }
}
