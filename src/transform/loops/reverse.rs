//! The pullback of a counted loop: a forward loop that saves values, and a reversed one over them.

use super::chunks;
use super::record::{Operands, repeat};
use super::saved::saved;
use crate::array::Array;
use crate::error::Result;
use crate::graph::{Control, Loops, Meta, Recurrence, Through, places};
use crate::ops::rules::{Applied, Derivatives, Mode};
use crate::transform::tape::Tape;
use crate::transform::trace::{ClosedGraph, replay};
use crate::transform::tree;

/// What is asked of a loop's pullback.
pub(super) struct Pullback<'a> {
    pub recurrence: &'a Recurrence,
    pub call: &'a Applied,
    pub mode: Mode,
    /// The operands whose cotangents are wanted, and not known to be zero.
    pub active: Vec<bool>,
    /// The same for the body's inputs. It has the carries that lie between the two.
    moving: Vec<bool>,
    pub cotangents: Derivatives,
}

impl<'a> Pullback<'a> {
    pub fn new(
        recurrence: &'a Recurrence,
        call: &'a Applied,
        mode: Mode,
        active: &[bool],
        cotangents: Derivatives,
    ) -> Self {
        let seen: Vec<bool> = cotangents.iter().map(Option::is_some).collect();
        let needed = recurrence.needed(&seen).0;
        let both = |flags: &[bool]| flags.iter().zip(&needed).map(|(a, b)| a & b).collect();
        let moving = both(&recurrence.reached(active, Through::Derivatives).0);
        Self { recurrence, call, mode, active: both(active), moving, cotangents }
    }

    /// The places of the operands whose cotangents a reversed loop carries: all but sequences.
    fn carried(&self) -> Vec<usize> {
        let sequences = self.recurrence.sequence_places();
        places(&self.moving).into_iter().filter(|at| !sequences.contains(at)).collect()
    }

    /// What a reversed loop starts from: the last carries' cotangents, and zeros for invariants.
    pub fn first_totals(&self) -> Vec<Array> {
        let first = |at: usize| {
            let meta = self.call.operand_meta(at);
            let given = self.cotangents[..self.recurrence.carries].get(at).and_then(Option::as_ref);
            given.map_or_else(|| Array::filled(meta, 0.0), |given| given.converted_like(meta))
        };
        self.carried().into_iter().map(first).collect()
    }

    /// One step backwards, from the body's `inputs`, the `totals` so far and the `stacked` results'
    /// cotangents. Returns the body's outputs, and the next totals before the sequences' cotangents.
    pub fn step(
        &self,
        inputs: &[Array],
        totals: &[Array],
        stacked: Derivatives,
    ) -> Result<(Vec<Array>, Vec<Array>)> {
        let body = |inputs| replay(&self.recurrence.body, inputs);
        let (outputs, tape) = Tape::record(self.mode, inputs, &self.moving, body)?;
        let mut placed: Derivatives = vec![None; inputs.len()];
        self.carried()
            .into_iter()
            .zip(totals)
            .for_each(|(at, total)| placed[at] = Some(total.clone()));
        let carried = placed[..self.recurrence.carries].iter_mut().map(Option::take);
        let cotangents = carried.chain(stacked).collect();
        let slopes = tape.arguments.fill(tape.pull_onto(placed, cotangents)?);
        let convert = |at: usize| slopes[at].converted_like(&tape.arguments.metas[at]);
        Ok((outputs, self.returned().map(convert).collect()))
    }

    fn returned(&self) -> impl Iterator<Item = usize> {
        let sliced = self.recurrence.sequence_places().filter(|&at| self.moving[at]);
        self.carried().into_iter().chain(sliced)
    }

    /// The operands' cotangents, from the results of a reversed loop of [steps](Self::step).
    pub fn finish(&self, results: impl IntoIterator<Item = Array>) -> Derivatives {
        let mut slopes = vec![None; self.active.len()];
        for (at, slope) in self.returned().zip(results) {
            slopes[at] = self.active[at].then_some(slope);
        }
        slopes
    }
}

/// A loop that `is_small` recomputes in registers what a large one had better save.
pub(super) fn pull(pullback: &Pullback<'_>, is_small: bool) -> Result<Derivatives> {
    let Pullback { recurrence, call, cotangents, .. } = pullback;
    let (control, stacked) = (&recurrence.control, &cotangents[recurrence.carries..]);
    let (totals, given) =
        (pullback.first_totals(), Vec::from_iter(stacked.iter().flatten().cloned()));

    // One graph has the step forwards and backwards. Its inputs are the body's, the totals, the
    // slices of the given cotangents, and what the rules capture.
    let (inputs, outputs) = (call.operands.len(), call.results.len());
    let sliced = tree::metas(&given)?.into_iter().map(|meta| meta.with_shape(&meta.shape[1..]));
    let metas = [recurrence.body.inputs.clone(), tree::metas(&totals)?, sliced.collect()].concat();
    let ClosedGraph { graph, captured } = ClosedGraph::new(&metas, |all| {
        let mut slices = all[inputs + totals.len()..].iter().cloned();
        let stacked =
            stacked.iter().map(|seen| seen.as_ref().and_then(|_| slices.next())).collect();
        let (forwards, backwards) =
            pullback.step(&all[..inputs], &all[inputs..][..totals.len()], stacked)?;
        Ok([forwards, backwards].concat())
    })?;
    let (forwards, backwards) = graph.outputs.split_at(outputs);

    let all = graph.metas();
    let bytes = |values: &[usize]| values.iter().map(|&value| all[value].bytes()).sum::<usize>();
    let fits = |values: &[usize]| bytes(values).saturating_mul(control.steps) <= control.budget;
    let save = |costly| saved(&graph, recurrence.carries, inputs..metas.len(), backwards, costly);
    let saved = Some(save(!is_small)).filter(|values| fits(values)).unwrap_or_else(|| save(false));
    let state = call.results[..recurrence.carries].iter().map(Meta::bytes).sum();
    if let levels @ 2.. = chunks::levels(control, state, bytes(&saved)) {
        let nested = |operands: Vec<Array>| chunks::nested(recurrence, &operands, levels);
        let tape = Tape::record(pullback.mode, &call.operands, &pullback.active, nested)?.1;
        return tape.pull(cotangents.clone());
    }

    // This has all the results of the loop itself too, which lets the planner drop that.
    let mut operands = Operands::of(recurrence, &call.operands);
    operands.invariants.extend(captured);
    let known: Vec<usize> = (0..inputs).chain(metas.len()..graph.inputs.len()).collect();
    let saving = graph.excerpt(&known, &[forwards, &saved].concat(), Loops::Whole);
    let history =
        repeat(control, &operands, |step| replay(&saving, step.all()))?.split_off(outputs);

    let order: Vec<usize> = (inputs..metas.len())
        .chain(saved)
        .chain(known[recurrence.carries..].iter().copied())
        .collect();
    let reversed = graph.excerpt(&order, backwards, Loops::Whole);
    let sequences = [given, history, operands.sequences].concat();
    let operands = Operands { carries: totals, sequences, invariants: operands.invariants };
    let mut control = Control { reverse: !control.reverse, ..control.clone() };
    control.progress.iter_mut().for_each(|progress| progress.scale.counts_down ^= true);
    Ok(pullback.finish(repeat(&control, &operands, |step| replay(&reversed, step.all()))?))
}
