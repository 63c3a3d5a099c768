//! What is asked of a loop's pullback, and one step of it.

use crate::array::Array;
use crate::error::Result;
use crate::graph::{Recurrence, Through, places};
use crate::ops::rules::{Applied, Derivatives, Mode};
use crate::transform::tape::Tape;
use crate::transform::trace::replay;

#[derive(Clone)]
pub(super) struct Pullback<'a> {
    pub recurrence: &'a Recurrence,
    pub call: &'a Applied,
    pub mode: Mode,
    /// The operands whose cotangents are wanted, and not known to be zero.
    pub active: Vec<bool>,
    /// The same for the body's inputs. It has the carries that lie between the two.
    pub moving: Vec<bool>,
    pub cotangents: Derivatives,
    /// For each operand, what its cotangent is to be added to.
    pub starts: Derivatives,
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
        let mut moving: Vec<bool> = both(&recurrence.reached(active, Through::Derivatives).0);
        // The reversed loop needs a result, even if only other ranks need it to run.
        if call.primitive.communicates() && !moving.contains(&true) {
            let float = recurrence.body.inputs.iter().position(|meta| meta.dtype().is_float());
            float.into_iter().for_each(|at| moving[at] = true);
        }
        Self {
            recurrence,
            call,
            mode,
            active: both(active),
            moving,
            cotangents,
            starts: vec![None; active.len()],
        }
    }

    /// Takes over an outer loop's totals for the invariants, so that no step of that starts new ones.
    pub fn start_from(&mut self, take_total: &mut dyn FnMut(usize) -> Option<Array>) {
        let invariants = self.recurrence.sequence_places().end..self.active.len();
        invariants.filter(|&at| self.active[at]).for_each(|at| self.starts[at] = take_total(at));
    }

    /// The bytes that count against the budget. All ranks must recompute the same steps whatever their
    /// shares, so in a loop that communicates the largest share counts.
    pub fn weighed(&self, bytes: usize) -> Result<usize> {
        match self.call.primitive.communicates() {
            true => crate::backend::ranks::greatest("the tracing of a loop's pullback", bytes),
            false => Ok(bytes),
        }
    }

    /// The places of the operands whose cotangents a reversed loop carries: all but sequences.
    fn carried(&self) -> Vec<usize> {
        let sequences = self.recurrence.sequence_places();
        places(&self.moving).into_iter().filter(|at| !sequences.contains(at)).collect()
    }

    /// What a reversed loop starts from: the last carries' cotangents, and the invariants' starts.
    pub fn first_totals(&self) -> Vec<Array> {
        let first = |at: usize| {
            let meta = self.call.operand_meta(at);
            let given = if at < self.recurrence.carries { &self.cotangents } else { &self.starts }
                [at]
                .as_ref();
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
        let pulled = tape.arguments.fill(tape.pull_onto(placed, cotangents)?);
        let convert = |at: usize| pulled[at].converted_like(&tape.arguments.metas[at]);
        Ok((outputs, self.returned().map(convert).collect()))
    }

    fn returned(&self) -> impl Iterator<Item = usize> {
        let sliced = self.recurrence.sequence_places().filter(|&at| self.moving[at]);
        self.carried().into_iter().chain(sliced)
    }

    /// The operands' cotangents, from the results of a reversed loop of [steps](Self::step).
    pub fn finish(&self, results: impl IntoIterator<Item = Array>) -> Derivatives {
        let mut cotangents = vec![None; self.active.len()];
        for (at, cotangent) in self.returned().zip(results) {
            cotangents[at] = self.active[at].then_some(cotangent);
        }
        cotangents
    }
}
