//! Shares numbered tasks between the calling thread and helpers borrowed from rayon's pool.
//!
//! Waking a sleeping thread costs as much as a small step takes. So the caller starts at once and
//! never waits for a helper to arrive, and a helper lingers for the caller's next job before it
//! goes back to the pool.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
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
    let tasks = (cycles / GRAIN).clamp(1, MAX_TASKS);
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
    if tasks == 1 || rayon::current_num_threads() == 1 {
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
    thread_local!(static TEAM: Arc<Team> = Arc::default());

    // SAFETY: only the lifetime changes. `Job::work` follows the pointer only while it holds an
    // unfinished task, and this function outlasts all of those, even if they panic.
    let body = unsafe { std::mem::transmute::<*const Body<'_>, *const Body<'static>>(body) };
    let job = Arc::new(Job {
        body: Borrowed(body),
        tasks,
        taken: AtomicU64::new(0),
        finished: AtomicUsize::new(0),
        panic: Mutex::new(None),
    });
    // A thread that is exiting has lost its team, and works alone.
    _ = TEAM.try_with(|team| team.post(&job));
    job.work(End::Front);
    spin_until(|| job.finished.load(Acquire) == tasks);
    if let Some(panic) = job.panic.lock().take() {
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

/// The helpers of one calling thread.
#[derive(Default)]
struct Team {
    latest: Mutex<Option<Arc<Job>>>,
    posted: AtomicUsize,
    helpers: AtomicUsize,
}

impl Team {
    fn post(self: &Arc<Self>, job: &Arc<Job>) {
        *self.latest.lock() = Some(job.clone());
        self.posted.fetch_add(1, Release);
        for _ in self.helpers.load(Relaxed)..job.tasks.min(rayon::current_num_threads()) - 1 {
            self.helpers.fetch_add(1, Relaxed);
            let team = self.clone();
            rayon::spawn(move || team.help());
        }
    }

    fn help(&self) {
        let mut seen = 0;
        while self.posted.load(Acquire) != seen {
            seen = self.posted.load(Acquire);
            let job = self.latest.lock().clone();
            job.inspect(|job| job.work(End::Back));
            let idle = Instant::now();
            spin_until(|| self.posted.load(Relaxed) != seen || idle.elapsed() > LINGER);
        }
        self.helpers.fetch_sub(1, Relaxed);
    }
}

/// Each thread keeps to one end of the tasks, so that it finds the last step's data in its cache.
#[derive(Clone, Copy)]
enum End {
    Front,
    Back,
}

struct Borrowed(*const Body<'static>);

// SAFETY: it stands for a shared reference to a closure that is `Sync`.
unsafe impl Send for Borrowed {}
// SAFETY: as for `Send`.
unsafe impl Sync for Borrowed {}

struct Job {
    body: Borrowed,
    tasks: usize,
    /// How many tasks have been asked for at each end, in its two halves.
    taken: AtomicU64,
    finished: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Job {
    fn work(&self, end: End) {
        let mut finished = 0;
        loop {
            let taken = self.taken.fetch_add(1 << (32 * end as u32), Relaxed);
            let (front, back) = (taken as u32 as usize, (taken >> 32) as usize);
            let task = match end {
                _ if front + back >= self.tasks => break,
                End::Front => front,
                End::Back => self.tasks - 1 - back,
            };
            // SAFETY: this task is unfinished, so `run_shared` still borrows the closure.
            let body = unsafe { &*self.body.0 };
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| body(task))) {
                *self.panic.lock() = Some(panic);
            }
            finished += 1;
        }
        self.finished.fetch_add(finished, Release);
    }
}
