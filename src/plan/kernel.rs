//! A fused kernel, as the planner hands it to a back end: a scalar program over a domain, with a
//! source for each input and a sink for each output.
//!
//! A *flat* kernel treats every position alike. A *row* kernel also sees its domain as rows, which
//! run along its last axes. It works on a row in phases: a phase ends in reductions or running sums
//! along the row, which later phases read as derived inputs.

use std::sync::Arc;

use smallvec::SmallVec;

use super::layout::{Layout, View};
use super::step::SlotId;
use crate::error::Site;
use crate::graph::{Gather, Reduction};
use crate::scalar::program::{Op, Program};
use crate::shape::Shape;

/// Where a kernel's input comes from. The last four are [derived](Op::Derived), each from one value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    /// An array on the kernel's device. All its strides may be zero. Outside the layout's window
    /// it is zero, and no memory is read.
    Array(View),
    /// The first element of a slot in host memory, whatever the device: passed by value.
    Number(SlotId),
    /// The `I64` that the layout, which has no window, maps each position to.
    Index(Layout),
    /// The `Bool` that says whether a position is in the layout's window. Its strides are zero.
    Inside(Layout),
    /// An `I64` index, brought into range.
    Checked(Check),
    /// The element that a [checked](Self::Checked) index names.
    Lookup(Table),
    /// A real or `I64` value, combined along its row.
    Row(Reduction),
    /// The inclusive running sum of a real or `I64` value along its row, which has one axis.
    Running { reverse: bool },
}

/// Turns an index into one in `0..len`, where `len` is at least 1.
///
/// If it `wraps`, an index in `-len..0` counts from the end. Any other index outside `0..len` is a
/// fault, and counts as 0 while the kernel runs on. Of several faults, a run reports one from the
/// first step that has any, and there from the first check among the sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Check {
    pub len: usize,
    pub wraps: bool,
    pub bound: Bound,
    pub site: Site,
    /// The call of the graph that fails.
    pub call: usize,
}

impl Check {
    /// That of a gather's indices into an axis of length `len`. Its `call` is yet to be set.
    pub(super) fn of(Gather { wraps, are_classes, site, .. }: Gather, len: usize) -> Self {
        let bound = if are_classes { Bound::Classes } else { Bound::Axis };
        Self { len, wraps, bound, site, call: 0 }
    }
}

/// What failing a check means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Bound {
    Axis,
    Classes,
    /// A loop has gone past this limit.
    Steps(usize),
}

/// An index times `stride` is added to the element that `view` names. Its layout has no edges.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Table {
    pub view: View,
    pub stride: isize,
}

impl Table {
    /// The table whose index takes the place of the position on `axis`.
    pub(super) fn along(mut view: View, axis: usize) -> Self {
        Self { stride: std::mem::take(&mut view.layout.strides[axis]), view }
    }
}

impl Source {
    pub fn layout(&self) -> Option<&Layout> {
        match self {
            Self::Array(view) | Self::Lookup(Table { view, .. }) => Some(&view.layout),
            Self::Index(layout) | Self::Inside(layout) => Some(layout),
            Self::Number(_) | Self::Checked(_) | Self::Row(_) | Self::Running { .. } => None,
        }
    }

    pub fn layout_mut(&mut self) -> Option<&mut Layout> {
        match self {
            Self::Array(view) | Self::Lookup(Table { view, .. }) => Some(&mut view.layout),
            Self::Index(layout) | Self::Inside(layout) => Some(layout),
            Self::Number(_) | Self::Checked(_) | Self::Row(_) | Self::Running { .. } => None,
        }
    }

    /// The slot that it reads.
    pub fn slot(&self) -> Option<SlotId> {
        match self {
            Self::Array(view) | Self::Lookup(Table { view, .. }) => Some(view.slot),
            Self::Number(slot) => Some(*slot),
            _ => None,
        }
    }
}

/// What becomes of a kernel's output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SinkKind {
    /// Written at every position.
    Store,
    /// Combined along the kernel's `reduced` axes, on which the view's strides are zero.
    Reduce(Reduction),
    /// Combined across rows: along all the other axes, on which the view's strides are zero.
    Across(Reduction),
    /// Combined over the whole domain into the one element at the view's offset.
    Total(Reduction),
    /// Added to the element of a [`Table`] with this stride. The program's output number `index`
    /// is the [checked](Source::Checked) index. Positions, and other such sinks, may share elements.
    Scatter { stride: isize, index: usize },
}

