//! Fused kernels: a scalar program is interpreted over tiles that stay in the first-level cache,
//! with one vectorised loop for each instruction. Where it can be, a large kernel is compiled.

mod launch;
mod native;
mod reduce;
mod routine;
mod run;
mod tape;
mod tiling;
mod transfer;

pub(super) use launch::Launch;
pub(super) use native::Budget;
pub(super) use reduce::Summand;
pub(super) use tiling::Cursor;
