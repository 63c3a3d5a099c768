//! The pullback of a counted loop or a branch: a forward loop that saves values, and a reversed one
//! over them.

use super::chunks;
use super::deferred::repeat_deferring;
use super::pullback::Pullback;
use super::record::{Operands, repeat};
use super::saved::saved;
use crate::array::Array;
use crate::error::Result;
use crate::graph::{Control, Loops, Meta};
use crate::ops::rules::{Derivatives, Mode};
use crate::transform::tape::Tape;
use crate::transform::trace::{ClosedGraph, replay};
use crate::transform::tree;

/// A step forwards and backwards in one graph, and the values that pass from the one to the other.
///
/// The inputs are the body's, the *seeds*, and what the rules capture. The seeds are the totals so
/// far, and slices of the stacked results' cotangents. The body's outputs come first.
struct Split {
    traced: ClosedGraph,
    seeds: std::ops::Range<usize>,
    saved: Vec<usize>,
    bytes: usize,
    /// Those of the step forwards, and of the step backwards.
    exchanges: [Vec<usize>; 2],
}

impl Split {
    fn new(pullback: &Pullback<'_>, totals: &[Array], keeps_costly: bool) -> Result<Self> {
        let Pullback { recurrence, call, cotangents, .. } = pullback;
        let (inputs, stacked) = (call.operands.len(), &cotangents[recurrence.carries..]);
        let mut metas = [recurrence.body.inputs.clone(), tree::metas(totals)?].concat();
        for cotangent in stacked.iter().flatten() {
            metas.push(cotangent.meta().map(|meta| meta.with_shape(&meta.shape[1..]))?);
        }
        let traced = ClosedGraph::new(&metas, |mut all| {
            let mut slices = all.split_off(inputs + totals.len()).into_iter();
            let stacked = stacked.iter().map(|seen| seen.as_ref().and_then(|_| slices.next()));
            let (forwards, backwards) =
                pullback.step(&all[..inputs], &all[inputs..], stacked.collect())?;
            Ok([forwards, backwards].concat())
        })?;

        let (graph, seeds, control) = (&traced.graph, inputs..metas.len(), &recurrence.control);
        let (backwards, metas) = (&graph.outputs[call.results.len()..], graph.metas());
        // An outer loop would have to save whatever a branch reads. But members that take it on their
        // own can carry out nothing that they share.
        let is_whole_branch = control.is_guarded() && metas[0].shape.is_empty();
        let sources = if is_whole_branch { inputs } else { recurrence.carries };
        let mut early = graph.exchanges();
        let late = early.split_off(recurrence.body.exchanges().len());
        let exchanges = [early, late];
        let cut = |keeps_costly| {
            let saved = saved(graph, sources, seeds.clone(), backwards, &exchanges, keeps_costly);
            (saved.iter().map(|&value| metas[value].bytes()).sum::<usize>(), saved)
        };
        let fits = |(bytes, _): &(usize, _)| bytes.saturating_mul(control.steps) <= control.budget;
        let (bytes, saved) =
            keeps_costly.then(|| cut(true)).filter(fits).unwrap_or_else(|| cut(false));
        Ok(Self { traced, seeds, saved, bytes, exchanges })
    }
}

