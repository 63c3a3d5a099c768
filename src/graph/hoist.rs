//! Takes the work that does not vary out of a loop.

use std::sync::Arc;

use super::dataflow::{Loops, Through};
use super::primitive::Primitive;
use super::recurrence::{Recurrence, places};
use super::structure::{Call, Graph};
use super::traits::Cost;

impl Recurrence {
    /// A graph from the invariants to new ones, and the same loop on those. Constants and views stay
    /// in the body, where they take no memory.
    ///
    /// A loop with a guard may take no step. A product in front of it could then turn a cotangent of
    /// zero into NaN, so products stay until the loop `is_differentiated` for good.
    pub fn hoisted(&self, is_differentiated: bool) -> (Graph, Self) {
        let (body, moving) = (&self.body, self.sequence_places().end);
        let is_open = body.reached(&vec![true; body.inputs.len()], Through::Values, Loops::Whole);
        let mut stays: Vec<bool> = (0..body.inputs.len()).map(|input| input < moving).collect();
        let mut outside: Vec<bool> = stays.iter().map(|stays| !stays).collect();
        for (call, results) in body.numbered_calls() {
            let varies = call.operands.iter().any(|&operand| stays[operand]);
            let must_stay =
                varies || call.primitive.communicates() || !self.may_lead(call, is_differentiated);
            let gains = match call.primitive.traits().cost {
                Cost::View | Cost::Excerpt => false,
                Cost::Formula | Cost::Cheap => is_open[results.start],
                Cost::Costly => true,
            };
            stays.extend(results.clone().map(|_| must_stay));
            outside.extend(results.map(|_| gains && !must_stay));
        }

        let mut outside = places(&outside);
        let exchanges = body.exchanges();
        let needed = body.needed(&[&body.outputs[..], &exchanges].concat(), &outside, Loops::Whole);
        outside.retain(|&value| needed[value]);
        let before =
            body.excerpt(&Vec::from_iter(moving..body.inputs.len()), &outside, Loops::Whole);
        let inputs = [Vec::from_iter(0..moving), outside].concat();
        let body = Arc::new(body.excerpt_with(&inputs, &body.outputs, &exchanges, Loops::Whole));
        (before, Self { body, ..self.clone() })
    }

    /// What runs in front of a guard must not be able to fail or to hang. A branch would gain nothing.
    fn may_lead(&self, Call { primitive, .. }: &Call, is_differentiated: bool) -> bool {
        let is_harmless = match primitive {
            Primitive::Gather(_) | Primitive::ScatterAdd(_) | Primitive::Custom(_) => false,
            Primitive::Matmul(_) | Primitive::Convolution(_) => is_differentiated,
            _ => primitive.traits().bodies.is_empty() && primitive.traits().opaque.is_none(),
        };
        !self.control.is_guarded() || self.control.steps > 1 && is_harmless
    }
}
