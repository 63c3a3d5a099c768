//! Names the CUDA stream on the other side of a hand-over.

use std::ffi::c_void;

use crate::backend::{Device, foreign};

/// A CUDA stream, which this does not own. On the CPU it is ignored.
///
/// The default is CUDA's legacy default stream.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stream(pub(super) usize);

impl Stream {
    /// The stream that takes all of dualcast's work on `device`, and never ends.
    ///
    /// Name it in a hand-over that needs no ordering: because the other code works in this very
    /// stream, or has made it wait already, as a DLPack producer does.
    pub fn of(device: &Device) -> Self {
        Self(foreign::stream(device.0))
    }

    /// A `CUstream` or `cudaStream_t`. Null and 1 are the legacy default stream, and 2 is the
    /// calling thread's.
    ///
    /// # Safety
    /// Whenever the result is used, the stream is live, and is in the primary context of the card
    /// that it is used with.
    pub unsafe fn from_raw(stream: *mut c_void) -> Self {
        Self(stream as usize)
    }

    /// The `CUstream`.
    pub fn as_raw(self) -> *mut c_void {
        self.0 as *mut c_void
    }
}
