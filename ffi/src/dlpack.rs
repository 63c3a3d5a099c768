//! DLPack
//!
//! Trades arrays with other libraries, without copying them, as the versioned tensors of DLPack 1.
//! Include dlpack.h for their fields. A tensor changes owner as it passes, unlike any other pointer.
//!
//! A `stream` is the other side's `cudaStream_t`, in the card's primary context. Null is the legacy
//! default stream, and on the CPU it is ignored. An event orders the two sides, and the host goes on.

mod layout;
#[cfg(test)]
mod tests;

use std::ffi::c_void;
use std::ptr::null_mut;

use dualcast::foreign::{Loan, Memory, Stream};
use dualcast::{Array, Result};

use self::layout::{DLManagedTensorVersioned, READ_ONLY, Tensor, VERSION};
use crate::argument;
use crate::array::operation;
use crate::device::dc_device;
use crate::handle::dc_array;
use crate::status::{dc_status, ensure, guard, status};

/// An array that reads `tensor` in place, under any strides, after the work that `stream` has been
/// given so far. Booleans, and elements whose address is no multiple of their size, are copied.
///
/// Evaluation is lazy, so the elements must stay unchanged until the tensor's deleter is called:
/// when the array is freed, all that was built on it is evaluated or freed, and the card has
/// finished. That happens once, on any thread, and at once if this call fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_from_dlpack(
    tensor: *mut DLManagedTensorVersioned,
    stream: *mut c_void,
) -> dc_array {
    // SAFETY: the pointer rule, and the caller leaves the elements alone until the deleter runs.
    operation("dc_from_dlpack", || unsafe {
        let taken = Taken::new(tensor)?;
        Ok(taken.memory(stream)?.import(taken))
    })
}

/// `dc_from_dlpack` for a copy. The deleter has been called on return, and the memory may change.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_from_dlpack_copy(
    tensor: *mut DLManagedTensorVersioned,
    stream: *mut c_void,
) -> dc_array {
    // SAFETY: the pointer rule, and the deleter runs after the copy.
    operation("dc_from_dlpack_copy", || unsafe {
        let taken = Taken::new(tensor)?;
        Ok(taken.memory(stream)?.copy())
    })
}

/// Starts the work behind an array, and describes its memory in a new tensor, or sets that to null
/// on failure. The elements are row-major, flagged read-only, and ready for whatever `stream` is
/// given from now on.
///
/// They last until you call the tensor's deleter, from any thread, whatever becomes of the handle.
/// The deleter first waits for all work on the card, in any stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_to_dlpack(
    x: dc_array,
    stream: *mut c_void,
    tensor: *mut *mut DLManagedTensorVersioned,
) -> dc_status {
    // SAFETY: the pointer rule, which for a stream says that it is live.
    status("dc_to_dlpack", || unsafe {
        argument::write(tensor, null_mut(), "tensor")?;
        argument::write(tensor, export(&x.get()?, Stream::from_raw(stream))?, "tensor")
    })
}

/// The `cudaStream_t` that takes all of this library's work on a device, or null for the CPU.
///
/// Give it to a producer that orders streams itself, such as Python's `__dlpack__`. As a `stream`
/// above, it asks for no ordering.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_device_stream(
    device: dc_device,
    stream: *mut *mut c_void,
) -> dc_status {
    // SAFETY: the pointer rule.
    status("dc_device_stream", || unsafe {
        argument::write(stream, Stream::of(&device.get()?).as_raw(), "stream")
    })
}

/// A tensor that a producer has given up. Dropping this calls its deleter.
struct Taken(*mut DLManagedTensorVersioned);

// SAFETY: the header says that the deleter is called on any thread.
unsafe impl Send for Taken {}

impl Taken {
    /// The tensor is valid until its deleter is called.
    unsafe fn new(tensor: *mut DLManagedTensorVersioned) -> Result<Self> {
        argument::check(tensor, 1, "tensor")?;
        Ok(Self(tensor))
    }

    /// The stream is live for as long as the result is used.
    unsafe fn memory(&self, stream: *mut c_void) -> Result<Memory> {
        // SAFETY: every version starts with these numbers, and the rest is read only if it is ours.
        let tensor = unsafe {
            let [major, minor] = (*self.0).version;
            ensure!(major == VERSION[0], Argument, "takes DLPack 1, but this is {major}.{minor}");
            &(*self.0).tensor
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
            if let Some(deleter) = (*self.0).deleter {
                deleter(self.0);
            }
        }
    }
}

/// An exported tensor, in front of all that it points to.
#[repr(C)]
struct Exported {
    managed: DLManagedTensorVersioned,
    shape: Vec<i64>,
    strides: Vec<i64>,
    loan: Loan,
}

fn export(x: &Array, stream: Stream) -> Result<*mut DLManagedTensorVersioned> {
    let shape: Vec<i64> = x.shape()?.iter().map(|&length| length as i64).collect();
    let strides: Vec<i64> = (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect();
    let loan = x.lend(stream)?;
    let tensor = Tensor {
        data: if x.size()? == 0 { null_mut() } else { loan.address().cast_mut() },
        device: x.device()?.into(),
        rank: shape.len() as i32,
        dtype: x.dtype()?.try_into()?,
        shape: shape.as_ptr(),
        strides: strides.as_ptr(),
        byte_offset: 0,
    };
    let managed = DLManagedTensorVersioned {
        version: VERSION,
        context: null_mut(),
        deleter: Some(delete),
        flags: READ_ONLY,
        tensor,
    };
    Ok(Box::into_raw(Box::new(Exported { managed, shape, strides, loan })).cast())
}

unsafe extern "C" fn delete(tensor: *mut DLManagedTensorVersioned) {
    // A deleter has no way to report.
    _ = guard("deleter", || {
        argument::check(tensor, 1, "tensor")?;
        // SAFETY: `export` made this tensor, whose consumer deletes it once.
        drop(unsafe { Box::from_raw(tensor.cast::<Exported>()) });
        Ok(())
    });
}
