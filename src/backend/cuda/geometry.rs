//! Spreads a fused kernel's domain over threads and blocks, in the terms of kernels/sweep.cuh.
//!
//! Nothing here depends on addresses, so a kernel always adds in the same order on one card.

use super::launch::{THREADS, TICKETS};
use super::signature::Stride;
use crate::plan::{Kernel, SinkKind, Source, View};
use crate::shape::{Shape, count};

const WARP: usize = 32;

/// The most blocks along x. Each block strides on from there.
const MAX_BLOCKS: usize = 1 << 22;

/// How many times over a kernel with totals fills the card. Each block costs a ticket and a part to
/// add up, but a few long blocks finish unevenly.
const TOTAL_WAVES: usize = 4;

/// How many times over a reduction that is split across blocks fills the card.
const SPLIT_WAVES: usize = 1;

/// Up to this many packs in a row are quicker for a thread than meeting other blocks is.
const UNSPLIT_PACKS: usize = 4;

/// What the card offers to one kernel.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub multiprocessors: usize,
    pub resident_blocks: usize,
}

pub(super) struct Geometry {
    /// The domain, with its last axis counted in packs.
    pub packs: Shape,
    pub aligned: bool,
    pub outer: usize,
    pub inner: usize,
    /// The threads that share an outer index: a power of two.
    pub team: usize,
    pub grid: [usize; 2],
}

impl Geometry {
    pub fn new(kernel: &Kernel, lanes: usize, room: Room) -> Self {
        let positions = count(&kernel.dims);
        let last = kernel.dims.len() - 1;
        let is_reduced = |axis: usize| kernel.reduced.get(axis).is_some_and(|&on| on);
        let has_total = kernel.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Total(_)));
        // A total that one block can reach saves a meeting. Otherwise a kernel that cannot fill the
        // card waits on latency, and is quickest with one position for each thread.
        let one_block =
            has_total && !kernel.reduced.contains(&true) && positions <= 2 * lanes * THREADS;
        let sparse = !one_block && positions <= room.resident_blocks * THREADS;

        let mut packs = kernel.dims.clone();
        if !sparse {
            packs[last] = packs[last].div_ceil(lanes);
        }
        let aligned = !sparse && is_aligned(kernel, lanes);
        let inner = (0..=last).filter(|&axis| is_reduced(axis)).map(|axis| packs[axis]).product();
        let outer = count(&packs) / inner;
        let team = match is_reduced(last) {
            true => row_team(outer, inner, room),
            false if sparse => column_team(outer, inner, room.multiprocessors, room),
            false => column_team(outer, inner, if aligned { 32 } else { 0 }, room),
        };

        let tiles = outer.div_ceil(THREADS / team);
        let turns = inner.div_ceil(team);
        let splits = match turns > UNSPLIT_PACKS && tiles < TICKETS {
            true => (SPLIT_WAVES * room.resident_blocks / tiles).clamp(1, turns / 2),
            false => 1,
        };
        let most = match has_total && splits == 1 {
            true if one_block => 1,
            true => TOTAL_WAVES * room.resident_blocks,
            false => MAX_BLOCKS,
        };
        Self { packs, aligned, outer, inner, team, grid: [tiles.min(most), splits] }
    }
}

/// Whether each pack is whole, and starts at a multiple of `lanes` in every contiguous operand.
fn is_aligned(kernel: &Kernel, lanes: usize) -> bool {
    let last = kernel.dims.len() - 1;
    let fits = |View { layout, .. }: &View| {
        let mut starts = layout.strides[..last].iter().map(|stride| stride.unsigned_abs());
        Stride::of(layout) != Stride::Unit
            || (layout.offset.unsigned_abs().is_multiple_of(lanes)
                && starts.all(|n| n.is_multiple_of(lanes)))
    };
    kernel.dims[last].is_multiple_of(lanes)
        && kernel.sinks.iter().all(|sink| sink.kind != SinkKind::Store || fits(&sink.view))
        && kernel.sources.iter().all(|source| !matches!(source, Source::Array(view) if !fits(view)))
}

/// The team where the last axis is reduced. A warp needs no shared memory, so it is enough
/// wherever warps fill the card.
fn row_team(outer: usize, inner: usize, room: Room) -> usize {
    let fills = outer * WARP >= 4 * room.resident_blocks * THREADS;
    inner.next_power_of_two().min(if fills { WARP } else { THREADS })
}

/// The team where the last axis is kept. A tile is a warp wide, for whole cache lines, but narrows
/// to 8 to give `wanted_tiles`: the fewer the tiles, the more parts each last block has to add.
fn column_team(outer: usize, inner: usize, wanted_tiles: usize, room: Room) -> usize {
    if outer >= 4 * room.resident_blocks * THREADS {
        return 1;
    }
    let mut width = outer.next_power_of_two().min(WARP);
    while width > 8 && outer.div_ceil(width) < wanted_tiles {
        width /= 2;
    }
    (THREADS / width).min(inner.next_power_of_two())
}
