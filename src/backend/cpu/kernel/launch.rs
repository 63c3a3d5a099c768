//! Works out once how a kernel will run: its tiles, its tasks, and how it reaches each operand.

use std::sync::Arc;

use smallvec::smallvec;

use super::native::{Budget, Native};
use super::reduce::{self, ACCUMULATOR, Reducer};
use super::routine::BLOCK;
use super::tape::{Tape, lane_size};
use super::tiling::{Cursor, Pattern, SHORT, Tiling, split_axis};
use super::transfer::{self, Transfer};
use crate::backend::cpu::threads;
use crate::backend::interface::Frame;
use crate::plan::{Kernel, Layout, Sink, SinkKind, SlotId, Source, View};
use crate::scalar::program::{Kind, Op, Output};
use crate::shape::{Shape, Strides, count, row_major};

/// The fewest tiles of a group that are worth accumulators of their own.
const MIN_CHUNK: usize = 16;

/// A kernel that is ready to run.
pub(in crate::backend::cpu) struct Launch {
    pub(super) tape: Arc<Tape>,
    pub(super) native: Option<Arc<Native>>,
    pub(super) tiling: Tiling,
    /// The elements in a row of a tile.
    pub(super) width: usize,
    pub(super) loads: Vec<Move>,
    pub(super) stores: Vec<Move>,
    pub(super) totals: Folds,
    pub(super) reductions: Folds,
    pub(super) tasks: usize,
    /// How many tasks share each group. If that is 1, a task takes several whole groups.
    pub(super) chunks: usize,
    pub(super) fetches: Vec<Fetch>,
}

/// An operand whose next tile is fetched while this one is computed.
pub(super) struct Fetch {
    /// Its position among the streams.
    pub operand: usize,
    /// The bytes in an element.
    pub size: usize,
}

/// Where an operand's tiles are.
pub(super) struct Stream {
    /// `None` for an index, whose addresses are its values.
    slot: Option<SlotId>,
    /// In bytes, as are the strides, which run along the grid of tiles.
    offset: usize,
    strides: Strides,
    /// The stride along the grid's fastest axis.
    pub step: isize,
    pub pattern: Pattern,
    /// The bytes in an element.
    size: usize,
}

impl Stream {
    pub fn start(&self, frame: Frame<'_>) -> Option<usize> {
        self.slot.map(|slot| frame.address(slot) + self.offset)
    }

    #[inline]
    pub fn tile(&self, frame: Frame<'_>, cursor: &Cursor<'_>) -> usize {
        self.start(frame).unwrap_or(self.offset).wrapping_add_signed(cursor.offset(&self.strides))
    }
}

/// The load of an input, or the store of an output or of one part of it.
pub(super) struct Move {
    pub stream: Stream,
    pub transfer: Transfer,
    pub values: [usize; 2],
    /// The bytes in a lane of those values.
    pub lane: usize,
    /// Whether routines can work on the operand's memory itself, for a tile of whole blocks.
    pub direct: bool,
}

/// The reduction of one part of an output.
pub(super) struct Fold {
    pub reducer: &'static dyn Reducer,
    pub value: usize,
    /// Its pattern gives each accumulator its element.
    pub stream: Stream,
}

/// Reductions along the same axes. Each has an accumulator for every element that a tile keeps.
pub(super) struct Folds {
    pub each: Vec<Fold>,
    /// Gives each of a tile's elements its accumulator.
    pub pattern: Pattern,
    /// The lengths of a row's axes, with 1 for those that are reduced.
    row: Shape,
    keeps_rows: bool,
    /// The bytes that one fold's accumulators take.
    pub pitch: usize,
}

impl Folds {
    fn new(dims: &[usize], tiling: &Tiling, reduced: impl Fn(usize) -> bool) -> Self {
        let inner = tiling.split + 1..dims.len();
        let row: Shape = inner.clone().map(|a| if reduced(a) { 1 } else { dims[a] }).collect();
        let mut strides = row_major(&row);
        strides.iter_mut().zip(inner.clone()).filter(|x| reduced(x.1)).for_each(|x| *x.0 = 0);
        let keeps_rows = !reduced(tiling.split);
        let pitch = if keeps_rows { count(&row) as isize } else { 0 };
        let pattern = Pattern::new(pitch, &dims[inner], &strides);
        let mut folds = Self { each: Vec::new(), pattern, row, keeps_rows, pitch: 0 };
        folds.pitch = folds.kept(tiling.rows) * ACCUMULATOR;
        folds
    }

