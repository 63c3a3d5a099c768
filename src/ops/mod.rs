//! Array operations, one family a file: its methods, shape checks, tangent, adjoint and batching.
//!
//! Every rule builds ordinary operations on its operands' device. So a cotangent is never made on
//! the host, and derivatives of any order come free.

mod arguments;
mod create;
pub(crate) mod elementwise;
mod fft;
mod frequencies;
mod gather;
mod join;
mod matmul;
mod product;
mod random;
mod reduce;
pub(crate) mod rules;
mod slice;
mod softmax;
mod spread;
mod take;
mod transfer;
mod view;

pub use arguments::{Axes, Integers, Keep};
pub use elementwise::{broadcast, broadcast_many, broadcast_slice};
pub use fft::{FftAxes, Norm};
pub use random::Key;
pub use slice::{Slice, Slices};
