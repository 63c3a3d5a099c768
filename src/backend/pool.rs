//! Keeps freed memory for reuse, since fresh pages and driver calls cost more than most kernels.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::error::{Result, error};
use crate::graph::Buffer;

/// The most idle blocks that a pool keeps.
const MAX_IDLE_BLOCKS: usize = 4096;

/// Idle bytes that are always allowed. Beyond them, twice the most that was ever live is.
const IDLE_ALLOWANCE: usize = 16 << 20;

/// Where a pool gets its memory.
pub(crate) trait Allocator: Send + Sync {
    /// The address of `bytes` new bytes, aligned to at least 64, or `None` if there is no room.
    fn allocate(&self, bytes: usize) -> Result<Option<usize>>;

    /// # Safety
    /// `address` came from `allocate(bytes)`, and no work that is yet to be submitted uses it.
    unsafe fn free(&self, address: usize, bytes: usize);
}

pub(crate) struct Pool {
    allocator: Box<dyn Allocator>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Size and address. Handing out the lowest address first makes a loop's addresses repeat,
    /// which lets it replay CUDA graphs.
    idle: BTreeSet<(usize, usize)>,
    usage: Usage,
    high_water: usize,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub live: usize,
    pub peak: usize,
    pub idle: usize,
}

impl Pool {
    pub fn new(allocator: impl Allocator + 'static) -> Self {
        Self { allocator: Box::new(allocator), state: Mutex::default() }
    }

    /// At least `bytes` bytes with any contents. Idle memory is released before this gives up.
    pub fn allocate(&'static self, bytes: usize) -> Result<Buffer> {
        // Sixteen sizes to each doubling waste at most a sixteenth.
        let size = bytes.max(1).next_multiple_of((bytes.next_power_of_two() / 32).max(64));
        let mut state = self.state.lock();
        let address = match state.idle.range((size, 0)..=(size, usize::MAX)).next().copied() {
            Some(block) => {
                state.idle.remove(&block);
                state.usage.idle -= size;
                block.1
            }
            None => self.grow(&mut state, size)?,
        };
        state.usage.live += size;
        state.usage.peak = state.usage.peak.max(state.usage.live);
        state.high_water = state.high_water.max(state.usage.live);
        let block = Block { pool: self, address, size, lent: AtomicBool::new(false) };
        Ok(Buffer { address, owner: Arc::new(block) })
    }

    fn grow(&self, state: &mut State, size: usize) -> Result<usize> {
        if state.usage.idle > IDLE_ALLOWANCE.max(2 * state.high_water) {
            self.drain(state);
        }
        if let Some(address) = self.allocator.allocate(size)? {
            return Ok(address);
        }
        self.drain(state);
        let live = state.usage.live;
        self.allocator.allocate(size)?.ok_or_else(|| {
            error!(
                OutOfMemory,
                "out of memory: {size} bytes were needed, with {live} already held by arrays"
            )
        })
    }

    fn drain(&self, state: &mut State) {
        for (size, address) in std::mem::take(&mut state.idle) {
            // SAFETY: an idle block came from this allocator, and nothing holds it.
            unsafe { self.allocator.free(address, size) };
        }
        state.usage.idle = 0;
    }

    /// Gives all idle memory back.
    pub fn release(&self) {
        self.drain(&mut self.state.lock());
    }

    pub fn usage(&self) -> Usage {
        self.state.lock().usage
    }

    pub fn reset_peak(&self) {
        let usage = &mut self.state.lock().usage;
        usage.peak = usage.live;
    }
}

/// Marks memory that other code has seen, so that it is freed instead of reused.
pub(crate) fn mark_lent(buffer: &Buffer) {
    if let Some(block) = buffer.owner.downcast_ref::<Block>() {
        block.lent.store(true, Ordering::Relaxed);
    }
}

/// Whether this is the only handle to a pool's block, which other code has never seen.
pub(super) fn is_exclusive(buffer: &Buffer) -> bool {
    let is_whole =
        |block: &Block| block.address == buffer.address && !block.lent.load(Ordering::Relaxed);
    Arc::strong_count(&buffer.owner) == 1 && buffer.owner.downcast_ref().is_some_and(is_whole)
}

struct Block {
    pool: &'static Pool,
    address: usize,
    size: usize,
    lent: AtomicBool,
}

impl Drop for Block {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        state.usage.live -= self.size;
        if *self.lent.get_mut() {
            drop(state);
            // SAFETY: the block came from this allocator, and this was its last owner.
            return unsafe { self.pool.allocator.free(self.address, self.size) };
        }
        state.idle.insert((self.size, self.address));
        state.usage.idle += self.size;
        if state.idle.len() > MAX_IDLE_BLOCKS
            && let Some((size, address)) = state.idle.pop_first()
        {
            state.usage.idle -= size;
            // SAFETY: an idle block came from this allocator, and nothing holds it.
            unsafe { self.pool.allocator.free(address, size) };
        }
    }
}
