//! Takes over a producer's tensor.

use std::ffi::c_void;

use dualcast::foreign::{Memory, Stream};
use dualcast::{Array, Result};

use super::layout::{DLManagedTensor, DLManagedTensorVersioned, VERSION};
use crate::argument;
use crate::status::ensure;

/// A tensor that a producer has given up. Dropping this calls its deleter.
pub(super) enum Taken {
    Versioned(*mut DLManagedTensorVersioned),
    Unversioned(*mut DLManagedTensor),
}

// SAFETY: the header says that the deleter is called on any thread.
unsafe impl Send for Taken {}

impl Taken {
    /// The tensor, which is not null, is valid until its deleter is called. The stream is live.
    pub unsafe fn array(self, stream: *mut c_void, is_copied: bool) -> Result<Array> {
        // SAFETY: the caller's promise, and it leaves the elements alone until the deleter runs.
        unsafe {
            let memory = self.memory(stream)?;
            Ok(if is_copied { memory.copy() } else { memory.import(self) })
        }
    }

    unsafe fn memory(&self, stream: *mut c_void) -> Result<Memory> {
        // SAFETY: every version starts with its numbers, and the rest is read only if it is ours.
        let tensor = unsafe {
            match *self {
                Self::Unversioned(managed) => &(*managed).tensor,
                Self::Versioned(managed) => {
                    let [major, minor] = (*managed).version;
                    ensure!(
                        major == VERSION[0],
                        Argument,
                        "takes DLPack 1, but this is {major}.{minor}"
                    );
                    &(*managed).tensor
                }
            }
        };
        let (device, dtype) = (tensor.device.get()?, tensor.dtype.get()?);
        let rank = argument::length(tensor.rank.into(), "shape")?;
        // SAFETY: a tensor has that many lengths.
        let shape = unsafe { argument::lengths(tensor.shape, rank, "shape") }?;
        // A null pointer stays null under any offset, so that it is refused unless nothing is read.
        let offset = if tensor.data.is_null() { 0 } else { tensor.byte_offset };
        let fits =
            usize::try_from(offset).is_ok_and(|n| tensor.data.addr().checked_add(n).is_some());
        ensure!(fits, Limit, "the byte offset {offset} reaches beyond any address");
        let first = tensor.data.wrapping_byte_add(offset as usize);
        // SAFETY: the caller's promise.
        let memory =
            Memory::new(first, shape, dtype, &device).stream(unsafe { Stream::from_raw(stream) });
        if tensor.strides.is_null() {
            return Ok(memory);
        }
        // SAFETY: a tensor that has strides has that many.
        let strides = unsafe { argument::list(tensor.strides, rank, "strides") }?;
        Ok(memory.strides(strides.into_iter().map(argument::position).collect::<Vec<_>>()))
    }
}

impl Drop for Taken {
    fn drop(&mut self) {
        // SAFETY: the tensor is this value's own, and every version has its deleter in this place.
        unsafe {
            match *self {
                Self::Versioned(own) => (*own).deleter.into_iter().for_each(|delete| delete(own)),
                Self::Unversioned(own) => (*own).deleter.into_iter().for_each(|delete| delete(own)),
            }
        }
    }
}
