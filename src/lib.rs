//! Mixed-mode automatic differentiation of array programs, on the CPU and CUDA.

mod backend;
mod cache;
mod device_id;
mod dtype;
mod error;
mod graph;
mod plan;
pub mod scalar;
mod shape;

pub use backend::Counters;
pub use dtype::{DType, Element};
pub use error::{Error, ErrorKind, Result};
pub use num_complex::{Complex32, Complex64};
pub use scalar::{Dual, derivative, gradient};
