//! Lays out the arguments of a fused kernel, as kernels/domain.cuh declares them.

use std::sync::Arc;

use super::geometry::{Geometry, Room};
use super::launch::{Arguments, Blank, Launch};
use super::modules::Function;
use super::signature::{Signature, size};
use crate::plan::{Kernel, SinkKind, Source};

pub(super) fn launch(kernel: &Kernel, function: Arc<Function>, multiprocessors: usize) -> Launch {
    let lanes = Signature::of(kernel).lanes();
    let room = Room { multiprocessors, resident_blocks: function.resident_blocks };
    let Geometry { packs, aligned, outer, inner, team, grid } = Geometry::new(kernel, lanes, room);

    let mut arguments = Arguments::default();
    for &length in &packs {
        let (multiplier, shift) = reciprocal(length);
        arguments.sizes(&[length]);
        arguments.halves(multiplier, shift);
    }
    arguments.sizes(&[kernel.dims[packs.len() - 1], outer, inner]);
    arguments.halves(aligned.into(), team.ilog2());
    arguments.blank(Blank::Scratch);
    arguments.blank(Blank::Tickets);
    for (source, dtype) in kernel.sources.iter().zip(&kernel.program.inputs) {
        match source {
            Source::Array(view) => arguments.view(view, dtype.size()),
            Source::Number(slot) => arguments.blank(Blank::Number(*slot, dtype.size())),
            Source::Index(layout) => {
                arguments.strides(&[layout.offset]);
                arguments.strides(&layout.strides);
            }
            _ => unreachable!("the planner makes no other"),
        }
    }

    let [columns, splits] = grid;
    let mut scratch_bytes = 0;
    for (sink, output) in kernel.sinks.iter().zip(&kernel.program.outputs) {
        arguments.view(&sink.view, size(output));
        let partials = match sink.kind {
            SinkKind::Reduce(_) if splits > 1 => splits * outer * lanes,
            SinkKind::Total(_) if columns * splits > 1 => columns * splits,
            _ => 0,
        };
        scratch_bytes += (partials * size(output)).next_multiple_of(16);
    }
    Launch { function, grid, arguments, scratch_bytes, takes_tickets: scratch_bytes > 0 }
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
