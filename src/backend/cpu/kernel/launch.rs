//! Works out once how a kernel will run: its tiles, its tasks, and how it reaches each operand.

use std::sync::Arc;

use super::access::{Access, Number, Piece, Target, bundle};
use super::geometry::{Sides, partition};
use super::indexed::Indexed;
use super::native::{Budget, Native};
use super::reduce::ACCUMULATOR;
use super::rewrite::{Notes, rewrite};
use super::scatter::{Log, Scattered};
use super::schedule::{Buffer, Origin, Outline, Schedule, Work};
use super::stage::{Emit, Fetch, Input, Pass, Stage};
use super::tape::lane_size;
use super::tiling::{LANES, LINES, Place, Side, Span, Walk};
use crate::backend::cpu::memory::CACHE_LINE;
use crate::backend::cpu::threads;
use crate::graph::Reduction;
use crate::plan::{Check, Kernel, Sink, SinkKind, Slot, Source, Table, View, cost};
use crate::scalar::program::Kind;
use crate::shape::{Strides, count, row_major};

/// A kernel that is ready to run.
pub(in crate::backend::cpu) struct Launch {
    pub(super) sides: [Side; 3],
    /// How many parts tasks cut the lanes and the lines into.
    pub(super) parts: [usize; 2],
    /// The side that a task's outer loop runs along.
    pub(super) outer: usize,
    pub(super) numbers: Vec<Number>,
    pub(super) loads: Vec<Access>,
    /// Each with the span of what it fills.
    pub(super) steps: Vec<(Span, Step)>,
    pub(super) stores: Vec<Access>,
    /// Each with the number of its table.
    pub(super) scatters: Vec<(usize, Indexed)>,
    pub(super) tables: Vec<Scattered>,
    pub(super) log: Option<Log>,
    /// By the side that they keep.
    pub(super) folds: [Vec<Fold>; 3],
    /// For each operand that is fetched ahead, its position among the loads and then the stores,
    /// and the bytes to its next tile. Their places follow those of the buffers.
    pub(super) fetches: Vec<(usize, isize)>,
    /// Each buffer's own memory, within a task's scratch.
    pub(super) buffers: Vec<Place>,
    /// Where the stages' own scratch starts, and where it ends.
    pub(super) scratch: [usize; 2],
    /// The strides that number the domain's positions.
    pub(super) order: Strides,
}

/// A part of the work on a tile, between its loads and its stores.
pub(super) enum Step {
    Pass(Pass),
    Check { source: usize, check: Check, from: usize, to: usize },
    Lookup(Indexed),
    Running { kind: Kind, is_along: bool, reverse: bool, from: usize, to: usize },
}

/// The reduction of one part of an output. Its one field's buffer has the accumulators.
pub(super) struct Fold {
    pub reduction: Reduction,
    /// That of its terms. Floats that are summed into an `I64` are a count.
    pub kind: Kind,
    pub access: Access,
}

/// The span over which a sink takes its output, and how. `row` is the side of the reduced axes.
fn demand(sink: &Sink, row: usize) -> (Span, Emit) {
    let emit = match sink.kind {
        SinkKind::Store | SinkKind::Scatter { .. } => Emit::Write,
        SinkKind::Reduce(reduction) => Emit::Fold(reduction, Span::of(1 - row)),
        SinkKind::Across(reduction) => Emit::Fold(reduction, Span::of(row)),
        SinkKind::Total(reduction) => Emit::Fold(reduction, Span::Neither),
    };
    (if sink.per_row { Span::of(1 - row) } else { Span::Both }, emit)
}

