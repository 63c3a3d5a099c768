//! Ties a schedule's buffers to a kernel's operands, and estimates what the whole will cost.

use super::access::{Access, Number, Piece, Target, bundle};
use super::bytecode::lane_size;
use super::geometry::Sides;
use super::indexed::Indexed;
use super::rewrite::Notes;
use super::schedule::{Buffer, Schedule, Work};
use super::stage::{Emit, Input, Stage};
use super::tiling::{LANES, LINES, Side, Span, Walk};
use crate::graph::Reduction;
use crate::plan::{Kernel, Sink, SinkKind, Slot, Source, cost};
use crate::scalar::program::Kind;

/// The reduction of one part of an output. Its one field's buffer has the accumulators.
pub(super) struct Fold {
    pub reduction: Reduction,
    /// That of its terms. Floats that are summed into an `I64` are a count.
    pub kind: Kind,
    pub access: Access,
}

/// The span over which a sink takes its output, and how. `row` is the side of the reduced axes.
pub(super) fn demand(sink: &Sink, row: usize) -> (Span, Emit) {
    let emit = match sink.kind {
        SinkKind::Store | SinkKind::Scatter { .. } => Emit::Write,
        SinkKind::Reduce(reduction) => Emit::Fold(reduction, Span::of(1 - row)),
        SinkKind::Across(reduction) => Emit::Fold(reduction, Span::of(row)),
        SinkKind::Total(reduction) => Emit::Fold(reduction, Span::Neither),
    };
    (if sink.per_row { Span::of(1 - row) } else { Span::Both }, emit)
}

/// Of one position, in additions on 32 bits.
pub(super) fn stage_cost(stage: &Stage) -> usize {
    let arithmetic = stage.program.instructions.iter().map(|&x| cost::CPU.cost(x)).sum::<usize>();
    arithmetic + stage.inputs.len() + stage.outputs.len()
}

/// The ways in which a launch reaches its operands.
pub(super) struct Binder<'a> {
    schedule: &'a Schedule,
    pub numbers: Vec<Number>,
    pub loads: Vec<Access>,
    pub stores: Vec<Access>,
    pub scatters: Vec<Indexed>,
    pub folds: [Vec<Fold>; 3],
}

impl<'a> Binder<'a> {
    pub fn new(
        kernel: &Kernel,
        notes: &Notes,
        schedule: &'a Schedule,
        Sides { sides, row, .. }: &Sides,
        slots: &[Slot],
    ) -> Self {
        let mut numbers = Vec::new();
        let (mut loads, mut stores) = (Vec::new(), Vec::<Access>::new());
        let (mut scatters, mut folds) = (Vec::<Indexed>::new(), [vec![], vec![], vec![]]);
        for &(source, part, buffer) in &schedule.loads {
            let Buffer { span, kind, .. } = schedule.buffers[buffer];
            let dtype = kernel.program.inputs[source];
            if let Some(slot) = kernel.sources[source].slot().filter(|_| span == Span::Neither) {
                let element = kernel.sources[source].layout().map_or(0, |x| x.offset as usize);
                let (offset, own) =
                    (element * dtype.size() + part * dtype.real().size(), Kind::of(dtype));
                numbers.push(Number { slot, offset, kind: own, is_narrowed: own != kind, buffer });
                continue;
            }
            let buffer = (buffer, kind, span);
            let access = match &kernel.sources[source] {
                Source::Array(view) => {
                    let piece = notes.pieces.get(&source).map(|plain| {
                        let walk =
                            |side: usize| Walk::new(&sides[side], plain, dtype.size() as isize);
                        Box::new(Piece {
                            walks: [LANES, LINES].map(walk),
                            bytes: slots[view.slot].bytes,
                        })
                    });
                    Access { piece, ..Access::of_part(sides, view, [part, dtype.parts()], buffer) }
                }
                Source::Index(layout) => Access::new(sides, Target::Index, (layout, 1), buffer),
                Source::Inside(layout) => Access::new(sides, Target::Inside, (layout, 1), buffer),
                _ => unreachable!("no other source is loaded"),
            };
            bundle(&mut loads, access);
        }
        let outputs = kernel.program.outputs.iter().zip(&schedule.outputs);
        for (number, (sink, (output, buffers))) in kernel.sinks.iter().zip(outputs).enumerate() {
            let (terms, parts) = (Kind::of(output.dtype), buffers.len());
            let kind = if notes.counts.contains(&number) { Kind::I64 } else { terms };
            for (part, &buffer) in buffers.iter().enumerate() {
                let Buffer { span, is_computed, .. } = schedule.buffers[buffer];
                let mut access =
                    Access::of_part(sides, &sink.view, [part, parts], (buffer, kind, span));
                match (sink.kind, demand(sink, *row).1) {
                    (_, Emit::Fold(reduction, kept)) => {
                        folds[kept.sides()[0]].push(Fold { reduction, kind: terms, access });
                    }
                    (SinkKind::Scatter { stride, index }, _) => {
                        let index = schedule.outputs[index][0];
                        let index =
                            Input::new(index, Kind::I64, schedule.buffers[index].span, span);
                        let stride = stride * output.dtype.size() as isize;
                        let scatter = Indexed { access, index, stride };
                        if !scatters.iter_mut().any(|earlier| earlier.absorb(&scatter)) {
                            scatters.push(scatter);
                        }
                    }
                    _ => {
                        // Only a stage's result can be written in place, and only to one place.
                        let is_taken = |x: &Access| x.is_direct && x.fields[0].buffer == buffer;
                        access.is_direct &= is_computed && !stores.iter().any(is_taken);
                        bundle(&mut stores, access);
                    }
                }
            }
        }
        Self { schedule, numbers, loads, stores, scatters, folds }
    }