/// A loop that `is_small` recomputes in registers what a large one had better save.
pub(super) fn pull(pullback: &Pullback<'_>, is_small: bool) -> Result<Derivatives> {
    let Pullback { recurrence, call, mode, cotangents, .. } = pullback;
    let (control, totals) = (&recurrence.control, pullback.first_totals());
    let mut split = Split::new(pullback, &totals, !is_small)?;
    // Duals hide the values within their formulas, of which fewer might have to be saved.
    if *mode == Mode::Mixed && !is_small {
        let finer =
            Split::new(&Pullback { mode: Mode::Reverse, ..pullback.clone() }, &totals, true)?;
        split = std::cmp::min_by_key(split, finer, |split| split.bytes);
    }
    let Split {
        traced: ClosedGraph { graph, captured },
        seeds,
        saved,
        bytes,
        exchanges: [early, late],
    } = split;

    let state = call.results[..recurrence.carries].iter().map(Meta::bytes).sum();
    if let levels @ 2.. =
        chunks::levels(control, pullback.weighed(state)?, pullback.weighed(bytes)?)
    {
        let nested = |operands: Vec<Array>| chunks::nested(recurrence, &operands, levels);
        let tape = Tape::record(*mode, &call.operands, &pullback.active, nested)?.1;
        return tape.pull_onto(pullback.starts.clone(), cotangents.clone());
    }

    // This has all the results of the loop itself too, which lets the planner drop that.
    let (forwards, backwards) = graph.outputs.split_at(call.results.len());
    let mut operands = Operands::of(recurrence, &call.operands);
    operands.invariants.extend(captured);
    let known: Vec<usize> = (0..seeds.start).chain(seeds.end..graph.inputs.len()).collect();
    let saving = graph.excerpt_with(&known, &[forwards, &saved].concat(), &early, Loops::Whole);
    let history =
        repeat(control, &operands, |step| replay(&saving, step.all()))?.split_off(forwards.len());

    let inputs = [&Vec::from_iter(seeds), &saved, &known[recurrence.carries..]].concat();
    let reversed = graph.excerpt_with(&inputs, backwards, &late, Loops::Whole);
    let given = cotangents[recurrence.carries..].iter().flatten().cloned().collect();
    let sequences = [given, history, operands.sequences].concat();
    let operands = Operands { carries: totals, sequences, invariants: operands.invariants };
    let mut control = Control { reverse: !control.reverse, ..control.clone() };
    control.progress.iter_mut().for_each(|progress| progress.scale.counts_down ^= true);
    let spare_bytes = control.budget.saturating_sub(bytes.saturating_mul(control.steps));
    Ok(pullback.finish(match is_small {
        true => repeat(&control, &operands, |step| replay(&reversed, step.all()))?,
        false => repeat_deferring(&control, &operands, &reversed, spare_bytes)?,
    }))
}

/// The pullback of a loop of at most one step, which carries out what it saves.
pub(super) fn pull_branch(pullback: &Pullback<'_>, is_small: bool) -> Result<Derivatives> {
    let (Pullback { recurrence, call, .. }, totals) = (pullback, pullback.first_totals());
    let Split {
        traced: ClosedGraph { graph, captured },
        seeds,
        mut saved,
        exchanges: [early, late],
        ..
    } = Split::new(pullback, &totals, !is_small)?;
    saved.retain(|&value| value >= seeds.start);
    let (forwards, backwards) = graph.outputs.split_at(call.results.len());
    let known: Vec<usize> = (0..seeds.start).chain(seeds.end..graph.inputs.len()).collect();
    let (given, metas) = ([&call.operands[..], &captured].concat(), graph.metas());

    // This has all the results of the branch itself too, which lets the planner drop that.
    let saving = graph.excerpt_with(&known, &[forwards, &saved].concat(), &early, Loops::Whole);
    let mut operands = Operands::of(recurrence, &given);
    operands.carries.extend(saved.iter().map(|&value| Array::filled(metas[value], 0.0)));
    let step = |mut step: Operands| {
        step.carries.truncate(forwards.len());
        replay(&saving, step.all())
    };
    let kept = repeat(&recurrence.control, &operands, step)?.split_off(forwards.len());

    let reversed = graph.excerpt_with(
        &[Vec::from_iter(seeds), saved, known].concat(),
        backwards,
        &late,
        Loops::Whole,
    );
    let operands = Operands::carrying([&given[..1], &totals].concat());
    let step = |Operands { carries, .. }| {
        let totals = replay(&reversed, [&carries[1..], &kept, &given].concat())?;
        Ok([vec![carries[0].zeros_like()], totals].concat())
    };
    Ok(pullback.finish(repeat(&recurrence.control, &operands, step)?.split_off(1)))
}
