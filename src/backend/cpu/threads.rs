//! Shares numbered tasks between the calling thread and helpers borrowed from rayon's pool.
//!
//! Waking a sleeping thread costs as much as a small step takes. So the caller starts at once and
//! never waits for a helper to arrive, and a helper lingers for the caller's next job before it
//! goes back to the pool.
//!
//! Each thread has a seat, which owns the same stretch of every job's tasks. So a thread finds the
//! data of earlier steps in its own cache, and takes tasks without contention until it runs out
//! and steals.

use std::any::Any;
use std::cell::Cell;
use std::error::Error;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

pub(super) use crate::shape::share;

/// How long an idle helper waits for another job.
const LINGER: Duration = Duration::from_micros(200);

/// How often a waiting thread looks before it starts to offer its core to others.
const SPINS: u64 = 256;

/// The least work that is worth sharing, in cycles: a few microseconds.
const MIN_SHARED: usize = 12_000;

/// The least work that is worth a task, and the least if a thread would otherwise have none.
const GRAIN: usize = 6_000;
const FINE_GRAIN: usize = 2_000;

/// Enough tasks to occupy many cores, and enough to balance them while combining the tasks' results
/// is still free.
const MANY_TASKS: usize = 16;
const MAX_TASKS: usize = 128;

/// How many tasks to cut `items` into, if all of them together take about `cycles`.
///
/// This never looks at the number of threads, so a result may depend on it.
pub(super) fn task_count(items: usize, cycles: usize) -> usize {
    // Each task has a fixed cost, so beyond a few of them they grow in size as well as in number.
    let grains = if cycles < MIN_SHARED { 1 } else { cycles / GRAIN };
    let tasks = grains.min((12 * grains).isqrt().clamp(MANY_TASKS, MAX_TASKS));
    // A power of two divides evenly among the usual numbers of cores.
    (1 << tasks.ilog2()).min(items)
}

/// As [`task_count`], but suited to the number of threads, so no result may depend on it.
pub(super) fn free_task_count(items: usize, cycles: usize) -> usize {
    if cycles < MIN_SHARED {
        return items.min(1);
    }
    let threads = available();
    let rounds = if threads == 1 { 1 } else { (cycles / threads / GRAIN).clamp(1, 8) };
    (threads * rounds).min(cycles / FINE_GRAIN).min(items)
}

/// How many threads may share a job. No result may depend on it.
pub(super) fn available() -> usize {
    // A pool that exists already is an error without a cause. One that could not start would panic.
    static HAS_POOL: LazyLock<bool> = LazyLock::new(|| {
        rayon::ThreadPoolBuilder::new()
            .build_global()
            .err()
            .is_none_or(|why| why.source().is_none())
    });
    if rayon::current_thread_index().is_some() || *HAS_POOL {
        rayon::current_num_threads()
    } else {
        1
    }
}

/// Runs `body` on ranges that cover `0..items`, which together take about `cycles`. No result may
/// depend on where the ranges end.
pub(super) fn for_ranges<E: Send>(
    items: usize,
    cycles: usize,
    body: impl Fn(Range<usize>) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let tasks = free_task_count(items, cycles);
    for_each(tasks, |task| body(share(items, tasks, task)))
}

/// Runs `body` on each of `0..tasks`. The error is that of the lowest task that failed.
pub(super) fn for_each<E: Send>(
    tasks: usize,
    body: impl Fn(usize) -> Result<(), E> + Sync,
) -> Result<(), E> {
    if tasks <= 1 || available() == 1 {
        return (0..tasks).try_for_each(body);
    }
    let failure = Mutex::new(None);
    for first in (0..tasks).step_by(Job::MAX_TASKS) {
        run_shared(Job::MAX_TASKS.min(tasks - first), &|task| {
            let task = first + task;
            if let Err(error) = body(task) {
                let mut failure = failure.lock();
                if failure.as_ref().is_none_or(|(lowest, _)| task < *lowest) {
                    *failure = Some((task, error));
                }
            }
        });
    }
    failure.into_inner().map_or(Ok(()), |(_, error)| Err(error))
}

type Body<'a> = dyn Fn(usize) + Sync + 'a;

