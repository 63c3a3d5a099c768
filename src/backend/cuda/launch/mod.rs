//! Turns steps into calls of kernels and libraries, which lack only what each run brings.

mod blas;
pub(super) mod call;
pub(super) mod fault;
pub(super) mod fft;
mod fused;
mod geometry;
pub(super) mod gpu;
pub(super) mod kernel;
mod product;
mod running_sum;
mod serial;
mod solver;
mod sort;
mod update;
