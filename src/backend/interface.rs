//! The small interface that every back end implements.

use std::any::Any;

use super::counters::Tally;
use super::pool::Pool;
use crate::dtype::DType;
use crate::error::{Error, ErrorKind, Result, Site, error};
use crate::plan::{Bound, Check, Slot, SlotId, Step};

/// One open device. It lives as long as the process, and any thread may use it.
///
/// Work on a device happens in the order in which it was submitted, so memory can be reused as
/// soon as the last work on it has been submitted.
pub(crate) trait Backend: Send + Sync {
    /// The hardware, in words.
    fn name(&self) -> &str;

    fn pool(&self) -> &Pool;

    fn tally(&self) -> &Tally;

    /// Compiles what `steps` need. They run in this order, and index into `slots`.
    fn prepare(&'static self, steps: &[Step], slots: &[Slot]) -> Result<Box<dyn Executable>>;

    /// Copies host bytes to `address`. `bytes` is free to change once this returns.
    ///
    /// # Safety
    /// `address` is this device's memory, of at least that length, that no array holds yet.
    unsafe fn write(&self, address: usize, bytes: &[u8]) -> Result<()>;

    /// Waits for submitted work, and copies from `address` to host bytes.
    ///
    /// # Safety
    /// `address` is this device's memory, of at least that length.
    unsafe fn read(&self, address: usize, bytes: &mut [u8]) -> Result<()>;

    /// A `read` that first lets `next` submit more work, and does not wait for that.
    ///
    /// # Safety
    /// As for `read`, and that work leaves the bytes alone.
    unsafe fn read_behind(
        &self,
        address: usize,
        bytes: &mut [u8],
        next: &mut dyn FnMut(),
    ) -> Result<()> {
        next();
        // SAFETY: the caller's promise.
        unsafe { self.read(address, bytes) }
    }

    /// Waits for submitted work.
    fn synchronize(&self) -> Result<()>;

    /// Drops cached library plans and whatever else holds memory outside the pool.
    fn release_caches(&self);

    /// Copies `bytes` bytes within this device, as work in its order.
    ///
    /// # Safety
    /// Both ranges are this device's memory, and no array holds the one at `to` yet.
    unsafe fn copy(&self, from: usize, to: usize, bytes: usize) -> Result<()>;

    /// All the memory that it has, if that is its own.
    fn memory_bytes(&self) -> Option<usize> {
        None
    }

    /// Whether its exact `F32` products outrun those of its libraries.
    fn has_fast_products(&self) -> bool {
        false
    }

    /// Whether it can run a [`Step::Convolve`].
    fn can_convolve(&self) -> bool {
        false
    }

    /// A name under which ranks can meet, if it can be linked to their devices at all.
    fn new_link_id(&self) -> Option<LinkId> {
        None
    }

    /// Meets the other ranks, which all call this with one `id`.
    fn link(&'static self, _id: LinkId, _rank: usize, _size: usize) -> Option<Box<dyn Link>> {
        None
    }

    /// How to share memory with other code, or `None` if work here ends before its call returns.
    fn sharing(&self) -> Option<&dyn Sharing> {
        None
    }
}

/// A device on which other code has work in flight too, in streams that are named by addresses.
pub(crate) trait Sharing {
    /// The stream that takes all of the back end's work.
    fn stream(&self) -> usize;

    /// Makes what `later` is given from now on wait for what `earlier` has been given so far.
    ///
    /// # Safety
    /// Both are live streams of this device.
    unsafe fn order(&self, earlier: usize, later: usize) -> Result<()>;

    /// Whether kernels can read the byte at `address`.
    fn can_read(&self, address: usize) -> Result<bool>;

    /// Waits for the work in every stream.
    fn synchronize_all(&self) -> Result<()>;

    /// Waits for submitted work, and drops `owner` where the driver can be called.
    fn retire(&self, owner: Box<dyn Send>);
}

/// Moves one kind of memory between the ranks of a job, as work in its device's order.
pub(crate) trait Link: Send {
    /// Sums so many real numbers over all ranks.
    ///
    /// # Safety
    /// Both addresses have room for them, and every rank makes this call.
    unsafe fn sum(&self, from: usize, to: usize, count: usize, dtype: DType) -> Result<()>;

    /// # Safety
    /// Each piece is live memory, and its rank names one as long, in the same order.
    unsafe fn route(&self, sends: &[Piece], receives: &[Piece]) -> Result<()>;
}

pub(crate) struct Piece {
    pub rank: usize,
    pub address: usize,
    pub bytes: usize,
}

/// NCCL's `ncclUniqueId`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct LinkId(pub [u8; 128]);

/// Steps that are ready to run, any number of times and from several threads at once.
pub(crate) trait Executable: Send + Sync {
    /// Submits the steps. Whether their indices were in range may be left `pending`.
    ///
    /// # Safety
    /// `frame` holds the slots that were prepared, over live bases that are large enough, and
    /// nothing else uses a slot that a step writes.
    unsafe fn run(&self, frame: Frame<'_>, pending: &mut Pending) -> Result<(), Fault>;
}

/// Checks of indices that a device has been given.
pub(crate) trait Checking: Any {
    /// Waits for them, and gives the first that failed.
    fn wait(self: Box<Self>) -> Result<(), Fault>;
}

/// What the host has yet to learn from a card.
#[derive(Default)]
pub(crate) struct Pending {
    /// Work behind a failed check touches no memory but its own, and ends, but its results mean nothing.
    /// So they must not reach the host before a `wait`.
    pub checks: Option<Box<dyn Checking>>,
    /// The address of a `Bool` on the card, or 0. If it is false, kernels do nothing, though libraries work.
    pub guard: usize,
}

impl Pending {
    pub fn get<T: Checking>(&mut self) -> Option<&mut T> {
        (self.checks.as_deref_mut()? as &mut dyn Any).downcast_mut()
    }

    pub fn wait(&mut self) -> Result<(), Fault> {
        self.checks.take().map_or(Ok(()), Checking::wait)
    }
}

/// The memory of one run.
#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub slots: &'a [Slot],
    /// The address of each base.
    pub bases: &'a [usize],
}

impl Frame<'_> {
    pub fn address(&self, slot: SlotId) -> usize {
        let Slot { base, offset, .. } = self.slots[slot];
        self.bases[base] + offset
    }
}

/// Why a run stopped.
pub(crate) struct Fault {
    pub error: Error,
    /// The call of the graph whose operands were bad, if the same run would fail again.
    pub call: Option<usize>,
}

impl Fault {
    /// `index` did not pass `check`.
    pub fn checked(&Check { len, bound, site, call, .. }: &Check, index: i64) -> Self {
        let error = match bound {
            Bound::Axis => {
                error!(Index, "index {index} is out of range for an axis of length {len}")
            }
            Bound::Classes => {
                error!(
                    Index,
                    "class {index} is out of range: number the classes from 0 to {}",
                    len - 1
                )
            }
            Bound::Steps(limit) => return Self::past_limit(limit, site, call),
        };
        Self::of_call(error.at(site), call)
    }

    pub fn past_limit(limit: usize, site: Site, call: usize) -> Self {
        let error = error!(Limit, "the condition still holds after the limit of {limit} steps");
        Self::of_call(error.at(site), call)
    }

    pub fn of_call(error: Error, call: usize) -> Self {
        Self { call: (error.kind() != ErrorKind::OutOfMemory).then_some(call), error }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self { error, call: None }
    }
}
