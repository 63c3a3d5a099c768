//! Launches the passes of kernels/sort.cuh.

use std::sync::Arc;

use super::kernel::{Arguments, Late, Launch};
use crate::backend::cuda::load::modules::Function;
use crate::plan::Routines;

/// The header's `RUN`.
const RUN: usize = 8;

pub(crate) fn launches(step: &Routines, function: &Arc<Function>) -> Vec<Launch> {
    let (&Routines { batch, rows: len, .. }, bytes) = (step, step.batch * step.rows * 8);
    let merges = len.div_ceil(RUN).next_power_of_two().ilog2();
    // Passes write two sets of keys and positions in turn, and the last one writes the result.
    let sets = [
        [Late::Scratch(0), Late::Address(step.results[0], 0)],
        [Late::Scratch(bytes), Late::Scratch(2 * bytes)],
    ];
    let launch = |pass: u32| {
        let (mut arguments, own) = (Arguments::default(), (merges - pass) as usize % 2);
        let from = if pass == 0 { [Late::Address(step.operands[0], 0); 2] } else { sets[1 - own] };
        from.into_iter().chain(sets[own]).for_each(|address| arguments.late(address));
        arguments.sizes(&[batch, len, if pass == 0 { 0 } else { RUN << (pass - 1) }]);
        let launch = Launch::over(batch * len.div_ceil(RUN), function.clone(), arguments);
        Launch { scratch_bytes: 3 * bytes, ..launch }
    };
    (0..=merges).map(launch).collect()
}
