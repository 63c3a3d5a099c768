//! Host memory: blocks for the pool, and scratch space for steps.

use std::alloc::{Layout, alloc, dealloc};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::CPU;
use crate::backend::interface::Backend;
use crate::backend::pool::Allocator;
use crate::error::{Result, ensure, error};

pub(super) const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// The most scratch that a thread keeps to itself. More comes from the pool.
const MAX_THREAD_SCRATCH: usize = 1 << 20;

/// What arrays must leave of the memory. Recording and planning use Rust's allocator, which aborts
/// where the pool gives an error.
const HEADROOM: usize = 64 << 20;

pub(super) struct Host;

/// Large blocks start at one of this many different offsets into their first huge page. Otherwise
/// the operands of a kernel would all compete for the same cache sets.
const STAGGERS: usize = 16;
const STAGGER: usize = 4096 + 5 * CACHE_LINE;

fn layout(bytes: usize) -> Option<Layout> {
    match bytes {
        ..HUGE_PAGE => Layout::from_size_align(bytes.max(1), CACHE_LINE).ok(),
        _ => Layout::from_size_align(bytes.checked_add(STAGGERS * STAGGER)?, HUGE_PAGE).ok(),
    }
}

impl Allocator for Host {
    fn allocate(&self, bytes: usize) -> Result<Option<usize>> {
        static LARGE_BLOCKS: AtomicUsize = AtomicUsize::new(0);
        static UNCHECKED_BYTES: AtomicUsize = AtomicUsize::new(0);

        let Some(layout) = layout(bytes) else { return Ok(None) };
        if UNCHECKED_BYTES.fetch_add(bytes, Ordering::Relaxed).saturating_add(bytes) >= HEADROOM / 8
        {
            if !has_room(bytes.saturating_add(HEADROOM)) {
                return Ok(None);
            }
            UNCHECKED_BYTES.store(0, Ordering::Relaxed);
        }
        // SAFETY: the layout is not empty.
        let block = unsafe { alloc(layout) };
        if block.is_null() || bytes < HUGE_PAGE {
            return Ok((!block.is_null()).then_some(block as usize));
        }
        #[cfg(target_os = "linux")]
        // SAFETY: the range is this block, and the advice changes no contents. A system that
        // refuses it only runs slower.
        unsafe {
            libc::madvise(block.cast(), layout.size(), libc::MADV_HUGEPAGE)
        };
        Ok(Some(block as usize + LARGE_BLOCKS.fetch_add(1, Ordering::Relaxed) % STAGGERS * STAGGER))
    }

    unsafe fn free(&self, address: usize, bytes: usize) {
        let layout = layout(bytes).expect("the block was allocated with this layout");
        // SAFETY: the caller passes a block from `allocate(bytes)` that nothing uses, and any
        // stagger is less than its alignment.
        unsafe { dealloc((address - address % layout.align()) as *mut u8, layout) };
    }
}

fn has_room(bytes: usize) -> bool {
    std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).is_ok()
}

/// Finds out whether `bytes` can be allocated, on behalf of code that would abort if not.
pub(in crate::backend) fn ensure_room(bytes: usize, purpose: &str) -> Result<()> {
    if !has_room(bytes) {
        CPU.release_caches();
        CPU.pool.release();
        ensure!(
            has_room(bytes),
            OutOfMemory,
            "out of memory: {bytes} bytes were needed to {purpose}"
        );
    }
    Ok(())
}

/// Asks for the cache line at `address`, which need not be valid, to be fetched ahead of its use.
#[inline(always)]
pub(super) fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: this is a hint that cannot fault, and every x86-64 processor has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address as *const i8);
    }
    _ = address;
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([u8; CACHE_LINE]);

/// Lends `body` the address of `bytes` bytes with any contents, aligned to a cache line.
pub(super) fn with_scratch<R>(bytes: usize, body: impl FnOnce(usize) -> R) -> Result<R> {
    thread_local!(static KEPT: Cell<Vec<Line>> = const { Cell::new(Vec::new()) });

    if bytes > MAX_THREAD_SCRATCH {
        let buffer = CPU.pool.allocate(bytes)?;
        return Ok(body(buffer.address));
    }
    // A thread that is exiting has lost its scratch, and makes do with a new one.
    let mut lines = KEPT.try_with(Cell::take).unwrap_or_default();
    let needed = bytes.div_ceil(CACHE_LINE);
    if lines.len() < needed {
        lines.try_reserve_exact(needed - lines.len()).map_err(|_| {
            error!(OutOfMemory, "out of memory: {bytes} bytes of scratch space were needed")
        })?;
        lines.resize(needed, Line([0; CACHE_LINE]));
    }
    let result = body(lines.as_mut_ptr() as usize);
    _ = KEPT.try_with(|kept| kept.set(lines));
    Ok(result)
}

/// # Safety
/// `address` holds `len` values of `T`, which nothing writes while the slice lives.
#[inline(always)]
pub(super) unsafe fn slice<'a, T>(address: usize, len: usize) -> &'a [T] {
    // SAFETY: passed on to the caller.
    unsafe { std::slice::from_raw_parts(address as *const T, len) }
}

/// # Safety
/// `address` holds `len` values of `T`, which nothing else uses while the slice lives.
#[inline(always)]
pub(super) unsafe fn slice_mut<'a, T>(address: usize, len: usize) -> &'a mut [T] {
    // SAFETY: passed on to the caller.
    unsafe { std::slice::from_raw_parts_mut(address as *mut T, len) }
}
