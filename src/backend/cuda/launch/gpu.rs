//! One open card, with all that its calls share.

use super::fault::Records;
use super::kernel::TICKETS;
use super::library::Libraries;
use crate::backend::counters::Tally;
use crate::backend::cuda::load::context::Context;
use crate::backend::cuda::load::driver::{self, Card};
use crate::backend::cuda::load::library::Toolkits;
use crate::backend::cuda::load::modules::Modules;
use crate::backend::cuda::load::nvrtc::Compiler;
use crate::backend::pool::Pool;
use crate::error::{ErrorKind, Result};

/// How many tasks that take scratch memory or tickets may run at once, each in a scratch slot.
pub(crate) const SCRATCH_SLOTS: usize = 8;

const TICKET_BYTES: usize = TICKETS * size_of::<u32>();

pub(crate) struct Gpu {
    pub context: &'static Context,
    pub pool: Pool,
    pub tally: Tally,
    pub modules: Modules,
    pub libraries: Libraries,
    pub faults: Records,
    tickets: usize,
}

impl Gpu {
    pub fn open(ordinal: usize) -> Result<Self> {
        let card = Card::find(ordinal)?;
        let toolkits = Toolkits::new(driver::loaded().version, card.architecture);
        let compiler = Compiler::load(toolkits, card.architecture)?;
        let context: &'static Context = Box::leak(Box::new(Context::open(card)?));
        let ticket_bytes = SCRATCH_SLOTS * TICKET_BYTES;
        let tickets = context.allocate(ticket_bytes)?;
        // SAFETY: the memory was just allocated.
        unsafe { context.clear(tickets, ticket_bytes)? };
        Ok(Self {
            context,
            pool: Pool::new(context),
            tally: Tally::default(),
            modules: Modules::new(context, compiler),
            libraries: Libraries::new(context, toolkits),
            faults: Records::new(context)?,
            tickets,
        })
    }

    /// The address of a scratch slot's tickets, which are zero between kernels.
    pub fn tickets(&self, scratch_slot: usize) -> usize {
        self.tickets + scratch_slot * TICKET_BYTES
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