    /// How many accumulators each fold uses for a tile of `rows` rows.
    pub fn kept(&self, rows: usize) -> usize {
        count(&self.row) * if self.keeps_rows { rows } else { 1 }
    }

    pub fn bytes(&self) -> usize {
        self.each.len() * self.pitch
    }
}

impl Launch {
    pub fn new(kernel: &Kernel, budget: &mut Budget) -> Self {
        let banded = banded(kernel);
        let kernel = banded.as_ref().unwrap_or(kernel);
        let Kernel { dims, program, .. } = kernel;
        let split = split_axis(dims);
        let constant = Layout::new(0, vec![0; dims.len()]);
        let sources = || {
            kernel.sources.iter().map(|source| match source {
                Source::Array(view) => (Some(view.slot), &view.layout),
                Source::Number(slot) => (Some(*slot), &constant),
                Source::Index(layout) => (None, layout),
                _ => unreachable!("the planner makes no other"),
            })
        };
        let is_uniform = |layout: &Layout| layout.strides[split..].iter().all(|&step| step == 0);
        let tape = Tape::cached(program, sources().map(|(_, at)| is_uniform(at)).collect());
        let reduced = |axis: usize| kernel.reduced[axis];
        let tiling = Tiling::new(dims, reduced, tape.capacity);

        let cycles = count(dims).div_ceil(BLOCK).saturating_mul(tape.cycles);
        let wanted = threads::task_count(tiling.groups * tiling.group_len, cycles);
        let chunks = wanted.div_ceil(tiling.groups).min(tiling.group_len / MIN_CHUNK).max(1);
        let mut launch = Self {
            width: count(&dims[split + 1..]),
            loads: Vec::with_capacity(kernel.sources.len()),
            stores: Vec::new(),
            totals: Folds::new(dims, &tiling, |_| true),
            reductions: Folds::new(dims, &tiling, reduced),
            tasks: if chunks > 1 { tiling.groups * chunks } else { wanted.min(tiling.groups) },
            chunks,
            fetches: Vec::new(),
            tape,
            native: None,
            tiling,
        };
        for (input, (slot, layout)) in sources().enumerate() {
            let (dtype, values) = (program.inputs[input], launch.tape.inputs[input]);
            let size = if slot.is_some() { dtype.size() } else { 1 };
            let stream = launch.stream(slot, layout, size, &dims[split + 1..]);
            let (load, _) = transfer::select(Kind::of(dtype), dtype.parts());
            let transfer = if slot.is_some() { load } else { transfer::enumerate };
            let direct = slot.is_some() && is_direct(&stream, Kind::of(dtype), dtype.parts());
            let lane = lane_size(Kind::of(dtype));
            launch.loads.push(Move { stream, transfer, values, lane, direct });
        }
        for (sink, output) in kernel.sinks.iter().zip(&program.outputs) {
            launch.add_sink(kernel, sink, output);
        }
        // Fetching ahead pays if the operands are too large for a core's own caches, and there is
        // enough arithmetic to hide it behind.
        if count(dims) >= 1 << 17 && launch.tape.cycles >= 100 {
            let fetch = |(operand, stream): (usize, &Stream)| {
                let is_dense = stream.slot.is_some() && stream.pattern == Pattern::Line(1);
                (is_dense && stream.step != 0).then_some(Fetch { operand, size: stream.size })
            };
            launch.fetches = launch.streams().enumerate().filter_map(fetch).collect();
        }
        if budget.allows(program, count(dims)) {
            let sizes = launch.fetches.iter().map(|fetch| fetch.size).collect();
            launch.native = Native::cached(program, &launch.tape, sizes);
        }
        launch
    }

    /// Those of the loads, and then those of the stores.
    pub(super) fn streams(&self) -> impl Iterator<Item = &Stream> {
        self.loads.iter().chain(&self.stores).map(|operand| &operand.stream)
    }

