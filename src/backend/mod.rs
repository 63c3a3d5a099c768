//! Devices, and the back ends that run plans on them. Back ends know nothing of derivatives.

mod counters;
mod cpu;
mod cuda;
mod device;
mod dispatch;
pub(crate) mod foreign;
mod interface;
pub(crate) mod memory;
mod pool;
pub(crate) mod ranks;
mod run;
#[cfg(test)]
mod testing;

pub use counters::Counters;
pub(crate) use cuda::{DUAL_HEADER, card_count, cuda_source};
pub use device::Device;
pub(crate) use interface::Fault;
pub(crate) use run::Prepared;

use crate::device_id::DeviceId;

pub(crate) fn can_convolve(device: DeviceId) -> bool {
    dispatch::backend(device).can_convolve()
}

pub(crate) fn has_fast_products(device: DeviceId) -> bool {
    dispatch::backend(device).has_fast_products()
}

pub(crate) fn memory_bytes(device: DeviceId) -> Option<usize> {
    dispatch::backend(device).memory_bytes()
}
