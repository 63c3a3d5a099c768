//! Runs prepared steps: one by one, or as a graph once their addresses are seen to repeat.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::graph::{Graph, Graphs, Key, Memory};
use super::schedule::Schedule;
use crate::backend::cuda::launch::call::{Call, Task, tasks};
use crate::backend::cuda::launch::fault::{Checks, Ledger, Report};
use crate::backend::cuda::launch::gpu::Gpu;
use crate::backend::cuda::launch::kernel::{Launch, Place};
use crate::backend::cuda::launch::screen;
use crate::backend::interface::{Executable, Fault, Frame, Pending, Sharing};
use crate::error::Result;
use crate::graph::Buffer;
use crate::plan::{Slot, Step};

/// A graph saves the host nothing on fewer launches. A library's call costs it as much as two.
const MIN_GRAPH_LAUNCHES: usize = 4;

/// More tasks take too much memory to schedule.
const MAX_GRAPH_TASKS: usize = 16_384;

/// The first architecture on which a launch can overlap the end of the kernel before it.
const HOPPER: i32 = 90;

pub(super) struct PreparedSteps {
    gpu: &'static Gpu,
    graphs: &'static Graphs,
    /// Unique in the process.
    number: usize,
    steps: usize,
    tasks: Arc<[Task]>,
    scratch_bytes: usize,
    suits_graph: bool,
    checks: Arc<Checks>,
    screen: Vec<Launch>,
    schedule: OnceLock<Schedule>,
    history: Mutex<History>,
}

impl PreparedSteps {
    pub fn new(
        gpu: &'static Gpu,
        graphs: &'static Graphs,
        steps: &[Step],
        slots: &[Slot],
    ) -> Result<Self> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let _bound = gpu.context.bind()?;
        let (tasks, checks) = tasks(gpu, steps)?;
        let library_calls = tasks.iter().filter(|task| task.needs.calls_library).count();
        let suits_graph = tasks.len() + library_calls >= MIN_GRAPH_LAUNCHES
            && tasks.len() <= MAX_GRAPH_TASKS
            && tasks.iter().flat_map(|task| &task.calls).all(Call::suits_graph);
        Ok(Self {
            gpu,
            graphs,
            number: COUNT.fetch_add(1, Relaxed),
            steps: steps.len(),
            scratch_bytes: tasks.iter().map(|task| task.needs.scratch_bytes).max().unwrap_or(0),
            suits_graph,
            tasks: tasks.into(),
            screen: screen::launches(gpu, steps, slots, &checks)?,
            checks: checks.into(),
            schedule: OnceLock::new(),
            history: Mutex::default(),
        })
    }

    fn borrow(&self, bytes: usize) -> Result<Option<Buffer>> {
        (bytes > 0).then(|| self.gpu.pool.allocate(bytes)).transpose()
    }

    fn place<'a>(
        &self,
        frame: Frame<'a>,
        scratch: usize,
        report: Report,
        guard: usize,
    ) -> Place<'a> {
        let (stream, tickets) = (self.gpu.context.stream, self.gpu.tickets(0));
        let starts_early = self.gpu.context.card.architecture >= HOPPER;
        Place { frame, stream, scratch, tickets, report, guard, starts_early }
    }

    /// # Safety
    /// As for `run`, with the context current and the submission lock held.
    unsafe fn submit_each(&self, frame: Frame<'_>, report: Report, guard: usize) -> Result<()> {
        let block = self.borrow(self.scratch_bytes)?;
        let scratch = block.as_ref().map_or(0, |block| block.address);
        let place = self.place(frame, scratch, report, guard);
        let mut calls = self.tasks.iter().flat_map(|task| &task.calls);
        // SAFETY: the caller's promise. Calls on one stream do not overlap, so they share scratch.
        calls.try_for_each(|call| unsafe { call.submit(self.gpu, &place).map(drop) })
    }

    /// Submits all tasks as a graph, or returns false having submitted nothing. A graph only saves
    /// time, so a failure to make one is no error.
    ///
    /// # Safety
    /// As for `submit_each`.
    unsafe fn submit_graph(&self, frame: Frame<'_>, report: Report, guard: usize) -> Result<bool> {
        let gpu = self.gpu;
        if !self.suits_graph {
            return Ok(false);
        }
        let mut history = self.history.lock();
        history.runs += 1;
        if history.runs == 1 {
            return Ok(false);
        }
        let schedule = self.schedule.get_or_init(|| {
            let needs: Vec<_> = self.tasks.iter().map(|task| &task.needs).collect();
            Schedule::new(&needs, frame.slots, frame.bases.len())
        });
        let Ok(work) = self.borrow(schedule.work_bytes) else { return Ok(false) };
        let mut bases = SmallVec::<[usize; 32]>::from_slice(frame.bases);
        bases.push(work.as_ref().map_or(0, |block| block.address));
        let memory =
            Memory { schedule, bases: &bases, stream: self.graphs.capture_stream, report, guard };
        let addresses = schedule.bases.iter().map(|&base| bases[base]);
        let key: Key = [self.number, guard].into_iter().chain(addresses).collect();

        let graph = match self.graphs.get(&key) {
            Some(graph) => graph,
            None if history.earns_capture(FxBuildHasher.hash_one(&key)) => {
                // SAFETY: the caller's promise, and the work block has the schedule's size.
                let made = unsafe { Graph::new(gpu, &self.tasks, memory) };
                let Ok(graph) = made.map(Arc::new) else { return Ok(false) };
                self.graphs.insert(key, graph.clone());
                graph
            }
            None => return Ok(false),
        };
        // SAFETY: the caller's promise, and the key holds every address that the graph uses.
        unsafe { graph.replay(gpu, memory)? };
        history.replays += 1;
        gpu.tally.graph_replays.fetch_add(1, Relaxed);
        Ok(true)
    }
}

