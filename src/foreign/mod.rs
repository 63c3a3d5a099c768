//! Trades memory with other code, without copying it.
//!
//! [`Memory`] describes another library's elements and makes an array of them. [`Array::lend`] goes
//! the other way. Memory that has crossed in either direction is never written, and never reused
//! for another array. On a GPU each hand-over names the other code's [`Stream`], and an event puts
//! the two sides' work in order while the host carries on.
//!
//! With the feature `cust`, `Array::from_device_buffer` and `Array::lend_to` do the same safely for
//! cust's buffers and streams, and [`Dual`](crate::Dual) is `DeviceCopy`.
//!
//! [`Array::lend`]: crate::Array::lend

#[cfg(feature = "cust")]
mod cust;
mod import;
mod loan;
mod stream;

pub use import::Memory;
pub use loan::Loan;
pub use stream::Stream;

#[cfg(feature = "cust")]
pub use self::cust::{DeviceElement, DeviceLoan};

/// The text of `dual.cuh`: [`Dual`](crate::Dual) for your own CUDA C++, with the same layout,
/// arithmetic and functions. It includes nothing, and serves NVRTC and nvcc alike.
///
/// ```
/// let kernel = r#"
///     extern "C" __global__ void slopes(const float* x, Dual<float, 1>* y) {
///         y[threadIdx.x] = 2 * swish(dualcast::variable<1>(x[threadIdx.x], 0));
///     }"#;
/// let source = [dualcast::foreign::DUAL_CUH, kernel].concat();
/// assert!(source.contains("struct Dual"));
/// ```
pub const DUAL_CUH: &str = crate::backend::DUAL_HEADER;