/// Only a stored output may be `Bool` or a packed dual. Each part of a complex one is summed alone.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sink {
    /// Its layout has no edges.
    pub view: View,
    pub kind: SinkKind,
    /// Whether a `Store`, `Total` or `Scatter` takes its output once for each row, and not for each
    /// position. Neither the output, nor the view, nor the index then varies along the row.
    pub per_row: bool,
}

impl Sink {
    pub fn new(view: View, kind: SinkKind) -> Self {
        Self { view, kind, per_row: false }
    }
}

/// One pass over a domain that evaluates a scalar program at each position.
///
/// In a flat kernel, a stored sink may lie exactly over an array source, with the same layout and
/// element size, so a back end reads all of a position's inputs before it writes any of its
/// outputs. No other sink shares memory with a source.
#[derive(Clone, Debug)]
pub(crate) struct Kernel {
    /// The domain, with at least one axis. Neighbouring axes are merged wherever every layout
    /// allows it, and axes of length 1 are dropped.
    pub dims: Shape,
    /// For each axis, whether [`SinkKind::Reduce`] runs along it. In a row kernel, these are the
    /// last axes, and make up the row; memory may be contiguous along any axis. There, and in a
    /// flat kernel with such a sink, some axes are reduced and some are not. Otherwise none is.
    pub reduced: SmallVec<[bool; 4]>,
    /// Machine functions only.
    pub program: Arc<Program>,
    /// One for each of the program's inputs. A derived one comes after those that it depends on.
    pub sources: Vec<Source>,
    /// One for each of the program's first outputs. The outputs after those are scatters' indices.
    pub sinks: Vec<Sink>,
}

/// When and how often a value of a kernel's program is computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Level {
    /// The longest chain of row reductions and running sums behind it, itself included.
    pub phase: usize,
    /// Whether it varies along the reduced axes.
    pub along: bool,
    /// Whether it varies along the other axes.
    pub across: bool,
}

impl Kernel {
    pub fn has_rows(&self) -> bool {
        self.has_phases()
            || self.sinks.iter().any(|s| s.per_row || matches!(s.kind, SinkKind::Across(_)))
    }

    pub fn has_phases(&self) -> bool {
        self.sources.iter().any(|source| matches!(source, Source::Row(_) | Source::Running { .. }))
    }

    /// The arrays that it loads, and then its sinks.
    pub fn views(&self) -> impl Iterator<Item = &View> {
        let loaded = self.sources.iter().filter_map(|source| match source {
            Source::Array(view) => Some(view),
            _ => None,
        });
        loaded.chain(self.sinks.iter().map(|sink| &sink.view))
    }

    /// The slots that it reads, the tables that it adds into included.
    pub fn reads(&self) -> Vec<SlotId> {
        let tables = self.sinks.iter().filter(|sink| matches!(sink.kind, SinkKind::Scatter { .. }));
        self.sources.iter().filter_map(Source::slot).chain(tables.map(|s| s.view.slot)).collect()
    }

    /// The level of each of the program's values.
    pub fn levels(&self) -> Vec<Level> {
        let mut levels: Vec<Level> = Vec::with_capacity(self.program.instructions.len());
        for op in self.program.instructions.iter().map(|instruction| instruction.op) {
            let mut level = Level::default();
            for operand in op.operands().iter().map(|id| levels[id.index()]) {
                level.phase = level.phase.max(operand.phase);
                level.along |= operand.along;
                level.across |= operand.across;
            }
            let source = Op::input(op).map(|input| &self.sources[input]);
            if let Some(Source::Row(_) | Source::Running { .. }) = source {
                let along = matches!(source, Some(Source::Running { .. }));
                level = Level { phase: level.phase + 1, along, across: true };
            } else if let Some(layout) = source.and_then(Source::layout) {
                for axis in (0..self.dims.len()).filter(|&axis| layout.varies(axis)) {
                    *(if self.reduced[axis] { &mut level.along } else { &mut level.across }) = true;
                }
            }
            levels.push(level);
        }
        levels
    }
}
