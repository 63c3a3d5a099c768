//! The CUDA back end. The driver and all of NVIDIA's libraries are loaded at run time.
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

use self::source::Code;
pub(crate) use self::source::DUAL_HEADER;
use super::interface::Backend;
use crate::error::Result;
use crate::plan::Step;

/// The card with this number. Every call that succeeds gives the same back end.
pub(super) fn open(ordinal: usize) -> Result<&'static dyn Backend> {
    Ok(run::Cuda::open(ordinal)?)
}

/// How many cards the driver finds. Without a driver there are none.
pub(crate) fn card_count() -> usize {
    load::driver::count().unwrap_or(0)
}

/// The whole text that NVRTC is given for `step`, if any. This needs no card and no library.
pub(crate) fn cuda_source(step: &Step) -> String {
    Code::of(step, "").map(|code| code.text()).unwrap_or_default()
}
