//! Turns a graph into fused steps and the memory that they use. Knows no device API.

mod step;

pub(crate) use step::*;