    /// The stream of `size`-byte elements, where a row of a tile has the lengths `row`.
    fn stream(&self, slot: Option<SlotId>, layout: &Layout, size: usize, row: &[usize]) -> Stream {
        let (Layout { offset, strides, .. }, split) = (layout, self.tiling.split);
        let grid = self.tiling.strides(strides, size);
        Stream {
            slot,
            size,
            offset: *offset as usize * size,
            step: grid[self.tiling.fastest],
            strides: grid,
            pattern: Pattern::new(strides[split], row, &strides[split + 1..]),
        }
    }

    fn add_sink(&mut self, kernel: &Kernel, Sink { view, kind: fate, .. }: &Sink, output: &Output) {
        let (kind, parts) = (Kind::of(output.dtype), output.parts.len());
        let (slot, size) = (Some(view.slot), kind.dtype().size());
        let row = &kernel.dims[self.tiling.split + 1..];
        if *fate == SinkKind::Store && parts <= 2 {
            let stream = self.stream(slot, &view.layout, size * parts, row);
            let values = [output.parts[0].index(), output.parts[parts - 1].index()];
            // Only a routine's result can be written in place, and only to one place.
            let op = kernel.program.instructions[values[0]].op;
            let direct = is_direct(&stream, kind, parts)
                && !matches!(op, Op::Input { .. } | Op::Literal(_))
                && !self.stores.iter().any(|store| store.direct && store.values == values);
            let transfer = transfer::select(kind, parts).1;
            return self.stores.push(Move {
                stream,
                transfer,
                values,
                lane: lane_size(kind),
                direct,
            });
        }
        for (part, value) in output.parts.iter().map(|id| id.index()).enumerate() {
            let strides: Strides = match fate {
                SinkKind::Total(_) => smallvec![0; kernel.dims.len()],
                _ => view.layout.strides.iter().map(|stride| stride * parts as isize).collect(),
            };
            let layout = Layout::new(view.layout.offset * parts as isize + part as isize, strides);
            match *fate {
                SinkKind::Store => self.stores.push(Move {
                    stream: self.stream(slot, &layout, size, row),
                    transfer: transfer::select(kind, 1).1,
                    values: [value; 2],
                    lane: lane_size(kind),
                    direct: false,
                }),
                SinkKind::Reduce(reduction) | SinkKind::Total(reduction) => {
                    let is_total = matches!(fate, SinkKind::Total(_));
                    let row = if is_total { &self.totals.row } else { &self.reductions.row };
                    let stream = self.stream(slot, &layout, size, row);
                    let folds = if is_total { &mut self.totals } else { &mut self.reductions };
                    folds.each.push(Fold {
                        reducer: reduce::select(kind, reduction),
                        value,
                        stream,
                    });
                }
                _ => unreachable!("the planner makes no other"),
            }
        }
    }
}

/// The same kernel in bands one block wide, if an operand is transposed in the last two axes.
/// Tiles are then nearly square, and use the whole of each cache line that they touch.
fn banded(kernel: &Kernel) -> Option<Kernel> {
    let &[.., height, width] = &kernel.dims[..] else { return None };
    let down = kernel.dims.len() - 2;
    let is_transposed = |view: &View| {
        view.layout.strides[down].abs() == 1 && view.layout.strides[down + 1].abs() >= 16
    };
    let is_wanted = kernel.sinks.iter().any(|sink| is_transposed(&sink.view))
        || kernel.sources.iter().any(|from| matches!(from, Source::Array(v) if is_transposed(v)));
    if !is_wanted || height < BLOCK || width < SHORT || !width.is_multiple_of(BLOCK) {
        return None;
    }
    let mut kernel = kernel.clone();
    kernel.dims[down + 1] = BLOCK;
    kernel.dims.insert(down, width / BLOCK);
    kernel.reduced.insert(down, kernel.reduced[down + 1]);
    let sources = kernel.sources.iter_mut().filter_map(|source| match source {
        Source::Array(View { layout, .. }) | Source::Index(layout) => Some(layout),
        _ => None,
    });
    for layout in sources.chain(kernel.sinks.iter_mut().map(|sink| &mut sink.view.layout)) {
        layout.strides.insert(down, layout.strides[down + 1] * BLOCK as isize);
    }
    Some(kernel)
}

fn is_direct(stream: &Stream, kind: Kind, parts: usize) -> bool {
    stream.pattern == Pattern::Line(1) && parts == 1 && kind != Kind::Bool
}
