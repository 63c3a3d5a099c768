//! Lays out the arguments of a fused kernel, in the order of `source::declarations`.

use std::sync::Arc;

use super::fault::Checks;
use super::geometry::{Geometry, Occupancy};
use super::gpu::Gpu;
use super::kernel::{Arguments, Late, Launch};
use crate::backend::cuda::load::modules::Function;
use crate::backend::cuda::source::operands::{OutputKind, Scope};
use crate::backend::cuda::source::signature::Signature;
use crate::plan::{EdgeKind, Kernel, Layout, SinkKind, Source, Table, View};
use crate::shape::count;

/// The `Stage`s of kernels/rows.cuh.
const WORK: usize = 1;
const COLLECT: usize = 2;

/// Up to this many parts of results, one block combines them sooner than a second launch would.
const MAX_PARTS_IN_ONE_BLOCK: usize = 1 << 13;

/// How many parts each thread of a second launch combines.
const PARTS_PER_THREAD: usize = 8;

pub(super) fn launches(
    gpu: &Gpu,
    (kernel, signature): (&Kernel, &Signature),
    function: Arc<Function>,
    checks: &mut Checks,
) -> Vec<Launch> {
    let (multiprocessors, resident_blocks) =
        (gpu.context.card.multiprocessors, function.resident_blocks);
    let geometry = Geometry::new(kernel, signature, Occupancy { multiprocessors, resident_blocks });
    let mut operands = Writer { arguments: Arguments::default(), wide: signature.wide };
    operands.inputs(kernel, signature, checks);
    let (parts, scratch_bytes) = operands.outputs(kernel, signature, &geometry);

    let launch = |grid: [usize; 2], stages: usize| {
        let mut arguments = domain(kernel, &geometry);
        if signature.rows.is_some() {
            arguments.halves(geometry.grid[0] as u32, geometry.grid[1] as u32);
            arguments.sizes(&[stages]);
        }
        arguments.append(&operands.arguments);
        let (function, takes_tickets) = (function.clone(), parts > 0);
        Launch { function, grid, arguments, scratch_bytes, takes_tickets }
    };
    if parts == 0 {
        vec![launch(geometry.grid, WORK)]
    } else if parts <= MAX_PARTS_IN_ONE_BLOCK || signature.rows.is_none() {
        vec![launch(geometry.grid, WORK | COLLECT)]
    } else {
        let blocks = parts.div_ceil(PARTS_PER_THREAD * function.threads).min(resident_blocks);
        vec![launch(geometry.grid, WORK), launch([blocks, 1], COLLECT)]
    }
}

fn domain(kernel: &Kernel, geometry: &Geometry) -> Arguments {
    let Geometry { packs, aligned, band, outer, inner, team, .. } = geometry;
    let mut arguments = Arguments::default();
    for &length in packs {
        let (multiplier, shift) = reciprocal(length);
        arguments.sizes(&[length]);
        arguments.halves(multiplier, shift);
    }
    arguments.sizes(&[kernel.dims[packs.len() - 1], *outer, *inner]);
    arguments.halves(u32::from(*aligned) | band.ilog2() << 16, team.ilog2());
    arguments.late(Late::Tickets);
    arguments
}

/// Writes the structs of kernels/domain.cuh and kernels/indexed.cuh.
struct Writer {
    arguments: Arguments,
    /// Whether an `Offset` has 64 bits.
    wide: bool,
}

impl Writer {
    fn inputs(&mut self, kernel: &Kernel, signature: &Signature, checks: &mut Checks) {
        for input in &signature.operands.inputs {
            match &kernel.sources[input.fields[0]] {
                Source::Array(view) => self.view(view, input.size),
                Source::Number(slot) => self.arguments.late(Late::Number(*slot, input.size)),
                Source::Index(layout) => {
                    self.arguments.strides(&[layout.offset]);
                    self.layout(layout);
                }
                Source::Inside(layout) => self.layout(layout),
                Source::Checked(check) => {
                    self.arguments.late(Late::Record);
                    self.arguments.late(Late::Key(checks.add(*check, count(&kernel.dims))));
                    let wrap = if check.wraps { check.len } else { 0 };
                    self.arguments.sizes(&[check.len, wrap]);
                }
                Source::Lookup(Table { view, stride }) => self.table(view, *stride, input.size),
                Source::Row(_) | Source::Running { .. } => {}
            }
        }
    }

