//! Prepares a graph's plan on its devices, and runs it.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use smallvec::SmallVec;

use super::device::backend;
use super::interface::{Executable, Fault, Frame};
use super::memory;
use crate::cache::Cache;
use crate::device_id::DeviceId;
use crate::error::{Error, ErrorKind, Result};
use crate::graph::{Buffer, Graph, OpaqueFunction};
use crate::plan::{Fusion, Plan, SlotId, Stage};

/// Plans by the structure of their graphs. One weighs its calls, plus this much.
static PLANS: LazyLock<Cache<(Graph, Fusion), Arc<Prepared>>> =
    LazyLock::new(|| Cache::new(1 << 16));
const PLAN_OVERHEAD: usize = 128;

pub(super) fn forget_plans() {
    PLANS.clear();
}

/// A plan whose kernels are compiled.
pub(crate) struct Prepared {
    plan: Plan,
    /// One for each stage of steps.
    executables: Vec<Box<dyn Executable>>,
}

type Buffers<'a> = SmallVec<[Option<Cow<'a, Buffer>>; 8]>;

impl Prepared {
    pub fn of(graph: Graph, fusion: Fusion) -> Result<Arc<Self>> {
        let key = (graph, fusion);
        if let Some(prepared) = PLANS.get(&key) {
            return Ok(prepared);
        }
        let plan = Plan::new(&key.0, fusion)?;
        let prepare = |stage: &Stage| {
            let Stage::Steps { device, steps, .. } = stage else { return None };
            Some(memory::with_retry(*device, Error::kind, || {
                backend(*device).prepare(steps, &plan.slots)
            }))
        };
        let executables = plan.stages.iter().filter_map(prepare).collect::<Result<_>>()?;
        let prepared = Arc::new(Self { plan, executables });
        let weight = key.0.size() + PLAN_OVERHEAD;
        PLANS.insert((key.0.without_foreign_code(), fusion), prepared.clone(), weight);
        Ok(prepared)
    }

    /// From buffers that match the graph's inputs, and its opaque functions, to its outputs.
    pub fn run(
        &self,
        inputs: &[&Buffer],
        opaque: &[Arc<dyn OpaqueFunction>],
    ) -> Result<Vec<Buffer>, Fault> {
        // A library may need scratch in mid-run. The inputs are intact, so the run can start over.
        let largest =
            self.plan.bases.iter().max_by_key(|base| (base.device != DeviceId::Cpu, base.bytes));
        let device = largest.map_or(DeviceId::Cpu, |base| base.device);
        memory::with_retry(
            device,
            |fault: &Fault| fault.error.kind(),
            || self.attempt(inputs, opaque),
        )
    }

    fn attempt(
        &self,
        inputs: &[&Buffer],
        opaque: &[Arc<dyn OpaqueFunction>],
    ) -> Result<Vec<Buffer>, Fault> {
        let Plan { bases, slots, stages, outputs } = &self.plan;
        let mut buffers: Buffers<'_> =
            inputs.iter().map(|&input| Some(Cow::Borrowed(input))).collect();
        for base in &bases[inputs.len()..] {
            let fresh = (!base.is_given).then(|| memory::allocate(base.device, base.bytes));
            buffers.push(fresh.transpose()?.map(Cow::Owned));
        }
        let address =
            |buffer: &Option<Cow<'_, Buffer>>| buffer.as_ref().map_or(0, |buffer| buffer.address);
        let mut addresses: SmallVec<[usize; 8]> = buffers.iter().map(address).collect();
        let share = |buffers: &Buffers<'_>, base: usize| {
            buffers[base].as_deref().expect("a base is filled before it is used").clone()
        };

        let mut executables = self.executables.iter();
        for stage in stages {
            let frame = Frame { slots, bases: &addresses };
            match stage {
                Stage::Steps { .. } => {
                    let executable = executables.next().expect("each stage of steps was prepared");
                    // SAFETY: `buffers` keeps the bases alive, and steps write only to new ones.
                    unsafe { executable.run(frame) }?;
                }
                Stage::Copy { from, to } => self.copy(frame, *from, *to)?,
                Stage::Opaque { function, operands, results, call } => {
                    let operands =
                        operands.iter().map(|&slot| share(&buffers, slots[slot].base)).collect();
                    let returned = opaque[*function].call(operands).map_err(|error| {
                        let call = (error.kind() != ErrorKind::OutOfMemory).then_some(*call);
                        Fault { error, call }
                    })?;
                    for (&slot, buffer) in results.iter().zip(returned) {
                        addresses[slots[slot].base] = buffer.address;
                        buffers[slots[slot].base] = Some(Cow::Owned(buffer));
                    }
                }
            }
        }
        Ok(outputs.iter().map(|&base| share(&buffers, base)).collect())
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
                    .read(frame.address(from), std::slice::from_raw_parts_mut(on_host, bytes))?;
            }
            if target != DeviceId::Cpu {
                backend(target)
                    .write(frame.address(to), std::slice::from_raw_parts(on_host, bytes))?;
            }
        }
        Ok(())
    }
}
