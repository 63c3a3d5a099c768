//! Launches kernels/indexed.cuh, and reads its record of a bad index.

use std::sync::Arc;

use super::device::Gpu;
use super::launch::{Arguments, Blank, Launch};
use super::modules::Function;
use crate::error::Result;
use crate::plan::Indexed;
use crate::shape::count;

/// The size of the header's `Fault`.
pub(super) const FAULT_BYTES: usize = 24;

/// `number` is what the step reports itself as.
pub(super) fn launch(gpu: &Gpu, step: &Indexed, number: usize, function: Arc<Function>) -> Launch {
    let positions = count(&step.dims);
    let mut arguments = Arguments::default();
    arguments.sizes(&step.dims);
    arguments.sizes(&[positions]);
    arguments.view(&step.dense, step.dtype.size());
    arguments.view(&step.indices, size_of::<i64>());
    arguments.view(&step.table, step.dtype.size());
    arguments.strides(&[step.stride]);
    arguments.sizes(&[step.len, step.wraps.into(), number, gpu.fault]);
    arguments.blank(Blank::Tickets);
    Launch { takes_tickets: true, ..Launch::over(positions, function, arguments) }
}

/// Waits for submitted work, and gives the number of the first step that met a bad index, and that
/// index.
pub(super) fn first_fault(gpu: &Gpu) -> Result<Option<(usize, i64)>> {
    let mut record = [0i64; 2];
    // SAFETY: the record on the device starts with these two words.
    unsafe { gpu.context.download(gpu.fault, bytemuck::bytes_of_mut(&mut record))? };
    let [step, index] = record;
    Ok((step as usize).checked_sub(1).map(|number| (number, index)))
}
