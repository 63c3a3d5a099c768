//! Chooses a kernel's sides, the size of its tiles, and its tasks. It looks at sizes and strides
//! alone, so that no result depends on the number of threads.

use smallvec::smallvec;

use super::routine::BLOCK;
use super::scatter::{Log, Scattered};
use super::tiling::{LANES, LINES, POINT, Side, Span};
use crate::plan::{Kernel, Layout, SinkKind, Source, Table};
use crate::shape::{Shape, count};

/// Trailing axes with fewer elements than this are too short to be the lanes alone.
const SHORT: usize = 16;

/// An axis of this length may be the lanes alone, in front of such axes.
const LONG: usize = 64;

/// Copying an operand in short runs takes about as long as transposing this many does.
const UNEVEN_COST: usize = 8;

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
    /// The lines that share their cache lines, so that a tile holds all or none of them.
    neighbours: usize,
}

impl Sides {
    pub fn new(kernel: &Kernel) -> Self {
        let dims = &kernel.dims;
        let holds_rows = kernel.has_phases() || kernel.sinks.iter().any(|sink| sink.per_row);
        let mut neighbours = 1;
        let first = (0..dims.len()).rfind(|&axis| count(&dims[axis..]) >= SHORT).unwrap_or(0);
        let (row, [lanes, lines]) = if kernel.reduced.contains(&true) {
            Self::with_rows(kernel, holds_rows)
        } else if Self::leaves_short_axes(kernel, first) {
            neighbours = count(&dims[first + 1..]);
            (LANES, [smallvec![first], (0..dims.len()).filter(|&axis| axis != first).collect()])
        } else {
            (LANES, [(first..dims.len()).collect(), (0..first).collect()])
        };
        let least = |side: usize, least| if holds_rows && side == row { usize::MAX } else { least };
        let lanes = Side::new(dims, lanes, least(LANES, SHORT));
        let enough = 1024usize.div_ceil(lanes.capacity()).max(neighbours);
        let lines = Side::new(dims, lines, least(LINES, enough));
        Self {
            sides: [lanes, lines, Side::new(dims, Shape::new(), 1)],
            row,
            holds_rows,
            neighbours,
        }
    }

    /// Whether the axis `first` is better as the lanes without the short ones behind it. With them, an
    /// operand that does not run evenly through both is copied a few elements at a time.
    fn leaves_short_axes(kernel: &Kernel, first: usize) -> bool {
        let dims = &kernel.dims;
        let is_uneven = |x: &&Layout| (first + 1..dims.len()).any(|a| !x.merges(a - 1, a, dims[a]));
        let uneven = operands(kernel).filter(is_uneven).count();
        UNEVEN_COST * uneven > operands(kernel).count() && dims[first] >= LONG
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
    /// A position keeps `bytes` in the caches. `shares_lines` says whether some work is done once for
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
        let least = least.max(self.neighbours).min(lines.capacity());
        if !holds(LANES) {
            let long = if is_transposed { 64 } else { 1024 };
            lanes.fit((area / least).max((room / least).clamp(BLOCK, long)));
        }
        if !holds(LINES) {
            let width = lanes.capacity();
            lines.fit((area / width).max(least.min(room / width)).max(self.neighbours));
        }
    }
}

/// How many parts to cut each side into, for at most `tasks` tasks that take `cycles` in all.
///
/// Cutting one side multiplies what is kept for each position of the other: `kept` bytes.
///
/// Large tables are logged, if copies of them would leave far fewer tasks. Each table learns its copies.
pub(super) fn partition(
    sides: &[Side; 3],
    kept: [usize; 3],
    tables: &mut [Scattered],
    tasks: usize,
    cycles: usize,
) -> [usize; 2] {
    let copied = split(sides, kept, tables, tasks, cycles);
    let (mut parts, least) = (copied, 4 * count(&copied));
    if !tables.is_empty() && least <= tasks.min(FEW_TASKS) {
        let may_log = |table: &Scattered| table.indices.is_some() && table.reach.len() > NEAR;
        tables.iter_mut().for_each(|table| table.is_logged = may_log(table));
        let logged = split(sides, kept, tables, tasks.min(Log::MAX_TASKS), cycles);
        parts = if count(&logged) >= least { logged } else { copied };
    }
    let mut end = 0;
    for table in tables {
        let may_log = std::mem::take(&mut table.is_logged) && parts != copied;
        if table.is_copied(parts) {
            table.is_logged = may_log;
            table.copies = if may_log { count(&copied).min(2) } else { count(&parts) };
        }
        table.start = end;
        end = table.copy(table.copies).start;
    }
    parts
}

fn split(
    sides: &[Side; 3],
    kept: [usize; 3],
    tables: &[Scattered],
    tasks: usize,
    cycles: usize,
) -> [usize; 2] {
    let merged = |parts: [usize; 2]| {
        let copies = tables.iter().filter(|table| table.is_copied(parts));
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
