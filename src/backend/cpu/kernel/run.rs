//! Runs a kernel: shares its tasks among threads, and combines what they leave in a fixed order.

use std::ops::Range;

use parking_lot::Mutex;

use super::bind::Fold;
use super::indexed::{self, Indexed, add_table};
use super::launch::Launch;
use super::reduce::{self, ACCUMULATOR, wide};
use super::scatter::{Log, Scattered};
use super::tiling::{LANES, LINES, POINT, Place, Span, Tile};
use super::transfer::{Field, copy_lanes};
use super::worker::Worker;
use crate::backend::cpu::memory::{CACHE_LINE, slice, slice_mut, with_scratch};
use crate::backend::cpu::{CPU, threads};
use crate::backend::interface::{Fault, Frame};
use crate::error::Result;
use crate::plan::Check;

/// An index that was out of range.
struct BadIndex {
    /// The number of its source, and its position in the domain. The least is reported.
    rank: (usize, isize),
    check: Check,
    index: i64,
}

/// One run of a launch.
pub(super) struct Job<'a> {
    pub launch: &'a Launch,
    pub frame: Frame<'a>,
    /// For each side, the accumulators that no task can finish alone: one *record* for each part
    /// of the other sides.
    pub records: [Place; 3],
    /// The address of the tables' copies.
    pub copies: usize,
    /// Each task's log. Without them, terms are added at once in the same order.
    pub logs: Place,
    fault: Mutex<Option<BadIndex>>,
}

impl Launch {
    fn tasks(&self) -> usize {
        self.parts[LANES] * self.parts[LINES]
    }

    /// How many copies each logged table has, or 0 if there is none.
    fn logged_copies(&self) -> usize {
        self.tables.iter().find(|table| table.is_logged).map_or(0, |table| table.copies)
    }

    /// How many groups of neighbouring tasks to make. A group sets up once, and runs them in order.
    fn groups(&self) -> usize {
        /// The cycles of work beside which setting up costs nothing.
        const LONG: usize = 100_000;
        match if self.tasks() == 1 { 1 } else { threads::available() } {
            1 => 1,
            threads if threads == self.logged_copies() => threads,
            threads => self.tasks().min(threads * (self.cycles / threads / LONG).clamp(1, 8)),
        }
    }

    /// Which part of the lanes and of the lines a task has.
    #[inline]
    pub(super) fn part(&self, task: usize) -> [usize; 2] {
        let across = self.parts[LANES];
        if across == 1 { [0, task] } else { [task % across, task / across] }
    }

    /// A task's tiles along the outer side, and along the inner one.
    #[inline]
    pub(super) fn tiles(&self, task: usize) -> [Range<usize>; 2] {
        [self.outer, 1 - self.outer].map(|side| match (self.sides[side].tiles, self.parts[side]) {
            (tiles, 1) => 0..tiles,
            (tiles, parts) => threads::share(tiles, parts, self.part(task)[side]),
        })
    }

    /// The tiles that a task has in one round, in order: their numbers on the outer and inner side.
    #[inline]
    pub(super) fn round(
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
        let mut copies = reserve(1, self.tables.last().map_or(0, |x| x.copy(x.copies).start));
        let groups = self.groups();
        let log = self.log.as_ref().filter(|_| groups > self.logged_copies());
        let mut logs = reserve(self.tasks(), log.map_or(0, |log| log.tiles * log.entry));
        let memory = (bytes > 0).then(|| CPU.pool.allocate(bytes)).transpose()?;
        for place in records.iter_mut().chain([&mut copies, &mut logs]) {
            place.address += memory.as_ref().map_or(0, |memory| memory.address);
        }

        let copies = copies.address;
        for table in self.tables.iter().filter(|table| table.is_logged && table.copies > 1) {
            let copy = table.copy(1);
            threads::for_ranges(copy.len(), copy.len() / 8, |bytes| {
                // SAFETY: these bytes of the copy are this task's alone.
                unsafe { slice_mut::<u8>(copies + copy.start + bytes.start, bytes.len()) }.fill(0);
                Result::<()>::Ok(())
            })?;
        }
        let job = Job { launch: self, frame, records, copies, logs, fault: Mutex::new(None) };
        // No task has more tiles than the first.
        let tiles =
            |log: &Log| self.tiles(0).iter().map(Range::len).product::<usize>().div_ceil(log.tiles);
        for round in 0..self.log.as_ref().map_or(1, tiles) {
            let work = |group: usize| {
                with_scratch(self.scratch[1], |scratch| {
                    // SAFETY: the launch laid the scratch out, and the caller vouches for the frame.
                    let mut worker = unsafe { Worker::new(&job, scratch) };
                    for task in threads::share(self.tasks(), groups, group) {
                        // SAFETY: each task is in one group, and the rounds come in order.
                        unsafe { worker.run(task, round) };
                    }
                })
            };
            threads::for_each(groups, work)?;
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
    pub(super) fn accumulators(&self, side: usize, fold: usize, first: usize) -> Place {
        let offset = (fold * self.launch.sides[side].len() + first) * ACCUMULATOR;
        Place { address: self.records[side].address + offset, ..self.records[side] }
    }

    /// Where the access of a scatter into table number `table` starts, in the copy that `task` has.
    pub(super) fn base(&self, table: usize, scatter: &Indexed, task: usize) -> usize {
        let table = &self.launch.tables[table];
        match task * table.copies / self.launch.tasks() {
            0 => scatter.access.base(self.frame),
            copy => {
                let start = self.copies + table.copy(copy).start;
                start.wrapping_add_signed(scatter.access.offset - table.reach.start as isize)
            }
        }
    }

    /// Adds a round's logged terms. An element takes its own in the same order, whoever owns it.
    unsafe fn replay(&self, log: &Log, round: usize) -> Result<()> {
        let launch = self.launch;
        let owners = threads::available().min(launch.tasks());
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
                                    self.base(*table, scatter, task),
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
        for table in launch.tables.iter().filter(|table| table.copies > 1) {
            /// The bytes of a table that take all their copies before the next ones do.
            const STRIP: usize = 8 << 10;
            let (bytes, copies) = (table.reach.len(), table.copies);
            let to = self.frame.address(table.slot) + table.reach.start;
            threads::for_ranges(bytes.div_ceil(STRIP), copies * bytes / 8, |strips| {
                for (strip, copy) in strips.flat_map(|x| (1..copies).map(move |copy| (x, copy))) {
                    let range = strip * STRIP..bytes.min((strip + 1) * STRIP);
                    // SAFETY: the strip is this item's alone, in the table and in each copy.
                    unsafe {
                        add_table(table.kind, self.copies + table.copy(copy).start, to, range)
                    };
                }
                Result::<()>::Ok(())
            })?;
        }
        Ok(())
    }

    /// Notes the first of a tile's bad indices, unless an earlier one is known.
    #[cold]
    pub(super) unsafe fn report(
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

impl Fold {
    pub(super) unsafe fn clear(&self, accumulators: usize, len: usize) {
        // SAFETY: passed on to the caller.
        unsafe { reduce::select(self.kind, self.reduction).clear(accumulators, len) };
    }

    /// Writes a tile's accumulators to their elements, and leaves them spoilt.
    pub(super) unsafe fn finish(&self, frame: Frame<'_>, tile: &Tile<'_>, accumulators: usize) {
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
            match self.access.span {
                Span::Neither => copy_lanes(
                    accumulators,
                    self.access.base(frame),
                    self.access.kind.dtype().size(),
                ),
                _ => self.access.store(frame, tile, &[Field { offset: 0, buffer: 0 }], &[place]),
            }
        }
    }
}
