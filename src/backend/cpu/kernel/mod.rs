//! Fused kernels. The domain is seen as a matrix of *lines* and *lanes*, and is cut into tiles that
//! stay in the caches. A kernel's program is split into stages, which pass values in buffers of
//! one tile. A stage is one compiled loop where it can be, and is otherwise interpreted, with one
//! vectorised loop for each instruction.
//!
//! `launch` prepares a kernel once, through `rewrite`, `schedule`, `bind` and `tiling`. `run` shares out its
//! tasks, `worker` walks a task's tiles, and `pass` runs a stage by `native` code or by its `bytecode`.

mod access;
mod bind;
mod bytecode;
mod geometry;
mod indexed;
mod job;
mod launch;
mod native;
mod pass;
mod reduce;
mod rewrite;
mod routine;
mod run;
mod scatter;
mod schedule;
mod serial;
mod stage;
#[cfg(test)]
mod tests;
mod tiling;
mod transfer;
mod worker;

pub(super) use launch::Launch;
pub(super) use native::Budget;
pub(super) use reduce::Summand;
pub(super) use serial::Launch as SerialLaunch;