    /// Has each input that an output overwrites copied before the work on a tile.
    pub fn copy_overwritten(&mut self, slots: &[Slot]) {
        let start = |access: &Access, offset: isize| match access.target {
            Target::Slot(slot) => {
                Some((slots[slot].base, slots[slot].offset as isize + access.offset + offset))
            }
            _ => None,
        };
        for load in self.loads.iter_mut().filter(|load| load.is_direct) {
            let own = start(load, 0);
            let covers = |x: &Access| x.fields.iter().any(|field| start(x, field.offset) == own);
            load.is_direct = !self.stores.iter().any(covers);
        }
    }

    /// The bytes for each position that are used more than once in a tile that meets no rare edge.
    pub fn tile_bytes(&self) -> usize {
        let size = |x: &Buffer| if x.span == Span::Both { lane_size(x.kind) } else { 0 };
        let is_passed =
            |x: &&Access| (x.is_direct || x.piece.is_some()) && self.schedule.is_one_pass();
        let passed = self.loads.iter().chain(&self.stores).filter(is_passed);
        let saved: usize = passed.map(|x| size(&self.schedule.buffers[x.fields[0].buffer])).sum();
        self.schedule.buffers.iter().map(size).sum::<usize>() - saved
    }

    /// How many values of this span are copied or computed.
    pub fn prepared(&self, span: Span) -> usize {
        let copied = self.loads.iter().filter(|x| x.span == span && !x.is_direct);
        let computed = self.schedule.work.iter().filter(|work| self.schedule.span(work) == span);
        let computed = computed.map(|work| work.stage().map_or(1, |stage| stage.outputs.len()));
        copied.map(|x| x.fields.len()).chain(computed).sum()
    }

    /// About how many cycles a tile takes whatever its size.
    pub fn tile_cycles(&self) -> usize {
        let arguments = |work: &Work| work.stage().map_or(0, |x| x.inputs.len() + x.outputs.len());
        let steps: usize = self.schedule.work.iter().map(|work| 100 + 10 * arguments(work)).sum();
        500 + steps + 30 * (self.loads.len() + self.stores.len())
    }

    /// About how many cycles the kernel takes.
    pub fn cycles(&self, sides: &[Side; 3]) -> usize {
        /// Costs are in additions, this many of which take a cycle.
        const RATE: usize = 8;
        let positions =
            |span: Span| span.sides().map(|side| sides[side].len()).iter().product::<usize>();
        let cost = |work: &Work| work.stage().map_or(RATE, |stage| stage_cost(stage));
        let work = self.schedule.work.iter().map(|work| (self.schedule.span(work), cost(work)));
        let moves = self.loads.iter().chain(&self.stores).map(|x| (x.span, 2 * x.fields.len()));
        let scatters =
            self.scatters.iter().map(|x| (x.access.span, 2 * RATE * x.access.fields.len()));
        let costs = work.chain(moves).chain(scatters);
        costs.fold(0, |sum, (span, cost)| positions(span).saturating_mul(cost).saturating_add(sum))
            / RATE
    }
}
