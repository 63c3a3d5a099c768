//! Drops a loop whose results a later loop computes too.
//!
//! A derivative runs a loop's steps again, with tangents or to save values, and is recorded after
//! the loop itself. So a gradient would otherwise go forwards twice.

use rustc_hash::{FxHashMap, FxHashSet};

use super::flatten::{Entry, Flat};
use crate::error::Site;
use crate::graph::{Call, Exit, Meta, Primitive, Recurrence};

/// How many earlier loops with the same start each one is compared with.
const MAX_CANDIDATES: usize = 4;

fn applied(Entry { call, .. }: &Entry) -> Option<Applied<'_>> {
    if let Primitive::Loop(inner) = &call.primitive { Some((inner, &call.operands)) } else { None }
}

/// What twins have in common, whatever their bodies.
fn course(Recurrence { control, .. }: &Recurrence) -> (Site, usize, bool, Exit) {
    (control.site, control.steps, control.reverse, control.exit)
}

pub(super) fn merge(flat: &mut Flat) {
    // Loops are known by their first results, since merging moves them.
    let start = |entry: &Entry| {
        let (recurrence, operands) = applied(entry)?;
        Some((entry.first, (course(recurrence), operands.first().copied())))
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
    let both =
        applied(&flat.entries[start]).zip(applied(&flat.entries[end])).filter(|_| start < end);
    let Some(twins) = both.and_then(|(early, late)| same_results(early, late)) else {
        return false;
    };

    let (mut needed, mut moved) = (FxHashSet::from_iter([late]), FxHashSet::default());
    for Entry { call, first, token, .. } in flat.entries[start..=end].iter().rev() {
        if (*first..first + call.results.len()).any(|value| needed.contains(&value)) {
            needed.extend(call.operands.iter().chain(token));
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

/// A loop, and the numbers of its operands.
type Applied<'g> = (&'g Recurrence, &'g [usize]);

/// For each result of `early`, an equal one of `late`.
///
/// Carries that start equal are taken to stay so. Numbering both bodies' values shows which do not,
/// and then they are numbered again.
fn same_results(early: Applied<'_>, late: Applied<'_>) -> Option<Vec<usize>> {
    (course(early.0) == course(late.0)).then_some(())?;
    let mut classes = [early, late].map(|(own, operands)| operands[..own.carries].to_vec());
    let count = |classes: &[Vec<usize>; 2]| FxHashSet::from_iter(classes.concat()).len();
    loop {
        let mut numbering = Numbering::default();
        let outputs = [numbering.outputs(early, &classes[0]), numbering.outputs(late, &classes[1])];
        let refined = [0, 1].map(|side| {
            let pairs = classes[side].iter().zip(&outputs[side]);
            Vec::from_iter(pairs.map(|(&class, &next)| numbering.number(Value::Class(class, next))))
        });
        if count(&refined) > count(&classes) {
            classes = refined;
            continue;
        }
        let (ours, theirs) = (early.0.carries, late.0.carries);
        let find = |all: &[usize], own: &usize| all.iter().position(|other| other == own);
        let carried = classes[0].iter().map(|class| find(&classes[1], class));
        let stacked =
            outputs[0][ours..].iter().map(|y| Some(theirs + find(&outputs[1][theirs..], y)?));
        let same_guard = !early.0.control.is_guarded() || classes[0][0] == classes[1][0];
        return carried.chain(stacked).collect::<Option<_>>().filter(|_| same_guard);
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Value<'g> {
    Carry(usize),
    Slice(usize),
    Invariant(usize),
    Result(&'g Primitive, Vec<usize>, usize, &'g Meta),
    /// The carries of one class that have one next value.
    Class(usize, usize),
}

/// Gives equal numbers to values that are known to be equal.
#[derive(Default)]
struct Numbering<'g> {
    numbers: FxHashMap<Value<'g>, usize>,
    /// The loops met so far, with the numbers of their operands and results.
    loops: Vec<(&'g Recurrence, Vec<usize>, Vec<usize>)>,
}

impl<'g> Numbering<'g> {
    fn number(&mut self, value: Value<'g>) -> usize {
        let next = self.numbers.len();
        *self.numbers.entry(value).or_insert(next)
    }

    fn outputs(&mut self, (own, operands): Applied<'g>, classes: &[usize]) -> Vec<usize> {
        let input = |(at, &operand): (usize, &usize)| match at {
            _ if at < own.carries => Value::Carry(classes[at]),
            _ if at < own.sequence_places().end => Value::Slice(operand),
            _ => Value::Invariant(operand),
        };
        let mut values = Vec::from_iter(operands.iter().enumerate().map(|x| self.number(input(x))));
        for Call { primitive, operands, results, .. } in &own.body.calls {
            let operands: Vec<usize> = operands.iter().map(|&at| values[at]).collect();
            let result =
                |(at, meta)| self.number(Value::Result(primitive, operands.clone(), at, meta));
            let mut results: Vec<usize> = results.iter().enumerate().map(result).collect();
            // A loop within the later body may have replaced its twin, which the earlier one has.
            if let Primitive::Loop(inner) = primitive {
                for (other, given, known) in
                    self.loops.iter().filter(|x| x.1.first() == operands.first())
                {
                    let twins =
                        same_results((other, given), (inner, &operands)).unwrap_or_default();
                    twins.into_iter().zip(known).for_each(|(twin, &number)| results[twin] = number);
                }
                self.loops.push((inner, operands, results.clone()));
            }
            values.extend(results);
        }
        own.body.outputs.iter().map(|&at| values[at]).collect()
    }
}
