//! Spreads a fused kernel's domain over threads and blocks, in the terms of kernels/sweep.cuh and
//! kernels/rows.cuh.
//!
//! Nothing here depends on addresses, so a kernel always adds in the same order on one card.

use super::kernel::TICKETS;
use crate::backend::cuda::source::row_shape::{RowShape, WARP};
use crate::backend::cuda::source::signature::Signature;
use crate::backend::cuda::source::sizes::THREADS;
use crate::plan::{Kernel, SinkKind};
use crate::shape::{Shape, count};

/// The most blocks along x. Each block strides on from there.
const MAX_BLOCKS: usize = 1 << 22;

/// How many times over a kernel with totals fills the card. Each block costs a ticket and a part to
/// add up, but a few long blocks finish unevenly.
const TOTAL_WAVES: usize = 4;

/// How many times over a reduction that is split across blocks fills the card.
const SPLIT_WAVES: usize = 1;

/// Up to this many packs in a row are quicker for a thread than meeting other blocks is.
const UNSPLIT_PACKS: usize = 4;

/// The most parts of one sum along rows that wait in scratch memory, unless there are more rows.
const MAX_ROW_PARTS: usize = 1 << 23;

/// The lines in a band: as many floats as fill a sector.
const BAND: usize = 8;

/// What the card offers to one kernel.
#[derive(Clone, Copy)]
pub(super) struct Occupancy {
    pub multiprocessors: usize,
    pub resident_blocks: usize,
}

pub(super) struct Geometry {
    /// The domain, with its last axis counted in packs, and the one before in bands of `band` lines.
    pub packs: Shape,
    pub aligned: bool,
    pub band: usize,
    pub outer: usize,
    pub inner: usize,
    /// The threads that share an outer index: a power of two.
    pub team: usize,
    pub grid: [usize; 2],
}

impl Geometry {
    pub fn new(kernel: &Kernel, signature: &Signature, card: Occupancy) -> Self {
        match &signature.rows {
            Some((shape, _)) => Self::of_rows(kernel, shape, card),
            None => Self::flat(kernel, signature, card),
        }
    }

    /// Blocks stay for many rows. What they keep for each position, and each part of a sum across
    /// rows that they leave, is then paid for once.
    fn of_rows(kernel: &Kernel, shape: &RowShape, card: Occupancy) -> Self {
        let mut packs = kernel.dims.clone();
        packs[kernel.dims.len() - 1] /= shape.lanes;
        let (kept, row) = packs.split_at(kernel.reduced.partition_point(|&on| !on));
        let (outer, inner, team) = (count(kept), count(row), shape.team);
        let tiles = outer.div_ceil(shape.threads / team);
        let segments = if shape.split { inner.div_ceil(team * shape.packs) } else { 1 };
        // Every segment gets as many blocks, and what that leaves idle must be a small share.
        let waves = if 8 * segments > card.resident_blocks { TOTAL_WAVES } else { 1 };
        let blocks = waves * card.resident_blocks;
        let along = segments.div_ceil(segments.div_ceil(blocks.min(MAX_ROW_PARTS.div_ceil(outer))));
        let across = tiles.div_ceil(tiles.div_ceil(blocks / along));
        Self { packs, aligned: true, band: 1, outer, inner, team, grid: [across, along] }
    }

    fn flat(kernel: &Kernel, signature: &Signature, card: Occupancy) -> Self {
        let (positions, lanes) = (count(&kernel.dims), signature.lanes);
        let last = kernel.dims.len() - 1;
        let is_reduced = |axis: usize| kernel.reduced.get(axis).is_some_and(|&on| on);
        let has_total = kernel.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Total(_)));
        // A total that one block can reach saves a meeting. Otherwise a kernel that cannot fill the
        // card waits on latency, and is quickest with one position for each thread.
        let one_block =
            has_total && !kernel.reduced.contains(&true) && positions <= 2 * lanes * THREADS;
        let sparse = !one_block && positions <= card.resident_blocks * THREADS;

        let mut packs = kernel.dims.clone();
        if !sparse {
            packs[last] = packs[last].div_ceil(lanes);
        }
        let aligned = !sparse && signature.operands.are_aligned(kernel, lanes);
        let inner = (0..=last).filter(|&axis| is_reduced(axis)).map(|axis| packs[axis]).product();
        let outer = count(&packs) / inner;
        let team = match is_reduced(last) {
            true => row_team(outer, inner, card),
            false if sparse => column_team(outer, inner, card.multiprocessors, card),
            false => column_team(outer, inner, if aligned { 32 } else { 0 }, card),
        };

        let tiles = outer.div_ceil(THREADS / team);
        let turns = inner.div_ceil(team);
        let splits = match turns > UNSPLIT_PACKS && tiles < TICKETS {
            true => (SPLIT_WAVES * card.resident_blocks / tiles).clamp(1, turns / 2),
            false => 1,
        };
        let most = match has_total && splits == 1 {
            true if one_block => 1,
            true => TOTAL_WAVES * card.resident_blocks,
            false => MAX_BLOCKS,
        };
        let band = if !sparse && has_transposed(kernel) { BAND } else { 1 };
        packs[last.saturating_sub(1)] /= band;
        Self { packs, aligned, band, outer, inner, team, grid: [tiles.min(most), splits] }
    }
}

/// Whether a kernel's lines make whole bands, and some array runs across them.
fn has_transposed(kernel: &Kernel) -> bool {
    !kernel.reduced.contains(&true)
        && matches!(kernel.dims[..], [.., lines, _] if lines.is_multiple_of(BAND))
        && kernel
            .views()
            .any(|view| matches!(view.layout.strides[..], [.., 1, by] if by.unsigned_abs() >= BAND))
}

/// The team where the last axis is reduced. A warp needs no shared memory, so it is enough
/// wherever warps fill the card.
fn row_team(outer: usize, inner: usize, card: Occupancy) -> usize {
    let fills = outer * WARP >= 4 * card.resident_blocks * THREADS;
    inner.next_power_of_two().min(if fills { WARP } else { THREADS })
}

/// The team where the last axis is kept. A tile is a warp wide, for whole cache lines, but narrows
/// to 8 to give `wanted_tiles`: the fewer the tiles, the more parts each last block has to add.
fn column_team(outer: usize, inner: usize, wanted_tiles: usize, card: Occupancy) -> usize {
    if outer >= 4 * card.resident_blocks * THREADS {
        return 1;
    }
    let mut width = outer.next_power_of_two().min(WARP);
    while width > 8 && outer.div_ceil(width) < wanted_tiles {
        width /= 2;
    }
    (THREADS / width).min(inner.next_power_of_two())
}
