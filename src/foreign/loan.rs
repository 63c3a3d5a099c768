//! Lends an array's memory to other code.

use std::ffi::c_void;
use std::fmt;

use super::Stream;
use crate::array::{Array, evaluate};
use crate::backend::foreign;
use crate::device_id::DeviceId;
use crate::error::{Result, during};
use crate::graph::Buffer;

/// Keeps an array's elements where other code can read them. See [`Array::lend`].
///
/// Dropping it waits for all work on its card, in any stream, since that may still be reading.
pub struct Loan {
    device: DeviceId,
    buffer: Buffer,
}

impl Loan {
    /// The first element, in the memory of the array's device. The rest follow in row-major order.
    /// It is aligned to 16 bytes, and nothing may be written there.
    pub fn address(&self) -> *const c_void {
        self.buffer.address as *const c_void
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        // After a failure the card runs nothing any more.
        _ = foreign::synchronize_all(self.device);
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
        Ok(Loan { device, buffer })
    }

    pub(super) fn lent(&self, stream: Stream) -> Result<(DeviceId, Buffer)> {
        let (device, buffer) = (self.meta()?.device, evaluate::buffer(self.node()?)?);
        // SAFETY: whoever made the stream vouched for it.
        unsafe { foreign::lend(device, buffer, stream.0)? };
        Ok((device, buffer.clone()))
    }
}
