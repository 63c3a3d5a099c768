//! Turns steps into calls of kernels and libraries, which lack only what each run brings.

pub(super) mod call;
pub(super) mod fault;
mod fused;
mod geometry;
pub(super) mod gpu;
pub(super) mod kernel;
pub(super) mod library;
mod product;
mod running_sum;
mod serial;
mod sort;
mod update;
