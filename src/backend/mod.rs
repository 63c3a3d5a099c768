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

use crate::device_id::DeviceId;

pub(crate) fn can_convolve(device: DeviceId) -> bool {
    device::backend(device).can_convolve()
}

pub(crate) fn memory_bytes(device: DeviceId) -> Option<usize> {
    device::backend(device).memory_bytes()
}
