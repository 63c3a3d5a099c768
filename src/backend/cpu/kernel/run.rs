//! Runs a kernel: tasks walk their tiles, and what they have accumulated is combined in order.

use std::ops::Range;

use parking_lot::Mutex;

use super::indexed::{self, add_table};
use super::launch::{Fold, Launch, Step};
use super::reduce::{self, ACCUMULATOR, running_sums, wide};
use super::scatter::{Log, Scattered};
use super::tiling::{LANES, LINES, POINT, Place, Span, Tile};
use super::transfer::Field;
use crate::backend::cpu::memory::{CACHE_LINE, slice, slice_mut, with_scratch};
use crate::backend::cpu::{CPU, threads};
use crate::backend::interface::{Fault, Frame};
use crate::error::Result;
use crate::plan::Check;
use crate::scalar::program::Kind;

/// An index that was out of range.
struct BadIndex {
    /// The number of its source, and its position in the domain. The least is reported.
    rank: (usize, isize),
    check: Check,
    index: i64,
}

/// One run of a launch.
struct Job<'a> {
    launch: &'a Launch,
    frame: Frame<'a>,
    /// For each side, the accumulators that no task can finish alone: one *record* for each part
    /// of the other sides.
    records: [Place; 3],
    /// The private copies of the tables, for each task but the first.
    copies: Place,
    /// Each task's log. On one thread there are none, and terms are added at once in the same order.
    logs: Place,
    fault: Mutex<Option<BadIndex>>,
}

impl Launch {
    fn tasks(&self) -> usize {
        self.parts[LANES] * self.parts[LINES]
    }

    /// Which part of the lanes and of the lines a task has.
    #[inline]
    fn part(&self, task: usize) -> [usize; 2] {
        let across = self.parts[LANES];
        if across == 1 { [0, task] } else { [task % across, task / across] }
    }

    /// A task's tiles along the outer side, and along the inner one.
    #[inline]
    fn tiles(&self, task: usize) -> [Range<usize>; 2] {
        [self.outer, 1 - self.outer].map(|side| match (self.sides[side].tiles, self.parts[side]) {
            (tiles, 1) => 0..tiles,
            (tiles, parts) => threads::share(tiles, parts, self.part(task)[side]),
        })
    }

    /// The tiles that a task has in one round, in order: their numbers on the outer and inner side.
    #[inline]
    fn round(
        &self,
        [outer, inner]: [Range<usize>; 2],
        round: usize,
    ) -> impl Iterator<Item = [usize; 2]> {
        let (mut next, mut len) = ([outer.start, inner.start], usize::MAX);
        if let Some(Log { tiles, .. }) = self.log {
            let done = round * tiles;
            (next, len) =
                ([outer.start + done / inner.len(), inner.start + done % inner.len()], tiles);
        }
        let tiles = std::iter::from_fn(move || {
            let [major, minor] = next;
            next =
                if minor + 1 < inner.end { [major, minor + 1] } else { [major + 1, inner.start] };
            (major < outer.end).then_some([major, minor])
        });
        tiles.take(len)
    }

    /// How many records the folds that keep `side` have. With none, tasks finish them.
    fn record_count(&self, side: usize) -> usize {
        let count = if side == POINT { self.tasks() } else { self.parts[1 - side] };
        let is_local = count == 1
            && self.log.is_none()
            && (side != 1 - self.outer || self.sides[side].tiles == 1);
        if is_local || self.folds[side].is_empty() { 0 } else { count }
    }

    /// Each table that tasks have copies of, and its offset among one task's copies.
    fn copied_tables(&self) -> impl Iterator<Item = (usize, &Scattered, Range<usize>)> {
        let shared = self.tables.iter().enumerate().filter(|(_, x)| x.is_copied(self.parts));
        shared.scan(0, |end, (number, table)| {
            let start = *end;
            *end += table.reach.len().next_multiple_of(CACHE_LINE);
            Some((number, table, start..*end))
        })
    }

