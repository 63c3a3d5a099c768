//! Turns steps into calls of the driver and of the libraries.

use std::sync::Arc;

use super::blas::Product;
use super::fault::Checks;
use super::fft::{self, Plan, Transform};
use super::gpu::Gpu;
use super::kernel::{Launch, Place};
use super::solver::{self, Factoring};
use super::{fused, product, running_sum, serial, sort, update};
use crate::backend::cuda::load::modules::Function;
use crate::backend::cuda::source::Code;
use crate::error::Result;
use crate::graph::Routine;
use crate::plan::serial::Role;
use crate::plan::{SlotId, Source, Step};

pub(crate) enum Call {
    Launch(Launch),
    Product(Product),
    Transform(Transform),
    Factoring(Factoring),
}

/// The calls of one step, which run in order and share their scratch memory.
pub(crate) struct Task {
    pub calls: Vec<Call>,
    pub needs: Needs,
}

/// What a task touches on the device.
#[derive(Clone, Default)]
pub(crate) struct Needs {
    pub reads: Vec<SlotId>,
    pub writes: Vec<SlotId>,
    pub scratch_bytes: usize,
    pub takes_tickets: bool,
    pub calls_library: bool,
}

impl Needs {
    pub fn slots(&self) -> impl Iterator<Item = SlotId> {
        self.reads.iter().chain(&self.writes).copied()
    }
}

/// The tasks that do the work of `steps`, and their checks. The context must be current.
pub(crate) fn tasks(gpu: &Gpu, steps: &[Step]) -> Result<(Vec<Task>, Checks)> {
    let simplified = |step: &Step| match step {
        Step::Fft(fft) => fft::without_unit_axis(fft),
        _ => vec![step.clone()],
    };
    let with_code = |step: Step| (Code::of(&step, &gpu.context.name), step);
    let simple: Vec<_> = steps.iter().flat_map(simplified).map(with_code).collect();
    let functions = gpu.modules.load(simple.iter().flat_map(|(code, _)| code), &gpu.tally)?;
    let mut checks = Checks::default();
    let task = |(code, step): &(Option<Code>, Step)| {
        let own = code.as_ref().map(|code| (code, functions[code].clone()));
        let calls = calls(gpu, step, own, &mut checks)?;
        Ok(Task { needs: needs(step, &calls), calls })
    };
    Ok((simple.iter().map(task).collect::<Result<_>>()?, checks))
}

/// `own` is the step's own kernel, if it has one.
fn calls(
    gpu: &Gpu,
    step: &Step,
    own: Option<(&Code, Arc<Function>)>,
    checks: &mut Checks,
) -> Result<Vec<Call>> {
    let launches = own.map_or_else(Vec::new, |(code, function)| match (step, code) {
        (Step::Kernel(kernel), Code::Fused(signature)) => {
            fused::launches(gpu, (kernel, signature), function, checks)
        }
        (Step::RunningSum(step), _) => running_sum::launches(step, &function),
        (Step::Serial(kernel), _) => vec![serial::launch(gpu, kernel, function, checks)],
        (Step::Update(step), _) => vec![update::launch(step, function)],
        (Step::Fft(step), _) => vec![fft::symmetrise(step, function)],
        (Step::Matmul(step), Code::Product(tiling)) => {
            vec![product::launch(step, *tiling, function)]
        }
        (Step::Routines(step), Code::Sort(_)) => sort::launches(step, &function),
        (Step::Routines(step), _) => vec![solver::failures(step, function)],
        _ => unreachable!("a step has the code of its own kind"),
    });
    launches.iter().try_for_each(Launch::verify)?;
    let _loading = gpu.context.submission.lock();
    let library = match step {
        Step::Matmul(step) if launches.is_empty() => {
            Some(Call::Product(Product { handle: gpu.blas.handle()?, step: step.clone() }))
        }
        Step::Fft(step) => Some(Call::Transform(Transform::new(&gpu.plans, step)?)),
        Step::Routines(step) if step.routine != Routine::Argsort => {
            let first = Call::Factoring(Factoring::new(gpu, step)?);
            return Ok([first].into_iter().chain(launches.into_iter().map(Call::Launch)).collect());
        }
        _ => None,
    };
    Ok(launches.into_iter().map(Call::Launch).chain(library).collect())
}

fn needs(step: &Step, calls: &[Call]) -> Needs {
    let scratch = |call: &Call| match call {
        Call::Launch(launch) => launch.scratch_bytes,
        Call::Product(product) => product.scratch_bytes(),
        Call::Transform(transform) => transform.scratch_bytes,
        Call::Factoring(factoring) => factoring.scratch_bytes(),
    };
    let mut reads = step.reads();
    reads.retain(|&slot| match step {
        Step::Kernel(kernel) => !kernel.sources.contains(&Source::Number(slot)),
        Step::Serial(kernel) => !kernel
            .ports
            .iter()
            .any(|port| port.slot == slot && matches!(port.role, Role::Number(_))),
        _ => true,
    });
    Needs {
        reads,
        writes: step.writes(),
        scratch_bytes: calls.iter().map(scratch).max().unwrap_or(0),
        takes_tickets: calls.iter().any(|call| matches!(call, Call::Launch(l) if l.takes_tickets)),
        calls_library: matches!(step, Step::Matmul(_) | Step::Fft(_)),
    }
}

impl Call {
    /// The launch that this is, if it takes numbers from the host.
    pub fn launch_with_numbers(&self) -> Option<&Launch> {
        match self {
            Self::Launch(launch) if launch.arguments.has_numbers() => Some(launch),
            _ => None,
        }
    }

    /// Returns the cuFFT plan that it used, if any.
    ///
    /// # Safety
    /// The context is current, the submission lock is held, and `place` has the step's memory.
    pub unsafe fn submit(&self, gpu: &Gpu, place: &Place<'_>) -> Result<Option<Arc<Plan>>> {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Launch(launch) => launch.submit(place).map(|()| None),
                Self::Product(product) => product.submit(place).map(|()| None),
                Self::Factoring(factoring) => factoring.submit(gpu, place).map(|()| None),
                Self::Transform(transform) => {
                    let plan = gpu.with_room(|| transform.plan(&gpu.plans))?;
                    transform.submit(&plan, place).map(|()| Some(plan))
                }
            }
        }
    }
}
