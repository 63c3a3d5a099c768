//! Counts what a device does.

use std::sync::atomic::AtomicU64;

/// What a device has done since the process began, over all threads. Subtract two readings to
/// measure the work between them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Steps run: fused kernels, matrix products, FFTs and the like. A fused kernel is one pass
    /// over its operands.
    pub launches: u64,
    /// Times that many steps were submitted at once, as one CUDA graph.
    pub graph_replays: u64,
    /// Kernels compiled. One that was found in a cache does not count.
    pub compilations: u64,
    /// Bytes copied from the host to this device. Zero for the CPU.
    pub bytes_to_device: u64,
    /// Bytes copied from this device to the host. Zero for the CPU.
    pub bytes_to_host: u64,
    /// Bytes that arrays and running computations hold now.
    pub live_bytes: u64,
    /// The most that `live_bytes` has been since [`Device::reset_peak`](crate::Device::reset_peak).
    pub peak_bytes: u64,
    /// Bytes that are free, but kept for reuse.
    pub pooled_bytes: u64,
}

/// The running totals that a back end adds to. The pool counts memory.
#[derive(Default)]
pub(crate) struct Tally {
    pub launches: AtomicU64,
    pub graph_replays: AtomicU64,
    pub compilations: AtomicU64,
    pub bytes_to_device: AtomicU64,
    pub bytes_to_host: AtomicU64,
}
