//! Turns steps into calls of the driver and of the libraries.

use std::sync::Arc;

use super::blas::Product;
use super::code::Code;
use super::device::Gpu;
use super::fft::{self, Plan, Transform};
use super::launch::{Launch, Place};
use super::modules::Function;
use super::schedule::Needs;
use super::{fused, indexed, scan};
use crate::error::Result;
use crate::plan::{Source, Step};

enum Call {
    Launch(Launch),
    Product(Product),
    Transform(Transform),
}

/// The calls of one step, which run in order and share their scratch memory.
pub(super) struct Task {
    calls: Vec<Call>,
    pub needs: Needs,
}

/// The tasks that do the work of `steps`. The context must be current.
pub(super) fn tasks(gpu: &Gpu, steps: &[Step]) -> Result<Vec<Task>> {
    let mut simple = Vec::with_capacity(steps.len());
    for (number, step) in steps.iter().enumerate() {
        let parts = if let Step::Fft(fft) = step {
            fft::without_unit_axis(fft)
        } else {
            vec![step.clone()]
        };
        simple.extend(
            parts.into_iter().map(|step| (number, Code::of(&step, &gpu.context.name), step)),
        );
    }
    let codes = simple.iter().filter_map(|(_, code, _)| code.as_ref());
    let functions = gpu.modules.load(codes, &gpu.tally)?;
    let task = |(number, code, step): &(usize, Option<Code>, Step)| {
        let own = code.as_ref().map(|code| (code, functions[code].clone()));
        let calls = calls(gpu, step, *number, own)?;
        Ok(Task { needs: needs(step, &calls), calls })
    };
    simple.iter().map(task).collect()
}

/// `own` is the step's own kernel, if it has one.
fn calls(
    gpu: &Gpu,
    step: &Step,
    number: usize,
    own: Option<(&Code, Arc<Function>)>,
) -> Result<Vec<Call>> {
    let launches = own.map_or_else(Vec::new, |(code, function)| match (step, code) {
        (Step::Kernel(kernel), _) => {
            vec![fused::launch(kernel, function, gpu.context.multiprocessors)]
        }
        (Step::Gather(step) | Step::ScatterAdd(step), _) => {
            vec![indexed::launch(gpu, step, number, function)]
        }
        (Step::Scan(step), _) => scan::launches(step, &function),
        (Step::Fft(step), _) => vec![fft::symmetrise(step, function)],
        (Step::Matmul(step), Code::Product(tiling)) => vec![tiling.launch(step, function)],
        (Step::Matmul(_), _) => unreachable!("a product has one kind of kernel"),
    });
    let _loading = gpu.context.submission.lock();
    let library = match step {
        Step::Matmul(step) if launches.is_empty() => {
            Some(Call::Product(Product { handle: gpu.blas.handle()?, step: step.clone() }))
        }
        Step::Fft(step) => Some(Call::Transform(Transform::new(&gpu.plans, step)?)),
        _ => None,
    };
    Ok(launches.into_iter().map(Call::Launch).chain(library).collect())
}

fn needs(step: &Step, calls: &[Call]) -> Needs {
    let scratch = |call: &Call| match call {
        Call::Launch(launch) => launch.scratch_bytes,
        Call::Product(product) => product.scratch_bytes(),
        Call::Transform(transform) => transform.scratch_bytes,
    };
    let mut reads = step.reads();
    if let Step::Kernel(kernel) = step {
        reads.retain(|&slot| !kernel.sources.contains(&Source::Number(slot)));
    }
    Needs {
        reads,
        writes: step.writes(),
        scratch_bytes: calls.iter().map(scratch).max().unwrap_or(0),
        takes_tickets: calls.iter().any(|call| matches!(call, Call::Launch(l) if l.takes_tickets)),
        may_fault: matches!(step, Step::Gather(_) | Step::ScatterAdd(_)),
        calls_library: matches!(step, Step::Matmul(_) | Step::Fft(_)),
    }
}

impl Task {
    /// The task's one launch, if that takes numbers from the host.
    pub fn launch_with_numbers(&self) -> Option<&Launch> {
        match &self.calls[..] {
            [Call::Launch(launch)] if launch.arguments.has_numbers() => Some(launch),
            _ => None,
        }
    }

    /// Returns the cuFFT plan that it used, if any.
    ///
    /// # Safety
    /// The context is current, the submission lock is held, and `place` has the step's memory.
    pub unsafe fn submit(&self, gpu: &Gpu, place: &Place<'_>) -> Result<Option<Arc<Plan>>> {
        let mut plan = None;
        for call in &self.calls {
            // SAFETY: the caller's promise.
            unsafe {
                match call {
                    Call::Launch(launch) => launch.submit(place)?,
                    Call::Product(product) => product.submit(place)?,
                    Call::Transform(transform) => {
                        let found = gpu.with_room(|| transform.plan(&gpu.plans))?;
                        transform.submit(plan.insert(found), place)?;
                    }
                }
            }
        }
        Ok(plan)
    }
}
