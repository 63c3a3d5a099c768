//! Mixed-mode automatic differentiation of array programs, on the CPU and CUDA.
//!
//! Elementwise work is differentiated forwards, by dual numbers inside fused kernels. Reverse mode
//! handles the rest: reductions, matrix products, FFTs, indexing and moves between devices.
//!
//! ```
//! use dualcast::*;
//!
//! let x = Array::new([1.0, 2.0, 4.0, 8.0], [4]).to(&Device::best());
//! let (loss, slope) = value_and_grad(|x| x.rfft(-1).abs2().sum(), &x)?;
//! assert_eq!(loss.item::<f64>()?, 295.0);
//! assert_eq!(slope.to_vec::<f64>()?, [14.0, 28.0, 26.0, 52.0]);
//! # Ok::<(), Error>(())
//! ```
//!
//! | for | see |
//! | --- | --- |
//! | arrays and their operations | [`Array`], [`Device`], [`Key`], [`broadcast`] |
//! | derivatives | [`grad`], [`vjp`], [`jvp`], [`jacobian`], [`hessian`], [`Tree`](trait@Tree) |
//! | doubts about a gradient | [`gradcheck`], [`audit`] |
//! | loops and branches | [`scan`], [`iterate`], [`while_loop`], [`cond`], [`Loop`] |
//! | speed and memory | [`compile`], [`vmap`], [`checkpoint`], [`plan()`] |
//! | your own rules and code | [`Custom`], [`Opaque`], [`foreign`] |
//! | derivatives of plain scalar code | [`scalar`] |
//! | differential equations, linear systems and roots | [`solve`] |
//! | several processes | [`ranks`] |
//! | training and files | [`nn`], [`optim`], [`io`] |

#![deny(unsafe_code)]

// The derive macro names this crate, also from within it.
extern crate self as dualcast;

mod array;
#[expect(unsafe_code, reason = "runs kernels on raw memory, and calls CUDA")]
mod backend;
mod cache;
mod device_id;
mod dtype;
mod error;
#[expect(unsafe_code, reason = "takes other code's addresses and streams")]
pub mod foreign;
mod graph;
pub mod io;
mod linalg;
pub mod nn;
mod ops;
pub mod optim;
mod plan;
pub mod ranks;
pub mod scalar;
mod scoped;
mod shape;
pub mod solve;
mod transform;

pub use array::Array;
use array::collectives::without_collectives;
pub use backend::{Counters, Device};
pub use dtype::{DType, Element};
pub use error::{Error, ErrorKind, Result};
pub use graph::Precision;
pub use num_complex::{Complex32, Complex64};
pub use ops::*;
pub use scalar::{Dual, Var, derivative, gradient};
pub use transform::*;

/// Runs the manual's snippets as tests.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/guide.md")]
#[doc = include_str!("../docs/loops.md")]
#[doc = include_str!("../docs/solvers.md")]
#[doc = include_str!("../docs/networks.md")]
#[doc = include_str!("../docs/ranks.md")]
mod manual {}
