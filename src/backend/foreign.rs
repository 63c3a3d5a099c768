//! Buffers over other code's memory, and the order between its work and a device's.

use std::sync::Arc;

use parking_lot::Mutex;

use super::dispatch::backend;
use super::pool;
use crate::device_id::DeviceId;
use crate::error::{Result, ensure};
use crate::graph::Buffer;

/// What every buffer's address is a multiple of.
pub(crate) const ALIGNMENT: usize = 16;

/// Another's memory, whose owner must outlive the work that reads it.
struct Imported {
    device: DeviceId,
    /// The lock is never taken: it spares the owner from being `Sync`.
    owner: Mutex<Box<dyn Send>>,
}

impl Drop for Imported {
    fn drop(&mut self) {
        if let Some(sharing) = backend(self.device).sharing() {
            sharing.retire(std::mem::replace(self.owner.get_mut(), Box::new(())));
        }
    }
}

/// A buffer that starts at the last multiple of [`ALIGNMENT`] up to `address`, and that later work
/// reads only after what `stream` has been given so far.
///
/// # Safety
/// `stream` is live, and `bytes` bytes at `address` stay valid until `owner` is dropped.
pub(crate) unsafe fn import(
    device: DeviceId,
    (address, bytes): (usize, usize),
    stream: usize,
    owner: Box<dyn Send>,
) -> Result<Buffer> {
    if let Some(sharing) = backend(device).sharing() {
        // One stray address would end all CUDA work in the process.
        for end in [address, address + bytes - 1] {
            ensure!(sharing.can_read(end)?, Argument, "address {end:#x} is not memory of {device}");
        }
    }
    // SAFETY: the caller's promise.
    unsafe { follow(device, stream)? };
    let owner = Arc::new(Imported { device, owner: Mutex::new(owner) });
    Ok(Buffer { address: address - address % ALIGNMENT, owner })
}

/// Lets what `stream` is given from now on read `buffer`, which is then never reused.
///
/// # Safety
/// `stream` is live.
pub(crate) unsafe fn lend(device: DeviceId, buffer: &Buffer, stream: usize) -> Result<()> {
    reclaim(device);
    pool::mark_lent(buffer);
    let Some(sharing) = backend(device).sharing() else { return Ok(()) };
    // SAFETY: the caller's promise.
    unsafe { sharing.order(sharing.stream(), stream) }
}

/// Makes the device's later work wait for what `stream` has been given so far.
///
/// # Safety
/// `stream` is live.
pub(crate) unsafe fn follow(device: DeviceId, stream: usize) -> Result<()> {
    let Some(sharing) = backend(device).sharing() else { return Ok(()) };
    // SAFETY: the caller's promise.
    unsafe { sharing.order(stream, sharing.stream()) }
}

/// Waits for everyone's work on the device.
pub(crate) fn synchronize_all(device: DeviceId) -> Result<()> {
    backend(device).sharing().map_or(Ok(()), |sharing| sharing.synchronize_all())
}

/// Buffers whose loans have ended, and that other code's work may still be reading.
static RETURNED: Mutex<Vec<(DeviceId, Buffer)>> = Mutex::new(Vec::new());

/// Keeps a buffer until the next [`reclaim`], if its device works on its own. This calls no driver.
pub(crate) fn put_back(device: DeviceId, buffer: Buffer) {
    if backend(device).sharing().is_some() {
        RETURNED.lock().push((device, buffer));
    }
}

/// Drops the buffers that were put back, once everyone's work has ended.
pub(super) fn reclaim(device: DeviceId) {
    let returned = Vec::from_iter(RETURNED.lock().extract_if(.., |own| own.0 == device));
    if !returned.is_empty() {
        // After a failure the card runs nothing any more.
        _ = synchronize_all(device);
    }
}

/// The stream that takes the device's work, or 0 if it has none.
pub(crate) fn stream(device: DeviceId) -> usize {
    backend(device).sharing().map_or(0, |sharing| sharing.stream())
}
