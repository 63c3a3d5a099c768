//! Finds a device's back end.

use super::interface::Backend;
use super::{cpu, cuda};
use crate::device_id::DeviceId;

/// The back end of a device that a `Device` has opened.
pub(super) fn backend(device: DeviceId) -> &'static dyn Backend {
    match device {
        DeviceId::Cpu => cpu::open(),
        DeviceId::Cuda(ordinal) => cuda::open(ordinal.into()).expect("a device stays open"),
    }
}
