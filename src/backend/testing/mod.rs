//! Random kernels, and what steps mean, for the tests of every back end.

pub mod convolve;
pub mod oracle;
pub mod random;