fn run_shared(tasks: usize, body: &Body<'_>) {
    thread_local!(static TEAM: Cell<Option<Arc<Team>>> = const { Cell::new(None) });

    // The team is taken, so that it has one job at a time even if a task shares work of its own.
    let team = TEAM.try_with(Cell::take).ok().flatten().unwrap_or_else(Team::new);
    let (Padded((posted, posted_body)), Padded(finished)) = (&team.posted, &team.finished);
    let (job, earlier) = (Job(posted.load(Relaxed)).next(tasks), finished.load(Relaxed));
    posted_body.store(&raw const body as *mut (), Relaxed);
    posted.store(job.0, Release);
    for (seat, is_taken) in team.is_taken.iter().enumerate().skip(1) {
        if !is_taken.load(Relaxed) && !team.share(job, seat).is_empty() {
            is_taken.store(true, Relaxed);
            let team = team.clone();
            rayon::spawn(move || team.help(seat));
        }
    }
    team.run(body, 0);
    let own = 1 + (0..team.seats()).map(|seat| team.work(job, seat)).sum::<usize>();
    spin_until(|| own + finished.load(Acquire).wrapping_sub(earlier) == tasks);
    let panic = team.panic.0.lock().take();
    // A thread that is exiting cannot keep its team.
    _ = TEAM.try_with(|kept| kept.set(Some(team)));
    if let Some(panic) = panic {
        resume_unwind(panic);
    }
}

fn spin_until(mut is_over: impl FnMut() -> bool) {
    for round in 0u64.. {
        if is_over() {
            return;
        }
        if round < SPINS { std::hint::spin_loop() } else { std::thread::yield_now() }
    }
}

/// A job's serial number, above its count of tasks.
#[derive(Clone, Copy, PartialEq)]
struct Job(u64);

impl Job {
    const MAX_TASKS: usize = u16::MAX as usize;

    fn next(self, tasks: usize) -> Self {
        Self((self.0 | Self::MAX_TASKS as u64) + 1 + tasks as u64)
    }

    fn tasks(self) -> usize {
        self.0 as usize & Self::MAX_TASKS
    }
}

/// A value in cache lines of its own, since moving a line between cores takes about 100 ns.
#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

/// One calling thread, in seat 0, and its helpers.
struct Team {
    /// The latest [`Job`], and its `&&Body`, which is valid while any of its tasks is unfinished.
    posted: Padded<(AtomicU64, AtomicPtr<()>)>,
    /// For each seat, a job's serial number above the count of tasks taken from the seat's share.
    /// It only grows, so a new job resets nothing, and a late helper takes nothing from an old one.
    claims: Box<[Padded<AtomicU64>]>,
    /// How many tasks the helpers have finished, in all jobs.
    finished: Padded<AtomicUsize>,
    /// For each seat, whether a helper is in it or on its way.
    is_taken: Box<[AtomicBool]>,
    panic: Padded<Mutex<Option<Box<dyn Any + Send>>>>,
}

impl Team {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            posted: Padded::default(),
            claims: (0..available()).map(|_| Padded::default()).collect(),
            finished: Padded::default(),
            is_taken: (0..available()).map(|_| AtomicBool::new(false)).collect(),
            panic: Padded::default(),
        })
    }

    fn seats(&self) -> usize {
        self.claims.len()
    }

    /// The tasks that `seat` owns. They lie about as far into every job, however few it has.
    /// Task 0 is in no share, since the caller starts it unasked.
    fn share(&self, job: Job, seat: usize) -> Range<usize> {
        let start = |seat: usize| (seat * job.tasks()).div_ceil(self.seats()).max(1);
        start(seat)..start(seat + 1)
    }

    fn help(&self, seat: usize) {
        let (mut done, mut idle) = (Job(0), Instant::now());
        loop {
            let mut job = done;
            spin_until(|| {
                job = Job(self.posted.0.0.load(Acquire));
                job != done || idle.elapsed() > LINGER
            });
            if job != done && !self.share(job, seat).is_empty() {
                for owner in (seat..self.seats()).chain(0..seat) {
                    let finished = self.work(job, owner);
                    if finished > 0 {
                        self.finished.0.fetch_add(finished, Release);
                    }
                }
                idle = Instant::now();
            } else if idle.elapsed() > LINGER {
                return self.is_taken[seat].store(false, Relaxed);
            }
            done = job;
        }
    }

    /// Runs what is left of a seat's share, and returns the number of those tasks.
    fn work(&self, job: Job, seat: usize) -> usize {
        let (share, serial) = (self.share(job, seat), job.0 - job.tasks() as u64);
        if share.is_empty() {
            return 0;
        }
        let taken = |claims: u64| claims.saturating_sub(serial);
        let claim = |claims| (taken(claims) < share.len() as u64).then(|| claims.max(serial) + 1);
        let mut finished = 0;
        while let Ok(claims) = self.claims[seat].0.fetch_update(Relaxed, Relaxed, claim) {
            // SAFETY: this task is unfinished, so `run_shared` still holds the reference that it
            // stored before it posted the job.
            let body = unsafe { *self.posted.0.1.load(Relaxed).cast::<&Body<'_>>() };
            self.run(body, share.start + taken(claims) as usize);
            finished += 1;
        }
        finished
    }

    fn run(&self, body: &Body<'_>, task: usize) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| body(task))) {
            *self.panic.0.lock() = Some(panic);
        }
    }
}
