//! The record in which kernels/indexed.cuh reports a bad index, and the keys that name its check.

use super::gpu::Gpu;
use crate::backend::interface::Fault;
use crate::error::Result;
use crate::plan::Check;

/// The header's `Fault`.
type Record = [u64; size_of::<i64>()];

pub(super) const FAULT_BYTES: usize = size_of::<Record>();

/// The checks of some steps, in order. Each has a key for every position of its kernel's domain.
#[derive(Default)]
pub(crate) struct Checks {
    /// Each with the key that follows its last.
    all: Vec<(Check, usize)>,
}

impl Checks {
    /// Returns the key of the first position.
    pub(super) fn add(&mut self, check: Check, positions: usize) -> usize {
        let first = self.all.last().map_or(0, |&(_, end)| end);
        self.all.push((check, first + positions));
        first
    }

    /// Unless there are no checks, waits for submitted work and gives the first that failed. The
    /// record is clear again afterwards.
    ///
    /// # Safety
    /// The context is current, and the submission lock has been held since that work began.
    pub unsafe fn outcome(&self, gpu: &Gpu) -> Result<(), Fault> {
        if self.all.is_empty() {
            return Ok(());
        }
        let mut record = Record::default();
        // SAFETY: the caller's promise, and the record on the device has this size.
        unsafe {
            gpu.context.download(gpu.fault, bytemuck::bytes_of_mut(&mut record))?;
            if record[0] == 0 {
                return Ok(());
            }
            gpu.context.clear(gpu.fault, FAULT_BYTES)?;
        }
        let key = (!record[0] >> 8) as usize;
        let (check, _) = &self.all[self.all.partition_point(|&(_, end)| end <= key)];
        Err(Fault::checked(check, i64::from_le_bytes(record.map(|word| word as u8))))
    }
}
