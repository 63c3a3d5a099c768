//! One open card, with all that its executables share.

use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::blas::Blas;
use super::context::{Card, Context, driver};
use super::executable::Prepared;
use super::fft::Plans;
use super::graph::Graphs;
use super::indexed::FAULT_BYTES;
use super::launch::TICKETS;
use super::modules::Modules;
use super::nvrtc::Compiler;
use super::schedule::BAYS;
use crate::backend::counters::Tally;
use crate::backend::interface::{Backend, Executable, Sharing};
use crate::backend::pool::Pool;
use crate::error::{ErrorKind, Result};
use crate::plan::{Slot, Step};

const BAY_TICKET_BYTES: usize = TICKETS * size_of::<u32>();

pub(super) struct Gpu {
    pub context: &'static Context,
    pub pool: Pool,
    pub tally: Tally,
    pub modules: Modules,
    pub blas: Blas,
    pub plans: Plans,
    pub graphs: Graphs,
    /// The address of the record in which kernels report a bad index.
    pub fault: usize,
    tickets: usize,
}

impl Gpu {
    pub fn open(ordinal: usize) -> Result<&'static Self> {
        static OPEN: Mutex<Vec<(usize, &'static Gpu)>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock();
        if let Some(&(_, gpu)) = open.iter().find(|(number, _)| *number == ordinal) {
            return Ok(gpu);
        }
        let card = Card::find(ordinal)?;
        let compiler = Compiler::load(card.architecture()?)?;
        compiler.check_driver(card.driver_version)?;
        let gpu = Box::leak(Box::new(Self::new(Box::leak(Box::new(card.open()?)), compiler)?));
        open.push((ordinal, gpu));
        Ok(gpu)
    }

    fn new(context: &'static Context, compiler: Compiler) -> Result<Self> {
        let _bound = context.bind()?;
        let ticket_bytes = BAYS * BAY_TICKET_BYTES;
        let tickets = context.allocate(ticket_bytes + FAULT_BYTES)?;
        // SAFETY: the context is current, and the memory was just allocated.
        unsafe { context.clear(tickets, ticket_bytes)? };
        Ok(Self {
            context,
            pool: Pool::new(context),
            tally: Tally::default(),
            modules: Modules::new(context, compiler),
            blas: Blas::default(),
            plans: Plans::new(context),
            graphs: Graphs::new(context)?,
            fault: tickets + ticket_bytes,
            tickets,
        })
    }

    /// The address of a bay's tickets, which are zero between kernels.
    pub fn tickets(&self, bay: usize) -> usize {
        self.tickets + bay * BAY_TICKET_BYTES
    }

    /// Runs `allocate`, which takes memory outside the pool. If there is none, the pool gives back
    /// what is idle, and it runs again.
    pub fn with_room<T>(&self, allocate: impl Fn() -> Result<T>) -> Result<T> {
        match allocate() {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.pool.release();
                allocate()
            }
            other => other,
        }
    }
}

impl Backend for Gpu {
    fn name(&self) -> &str {
        &self.context.name
    }

    fn pool(&self) -> &Pool {
        &self.pool
    }

    fn tally(&self) -> &Tally {
        &self.tally
    }

    fn prepare(&'static self, steps: &[Step], _slots: &[Slot]) -> Result<Box<dyn Executable>> {
        Ok(Box::new(self.with_room(|| Prepared::new(self, steps))?))
    }

    unsafe fn write(&self, address: usize, bytes: &[u8]) -> Result<()> {
        if !bytes.is_empty() {
            // SAFETY: the caller's promise.
            unsafe { self.context.upload(address, bytes)? };
            self.tally.bytes_to_device.fetch_add(bytes.len() as u64, Relaxed);
        }
        Ok(())
    }

    unsafe fn read(&self, address: usize, bytes: &mut [u8]) -> Result<()> {
        if bytes.is_empty() {
            return self.synchronize();
        }
        // SAFETY: the caller's promise.
        unsafe { self.context.download(address, bytes)? };
        self.tally.bytes_to_host.fetch_add(bytes.len() as u64, Relaxed);
        Ok(())
    }

    unsafe fn copy(&self, from: usize, to: usize, bytes: usize) -> Result<()> {
        let (_bound, stream) = (self.context.bind()?, self.context.stream.0);
        // SAFETY: the caller's promise, and the context is current.
        unsafe { driver!(cuMemcpyDtoDAsync_v2(to as u64, from as u64, bytes, stream)) }
    }

    fn sharing(&self) -> Option<&dyn Sharing> {
        Some(self)
    }

    fn synchronize(&self) -> Result<()> {
        self.context.synchronize()
    }

    fn release_caches(&self) {
        self.graphs.clear();
        self.plans.clear();
        self.modules.clear();
    }
}
