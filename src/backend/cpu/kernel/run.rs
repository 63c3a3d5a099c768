//! Runs a kernel: tasks walk their tiles, and what they have accumulated is combined in order.

use smallvec::{SmallVec, smallvec};

use super::launch::{Fetch, Folds, Launch, Move, Stream};
use super::native::Native;
use super::routine::BLOCK;
use super::tiling::Cursor;
use super::transfer::pad;
use crate::backend::cpu::memory::{CACHE_LINE, slice_mut, with_scratch};
use crate::backend::cpu::{CPU, threads};
use crate::backend::interface::Frame;
use crate::error::Result;

impl Launch {
    /// # Safety
    /// As for `Executable::run`.
    pub unsafe fn run(&self, frame: Frame<'_>) -> Result<()> {
        // A task's record holds the accumulators that it cannot finish alone.
        let shared = if self.chunks > 1 { self.reductions.bytes() } else { 0 };
        let record = if self.tasks > 1 { self.totals.bytes() + shared } else { 0 };
        let records = (record > 0).then(|| CPU.pool.allocate(self.tasks * record)).transpose()?;
        let record_of = |task: usize| records.as_ref().map_or(0, |all| all.address + task * record);

        let places = self.tape.registers.len();
        let registers = (places * size_of::<usize>()).next_multiple_of(CACHE_LINE);
        let spills = self.native.as_ref().map_or(0, |native| native.spill_bytes);
        let accumulators = registers + self.tape.bytes + spills;
        let scratch_bytes = accumulators + self.totals.bytes() + self.reductions.bytes();
        threads::for_each(self.tasks, |task| {
            // SAFETY: the scratch is laid out above, the record is this task's, and the caller
            // vouches for the frame.
            with_scratch(scratch_bytes, |scratch| unsafe {
                let accumulators = scratch + accumulators;
                Worker::new(self, frame, slice_mut(scratch, places), scratch + registers)
                    .run(task, accumulators);
                if record > 0 {
                    (accumulators as *const u8).copy_to(record_of(task) as *mut u8, record);
                }
            })
        })?;

        let combine = |folds: &Folds, offset: usize, first: usize, tasks: usize, group: usize| {
            let cursor = Cursor::new(&self.tiling.grid, group * self.tiling.group_len);
            let len = folds.kept(self.tiling.rows_at(&cursor));
            let accumulators = record_of(first) + offset;
            // SAFETY: every task has filled its record, and has ended.
            unsafe {
                for task in first + 1..first + tasks {
                    folds.merge(accumulators, record_of(task) + offset, len);
                }
                folds.finish(accumulators, len, frame, &cursor);
            }
        };
        if record > 0 {
            combine(&self.totals, 0, 0, self.tasks, 0);
        }
        for group in 0..if shared > 0 { self.tiling.groups } else { 0 } {
            combine(&self.reductions, self.totals.bytes(), group * self.chunks, self.chunks, group);
        }
        Ok(())
    }
}

/// Each method takes the address of `self.bytes()` bytes of accumulators, and has the safety
/// conditions of the `Reducer` method that it calls for every fold.
impl Folds {
    unsafe fn clear(&self, accumulators: usize, len: usize) {
        for (index, fold) in self.each.iter().enumerate() {
            // SAFETY: passed on to the caller.
            unsafe { fold.reducer.clear(accumulators + index * self.pitch, len) };
        }
    }

    unsafe fn fold(&self, accumulators: usize, places: &[usize], len: usize) {
        for (index, fold) in self.each.iter().enumerate() {
            let own = accumulators + index * self.pitch;
            // SAFETY: passed on to the caller.
            unsafe { fold.reducer.fold(own, places[fold.value], &self.pattern, len) };
        }
    }

    unsafe fn merge(&self, accumulators: usize, others: usize, len: usize) {
        for (index, fold) in self.each.iter().enumerate() {
            let own = index * self.pitch;
            // SAFETY: passed on to the caller.
            unsafe { fold.reducer.merge(accumulators + own, others + own, len) };
        }
    }

    unsafe fn finish(&self, accumulators: usize, len: usize, frame: Frame<'_>, tile: &Cursor<'_>) {
        for (index, fold) in self.each.iter().enumerate() {
            let (own, first) = (accumulators + index * self.pitch, fold.stream.tile(frame, tile));
            // SAFETY: passed on to the caller.
            unsafe { fold.reducer.finish(own, first, &fold.stream.pattern, len) };
        }
    }
}

/// The state of one input during a task.
struct Input {
    /// Whether it is read where it lies, which an input that an output overwrites is not.
    direct: bool,
    is_uniform: bool,
    /// The address and length of the tile in its register.
    loaded: (usize, usize),
}

/// One task in progress.
struct Worker<'a> {
    launch: &'a Launch,
    frame: Frame<'a>,
    places: &'a mut [usize],
    /// The address of the first register.
    registers: usize,
    inputs: SmallVec<[Input; 12]>,
    /// The address of each stream's tile, and its step to the next.
    tiles: SmallVec<[(usize, isize); 16]>,
    /// The address of the tile that each fetch asks for.
    upcoming: SmallVec<[usize; 12]>,
    /// Whether the uniform values need computing.
    stale: bool,
    native: Option<&'a Native>,
}

