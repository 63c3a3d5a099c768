//! Lets tasks add into one table without atomics, in an order that no number of threads changes.
//!
//! Tasks that share no element add in place. Otherwise each has its own copy of a small table, and
//! the copies are summed. For a large table, tasks work in *rounds* and *log* their terms. After each
//! round, every thread reads all the logs in order, and adds the terms for its own range of indices.
//! Logs cost two threads more than one copy would, so the later half of the tasks may still have a
//! copy. A thread that runs all the tasks of a copy needs no logs to keep their order.

use std::collections::BTreeSet;
use std::ops::Range;

use super::bytecode::lane_size;
use super::indexed::Indexed;
use super::schedule::Buffer;
use super::tiling::{LANES, LINES, Place, Side, Span, Tile};
use super::transfer::copy_lanes;
use crate::backend::cpu::memory::CACHE_LINE;
use crate::dtype::DType;
use crate::plan::{Kernel, Layout, SinkKind, SlotId, Source};
use crate::scalar::program::{Kind, Op};

/// A table that scatters add into.
pub(super) struct Scattered {
    pub slot: SlotId,
    pub kind: Kind,
    /// The bytes of the slot that they can reach.
    pub reach: Range<usize>,
    /// For each side, whether different positions on it never share an element.
    separates: [bool; 2],
    /// How many indices there are, if different ones never share an element.
    pub indices: Option<usize>,
    pub is_logged: bool,
    /// How many copies there are, the table itself included. Neighbouring tasks share them evenly.
    pub copies: usize,
    /// Where the second starts, in the memory for all tables' copies.
    pub start: usize,
}

/// The elements that one sink can reach.
struct Scatter {
    slot: SlotId,
    dtype: DType,
    offset: isize,
    /// The stride and the length of each axis, and last those of the index.
    steps: Vec<(isize, usize)>,
}

impl Scattered {
    pub fn all(kernel: &Kernel, sides: &[Side; 3]) -> Vec<Self> {
        let Kernel { dims, program, sources, sinks, .. } = kernel;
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
            scatters.push(Scatter {
                slot: sink.view.slot,
                dtype: output.dtype,
                offset: *offset,
                steps,
            });
        }
        scatters.sort_by_key(|scatter| scatter.slot);
        let table = |group: &[Scatter]| {
            let Scatter { slot, dtype, steps, .. } = &group[0];
            let bounds = |is_counted: &dyn Fn(usize, isize) -> bool| {
                let (mut low, mut high) = (isize::MAX, isize::MIN);
                for Scatter { offset, steps, .. } in group {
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
                let longer = group.iter().flat_map(|x| &x.steps).filter(|x| x.1 > 1);
                let longer = longer.map(|x| x.0.abs()).filter(|&other| other > stride.abs());
                let period = longer.clone().min().unwrap_or(isize::MAX);
                len == 1
                    || group.iter().all(|scatter| scatter.steps[axis].0 == stride)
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
                indices: group
                    .iter()
                    .all(|x| x.steps[dims.len()] == steps[dims.len()])
                    .then_some(steps[dims.len()].1)
                    .filter(|_| separates(&dims.len())),
                is_logged: false,
                copies: 1,
                start: 0,
            }
        };
        scatters.chunk_by(|a, b| a.slot == b.slot).map(table).collect()
    }

    /// The bytes of the copies' memory that copy number `copy` has. It is not the first.
    pub fn copy(&self, copy: usize) -> Range<usize> {
        let start = self.start + (copy - 1) * self.reach.len().next_multiple_of(CACHE_LINE);
        start..start + self.reach.len()
    }

    /// Whether tasks that cut the sides into `parts` need their own copies.
    pub fn is_copied(&self, parts: [usize; 2]) -> bool {
        !self.is_logged
            && parts.iter().zip(self.separates).any(|(&parts, separates)| parts > 1 && !separates)
    }
}

/// What a task logs in one round: for each of some tiles, the buffers that logged scatters read.
pub(super) struct Log {
    /// Each with its span, the bytes in a lane, and its place within a tile's entry.
    buffers: Vec<(usize, Span, usize, Place)>,
    /// The bytes in a tile's entry.
    pub entry: usize,
    pub tiles: usize,
}

impl Log {
    /// About how many bytes it has. All the tasks' logs together stay in the second-level caches.
    const BYTES: usize = 48 << 10;
    pub const MAX_TASKS: usize = 32;

    pub fn new<'a>(
        scatters: impl Iterator<Item = &'a Indexed>,
        all: &[Buffer],
        sides: &[Side; 3],
    ) -> Self {
        let read =
            |x: &'a Indexed| x.access.fields.iter().map(|x| x.buffer).chain([x.index.buffer]);
        let (mut buffers, mut entry) = (Vec::new(), 0);
        for buffer in scatters.flat_map(read).collect::<BTreeSet<_>>() {
            let (span, size) = (all[buffer].span, lane_size(all[buffer].kind));
            let [width, lines] = span.sides().map(|side| sides[side].capacity());
            buffers.push((
                buffer,
                span,
                size,
                Place { address: entry, pitch: (width * size) as isize },
            ));
            entry += (width * size * lines).next_multiple_of(CACHE_LINE);
        }
        Self { buffers, entry, tiles: (Self::BYTES / entry).max(1) }
    }

    /// # Safety
    /// The places hold the tile, and `entry` is the address of an entry that is this task's.
    pub unsafe fn write(&self, entry: usize, tile: &Tile<'_>, places: &[Place]) {
        for &(buffer, span, size, to) in &self.buffers {
            let [width, lines] = tile.extent(span);
            for line in 0..lines {
                // SAFETY: passed on to the caller.
                unsafe {
                    copy_lanes(places[buffer].line(line), entry + to.line(line), width * size)
                };
            }
        }
    }

    /// Points the places at the entry at the address `entry`.
    pub fn read(&self, entry: usize, places: &mut [Place]) {
        for &(buffer, _, _, at) in &self.buffers {
            places[buffer] = Place { address: entry + at.address, ..at };
        }
    }
}
