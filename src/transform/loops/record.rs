//! Makes a loop's node from its traced body, and moves what does not vary in front of it.

use std::sync::Arc;

use crate::array::{Array, evaluate};
use crate::error::Result;
use crate::graph::{
    Call, Control, Cost, Exit, Graph, Loops, Meta, Primitive, Recurrence, Through, chosen, places,
};
use crate::shape::Shape;
use crate::transform::trace::{ClosedGraph, replay};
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
        let mut metas = tree::metas(&self.all())?;
        metas[carries..][..sequences].iter_mut().for_each(|meta| _ = meta.shape.remove(0));
        let step = |inputs| step(Self::split(inputs, carries, sequences));
        evaluate::tentatively(|| ClosedGraph::new(&metas, step))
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
    let is_computed = |place: usize| {
        place >= carries || graph.outputs[place] != place || place == 0 && control.is_guarded()
    };
    let is_computed: Vec<bool> = (0..results.len()).map(is_computed).collect();
    let mut varies = is_computed[..carries].to_vec();
    varies.extend((carries..inputs.len()).map(|at| at < carries + operands.sequences.len()));

    let (outputs, moving) = (chosen(&graph.outputs, &is_computed), places(&varies));
    let outside = outside(graph, &varies, control);
    let needed = graph.needed(&outputs, &outside, Loops::Whole);
    let outside: Vec<usize> = outside.into_iter().filter(|&value| needed[value]).collect();
    let all: Vec<usize> = (0..inputs.len()).collect();
    let invariants = replay(&graph.excerpt(&all, &outside, Loops::Whole), inputs.clone())?;

    let recurrence = Recurrence {
        body: Arc::new(graph.excerpt(&[&moving[..], &outside].concat(), &outputs, Loops::Whole)),
        carries: moving.len() - operands.sequences.len(),
        sequences: operands.sequences.len(),
        control: control.clone(),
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

/// The values that are best known before the loop starts. Constants and views stay in the body,
/// where they take no memory.
fn outside(graph: &Graph, varies: &[bool], control: &Control) -> Vec<usize> {
    let is_open = graph.reached(&vec![true; varies.len()], Through::Values, Loops::Whole);
    let (mut stays, mut outside) = (varies.to_vec(), Vec::from_iter(varies.iter().map(|x| !x)));
    for (call, results) in graph.numbered_calls() {
        let must_stay =
            call.operands.iter().any(|&operand| stays[operand]) || !may_lead(call, control);
        let gains = match call.primitive.traits().cost {
            Cost::View | Cost::Excerpt => false,
            Cost::Cheap => is_open[results.start],
            Cost::Costly => true,
        };
        stays.extend(results.clone().map(|_| must_stay));
        outside.extend(results.map(|_| gains && !must_stay));
    }
    places(&outside)
}

/// Whether a call may run in front of a loop. One with a guard may take no step, so the call must
/// not be able to fail or to hang. One of a single step would gain nothing.
fn may_lead(call: &Call, control: &Control) -> bool {
    let traits = call.primitive.traits();
    let is_total = traits.bodies.is_empty()
        && traits.opaque.is_none()
        && !matches!(
            call.primitive,
            Primitive::Gather(_) | Primitive::ScatterAdd(_) | Primitive::Custom(_)
        );
    !control.is_guarded() || control.steps > 1 && is_total
}
