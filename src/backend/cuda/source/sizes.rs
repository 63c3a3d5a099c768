//! The sizes that all kernels start from.

/// The threads in a block, unless a kernel has a reason for another number.
pub(crate) const THREADS: usize = 256;

/// The most that all copies of the scalar function in one kernel may cost. Compiling takes time.
pub(super) const UNROLLED_COST: usize = 1200;
