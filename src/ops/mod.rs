//! Array operations, one family a file: its methods, shape checks, tangent, adjoint and batching.
//!
//! Every rule builds ordinary operations on its operands' device. So a cotangent is never made on
//! the host, and derivatives of any order come free.

mod arguments;
mod at;
mod axes;
mod boundary;
mod contract;
mod convolution;
mod convolve;
mod create;
mod dct;
mod einsum;
pub(crate) mod elementwise;
mod fft;
mod frequencies;
mod gather;
mod hfft;
mod join;
mod matmul;
mod mode;
mod order;
mod product;
mod random;
mod reduce;
mod repeat;
mod routine;
pub(crate) mod rules;
mod sample;
mod sampling;
mod scatter;
mod search;
mod shuffle;
mod slice;
mod sliding;
mod softmax;
mod spread;
mod stft;
mod subset;
mod take;
mod transfer;
mod triangle;
mod truth;
mod view;
mod window;

pub use arguments::{Arrays, Axes, Integers, Keep};
pub use at::At;
pub use boundary::Boundary;
pub use convolve::ConvolveMode;
pub use dct::DctKind;
pub use elementwise::{broadcast, broadcast_many, broadcast_slice};
pub use fft::{FftAxes, Norm};
pub use mode::Mode;
pub use random::Key;
pub use repeat::MeshIndexing;
pub use slice::{Slice, Slices};
pub use stft::Stft;
pub use subset::Unique;

pub(crate) use arguments::Reduced;
pub(crate) use gather::ScatterSum;
pub(crate) use reduce::{Extreme, Sum};
pub(crate) use slice::Pack;
pub(crate) use transfer::{Transfer, common_meta};
pub(crate) use view::{Expand, Reshape};