    /// # Safety
    /// As for `Executable::run`.
    pub unsafe fn run(&self, frame: Frame<'_>) -> Result<(), Fault> {
        let mut bytes = 0;
        let mut reserve = |count: usize, each: usize| {
            let (address, pitch) = (bytes, each.next_multiple_of(CACHE_LINE));
            bytes += count * pitch;
            Place { address, pitch: pitch as isize }
        };
        let mut records = [Place::default(); 3];
        for side in (0..3).filter(|&side| self.record_count(side) > 0) {
            let each = self.folds[side].len() * self.sides[side].len() * ACCUMULATOR;
            records[side] = reserve(self.record_count(side), each);
        }
        let mut copies =
            reserve(self.tasks() - 1, self.copied_tables().last().map_or(0, |x| x.2.end));
        let log = self.log.as_ref().filter(|_| rayon::current_num_threads() > 1);
        let mut logs = reserve(self.tasks(), log.map_or(0, |log| log.tiles * log.entry));
        let memory = (bytes > 0).then(|| CPU.pool.allocate(bytes)).transpose()?;
        for place in records.iter_mut().chain([&mut copies, &mut logs]) {
            place.address += memory.as_ref().map_or(0, |memory| memory.address);
        }

        let job = Job { launch: self, frame, records, copies, logs, fault: Mutex::new(None) };
        // No task has more tiles than the first.
        let tiles =
            |log: &Log| self.tiles(0).iter().map(Range::len).product::<usize>().div_ceil(log.tiles);
        for round in 0..self.log.as_ref().map_or(1, tiles) {
            // SAFETY: the launch laid the scratch out, and the caller vouches for the frame.
            let work = |task| {
                with_scratch(self.scratch[1], |scratch| unsafe {
                    Worker::new(&job, task, scratch).run(round)
                })
            };
            match log {
                None if self.log.is_some() => (0..self.tasks()).try_for_each(work)?,
                _ => threads::for_each(self.tasks(), work)?,
            }
            if let Some(log) = log {
                // SAFETY: every task has written its log, and has ended.
                unsafe { job.replay(log, round) }?;
            }
        }
        if bytes > 0 {
            // SAFETY: every task has filled its records and its copies, and has ended.
            unsafe { job.merge() }?;
        }
        match job.fault.into_inner() {
            Some(BadIndex { check, index, .. }) => Err(Fault::checked(&check, index)),
            None => Ok(()),
        }
    }
}

impl Job<'_> {
    /// The accumulators of fold number `fold` from position `first` of `side` on, in each record.
    fn accumulators(&self, side: usize, fold: usize, first: usize) -> Place {
        let offset = (fold * self.launch.sides[side].len() + first) * ACCUMULATOR;
        Place { address: self.records[side].address + offset, ..self.records[side] }
    }

    /// Adds a round's logged terms. An element takes its own in the same order, whoever owns it.
    unsafe fn replay(&self, log: &Log, round: usize) -> Result<()> {
        let launch = self.launch;
        let owners = rayon::current_num_threads().min(launch.tasks());
        threads::for_each(owners, |owner| {
            let (mut tile, mut places) = (Tile::new(&launch.sides), launch.buffers.clone());
            for task in 0..launch.tasks() {
                for (number, [major, minor]) in launch.round(launch.tiles(task), round).enumerate()
                {
                    tile.seek(launch.outer, major);
                    tile.seek(1 - launch.outer, minor);
                    log.read(self.logs.line(task) + number * log.entry, &mut places);
                    for (table, scatter) in &launch.scatters {
                        if let Scattered { is_logged: true, indices: Some(len), .. } =
                            launch.tables[*table]
                        {
                            let own = threads::share(len, owners, owner);
                            // SAFETY: the entry holds the tile, and no other index has these elements.
                            unsafe {
                                scatter.scatter(
                                    scatter.access.base(self.frame),
                                    &tile,
                                    &places,
                                    Some(&own),
                                )
                            };
                        }
                    }
                }
            }
            Ok(())
        })
    }

    /// Combines the records and the copies, each in the order of the tasks.
    unsafe fn merge(&self) -> Result<()> {
        let launch = self.launch;
        for side in (0..3).filter(|&side| launch.record_count(side) > 0) {
            let (folds, records) = (&launch.folds[side], launch.record_count(side));
            let (tiles, cycles) =
                (launch.sides[side].tiles, records * self.records[side].pitch as usize / 8);
            threads::for_ranges(folds.len() * tiles, cycles, |items| {
                let mut tile = Tile::new(&launch.sides);
                for item in items {
                    tile.seek(side, item % tiles);
                    let (fold, cut) = (&folds[item / tiles], &tile.cuts[side]);
                    let first = self.accumulators(side, item / tiles, cut.first);
                    let others = Place { address: first.line(1), ..first };
                    let reducer = reduce::select(wide(fold.kind), fold.reduction);
                    // SAFETY: these accumulators and their elements are this item's alone.
                    unsafe {
                        reducer.down(first.address, others, [cut.len, records - 1]);
                        fold.finish(self.frame, &tile, first.address);
                    }
                }
                Result::<()>::Ok(())
            })?;
        }
        for (_, table, own) in launch.copied_tables() {
            /// The bytes of a table that take all their copies before the next ones do.
            const STRIP: usize = 8 << 10;
            let (bytes, copies) = (table.reach.len(), launch.tasks() - 1);
            let to = self.frame.address(table.slot) + table.reach.start;
            threads::for_ranges(bytes.div_ceil(STRIP), copies * bytes / 8, |strips| {
                for (strip, copy) in strips.flat_map(|x| (0..copies).map(move |copy| (x, copy))) {
                    let range = strip * STRIP..bytes.min((strip + 1) * STRIP);
                    // SAFETY: the strip is this item's alone, in the table and in each copy.
                    unsafe { add_table(table.kind, self.copies.line(copy) + own.start, to, range) };
                }
                Result::<()>::Ok(())
            })?;
        }
        Ok(())
    }
}

