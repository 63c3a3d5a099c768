//! Turns a graph into fused steps and the memory that they use. Knows no device API.
//!
//! 1. `flatten` inlines checkpoints, merges equal calls and drops dead ones.
//! 2. `lower` goes through the calls in order. Elementwise work and views stay lazy, as scalar
//!    `expressions` whose leaves are strided loads. Anything else needs its operands in memory.
//! 3. `fusion` gives each expression that must reach memory a kernel. It joins one that does
//!    related work where it can, and chooses between recomputing and storing what others computed.
//! 4. `schedule` orders the work and drops what nothing reads.
//! 5. `memory` places the temporaries by liveness.

pub(crate) mod cost;
mod describe;
mod expressions;
mod flatten;
mod fusion;
mod kernel;
mod layout;
mod lower;
mod memory;
mod open_kernel;
mod schedule;
mod step;

pub(crate) use kernel::*;
pub(crate) use layout::{Edge, EdgeKind, Layout, View};
pub(crate) use step::*;

use crate::device_id::DeviceId;
use crate::graph::Graph;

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
    pub stages: Vec<Stage>,
    /// The base that holds each output.
    pub outputs: Vec<usize>,
}

/// A buffer that a run needs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Base {
    pub device: DeviceId,
    pub bytes: usize,
    /// Whether the caller or an opaque function supplies it, so that a run need not allocate it.
    pub is_given: bool,
}

/// A stretch of a plan that one party carries out.
pub(crate) enum Stage {
    /// `calls` has, for each step, the call of the graph that it came from.
    Steps { device: DeviceId, steps: Vec<Step>, calls: Vec<usize> },
    /// Between two devices.
    Copy { from: SlotId, to: SlotId },
    /// Calls one of [`Graph::opaque_functions`]. Each of its slots is a whole base.
    Opaque { function: usize, operands: Vec<SlotId>, results: Vec<SlotId>, call: usize },
}

impl Plan {
    pub fn new(graph: &Graph, fusion: Fusion) -> Self {
        let (schedule, outputs) = lower::lower(&flatten::flatten(graph), fusion);
        let (work, extents) = schedule.finish(&outputs);
        memory::assign(work, &extents, graph.inputs.len(), &outputs)
    }
}