    /// Returns how many parts of results the blocks leave in scratch memory, and their bytes.
    fn outputs(
        &mut self,
        kernel: &Kernel,
        signature: &Signature,
        geometry: &Geometry,
    ) -> (usize, usize) {
        let (mut parts, mut bytes) = (0, 0);
        for output in &signature.operands.outputs {
            let first = &kernel.sinks[output.fields[0]];
            match (&output.kind, first.kind) {
                (OutputKind::Reduce(_, scope), _) => {
                    self.arguments.late(Late::Scratch(bytes));
                    for &sink in &output.fields {
                        self.view(&kernel.sinks[sink].view, output.size);
                    }
                    let own = output.fields.len() * parts_of(*scope, signature, geometry);
                    (parts, bytes) =
                        (parts + own, bytes + (own * output.size).next_multiple_of(16));
                }
                (_, SinkKind::Scatter { stride, .. }) => {
                    self.table(&first.view, stride, output.size)
                }
                _ => self.view(&first.view, output.size),
            }
        }
        (parts, bytes)
    }

    fn layout(&mut self, layout: &Layout) {
        let edges = layout.edges.iter().flat_map(|edge| match edge.kind {
            EdgeKind::Jump(by) => [edge.at as isize, by],
            _ => [edge.at as isize, 0],
        });
        let numbers: Vec<isize> = layout.strides.iter().copied().chain(edges).collect();
        if self.wide {
            return self.arguments.strides(&numbers);
        }
        for pair in numbers.chunks(2) {
            self.arguments.halves(pair[0] as u32, pair.get(1).map_or(0, |&second| second as u32));
        }
    }

    /// Its elements have `size` bytes.
    fn view(&mut self, View { slot, layout }: &View, size: usize) {
        self.arguments.late(Late::Address(*slot, layout.offset * size as isize));
        self.layout(layout);
    }

    fn table(&mut self, view: &View, stride: isize, size: usize) {
        self.view(view, size);
        self.arguments.strides(&[stride]);
    }
}

/// How many parts one reduction leaves. It leaves none if each result has one block.
fn parts_of(scope: Scope, signature: &Signature, geometry: &Geometry) -> usize {
    let &Geometry { outer, inner, grid: [across, along], .. } = geometry;
    let (blocks, results) = match scope {
        Scope::Along if signature.rows.is_some() => (along, outer),
        Scope::Along => (along, outer * signature.lanes),
        Scope::Across => (across, inner * signature.lanes),
        Scope::Whole => (across * along, 1),
    };
    if blocks > 1 { blocks * results } else { 0 }
}

/// The multiplier and shift that divide a number below 2³¹ by `divisor` (Granlund and Montgomery,
/// 1994). A kernel whose lengths are larger does not use them.
fn reciprocal(divisor: usize) -> (u32, u32) {
    let power = divisor.next_power_of_two();
    let multiplier = (((power - divisor) as u128) << 32) / divisor as u128 + 1;
    (multiplier as u32, power.ilog2())
}

#[cfg(test)]
mod tests {
    #[test]
    fn reciprocals_divide_exactly() {
        for divisor in (1..600).chain([2049, 65_537, 70_000, (1 << 30) - 1]) {
            let (multiplier, shift) = super::reciprocal(divisor as usize);
            let top = (1 << 31) - 1;
            let multiple = top / divisor * divisor;
            for n in [0u64, divisor - 1, divisor, multiple - 1, multiple, top] {
                assert_eq!((((n * u64::from(multiplier)) >> 32) + n) >> shift, n / divisor);
            }
        }
    }
}
