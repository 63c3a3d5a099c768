//! The record in which kernels/fault.cuh reports a bad index, and the keys that name its check.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::gpu::Gpu;
use crate::backend::cuda::load::context::Context;
use crate::backend::interface::Fault;
use crate::error::Result;
use crate::plan::Check;

type Words = [u64; size_of::<i64>()];

/// The header's `Fault`, on one card. It is clear between runs.
pub(super) struct FaultRecord {
    pub address: usize,
    raised: &'static AtomicU32,
}

impl FaultRecord {
    pub fn new(context: &Context) -> Result<Self> {
        let raised = context.new_flag()?;
        let mut contents = Words::default().to_vec();
        contents.push(raised.as_ptr() as u64);
        let address = context.allocate(size_of_val(&contents[..]))?;
        // SAFETY: the memory was just allocated, with this length.
        unsafe { context.upload(address, bytemuck::cast_slice(&contents))? };
        Ok(Self { address, raised })
    }
}

/// The checks of some steps, in order. Each has a key for every position of its kernel's domain.
#[derive(Default)]
pub(crate) struct Checks {
    /// Each with the key that follows its last.
    all: Vec<(Check, usize)>,
}

impl Checks {
    pub(super) fn next_key(&self) -> usize {
        self.all.last().map_or(0, |&(_, end)| end)
    }

    /// Returns the key of the first position.
    pub(super) fn add(&mut self, check: Check, positions: usize) -> usize {
        let first = self.next_key();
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
        gpu.context.synchronize()?;
        if gpu.fault.raised.swap(0, Relaxed) == 0 {
            return Ok(());
        }
        let mut record = Words::default();
        // SAFETY: the caller's promise, and the record on the device starts with these words.
        unsafe {
            gpu.context.download(gpu.fault.address, bytemuck::bytes_of_mut(&mut record))?;
            gpu.context.clear(gpu.fault.address, size_of::<Words>())?;
        }
        let key = (!record[0] >> 8) as usize;
        let (check, _) = &self.all[self.all.partition_point(|&(_, end)| end <= key)];
        Err(Fault::checked(check, i64::from_le_bytes(record.map(|word| word as u8))))
    }
}
