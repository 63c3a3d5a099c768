//! Sorts a kernel's sources and sinks into the operands of kernels/operands.cuh.
//!
//! Neighbours in memory become the fields of one operand, a record, with one address. Reductions of
//! one kind become the fields of one operand too, so that they share their barriers.

use smallvec::{SmallVec, smallvec};

use crate::graph::Reduction;
use crate::plan::{Edge, EdgeKind, Kernel, Layout, Level, Sink, SinkKind, Source, Table, View};
use crate::scalar::program::{Id, Op, Output};

/// The bytes of the widest access to memory. Every slot is aligned to it.
const WIDEST_ACCESS: usize = 16;

/// The most positions in a pack.
pub(super) const MAX_LANES: usize = 4;

/// The numbers of some of a kernel's sources, or of its sinks.
pub(crate) type Fields = SmallVec<[usize; 4]>;

/// Each edge's axis and kind, without the length of a jump.
pub(super) type Edges = Vec<(usize, EdgeKind)>;

/// What is known of a layout along the last axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Stride {
    Zero,
    /// Each record follows the one before.
    Dense,
    Any,
}

/// What an output is reduced over: the reduced axes, the kept ones, or all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scope {
    Along,
    Across,
    Whole,
}

/// A record's address is a multiple of `align` bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum InputKind {
    Load {
        stride: Stride,
        align: usize,
        edges: Edges,
    },
    Number,
    /// It is `small` if it is known to fit a `u32`, which makes comparing it cheaper.
    Index {
        stride: Stride,
        small: bool,
        edges: Edges,
    },
    Inside {
        edges: Edges,
    },
    Check,
    Lookup {
        align: usize,
    },
    Row(Reduction),
    Running {
        reverse: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum OutputKind {
    Store { stride: Stride, align: usize },
    Reduce(Reduction, Scope),
    Scatter { index: Id },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operand<Kind> {
    pub kind: Kind,
    pub fields: Fields,
    /// The bytes of one field.
    pub size: usize,
    /// Whether it is an output that takes one value for each row.
    pub per_row: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operands {
    pub inputs: Vec<Operand<InputKind>>,
    pub outputs: Vec<Operand<OutputKind>>,
}

impl Operands {
    /// `levels` is empty for a flat kernel.
    pub(super) fn of(kernel: &Kernel, levels: &[Level]) -> Self {
        let phase = |id: Id| levels.get(id.index()).map_or(0, |level| level.phase);
        Self { inputs: inputs(kernel, phase), outputs: outputs(kernel, phase) }
    }

    /// Whether every pack of `lanes` positions is whole, and is one aligned run of memory in each
    /// dense operand.
    pub fn are_aligned(&self, kernel: &Kernel, lanes: usize) -> bool {
        let last = kernel.dims.len() - 1;
        let fits = |layout: &Layout, fields: usize, size: usize| {
            let bytes = lanes * fields * size;
            let mut inner_edges = layout.edges.iter().filter(|edge| edge.axis == last);
            alignment(layout, last, size, bytes) == widest_access(bytes)
                && inner_edges.all(|edge| edge.at.is_multiple_of(lanes))
        };
        let loads = self.inputs.iter().all(|input| match &kernel.sources[input.fields[0]] {
            Source::Array(view) if input.stride() == Some(Stride::Dense) => {
                fits(&view.layout, input.fields.len(), input.size)
            }
            _ => true,
        });
        let stores = self.outputs.iter().all(|Operand { kind, fields, size, .. }| {
            !matches!(kind, OutputKind::Store { stride: Stride::Dense, .. })
                || fits(&kernel.sinks[fields[0]].view.layout, fields.len(), *size)
        });
        kernel.dims[last].is_multiple_of(lanes) && loads && stores
    }
}

impl Operand<InputKind> {
    /// Its stride, if it is loaded.
    pub(super) fn stride(&self) -> Option<Stride> {
        if let InputKind::Load { stride, .. } = self.kind { Some(stride) } else { None }
    }
}

fn inputs(kernel: &Kernel, phase: impl Fn(Id) -> usize) -> Vec<Operand<InputKind>> {
    let (sources, types) = (&kernel.sources, &kernel.program.inputs);
    let mut origins = vec![None; sources.len()];
    for instruction in &kernel.program.instructions {
        if let Op::Derived { index, from, .. } = instruction.op {
            origins[index as usize] = Some(from);
        }
    }
    let continues = |last: usize, next: usize, fields: usize| {
        let is_alike = match (&sources[last], &sources[next]) {
            (Source::Array(a), Source::Array(b)) => follows(a, b, 0, fields),
            (Source::Lookup(a), Source::Lookup(b)) => {
                (origins[last], a.stride) == (origins[next], b.stride)
                    && follows(&a.view, &b.view, a.stride, fields)
            }
            (Source::Row(a), Source::Row(b)) => {
                a == b && origins[last].map(&phase) == origins[next].map(&phase)
            }
            _ => false,
        };
        is_alike && types[last] == types[next]
    };
    let operand = |fields: Fields| {
        let (count, size) = (fields.len(), types[fields[0]].size());
        let align = |layout: &Layout| alignment(layout, kernel.dims.len(), size, count * size);
        let kind = match &sources[fields[0]] {
            Source::Array(View { layout, .. }) => {
                let stride = stride(layout, count);
                InputKind::Load { stride, align: align(layout), edges: edges(layout) }
            }
            Source::Number(_) => InputKind::Number,
            Source::Index(layout) => {
                let small = is_small(&kernel.dims, layout);
                InputKind::Index { stride: stride(layout, 1), small, edges: edges(layout) }
            }
            Source::Inside(layout) => InputKind::Inside { edges: edges(layout) },
            Source::Checked(_) => InputKind::Check,
            Source::Lookup(Table { view, stride }) => InputKind::Lookup {
                align: align(&view.layout).min(widest_access(stride.unsigned_abs() * size)),
            },
            Source::Row(reduction) => InputKind::Row(*reduction),
            Source::Running { reverse } => InputKind::Running { reverse: *reverse },
        };
        Operand { kind, fields, size, per_row: false }
    };
    let offset = |source: &Source| source.layout().map_or(0, |layout| layout.offset);
    let mut inputs: Vec<_> =
        runs(sources.iter().map(offset), continues).into_iter().map(operand).collect();
    free_shifted_loads(kernel, &mut inputs);
    inputs
}

/// A load that is shifted a little along the last axis, as in a stencil, never has aligned packs. If
/// few are, they go lane by lane, so that the other operands can still move in whole packs.
fn free_shifted_loads(kernel: &Kernel, inputs: &mut [Operand<InputKind>]) {
    let last = kernel.dims.len() - 1;
    let is_near_an_end = |edge: Edge| edge.at.min(kernel.dims[last] - edge.at) < MAX_LANES;
    let is_shifted = |input: &&mut Operand<InputKind>| {
        let layout = kernel.sources[input.fields[0]].layout();
        layout.is_some_and(|layout| layout.edges_on(last).any(is_near_an_end))
    };
    let dense = inputs.iter_mut().filter(|input| input.stride() == Some(Stride::Dense));
    let (shifted, others): (Vec<_>, Vec<_>) = dense.partition(is_shifted);
    if shifted.len() <= others.len() {
        for input in shifted {
            if let InputKind::Load { stride, .. } = &mut input.kind {
                *stride = Stride::Any;
            }
        }
    }
}

fn outputs(kernel: &Kernel, phase: impl Fn(Id) -> usize) -> Vec<Operand<OutputKind>> {
    let (sinks, outputs) = (&kernel.sinks, &kernel.program.outputs);
    let phase = |sink: usize| outputs[sink].parts.iter().map(|&id| phase(id)).max();
    let role =
        |at: usize| (sinks[at].kind, sinks[at].per_row, outputs[at].dtype, outputs[at].parts.len());
    let continues = |last: usize, next: usize, fields: usize| {
        let (a, b) = (&sinks[last].view, &sinks[next].view);
        role(last) == role(next)
            && match sinks[last].kind {
                SinkKind::Store => follows(a, b, 0, fields),
                SinkKind::Scatter { stride, .. } => follows(a, b, stride, fields),
                _ => phase(last) == phase(next),
            }
    };
    let operand = |fields: Fields| {
        let Sink { view: View { layout, .. }, kind, per_row } = &sinks[fields[0]];
        let (count, size) = (fields.len(), element_size(&outputs[fields[0]]));
        let kind = match *kind {
            SinkKind::Store => {
                let stride = match stride(layout, count) {
                    Stride::Zero if !per_row => Stride::Any,
                    stride => stride,
                };
                let align = alignment(layout, kernel.dims.len(), size, count * size);
                OutputKind::Store { stride, align }
            }
            SinkKind::Reduce(reduction) => OutputKind::Reduce(reduction, Scope::Along),
            SinkKind::Across(reduction) => OutputKind::Reduce(reduction, Scope::Across),
            SinkKind::Total(reduction) => OutputKind::Reduce(reduction, Scope::Whole),
            SinkKind::Scatter { index, .. } => {
                OutputKind::Scatter { index: outputs[index].parts[0] }
            }
        };
        Operand { kind, fields, size, per_row: *per_row }
    };
    let offset = |sink: &Sink| match sink.kind {
        SinkKind::Store | SinkKind::Scatter { .. } => sink.view.layout.offset,
        _ => 0,
    };
    runs(sinks.iter().map(offset), continues).into_iter().map(operand).collect()
}

/// Splits items into runs, each in order of offset. `continues` is given the last item of a run,
/// the next item, and the run's length.
fn runs(
    offsets: impl Iterator<Item = isize>,
    continues: impl Fn(usize, usize, usize) -> bool,
) -> Vec<Fields> {
    let mut order: Vec<(isize, usize)> = offsets.zip(0..).collect();
    order.sort_unstable();
    let mut runs = Vec::<Fields>::new();
    for (_, item) in order {
        match runs.iter_mut().find(|run| continues(run[run.len() - 1], item, run.len())) {
            Some(run) => run.push(item),
            None => runs.push(smallvec![item]),
        }
    }
    runs.sort_unstable_by_key(|run| run[0]);
    runs
}

/// Whether `next` is one more field of a record that has `fields` so far, and ends in `last`.
/// Records do not overlap, which tells them from the points of a stencil.
fn follows(last: &View, next: &View, table_stride: isize, fields: usize) -> bool {
    let (a, b) = (&last.layout, &next.layout);
    let leaves_room = |&stride: &isize| stride == 0 || stride.unsigned_abs() > fields;
    (last.slot, a.offset + 1, &a.strides, &a.edges) == (next.slot, b.offset, &b.strides, &b.edges)
        && a.strides.iter().chain([&table_stride]).all(leaves_room)
}

fn stride(layout: &Layout, fields: usize) -> Stride {
    let last = layout.strides.len() - 1;
    match layout.strides[last] {
        _ if !layout.varies(last) => Stride::Zero,
        stride if stride == fields as isize => Stride::Dense,
        _ => Stride::Any,
    }
}

/// Whether all that `layout` maps the positions of `dims` to is plainly within a `u32`.
fn is_small(dims: &[usize], layout: &Layout) -> bool {
    let reaches = dims.iter().zip(&layout.strides).map(|(&n, &by)| (n as i128 - 1) * by as i128);
    let jumps = jumps(layout).map(|by| by as i128);
    let steps: Vec<i128> = reaches.chain(jumps).collect();
    let end = |side: fn(i128, i128) -> i128| {
        layout.offset as i128 + steps.iter().map(|&step| side(step, 0)).sum::<i128>()
    };
    [end(i128::min), end(i128::max)].into_iter().all(|at| u32::try_from(at).is_ok())
}

/// The lengths of the jumps of `layout`.
pub(super) fn jumps(layout: &Layout) -> impl Iterator<Item = isize> {
    layout.edges.iter().filter_map(|edge| match edge.kind {
        EdgeKind::Jump(by) => Some(by),
        _ => None,
    })
}

fn edges(layout: &Layout) -> Edges {
    let plain = |kind| if let EdgeKind::Jump(_) = kind { EdgeKind::Jump(0) } else { kind };
    layout.edges.iter().map(|edge| (edge.axis, plain(edge.kind))).collect()
}

/// The widest access that tiles `bytes` bytes.
fn widest_access(bytes: usize) -> usize {
    1 << (bytes | WIDEST_ACCESS).trailing_zeros()
}

/// The widest access that tiles `bytes` bytes from every position of the first `axes` axes on, where
/// an element has `size` bytes.
fn alignment(layout: &Layout, axes: usize, size: usize, bytes: usize) -> usize {
    let steps = layout.strides[..axes].iter().copied().chain(jumps(layout)).chain([layout.offset]);
    widest_access(steps.fold(bytes, |bits, step| bits | (step.unsigned_abs() * size)))
}

fn element_size(output: &Output) -> usize {
    output.dtype.real().size() * output.parts.len()
}
