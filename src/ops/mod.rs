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
mod mode;
mod product;
mod random;
mod reduce;
pub(crate) mod rules;
mod slice;
mod softmax;
mod spread;
mod take;
mod transfer;
mod triangle;
mod view;
mod window;

pub use arguments::{Axes, Integers, Keep};
pub use elementwise::{broadcast, broadcast_many, broadcast_slice};
pub use fft::{FftAxes, Norm};
pub use mode::Mode;
pub use random::Key;
pub use slice::{Slice, Slices};

pub(crate) use gather::ScatterSum;
pub(crate) use matmul::Matmul;
pub(crate) use reduce::{Extreme, Sum};
pub(crate) use slice::Pack;
pub(crate) use transfer::Transfer;
pub(crate) use view::{Expand, Reshape};
