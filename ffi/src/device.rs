//! Devices

use std::ffi::c_char;

use dualcast::{Counters, Device, Result};

use crate::argument;
use crate::status::{dc_status, error, guard, status};

/// A sort of device.
pub type dc_device_kind = i32;

/// The CPU. The environment variable `RAYON_NUM_THREADS` sets how many threads it uses.
pub const DC_DEVICE_CPU: dc_device_kind = 0;
/// A CUDA card.
pub const DC_DEVICE_CUDA: dc_device_kind = 1;

/// Where arrays live and work runs. It is a plain value, with nothing to free. All zeros is the
/// CPU.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct dc_device {
    /// `DC_DEVICE_CPU` or `DC_DEVICE_CUDA`.
    pub kind: dc_device_kind,
    /// Which card; 0 for the CPU.
    pub ordinal: i32,
}

/// The CPU.
#[unsafe(no_mangle)]
pub extern "C" fn dc_device_cpu() -> dc_device {
    dc_device { kind: DC_DEVICE_CPU, ordinal: 0 }
}

/// The first CUDA card if it can be used, or else the CPU. Opening "cuda" tells why it cannot.
#[unsafe(no_mangle)]
pub extern "C" fn dc_device_best() -> dc_device {
    guard("dc_device_best", || Ok(Device::best())).map_or(dc_device_cpu(), dc_device::from)
}

/// Opens "cpu", "cuda", "cuda:N" or "best". The message says which of the driver, the card or a
/// library is missing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_device_open(name: *const c_char, device: *mut dc_device) -> dc_status {
    // SAFETY: the pointer rule.
    status("dc_device_open", || unsafe {
        argument::write(device, argument::text(name, "name")?.parse::<Device>()?.into(), "device")
    })
}

/// The hardware, as text.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_device_name(
    device: dc_device,
    text: *mut c_char,
    capacity: usize,
    length: *mut usize,
) -> dc_status {
    // SAFETY: the pointer rule.
    status("dc_device_name", || unsafe {
        argument::write_text(device.get()?.name(), text, capacity, length)
    })
}

/// Something that a device counts, over all threads and since the process began.
pub type dc_counter = i32;

/// Steps run: fused kernels, matrix products, FFTs and the like.
pub const DC_COUNTER_LAUNCHES: dc_counter = 0;
/// Times that many steps were submitted at once, as one CUDA graph.
pub const DC_COUNTER_GRAPH_REPLAYS: dc_counter = 1;
/// Kernels compiled. One that was found in a cache does not count.
pub const DC_COUNTER_COMPILATIONS: dc_counter = 2;
/// Bytes copied from the host to the device. Zero for the CPU.
pub const DC_COUNTER_BYTES_TO_DEVICE: dc_counter = 3;
/// Bytes copied from the device to the host. Zero for the CPU.
pub const DC_COUNTER_BYTES_TO_HOST: dc_counter = 4;
/// Bytes that arrays and running computations hold now.
pub const DC_COUNTER_LIVE_BYTES: dc_counter = 5;
/// The most bytes that have been live since `dc_device_reset_peak`.
pub const DC_COUNTER_PEAK_BYTES: dc_counter = 6;
/// Bytes that are free, but kept for reuse.
pub const DC_COUNTER_POOLED_BYTES: dc_counter = 7;

/// Reads a counter. Subtract two readings to measure the work between them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dc_device_counter(
    device: dc_device,
    counter: dc_counter,
    value: *mut u64,
) -> dc_status {
    status("dc_device_counter", || {
        let counters: Counters = device.get()?.counters();
        let table = [
            (DC_COUNTER_LAUNCHES, counters.launches),
            (DC_COUNTER_GRAPH_REPLAYS, counters.graph_replays),
            (DC_COUNTER_COMPILATIONS, counters.compilations),
            (DC_COUNTER_BYTES_TO_DEVICE, counters.bytes_to_device),
            (DC_COUNTER_BYTES_TO_HOST, counters.bytes_to_host),
            (DC_COUNTER_LIVE_BYTES, counters.live_bytes),
            (DC_COUNTER_PEAK_BYTES, counters.peak_bytes),
            (DC_COUNTER_POOLED_BYTES, counters.pooled_bytes),
        ];
        // SAFETY: the pointer rule.
        unsafe {
            argument::write(value, argument::constant(counter, &table, "dc_counter")?, "value")
        }
    })
}

/// Sets the peak to the bytes that are live now.
#[unsafe(no_mangle)]
pub extern "C" fn dc_device_reset_peak(device: dc_device) -> dc_status {
    status("dc_device_reset_peak", || device.get().map(|device| device.reset_peak()))
}

/// Gives back the memory that is kept for reuse. Arrays are not affected.
#[unsafe(no_mangle)]
pub extern "C" fn dc_device_release_memory(device: dc_device) -> dc_status {
    status("dc_device_release_memory", || device.get().map(|device| device.release_memory()))
}

impl dc_device {
    pub(crate) fn get(self) -> Result<Device> {
        let Self { kind, ordinal } = self;
        match (kind, usize::try_from(ordinal)) {
            (DC_DEVICE_CPU, Ok(0)) => Ok(Device::cpu()),
            (DC_DEVICE_CUDA, Ok(ordinal)) => Device::cuda(ordinal),
            _ => Err(error!(Argument, "no device has the kind {kind} and the ordinal {ordinal}")),
        }
    }
}

impl From<Device> for dc_device {
    fn from(device: Device) -> Self {
        let card = |ordinal| Self { kind: DC_DEVICE_CUDA, ordinal: ordinal as i32 };
        device.cuda_ordinal().map_or(dc_device_cpu(), card)
    }
}