impl Launch {
    pub fn new(kernel: &Kernel, slots: &[Slot], budget: &Budget) -> Self {
        let mut sides = Sides::new(kernel);
        let is_compiled = budget.allows(kernel);
        let (rewritten, notes) = is_compiled.then(|| rewrite(kernel, &sides)).flatten().unzip();
        let kernel = rewritten.as_ref().unwrap_or(kernel);
        let origin = |source: &Source| match source {
            Source::Number(_) => Origin::Number,
            Source::Array(view) if sides.span(&view.layout) == Span::Neither => Origin::Number,
            Source::Array(View { layout, .. }) | Source::Index(layout) | Source::Inside(layout) => {
                Origin::Loaded(sides.span(layout))
            }
            Source::Checked(_) => Origin::Checked,
            Source::Lookup(table) => Origin::Lookup(sides.span(&table.view.layout)),
            Source::Row(reduction) => Origin::Row(*reduction, Span::of(1 - sides.row)),
            Source::Running { .. } => Origin::Running,
        };
        let schedule = Schedule::cached(Outline {
            program: kernel.program.clone(),
            sources: kernel.sources.iter().map(origin).collect(),
            sinks: kernel.sinks.iter().map(|sink| demand(sink, sides.row)).collect(),
            is_compiled,
        });
        let mut binder = Binder::new(kernel, &notes.unwrap_or_default(), &schedule, &sides, slots);
        binder.copy_overwritten(slots);

        let cycles = binder.cycles(&sides.sides);
        let tasks = threads::task_count(usize::MAX, cycles);
        let stages = || schedule.work.iter().filter_map(Work::stage);
        let is_partial = |span| matches!(span, Span::Lanes | Span::Lines);
        let shares_lines = schedule.buffers.iter().any(|buffer| is_partial(buffer.span));
        sides.fit(kernel, binder.buffered_bytes(), shares_lines, tasks);

        let Binder { numbers, loads, stores, scatters, folds, .. } = binder;
        let Sides { sides, row, .. } = sides;
        let mut tables = Scattered::all(kernel, &sides);
        let table = |x: &Indexed| tables.iter().position(|table| table.slot == x.slot());
        let scatters: Vec<_> =
            scatters.into_iter().map(|x| (table(&x).expect("it is listed"), x)).collect();
        // What is computed for each lane alone costs a task about as much as an accumulator.
        let is_hoisted = |stage: &&Arc<Stage>| stage.span == Span::Lanes;
        let hoisted: usize = stages().filter(is_hoisted).map(|stage| stage.outputs.len()).sum();
        let mut kept = folds.each_ref().map(|folds| folds.len() * ACCUMULATOR);
        kept[LANES] += hoisted * ACCUMULATOR;
        let outer = match kept {
            [0, ..] => LINES,
            [_, 0, _] => LANES,
            _ if folds[LANES].is_empty() || sides[LINES].len() >= sides[LANES].len() => LINES,
            _ => LANES,
        };
        let parts = partition(&sides, kept, &mut tables, tasks, cycles);
        let logged = || scatters.iter().filter(|x| tables[x.0].is_logged).map(|x| &x.1);
        let log = logged().next().map(|_| Log::new(logged(), &schedule.buffers, &sides));
        let mut launch = Self {
            parts,
            log,
            outer,
            sides,
            numbers,
            loads,
            steps: Vec::with_capacity(schedule.work.len()),
            stores,
            scatters,
            tables,
            folds,
            fetches: Vec::new(),
            buffers: Vec::new(),
            scratch: [0; 2],
            order: row_major(&kernel.dims),
        };
        launch.add_steps(kernel, &schedule, row);
        launch.allocate(&schedule.buffers);
        launch
    }

    /// Chooses the operands to fetch ahead, and shares them among the stages by their costs.
    ///
    /// That pays if they are too large for a core's own caches, and there is enough arithmetic to
    /// hide it behind.
    fn share_fetches(&mut self, kernel: &Kernel, schedule: &Schedule) -> Vec<Vec<Fetch>> {
        let weight = |work: &Work| {
            let stage = work.stage().filter(|x| x.span == Span::Both && x.precision.is_some());
            stage.map_or(0, |stage| stage_cost(stage))
        };
        let mut weights: Vec<usize> = schedule.work.iter().map(weight).collect();
        let (mut shares, total) = (vec![vec![]; weights.len()], weights.iter().sum::<usize>());
        if count(&kernel.dims) < 1 << 17 || total < 16 {
            return shares;
        }
        let inner = 1 - self.outer;
        let side = if self.sides[inner].tiles > 1 { inner } else { self.outer };
        let is_dense = |access: &Access| {
            let dense = access.fields.len() * access.kind.dtype().size();
            matches!(access.target, Target::Slot(_))
                && access.span == Span::Both
                && access.walks[LANES].step == dense as isize
                && access.walks.iter().all(|walk| walk.is_even)
        };
        let mut operands: Vec<(usize, &Access)> = Vec::new();
        for (operand, access) in self.loads.iter().chain(&self.stores).enumerate() {
            // One of a stencil's reads fetches for its neighbours.
            let is_near = |(_, other): &(usize, &Access)| {
                let apart = access.offset.abs_diff(other.offset) + CACHE_LINE;
                let apart =
                    apart.checked_rem(access.walks[LINES].step.unsigned_abs()).unwrap_or(apart);
                access.target == other.target && (access.has_edges() || apart <= 2 * CACHE_LINE)
            };
            if is_dense(access) && !operands.iter().any(is_near) {
                operands.push((operand, access));
            }
        }
        let bytes: usize = operands.iter().map(|x| x.1.walks[LANES].step as usize).sum();
        for (operand, access) in operands {
            let size = access.walks[LANES].step as usize;
            let idlest =
                (0..weights.len()).rev().max_by_key(|&at| weights[at]).expect("one has cost");
            weights[idlest] = weights[idlest].saturating_sub(total * size / bytes).max(1);
            shares[idlest].push(Fetch { place: schedule.buffers.len() + self.fetches.len(), size });
            self.fetches.push((operand, access.walks[side].advance(&self.sides[side])));
        }
        shares
    }

