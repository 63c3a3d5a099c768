//! Devices, and the back ends that run plans on them. Back ends know nothing of derivatives.

mod counters;
mod cpu;
mod cuda;
mod device;
pub(crate) mod foreign;
mod interface;
pub(crate) mod memory;
mod pool;
mod replay;
mod run;
#[cfg(test)]
mod testing;

pub use counters::Counters;
pub(crate) use cuda::{DUAL_HEADER, cuda_source};
pub use device::Device;
pub(crate) use interface::Fault;
pub(crate) use run::Prepared;