impl<'a> Worker<'a> {
    unsafe fn new(
        launch: &'a Launch,
        frame: Frame<'a>,
        places: &'a mut [usize],
        registers: usize,
    ) -> Self {
        // SAFETY: the caller gives the tape its registers.
        unsafe { launch.tape.start(places, registers) };
        let is_overwritten = |load: &Move| {
            launch.stores.iter().any(|store| store.stream.start(frame) == load.stream.start(frame))
        };
        let input = |(load, &is_uniform): (&Move, &bool)| Input {
            direct: load.direct && !is_overwritten(load),
            is_uniform,
            loaded: (0, 0),
        };
        Self {
            launch,
            frame,
            places,
            registers,
            inputs: launch.loads.iter().zip(&launch.tape.uniform).map(input).collect(),
            tiles: SmallVec::new(),
            upcoming: smallvec![0; launch.fetches.len()],
            stale: true,
            native: launch.native.as_deref(),
        }
    }

    /// Runs a task's tiles. `totals` is the address of the accumulators: the totals' come first.
    unsafe fn run(&mut self, task: usize, totals: usize) {
        let &Launch { ref tiling, ref reductions, tasks, chunks, .. } = self.launch;
        let groups = match chunks {
            1 => threads::share(tiling.groups, tasks, task),
            _ => task / chunks..task / chunks + 1,
        };
        let members = threads::share(tiling.group_len, chunks, task % chunks);
        let mut cursor = Cursor::new(&tiling.grid, groups.start * tiling.group_len + members.start);
        let partials = totals + self.launch.totals.bytes();
        // SAFETY: the accumulators fit a tile, and the cursor stays on this task's tiles.
        unsafe {
            self.launch.totals.clear(totals, 1);
            for _ in groups {
                let kept = reductions.kept(tiling.rows_at(&cursor));
                reductions.clear(partials, kept);
                for member in members.clone() {
                    let len = tiling.rows_at(&cursor) * self.launch.width;
                    self.locate(&cursor);
                    self.compute(len);
                    self.launch.totals.fold(totals, self.places, len);
                    reductions.fold(partials, self.places, len);
                    if chunks == 1 && member + 1 == members.end {
                        reductions.finish(partials, kept, self.frame, &cursor);
                    }
                    cursor.advance();
                }
            }
            if tasks == 1 {
                self.launch.totals.finish(totals, 1, self.frame, &cursor);
            }
        }
    }

    /// Finds each stream's tile at `cursor`, which has advanced by one if there was a tile before.
    fn locate(&mut self, cursor: &Cursor<'_>) {
        if self.tiles.is_empty() || !self.launch.tiling.follows(cursor) {
            let tile = |stream: &Stream| (stream.tile(self.frame, cursor), stream.step);
            self.tiles = self.launch.streams().map(tile).collect();
        } else {
            self.tiles.iter_mut().for_each(|(at, step)| *at = at.wrapping_add_signed(*step));
        }
    }

    /// Loads, computes and stores the tile of `len` elements that was located.
    unsafe fn compute(&mut self, len: usize) {
        let Launch { tape, loads, stores, fetches, .. } = self.launch;
        let (is_whole, tiles) = (len.is_multiple_of(BLOCK), &self.tiles[..]);
        let register = |value: usize| self.registers + tape.registers[value];
        for ((load, input), &(first, _)) in loads.iter().zip(&mut self.inputs).zip(tiles) {
            if input.direct && is_whole {
                self.places[load.values[0]] = first;
                continue;
            }
            self.places[load.values[0]] = register(load.values[0]);
            let len = if input.is_uniform { BLOCK } else { len };
            if input.loaded != (first, len) {
                input.loaded = (first, len);
                self.stale |= input.is_uniform;
                let registers = load.values.map(register);
                // SAFETY: the tile is in the operand's view, and the registers hold it.
                unsafe {
                    (load.transfer)(first, registers, &load.stream.pattern, len);
                    registers.into_iter().for_each(|register| pad(register, load.lane, len));
                }
            }
        }
        let stores = || stores.iter().zip(&tiles[loads.len()..]);
        for (store, &(first, _)) in stores().filter(|(store, _)| store.direct) {
            self.places[store.values[0]] = if is_whole { first } else { register(store.values[0]) };
        }
        let upcoming = &mut self.upcoming[..];
        for (next, fetch) in upcoming.iter_mut().zip(fetches) {
            let (first, step) = tiles[fetch.operand];
            *next = first.wrapping_add_signed(step);
        }
        // SAFETY: each place is a register, or a tile of whole blocks in an operand. An input that
        // is overwritten has been copied, and the spills follow the registers.
        unsafe {
            if std::mem::take(&mut self.stale) {
                tape.refresh(self.places);
            }
            // Data that made the compiled loop give up once is likely to do so again.
            self.native = self.native.filter(|native| {
                native.run(self.places, self.registers, self.registers + tape.bytes, len, upcoming)
            });
            if self.native.is_none() {
                let memory = |(&at, fetch): (&usize, &Fetch)| at..at.wrapping_add(len * fetch.size);
                let upcoming: SmallVec<[_; 12]> =
                    upcoming.iter().zip(fetches).map(memory).collect();
                tape.run(self.places, len, &upcoming);
            }
        }
        for (store, &(first, _)) in stores().filter(|(store, _)| !(store.direct && is_whole)) {
            let values = store.values.map(|value| self.places[value]);
            // SAFETY: the tile is in the operand's view, and no other task's.
            unsafe { (store.transfer)(first, values, &store.stream.pattern, len) };
        }
    }
}
