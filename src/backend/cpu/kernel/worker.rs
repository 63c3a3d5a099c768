//! Walks a task's tiles: loads each, takes it through the steps, and stores it.

use super::indexed;
use super::job::Job;
use super::launch::{Launch, Step};
use super::reduce::running_sums;
use super::scatter::Scattered;
use super::tiling::{POINT, Place, Span, Tile};
use crate::backend::cpu::memory::slice_mut;
use crate::scalar::program::Kind;

/// One group of tasks in progress.
pub(super) struct Worker<'a> {
    job: &'a Job<'a>,
    launch: &'a Launch,
    task: usize,
    /// Which part of the lanes and of the lines it has.
    part: [usize; 2],
    scratch: usize,
    /// Those of the buffers, and then those of the tiles that are fetched ahead.
    places: &'a mut [Place],
    tile: Tile<'a>,
    /// The numbers of the tile that the buffers hold, on the outer and the inner side.
    held: Option<[usize; 2]>,
    /// One bit for each step whose compiled loop has given up in this task. Distant steps share a bit.
    gave_up: u64,
}

impl<'a> Worker<'a> {
    /// # Safety
    /// As for `Executable::run`, and `scratch` holds the launch's scratch.
    #[inline]
    pub unsafe fn new(job: &'a Job<'a>, scratch: usize) -> Self {
        let launch = job.launch;
        // SAFETY: the places come first in the scratch.
        let places = unsafe { slice_mut(scratch, launch.buffers.len() + launch.fetches.len()) };
        for (place, own) in places.iter_mut().zip(&launch.buffers) {
            *place = Place { address: scratch + own.address, ..*own };
        }
        for number in &launch.numbers {
            // SAFETY: the frame holds the number, and its place is its own buffer.
            unsafe { number.load(job.frame, places[number.buffer].address) };
        }
        let tile = Tile::new(&launch.sides);
        Self { job, launch, task: 0, part: [0; 2], scratch, places, tile, held: None, gave_up: 0 }
    }

    /// # Safety
    /// The task has had its earlier rounds, and nothing else runs it.
    pub unsafe fn run(&mut self, task: usize, round: usize) {
        (self.task, self.part, self.gave_up) = (task, self.launch.part(task), 0);
        let (launch, Job { copies, logs, .. }) = (self.launch, self.job);
        let (outer, inner, tiles) = (launch.outer, 1 - launch.outer, launch.tiles(self.task));
        let [majors, minors] = &tiles;
        // SAFETY: the tiles, the records, the copies and the log are this task's.
        unsafe {
            let is_own = |x: &&Scattered| round == 0 && task > 0 && x.copies > 1 && !x.is_logged;
            for copy in launch.tables.iter().filter(is_own).map(|table| table.copy(task)) {
                slice_mut::<u8>(copies + copy.start, copy.len()).fill(0);
            }
            self.open(POINT, round == 0);
            for (number, [major, minor]) in launch.round(tiles.clone(), round).enumerate() {
                let (held, mut moved) = (self.held.replace([major, minor]), Span::Neither);
                for (side, tile, was) in [
                    (outer, major, held.map_or(0, |x| x[0])),
                    (inner, minor, held.map_or(0, |x| x[1])),
                ] {
                    if tile != was {
                        self.tile.seek(side, tile);
                        moved = moved.with(Span::of(side));
                    }
                }
                if number == 0 || minor == minors.start {
                    self.open(outer, minor == minors.start);
                }
                if number == 0 || minors.len() > 1 {
                    self.open(inner, major == majors.start);
                }
                self.compute(held.map(|_| moved));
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
                let base = self.job.base(*table, scatter, self.task);
                scatter.scatter(base, tile, places, None);
            }
        }
    }
}
