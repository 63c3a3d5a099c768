//! Random kernels and what they mean, for the tests of every back end.

pub mod oracle;
pub mod random;