    fn add_steps(&mut self, kernel: &Kernel, schedule: &Schedule, row: usize) {
        let shares = self.share_fetches(kernel, schedule);
        for (work, fetches) in schedule.work.iter().zip(shares) {
            let &Work::Derive { source, part, from, to } = work else {
                let stage = work.stage().expect("there is no other work");
                let [lanes, lines] = stage.span.sides().map(|side| &self.sides[side]);
                let is_worthwhile = lanes.len() * lines.len() >= 256;
                let native = is_worthwhile
                    .then(|| Native::cached(stage, lanes.capacity(), &fetches))
                    .flatten();
                let extent = [lanes.capacity(), lines.capacity()];
                let pass = Pass::new(stage.clone(), native, fetches, extent);
                self.steps.push((stage.span, Step::Pass(pass)));
                continue;
            };
            let Buffer { span, kind, .. } = schedule.buffers[to];
            let step = match &kernel.sources[source] {
                &Source::Checked(check) => Step::Check { source, check, from, to },
                &Source::Running { reverse } => {
                    Step::Running { kind, is_along: row == LANES, reverse, from, to }
                }
                Source::Lookup(Table { view, stride }) => {
                    let dtype = kernel.program.inputs[source];
                    let lookup = Indexed {
                        access: Access::of_part(
                            &self.sides,
                            view,
                            [part, dtype.parts()],
                            (to, kind, span),
                        ),
                        index: Input::new(from, Kind::I64, schedule.buffers[from].span, span),
                        stride: stride * dtype.size() as isize,
                    };
                    // An earlier lookup at the same index can do this one too.
                    let absorbs = |(_, step): &mut (Span, Step)| {
                        if let Step::Lookup(earlier) = step {
                            earlier.absorb(&lookup)
                        } else {
                            false
                        }
                    };
                    if self.steps.iter_mut().any(absorbs) {
                        continue;
                    }
                    Step::Lookup(lookup)
                }
                _ => unreachable!("no other source is work of its own"),
            };
            self.steps.push((span, step));
        }
    }

    /// Lays out a task's scratch: the places, the buffers, and what the stages need.
    fn allocate(&mut self, buffers: &[Buffer]) {
        let mut is_needed = vec![true; buffers.len()];
        for access in self.loads.iter().chain(&self.stores) {
            is_needed[access.fields[0].buffer] &= !access.is_direct || access.has_edges();
        }
        let places = buffers.len() + self.fetches.len();
        let mut end = (places * size_of::<Place>()).next_multiple_of(CACHE_LINE);
        for (buffer, is_needed) in buffers.iter().zip(is_needed) {
            let [width, lines] = buffer.span.sides().map(|side| self.sides[side].capacity());
            let pitch = (width * lane_size(buffer.kind)).next_multiple_of(CACHE_LINE);
            self.buffers.push(Place { address: end, pitch: pitch as isize });
            // The extra line keeps buffers from lying a power of two apart.
            end += if is_needed { (pitch * lines) | CACHE_LINE } else { 0 };
        }
        let bytes = |(_, step): &(Span, Step)| match step {
            Step::Pass(pass) => pass.scratch_bytes(),
            _ => 0,
        };
        self.scratch = [end, end + self.steps.iter().map(bytes).max().unwrap_or(0)];
    }
}

/// Of one position, in additions on 32 bits.
fn stage_cost(stage: &Stage) -> usize {
    let arithmetic = stage.program.instructions.iter().map(|&x| cost::CPU.cost(x)).sum::<usize>();
    arithmetic + stage.inputs.len() + stage.outputs.len()
}

/// Ties a schedule's buffers to a kernel's operands.
struct Binder<'a> {
    schedule: &'a Schedule,
    numbers: Vec<Number>,
    loads: Vec<Access>,
    stores: Vec<Access>,
    scatters: Vec<Indexed>,
    folds: [Vec<Fold>; 3],
}

impl<'a> Binder<'a> {
    fn new(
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
    fn copy_overwritten(&mut self, slots: &[Slot]) {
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

    /// The bytes of buffers that a position takes, in a tile that meets no rare edge.
    fn buffered_bytes(&self) -> usize {
        let size =
            |buffer: &Buffer| if buffer.span == Span::Both { lane_size(buffer.kind) } else { 0 };
        let in_place =
            self.loads.iter().chain(&self.stores).filter(|x| x.is_direct || x.piece.is_some());
        let saved: usize = in_place.map(|x| size(&self.schedule.buffers[x.fields[0].buffer])).sum();
        self.schedule.buffers.iter().map(size).sum::<usize>() - saved
    }

    /// About how many cycles the kernel takes.
    fn cycles(&self, sides: &[Side; 3]) -> usize {
        /// Costs are in additions, this many of which take a cycle.
        const RATE: usize = 8;
        let positions =
            |span: Span| span.sides().map(|side| sides[side].len()).iter().product::<usize>();
        let work = self.schedule.work.iter().map(|work| match *work {
            Work::Stage(ref stage) => (stage.span, stage_cost(stage)),
            Work::Derive { to, .. } => (self.schedule.buffers[to].span, RATE),
        });
        let moves = self.loads.iter().chain(&self.stores).map(|x| (x.span, 2 * x.fields.len()));
        let scatters =
            self.scatters.iter().map(|x| (x.access.span, 2 * RATE * x.access.fields.len()));
        let costs = work.chain(moves).chain(scatters);
        costs.fold(0, |sum, (span, cost)| positions(span).saturating_mul(cost).saturating_add(sum))
            / RATE
    }
}
