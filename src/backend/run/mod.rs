//! Prepares a graph's plan on its devices, and runs it.

mod ahead;
mod replay;

use std::borrow::Cow;
use std::slice;
use std::sync::{Arc, LazyLock};

use smallvec::SmallVec;

use self::ahead::Ahead;
use super::dispatch::backend;
use super::interface::{Executable, Fault, Frame, Pending};
use super::{cpu, memory};
use crate::cache::Cache;
use crate::device_id::DeviceId;
use crate::error::{Error, Result};
use crate::graph::{Buffer, Graph, OpaqueFunction};
use crate::plan::{Base, Fusion, Plan, Segment, SlotId};

/// Plans by the structure of their graphs. One weighs its calls, plus this much.
static PLANS: LazyLock<Cache<(Graph, Fusion), Arc<Prepared>>> = LazyLock::new(|| {
    memory::FORGET_PLANS.get_or_init(|| || PLANS.clear());
    Cache::new(1 << 16)
});
const PLAN_OVERHEAD: usize = 128;

/// About the most that the planner takes from Rust's allocator for a call, which aborts if there is
/// none. The room for a large plan is checked first, up to a bound beyond which it is a poor guess.
const PLANNING_BYTES: usize = 16 << 10;
const MAX_PLANNING_BYTES: usize = 512 << 20;
const MANY_CALLS: usize = 256;

/// A plan whose kernels are compiled.
pub(crate) struct Prepared {
    plan: Arc<Plan>,
    /// One for each segment.
    segments: Vec<PreparedSegment>,
    communicates: bool,
}

#[derive(Default)]
struct PreparedSegment {
    executable: Option<Box<dyn Executable>>,
    /// That of a loop.
    body: Option<(Prepared, Option<Ahead>)>,
    /// The bases that it is the first to use, unless it fills them itself, and the last.
    allocates: Vec<usize>,
    releases: Vec<usize>,
}

/// The buffer of each base, while it has one. A run may overwrite those that it owns.
pub(super) type Buffers<'a> = SmallVec<[Option<Cow<'a, Buffer>>; 8]>;

impl Prepared {
    pub fn of(graph: Graph, fusion: Fusion) -> Result<Arc<Self>> {
        let key = (graph, fusion);
        if let Some(prepared) = PLANS.get(&key) {
            return Ok(prepared);
        }
        let calls = key.0.size();
        if calls >= MANY_CALLS {
            let bytes = calls.saturating_mul(PLANNING_BYTES).min(MAX_PLANNING_BYTES);
            cpu::ensure_room(bytes, "plan a computation")?;
        }
        let communicates = !key.0.exchanges().is_empty();
        let prepared =
            Arc::new(Self { communicates, ..Self::new(Arc::new(Plan::new(&key.0, fusion)?))? });
        let weight = calls + PLAN_OVERHEAD;
        PLANS.insert((key.0.without_foreign_code(), fusion), prepared.clone(), weight);
        Ok(prepared)
    }

    fn new(plan: Arc<Plan>) -> Result<Self> {
        let (mut segments, mut last_users) = (Vec::new(), vec![None; plan.bases.len()]);
        for (number, segment) in plan.segments.iter().enumerate() {
            let mut own = PreparedSegment::default();
            let mut claimed = None;
            match segment {
                Segment::Steps { device, steps } => {
                    let prepare = || backend(*device).prepare(steps, &plan.slots);
                    own.executable = Some(memory::with_retry(*device, Error::kind, prepare)?);
                }
                Segment::Loop(replay) => {
                    own.body = Some((Self::new(replay.body.clone())?, Ahead::of(replay)))
                }
                Segment::Donate { to, .. } => claimed = Some(plan.slots[*to].base),
                Segment::Copy { .. } | Segment::Opaque { .. } => {}
            }
            for base in segment.slots().into_iter().map(|slot| plan.slots[slot].base) {
                let is_first = last_users[base].replace(number).is_none();
                if is_first && !plan.bases[base].is_given && claimed != Some(base) {
                    own.allocates.push(base);
                }
            }
            segments.push(own);
        }
        plan.outputs.iter().for_each(|&base| last_users[base] = None);
        for (base, last) in last_users.into_iter().enumerate() {
            last.into_iter().for_each(|last| segments[last].releases.push(base));
        }
        Ok(Self { plan, segments, communicates: false })
    }

    /// From buffers that match the graph's inputs, and its opaque functions, to its outputs.
    pub fn run(
        &self,
        inputs: &[&Buffer],
        opaque: &[Arc<dyn OpaqueFunction>],
    ) -> Result<Vec<Buffer>, Fault> {
        // A library may need scratch in mid-run. The inputs are intact, so the run can start over,
        // unless other ranks have seen a part of it.
        let largest =
            self.plan.bases.iter().max_by_key(|base| (base.device != DeviceId::Cpu, base.bytes));
        let device = largest.map_or(DeviceId::Cpu, |base| base.device);
        let attempt = || {
            let given = |base: usize| inputs.get(base).map(|&buffer| Cow::Borrowed(buffer));
            self.attempt((0..self.plan.bases.len()).map(given).collect(), opaque, None)
        };
        if self.communicates {
            return attempt();
        }
        memory::with_retry(device, |fault: &Fault| fault.error.kind(), attempt)
    }

