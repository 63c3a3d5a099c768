//! Allocates buffers on any device, and copies bytes in and out of them.

use std::sync::atomic::Ordering;
use std::sync::{LazyLock, OnceLock};

use super::dispatch::backend;
use super::{foreign, pool};
use crate::cache::Cache;
use crate::device_id::DeviceId;
use crate::dtype::{DType, Element};
use crate::error::{Error, ErrorKind, Result, error};
use crate::graph::{Buffer, Node};

/// Names a small array that operations need again and again, such as an FFT's scale array.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ConstantKey {
    pub device: DeviceId,
    pub dtype: DType,
    /// Whatever else its elements depend on.
    pub parameters: [u64; 3],
}

/// Such arrays, where they are used. Weighed in bytes.
pub(crate) static CONSTANTS: LazyLock<Cache<ConstantKey, Node>> =
    LazyLock::new(|| Cache::new(64 << 20));

/// Empties the cache of plans, once there is one. Plans hold memory too.
pub(super) static FORGET_PLANS: OnceLock<fn()> = OnceLock::new();

/// Empties the caches that hold memory, and then the pool.
pub(super) fn release(device: DeviceId) {
    foreign::reclaim(device);
    CONSTANTS.clear();
    FORGET_PLANS.get().inspect(|forget| forget());
    backend(device).release_caches();
    backend(device).pool().release();
}

/// Tries `work` once more, after releasing what can be, if it runs out of memory.
pub(super) fn with_retry<T, E>(
    device: DeviceId,
    kind: impl Fn(&E) -> ErrorKind,
    work: impl Fn() -> Result<T, E>,
) -> Result<T, E> {
    match work() {
        Err(error) if kind(&error) == ErrorKind::OutOfMemory => {
            release(device);
            work()
        }
        outcome => outcome,
    }
}

pub(super) fn allocate(device: DeviceId, bytes: usize) -> Result<Buffer> {
    with_retry(device, Error::kind, || backend(device).pool().allocate(bytes))
}

/// A new buffer with the first `bytes` bytes of another on the same device.
pub(crate) fn copy(device: DeviceId, from: &Buffer, bytes: usize) -> Result<Buffer> {
    let buffer = allocate(device, bytes)?;
    if bytes > 0 {
        // SAFETY: both have that many bytes, and the new one is no array's yet.
        unsafe { backend(device).copy(from.address, buffer.address, bytes)? };
        backend(device).tally().launches.fetch_add(1, Ordering::Relaxed);
    }
    Ok(buffer)
}

/// A new buffer that starts with `bytes` bytes from `offset` in `source`, and ends on a whole word.
///
/// # Safety
/// `source` has those bytes.
pub(crate) unsafe fn copy_part(
    device: DeviceId,
    source: &Buffer,
    offset: usize,
    bytes: usize,
) -> Result<Buffer> {
    let target = allocate(device, bytes.next_multiple_of(size_of::<u64>()))?;
    // SAFETY: the caller's promise, and the target is new.
    unsafe { backend(device).copy(source.address + offset, target.address, bytes)? };
    Ok(target)
}

/// A buffer that may be overwritten: the given one, if nobody else has it, or else a copy.
pub(super) fn exclusive(device: DeviceId, buffer: Buffer, bytes: usize) -> Result<Buffer> {
    if pool::is_exclusive(&buffer) { Ok(buffer) } else { copy(device, &buffer, bytes) }
}

/// A new buffer that holds `bytes`.
pub(crate) fn upload(device: DeviceId, bytes: &[u8]) -> Result<Buffer> {
    let buffer = allocate(device, bytes.len())?;
    // SAFETY: the buffer is new, and that long.
    unsafe { backend(device).write(buffer.address, bytes)? };
    Ok(buffer)
}

/// The elements of an evaluated node whose type is `T`.
pub(crate) fn download<T: Element>(node: &Node) -> Result<Vec<T>> {
    let (meta, bytes) = (node.meta(), node.meta().bytes());
    assert_eq!(meta.dtype(), T::DTYPE);
    let buffer = node.outcome().expect("the node is evaluated").as_ref().map_err(Error::clone)?;
    let mut elements: Vec<T> = with_retry(DeviceId::Cpu, Error::kind, || {
        let zeros = bytemuck::try_zeroed_vec(meta.count());
        zeros.map_err(|()| error!(OutOfMemory, "out of host memory: {bytes} bytes were needed"))
    })?;
    // SAFETY: the vector and the buffer both have `bytes` bytes, and the buffer's are valid `T`s.
    unsafe {
        let target = std::slice::from_raw_parts_mut(elements.as_mut_ptr().cast(), bytes);
        backend(meta.device).read(buffer.address, target)?;
    }
    Ok(elements)
}

/// Waits until `device` has finished all the work submitted to it.
pub(crate) fn synchronize(device: DeviceId) -> Result<()> {
    foreign::reclaim(device);
    backend(device).synchronize()
}
