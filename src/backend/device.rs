//! The public handle to a device.

use std::fmt;
use std::str::FromStr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use super::counters::Counters;
use super::dispatch::backend;
use super::{cuda, memory};
use crate::device_id::DeviceId;
use crate::error::{Error, Result, error};

/// Where arrays live and work runs: the CPU, or one CUDA card.
///
/// ```
/// use dualcast::*;
///
/// let device = Device::best();
/// if let Some(reason) = Device::fallback_reason() {
///     println!("running on {device}: {reason}");
/// }
/// assert_eq!("cpu".parse::<Device>()?, Device::cpu());
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Device(pub(crate) DeviceId);

fn first_card() -> &'static Result<Device> {
    static FIRST: OnceLock<Result<Device>> = OnceLock::new();
    FIRST.get_or_init(|| Device::cuda(0))
}

impl Device {
    /// The CPU. It computes on rayon's thread pool, which `RAYON_NUM_THREADS` sizes.
    pub fn cpu() -> Self {
        Self(DeviceId::Cpu)
    }

    /// The CUDA card with this ordinal. The error says which of the driver, the card or NVRTC is
    /// missing.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        cuda::open(ordinal)?;
        Ok(Self(DeviceId::Cuda(ordinal as u16)))
    }

    /// The first CUDA card if it can be used, or else the CPU.
    pub fn best() -> Self {
        first_card().clone().unwrap_or_else(|_| Self::cpu())
    }

    /// Why [`Device::best`] is the CPU, or `None` if it is a card.
    pub fn fallback_reason() -> Option<Error> {
        first_card().clone().err()
    }

    /// This card's ordinal, or `None` for the CPU.
    pub fn cuda_ordinal(&self) -> Option<usize> {
        match self.0 {
            DeviceId::Cpu => None,
            DeviceId::Cuda(ordinal) => Some(ordinal.into()),
        }
    }

    /// The hardware, in words.
    pub fn name(&self) -> &str {
        backend(self.0).name()
    }

    /// What this device has done so far.
    ///
    /// ```
    /// use dualcast::*;
    ///
    /// let (cpu, x) = (Device::cpu(), Array::new([0.5; 1000], [1000]));
    /// let before = cpu.counters();
    /// value_and_grad(|x| x.swish().sum(), &x)?;
    /// assert_eq!(cpu.counters().launches - before.launches, 1);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn counters(&self) -> Counters {
        let backend = backend(self.0);
        let (tally, usage) = (backend.tally(), backend.pool().usage());
        let read = |counter: &AtomicU64| counter.load(Ordering::Relaxed);
        Counters {
            launches: read(&tally.launches),
            graph_replays: read(&tally.graph_replays),
            compilations: read(&tally.compilations),
            bytes_to_device: read(&tally.bytes_to_device),
            bytes_to_host: read(&tally.bytes_to_host),
            live_bytes: usage.live as u64,
            peak_bytes: usage.peak as u64,
            pooled_bytes: usage.idle as u64,
        }
    }

    /// Sets [`Counters::peak_bytes`] to the bytes that are live now.
    pub fn reset_peak(&self) {
        backend(self.0).pool().reset_peak();
    }

    /// Gives back the memory that is kept for reuse, and empties the caches that hold any. Arrays
    /// are not affected. This happens unasked before an allocation fails.
    pub fn release_memory(&self) {
        memory::release(self.0);
    }
}

/// `cpu` or `cuda:N`.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}

/// Opens `cpu`, `cuda`, `cuda:N` or `best`.
impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match (name, name.strip_prefix("cuda:").map(str::parse)) {
            ("cpu", _) => Ok(Self::cpu()),
            ("best", _) => Ok(Self::best()),
            ("cuda", _) => Self::cuda(0),
            (_, Some(Ok(ordinal))) => Self::cuda(ordinal),
            _ => {
                Err(error!(Argument, "unknown device {name:?}: expected cpu, cuda, cuda:N or best"))
            }
        }
    }
}