    /// `buffers` has the inputs, and may have memory for outputs that the plan would allocate. A
    /// step of a loop leaves its checks `pending`, where any other run waits for each segment's.
    pub(super) fn attempt(
        &self,
        mut buffers: Buffers<'_>,
        opaque: &[Arc<dyn OpaqueFunction>],
        pending: Option<&mut Pending>,
    ) -> Result<Vec<Buffer>, Fault> {
        let (is_step, own) = (pending.is_some(), &mut Pending::default());
        let pending = pending.unwrap_or(own);
        // A failed check comes before whatever else went wrong after it.
        let settled = |pending: &mut Pending| if is_step { Ok(()) } else { pending.wait() };
        let Plan { bases, slots, segments, outputs } = &*self.plan;
        let fill = |buffer: &mut Option<Cow<'_, Buffer>>, base: usize| {
            if buffer.is_none() {
                *buffer =
                    Some(Cow::Owned(memory::allocate(bases[base].device, bases[base].bytes)?));
            }
            Ok::<_, Error>(buffer.as_ref().map_or(0, |buffer| buffer.address))
        };
        let address = |buffer: &Option<Cow<'_, Buffer>>| buffer.as_ref().map_or(0, |x| x.address);
        let mut addresses: SmallVec<[usize; 16]> = buffers.iter().map(address).collect();

        for (segment, own) in segments.iter().zip(&self.segments) {
            for &base in &own.allocates {
                addresses[base] = fill(&mut buffers[base], base)?;
            }
            let frame = Frame { slots, bases: &addresses };
            let operands = |buffers: &mut Buffers<'_>, operands: &[SlotId]| {
                let shared = |&slot: &SlotId| buffers[slots[slot].base].clone();
                let operands: Option<Vec<_>> = operands.iter().map(shared).collect();
                let operands = operands.expect("a base is filled before it is used");
                // Whoever takes them may then be their only holder.
                own.releases.iter().for_each(|&base| buffers[base] = None);
                operands.into_iter().map(Cow::into_owned).collect::<Vec<Buffer>>()
            };
            let (results, returned): (&[SlotId], _) = match (segment, &own.executable, &own.body) {
                (_, Some(executable), _) => {
                    // SAFETY: `buffers` keeps the bases alive, and steps write only to the run's own.
                    let submitted = unsafe { executable.run(frame, pending) };
                    settled(pending).and(submitted)?;
                    (&[], Vec::new())
                }
                (Segment::Copy { from, to }, ..) => {
                    if bases[slots[*from].base].device != DeviceId::Cpu {
                        pending.wait()?;
                    }
                    self.copy(frame, *from, *to).map(|()| (&[][..], Vec::new()))?
                }
                (Segment::Donate { from, to }, ..) => {
                    let Base { device, bytes, .. } = bases[slots[*to].base];
                    let held = operands(&mut buffers, &[*from]).remove(0);
                    (slice::from_ref(to), vec![memory::exclusive(device, held, bytes)?])
                }
                (Segment::Loop(replay), _, Some(body)) => {
                    let operands = operands(&mut buffers, &replay.operands);
                    let blame =
                        |fault: Fault| Fault { call: fault.call.and(Some(replay.call)), ..fault };
                    let outcome = replay::run(replay, body, operands, opaque, pending);
                    (&replay.results, settled(pending).and(outcome).map_err(blame)?)
                }
                (Segment::Opaque { function, operands: given, results, call }, ..) => {
                    pending.wait()?;
                    let returned = opaque[*function].call(operands(&mut buffers, given));
                    (results, returned.map_err(|error| Fault::of_call(error, *call))?)
                }
                (Segment::Steps { .. } | Segment::Loop(_), ..) => {
                    unreachable!("these have been prepared")
                }
            };
            for (&slot, buffer) in results.iter().zip(returned) {
                addresses[slots[slot].base] = buffer.address;
                buffers[slots[slot].base] = Some(Cow::Owned(buffer));
            }
            own.releases.iter().for_each(|&base| buffers[base] = None);
        }
        // No segment writes an empty output.
        for &base in outputs {
            fill(&mut buffers[base], base)?;
        }
        let output = |&base: &usize| buffers[base].as_deref().expect("it was just filled").clone();
        Ok(outputs.iter().map(output).collect())
    }

    fn copy(&self, frame: Frame<'_>, from: SlotId, to: SlotId) -> Result<()> {
        let [source, target] =
            [from, to].map(|slot| self.plan.bases[frame.slots[slot].base].device);
        let bytes = frame.slots[from].bytes;
        // Between two cards, the bytes pass through the host.
        let staging = (source != DeviceId::Cpu && target != DeviceId::Cpu)
            .then(|| memory::allocate(DeviceId::Cpu, bytes));
        let staging = staging.transpose()?;
        let on_host = frame.address(if source == DeviceId::Cpu { from } else { to });
        let on_host = staging.as_ref().map_or(on_host, |staging| staging.address) as *mut u8;
        // SAFETY: both slots, and the staging buffer, are live and have `bytes` bytes. Only this
        // run has the one that is written.
        unsafe {
            if source != DeviceId::Cpu {
                backend(source)
                    .read(frame.address(from), slice::from_raw_parts_mut(on_host, bytes))?;
            }
            if target != DeviceId::Cpu {
                backend(target).write(frame.address(to), slice::from_raw_parts(on_host, bytes))?;
            }
        }
        Ok(())
    }
}
