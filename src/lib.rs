//! Mixed-mode automatic differentiation of array programs, on the CPU and CUDA.

// The derive macro names this crate, also from within it.
extern crate self as dualcast;

mod array;
mod backend;
mod cache;
mod device_id;
mod dtype;
mod error;
pub mod foreign;
mod graph;
pub mod io;
pub mod nn;
mod ops;
pub mod optim;
mod plan;
pub mod scalar;
mod shape;
mod transform;

pub use array::Array;
pub use backend::{Counters, Device};
pub use dtype::{DType, Element};
pub use error::{Error, ErrorKind, Result};
pub use num_complex::{Complex32, Complex64};
pub use ops::*;
pub use scalar::{Dual, Var, derivative, gradient};
pub use transform::*;
