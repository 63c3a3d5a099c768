//! The CUDA back end. The driver, NVRTC, cuFFT and cuBLAS are all loaded at run time.
//!
//! Preparing steps names the kernels that they need (`code`), finds or compiles those (`modules`),
//! and turns each step into calls that lack only addresses and numbers (`call`). An `executable`
//! submits them one by one or, once its addresses repeat, as a `graph`.

#[cfg(test)]
mod against_cpu;
mod blas;
mod call;
mod code;
mod context;
mod device;
mod disk;
#[cfg(test)]
mod dual_header;
mod executable;
mod fft;
mod function;
mod fused;
mod geometry;
mod graph;
mod homes;
mod indexed;
mod launch;
mod modules;
mod nvrtc;
mod product;
mod scan;
mod schedule;
mod sharing;
mod signature;
mod spelling;
#[cfg(test)]
mod tests;

pub(crate) use code::DUAL_HEADER;

use super::interface::Backend;
use crate::error::Result;
use crate::plan::Kernel;

/// The card with this number. Every call that succeeds gives the same back end.
pub(super) fn open(ordinal: usize) -> Result<&'static dyn Backend> {
    Ok(device::Gpu::open(ordinal)?)
}

/// The whole text that NVRTC is given for `kernel`. This needs no card and no library.
pub(crate) fn source(kernel: &Kernel) -> String {
    code::Code::Fused(signature::Signature::of(kernel)).text()
}
