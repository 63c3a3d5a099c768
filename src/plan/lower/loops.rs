//! Lowers a loop to one serial kernel if its state is small, and else to a plan that is run again
//! and again.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Lowering;
use crate::device_id::DeviceId;
use crate::error::Result;
use crate::graph::{Meta, Recurrence, Reduction, Region};
use crate::plan::flatten::Entry;
use crate::plan::reindex::{Movement, Reindex};
use crate::plan::scalarize::{Scalarized, Spread, scalarize};
use crate::plan::schedule::Work;
use crate::plan::serial::{Port, Role, Statement};
use crate::plan::{Fusion, Plan, Replay, SlotId, Step};
use crate::scalar::program::Parts;
use crate::shape::Shape;

impl Lowering<'_> {
    pub(super) fn repeat(
        &mut self,
        whole: &Recurrence,
        entry: &Entry,
    ) -> Result<SmallVec<[Parts; 1]>> {
        let Entry { call, first, origin, .. } = entry;
        let used: Vec<bool> =
            self.usage[*first..][..call.results.len()].iter().map(|x| x.uses > 0).collect();
        let (recurrence, operands, kept) = whole.pruned(&used);
        let operands: Vec<usize> = operands.iter().map(|&at| call.operands[at]).collect();
        let metas: Vec<&Meta> = kept.iter().map(|&at| &call.results[at]).collect();

        // A kernel cannot report its progress.
        let control = &recurrence.control;
        let may_fuse = self.fuser.fusion == Fusion::On && control.progress.is_none();
        let small = may_fuse.then(|| scalarize(&recurrence));
        let values = match small.flatten() {
            Some(scalarized) => self.serial(scalarized, &operands, &metas, *origin),
            None => {
                let replay = Replay {
                    body: Arc::new(Plan::of_body(&recurrence.body, self.fuser.fusion)?),
                    carries: recurrence.carries,
                    sequences: recurrence.sequences,
                    control: control.clone(),
                    operands: operands.iter().map(|&value| self.in_slot(value)).collect(),
                    results: metas.iter().map(|meta| self.slot(meta)).collect(),
                    call: *origin,
                };
                let results = replay.results.clone();
                self.add_ordered(Work::Loop(Box::new(replay)), entry);
                results.into_iter().zip(metas).map(|(slot, meta)| self.read(slot, meta)).collect()
            }
        };
        let mut results: SmallVec<[Parts; 1]> =
            call.results.iter().map(|meta| self.zeros(meta)).collect();
        kept.into_iter().zip::<Vec<_>>(values).for_each(|(at, parts)| results[at] = parts);
        Ok(results)
    }

    fn serial(
        &mut self,
        scalarized: Scalarized,
        operands: &[usize],
        metas: &[&Meta],
        origin: usize,
    ) -> Vec<Parts> {
        let Scalarized { mut kernel, device, results, scratch_bytes, .. } = scalarized;
        let operand = |(&value, port): (&usize, &Port)| {
            let slot = self.in_slot(value);
            if matches!(port.role, Role::Number(_)) { slot } else { self.on_device(slot, device) }
        };
        let mut slots: Vec<SlotId> = operands.iter().zip(&kernel.ports).map(operand).collect();
        let spread = |(spread, meta): (&Spread, &&Meta)| Meta {
            shape: spread.shape.clone(),
            ty: meta.ty,
            device,
        };
        let written: Vec<Meta> = results.iter().zip(metas).map(spread).collect();
        let bytes = written.iter().map(Meta::bytes).chain(scratch_bytes);
        slots.extend(bytes.map(|bytes| self.fuser.schedule.slot(device, bytes)));
        kernel.ports.iter_mut().for_each(|port| port.slot = slots[port.slot]);
        blame(&mut kernel.body, origin);
        self.fuser.schedule.add(Work::Step(device, Step::Serial(Arc::new(kernel))));

        let result = |(at, Spread { shape, is_summed }): (usize, &Spread)| {
            let (meta, rank) = (metas[at], metas[at].shape.len());
            let own = |(axis, &len): (usize, &usize)| {
                if axis < rank || is_summed[axis - rank] { len } else { 1 }
            };
            let terms: Shape = shape.iter().enumerate().map(own).collect();
            let mut sum = written[at].clone();
            sum.shape[rank..].fill(1);

            let all = self.read(slots[operands.len() + at], &written[at]);
            let moved = |this: &mut Self, parts: &Parts, how: Reindex| {
                this.fuser
                    .expressions
                    .reindex(device, parts, &how)
                    .expect("a load can be cut and squeezed")
            };
            let parts = moved(self, &all, Reindex::slice(shape, Region::whole(&terms)));
            let parts = self.reduce(Reduction::Sum, parts, &terms, &sum);
            let parts =
                moved(self, &parts, Reindex::new(&sum.shape, &meta.shape, Movement::Reshape));
            if meta.device == device {
                return parts;
            }
            let slot = self.fuser.store(device, &meta.shape, parts, meta.dtype());
            let slot = self.on_device(slot, meta.device);
            self.read(slot, meta)
        };
        results.iter().enumerate().map(result).collect()
    }

    /// `from`, or a copy of it on another device.
    fn on_device(&mut self, from: SlotId, device: DeviceId) -> SlotId {
        let extent = self.fuser.schedule.extent(from);
        if extent.device == device {
            return from;
        }
        let to = self.fuser.schedule.slot(device, extent.bytes);
        self.fuser.schedule.add(Work::Copy { from, to });
        to
    }
}

/// Makes every check a fault of the graph's call `origin`.
fn blame(statements: &mut [Statement], origin: usize) {
    for statement in statements {
        match statement {
            Statement::Check { check, .. } => check.call = origin,
            Statement::Repeat(repeat) => blame(&mut repeat.body, origin),
            _ => {}
        }
    }
}
