//! Looks over a long run's indices before it starts. If all are in range, no check of the run can fail,
//! so the host waits for this look alone, and prepares its next call while the card works.

use rustc_hash::FxHashSet;

use super::fault::Checks;
use super::gpu::Gpu;
use super::kernel::{Arguments, Late, Launch};
use crate::backend::cuda::source::Code;
use crate::error::Result;
use crate::plan::{Slot, SlotId, Source, Step};
use crate::scalar::program::Op;

/// A run is long if it writes this many bytes, and this many times those of its indices.
const MIN_BYTES: usize = 16 << 20;
const MIN_RATIO: usize = 64;

/// None, unless the run is long and each of its `checks` is of an array that was there before it.
pub(crate) fn launches(
    gpu: &Gpu,
    steps: &[Step],
    slots: &[Slot],
    checks: &Checks,
) -> Result<Vec<Launch>> {
    if checks.is_empty() {
        return Ok(Vec::new());
    }
    let written: Vec<Slot> = steps.iter().flat_map(Step::writes).map(|at| slots[at]).collect();
    let changed: FxHashSet<usize> = written.iter().map(|slot| slot.base).collect();
    let mut given: Vec<_> = steps.iter().flat_map(loaded_indices).collect();
    given.retain(|&(slot, ..)| !changed.contains(&slots[slot].base));
    let is_complete = given.len() == checks.len();

    let distinct: FxHashSet<_> = given.into_iter().collect();
    let index_bytes: usize = distinct.iter().map(|&(slot, ..)| slots[slot].bytes).sum();
    let least = (MIN_BYTES * distinct.len()).max(MIN_RATIO * index_bytes);
    if !is_complete || written.iter().map(|slot| slot.bytes).sum::<usize>() < least {
        return Ok(Vec::new());
    }
    let functions = gpu.modules.load([&Code::Screen].into_iter(), &gpu.tally)?;
    let screen = |(slot, len, wraps): (SlotId, usize, bool)| {
        let (count, mut arguments) = (slots[slot].bytes / size_of::<i64>(), Arguments::default());
        [Late::Address(slot, 0), Late::Raised].into_iter().for_each(|place| arguments.late(place));
        arguments.sizes(&[count, len, if wraps { len } else { 0 }]);
        Launch::over(count, functions[&Code::Screen].clone(), arguments)
    };
    Ok(distinct.into_iter().filter(|&(slot, ..)| slots[slot].bytes > 0).map(screen).collect())
}

/// For each check of an index that comes straight from memory: its slot, its bound, and whether it wraps.
fn loaded_indices(step: &Step) -> Vec<(SlotId, usize, bool)> {
    let Step::Kernel(kernel) = step else { return Vec::new() };
    let (all, source) = (&kernel.program.instructions, |at: u32| &kernel.sources[at as usize]);
    let loaded = |op: Op| {
        let Op::Derived { index, from, .. } = op else { return None };
        let Op::Input { index: origin, .. } = all[from.index()].op else { return None };
        match (source(index), source(origin)) {
            (Source::Checked(check), Source::Array(view)) => {
                Some((view.slot, check.len, check.wraps))
            }
            _ => None,
        }
    };
    all.iter().filter_map(|instruction| loaded(instruction.op)).collect()
}
