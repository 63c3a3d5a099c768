//! The CPU back end. A run finishes before it returns, so there is never anything to wait for.

mod factor;
mod fft;
mod kernel;
mod math;
mod matmul;
mod memory;
mod running_sum;
mod sort;
#[cfg(test)]
mod tests;
mod threads;
mod transpose;
mod update;

pub(super) use memory::ensure_room;

use std::sync::LazyLock;
use std::sync::atomic::Ordering;

use fearless_simd::{Level, dispatch};

use super::counters::Tally;
use super::interface::{Backend, Executable, Fault, Frame, Pending};
use super::pool::Pool;
use crate::error::Result;
use crate::graph::Routine;
use crate::plan::{Fft, Matmul, Routines, RunningSum, Slot, Step, Update};

static CPU: LazyLock<Cpu> = LazyLock::new(|| Cpu {
    name: format!("{} CPU", std::env::consts::ARCH),
    pool: Pool::new(memory::Host),
    tally: Tally::default(),
});

pub(super) fn open() -> &'static dyn Backend {
    &*CPU
}

/// The widest vectors that this processor has.
#[inline(always)]
fn level() -> Level {
    #[cfg(test)]
    if let Some(level) = tests::LEVEL.get() {
        return level;
    }
    Level::new()
}

/// Runs `body` as compiled for the widest vectors that this processor has.
///
/// Only code that is inlined here is compiled so, which is why `body` and all that it calls are
/// marked `#[inline(always)]`.
#[inline(always)]
fn vectorized<R>(body: impl FnOnce() -> R) -> R {
    dispatch!(level(), _ => body())
}

struct Cpu {
    name: String,
    pool: Pool,
    tally: Tally,
}

impl Backend for Cpu {
    fn name(&self) -> &str {
        &self.name
    }

    fn pool(&self) -> &Pool {
        &self.pool
    }

    fn tally(&self) -> &Tally {
        &self.tally
    }

    fn prepare(&'static self, steps: &[Step], slots: &[Slot]) -> Result<Box<dyn Executable>> {
        let kernels =
            steps.iter().filter_map(|x| if let Step::Kernel(x) = x { Some(x) } else { None });
        let budget = kernel::Budget::new(kernels);
        let prepare = |step: &Step| match step {
            Step::Kernel(kernel) => ReadyStep::Kernel(kernel::Launch::new(kernel, slots, &budget)),
            Step::Serial(kernel) => ReadyStep::Serial(kernel::SerialLaunch::new(kernel)),
            Step::Update(step) => ReadyStep::Update(step.clone()),
            Step::Matmul(product) => ReadyStep::Matmul(product.clone()),
            Step::Fft(transform) => ReadyStep::Fft(transform.clone()),
            Step::Routines(step) => ReadyStep::Routines(step.clone()),
            #[cfg(test)]
            Step::Convolve(step) => ReadyStep::Convolve(step.clone()),
            #[cfg(not(test))]
            Step::Convolve(_) => unreachable!("the CPU convolves by a product of patches"),
            Step::RunningSum(step) => ReadyStep::RunningSum(step.clone()),
        };
        Ok(Box::new(Steps(steps.iter().map(prepare).collect())))
    }

    unsafe fn write(&self, address: usize, bytes: &[u8]) -> Result<()> {
        // SAFETY: the caller gives enough memory, which nothing else holds.
        unsafe { bytes.as_ptr().copy_to_nonoverlapping(address as *mut u8, bytes.len()) };
        Ok(())
    }

    unsafe fn read(&self, address: usize, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: the caller gives enough memory, and `bytes` is borrowed exclusively.
        unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(address as *const u8, bytes.len()) };
        Ok(())
    }

    unsafe fn copy(&self, from: usize, to: usize, bytes: usize) -> Result<()> {
        // SAFETY: the caller gives enough memory, and nothing else holds the target.
        unsafe { (from as *const u8).copy_to_nonoverlapping(to as *mut u8, bytes) };
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn release_caches(&self) {
        fft::release_plans();
    }
}

#[expect(clippy::large_enum_variant, reason = "most steps are kernels")]
enum ReadyStep {
    Kernel(kernel::Launch),
    Serial(kernel::SerialLaunch),
    Update(Update),
    Matmul(Matmul),
    Fft(Fft),
    RunningSum(RunningSum),
    Routines(Routines),
    #[cfg(test)]
    Convolve(crate::plan::Convolve),
}

struct Steps(Vec<ReadyStep>);

impl Executable for Steps {
    unsafe fn run(&self, frame: Frame<'_>, _: &mut Pending) -> Result<(), Fault> {
        for step in &self.0 {
            CPU.tally.launches.fetch_add(1, Ordering::Relaxed);
            // SAFETY: the caller vouches for the frame, which is all that each step asks.
            unsafe {
                match step {
                    ReadyStep::Kernel(launch) => launch.run(frame)?,
                    ReadyStep::Serial(launch) => launch.run(frame)?,
                    ReadyStep::Update(step) => update::run(step, frame),
                    ReadyStep::Matmul(product) => matmul::run(product, frame)?,
                    ReadyStep::Fft(transform) => fft::run(transform, frame)?,
                    ReadyStep::Routines(step) => match step.routine {
                        Routine::Sort => sort::run(step, frame)?,
                        _ => factor::run(step, frame)?,
                    },
                    #[cfg(test)]
                    ReadyStep::Convolve(step) => super::testing::convolve::run(step, frame),
                    ReadyStep::RunningSum(step) => running_sum::run(step, frame)?,
                }
            }
        }
        Ok(())
    }
}
