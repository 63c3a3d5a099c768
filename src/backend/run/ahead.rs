//! Submits a step of a `while_loop` before its condition has come back from the card, so that the card
//! never waits for the host.
//!
//! One step too many is submitted at the end. Its kernels see the guard and do nothing, or else the
//! guard is a batch's, whose members are all inert. What it returns is then dropped.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::backend::dispatch::backend;
use crate::backend::interface::{Fault, Pending};
use crate::device_id::DeviceId;
use crate::graph::{Buffer, Routine};
use crate::plan::{Base, Plan, Replay, Segment, Source, Step};

pub(super) struct Ahead {
    /// For each carry, whether a step takes its memory over and hands that back as the same carry.
    is_in_place: Vec<bool>,
    pub first_step: usize,
}

/// Libraries work whatever the guard says. A body that calls one waits in so many steps, which bounds
/// the share that it wastes.
const CAREFUL_STEPS: usize = 8;

impl Ahead {
    /// `None` unless the guard is on a card, and a step too many can do no harm.
    pub fn of(Replay { body, carries, control, .. }: &Replay) -> Option<Self> {
        let card = body.bases.first()?.device;
        if !control.is_guarded() || card == DeviceId::Cpu || control.steps < 2 {
            return None;
        }
        // The carry whose memory a base may have taken over.
        let mut owners: FxHashMap<usize, usize> = (0..*carries).map(|at| (at, at)).collect();
        let mut is_in_place = vec![false; *carries];
        for segment in &body.segments {
            let base = |slot: usize| body.slots[slot].base;
            if let Segment::Donate { from, to } = *segment {
                if let Some(&carry) = owners.get(&base(from)) {
                    owners.insert(base(to), carry);
                    is_in_place[carry] = true;
                }
            } else if !is_harmless(body, segment, card, &|slot| owners.contains_key(&base(slot))) {
                return None;
            }
        }
        let is_kept = |at: usize| {
            at > 0 && body.bases[at].device == card && owners.get(&body.outputs[at]) == Some(&at)
        };
        // What a batch shares has no mask, so it must have run for some member before it runs for none.
        let is_batch = body.bases[0].bytes != 1;
        let first_step = if calls_library(body) { CAREFUL_STEPS } else { is_batch.into() };
        let keeps_all = (0..*carries).all(|at| !is_in_place[at] || is_kept(at));
        keeps_all.then_some(Self { is_in_place, first_step })
    }

    /// The carries after a step, or as they were if the guard has failed, and whether it held.
    pub fn step(
        &self,
        Base { device, bytes, .. }: Base,
        carries: Vec<Buffer>,
        pending: &mut Pending,
        advance: impl Fn(Vec<Buffer>, &mut Pending) -> Result<Vec<Buffer>, Fault>,
    ) -> Result<(Vec<Buffer>, bool), Fault> {
        let held = |(carry, is_in_place): (&Buffer, &bool)| (!is_in_place).then(|| carry.clone());
        let before: Vec<Option<Buffer>> = carries.iter().zip(&self.is_in_place).map(held).collect();
        let (guard, mut carries) = (carries[0].address, Ok(carries));
        let mut submit = || {
            pending.guard = if bytes == 1 { guard } else { 0 };
            let given = std::mem::replace(&mut carries, Ok(Vec::new()));
            carries = given.and_then(|given| advance(given, pending));
            pending.guard = 0;
        };
        let mut mask = SmallVec::<[u8; 16]>::from_elem(0, bytes);
        // SAFETY: the guard has the base's bytes, and no step overwrites what `before` holds.
        unsafe { backend(device).read_behind(guard, &mut mask, &mut submit)? };
        if mask.contains(&1) {
            return Ok((carries?, true));
        }
        let unchanged = before.into_iter().zip(carries?).map(|(old, new)| old.unwrap_or(new));
        Ok((unchanged.collect(), false))
    }
}

fn calls_library(plan: &Plan) -> bool {
    plan.segments.iter().any(|segment| match segment {
        Segment::Steps { steps, .. } => !steps.iter().all(heeds_guard),
        Segment::Loop(inner) => calls_library(&inner.body),
        _ => false,
    })
}

/// Whether a step is sure to be kernels of our own, which do nothing behind a false guard.
fn heeds_guard(step: &Step) -> bool {
    match step {
        Step::Kernel(_) | Step::Serial(_) | Step::Update(_) | Step::RunningSum(_) => true,
        Step::Routines(step) => step.routine == Routine::Sort,
        Step::Matmul(_) | Step::Convolve(_) | Step::Fft(_) => false,
    }
}

/// Whether a segment may run behind a false guard, and so on operands that nothing has written.
fn is_harmless(
    plan: &Plan,
    segment: &Segment,
    card: DeviceId,
    is_carry: &dyn Fn(usize) -> bool,
) -> bool {
    match segment {
        Segment::Steps { device, steps } if *device == card => {
            steps.iter().all(|step| match step {
                // These iterate until their operand has converged, and wait for the card as they do.
                Step::Routines(step) if matches!(step.routine, Routine::Eigh | Routine::Svd) => {
                    false
                }
                _ => heeds_guard(step) || !step.writes().into_iter().any(is_carry),
            })
        }
        // The host sees no guard, so its work must be sure to end, and to succeed.
        Segment::Steps { device, steps } => {
            let is_check = |source: &Source| matches!(source, Source::Checked(_));
            let is_plain = |step: &Step| matches!(step, Step::Kernel(own) if !own.sources.iter().any(is_check));
            *device == DeviceId::Cpu && steps.iter().all(is_plain)
        }
        Segment::Copy { from, .. } => plan.bases[plan.slots[*from].base].device == DeviceId::Cpu,
        Segment::Loop(inner) => {
            let Replay { body, control, .. } = &**inner;
            !control.is_guarded()
                && control.progress.is_none()
                && body.segments.iter().all(|own| is_harmless(body, own, card, &|_| false))
        }
        Segment::Donate { .. } | Segment::Opaque { .. } => false,
    }
}
