//! Merges neighbouring broadcasts on a tape, so that dual numbers run through them together.

use std::sync::Arc;

use smallvec::SmallVec;

use super::tape::{Endpoints, Entry};
use crate::array::Array;
use crate::dtype::DType;
use crate::graph::Primitive;
use crate::ops::rules::Applied;
use crate::scalar::builder::Builder;
use crate::scalar::program::{Output, Parts, Program};

/// Duals cost in proportion to their width and to a program's length, so both are bounded.
const MAX_INSTRUCTIONS: usize = 128;
const MAX_OPERANDS: usize = 16;

/// Who takes a value's derivative.
#[derive(Clone, Copy, PartialEq)]
enum User {
    Nobody,
    /// Only the members of the group that ends in this entry.
    Group(usize),
    Several,
}

impl User {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nobody, user) | (user, Self::Nobody) => user,
            _ if self == other => self,
            _ => Self::Several,
        }
    }
}

fn program(entry: &Entry) -> Option<&Program> {
    match &entry.call.primitive {
        Primitive::Broadcast(program) => Some(program),
        _ => None,
    }
}

/// A broadcast joins the group that alone uses its results, if it runs over the same positions.
///
/// Two linear ones stay apart. Duals would gain nothing there, and would multiply constants into
/// one, whose rounding error a long loop then repeats at every step.
pub(super) fn group(entries: Vec<Entry>, results: &Endpoints, values: usize) -> Vec<Entry> {
    let mut users = vec![User::Nobody; values];
    results.values.iter().flatten().for_each(|&value| users[value] = User::Several);
    // For each entry, the last entry of its group. For each such, the group's instructions and operands.
    let mut lasts: Vec<usize> = (0..entries.len()).collect();
    let mut sizes = vec![(0, 0); entries.len()];
    let mut has_members = vec![false; entries.len()];
    for (position, entry) in entries.iter().enumerate().rev() {
        let mut user = User::Several;
        if let Some(program) = program(entry) {
            let own = (program.instructions.len(), program.inputs.len());
            sizes[position] = own;
            if let User::Group(last) =
                entry.targets.iter().fold(User::Nobody, |user, &value| user.and(users[value]))
            {
                let (ours, theirs) = (&entry.call.results[0], &entries[last].call.results[0]);
                let size = (sizes[last].0 + own.0 - own.1, sizes[last].1 + own.1 - 1);
                let fits = size.0 <= MAX_INSTRUCTIONS && size.1 <= MAX_OPERANDS;
                let gains =
                    || has_members[last] || !(entry.is_linear() && entries[last].is_linear());
                if fits && ours.shape == theirs.shape && ours.device == theirs.device && gains() {
                    (lasts[position], sizes[last], has_members[last]) = (last, size, true);
                }
            }
            user = User::Group(lasts[position]);
        }
        entry.sources.iter().flatten().for_each(|&value| users[value] = users[value].and(user));
    }

    let mut groups: Vec<Vec<Entry>> = entries.iter().map(|_| Vec::new()).collect();
    let mut grouped = Vec::new();
    for (position, entry) in entries.into_iter().enumerate() {
        if lasts[position] == position && groups[position].is_empty() {
            grouped.push(entry);
            continue;
        }
        groups[lasts[position]].push(entry);
        if lasts[position] == position {
            grouped.push(merge(std::mem::take(&mut groups[position])));
        }
    }
    grouped
}

/// One broadcast with the results of the last of `members`.
fn merge(mut members: Vec<Entry>) -> Entry {
    let builder = Builder::default();
    let mut inputs: Vec<(&Array, Option<usize>, DType)> = Vec::new();
    let mut computed: Vec<(usize, Parts)> = Vec::new();
    for member in &members {
        let program = program(member).expect("only broadcasts form groups");
        let mut operands: SmallVec<[Parts; 4]> = SmallVec::new();
        for ((array, &source), &dtype) in
            member.call.operands.iter().zip(&member.sources).zip(&program.inputs)
        {
            operands.push(match computed.iter().find(|(value, _)| source == Some(*value)) {
                Some((_, parts)) => parts.clone(),
                None => {
                    let known = inputs.iter().position(|(input, ..)| input.is_same(array));
                    inputs.extend(known.is_none().then_some((array, source, dtype)));
                    builder.input(known.unwrap_or(inputs.len() - 1), dtype)
                }
            });
        }
        computed.extend(member.targets.iter().copied().zip(builder.call(program, &operands)));
    }

    let results = members[members.len() - 1].call.results.clone();
    let outputs = computed.drain(computed.len() - results.len()..).zip(&results);
    let outputs = outputs.map(|((_, parts), meta)| Output { dtype: meta.dtype(), parts }).collect();
    let (program, kept) =
        builder.finish(&inputs.iter().map(|input| input.2).collect::<Vec<_>>(), outputs);
    let (operands, sources) =
        kept.iter().map(|&input| (inputs[input].0.clone(), inputs[input].1)).unzip();
    let primitive = Primitive::Broadcast(Arc::new(program));
    let call = Applied { primitive, operands, results, kept: Vec::new() };
    Entry {
        call,
        sources,
        targets: members.pop().expect("a group has members").targets,
        communicates: false,
    }
}
