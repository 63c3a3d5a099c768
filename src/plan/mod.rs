//! Turns a graph into fused steps and the memory that they use. Knows no device API.
//!
//! 1. `flatten` inlines checkpoints, merges equal calls and loops that are `twins`, and drops dead
//!    ones. Tiny factorisations are `unrolled`, and short `branches` on a card become selects.
//!    `usage` looks ahead at how each value is used, and which can be changed `in_place`.
//! 2. `lower` goes through the calls in order. Elementwise work, views, shifts, lookups and sums
//!    along short axes stay lazy, as scalar `expressions` whose leaves are loads under index maps.
//!    A loop with a small state becomes one `serial` kernel, by `scalarize`, and any other a plan.
//! 3. `fusion` gives each expression that must reach memory a `kernel`. It joins one that does
//!    related work where it can, and chooses between recomputing and storing what others computed.
//! 4. `schedule` orders the work and drops what nothing reads.
//! 5. `memory` places the temporaries by liveness.
//! 6. `verify` checks the result.

mod branches;
pub(crate) mod cost;
mod describe;
mod expressions;
mod flatten;
mod fusion;
mod graph_builder;
mod in_place;
mod kernel;
mod layout;
mod lower;
mod memory;
mod reindex;
mod scalarize;
mod schedule;
pub(crate) mod serial;
mod size;
mod step;
mod twins;
mod unrolled;
mod usage;
mod verify;

use std::sync::Arc;

pub(crate) use kernel::*;
pub(crate) use layout::{Edge, EdgeKind, Layout, View};
pub(crate) use scalarize::{MemberAxes, Members};
pub(crate) use step::*;

use crate::device_id::DeviceId;
use crate::error::{Result, error};
use crate::graph::{Control, Graph};

/// Whether the planner may merge operations into one kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fusion {
    On,
    /// One kernel for each scalar operation: a baseline to measure and test against.
    Off,
}

/// How to compute a graph's outputs from its inputs.
pub(crate) struct Plan {
    /// The graph's inputs come first.
    pub bases: Vec<Base>,
    pub slots: Vec<Slot>,
    pub segments: Vec<Segment>,
    /// The base that holds each output.
    pub outputs: Vec<usize>,
}

/// A buffer that a run needs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Base {
    pub device: DeviceId,
    pub bytes: usize,
    /// Whether the caller, an opaque function or a loop supplies it, so that a run need not allocate it.
    pub is_given: bool,
}

/// One device's consecutive steps, a copy, a loop or a call on the host.
pub(crate) enum Segment {
    Steps {
        device: DeviceId,
        steps: Vec<Step>,
    },
    /// Between two devices.
    Copy {
        from: SlotId,
        to: SlotId,
    },
    /// Gives `to` the contents of `from`, by taking its memory if nothing else needs that. Each is a
    /// whole base.
    Donate {
        from: SlotId,
        to: SlotId,
    },
    Loop(Box<Replay>),
    /// Calls one of [`Graph::opaque_functions`]. Each of its slots is a whole base.
    Opaque {
        function: usize,
        operands: Vec<SlotId>,
        results: Vec<SlotId>,
        call: usize,
    },
}

/// A [loop](crate::graph::Recurrence) that runs the plan of its body for each step.
pub(crate) struct Replay {
    pub body: Arc<Plan>,
    pub carries: usize,
    pub sequences: usize,
    pub control: Control,
    /// Each slot is a whole base.
    pub operands: Vec<SlotId>,
    pub results: Vec<SlotId>,
    pub call: usize,
}

impl Segment {
    /// The slots that it reads or writes, some of them more than once.
    pub fn slots(&self) -> Vec<SlotId> {
        match self {
            Self::Steps { steps, .. } => {
                steps.iter().flat_map(|step| [step.reads(), step.writes()].concat()).collect()
            }
            Self::Copy { from, to } | Self::Donate { from, to } => vec![*from, *to],
            Self::Loop(replay) => [&replay.operands[..], &replay.results].concat(),
            Self::Opaque { operands, results, .. } => [&operands[..], results].concat(),
        }
    }
}

impl Plan {
    pub fn new(graph: &Graph, fusion: Fusion) -> Result<Self> {
        match graph.calls.iter().any(|call| call.primitive.has_effects()) {
            true => Self::build(&graph.clone().with_numbered_functions(), fusion, false),
            false => Self::build(graph, fusion, false),
        }
    }

    /// For the body of a loop, whose opaque functions have their numbers.
    fn of_body(graph: &Graph, fusion: Fusion) -> Result<Self> {
        Self::build(graph, fusion, true)
    }

    fn build(graph: &Graph, fusion: Fusion, is_body: bool) -> Result<Self> {
        let (flat, usage) = flatten::flatten(graph, is_body);
        let (schedule, mut outputs) = lower::lower(&flat, &usage, fusion, is_body)?;
        let (mut work, extents) = schedule.finish(&outputs);
        in_place::resolve_claims(&mut work, [graph.inputs.len(), extents.len()], &mut outputs);
        let plan = memory::assign(work, &extents, graph.inputs.len(), &outputs);
        verify::verify(&plan, graph.inputs.len()).map_err(|why| {
            error!(Backend, "dualcast made an unsound plan, which is a bug: {why}")
        })?;
        Ok(plan)
    }
}
