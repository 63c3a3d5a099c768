//! Steps in words.

use std::fmt;

use super::{Fft, Indexed, Kernel, Matmul, Scan, SinkKind, Source, Step};

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kernel(kernel) => kernel.fmt(f),
            Self::Matmul(Matmul { dtype, batch, m, n, k, accumulate, .. }) => {
                let sum = if *accumulate { ", added in place" } else { "" };
                write!(f, "matmul of {batch} × [{m}, {k}]·[{k}, {n}] {dtype}{sum}")
            }
            Self::Fft(Fft { kind, dtype, batch, lengths, .. }) => {
                write!(f, "fft ({kind:?}) of {batch} × {lengths:?} {dtype}")
            }
            Self::Gather(Indexed { dtype, dims, .. }) => write!(f, "gather of {dims:?} {dtype}"),
            Self::ScatterAdd(Indexed { dtype, dims, .. }) => {
                write!(f, "scatter-add of {dims:?} {dtype}")
            }
            Self::Scan(Scan { dtype, outer, len, inner, .. }) => {
                write!(f, "running sum along the middle of [{outer}, {len}, {inner}] {dtype}")
            }
        }
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arrays =
            self.sources.iter().filter(|source| matches!(source, Source::Array(_))).count();
        let stored = self.sinks.iter().filter(|sink| sink.kind == SinkKind::Store).count();
        write!(
            f,
            "kernel over {:?}: {} instructions, reads {arrays}, writes {stored}, reduces {}",
            self.dims,
            self.program.instructions.len(),
            self.sinks.len() - stored
        )
    }
}
