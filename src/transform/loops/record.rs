//! Makes a loop's node from its traced body, and moves what does not vary in front of it.

use std::sync::Arc;

use crate::array::{Array, unasked};
use crate::error::Result;
use crate::graph::{Control, Exit, Loops, Meta, Primitive, Recurrence, chosen};
use crate::plan::Members;
use crate::shape::Shape;
use crate::transform::trace::{Body, ClosedGraph, replay};
use crate::transform::tree;

/// A loop's operands, or what one step sees of them.
#[derive(Clone, Default)]
pub(super) struct Operands {
    pub carries: Vec<Array>,
    pub sequences: Vec<Array>,
    pub invariants: Vec<Array>,
}

impl Operands {
    pub fn carrying(carries: Vec<Array>) -> Self {
        Self { carries, ..Self::default() }
    }

    pub fn of(recurrence: &Recurrence, all: &[Array]) -> Self {
        Self::split(all.to_vec(), recurrence.carries, recurrence.sequences)
    }

    fn split(mut all: Vec<Array>, carries: usize, sequences: usize) -> Self {
        let invariants = all.split_off(carries + sequences);
        Self { sequences: all.split_off(carries), carries: all, invariants }
    }

    pub fn all(&self) -> Vec<Array> {
        [&self.carries[..], &self.sequences, &self.invariants].concat()
    }

    /// Traces one step, which returns the next carries and then what is to be stacked.
    pub fn trace(&self, step: impl FnOnce(Self) -> Result<Vec<Array>>) -> Result<ClosedGraph> {
        let (carries, sequences) = (self.carries.len(), self.sequences.len());
        self.trace_body(Box::new(|inputs| step(Self::split(inputs, carries, sequences))))
    }

    fn trace_body(&self, step: Body<'_>) -> Result<ClosedGraph> {
        let mut metas = tree::metas(&self.all())?;
        let slices = &mut metas[self.carries.len()..][..self.sequences.len()];
        slices.iter_mut().for_each(|meta| _ = meta.shape.remove(0));
        unasked::tentatively(|| ClosedGraph::new(&metas, step))
    }
}

/// The results of a loop, whose `step` may capture arrays. Each carry keeps its first type and device.
pub(super) fn repeat(
    control: &Control,
    operands: &Operands,
    step: impl FnOnce(Operands) -> Result<Vec<Array>>,
) -> Result<Vec<Array>> {
    let traced = operands.trace(|inputs| {
        let mut outputs = step(inputs)?;
        for (next, first) in outputs.iter_mut().zip(&operands.carries) {
            *next = next.converted_like(first.meta()?);
        }
        Ok(outputs)
    })?;
    record(control, operands, &traced)
}

/// The results of a loop whose step has been [traced](Operands::trace).
pub(super) fn record(
    control: &Control,
    operands: &Operands,
    traced: &ClosedGraph,
) -> Result<Vec<Array>> {
    let (graph, inputs) = (&traced.graph, traced.inputs(&operands.all()));
    let (metas, carries) = (graph.metas(), operands.carries.len());
    let result = |(place, &output): (usize, &usize)| {
        let steps = (place >= carries).then_some(control.steps);
        metas[output]
            .with_shape(steps.into_iter().chain(metas[output].shape.clone()).collect::<Shape>())
    };
    let results: Vec<Meta> = graph.outputs.iter().enumerate().map(result).collect();
    if control.steps == 0 && !matches!(control.exit, Exit::Limit(_)) {
        let empty = results[carries..].iter().map(|meta| Array::filled(meta, 0.0));
        return Ok(operands.carries.iter().cloned().chain(empty).collect());
    }

    // A carry that the body hands on as it is becomes an invariant.
    let exchanges = graph.exchanges();
    let is_computed = |place: usize| {
        !exchanges.is_empty()
            || place >= carries
            || graph.outputs[place] != place
            || place == 0 && control.is_guarded()
    };
    let is_computed: Vec<bool> = (0..results.len()).map(is_computed).collect();
    let mut varies = is_computed[..carries].to_vec();
    varies.extend((carries..inputs.len()).map(|at| at < carries + operands.sequences.len()));

    let (moving, fixed): (Vec<usize>, Vec<usize>) = (0..inputs.len()).partition(|&at| varies[at]);
    let outputs = chosen(&graph.outputs, &is_computed);
    let whole = Recurrence {
        body: Arc::new(graph.excerpt_with(
            &[&moving[..], &fixed].concat(),
            &outputs,
            &exchanges,
            Loops::Whole,
        )),
        carries: moving.len() - operands.sequences.len(),
        sequences: operands.sequences.len(),
        control: control.clone(),
    };
    let (before, recurrence) = whole.hoisted(false);
    let given: Vec<Array> = fixed.iter().map(|&at| inputs[at].clone()).collect();
    let hoisted = replay(&before, given.clone())?;
    // Reversing a `while_loop` is dear, so a small one keeps few numbers few, for duals. The planner hoists later.
    let (few, many) = (watched_floats(&given), watched_floats(&hoisted));
    let (invariants, recurrence) =
        match few < many && whole.has_while() && Members::of(&whole).is_some() {
            true => (given, whole),
            false => (hoisted, recurrence),
        };
    let operands = moving.iter().map(|&input| &inputs[input]).chain(&invariants);
    let primitive = Primitive::Loop(Arc::new(recurrence));
    let mut computed =
        Array::record_many(primitive, operands, chosen(&results, &is_computed))?.into_iter();
    let result = |(place, &is_computed): (usize, &bool)| {
        is_computed.then(|| computed.next()).flatten().unwrap_or_else(|| inputs[place].clone())
    };
    Ok(is_computed.iter().enumerate().map(result).collect())
}

/// How many of these numbers a transform may differentiate.
fn watched_floats(arrays: &[Array]) -> usize {
    let nodes = arrays.iter().flat_map(Array::node);
    nodes
        .filter(|node| node.is_watched() && node.meta().dtype().is_float())
        .map(|node| node.meta().count())
        .sum()
}