impl Fold {
    unsafe fn clear(&self, accumulators: usize, len: usize) {
        // SAFETY: passed on to the caller.
        unsafe { reduce::select(self.kind, self.reduction).clear(accumulators, len) };
    }

    /// Writes a tile's accumulators to their elements, and leaves them spoilt.
    unsafe fn finish(&self, frame: Frame<'_>, tile: &Tile<'_>, accumulators: usize) {
        let len = tile.extent(self.access.span)[0];
        let place = Place { address: accumulators, pitch: 0 };
        // SAFETY: passed on to the caller.
        unsafe {
            if self.kind == self.access.kind {
                reduce::select(self.kind, self.reduction).narrow(accumulators, accumulators, len);
            } else {
                let counts = slice_mut::<i64>(accumulators, len);
                counts.iter_mut().for_each(|bits| *bits = f64::from_bits(*bits as u64) as i64);
            }
            self.access.store(frame, tile, &[Field { offset: 0, buffer: 0 }], &[place]);
        }
    }
}

/// One task in progress.
struct Worker<'a> {
    job: &'a Job<'a>,
    launch: &'a Launch,
    task: usize,
    /// Which part of the lanes and of the lines it has.
    part: [usize; 2],
    scratch: usize,
    /// Those of the buffers, and then those of the tiles that are fetched ahead.
    places: &'a mut [Place],
    tile: Tile<'a>,
    /// One bit for each step whose compiled loop has given up. Distant steps share a bit.
    gave_up: u64,
}

impl<'a> Worker<'a> {
    #[inline]
    unsafe fn new(job: &'a Job<'a>, task: usize, scratch: usize) -> Self {
        let launch = job.launch;
        // SAFETY: the places come first in the scratch.
        let places = unsafe { slice_mut(scratch, launch.buffers.len() + launch.fetches.len()) };
        for (place, own) in places.iter_mut().zip(&launch.buffers) {
            *place = Place { address: scratch + own.address, ..*own };
        }
        let part = launch.part(task);
        Self {
            job,
            launch,
            task,
            part,
            scratch,
            places,
            tile: Tile::new(&launch.sides),
            gave_up: 0,
        }
    }

    unsafe fn run(&mut self, round: usize) {
        let (launch, Job { copies, logs, .. }) = (self.launch, self.job);
        let (outer, inner, tiles) = (launch.outer, 1 - launch.outer, launch.tiles(self.task));
        let [majors, minors] = &tiles;
        // SAFETY: the tiles, the records, the copies and the log are this task's.
        unsafe {
            if round == 0 && self.task > 0 && copies.pitch > 0 {
                slice_mut::<u8>(copies.line(self.task - 1), copies.pitch as usize).fill(0);
            }
            for number in &launch.numbers {
                number.load(self.job.frame, self.places[number.buffer].address);
            }
            self.open(POINT, round == 0);
            for (number, [major, minor]) in launch.round(tiles.clone(), round).enumerate() {
                let mut moved = Span::Neither;
                if number == 0 || minor == minors.start {
                    self.tile.seek(outer, major);
                    self.open(outer, minor == minors.start);
                    moved = Span::of(outer);
                }
                if number == 0 || minors.len() > 1 {
                    self.tile.seek(inner, minor);
                    self.open(inner, major == majors.start);
                    moved = moved.with(Span::of(inner));
                }
                self.compute((number > 0).then_some(moved));
                if let Some(log) = launch.log.as_ref().filter(|_| logs.pitch > 0) {
                    log.write(logs.line(self.task) + number * log.entry, &self.tile, self.places);
                }
                if minor + 1 == minors.end {
                    self.close(outer);
                }
            }
            self.close(inner);
            self.close(POINT);
        }
    }

    /// Finds the accumulators that keep the tile's part of `side`, and empties them if `is_new`.
    #[inline]
    unsafe fn open(&mut self, side: usize, is_new: bool) {
        let cut = &self.tile.cuts[side];
        for (number, fold) in self.launch.folds[side].iter().enumerate() {
            let place = &mut self.places[fold.access.fields[0].buffer];
            if self.job.records[side].pitch > 0 {
                let record = if side == POINT { self.task } else { self.part[1 - side] };
                place.address = self.job.accumulators(side, number, cut.first).line(record);
            }
            if is_new {
                // SAFETY: the buffer, or the record, has an accumulator for each position.
                unsafe { fold.clear(place.address, cut.len) };
            }
        }
    }

