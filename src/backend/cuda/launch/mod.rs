//! Turns steps into calls of kernels and libraries, which lack only what each run brings.

pub(super) mod call;
mod chores;
pub(super) mod fault;
mod fused;
mod geometry;
pub(super) mod gpu;
pub(super) mod kernel;
pub(super) mod library;
mod product;
mod running_sum;
pub(super) mod screen;
mod serial;
mod sort;
mod update;
