//! Launches kernels/running_sum.cuh.

use std::sync::Arc;

use super::kernel::{Arguments, Late, Launch};
use crate::backend::cuda::load::modules::Function;
use crate::backend::cuda::source::sizes::THREADS;
use crate::plan::RunningSum;

/// The header's `RUN`.
const RUN: usize = 4;

pub(crate) fn launches(step: &RunningSum, function: &Arc<Function>) -> Vec<Launch> {
    let &RunningSum { outer, len, inner, .. } = step;
    let (lines, resident) = (outer * inner, function.resident_blocks);
    // Neighbouring threads take neighbouring lines where those are neighbours in memory.
    let width = inner.next_power_of_two().min(32);
    let team = match width == 32 && lines >= resident * THREADS {
        true => 1,
        false => len.div_ceil(RUN).next_power_of_two().min(THREADS / width),
    };
    let tiles = lines.div_ceil(THREADS / team);
    let chunk = len.div_ceil((resident / tiles).max(1)).next_multiple_of(4 * RUN * team);
    let chunks = len.div_ceil(chunk);

    let launch = |totals_only: bool| {
        let mut arguments = Arguments::default();
        arguments.late(Late::Address(step.input, 0));
        arguments.late(Late::Address(step.output, 0));
        arguments.late(Late::Scratch(0));
        arguments.sizes(&[lines, len, inner, chunk]);
        arguments.sizes(&[width, width * team].map(|threads| threads.ilog2() as usize));
        arguments.sizes(&[step.reverse.into(), totals_only.into()]);
        Launch {
            function: function.clone(),
            grid: [tiles.min(16 * resident), chunks],
            arguments,
            scratch_bytes: if chunks > 1 { chunks * lines * step.dtype.size() } else { 0 },
            takes_tickets: false,
        }
    };
    (chunks > 1).then(|| launch(true)).into_iter().chain([launch(false)]).collect()
}
