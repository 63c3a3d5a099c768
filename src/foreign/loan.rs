//! Lends an array's memory to other code.

use std::ffi::c_void;
use std::fmt;

use super::Stream;
use crate::array::{Array, evaluate};
use crate::backend::{foreign, memory};
use crate::device_id::DeviceId;
use crate::error::{Result, during};
use crate::graph::Buffer;

/// Keeps an array's elements where other code can read them. See [`Array::lend`].
///
/// Dropping it waits for all work on its card, in any stream, since that may still be reading.
pub struct Loan {
    device: DeviceId,
    buffer: Buffer,
    waits: bool,
}

impl Loan {
    /// The first element, in the memory of the array's device. The rest follow in row-major order.
    /// It is aligned to 16 bytes, and nothing may be written there unless it is a [copy](Array::lend_copy).
    pub fn address(&self) -> *const c_void {
        self.buffer.address as *const c_void
    }

    /// Ends the loan without a call of the driver, so that another library's graph capture survives it.
    /// The wait comes with the card's next loan, [`wait`](crate::wait) or lack of memory.
    pub fn end_later(mut self) {
        self.waits = false;
        foreign::put_back(self.device, self.buffer.clone());
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if self.waits {
            // After a failure the card runs nothing any more.
            _ = foreign::synchronize_all(self.device);
        }
    }
}

impl fmt::Debug for Loan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Loan({:p} on {})", self.address(), self.device)
    }
}

impl Array {
    /// Lets other code read this array's elements where they are, for as long as the loan lasts.
    ///
    /// This starts the work behind them. On the CPU they are ready on return, and on a GPU they are
    /// ready for whatever `stream` is given from now on. What that code computes has no derivative
    /// until [`Custom`](crate::Custom) gives it one.
    ///
    /// ```
    /// use dualcast::{foreign::Stream, *};
    ///
    /// let loan = (2.0 * Array::new([1.0, 2.0], [2])).lend(Stream::default())?;
    /// // SAFETY: the array was of two f64s on the CPU, and the loan is still held.
    /// assert_eq!(unsafe { *loan.address().cast::<[f64; 2]>() }, [2.0, 4.0]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn lend(&self, stream: Stream) -> Result<Loan> {
        let (device, buffer) = during("lend", || self.lent(stream))?;
        Ok(Loan { device, buffer, waits: true })
    }

    /// [`lend`](Self::lend) for a copy of the elements, which the other code may overwrite.
    #[track_caller]
    pub fn lend_copy(&self, stream: Stream) -> Result<Loan> {
        during("lend_copy", || {
            let (meta, own) = (self.meta()?, evaluate::buffer(self.node()?)?);
            let buffer = memory::copy(meta.device, own, meta.bytes())?;
            // SAFETY: whoever made the stream vouched for it.
            unsafe { foreign::lend(meta.device, &buffer, stream.0)? };
            Ok(Loan { device: meta.device, buffer, waits: true })
        })
    }

    pub(super) fn lent(&self, stream: Stream) -> Result<(DeviceId, Buffer)> {
        let (device, buffer) = (self.meta()?.device, evaluate::buffer(self.node()?)?);
        // SAFETY: whoever made the stream vouched for it.
        unsafe { foreign::lend(device, buffer, stream.0)? };
        Ok((device, buffer.clone()))
    }
}
