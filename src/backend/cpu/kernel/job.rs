//! What the tasks of one run share, and how their partial results are merged.

use parking_lot::Mutex;

use super::bind::Fold;
use super::indexed::{self, Indexed, add_table};
use super::launch::Launch;
use super::reduce::{self, ACCUMULATOR, wide};
use super::scatter::{Log, Scattered};
use super::tiling::{Place, Span, Tile};
use super::transfer::{Field, copy_lanes};
use crate::backend::cpu::memory::{slice, slice_mut};
use crate::backend::cpu::threads;
use crate::backend::interface::Frame;
use crate::error::Result;
use crate::plan::Check;

/// An index that was out of range.
pub(super) struct BadIndex {
    /// The number of its source, and its position in the domain. The least is reported.
    rank: (usize, isize),
    pub check: Check,
    pub index: i64,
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
    pub fault: Mutex<Option<BadIndex>>,
}

impl Job<'_> {
    /// The accumulators of fold number `fold` from position `first` of `side` on, in each record.
    pub fn accumulators(&self, side: usize, fold: usize, first: usize) -> Place {
        let offset = (fold * self.launch.sides[side].len() + first) * ACCUMULATOR;
        Place { address: self.records[side].address + offset, ..self.records[side] }
    }

    /// Where the access of a scatter into table number `table` starts, in the copy that `task` has.
    pub fn base(&self, table: usize, scatter: &Indexed, task: usize) -> usize {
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
    pub unsafe fn replay(&self, log: &Log, round: usize) -> Result<()> {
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
    pub unsafe fn merge(&self) -> Result<()> {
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
    pub unsafe fn report(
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
