//! Shares numbered tasks between the calling thread and helpers borrowed from rayon's pool.
//!
//! Waking a sleeping thread costs as much as a small step takes. So the caller starts at once and
//! never waits for a helper to arrive, and a helper lingers for the caller's next job before it
//! goes back to the pool.

use std::any::Any;
use std::cell::Cell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// How long an idle helper waits for another job.
const LINGER: Duration = Duration::from_micros(200);

/// The least work that is worth a task, in cycles: a few microseconds.
const GRAIN: usize = 8_000;

/// Enough tasks to balance many cores, and few enough that combining their results is free.
const MAX_TASKS: usize = 128;

/// How many tasks to cut `items` into, if all of them together take about `cycles`.
///
/// This never looks at the number of threads, so that no result depends on it.
pub(super) fn task_count(items: usize, cycles: usize) -> usize {
    // Each task has a fixed cost, so beyond a few of them they grow in size as well as in number.
    let grains = cycles / GRAIN;
    let tasks = grains.min((8 * grains).isqrt()).clamp(1, MAX_TASKS);
    // A power of two divides evenly among the usual numbers of cores.
    (1 << tasks.ilog2()).min(items)
}

/// Part number `part` of `0..items`, cut evenly into `parts`.
pub(super) fn share(items: usize, parts: usize, part: usize) -> Range<usize> {
    let (size, larger) = (items / parts, items % parts);
    let start = |part: usize| part * size + part.min(larger);
    start(part)..start(part + 1)
}

/// Runs `body` on ranges that cover `0..items`, which together take about `cycles`.
pub(super) fn for_ranges<E: Send>(
    items: usize,
    cycles: usize,
    body: impl Fn(Range<usize>) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let tasks = task_count(items, cycles);
    for_each(tasks, |task| body(share(items, tasks, task)))
}

/// Runs `body` on each of `0..tasks`. The error is that of the lowest task that failed.
pub(super) fn for_each<E: Send>(
    tasks: usize,
    body: impl Fn(usize) -> Result<(), E> + Sync,
) -> Result<(), E> {
    if tasks <= 1 || rayon::current_num_threads() == 1 {
        return (0..tasks).try_for_each(body);
    }
    let failure = Mutex::new(None);
    run_shared(tasks, &|task| {
        if let Err(error) = body(task) {
            let mut failure = failure.lock();
            if failure.as_ref().is_none_or(|(lowest, _)| task < *lowest) {
                *failure = Some((task, error));
            }
        }
    });
    failure.into_inner().map_or(Ok(()), |(_, error)| Err(error))
}

type Body<'a> = dyn Fn(usize) + Sync + 'a;

fn run_shared(tasks: usize, body: &Body<'_>) {
    thread_local!(static TEAM: Cell<Option<Arc<Team>>> = const { Cell::new(None) });

    // The team is taken, so that it has one job at a time even if a task shares work of its own.
    let team = TEAM.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let Team { job, helpers, panic } = &*team;
    job.body.store(&raw const body as *mut (), Relaxed);
    job.finished.store(0, Relaxed);
    job.waiting.store((tasks as u64) << 32 | 1, Release);
    for _ in helpers.load(Relaxed)..tasks.min(rayon::current_num_threads()) - 1 {
        helpers.fetch_add(1, Relaxed);
        let team = team.clone();
        rayon::spawn(move || team.help());
    }
    team.run(body, 0);
    let own = 1 + team.work(End::Front);
    spin_until(|| own + job.finished.load(Acquire) == tasks);
    let panic = panic.lock().take();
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
        if round < 256 { std::hint::spin_loop() } else { std::thread::yield_now() }
    }
}

/// The helpers of one calling thread, and its current job.
#[derive(Default)]
struct Team {
    job: Job,
    helpers: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// All that passes between cores is in one cache line, since each transfer takes about 100 ns.
#[derive(Default)]
#[repr(align(128))]
struct Job {
    /// The tasks that nobody has taken: their start in the low half, and their end in the high.
    waiting: AtomicU64,
    /// A `&&Body`, which is valid while any task is unfinished.
    body: AtomicPtr<()>,
    /// How many tasks the helpers have finished.
    finished: AtomicUsize,
}

/// Each thread keeps to one end of the tasks, so that it finds the last step's data in its cache.
#[derive(Clone, Copy)]
enum End {
    Front,
    Back,
}

impl Team {
    fn help(&self) {
        loop {
            let (idle, mut finished) = (Instant::now(), 0);
            spin_until(|| {
                finished = self.work(End::Back);
                finished > 0 || idle.elapsed() > LINGER
            });
            if finished == 0 {
                break;
            }
            self.job.finished.fetch_add(finished, Release);
        }
        self.helpers.fetch_sub(1, Relaxed);
    }

    /// Runs tasks while there are any, and returns their number.
    fn work(&self, end: End) -> usize {
        let mut finished = 0;
        while let Some(task) = self.job.take(end) {
            // SAFETY: this task is unfinished, so `run_shared` still holds the reference that it
            // stored before it released the tasks.
            self.run(unsafe { *self.job.body.load(Relaxed).cast::<&Body<'_>>() }, task);
            finished += 1;
        }
        finished
    }

    fn run(&self, body: &Body<'_>, task: usize) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| body(task))) {
            *self.panic.lock() = Some(panic);
        }
    }
}

impl Job {
    fn take(&self, end: End) -> Option<usize> {
        let range = |waiting: u64| waiting as u32 as usize..(waiting >> 32) as usize;
        let shrink = |waiting: u64| match end {
            _ if range(waiting).is_empty() => None,
            End::Front => Some(waiting + 1),
            End::Back => Some(waiting - (1 << 32)),
        };
        let mut tasks = range(self.waiting.fetch_update(Acquire, Relaxed, shrink).ok()?);
        match end {
            End::Front => tasks.next(),
            End::Back => tasks.next_back(),
        }
    }
}
