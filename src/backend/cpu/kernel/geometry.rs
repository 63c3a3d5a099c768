//! Chooses a kernel's sides, the size of its tiles, and its tasks. It looks at sizes and strides
//! alone, so that no result depends on the number of threads.

use std::ops::Range;

use super::routine::BLOCK;
use super::tiling::{LANES, LINES, POINT, Side, Span};
use crate::plan::{Kernel, Layout, SinkKind, SlotId, Source, Table};
use crate::scalar::program::{Kind, Op};
use crate::shape::{Shape, count};

/// Trailing axes with fewer elements than this are too short to be the lanes alone.
const SHORT: usize = 16;

/// The bytes of buffers that stay in the first-level cache, and in the second.
const NEAR: usize = 24 << 10;
const FAR: usize = 192 << 10;

/// Tasks are split while they have fewer than this many bytes to merge, or are too few.
const MAX_MERGED_BYTES: usize = 48 << 20;
const FEW_TASKS: usize = 16;

/// The arrays that a kernel reads and writes at each position.
fn operands(kernel: &Kernel) -> impl Iterator<Item = &Layout> {
    let sources = kernel.sources.iter().filter_map(|source| match source {
        Source::Array(view) | Source::Lookup(Table { view, .. }) => Some(&view.layout),
        _ => None,
    });
    let is_dense = |kind| matches!(kind, SinkKind::Store | SinkKind::Scatter { .. });
    let sinks = kernel.sinks.iter().filter(move |sink| is_dense(sink.kind));
    sources.chain(sinks.map(|sink| &sink.view.layout))
}

/// The sides of a kernel, before its tiles have a size.
pub(super) struct Sides {
    pub sides: [Side; 3],
    /// The side of the reduced axes, if there are any.
    pub row: usize,
    /// Whether a tile must hold that side whole.
    holds_rows: bool,
}

impl Sides {
    pub fn new(kernel: &Kernel) -> Self {
        let dims = &kernel.dims;
        let holds_rows = kernel.has_phases() || kernel.sinks.iter().any(|sink| sink.per_row);
        let (row, [lanes, lines]) = if kernel.reduced.contains(&true) {
            Self::with_rows(kernel, holds_rows)
        } else {
            let first = (0..dims.len()).rfind(|&axis| count(&dims[axis..]) >= SHORT).unwrap_or(0);
            (LANES, [(first..dims.len()).collect(), (0..first).collect()])
        };
        let least = |side: usize, least| if holds_rows && side == row { usize::MAX } else { least };
        let lanes = Side::new(dims, lanes, least(LANES, SHORT));
        let lines = Side::new(dims, lines, least(LINES, 1024usize.div_ceil(lanes.capacity())));
        Self { sides: [lanes, lines, Side::new(dims, Shape::new(), 1)], row, holds_rows }
    }

    /// Lanes run along the rows, unless those are short or memory is contiguous across them.
    fn with_rows(kernel: &Kernel, holds_rows: bool) -> (usize, [Shape; 2]) {
        let Kernel { dims, reduced, .. } = kernel;
        let axes = |class: bool| (0..dims.len()).filter(move |&axis| reduced[axis] == class);
        let is_full = |x: &&Layout| [false, true].iter().all(|&c| axes(c).any(|a| x.varies(a)));
        // How many full operands have their shortest step along each axis.
        let mut votes = vec![0; dims.len()];
        for layout in operands(kernel).filter(is_full) {
            let moving = (0..dims.len()).filter(|&a| layout.strides[a] != 0 && dims[a] > 1);
            moving.min_by_key(|&a| layout.strides[a].abs()).into_iter().for_each(|a| votes[a] += 1);
        }
        let [(kept, kept_votes, rows), (row, row_votes, len)] = [false, true].map(|class| {
            let mut axes: Shape = axes(class).collect();
            axes.sort_by_key(|&axis| (dims[axis] > 1, votes[axis]));
            let (best, len) =
                (votes[axes[axes.len() - 1]], axes.iter().map(|&a| dims[a]).product());
            (axes, best, len)
        });
        let is_across = match (rows, len) {
            (_, 2049..) if holds_rows => false,
            (_, ..SHORT) | (..8usize, _) => rows > len,
            _ => kept_votes > row_votes,
        };
        if is_across { (LINES, [kept, row]) } else { (LANES, [row, kept]) }
    }

    /// The span of a layout. Without lines, whatever varies counts as varying along both sides.
    pub fn span(&self, layout: &Layout) -> Span {
        let varies = |side: usize| self.sides[side].axes.iter().any(|&axis| layout.varies(axis));
        Span::new(
            varies(LANES),
            varies(LINES) || varies(LANES) && self.sides[LINES].axes.is_empty(),
        )
    }

    /// Gives the tiles a size.
    ///
    /// A position takes `bytes` of buffers. `shares_lines` says whether some work is done once for
    /// all of a tile's lines, or for all of them together. There are to be about `tasks` tasks.
    pub fn fit(&mut self, kernel: &Kernel, bytes: usize, shares_lines: bool, tasks: usize) {
        let [lanes, lines, _] = &mut self.sides;
        let is_transposed = |layout: &Layout| {
            let last = |side: &Side| side.axes.last().map_or(0, |&a| layout.strides[a].abs());
            last(lines) == 1 && last(lanes) >= 16
        };
        let is_transposed = operands(kernel).any(is_transposed);
        let share = (count(&kernel.dims) / tasks).max(256);
        let area = (NEAR / bytes.max(1)).clamp(512, 8192).min(share);
        let room = (FAR / bytes.max(1)).min(share).max(area);
        let holds = |side: usize| self.holds_rows && self.row == side;
        let least = match () {
            _ if holds(LINES) => usize::MAX,
            _ if is_transposed || shares_lines => 32,
            _ => 1,
        };
        let least = least.min(lines.capacity());
        if !holds(LANES) {
            let long = if is_transposed { 64 } else { 1024 };
            lanes.fit((area / least).max((room / least).clamp(BLOCK, long)));
        }
        if !holds(LINES) {
            let width = lanes.capacity();
            lines.fit((area / width).max(least.min(room / width)).max(1));
        }
    }
}

