//! Turns steps into calls of the driver and of the libraries.

use std::sync::Arc;

use super::fault::Checks;
use super::gpu::Gpu;
use super::kernel::{Launch, Place};
use super::library::blas::Product;
use super::library::dnn::Convolving;
use super::library::fft::{self, Plan, Transform};
use super::library::routines::{self, Factoring, Part};
use super::library::triangle::Substitution;
use super::{fused, product, running_sum, serial, sort, update};
use crate::backend::cuda::load::modules::Function;
use crate::backend::cuda::source::Code;
use crate::error::Result;
use crate::plan::serial::Role;
use crate::plan::{SlotId, Source, Step};

pub(crate) enum Call {
    Launch(Launch),
    Product(Product),
    Transform(Transform),
    Factoring(Factoring),
    Substitution(Substitution),
    Convolving(Convolving),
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
    let with_code = |step: Step| (Code::of(&step, &gpu.context.card.name), step);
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
    let (libraries, _loading) = (&gpu.libraries, gpu.context.submission.lock());
    let launched = |launches: Vec<Launch>| launches.into_iter().map(Call::Launch).collect();
    let calls: Vec<Call> = match (step, own) {
        (Step::Kernel(kernel), Some((Code::Fused(signature), function))) => {
            launched(fused::launches(gpu, (kernel, signature), function, checks))
        }
        (Step::RunningSum(step), Some((_, function))) => {
            launched(running_sum::launches(step, &function))
        }
        (Step::Serial(kernel), Some((_, function))) => {
            launched(vec![serial::launch(kernel, function, checks)])
        }
        (Step::Update(step), Some((_, function))) => launched(vec![update::launch(step, function)]),
        (Step::Matmul(step), Some((Code::Product(tiling), function))) => {
            launched(vec![product::launch(step, *tiling, function)])
        }
        (Step::Matmul(step), Some((_, function))) => {
            launched(vec![product::launch_small(step, function)])
        }
        (Step::Matmul(step), None) => vec![Call::Product(Product::new(libraries, step)?)],
        (Step::Convolve(step), None) => vec![Call::Convolving(Convolving::new(libraries, step)?)],
        (Step::Fft(step), own) => {
            let before = own.map(|(_, function)| Call::Launch(fft::symmetrise(step, function)));
            before
                .into_iter()
                .chain([Call::Transform(Transform::new(&libraries.plans, step)?)])
                .collect()
        }
        (Step::Routines(step), Some((Code::Sort(_), function))) => {
            launched(sort::launches(step, &function)?)
        }
        (Step::Routines(step), Some((Code::Triangle(_), function))) => {
            vec![Call::Substitution(Substitution::new(libraries, step, &function)?)]
        }
        (Step::Routines(step), Some((_, chores))) => {
            let call = |part| match part {
                Part::Chore(launch) => Call::Launch(launch),
                Part::Library(factoring) => Call::Factoring(factoring),
            };
            routines::parts(libraries, step, &chores)?.into_iter().map(call).collect()
        }
        _ => unreachable!("a step has the code of its own kind"),
    };
    calls.iter().filter_map(Call::launch).try_for_each(Launch::verify)?;
    Ok(calls)
}

fn needs(step: &Step, calls: &[Call]) -> Needs {
    let scratch = |call: &Call| match call {
        Call::Launch(launch) => launch.all_scratch_bytes(),
        Call::Product(product) => product.scratch_bytes(),
        Call::Transform(transform) => transform.scratch_bytes,
        Call::Factoring(factoring) => factoring.scratch_bytes(),
        Call::Substitution(_) => 0,
        Call::Convolving(convolving) => convolving.scratch_bytes,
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
        calls_library: matches!(step, Step::Matmul(_) | Step::Fft(_) | Step::Convolve(_)),
    }
}

impl Call {
    pub fn launch(&self) -> Option<&Launch> {
        if let Self::Launch(launch) = self { Some(launch) } else { None }
    }

    /// cuSOLVER may work on the host in mid-call, and spilled arguments are copied from there. A
    /// substitution gives cuBLAS no workspace, without which a capture would allocate.
    pub fn suits_graph(&self) -> bool {
        !matches!(self, Self::Factoring(_) | Self::Substitution(_))
            && self.launch().and_then(Launch::spilled_at).is_none()
    }

    /// Returns the cuFFT plan that it used, if any.
    ///
    /// # Safety
    /// The context is current, the submission lock is held, and `place` has the step's memory.
    pub unsafe fn submit(&self, gpu: &Gpu, place: &Place<'_>) -> Result<Option<Arc<Plan>>> {
        let libraries = &gpu.libraries;
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Launch(launch) => launch.submit(place).map(|()| None),
                Self::Product(product) => product.submit(libraries, place).map(|()| None),
                Self::Factoring(factoring) => factoring.submit(libraries, place).map(|()| None),
                Self::Substitution(solve) => solve.submit(libraries, place).map(|()| None),
                Self::Convolving(convolving) => convolving.submit(libraries, place).map(|()| None),
                Self::Transform(transform) => {
                    let plan = gpu.with_room(|| transform.plan(&libraries.plans))?;
                    transform.submit(&plan, place).map(|()| Some(plan))
                }
            }
        }
    }
}
