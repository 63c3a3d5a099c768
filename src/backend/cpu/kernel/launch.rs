//! Works out once how a kernel will run: its tiles, its tasks, and how it reaches each operand.

use super::access::{Access, Number, Target};
use super::bind::{Binder, Fold, demand, stage_cost};
use super::bytecode::lane_size;
use super::geometry::{Sides, partition};
use super::indexed::Indexed;
use super::native::{Budget, Native};
use super::pass::Pass;
use super::reduce::ACCUMULATOR;
use super::rewrite::rewrite;
use super::scatter::{Log, Scattered};
use super::schedule::{Buffer, Origin, Outline, Schedule, Work};
use super::stage::{Fetch, Input};
use super::tiling::{LANES, LINES, Place, Side, Span};
use crate::backend::cpu::memory::CACHE_LINE;
use crate::backend::cpu::threads;
use crate::plan::{Check, Kernel, Slot, Source, Table, View};
use crate::scalar::program::Kind;
use crate::shape::{Strides, count, row_major};

/// How far ahead a lone stage fetches.
const FETCHED_LANES: usize = 1024;

/// A kernel that is ready to run.
pub(in crate::backend::cpu) struct Launch {
    pub(super) sides: [Side; 3],
    /// How many parts tasks cut the lanes and the lines into.
    pub(super) parts: [usize; 2],
    /// About how long it takes on one thread.
    pub(super) cycles: usize,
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
    /// and how many bytes ahead. Their places follow those of the buffers.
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
        // A task has at least one tile, whose fixed cost should be a small part of it.
        let tasks =
            threads::task_count(1 << (cycles / (8 * binder.tile_cycles())).max(1).ilog2(), cycles);
        // What is prepared for each lane alone costs a task a quarter as much as an accumulator.
        let mut kept = binder.folds.each_ref().map(|folds| folds.len() * ACCUMULATOR);
        kept[LANES] += binder.prepared(Span::Lanes) * ACCUMULATOR / 4;
        let is_along_lines = |work: &Work| schedule.span(work) == Span::Lines;
        let shares_lines = !binder.folds[LANES].is_empty()
            || kept[LANES] > 0 && kept[LINES] > 0
            || schedule.work.iter().any(is_along_lines);
        sides.fit(kernel, binder.tile_bytes(), shares_lines, tasks);

        let Binder { numbers, loads, stores, scatters, folds, .. } = binder;
        let Sides { sides, row, .. } = sides;
        let mut tables = Scattered::all(kernel, &sides);
        let table = |x: &Indexed| tables.iter().position(|table| table.slot == x.slot());
        let scatters: Vec<_> =
            scatters.into_iter().map(|x| (table(&x).expect("it is listed"), x)).collect();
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
            cycles,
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
            let (lanes, lines) = (self.sides[LANES].capacity(), self.sides[LINES].capacity());
            // A lone stage works through its operands in order, so it need not look a tile ahead.
            let advance =
                match schedule.is_one_pass() && (access.is_direct || access.piece.is_some()) {
                    true if lines > 1 => {
                        access.walks[LINES].step * FETCHED_LANES.div_ceil(lanes).min(lines) as isize
                    }
                    true => (size * FETCHED_LANES.min(lanes)) as isize,
                    false => access.walks[side].advance(&self.sides[side]),
                };
            self.fetches.push((operand, advance));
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
