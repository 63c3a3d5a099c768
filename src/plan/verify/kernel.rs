//! Checks that a kernel keeps the promises of `plan::kernel`, and finds what it touches.

use super::{Access, Verdict, require};
use crate::device_id::DeviceId;
use crate::plan::{Check, Kernel, Layout, Level, Sink, SinkKind, Source, Table};
use crate::scalar::program::{Id, Op, Output};
use crate::shape::count;

pub(super) fn accesses(kernel: &Kernel, device: DeviceId) -> Verdict<Vec<Access>> {
    let Kernel { dims, reduced, program, sources, sinks } = kernel;
    require!(
        !dims.is_empty() && count(dims) > 0 && reduced.len() == dims.len(),
        "a domain is malformed"
    );
    let counts_agree =
        sources.len() == program.inputs.len() && sinks.len() <= program.outputs.len();
    require!(counts_agree, "a kernel's operands are not its program's");
    for layout in
        sources.iter().filter_map(Source::layout).chain(sinks.iter().map(|s| &s.view.layout))
    {
        let has_edges_within =
            layout.edges.iter().all(|e| e.axis < dims.len() && 0 < e.at && e.at < dims[e.axis]);
        require!(
            layout.strides.len() == dims.len() && has_edges_within,
            "{layout:?} is not of its domain"
        );
    }
    let (has_rows, row_axes) = (kernel.has_rows(), reduced.iter().filter(|&&on| on).count());
    let reduces = has_rows || sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Reduce(_)));
    require!(row_axes < dims.len() && reduces == (row_axes > 0), "the wrong axes are reduced");
    require!(!has_rows || reduced.is_sorted(), "a row is not along the last axes");

    let mut accesses = Vec::new();
    for op in program.instructions.iter().map(|instruction| instruction.op) {
        let Some(input) = op.input() else { continue };
        let size = program.inputs[input].size();
        match (&sources[input], op) {
            (Source::Array(view), Op::Input { .. }) => {
                accesses.push(Access::read(view.slot, device, reach(dims, &view.layout, 0, size)?));
            }
            (Source::Number(slot), Op::Input { .. }) => {
                accesses.push(Access::read(*slot, DeviceId::Cpu, size))
            }
            (Source::Lookup(Table { view, stride }), Op::Derived { from, .. }) => {
                require!(view.layout.edges.is_empty(), "a table has edges");
                let bytes = reach(dims, &view.layout, span(kernel, from, *stride)?, size)?;
                accesses.push(Access::read(view.slot, device, bytes));
            }
            (Source::Running { .. }, Op::Derived { .. }) if row_axes == 1 => {}
            (Source::Checked(Check { len: 1.., .. }) | Source::Row(_), Op::Derived { .. })
            | (Source::Index(_) | Source::Inside(_), Op::Input { .. }) => {}
            (source, _) => return Err(format!("{source:?} does not suit its instruction")),
        }
    }
    let levels = if has_rows { kernel.levels() } else { Vec::new() };
    for (sink, output) in sinks.iter().zip(&program.outputs) {
        require!(
            sources.iter().all(|source| source.slot() != Some(sink.view.slot)),
            "a sink is read"
        );
        accesses.push(written(kernel, sink, output, &levels, device)?);
    }
    Ok(accesses)
}

fn written(
    kernel: &Kernel,
    sink: &Sink,
    output: &Output,
    levels: &[Level],
    device: DeviceId,
) -> Verdict<Access> {
    let (Kernel { dims, reduced, .. }, layout) = (kernel, &sink.view.layout);
    let size = output.dtype.real().size() * output.parts.len();
    let (mut values, mut extra) = (output.parts.to_vec(), 0);
    if let SinkKind::Scatter { stride, index } = sink.kind {
        let index = kernel.program.outputs.get(index).ok_or("a scatter has no index")?.parts[0];
        extra = span(kernel, index, stride)?;
        values.push(index);
    }
    let is_once = || values.iter().all(|id| !levels[id.index()].along);
    require!(
        layout.edges.is_empty() && (!sink.per_row || is_once()),
        "a sink varies where it cannot"
    );
    // The axes along which positions have elements of their own. Threads may write them at once.
    let is_apart = |axis: usize| match sink.kind {
        _ if sink.per_row && reduced[axis] => Some(false),
        SinkKind::Store => Some(true),
        SinkKind::Reduce(_) => Some(!reduced[axis]),
        SinkKind::Across(_) => Some(reduced[axis]),
        SinkKind::Total(_) => Some(false),
        SinkKind::Scatter { .. } => None,
    };
    let mut elements = 1;
    for (axis, &len) in dims.iter().enumerate().filter(|&(_, &len)| len > 1) {
        let moves = layout.strides[axis] != 0;
        require!(
            is_apart(axis).is_none_or(|apart| apart == moves),
            "{sink:?} has the wrong strides"
        );
        elements *= if moves { len } else { 1 };
    }
    // Each stride steps over all that the smaller ones reach.
    let moving = layout.strides.iter().zip(dims).filter(|&(&stride, &len)| stride != 0 && len > 1);
    let mut axes: Vec<(usize, usize)> =
        moving.map(|(stride, &len)| (stride.unsigned_abs(), len)).collect();
    axes.sort_unstable();
    let beyond = |last: usize, (stride, len): (usize, usize)| {
        (stride > last).then_some(last + stride * (len - 1))
    };
    require!(axes.into_iter().try_fold(0, beyond).is_some(), "{sink:?} names an element twice");
    let (slot, reach) = (sink.view.slot, reach(dims, layout, extra, size)?);
    let reads = matches!(sink.kind, SinkKind::Scatter { .. });
    Ok(Access { slot, device, reach, reads, writes: Some(elements * size) })
}

/// The most that `index`, which must have been checked, adds to an offset. It may be negative.
fn span(kernel: &Kernel, index: Id, stride: isize) -> Verdict<isize> {
    match kernel.program.instructions[index.index()].op.input().map(|at| &kernel.sources[at]) {
        Some(Source::Checked(check)) => Ok((check.len as isize - 1) * stride),
        _ => Err("an index is used unchecked".into()),
    }
}

/// The bytes from the start of a slot to the end of the last element that `layout` names, with up
/// to `extra` added.
fn reach(dims: &[usize], layout: &Layout, extra: isize, size: usize) -> Verdict<usize> {
    let (mut low, mut high) = (layout.offset + extra.min(0), layout.offset + extra.max(0));
    for (axis, &len) in dims.iter().enumerate() {
        // Between edges the map is linear, so its extremes lie next to them or at the ends.
        let window = layout.window(axis, len);
        let corners =
            layout.edges_on(axis).flat_map(|edge| [edge.at - 1, edge.at]).chain([0, len - 1]);
        let offsets = corners.filter(|at| window.contains(at)).map(|at| layout.along(axis, at));
        let extremes = offsets.map(|at| (at, at)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (least, most) = extremes.ok_or("a window is empty")?;
        (low, high) = (low + least, high + most);
    }
    require!(low >= 0, "an access lies {} elements before its slot", -low);
    Ok((high as usize + 1).saturating_mul(size))
}