impl Executable for PreparedSteps {
    unsafe fn run(&self, frame: Frame<'_>, pending: &mut Pending) -> Result<(), Fault> {
        let (gpu, _bound) = (self.gpu, self.gpu.context.bind()?);
        let is_first = !pending.get::<Ledger>().is_some_and(|ledger| ledger.has_room(&gpu.faults));
        if is_first {
            pending.wait()?;
            if !self.checks.is_empty() {
                pending.checks = Some(Box::new(gpu.faults.open()?));
            }
        }
        let report =
            pending.get::<Ledger>().map(|ledger| ledger.enter(&self.checks)).unwrap_or_default();
        let _submitting = gpu.context.submission.lock();
        // SAFETY: the caller's promise, the context is current, and the lock is held.
        unsafe {
            if is_first && !self.screen.is_empty() {
                let place = self.place(frame, 0, report, pending.guard);
                self.screen.iter().try_for_each(|launch| launch.submit(&place))?;
                gpu.order(place.stream, gpu.context.side_stream)?;
                pending.get::<Ledger>().expect("it has checks").is_screened = true;
            }
            if !self.submit_graph(frame, report, pending.guard)? {
                self.submit_each(frame, report, pending.guard)?;
            }
        }
        gpu.tally.launches.fetch_add(self.steps as u64, Relaxed);
        Ok(())
    }
}

/// Decides when a capture is likely to pay for itself.
#[derive(Default)]
struct History {
    runs: usize,
    replays: usize,
    captures: usize,
    /// Hashes of the latest keys that had no graph.
    missed: VecDeque<u64>,
}

impl History {
    /// Notes a key that has no graph. It earns one if it was seen lately, and earlier captures have
    /// paid off: one costs about as much as several runs without a graph.
    fn earns_capture(&mut self, key: u64) -> bool {
        const REMEMBERED: usize = 64;
        if !self.missed.contains(&key) {
            self.missed.truncate(REMEMBERED - 1);
            self.missed.push_front(key);
            return false;
        }
        let earned = self.captures < 6 + self.replays / 8 + self.runs / 256;
        self.captures += usize::from(earned);
        earned
    }
}

#[cfg(test)]
mod tests {
    use super::History;

    fn captures(keys: impl Iterator<Item = u64>) -> usize {
        let mut history = History::default();
        for key in keys {
            history.runs += 1;
            history.earns_capture(key);
        }
        history.captures
    }

    #[test]
    fn only_addresses_that_repeat_are_captured() {
        assert_eq!(captures(0..1000), 0);
        assert_eq!(captures([1, 2, 1, 2].into_iter()), 2);
    }

    #[test]
    fn captures_that_are_never_replayed_become_rare() {
        assert!(captures((0..10_000).map(|run| run / 2)) < 50);
    }
}
