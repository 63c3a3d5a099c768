//! The table of every primitive's [`Rules`]. It has no wildcard, so a new primitive does not
//! compile until it has a row.

use super::checkpoint::Barrier;
use crate::array::Array;
use crate::error::{Result, error};
use crate::graph::{Primitive, Reduction};
use crate::ops::rules::{Applied, Batch, Derivatives, Mode, Rules, Terms};
use crate::ops::{Expand, Extreme, Pack, Reshape, Sum, Transfer};

pub(super) fn rules(primitive: &Primitive) -> &dyn Rules {
    match primitive {
        // A detached value has no level of differentiation, so only its batching is ever used.
        Primitive::Identity | Primitive::Detach | Primitive::Reshape => &Reshape,
        Primitive::Barrier | Primitive::After => &Barrier,
        Primitive::Broadcast(program) => program,
        Primitive::Iota | Primitive::Strided(_) => &Source,
        Primitive::Expand => &Expand,
        Primitive::Permute(permutation) => permutation,
        Primitive::Slice(region) => region,
        Primitive::Roll(roll) => roll,
        Primitive::Overlay(overlay) => overlay,
        Primitive::Pack => &Pack,
        Primitive::Reduce(Reduction::Sum) => &Sum,
        Primitive::Reduce(Reduction::Min | Reduction::Max) => &Extreme,
        Primitive::RunningSum(sums) => sums,
        Primitive::Matmul(precision) => precision,
        Primitive::Convolution(convolution) => convolution,
        Primitive::Fft(fft) => fft,
        Primitive::Routine(routine) => routine,
        Primitive::Gather(gather) => gather,
        Primitive::ScatterAdd(scatter) => scatter,
        Primitive::Update(update) => update,
        Primitive::Transfer => &Transfer,
        Primitive::Loop(recurrence) => &**recurrence,
        Primitive::Checkpoint(body) => &**body,
        Primitive::Custom(rules) => super::custom::CustomRules::of(rules),
        Primitive::Opaque(function) => function,
        Primitive::Collective(call) => super::Collective::carried(call),
    }
}

/// A primitive without an operand that a transform can reach.
struct Source;

fn unreached<T>() -> Result<T> {
    Err(error!(Rule, "a transform reached the operand of a constant"))
}

impl Rules for Source {
    fn needs_operand(&self, _: usize) -> bool {
        false
    }

    fn tangents(&self, _: &Applied, _: Mode, _: Derivatives) -> Result<Derivatives> {
        unreached()
    }

    fn adjoints(&self, _: &Applied, _: Mode, _: &[bool], _: Derivatives) -> Result<Terms> {
        unreached()
    }

    fn batch(&self, _: &Batch<'_>) -> Result<Vec<Array>> {
        unreached()
    }
}
