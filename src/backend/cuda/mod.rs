//! The CUDA back end. The driver, NVRTC, cuFFT and cuBLAS are all loaded at run time.
//!
//! Each stage imports only from those before it.
//!
//! 1. `source` names the kernel that a step needs, and writes its text.
//! 2. `load` opens the driver, and finds or compiles kernels.
//! 3. `launch` turns each step into calls that lack only addresses and numbers.
//! 4. `run` submits those one by one or, once their addresses repeat, as a graph.

mod launch;
mod load;
mod run;
mod source;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(crate) use self::source::DUAL_HEADER;
use self::source::{Code, signature::Signature};
use super::interface::Backend;
use crate::error::Result;
use crate::plan::Kernel;

/// The card with this number. Every call that succeeds gives the same back end.
pub(super) fn open(ordinal: usize) -> Result<&'static dyn Backend> {
    Ok(run::Cuda::open(ordinal)?)
}

/// The whole text that NVRTC is given for `kernel`. This needs no card and no library.
pub(crate) fn cuda_source(kernel: &Kernel) -> String {
    Code::Fused(Arc::new(Signature::of(kernel))).text()
}
