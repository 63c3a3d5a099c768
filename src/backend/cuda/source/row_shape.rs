//! How many threads share a row, and how much of it each holds, in the terms of kernels/rows.cuh.
//!
//! This depends on a row's length and not on the number of rows, so a batch of any size reuses it.

use std::ops::RangeInclusive;

use super::operands::{MAX_LANES, Operands, OutputKind, Scope, Stride};
use super::phases::Phases;
use super::sizes::{THREADS, UNROLLED_COST};
use crate::plan::cost::CUDA;
use crate::plan::{Kernel, Layout, SinkKind, Source};

pub(crate) const WARP: usize = 32;

/// The most threads in a block that leaves each of them 128 registers.
const MAX_TEAM: usize = 512;

/// The registers of a row in one thread at which the compiler tends to take a few more than 128, and
/// so halves the resident threads, though it could do with 128.
const NEARLY_FITS: RangeInclusive<usize> = 65..=116;

/// Where rows are strided, a block takes at least this many, so that it uses whole sectors.
const MIN_STRIDED_ROWS: usize = 8;

/// The positions that a thread holds by choice, and the registers that they may take.
const PREFERRED: Budget = Budget { positions: 8, registers: 64 };

/// The same where the alternative is to read the row from memory again.
const UTMOST: Budget = Budget { positions: 32, registers: 96 };

/// A row too long for `MAX_TEAM` threads at this budget gets twice as many, if they can each take all
/// these positions. Fewer rows are then in flight, so one that is read again is still in the cache.
const CROWDED: Budget = Budget { positions: 16, registers: 64 };

#[derive(Clone, Copy)]
struct Budget {
    positions: usize,
    registers: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RowShape {
    pub threads: usize,
    /// How many blocks the compiler must fit on one multiprocessor, if that is not left to it.
    pub(super) resident_blocks: Option<usize>,
    /// The threads that share a row: a power of two.
    pub team: usize,
    /// Each of them holds this many packs of `lanes` positions. Together they hold a segment.
    pub packs: usize,
    pub lanes: usize,
    /// Whether the segments of a row are independent, because it has only one phase.
    pub split: bool,
    /// Whether values last from one phase to the next. If not, each phase reads the row again.
    pub held: bool,
    /// Whether the code for each pack is written out. If not, the packs lie in local memory.
    pub unrolled: bool,
    /// Whether neighbouring threads take neighbouring rows.
    pub strided: bool,
    /// Whether every segment is whole.
    pub filled: bool,
}

impl RowShape {
    pub(super) fn new(kernel: &Kernel, operands: &Operands, phases: &Phases) -> Self {
        let (program, split, strided) = (&kernel.program, !kernel.has_phases(), is_strided(kernel));
        let lengths = kernel.dims.iter().zip(&kernel.reduced);
        let len: usize = lengths.filter(|(_, on)| **on).map(|(n, _)| n).product();
        let registers = phases.registers(program, operands);
        let along = phases.values(|level| level.along);
        let cost: usize = along.iter().map(|id| CUDA.cost(program.instructions[id.index()])).sum();
        let positions = |budget: Budget, most_cost: usize| {
            let most = (budget.registers / registers).min(most_cost / cost.max(1));
            1_usize << most.clamp(1, budget.positions).ilog2()
        };
        let is_crowded = !split
            && !strided
            && len > MAX_TEAM * CROWDED.positions
            && positions(CROWDED, UNROLLED_COST) == CROWDED.positions;
        let (preferred, utmost) = match is_crowded {
            true => (CROWDED.positions, CROWDED.positions),
            false => (positions(PREFERRED, UNROLLED_COST), positions(UTMOST, 2 * UNROLLED_COST)),
        };

        let widest = widest_dense_element(operands);
        let fits = |&lanes: &usize| !strided && lanes <= preferred && lanes * widest <= 16;
        let mut choices = [MAX_LANES, 2].into_iter().filter(fits);
        let lanes = choices.find(|&lanes| operands.are_aligned(kernel, lanes)).unwrap_or(1);

        let most = match (split, strided) {
            (true, false) => WARP,
            (true, true) => THREADS / WARP,
            (false, false) if is_crowded => 2 * MAX_TEAM,
            (false, false) => MAX_TEAM,
            (false, true) => MAX_TEAM / MIN_STRIDED_ROWS,
        };
        // Without wide loads, it takes a warp to use whole cache lines.
        let coalesced = if lanes == 1 && !strided { len.div_ceil(MAX_LANES).min(WARP) } else { 1 };
        let team = len.div_ceil(preferred).max(coalesced).next_power_of_two().min(most);
        let needed = (len / lanes).div_ceil(team);
        let unrolled = needed * lanes <= utmost;
        let is_whole = !split && (unrolled || must_hold(kernel));
        let packs = if is_whole { needed } else { needed.min(preferred / lanes) };
        let threads = match strided {
            true => THREADS.max(team * MIN_STRIDED_ROWS),
            // Rows in one block wait for each other at its barriers.
            false if team > WARP => team.max(THREADS / 2),
            false => THREADS,
        };
        let is_bound = threads < MAX_TEAM && NEARLY_FITS.contains(&(registers * packs * lanes));
        Self {
            threads,
            resident_blocks: is_bound.then_some(MAX_TEAM / threads),
            team,
            packs,
            lanes,
            split,
            held: split || is_whole,
            unrolled: unrolled || !is_whole,
            strided,
            filled: len.is_multiple_of(team * packs * lanes),
        }
    }
}

/// Running sums, and sums across rows, keep a value for each position.
fn must_hold(kernel: &Kernel) -> bool {
    kernel.sources.iter().any(|source| matches!(source, Source::Running { .. }))
        || kernel.sinks.iter().any(|sink| matches!(sink.kind, SinkKind::Across(_)))
}

fn widest_dense_element(Operands { inputs, outputs }: &Operands) -> usize {
    let loads = inputs.iter().filter(|input| input.stride() == Some(Stride::Dense));
    let stores = outputs.iter().filter(|output| {
        matches!(
            output.kind,
            OutputKind::Store { stride: Stride::Dense, .. } | OutputKind::Reduce(_, Scope::Across)
        )
    });
    loads.map(|input| input.size).chain(stores.map(|output| output.size)).max().unwrap_or(1)
}

/// Whether most arrays that vary both ways step less from row to row than along one. A step along
/// a row counts as short while a warp's positions share their sectors.
fn is_strided(kernel: &Kernel) -> bool {
    let last_kept = kernel.reduced.iter().rposition(|&on| !on).unwrap_or(0);
    let vote = |layout: &Layout| {
        let [across, along] =
            [last_kept, kernel.dims.len() - 1].map(|axis| layout.strides[axis].unsigned_abs());
        match (across, along) {
            (0, _) | (_, 0) => 0,
            _ if across < along && along > MIN_STRIDED_ROWS => 1,
            _ => -1,
        }
    };
    kernel.views().map(|view| vote(&view.layout)).sum::<isize>() > 0
}
