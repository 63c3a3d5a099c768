//! DLPack
//!
//! Trades arrays with other libraries, as the versioned tensors of DLPack 1, or as the unversioned ones
//! that JAX uses. Include dlpack.h for their fields. A tensor changes owner as it passes, unlike any
//! other pointer.
//!
//! A `stream` is the other side's `cudaStream_t`, in the card's primary context. Null is the legacy
//! default stream, and on the CPU it is ignored. An event orders the two sides, and the host goes on.

mod export;
mod import;
mod layout;
#[cfg(test)]
mod tests;

use std::ffi::c_void;
use std::ptr::null_mut;

use dualcast::foreign::Stream;
use dualcast::{Array, Result};

use self::import::Taken;
use self::layout::{DLManagedTensor, DLManagedTensorVersioned, IS_COPIED, READ_ONLY};
use crate::argument;
use crate::array::operation;
use crate::device::dc_device;
use crate::handle::dc_array;
use crate::status::{dc_status, status};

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
    unsafe { importing("dc_from_dlpack", (tensor, stream), Taken::Versioned, false) }
}

/// `dc_from_dlpack` for a copy. The deleter has been called on return, and the memory may change.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_from_dlpack_copy(
    tensor: *mut DLManagedTensorVersioned,
    stream: *mut c_void,
) -> dc_array {
    // SAFETY: the pointer rule, and the deleter runs after the copy.
    unsafe { importing("dc_from_dlpack_copy", (tensor, stream), Taken::Versioned, true) }
}

/// `dc_from_dlpack` for an unversioned tensor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_from_dlpack_unversioned(
    tensor: *mut DLManagedTensor,
    stream: *mut c_void,
) -> dc_array {
    // SAFETY: as for `dc_from_dlpack`.
    unsafe { importing("dc_from_dlpack_unversioned", (tensor, stream), Taken::Unversioned, false) }
}

/// `dc_from_dlpack_copy` for an unversioned tensor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_from_dlpack_unversioned_copy(
    tensor: *mut DLManagedTensor,
    stream: *mut c_void,
) -> dc_array {
    let name = "dc_from_dlpack_unversioned_copy";
    // SAFETY: as for `dc_from_dlpack_copy`.
    unsafe { importing(name, (tensor, stream), Taken::Unversioned, true) }
}

/// The frame of an import, by the pointer rule. Unless it is a copy, the elements stay unchanged until
/// the deleter runs.
unsafe fn importing<T>(
    name: &'static str,
    (tensor, stream): (*mut T, *mut c_void),
    take: fn(*mut T) -> Taken,
    copy: bool,
) -> dc_array {
    // SAFETY: the caller's promise.
    operation(name, || unsafe {
        argument::check(tensor, 1, "tensor")?;
        take(tensor).array(stream, copy)
    })
}

/// Starts the work behind an array, and describes its memory in a new tensor, or sets that to null
/// on failure. The elements are row-major, flagged read-only, and ready for whatever `stream` is
/// given from now on.
///
/// They last until you call the tensor's deleter, from any thread, whatever becomes of the handle.
/// The deleter returns at once. The card's next export or `dc_wait` then waits for all work on it, in
/// any stream, and frees the memory.
///
/// PyTorch ignores the flag, and a write would change the array and all that is computed from it. Give
/// `dc_to_dlpack_copy` to a consumer that may write.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_to_dlpack(
    x: dc_array,
    stream: *mut c_void,
    tensor: *mut *mut DLManagedTensorVersioned,
) -> dc_status {
    let export = |x: &Array, stream| export::versioned(x, x.lend(stream)?, READ_ONLY);
    // SAFETY: the pointer rule.
    unsafe { exporting("dc_to_dlpack", (x, stream, tensor), export) }
}

/// `dc_to_dlpack` for a copy, which the consumer may overwrite.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_to_dlpack_copy(
    x: dc_array,
    stream: *mut c_void,
    tensor: *mut *mut DLManagedTensorVersioned,
) -> dc_status {
    let export = |x: &Array, stream| export::versioned(x, x.lend_copy(stream)?, IS_COPIED);
    // SAFETY: the pointer rule.
    unsafe { exporting("dc_to_dlpack_copy", (x, stream, tensor), export) }
}

/// `dc_to_dlpack_copy` for an unversioned tensor. Such a tensor cannot be read-only, so it is never
/// shared.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_to_dlpack_unversioned_copy(
    x: dc_array,
    stream: *mut c_void,
    tensor: *mut *mut DLManagedTensor,
) -> dc_status {
    let export = |x: &Array, stream| export::unversioned(x, x.lend_copy(stream)?);
    // SAFETY: the pointer rule.
    unsafe { exporting("dc_to_dlpack_unversioned_copy", (x, stream, tensor), export) }
}

/// The frame of an export, by the pointer rule, which for a stream says that it is live.
unsafe fn exporting<T>(
    name: &'static str,
    (x, stream, tensor): (dc_array, *mut c_void, *mut *mut T),
    export: impl FnOnce(&Array, Stream) -> Result<*mut T>,
) -> dc_status {
    // SAFETY: the pointer rule.
    status(name, || unsafe {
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