    /// Finishes the folds that keep `side`, unless they have records.
    #[inline]
    unsafe fn close(&mut self, side: usize) {
        for fold in self.launch.folds[side].iter().filter(|_| self.job.records[side].pitch == 0) {
            let accumulators = self.places[fold.access.fields[0].buffer].address;
            // SAFETY: no other task has these elements.
            unsafe { fold.finish(self.job.frame, &self.tile, accumulators) };
        }
    }

    /// Loads, computes and stores the tile. What varies along no side that `moved` is as it was.
    /// For a first tile, that is `None`.
    unsafe fn compute(&mut self, moved: Option<Span>) {
        let (launch, frame, tile, scratch) =
            (self.launch, self.job.frame, &self.tile, self.scratch);
        let places = &mut *self.places;
        let is_stale = |span: Span| moved.is_none_or(|moved| span as u8 & moved as u8 != 0);
        let own = |buffer: usize| Place {
            address: scratch + launch.buffers[buffer].address,
            ..launch.buffers[buffer]
        };
        // SAFETY: each place is a buffer or a tile of an operand, and an input that is overwritten
        // is copied. Each step comes after those that fill its operands.
        unsafe {
            for load in launch.loads.iter().filter(|load| is_stale(load.span)) {
                load.load(frame, tile, places, own);
            }
            for store in launch.stores.iter().filter(|store| store.is_direct) {
                places[store.fields[0].buffer] = store.place(store.base(frame), tile);
            }
            for (number, &(operand, advance)) in launch.fetches.iter().enumerate() {
                let access = launch
                    .loads
                    .get(operand)
                    .unwrap_or_else(|| &launch.stores[operand - launch.loads.len()]);
                let base = access.base(frame).wrapping_add_signed(advance);
                places[launch.buffers.len() + number] = access.place(base, tile);
            }
            for (number, (span, step)) in
                launch.steps.iter().enumerate().filter(|x| is_stale(x.1.0))
            {
                let extent = tile.extent(*span);
                match *step {
                    Step::Pass(ref pass) => {
                        let mut gave_up = self.gave_up >> (number % 64) & 1 == 1;
                        pass.run(places, scratch + launch.scratch[0], extent, &mut gave_up);
                        self.gave_up |= u64::from(gave_up) << (number % 64);
                    }
                    Step::Check { source, check, from, to } => {
                        if !indexed::check(&check, [places[from], places[to]], extent) {
                            self.job.report(source, check, tile, *span, places[from]);
                        }
                    }
                    Step::Lookup(ref lookup) => {
                        lookup.look_up(lookup.access.base(frame), tile, places)
                    }
                    Step::Running { kind, is_along, reverse, from, to } => {
                        let sum = match kind {
                            Kind::F32 => running_sums::<f32>,
                            Kind::F64 => running_sums::<f64>,
                            _ => running_sums::<i64>,
                        };
                        sum([places[from], places[to]], extent, is_along, reverse);
                    }
                }
            }
            for store in launch.stores.iter().filter(|store| !store.is_direct) {
                store.store(frame, tile, &store.fields, places);
            }
            let is_added =
                |table: usize| !launch.tables[table].is_logged || self.job.logs.pitch == 0;
            for (table, scatter) in launch.scatters.iter().filter(|x| is_added(x.0)) {
                let copy = launch.copied_tables().find(|x| x.0 == *table && self.task > 0);
                let base = copy.map_or(scatter.access.base(frame), |(_, table, own)| {
                    let start = self.job.copies.line(self.task - 1) + own.start;
                    start.wrapping_add_signed(scatter.access.offset - table.reach.start as isize)
                });
                scatter.scatter(base, tile, places, None);
            }
        }
    }
}

impl Job<'_> {
    /// Notes the first of a tile's bad indices, unless an earlier one is known.
    #[cold]
    unsafe fn report(
        &self,
        source: usize,
        check: Check,
        tile: &Tile<'_>,
        span: Span,
        indices: Place,
    ) {
        let ([inner, outer], [width, lines]) = (span.sides(), tile.extent(span));
        let mut first = self.fault.lock();
        for line in 0..lines {
            // SAFETY: the place holds the tile.
            let indices = unsafe { slice::<i64>(indices.line(line), width) }.iter().enumerate();
            for (lane, &index) in indices.filter(|x| indexed::checked(&check, *x.1).is_none()) {
                let order = &self.launch.order;
                let rank =
                    (source, tile.offset(inner, lane, order) + tile.offset(outer, line, order));
                if first.as_ref().is_none_or(|first| rank < first.rank) {
                    *first = Some(BadIndex { rank, check, index });
                }
            }
        }
    }
}
