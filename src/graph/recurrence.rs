//! A loop as data: one body, and how often it runs.

use std::ops::Range;
use std::sync::Arc;

use super::dataflow::{Loops, Through};
use super::primitive::{Foreign, OpaqueFunction, Primitive};
use super::structure::{Call, Graph};
use crate::error::Site;

/// The steps of a loop that only its guard ends. Any power of two divides it.
pub(crate) const UNBOUNDED: usize = 1 << (usize::BITS - 2);

/// A body that runs again and again on its own results.
///
/// The operands are the first *carries*, then *sequences*, of which step `i` sees index `i` along
/// the first axis, and then *invariants*. The results are the last carries, and then the body's
/// other outputs, stacked. Inputs of the body match operands one to one, as outputs do results.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Recurrence {
    pub body: Arc<Graph>,
    pub carries: usize,
    pub sequences: usize,
    pub control: Control,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Control {
    pub steps: usize,
    /// Whether the first step has the last index.
    pub reverse: bool,
    pub exit: Exit,
    /// The bytes that a pullback may keep of the forward pass.
    pub budget: usize,
    pub progress: Option<Progress>,
    pub site: Site,
}

/// What ends a loop before its steps are used up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Exit {
    Never,
    /// The first carry is a mask, the *guard*, and a step runs only if some of it is true. There are
    /// no sequences and no stacked results. A guard with axes is one for each member of a batch, and
    /// the body changes nothing on behalf of a member whose guard is false.
    Guard,
    /// The same, but a guard that still holds at the end has passed the user's limit, which this is.
    Limit(usize),
}

/// Whom a loop tells how far it is.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Progress {
    /// Takes one `I64` on the CPU.
    pub report: Foreign<dyn OpaqueFunction>,
    pub scale: Scale,
}

impl Progress {
    /// About how many times a counted loop reports.
    pub const REPORTS: usize = 128;
}

/// From a loop's own steps to the user's, of which it may take many at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Scale {
    pub first: usize,
    pub stride: usize,
    pub counts_down: bool,
}

impl Control {
    /// For a loop that the library makes in the service of this one.
    pub fn helper(&self, steps: usize, exit: Exit) -> Self {
        Self { steps, exit, reverse: false, progress: None, ..*self }
    }

    pub fn is_guarded(&self) -> bool {
        self.exit != Exit::Never
    }
}

impl Recurrence {
    /// Whether this loop, or one within it, runs until a condition fails. A branch does not count.
    pub fn has_while(&self) -> bool {
        let has_one =
            |call: &Call| matches!(&call.primitive, Primitive::Loop(inner) if inner.has_while());
        self.control.is_guarded() && self.control.steps > 1 || self.body.calls.iter().any(has_one)
    }

    /// The places of the sequences among the operands.
    pub fn sequence_places(&self) -> Range<usize> {
        self.carries..self.carries + self.sequences
    }

    /// Which of the body's inputs, and which of its outputs, depend on the `given` operands.
    pub fn reached(&self, given: &[bool], through: Through) -> (Vec<bool>, Vec<bool>) {
        let mut inputs = given.to_vec();
        loop {
            let values = self.body.reached(&inputs, through, Loops::Pruned);
            let mut outputs: Vec<bool> = self.body.outputs.iter().map(|&at| values[at]).collect();
            let steers = through == Through::Values && self.control.is_guarded() && inputs[0];
            let mut has_grown = false;
            for (input, output) in inputs.iter_mut().zip(&mut outputs).take(self.carries) {
                *output |= *input || steers;
                has_grown |= std::mem::replace(input, *output) != *output;
            }
            if !has_grown {
                return (inputs, outputs);
            }
        }
    }

    /// Which operands, and which results, it takes to compute those that are `used`.
    pub fn needed(&self, used: &[bool]) -> (Vec<bool>, Vec<bool>) {
        let mut results = used.to_vec();
        results[0] |= self.control.is_guarded();
        loop {
            let outputs = [chosen(&self.body.outputs, &results), self.body.exchanges()].concat();
            let mut operands = self.body.needed(&outputs, &[], Loops::Pruned);
            operands.truncate(self.body.inputs.len());
            let mut has_grown = false;
            for (result, operand) in results.iter_mut().zip(&mut operands).take(self.carries) {
                *operand |= *result;
                has_grown |= std::mem::replace(result, *operand) != *operand;
            }
            if !has_grown {
                return (operands, results);
            }
        }
    }

    /// Whether the body changes a carry only by updates and scatters, which touch few elements.
    pub fn only_updates(&self, carry: usize) -> bool {
        self.body.updated_input(carry) == Some(carry)
    }

    /// The same loop without what is not [needed](Self::needed), and the places of the operands
    /// and of the results that it keeps.
    pub fn pruned(&self, used: &[bool]) -> (Self, Vec<usize>, Vec<usize>) {
        let (operands, results) = self.needed(used);
        let outputs = chosen(&self.body.outputs, &results);
        let (operands, results) = (places(&operands), places(&results));
        let below = |end: usize| operands.partition_point(|&place| place < end);
        let pruned = Self {
            body: Arc::new(self.body.excerpt_with(
                &operands,
                &outputs,
                &self.body.exchanges(),
                Loops::Pruned,
            )),
            carries: below(self.carries),
            sequences: below(self.sequence_places().end) - below(self.carries),
            control: self.control.clone(),
        };
        (pruned, operands, results)
    }
}

/// The items whose flags are set.
pub(crate) fn chosen<T: Clone>(items: &[T], flags: &[bool]) -> Vec<T> {
    items.iter().zip(flags).filter(|(_, flag)| **flag).map(|(item, _)| item.clone()).collect()
}

/// Where flags are set.
pub(crate) fn places(flags: &[bool]) -> Vec<usize> {
    (0..flags.len()).filter(|&place| flags[place]).collect()
}
