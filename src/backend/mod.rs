//! Devices, and the back ends that run plans on them. Back ends know nothing of derivatives.

mod counters;
mod cpu;
mod cuda;
mod interface;
mod pool;

pub use counters::Counters;
