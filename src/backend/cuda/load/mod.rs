//! Loads the driver and NVRTC, and through them kernels: from memory, from disk or by compiling.

pub(super) mod context;
mod disk;
pub(super) mod driver;
pub(super) mod library;
pub(super) mod modules;
pub(super) mod nvrtc;
