//! Launches the stages of kernels/sort.cuh.

use std::sync::Arc;

use super::kernel::{Arguments, Late, Launch};
use crate::backend::cuda::load::modules::Function;
use crate::backend::cuda::source::row_shape::WARP;
use crate::backend::cuda::source::sizes::THREADS;
use crate::error::{Result, ensure};
use crate::plan::Routines;

/// The header's `Stage`.
#[derive(Clone, Copy)]
enum Stage {
    Within,
    Count,
    Sum,
    Move,
}

/// The header's `DIGITS`, and the bytes of its `TILE`.
const DIGITS: usize = 256;
const TILE_BYTES: usize = 64 * THREADS;

pub(crate) fn launches(step: &Routines, function: &Arc<Function>) -> Result<Vec<Launch>> {
    let (&Routines { batch: lines, rows: len, .. }, size) = (step, step.dtype.size());
    ensure!(len >> 32 == 0, Limit, "a GPU sorts fewer than 2³² elements in a line, but got {len}");
    let (tile, tiles) = (TILE_BYTES / size, len.div_ceil(TILE_BYTES / size));
    let [positions, counts] = [size, size + 4].map(|bytes| lines * len * bytes);
    let scratch_bytes = if tiles == 1 { 0 } else { counts + 4 * lines * DIGITS * (tiles + 1) };
    // Passes write two sets of elements and positions in turn, and the last one writes the results.
    let results = [0, 1].map(|at| Late::Address(step.results[at], 0));
    let sets = [[Late::Scratch(0), Late::Scratch(positions)], results];
    let launch = |stage: Stage, pass: usize, blocks: usize| {
        let mut arguments = Arguments::default();
        let from =
            if pass == 0 { [Late::Address(step.operands[0], 0); 2] } else { sets[1 - pass % 2] };
        let to = if tiles == 1 { results } else { sets[pass % 2] };
        from.into_iter().chain(to).chain([Late::Scratch(counts)]).for_each(|x| arguments.late(x));
        arguments.sizes(&[lines, len, tiles, pass, stage as usize]);
        let (function, grid) = (function.clone(), [blocks, 1]);
        Launch { function, grid, arguments, scratch_bytes, takes_tickets: false }
    };
    if tiles == 1 {
        return Ok(vec![launch(Stage::Within, 0, lines.div_ceil(tile / len.next_power_of_two()))]);
    }
    let sums = lines * DIGITS / if tiles > THREADS { 1 } else { THREADS / WARP };
    let stages = [(Stage::Count, lines * tiles), (Stage::Sum, sums), (Stage::Move, lines * tiles)];
    Ok((0..size)
        .flat_map(|pass| stages.map(|(stage, blocks)| launch(stage, pass, blocks)))
        .collect())
}