/// A table that scatters add into.
pub(super) struct Scattered {
    pub slot: SlotId,
    pub kind: Kind,
    /// The bytes of the slot that they can reach.
    pub reach: Range<usize>,
    /// For each side, whether different positions on it never share an element.
    separates: [bool; 2],
}

impl Scattered {
    pub fn all(kernel: &Kernel, sides: &[Side; 3]) -> Vec<Self> {
        let Kernel { dims, program, sources, sinks, .. } = kernel;
        // Each scatter's slot, type, offset, and strides with their lengths. The index comes last.
        let mut scatters = Vec::new();
        for (sink, output) in sinks.iter().zip(&program.outputs) {
            let SinkKind::Scatter { stride, index } = sink.kind else { continue };
            let op = program.instructions[program.outputs[index].parts[0].index()].op;
            let Some(Source::Checked(check)) = Op::input(op).map(|input| &sources[input]) else {
                unreachable!("a scatter's index is checked")
            };
            let Layout { offset, strides, .. } = &sink.view.layout;
            let steps = strides.iter().copied().zip(dims.iter().copied());
            let steps: Vec<_> = steps.chain([(stride, check.len)]).collect();
            scatters.push((sink.view.slot, output.dtype, *offset, steps));
        }
        scatters.sort_by_key(|scatter| scatter.0);
        let table = |group: &[(SlotId, crate::dtype::DType, isize, Vec<(isize, usize)>)]| {
            let (slot, dtype, _, steps) = &group[0];
            let bounds = |is_counted: &dyn Fn(usize, isize) -> bool| {
                let (mut low, mut high) = (isize::MAX, isize::MIN);
                for (_, _, offset, steps) in group {
                    let steps = steps.iter().enumerate().filter(|(a, x)| is_counted(*a, x.0));
                    let ends = steps.map(|(_, &(stride, len))| stride * (len as isize - 1));
                    low = low.min(offset + ends.clone().map(|end| end.min(0)).sum::<isize>());
                    high = high.max(offset + ends.map(|end| end.max(0)).sum::<isize>());
                }
                (low, high)
            };
            // The shorter steps stay within one of this axis, and the longer ones are multiples of
            // something that spans all of it.
            let separates = |&axis: &usize| {
                let (stride, len) = steps[axis];
                let (low, high) = bounds(&|a, other| a != axis && other.abs() <= stride.abs());
                let longer = group.iter().flat_map(|x| &x.3).filter(|x| x.1 > 1);
                let longer = longer.map(|x| x.0.abs()).filter(|&other| other > stride.abs());
                let period = longer.clone().min().unwrap_or(isize::MAX);
                len == 1
                    || group.iter().all(|scatter| scatter.3[axis].0 == stride)
                        && high - low < stride.abs()
                        && period >= stride.abs() * len as isize
                        && longer.clone().all(|other| other % period == 0)
            };
            let (low, high) = bounds(&|_, _| true);
            Self {
                slot: *slot,
                kind: Kind::of(*dtype),
                reach: low as usize * dtype.size()..(high as usize + 1) * dtype.size(),
                separates: [LANES, LINES].map(|side| sides[side].axes.iter().all(separates)),
            }
        };
        scatters.chunk_by(|a, b| a.0 == b.0).map(table).collect()
    }

    /// Whether tasks that cut the sides into `parts` would add into the same elements.
    pub fn is_shared(&self, parts: [usize; 2]) -> bool {
        parts.iter().zip(self.separates).any(|(&parts, separates)| parts > 1 && !separates)
    }
}

/// How many parts to cut each side into, for at most `tasks` tasks that take `cycles` in all.
///
/// Cutting one side multiplies what is kept for each position of the other: `kept` bytes.
pub(super) fn partition(
    sides: &[Side; 3],
    kept: [usize; 3],
    tables: &[Scattered],
    tasks: usize,
    cycles: usize,
) -> [usize; 2] {
    let merged = |parts: [usize; 2]| {
        let copies = tables.iter().filter(|table| table.is_shared(parts));
        let copies = copies.map(|table| table.reach.len() * (parts[0] * parts[1] - 1));
        let side = |side: usize| kept[side] * sides[side].len() * (parts[1 - side] - 1);
        side(LANES) + side(LINES) + kept[POINT] + copies.sum::<usize>()
    };
    let mut parts = [1, 1];
    loop {
        let doubled = [LINES, LANES].map(|side| {
            let mut parts = parts;
            parts[side] = (2 * parts[side]).min(sides[side].tiles);
            parts
        });
        // A byte takes about a quarter of a cycle to clear and merge.
        let is_worthwhile = |&more: &[usize; 2]| match more[0] * more[1] {
            total if more == parts || total > tasks => false,
            2 => merged(more) <= 2 * cycles,
            ..=FEW_TASKS => merged(more) <= MAX_MERGED_BYTES.min(cycles / 3),
            _ => merged(more) <= MAX_MERGED_BYTES.min(cycles / 8),
        };
        match doubled.into_iter().filter(is_worthwhile).min_by_key(|&parts| merged(parts)) {
            Some(more) => parts = more,
            None => return parts,
        }
    }
}
