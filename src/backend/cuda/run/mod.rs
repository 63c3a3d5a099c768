//! The back end itself: it moves data, and runs an `executable`'s calls, alone or as a `graph`.

mod executable;
mod graph;
mod nccl;
mod relocate;
mod schedule;
mod sharing;

use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use self::executable::PreparedSteps;
use self::graph::Graphs;
use super::launch::gpu::Gpu;
use super::load::driver::driver;
use super::source::tiling;
use crate::backend::counters::Tally;
use crate::backend::interface::{Backend, Executable, Link, LinkId, Sharing};
use crate::backend::pool::Pool;
use crate::error::Result;
use crate::plan::{Slot, Step};

pub(super) struct Cuda {
    gpu: Gpu,
    graphs: Graphs,
}

impl Cuda {
    pub fn open(ordinal: usize) -> Result<&'static Self> {
        static OPEN: Mutex<Vec<(usize, &'static Cuda)>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock();
        if let Some(&(_, cuda)) = open.iter().find(|(number, _)| *number == ordinal) {
            return Ok(cuda);
        }
        let gpu = Gpu::open(ordinal)?;
        let cuda = Box::leak(Box::new(Self { graphs: Graphs::new(gpu.context)?, gpu }));
        open.push((ordinal, cuda));
        Ok(cuda)
    }
}

impl Backend for Cuda {
    fn name(&self) -> &str {
        &self.gpu.context.card.name
    }

    fn pool(&self) -> &Pool {
        &self.gpu.pool
    }

    fn tally(&self) -> &Tally {
        &self.gpu.tally
    }

    fn prepare(&'static self, steps: &[Step], slots: &[Slot]) -> Result<Box<dyn Executable>> {
        let prepare = || PreparedSteps::new(&self.gpu, &self.graphs, steps, slots);
        Ok(Box::new(self.gpu.with_room(prepare)?))
    }

    unsafe fn write(&self, address: usize, bytes: &[u8]) -> Result<()> {
        if !bytes.is_empty() {
            // SAFETY: the caller's promise.
            unsafe { self.gpu.context.upload(address, bytes)? };
            self.gpu.tally.bytes_to_device.fetch_add(bytes.len() as u64, Relaxed);
        }
        Ok(())
    }

    unsafe fn read(&self, address: usize, bytes: &mut [u8]) -> Result<()> {
        if bytes.is_empty() {
            return self.synchronize();
        }
        // SAFETY: the caller's promise.
        unsafe { self.gpu.context.download(address, bytes)? };
        self.gpu.tally.bytes_to_host.fetch_add(bytes.len() as u64, Relaxed);
        Ok(())
    }

    unsafe fn read_behind(
        &self,
        address: usize,
        bytes: &mut [u8],
        next: &mut dyn FnMut(),
    ) -> Result<()> {
        let context = self.gpu.context;
        // SAFETY: the caller's promise, and both streams last as long as the process.
        unsafe {
            self.gpu.order(context.stream, context.side_stream)?;
            next();
            context.download_in(context.side_stream, address, bytes)?;
        }
        self.gpu.tally.bytes_to_host.fetch_add(bytes.len() as u64, Relaxed);
        Ok(())
    }

    unsafe fn copy(&self, from: usize, to: usize, bytes: usize) -> Result<()> {
        let (_bound, stream) = (self.gpu.context.bind()?, self.gpu.context.stream);
        // SAFETY: the caller's promise, and the context is current.
        unsafe { driver!(cuMemcpyDtoDAsync_v2(to, from, bytes, stream)) }
    }

    fn memory_bytes(&self) -> Option<usize> {
        Some(self.gpu.context.card.memory_bytes)
    }

    fn has_fast_products(&self) -> bool {
        tiling::suits(self.name())
    }

    fn can_convolve(&self) -> bool {
        let context = self.gpu.context;
        let (bound, _loading) = (context.bind(), context.submission.lock());
        bound.is_ok() && self.gpu.libraries.dnn().is_some()
    }

    fn new_link_id(&self) -> Option<LinkId> {
        nccl::new_id(&self.gpu).ok()
    }

    fn link(&'static self, id: LinkId, rank: usize, size: usize) -> Option<Box<dyn Link>> {
        Some(Box::new(nccl::Nccl::new(&self.gpu, id, rank, size).ok()?))
    }

    fn sharing(&self) -> Option<&dyn Sharing> {
        Some(&self.gpu)
    }

    fn synchronize(&self) -> Result<()> {
        self.gpu.context.synchronize()
    }

    fn release_caches(&self) {
        self.graphs.clear();
        self.gpu.libraries.plans.clear();
        self.gpu.modules.clear();
    }
}
