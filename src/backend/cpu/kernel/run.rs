//! Runs a kernel: shares its tasks among threads, and combines what they leave in a fixed order.

use std::ops::Range;

use parking_lot::Mutex;

use super::job::{BadIndex, Job};
use super::launch::Launch;
use super::reduce::ACCUMULATOR;
use super::scatter::Log;
use super::tiling::{LANES, LINES, POINT, Place};
use super::worker::Worker;
use crate::backend::cpu::memory::{CACHE_LINE, slice_mut, with_scratch};
use crate::backend::cpu::{CPU, threads};
use crate::backend::interface::{Fault, Frame};
use crate::error::Result;

impl Launch {
    pub(super) fn tasks(&self) -> usize {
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
    pub(super) fn record_count(&self, side: usize) -> usize {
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
